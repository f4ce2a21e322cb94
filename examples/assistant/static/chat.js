// The page's behaviour. The server holds all state: after each action, the page reads the conversation again.

import { call, takeSecret } from "./api.js";
import { fill, h, submitOnEnter } from "./dom.js";
import { confirmForgetting, conversationList, notice, turnView, updateTurn, welcome } from "./views.js";
import { t, translatePage } from "./words.js";

const $ = (selector) => document.querySelector(selector);
const composer = $("footer form");
const turnList = h("div.turns");

let thread_id;
/** Counts the calls of `refresh`, so that an earlier one can tell that it has been overtaken. */
let refreshes = 0;
let isSending = false;
/** The message in the composer keeps its id until it is sent, so that trying again cannot send it twice. */
let unsent = {};

/** Runs an action. If it fails, the page says why, and offers to run it again. */
async function attempt(action) {
  fill($("#notice"));
  try {
    await action();
  } catch (error) {
    showError(t(error.message), () => attempt(action));
  }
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
  attempt(refresh);
}

/** Shows the conversation, and then follows its reply if one is being written. */
async function refresh() {
  const mine = ++refreshes;
  const [overview, turns] = await Promise.all([call("overview"), call("read", { thread_id })]);
  if (mine !== refreshes) return;
  showOverview(overview);
  showTurns(turns);
  if (turns.at(-1)?.running) follow(turns, () => mine === refreshes);
}

/** Opens or closes the list of conversations, which a narrow screen has no room for. */
function showMenu(isOpen) {
  $("#menu").ariaExpanded = isOpen;
}

function showOverview({ user, team, has_model, conversations }) {
  fill($("#about"), `${user} · ${team}`, !has_model && ` · ${t("No model is set, so replies only quote memories.")}`);
  fill($("nav"), conversationList(conversations, thread_id));
}

function showTurns(turns) {
  const isBusy = Boolean(turns.at(-1)?.running);
  composer.send.hidden = isBusy;
  composer.stop.hidden = !isBusy;
  const elements = turns.map((turn, index) => {
    const place = { isLast: index === turns.length - 1, isBusy };
    const shows = JSON.stringify([turn, place]);
    const old = turnList.children[index];
    // A turn that is being edited, or that has not changed, stays as it is.
    const keeps = old?.turnId === turn.id && (old.shows === shows || old.querySelector(".editor"));
    return keeps ? old : Object.assign(turnView(turn, place, actions), { turnId: turn.id, shows });
  });
  showChildren(turnList, elements);
  showChildren($("main"), [turns.length ? turnList : welcome(actions)]);
}

/** Like `fill`, but children that stay are not taken out, which would cost them the focus. */
function showChildren(parent, children) {
  for (const old of [...parent.children]) if (!children.includes(old)) old.remove();
  children.forEach((child, index) => child.parentNode || parent.insertBefore(child, parent.children[index]));
}

async function follow(turns, isCurrent) {
  try {
    while (true) {
      const turn = await call("progress", { thread_id });
      if (!isCurrent()) return;
      if (turn?.id !== turns.at(-1).id) break;
      turns[turns.length - 1] = turn;
      updateTurn(turnList.lastChild, turn, actions);
    }
    await refresh();
  } catch (error) {
    // The server went away in the middle of the reply. The turn stays, with its Retry.
    showTurns(turns.with(-1, { ...turns.at(-1), running: false, problem: error.message }));
    return;
  }
  attempt(learn);
}

/** The reply did not wait for the extractor, so the facts come afterwards. */
async function learn() {
  const problem = await call("learn");
  await refresh();
  if (problem) showError(t("The message is kept, but facts will be drawn from it later. {0}", problem));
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
    $("main").scrollTop = 0; // The column is reversed, so this is its end.
    composer.text.focus();
    await refresh();
  });
}

function setDraft(text) {
  composer.text.value = text;
  sessionStorage.setItem(`draft ${thread_id}`, text);
}

function showOutcome(one, several, count) {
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
      await refresh();
      showOutcome("Forgot 1 memory.", "Forgot {0} memories.", hidden.length);
    }),
  restore: ({ id, shared }) =>
    attempt(async () => {
      const restored = await call("restore", { id, shared });
      await refresh();
      if (restored.length) showOutcome("Restored 1 memory.", "Restored {0} memories.", restored.length);
      else showError(t("Nothing came back. A memory stays hidden while it repeats another that is forgotten."));
    }),
};

composer.onsubmit = (event) => {
  event.preventDefault();
  const text = composer.text.value;
  if (!text.trim() || composer.send.hidden) return;
  if (unsent.text !== text || unsent.thread_id !== thread_id) unsent = { thread_id, turn_id: crypto.randomUUID(), text };
  send(unsent, () => {
    unsent = {};
    if (composer.text.value.startsWith(text)) setDraft(composer.text.value.slice(text.length));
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

translatePage();
openConversation();
