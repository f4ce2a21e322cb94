// The page's behaviour. The server holds all state: after each action, the page reads the conversation again.

import { call, takeSecret } from "./api.js";
import { fill, redraw, submitOnEnter } from "./dom.js";
import { confirmForgetting, conversationList, emptyTurn, notice, showTurn, welcome } from "./views.js";
import { explain, t, translatePage } from "./words.js";

const $ = (selector) => document.querySelector(selector);
const composer = $("footer form");
const turnList = $("#turns");

let thread_id;
/** Counts the calls of `refresh`, so that an earlier one can tell that it has been overtaken. */
let refreshes = 0;
let isSending = false;
/** Whether a turn has begun whose facts the page has not yet asked for. */
let awaitsFacts = false;
/** The message in the composer keeps its id until it is sent, so that trying again cannot send it twice. */
let unsent = {};

/** Runs an action. If it fails, the page says why, and offers to run it again. */
const offeringRetry = (action) => action().catch((error) => showError(explain(error), () => attempt(action)));

/** The same for what the user asks for, which also clears the notice about the action before. */
function attempt(action) {
  fill($("#notice"));
  return offeringRetry(action);
}

const showError = (sentence, retry) => fill($("#notice"), notice(sentence, { isError: true, retry }));

// Showing

function openConversation() {
  takeSecret();
  if (!location.hash) history.replaceState(null, "", `#${crypto.randomUUID()}`);
  thread_id = location.hash.slice(1);
  sessionStorage.setItem("thread", thread_id);
  composer.text.value = sessionStorage.getItem(`draft ${thread_id}`) ?? "";
  showMenu(false);
  fill(turnList);
  attempt(refreshAll);
}

const refreshAll = () => Promise.all([call("overview").then(showOverview), refresh()]);

/** Shows the conversation. Then it follows a reply that is being written, or asks for the facts of one that was. */
async function refresh() {
  const mine = ++refreshes;
  const turns = await call("read", { thread_id });
  if (mine !== refreshes) return;
  showTurns(turns);
  if (turns.at(-1)?.running) follow(turns, () => mine === refreshes);
  else if (awaitsFacts) learn();
}

/** Opens or closes the list of conversations, which a narrow screen has no room for. */
function showMenu(isOpen) {
  $("#menu").ariaExpanded = isOpen;
}

function showOverview({ user, team, has_model, conversations }) {
  fill($("#about"), `${user} · ${team}`, !has_model && ` · ${t("No model is set, so replies only quote memories.")}`);
  redraw($("nav"), [conversations, thread_id], () => conversationList(conversations, thread_id));
}

function showTurns(turns) {
  const isBusy = Boolean(turns.at(-1)?.running);
  composer.send.hidden = isBusy;
  composer.stop.hidden = !isBusy;
  $("#welcome").hidden = turns.length > 0;
  for (const [index, element] of [...turnList.children].entries()) {
    if (element.turnId !== turns[index]?.id) element.remove();
  }
  turns.forEach((turn, index) => {
    const element = turnList.children[index] ?? turnList.appendChild(emptyTurn(turn.id));
    showTurn(element, turn, { isLast: index === turns.length - 1, isBusy }, actions);
  });
}

async function follow(turns, isCurrent) {
  let last = turns.at(-1);
  awaitsFacts = true;
  try {
    while (true) {
      const turn = await call("progress", { thread_id });
      if (!isCurrent()) return;
      if (turn?.id !== last.id) return offeringRetry(refresh);
      last = turn;
      showTurn(turnList.lastChild, last, { isLast: true, isBusy: true }, actions);
    }
  } catch (error) {
    // The server went away in the middle of the reply. The turn stays, and can be retried.
    const failure = { running: false, failed: true, problem: error.message, error_classes: error.classes };
    if (isCurrent()) showTurns(turns.with(-1, { ...last, ...failure }));
  }
}

/** The reply did not wait for the extractor, so the facts come afterwards. */
function learn() {
  awaitsFacts = false;
  offeringRetry(async () => {
    const problem = await call("learn");
    if (problem) showError(t("The message is kept, but facts will be drawn from it later. {0}", problem));
    await refresh();
  });
}

// Acting

/** Sends a turn. `onSent` runs once the server has it. */
function send(turn, onSent) {
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";
  return attempt(async () => {
    if (isSending) return;
    isSending = true;
    await call("send", { ...turn, timezone }).finally(() => (isSending = false));
    onSent?.();
    awaitsFacts = true;
    $("main").scrollTop = 0; // The column is reversed, so this is its end.
    offeringRetry(refreshAll);
  });
}

function setDraft(text) {
  composer.text.value = text;
  sessionStorage.setItem(`draft ${thread_id}`, text);
}

async function showOutcome(one, several, count) {
  await refresh();
  fill($("#notice"), notice(t(count === 1 ? one : several, count)));
}

const actions = {
  suggest(text) {
    setDraft(text);
    composer.text.focus();
  },
  redo: ({ id, text }) => send({ thread_id, turn_id: id, text }),
  edit: ({ id }, text) => send({ thread_id, turn_id: crypto.randomUUID(), text, replaces: id }),
  forget: ({ id, shared }) =>
    attempt(async () => {
      const planned = await call("forget", { id, shared, dry_run: true });
      if (planned.length && !(await confirmForgetting($("dialog"), planned, { shared }))) return;
      const hidden = planned.length ? await call("forget", { id, shared }) : [];
      await showOutcome("Forgot 1 memory.", "Forgot {0} memories.", hidden.length);
    }),
  restore: ({ id, shared }) =>
    attempt(async () => {
      const restored = await call("restore", { id, shared });
      const none = "Nothing came back. A memory stays hidden while it repeats another that is forgotten.";
      await showOutcome("Restored 1 memory.", restored.length ? "Restored {0} memories." : none, restored.length);
    }),
};

composer.onsubmit = (event) => {
  event.preventDefault();
  const text = composer.text.value;
  if (!text.trim() || composer.send.hidden) return;
  const isSame = unsent.text === text && unsent.thread_id === thread_id;
  const turn = isSame ? unsent : { thread_id, turn_id: crypto.randomUUID(), text };
  unsent = turn;
  composer.text.focus();
  send(turn, () => {
    unsent = {};
    sessionStorage.removeItem(`draft ${turn.thread_id}`);
    // Whatever has been typed in the meantime stays.
    const typed = composer.text.value;
    setDraft(typed.startsWith(text) ? typed.slice(text.length) : typed);
  });
};
composer.text.onkeydown = submitOnEnter;
composer.text.oninput = () => sessionStorage.setItem(`draft ${thread_id}`, composer.text.value);
composer.stop.onclick = () => attempt(() => call("stop", { thread_id }));

$("#new").onclick = () => {
  location.hash = crypto.randomUUID();
  composer.text.focus();
};
$("#menu").onclick = () => showMenu($("#menu").ariaExpanded !== "true");
$("nav").onclick = () => showMenu(false);
addEventListener("hashchange", openConversation);
// Another tab or the inspector may have changed things meanwhile. If the server is down, the next action says so.
addEventListener("focus", () => {
  if (composer.stop.hidden) refreshAll().catch(() => {});
});

translatePage();
fill($("#welcome"), welcome(actions));
openConversation();
