// Makes the parts of the page from the server's data. `actions` has what their buttons do.

import { fill, h, isComposing, submitOnEnter } from "./dom.js";
import { t } from "./words.js";

const SUGGESTIONS = ["My cat is called Mochi.", "When are expense reports due?"];
const SHOWN_AT_FIRST = 4;

const button = (label, onclick, style = "quiet") => h(`button.${style}`, { type: "button", onclick }, t(label));

export function notice(sentence, { isError = false, retry } = {}) {
  const role = isError ? "alert" : "status";
  return h(`div.notice.${role}`, {}, h("p", { role }, sentence), retry && button("Retry", retry, "plain"));
}

export function conversationList(conversations, openId) {
  const link = ({ id, title }) => h("a", { href: `#${id}`, title, dir: "auto", ariaCurrent: id === openId }, title);
  return [
    h("h2", {}, t("Conversations")),
    conversations.length ? conversations.map(link) : h("p.muted", {}, t("None yet.")),
  ];
}

export function welcome(actions) {
  return h(
    "div.welcome",
    {},
    h("p", {}, t("Say something about yourself, then start a new conversation and ask about it.")),
    SUGGESTIONS.map((text) => button(text, () => actions.suggest(t(text)), "plain")),
  );
}

export function turnView(turn, { isLast, isBusy }, actions) {
  const question = h("div.question");
  const edit = () => {
    const form = editor(turn, isLast, actions, showQuestion);
    fill(question, form);
    form.text.focus();
  };
  const showQuestion = () => fill(question, h("p.text.said", {}, turn.text), !isBusy && button("Edit", edit));
  showQuestion();

  // Only the last turn can be redone with one click, because redoing an earlier one drops the turns after it.
  const redo = isLast && !isBusy && (() => actions.redo(turn));
  const ending = turn.problem
    ? notice(t(turn.problem), { isError: true, retry: redo })
    : redo && button("Regenerate", redo);
  const talk = h("div.talk", {}, question, h("div.reply", {}, turn.parts.map(part)), ending);
  return h("article.turn", { ariaBusy: turn.running }, talk, panel(turn, actions));
}

/** Brings a running turn up to date. What has not changed is left alone, so that it can be clicked meanwhile. */
export function updateTurn(element, turn, actions) {
  const update = (old, made) => old.isEqualNode(made) || old.replaceWith(made);
  const reply = element.querySelector(".reply");
  turn.parts.map(part).forEach((made, index) => {
    const old = reply.children[index];
    if (!old) reply.append(made);
    else if (!old.matches("details")) update(old, made);
  });
  const [old, made] = [element.querySelector("aside"), panel(turn, actions)];
  if (old.textContent !== made.textContent) old.replaceWith(made);
}

function part({ html, tool, text }) {
  if (html) return h("div.markdown", { innerHTML: html, dir: "auto" }); // markup.py has made it safe.
  if (tool) return h("details.tool", {}, h("summary", {}, tool), h("p.text", {}, text));
  return h("p.text", {}, text);
}

function editor(turn, isLast, actions, cancel) {
  const onkeydown = (event) => (event.key === "Escape" && !isComposing(event) ? cancel() : submitOnEnter(event));
  const field = h("textarea", { name: "text", value: turn.text, ariaLabel: t("Edited message"), onkeydown });
  const onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim()) actions.edit(turn, field.value);
  };
  const warning = isLast
    ? "This replaces the message and its reply, in memory too."
    : "This replaces the message and all that follows it, in memory too.";
  const buttons = h("div.buttons", {}, button("Cancel", cancel, "plain"), h("button.primary", {}, t("Save and send")));
  return h("form.editor", { onsubmit }, field, h("p.muted", {}, t(warning)), buttons);
}

function panel({ memories, running }, actions) {
  const section = (name, title, ifEmpty) => {
    const rows = memories[name].map((memory) => memoryRow(memory, actions));
    if (!rows.length && !ifEmpty) return null;
    const rest = rows.length > SHOWN_AT_FIRST + 1 ? rows.splice(SHOWN_AT_FIRST) : [];
    return h(
      `section.${name}`,
      {},
      h("h3", {}, t(title)),
      rows.length ? rows : h("p.muted", {}, t(ifEmpty)),
      rest.length > 0 && h("details", {}, h("summary", {}, t("{0} more", rest.length)), rest),
    );
  };
  const nothingRecalled = memories.only_quotes ? "Nothing." : "Nothing beyond what this conversation already holds.";
  return h(
    "aside",
    { ariaLabel: t("Memory") },
    section("recalled", "Recalled", running ? "…" : nothingRecalled),
    section("remembered", "Remembered", !running && "Nothing."),
    section("forgotten", "Forgotten"),
  );
}

function memoryRow(memory, actions) {
  const { kind, speaker, shared, state, text } = memory;
  const badges = [
    h(`span.badge.${kind}`, {}, t(speaker ?? kind)),
    shared && h("span.badge", {}, t("team")),
    state !== "current" && h("span.badge.ended", {}, t(state)),
  ];
  const action =
    state === "forgotten"
      ? button("Restore", () => actions.restore(memory))
      : button("Forget", () => actions.forget(memory));
  return h(`div.memory.is-${state}`, {}, h("p", { title: text }, badges, h("bdi", {}, text)), action);
}

/** Lists all that a forget will hide, and resolves to whether the user agrees. */
export function confirmForgetting(dialog, texts, { shared }) {
  fill(
    dialog,
    h("h2", { id: "question" }, t(texts.length === 1 ? "Forget this memory?" : "Forget these {0} memories?", texts.length)),
    h("ul", {}, texts.map((text) => h("li", { dir: "auto" }, h("p", {}, text)))),
    shared && h("p", {}, t("The whole team will lose it.")),
    h("p.muted", {}, t("You can restore it later. The conversation keeps its text, but the model no longer sees it.")),
    h(
      "form.buttons",
      { method: "dialog" },
      h("button", { autofocus: true }, t("Cancel")),
      h("button.primary", { value: "yes" }, t("Forget")),
    ),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
