// The dialog for choosing a user, team or tenant.
import { modal } from "./dialogs.js";
import { fill, h, isComposing } from "./dom.js";
import { fold, number } from "./format.js";
import { arrowKeys, searchBox } from "./parts.js";
import { t } from "./words.js";

const MAX_SHOWN = 50;

const nameOf = (scope) => scope.user_id ?? scope.team_id ?? scope.tenant_id;

function typeOf(scope) {
  if (scope.user_id) return "user";
  return scope.team_id ? "team" : "tenant";
}

export function scopeLabel(scope) {
  const type = typeOf(scope);
  const within = [type !== "tenant" && scope.tenant_id, scope.agent_id, scope.thread_id].filter(Boolean);
  return [h("span.badge", {}, t(type)), h("bdi", {}, nameOf(scope)), h("bdi.muted", {}, within.join(" · "))];
}

/** Opens the dialog, and returns a function that sets the scopes on offer. */
export function pickScope(choose) {
  let entries = [];
  const box = searchBox(t("Find a user, team or tenant"), draw);
  const list = h("ul.choices");
  const count = h("p.muted", { role: "status" });

  function option(scope) {
    function onclick() {
      dialog.close();
      choose(scope);
    }
    return h("button.item.row", { onclick }, scopeLabel(scope));
  }

  function draw() {
    const typed = fold(box.value).trim();
    const words = typed.split(/\s+/);
    const found = entries.filter(({ ids }) => words.every((word) => ids.includes(word))).map(({ scope }) => scope);
    const isExact = (scope) => fold(nameOf(scope)) === typed;
    const shown = [...found.filter(isExact), ...found.filter((scope) => !isExact(scope))].slice(0, MAX_SHOWN);
    fill(
      list,
      shown.map((scope) => h("li", {}, option(scope))),
    );
    fill(count, t("Showing {0} of {1}.", number(shown.length), number(found.length)));
  }

  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || isComposing(event)) return;
    event.preventDefault();
    draw();
    list.querySelector("button")?.click();
  });
  const dialog = modal(t("Choose a scope"), h("div.stack", { onkeydown: arrowKeys }, box, list, count));
  return (scopes) => {
    entries = scopes.map((scope) => ({ scope, ids: fold(Object.values(scope).join(" ")) }));
    if (!list.contains(document.activeElement)) draw(); // Drawing would take the focus out of the list.
  };
}
