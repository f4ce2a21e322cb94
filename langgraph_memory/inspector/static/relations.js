// The Relations tab. Each name stands between the arrows that lead to it and those that leave it.
// Every arrow has a row of its own in ordinary page layout, so nothing can overlap.
import { call } from "./client.js";
import { h } from "./dom.js";
import { fold, number } from "./format.js";
import { pagedList } from "./pages.js";
import { hint, searchBox } from "./parts.js";
import { t } from "./words.js";

const TYPING_PAUSE_MS = 150;

/** Puts each relation under the one of its two names that has more, or under `chosen`. The busiest come first. */
function byHub(relations, chosen) {
  const counts = new Map();
  for (const name of relations.flatMap(({ subject, object }) => [subject, object])) {
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const busierEnd = ({ subject, object }) => (counts.get(object) > counts.get(subject) ? object : subject);
  const groups = Map.groupBy(relations, (each) => chosen ?? busierEnd(each));
  const largestFirst = [...groups].sort(([, some], [, others]) => others.length - some.length);
  return largestFirst.flatMap(([hub, group]) => group.map((each) => ({ ...each, hub })));
}

export function relationsView(session, state) {
  let all; // The relations are fetched once for each refresh, and then narrowed in the page.
  const find = () => list.restart({ query: box.value.trim(), name: null });
  const box = searchBox(t("Find a name or a relation"), find, { pause: TYPING_PAUSE_MS, value: state.query });
  const list = pagedList(session, state, load, draw);

  function choose(name) {
    box.value = "";
    list.restart({ query: "", name });
  }

  function matches({ subject, relation, object }) {
    if (state.name) return subject === state.name || object === state.name;
    return [subject, relation, object].some((part) => fold(part).includes(fold(state.query ?? "")));
  }

  async function load(limit) {
    all ??= await call("relations", { viewer: session.viewer });
    const found = byHub(all.items.filter(matches), state.name);
    return { items: found.slice(0, limit), more: found.length > limit, total: found.length, hasOlder: all.more };
  }

  const node = (name) => h("button.node", { onclick: () => choose(name) }, h("span.text", {}, name));

  function arrow({ id, subject, relation, object }) {
    const attributes = { "data-id": id, title: `${subject} → ${relation} → ${object}` };
    return h("button.item.edge", { ...attributes, onclick: () => session.open({ id }) }, h("span.text", {}, relation));
  }

  function diagram([hub, relations]) {
    const incoming = relations.filter(({ subject }) => subject !== hub);
    const outgoing = relations.filter(({ subject }) => subject === hub);
    const column = (side, rows) => rows.length > 0 && h(`ul.${side}`, {}, rows);
    const rowTo = (each) => h("li", {}, node(each.subject), arrow(each));
    const rowFrom = (each) => h("li", {}, arrow(each), node(each.object));
    return h(
      "section.hub",
      { "aria-label": hub },
      column("incoming", incoming.map(rowTo)),
      h("div.centre", {}, node(hub)),
      column("outgoing", outgoing.map(rowFrom)),
    );
  }

  function draw({ items, total, hasOlder }) {
    const isNarrowed = state.name || state.query;
    const nothing = isNarrowed ? "Nothing matches." : "No relations yet. A model draws them from conversations.";
    const summary = [
      t("Showing {0} of {1}.", number(items.length), number(total)),
      t("Choose a name to see its relations, or an arrow to open it."),
    ];
    return [
      state.name && h("div.row", {}, h("button", { onclick: () => choose(null) }, "← ", t("All relations"))),
      total ? h("p.muted", {}, summary.join(" ")) : h("p.empty", {}, t(nothing)),
      hasOlder && hint("Older relations are found under Memories."),
      [...Map.groupBy(items, ({ hub }) => hub)].map(diagram),
    ];
  }

  function refresh() {
    all = null;
    return list.refresh();
  }

  return { element: h("div.view", {}, h("div.toolbar.stack", {}, box), list.element), refresh };
}
