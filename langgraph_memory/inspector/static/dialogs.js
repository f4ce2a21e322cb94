// Modal dialogs. Every action that changes something says in one what it will touch.
import { fill, h } from "./dom.js";
import { explain, t } from "./words.js";

export function modal(title, content) {
  const attributes = { "aria-label": title, closedby: "any", onclose: () => dialog.remove() };
  const dialog = h("dialog.stack", attributes, h("h2", {}, title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Opens a dialog that stays open, with what was typed, until `act` succeeds. */
export function confirmInDialog(title, content, button, act) {
  const problem = h("p.error", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    fill(problem);
    button.disabled = true;
    button.classList.add("waiting");
    try {
      await act();
      dialog.close();
    } catch (error) {
      fill(problem, explain(error));
      button.disabled = false;
      button.classList.remove("waiting");
    }
  }
  const cancel = h("button.end", { type: "button", onclick: () => dialog.close() }, t("Cancel"));
  const dialog = modal(t(title), h("form.stack", { onsubmit }, content, problem, h("div.row", {}, cancel, button)));
  dialog.setAttribute("closedby", "closerequest");
}
