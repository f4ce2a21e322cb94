// Small pieces that several views use.
import { fill, h, isComposing } from "/shared/client.js";
import { language, t } from "./words.js";

export const notices = h("div.notices", { role: "status" });

export function notify(message, kind = "done") {
  const notice = h(`p.${kind}`, {}, t(message));
  fill(notices, notice);
  setTimeout(() => notice.remove(), kind === "error" ? 10000 : 3000);
}

export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    notify(error.message, "error");
  }
}

/** A function that asks and then draws, unless it has been called again meanwhile. */
export function newestOnly(ask, draw) {
  let newest = 0;
  return (...given) =>
    attempt(async () => {
      const mine = ++newest;
      const answer = await ask(...given);
      if (mine === newest) draw(answer, ...given);
    });
}

/** Acts once typing pauses or Enter is pressed, but not on an IME's unconverted text. */
export function searchBox(label, act, pause = 0) {
  let timer;
  const after = (delay) => {
    clearTimeout(timer);
    timer = setTimeout(act, delay);
  };
  return h("input.search", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
    oninput: (event) => (event.isComposing ? clearTimeout(timer) : after(pause)),
    oncompositionend: () => after(pause),
    onkeydown: (event) => event.key === "Enter" && !isComposing(event) && after(0),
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

export function modal(title, content) {
  const attributes = { "aria-label": title, closedby: "any", onclose: () => dialog.remove() };
  const dialog = h("dialog.stack", attributes, h("h2", {}, title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const field = (label, control) => h("label.field", {}, h("span.muted", {}, t(label)), control);
export const section = (title, ...content) => h("section.stack", {}, h("h3", {}, t(title)), content);
export const number = (value) => value.toLocaleString(language);
export const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

const MOMENT = new Intl.DateTimeFormat(navigator.language, { dateStyle: "medium", timeStyle: "short" });
export const when = (iso) => h("time", { datetime: iso, title: iso }, MOMENT.format(new Date(iso)));

/** A list of [name, value], without the pairs that have no value. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    {},
    given.map(([name, value]) => [h("dt", {}, name), h("dd.text", {}, value)]),
  );
}

/** A bar that covers the part from `start` to `end` of a track, both between 0 and 1. */
export function bar(start, end, kind = "for") {
  const part = h(`span.${kind}`);
  Object.assign(part.style, { marginLeft: `${100 * start}%`, width: `${100 * (end - start)}%` });
  return h("span.bar", {}, part);
}

/** What a record is, and where it comes from if that is not the viewer's own scope. */
export function badges(record, viewer) {
  const { scope } = record;
  const labels = [
    record.form === "turn" ? (record.name ?? t(record.role ?? "turn")) : record.form !== "note" && t(record.form),
    scope.team_id && !viewer.team_id && `${t("team")} ${scope.team_id}`,
    !scope.team_id && !scope.user_id && (viewer.team_id || viewer.user_id) && `${t("tenant")} ${scope.tenant_id}`,
    scope.agent_id && `${t("agent")} ${scope.agent_id}`,
  ];
  return [
    h(`span.badge.${record.kind}`, {}, t(record.kind)),
    labels.map((label) => label && h("bdi.badge", {}, label)),
    record.valid_to && h("span.badge.ended", {}, t("outdated")),
  ];
}
