// The frame: the scope, the tabs, and the panel beside them.
import { call, fill, h, isComposing } from "/shared/client.js";
import { Detail } from "./detail.js";
import { memoriesView } from "./memories.js";
import { attempt, notices } from "./parts.js";
import { relationsView } from "./relations.js";
import { pickScope, scopeLabel } from "./scopes.js";
import { activityView, queueView } from "./status.js";
import { language, t } from "./words.js";

// A view takes the session and gives { element, refresh }.
const VIEWS = { Memories: memoriesView, Relations: relationsView, Activity: activityView, Queue: queueView };

const scopeButton = h("button.scope", { onclick: () => attempt(changeScope), hidden: true });
const tabs = h("nav.tabs.end");
const main = h("main");
const saved = JSON.parse(sessionStorage.getItem("place")) ?? {};
let tab = saved.tab ?? "Memories";
let scope, view;

const session = {
  /** The server's answer to "scopes". */
  store: null,
  /** The ids of the handle through which the page looks. */
  viewer: null,
  open: (id, hit) => detail.open(id, hit),
  refresh: () => view.refresh(),
  /** Marks whatever stands for the open memory. */
  mark() {
    for (const element of main.querySelectorAll("[data-id]")) {
      element.setAttribute("aria-current", element.dataset.id === detail.id);
    }
  },
};
const detail = new Detail(session);

function show(name) {
  tab = name;
  sessionStorage.setItem("place", JSON.stringify({ tab, scope }));
  for (const button of tabs.children) button.setAttribute("aria-current", button.value === tab);
  detail.close();
  const nobody = () => ({ element: h("p.empty", {}, t("This store holds no memories yet.")), refresh() {} });
  view = (scope || tab === "Queue" ? VIEWS[tab] : nobody)(session);
  fill(main, view.element, detail.element);
  view.refresh();
}

function enter(chosen) {
  scope = chosen;
  session.viewer = { ...scope, team_ids: session.store.team_ids };
  fill(scopeButton, scope ? scopeLabel(scope) : t("Choose a scope"));
  show(tab);
}

async function changeScope() {
  const offer = pickScope(enter);
  offer(session.store.scopes);
  session.store = await call("scopes");
  offer(session.store.scopes);
}

async function start() {
  const { scopes, bound } = (session.store = await call("scopes"));
  Object.assign(scopeButton, { hidden: false, disabled: bound });
  fill(
    tabs,
    Object.keys(VIEWS).map((name) => h("button", { value: name, onclick: () => show(name) }, t(name))),
  );
  const before = JSON.stringify(saved.scope);
  enter(scopes.find((each) => JSON.stringify(each) === before) ?? scopes.find((each) => each.user_id) ?? scopes[0]);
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
const title = h("h1", {}, h("img", { src: "/shared/icon.svg", alt: "", width: 24, height: 24 }), document.title);
fill(document.body, h("header", {}, title, scopeButton, tabs), main, notices);
start().catch((error) => fill(main, h("p.empty", { role: "alert" }, t(error.message))));
