// Calls to a LocalServer, and a way to build elements in which text always stays text.

// The secret arrives in the link's fragment, which no request carries. sessionStorage is private to this port.
function takeSecret() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("secret");
  if (!secret) return false;
  sessionStorage.setItem("secret", secret);
  history.replaceState(null, "", location.pathname);
  return true;
}
takeSecret();
addEventListener("hashchange", () => takeSecret() && location.reload());

async function post(name, body) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${sessionStorage.getItem("secret")}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("The server does not answer. Start it again, and open its new link.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  throw new Error(problem.error);
}

export async function call(name, body = {}) {
  return (await post(name, body)).json();
}

export async function* stream(name, body) {
  const reader = (await post(name, body)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** Replaces an element's children. Strings become text; null, false and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Sets attributes, or listeners where the value is a function, and then the children. */
export function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** h("p.note", { title: "…" }, "text", child) */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return dress(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

/** Whether a key belongs to an IME's conversion. Safari ends the composition first, and tells only by the key code. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;
