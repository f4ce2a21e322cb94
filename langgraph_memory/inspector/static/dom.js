// Builds elements in a way that never reads text as HTML.

/** Replaces an element's children. Strings become text; null, false and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/**
 * Makes an element from a tag with classes, as in h("p.muted", { title: "…" }, "text", child).
 * An attribute whose value is a function becomes a listener.
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

const IME_KEY_CODE = 229;

/** Whether a key belongs to an IME's conversion. Safari ends the composition first, so only the key code shows it. */
export const isComposing = (event) => event.isComposing || event.keyCode === IME_KEY_CODE;
