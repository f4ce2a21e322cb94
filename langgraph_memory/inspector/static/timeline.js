// The history of one memory, newest first, with the messages that each version was drawn from.
import { speaker } from "./cards.js";
import { h } from "./dom.js";
import { number, when } from "./format.js";
import { hint, section } from "./parts.js";
import { t } from "./words.js";

export const EVENTS = { add: "Added", update: "Updated", delete: "Ended", forget: "Forgotten" };
const SAME_TIME_MS = 60_000;

/** When a step took effect. That is earlier than when it was recorded if an old conversation was read later. */
function effectiveTime({ event, at, valid_from, valid_to }) {
  if (event === "forget") return at;
  return event === "delete" ? (valid_to ?? at) : valid_from;
}

function quote(source, session) {
  const about = h("span.muted", {}, t("Source"), " · ", h("bdi", {}, speaker(source)), " · ", when(source.valid_from));
  return h("button.source", { onclick: () => session.open(source) }, about, h("span.text", {}, source.text));
}

export function timeline({ history, earlier, sources }, session) {
  const readable = new Map(sources.map((source) => [source.id, source]));

  function step(event, at) {
    const ends = event.event === "delete" || event.event === "forget";
    const age = at < history.length - 1 ? "past" : "current";
    const time = effectiveTime(event);
    const isRecordedLater = new Date(event.at) - new Date(time) > SAME_TIME_MS;
    const quoted = event.sources.map((id) => readable.get(id)).filter(Boolean);
    const gone = event.sources.length - quoted.length;
    return h(
      `li.${ends ? "ended" : age}`,
      {},
      h(
        "p.row",
        {},
        h("strong", {}, t(EVENTS[event.event])),
        h("span.muted", {}, when(time)),
        event.cause !== event.event && h("span.badge", {}, t(event.cause)),
      ),
      !ends && h("p.text", {}, event.text),
      quoted.map((source) => quote(source, session)),
      gone > 0 && hint("Sources that can no longer be read: {0}", number(gone)),
      isRecordedLater && h("p.muted", {}, t("Recorded"), " ", when(event.at)),
    );
  }

  return section(
    "Timeline",
    h("ol.timeline", {}, history.map(step).reverse()),
    earlier > 0 && hint("{0} earlier steps", number(earlier)),
  );
}
