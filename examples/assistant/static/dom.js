// Builds elements in a way that never reads text as HTML.

/** Replaces an element's children. Strings become text; null, false and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Makes an element from a tag with classes, its properties and its children: h("p.muted", { title }, "text"). */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), children);
  element.classList.add(...classes);
  return Object.assign(element, properties);
}

/** Fills an element anew if `data` has changed. A <details> that was open stays open; its classes identify it. */
export function redraw(element, data, makeChildren) {
  const drawn = JSON.stringify(data);
  if (element.drawn === drawn) return;
  element.drawn = drawn;
  const open = [...element.querySelectorAll("details[open]")].map((details) => details.className);
  fill(element, makeChildren());
  for (const details of element.querySelectorAll("details")) details.open = open.includes(details.className);
}

const IME_KEY_CODE = 229;

/** Whether a key belongs to an IME's conversion. Safari ends the composition first, so only the key code shows it. */
export const isComposing = (event) => event.isComposing || event.keyCode === IME_KEY_CODE;

/** A key handler by which Enter submits a text area's form, and Shift+Enter begins a new line. */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
