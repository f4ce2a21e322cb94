// Browsing and searching.
import { call, fill, h } from "/shared/client.js";
import { arrowKeys, badges, bar, field, newestOnly, number, searchBox, signed, when } from "./parts.js";
import { t } from "./words.js";

const KINDS = ["factual", "episodic", "semantic"];
const FORMS = ["note", "turn", "summary", "relation", "lesson", "plan", "handoff"];

export function card(record, session) {
  const { id, score, why } = record;
  const reasons = Object.entries(why ?? {})
    .sort((a, b) => b[1] - a[1])
    .slice(0, 3);
  return h(
    "button.item.card",
    { "data-id": id, onclick: () => session.open(id, score === null ? null : record) },
    h(
      "span.row.muted",
      {},
      badges(record, session.viewer),
      when(record.valid_from),
      score !== null && h("span.score.end", {}, bar(0, score), score.toFixed(2)),
    ),
    h("span.text", {}, record.text),
    why && h("span.reasons.muted", {}, reasons.map(([name, part]) => `${t(name)} ${signed(part)}`).join("  ·  ")),
  );
}

export function memoriesView(session) {
  let kind = null;
  let ids = new Set();
  const refresh = () => load(0);
  const box = searchBox(t("Search memories"), refresh, 250);
  const form = h(
    "select",
    { onchange: refresh },
    h("option", { value: "" }, t("all")),
    FORMS.map((name) => h("option", { value: name }, t(name))),
  );
  const asOf = h("input", { type: "date", max: "9999-12-31", onchange: refresh });
  const teams = h("input", { size: 6, value: session.viewer.team_ids.join(", "), onchange: setTeams });
  const agent = h("input", { size: 6, onchange: refresh });
  const canPose = session.viewer.user_id && !session.store.bound;
  const forBrowsing = field("Form", form);
  const forSearching = h(
    "div.row",
    { hidden: true },
    field("As of", asOf),
    canPose && [field("Teams", teams), field("Agent", agent)],
  );
  const kinds = [null, ...KINDS].map((name) =>
    h("button", { value: name, "aria-current": String(!name), onclick: () => setKind(name) }, t(name ?? "all")),
  );
  const count = h("p.muted", { role: "status" });
  const list = h("ul.stack.cards");
  const more = h("button", { hidden: true, onclick: () => load(Number(more.value)) }, t("Show more"));
  const results = h("div.scroll.stack", {}, count, list, more);

  function setKind(name) {
    kind = name;
    for (const button of kinds) button.setAttribute("aria-current", button.value === (kind ?? ""));
    refresh();
  }

  function setTeams() {
    session.viewer.team_ids = teams.value
      .split(/[,、]/)
      .map((team) => team.trim())
      .filter(Boolean);
    refresh();
  }

  async function ask(offset) {
    const { viewer } = session;
    const query = box.value.trim();
    if (!query) return call("browse", { viewer, kind, form: form.value || null, offset });
    const posed = { ...viewer, agent_id: agent.value.trim() || viewer.agent_id };
    return { query, ...(await call("search", { viewer: posed, query, kind, as_of: asOf.value || null })) };
  }

  const load = newestOnly(ask, (page, offset) => {
    if (offset === 0) {
      ids = new Set();
      fill(list);
      results.scrollTop = 0;
    }
    const fresh = page.records.filter(({ id }) => !ids.has(id)); // new memories push older ones onto the next page
    const items = fresh.map((record) => h("li", {}, card(record, session)));
    for (const { id } of fresh) ids.add(id);
    list.append(...items);
    if (offset > 0) items[0]?.firstChild.focus();
    Object.assign(more, { hidden: !page.more, value: offset + page.records.length });
    forBrowsing.hidden = Boolean(page.query);
    forSearching.hidden = !page.query;
    count.className = ids.size ? "muted" : "empty";
    const summary = page.query ? "{0} shown, best match first" : "{0} shown, newest first";
    fill(count, ids.size ? t(summary, number(ids.size)) : t(page.query ? "Nothing matches." : "No memories here."));
    session.mark();
  });

  const filters = h(
    "div.row",
    {},
    h("div.tabs", { role: "group", "aria-label": t("Kind") }, kinds),
    h("div.end", {}, forBrowsing, forSearching),
  );
  return {
    element: h("div.view", { onkeydown: arrowKeys }, h("div.toolbar.stack", {}, box, filters), results),
    refresh,
  };
}
