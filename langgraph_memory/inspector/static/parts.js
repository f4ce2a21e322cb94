// Small pieces that several views use.
import { h, isComposing } from "./dom.js";
import { number } from "./format.js";
import { t } from "./words.js";

/** A search field that calls `act` when typing pauses or Enter is pressed, but not on an IME's unconverted text. */
export function searchBox(label, act, { pause = 0, value } = {}) {
  let timer;
  const actAfter = (delay) => {
    clearTimeout(timer);
    timer = setTimeout(act, delay);
  };
  return h("input.search", {
    type: "search",
    value,
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
    oninput: (event) => (event.isComposing ? clearTimeout(timer) : actAfter(pause)),
    oncompositionend: () => actAfter(pause),
    onkeydown: (event) => event.key === "Enter" && !isComposing(event) && actAfter(0),
  });
}

/** Lets the arrow keys move through a search box and the items under it. */
export function arrowKeys(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [...event.currentTarget.querySelectorAll(".search, .item")];
  if (!step || isComposing(event) || !stops.includes(event.target)) return;
  event.preventDefault();
  stops[stops.indexOf(event.target) + step]?.focus();
}

export const field = (label, control) => h("label.field", {}, h("span.muted", {}, t(label)), control);
export const section = (title, ...content) => h("section.stack", {}, h("h3", {}, t(title)), content);
export const hint = (text, ...values) => h("p.muted", {}, t(text, ...values));
export const warning = (...content) => h("div.warning.stack", {}, content);
export const showing = (shown, total) => total > shown && hint("Showing {0} of {1}.", number(shown), number(total));

/** A list of [name, value], without the pairs that have no value. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    {},
    given.map(([name, value]) => [h("dt", {}, name), h("dd.text", {}, value)]),
  );
}

/** Large numbers, from a list of [name, count]. */
export function tiles(pairs) {
  const tile = ([name, count]) => h("div", {}, h("dt.muted", {}, t(name)), h("dd", {}, number(count)));
  return h("dl.tiles", {}, pairs.map(tile));
}

/** A table. Where it is narrow, each row becomes a block whose cells carry their headers. */
export function table(headers, rows) {
  const headerCell = (name) => h("th", { scope: "col" }, t(name));
  const bodyCell = (content, at) => h("td", { "data-header": t(headers[at]) }, h("div", {}, content));
  const head = h("tr", {}, headers.map(headerCell));
  const body = rows.map((row) => h("tr", {}, row.map(bodyCell)));
  return h("div.table", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** A bar that fills a `share` of its track, between 0 and 1. */
export function bar(share) {
  const filled = h("span");
  filled.style.width = `${100 * share}%`;
  return h("span.bar", {}, filled);
}
