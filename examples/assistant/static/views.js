// Makes the parts of the page from the server's data. `actions` has what their buttons do.

import { fill, h, isComposing, redraw, submitOnEnter } from "./dom.js";
import { explain, t } from "./words.js";

const SUGGESTIONS = ["My cat is called Mochi.", "When are expense reports due?"];
const SHOWN_AT_FIRST = 3;
const SECTIONS = { recalled: "Recalled", remembered: "Remembered", forgotten: "Forgotten" };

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
  return [
    h("p", {}, t("Say something about yourself, then start a new conversation and ask about it.")),
    SUGGESTIONS.map((text) => button(text, () => actions.suggest(t(text)), "plain")),
  ];
}

export function emptyTurn(id) {
  const talk = h("div.talk", {}, h("div.question"), h("div.reply"), h("div.ending"));
  return h("article.turn", { turnId: id }, talk, h("aside", { ariaLabel: t("Memory") }));
}

/** Brings a turn's element up to date. `isBusy` says that some reply in the conversation is being written. */
export function showTurn(element, turn, { isLast, isBusy }, actions) {
  const [question, reply, ending, aside] = element.querySelectorAll(".question, .reply, .ending, aside");
  element.ariaBusy = turn.running;
  element.classList.toggle("is-waiting", isBusy);
  if (!question.firstChild) showQuestion(question, turn, actions);
  redraw(reply, turn.parts, () => turn.parts.map(part));
  redraw(aside, [turn.memories, turn.running], () => panel(turn, actions));

  // Only the last turn can be redone with one click, because redoing an earlier one drops the turns after it.
  const redo = isLast && !isBusy && (() => actions.redo(turn));
  redraw(ending, [turn.problem, Boolean(redo)], () =>
    turn.problem
      ? notice(explain({ message: turn.problem, classes: turn.error_classes }), { isError: turn.failed, retry: redo })
      : redo && button("Regenerate", redo),
  );
}

function showQuestion(element, turn, actions) {
  const edit = () => {
    const form = editor(turn, actions, () => showQuestion(element, turn, actions));
    fill(element, form);
    form.text.focus();
  };
  fill(element, h("p.text.said", {}, turn.text), button("Edit", edit));
}

function part({ html, tool, text }, index) {
  if (html) return h("div.markdown", { innerHTML: html, dir: "auto" }); // markup.py has made it safe.
  if (tool) return h(`details.tool.part-${index}`, {}, h("summary", {}, tool), h("p.text", {}, text));
  return h("p.text", {}, text);
}

function editor(turn, actions, cancel) {
  const onkeydown = (event) => (event.key === "Escape" && !isComposing(event) ? cancel() : submitOnEnter(event));
  const field = h("textarea", { name: "text", value: turn.text, ariaLabel: t("Edited message"), onkeydown });
  const onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim()) actions.edit(turn, field.value);
  };
  const warning = "This replaces the message and all that follows it, in memory too.";
  const buttons = h("div.buttons", {}, button("Cancel", cancel, "plain"), h("button.primary", {}, t("Save and send")));
  return h("form.editor", { onsubmit }, field, h("p.muted", {}, t(warning)), buttons);
}

function panel({ memories, running }, actions) {
  const noneRecalled = memories.only_quotes ? "Nothing." : "Nothing beyond what this conversation already holds.";
  const ifEmpty = running ? { recalled: "…" } : { recalled: noneRecalled, remembered: "Nothing." };
  const names = Object.keys(SECTIONS).filter((name) => memories[name].length || ifEmpty[name]);
  const section = (name) => {
    const rows = memories[name].map((memory) => memoryRow(memory, actions));
    const rest = rows.length > SHOWN_AT_FIRST + 1 ? rows.splice(SHOWN_AT_FIRST) : [];
    return h(
      `section.${name}`,
      {},
      h("h3", {}, t(SECTIONS[name])),
      rows.length ? rows : h("p.muted", {}, t(ifEmpty[name])),
      rest.length > 0 && h(`details.more-${name}`, {}, h("summary", {}, t("{0} more", rest.length)), rest),
    );
  };
  // On a phone the panel would push the reply off the screen, so chat.css folds it into this one line.
  const counts = names.map((name) => `${t(SECTIONS[name])} ${memories[name].length}`).join(" · ");
  return [h("details.fold", {}, h("summary", {}, counts)), names.map(section)];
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
  const classes = `is-${state}.${speaker ? "is-message" : "is-fact"}`;
  return h(`div.memory.${classes}`, {}, h("p", { title: text, tabIndex: 0 }, badges, h("bdi", {}, text)), action);
}

/** Lists all that a forget will hide, and resolves to whether the user agrees. */
export function confirmForgetting(dialog, texts, { shared }) {
  const question = texts.length === 1 ? t("Forget this memory?") : t("Forget these {0} memories?", texts.length);
  fill(
    dialog,
    h("h2", { id: "question" }, question),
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
