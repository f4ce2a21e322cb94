// Builds the page's frame: the scope button, the tabs, and the panel for one memory.
import { activityView } from "./activity.js";
import { call } from "./client.js";
import { costView } from "./cost.js";
import { Detail } from "./detail.js";
import { fill, h, isComposing } from "./dom.js";
import { memoriesView } from "./memories.js";
import { attempt, notices } from "./notices.js";
import { keep, place } from "./place.js";
import { profileView } from "./profile.js";
import { queueView } from "./queue.js";
import { relationsView } from "./relations.js";
import { pickScope, scopeLabel } from "./scopes.js";
import { threadsView } from "./threads.js";
import { explain, language, t } from "./words.js";

// A view takes the session and its own part of the place, and returns { element, refresh }.
const SCOPE_VIEWS = {
  Memories: memoriesView,
  Threads: threadsView,
  Profile: profileView,
  Relations: relationsView,
  Activity: activityView,
};
const STORE_VIEWS = { Queue: queueView, Cost: costView };
const VIEWS = { ...SCOPE_VIEWS, ...STORE_VIEWS };

const scopeButton = h("button.scope", { onclick: () => attempt(changeScope), hidden: true });
const tabs = h("nav.tabs");
const main = h("main");
let view;

/** The state and the actions that all views share. */
const session = {
  /** The server's answer to "scopes". */
  store: null,
  /** The chosen scope and its teams. Every call sends them, and has their reach. */
  viewer: null,
  /** Whether the page may look as one of the user's agents, or with other teams. */
  get canWidenReach() {
    return Boolean(this.viewer.user_id) && !this.store.bound;
  },
  /** The viewer with every team that they might be in. The store does not know who is in which. */
  withAllTeams() {
    const { viewer, store } = this;
    if (!this.canWidenReach) return viewer;
    const teams = store.scopes.filter(({ team_id, tenant_id }) => team_id && tenant_id === viewer.tenant_id);
    return { ...viewer, team_ids: teams.map(({ team_id }) => team_id) };
  },
  open: (record) => detail.open(record),
  openThread(thread) {
    keep(place.views, { Threads: { ...place.views.Threads, thread } });
    showTab("Threads");
  },
  /** Shows the store as it is after an action, which may also have started a team. */
  refresh() {
    attempt(async () => (session.store = await call("scopes")));
    return view.refresh();
  },
  /** Highlights each element that shows the open memory. */
  markOpenMemory() {
    for (const element of main.querySelectorAll("[data-id]")) {
      element.setAttribute("aria-current", element.dataset.id === place.open?.id);
    }
  },
};
const detail = new Detail(session);

function emptyView() {
  return { element: h("p.empty", {}, t("This store holds no memories yet.")), refresh() {} };
}

/** Shows a tab, and beside it the memory that `open` names, if any. */
function showTab(tab, open = null) {
  place.views[tab] ??= {};
  keep(place, { tab });
  for (const button of tabs.children) button.setAttribute("aria-current", button.value === tab);
  const makeView = place.scope || tab in STORE_VIEWS ? VIEWS[tab] : emptyView;
  view = makeView(session, place.views[tab]);
  fill(main, view.element, detail.element);
  view.refresh();
  detail.load(open);
}

const isSameScope = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function setScope(scope) {
  if (!isSameScope(scope, place.scope)) {
    keep(place, { scope, views: {}, open: null });
    fill(notices); // A notice's button would act for the scope that is being left.
  }
  session.viewer = { ...scope, team_ids: session.store.team_ids };
  fill(scopeButton, scope ? scopeLabel(scope) : t("Choose a scope"));
  showTab(place.tab, place.open);
}

async function changeScope() {
  const offer = pickScope(setScope);
  // The dialog shows the known scopes at once, and the current ones when the server has answered.
  offer(session.store.scopes);
  session.store = await call("scopes");
  offer(session.store.scopes);
}

async function start() {
  session.store = await call("scopes");
  const { scopes, bound } = session.store;
  Object.assign(scopeButton, { hidden: false, disabled: bound });
  fill(
    tabs,
    Object.keys(VIEWS).map((name) => h("button", { value: name, onclick: () => showTab(name) }, t(name))),
  );
  const previous = scopes.find((each) => isSameScope(each, place.scope));
  const firstUser = scopes.find((each) => each.user_id);
  setScope(previous ?? firstUser ?? scopes[0]);
}

addEventListener("keydown", (event) => {
  if (isComposing(event) || event.ctrlKey || event.metaKey || document.querySelector("dialog")) return;
  if (event.key === "Escape") detail.close();
  if (event.key === "/" && !event.target.matches("input, textarea")) {
    event.preventDefault();
    main.querySelector("[type=search]")?.focus();
  }
});

document.documentElement.lang = language;
document.title = t("Memory inspector");
const title = h(
  "h1",
  {},
  h("img", { src: "/icon.svg", alt: "", width: 24, height: 24 }),
  h("span", {}, document.title),
);
fill(document.body, h("header", {}, title, scopeButton, tabs), main, notices);
start().catch((error) => fill(main, h("p.empty", { role: "alert" }, explain(error))));
