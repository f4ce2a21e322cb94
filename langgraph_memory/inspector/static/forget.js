// Forgetting a memory, and undoing that. Each first lists all that it will touch.
import { touched } from "./cards.js";
import { confirmInDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { attempt, notify } from "./notices.js";
import { hint } from "./parts.js";
import { t } from "./words.js";

export const REPLIES_TO_OTHERS = "Replies that repeated a shared memory are hidden too, whoever they went to.";

/** For an action that has nothing to do, because another tab or process has been quicker. */
function alreadyDone(message, target) {
  notify(t(message));
  return target.refresh();
}

export async function forget(target) {
  const planned = await target.call("forget", { dry_run: true });
  if (!planned.length) return alreadyDone("It is forgotten already.", target);
  const content = [
    h("p", {}, t("Memories that will be hidden: {0}", number(planned.length))),
    touched(planned, target.viewer),
    planned.some(({ scope }) => !scope.user_id) && hint(REPLIES_TO_OTHERS),
    hint("You can undo this, now or later under “forgotten”."),
  ];
  confirmInDialog("Forget this memory?", content, h("button.danger", {}, t("Forget")), async () => {
    const hidden = await target.call("forget");
    if (!hidden.length) return alreadyDone("It is forgotten already.", target);
    notify(t("Memories forgotten: {0}", number(hidden.length)), {
      button: h("button", { onclick: () => attempt(() => restore(target)) }, t("Undo")),
      details: touched(hidden, target.viewer),
    });
    target.refresh();
  });
}

export async function restore(target) {
  const planned = await target.call("restore", { dry_run: true });
  const nothing = "Nothing comes back: it is restored already, or repeats another forgotten memory.";
  if (!planned.length) return alreadyDone(nothing, target);
  const content = [
    h("p", {}, t("Memories that will come back: {0}", number(planned.length))),
    touched(planned, target.viewer),
  ];
  confirmInDialog("Restore this memory?", content, h("button.primary", {}, t("Restore")), async () => {
    const restored = await target.call("restore");
    if (!restored.length) return alreadyDone(nothing, target);
    notify(t("Memories restored: {0}", number(restored.length)), { details: touched(restored, target.viewer) });
    target.refresh();
  });
}
