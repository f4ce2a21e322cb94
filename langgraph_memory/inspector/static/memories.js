// The Memories tab, which lists or searches a scope.
import { cards } from "./cards.js";
import { call } from "./client.js";
import { h } from "./dom.js";
import { endOfDay, number } from "./format.js";
import { pagedList } from "./pages.js";
import { arrowKeys, field, hint, searchBox, warning } from "./parts.js";
import { t } from "./words.js";

const FORGOTTEN = "forgotten";
const CATEGORIES = ["all", "factual", "episodic", "semantic", FORGOTTEN];
const FORMS = ["note", "turn", "summary", "relation", "lesson", "plan", "handoff"];
const TYPING_PAUSE_MS = 250;

const splitTeams = (text) =>
  text
    .split(/[,、]/)
    .map((team) => team.trim())
    .filter(Boolean);

export function memoriesView(session, state) {
  const box = searchBox(t("Search memories"), search, { pause: TYPING_PAUSE_MS, value: state.query });
  const list = pagedList(session, state, load, draw);
  const category = () => state.category ?? "all";

  /** The attributes of a control whose value is kept in the state under `name`. */
  const bind = (name) => ({ value: state[name], onchange: ({ target }) => change({ [name]: target.value }) });
  const formOption = (name) => h("option", { value: name, selected: name === state.form }, t(name));
  const forBrowsing = field(
    "Form",
    h("select", bind("form"), h("option", { value: "" }, t("all")), FORMS.map(formOption)),
  );
  const forSearching = h(
    "div.row",
    {},
    field("As of", h("input", { type: "date", max: "9998-12-31", ...bind("asOf") })),
    session.canWidenReach && [
      field("Teams", h("input", { size: 6, ...bind("teams") })),
      field("Agent", h("input", { size: 6, ...bind("agent") })),
    ],
  );
  const categoryButtons = CATEGORIES.map((name) => h("button", { value: name, onclick: () => choose(name) }, t(name)));

  function search() {
    const query = box.value.trim();
    change(query && category() === FORGOTTEN ? { query, category: "all" } : { query });
  }

  function choose(name) {
    if (name === FORGOTTEN) box.value = ""; // No search finds what is forgotten.
    change({ category: name, query: box.value.trim() });
  }

  function change(changes) {
    list.restart(changes);
    showControls();
  }

  function showControls() {
    for (const button of categoryButtons) button.setAttribute("aria-current", button.value === category());
    forBrowsing.hidden = Boolean(state.query) || category() === FORGOTTEN;
    forSearching.hidden = !state.query;
  }

  function load(limit) {
    const { viewer } = session;
    const { query, asOf, teams, agent } = state;
    const kind = category() === "all" ? null : category();
    if (category() === FORGOTTEN) return call("forgotten", { viewer: session.withAllTeams(), limit });
    if (!query) return call("browse", { viewer, kind, form: state.form || null, limit });
    const widened = {
      ...viewer,
      team_ids: teams ? splitTeams(teams) : viewer.team_ids,
      agent_id: agent?.trim() || viewer.agent_id,
    };
    return call("search", { viewer: widened, query, kind, as_of: asOf ? endOfDay(asOf) : null });
  }

  function draw({ items }) {
    let [summary, nothing] = ["{0} shown, newest first", "No memories here."];
    if (state.query) [summary, nothing] = ["{0} shown, best match first", "Nothing matches."];
    if (category() === FORGOTTEN) [summary, nothing] = ["{0} shown, last forgotten first", "Nothing is forgotten."];
    const known = session.withAllTeams().team_ids;
    const unknownTeams = splitTeams((state.query && state.teams) || "").filter((team) => !known.includes(team));
    return [
      items[0]?.keywords_only &&
        warning(t("Only keywords were used, because the embedder failed or is missing. The terminal says why.")),
      unknownTeams.map((team) => warning(t("No team called “{0}” has memories here.", team))),
      items.length ? [hint(summary, number(items.length)), cards(items, session)] : h("p.empty", {}, t(nothing)),
    ];
  }

  showControls();
  const filters = h(
    "div.row",
    {},
    h("div.tabs", { role: "group", "aria-label": t("Kind") }, categoryButtons),
    h("div.filters", {}, forBrowsing, forSearching),
  );
  return {
    element: h("div.view", { onkeydown: arrowKeys }, h("div.toolbar.stack", {}, box, filters), list.element),
    refresh: list.refresh,
  };
}
