// Calls the methods of `Chat`, in chat.py.

const PATIENCE_MS = 30_000;

// The secret arrives in the link's fragment, which the browser never sends. All tabs share the newest one, so a tab
// that was left open works again once the link of a restarted server has been opened.
export function takeSecret() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("secret");
  if (!secret) return;
  localStorage.setItem("secret", secret);
  history.replaceState(null, "", `#${sessionStorage.getItem("thread") ?? ""}`);
}

/** Returns the method's result, or throws an error with a plain sentence, for `explain` in words.js. */
export async function call(name, body = {}) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${localStorage.getItem("secret")}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error("The server does not answer. Start it again, and open its new link.");
  });
  const result = await response.json().catch(() => {
    throw new Error("The server failed. Its terminal says why.");
  });
  if (!response.ok) throw Object.assign(new Error(result.error), { classes: result.classes });
  return result;
}
