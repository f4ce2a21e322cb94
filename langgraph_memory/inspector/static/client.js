// Calls the methods of `Inspector`, in api.py.

// The secret arrives in the link's fragment, which the browser never sends.
// It is kept in sessionStorage, which pages on other ports cannot read.
function takeSecret() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("secret");
  if (!secret) return false;
  sessionStorage.setItem("secret", secret);
  history.replaceState(null, "", location.pathname);
  return true;
}
takeSecret();
addEventListener("hashchange", () => {
  if (takeSecret()) location.reload();
});

/** Returns the method's result, or throws an error with a plain sentence, for `explain` in words.js. */
export async function call(name, body = {}) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${sessionStorage.getItem("secret")}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("The server does not answer. Start it again, and open its new link.");
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  throw Object.assign(new Error(problem.error), { classes: problem.classes });
}
