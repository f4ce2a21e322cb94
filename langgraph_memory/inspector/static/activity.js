// The Activity tab, which shows a scope's audit log.
import { call } from "./client.js";
import { h } from "./dom.js";
import { number, when } from "./format.js";
import { pagedList } from "./pages.js";
import { hint, section, table } from "./parts.js";
import { t } from "./words.js";

export function activityView(session, state) {
  function memory({ record_id: id, records, text }) {
    if (!id) return records > 1 && hint("Several at once");
    if (!text) return hint("Erased or expired");
    return h("button.link", { "data-id": id, onclick: () => session.open({ id }) }, h("span.text", {}, text));
  }

  const row = (entry) => [when(entry.at), entry.actor, t(entry.action), number(entry.records), memory(entry)];

  function draw({ items, more }) {
    if (!items.length && !more) return h("p.empty", {}, t("Nothing has happened here yet."));
    return section("Latest changes", table(["When", "Who", "Action", "Records", "Memory"], items.map(row)));
  }

  const load = (limit) => call("activity", { viewer: session.viewer, limit });
  const { element, refresh } = pagedList(session, state, load, draw);
  return { element: h("div.view.log", {}, element), refresh };
}
