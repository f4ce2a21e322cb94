// The Threads tab: a scope's threads, one thread's messages, and what was recalled for one turn.
import { cards, speaker } from "./cards.js";
import { call } from "./client.js";
import { fill, h } from "./dom.js";
import { number, when } from "./format.js";
import { pagedList } from "./pages.js";
import { arrowKeys, hint, searchBox } from "./parts.js";
import { keep } from "./place.js";
import { t } from "./words.js";

const TYPING_PAUSE_MS = 250;

/** `state.thread` is the open thread, as { id, turn }, where `turn` is the id of the chosen message. */
export function threadsView(session, state) {
  const element = h("div.view", { onkeydown: arrowKeys });
  let list;

  function draw() {
    const parts = state.thread ? oneThread(session, state.thread, go) : allThreads(session, state, go);
    list = parts.list;
    fill(element, h("div.toolbar.stack", {}, parts.toolbar), list.element);
  }

  function go(thread) {
    keep(state, { thread });
    draw();
    element.querySelector("button, input").focus();
    list.refresh();
  }

  draw();
  return { element, refresh: () => list.refresh() };
}

function allThreads(session, state, go) {
  const find = () => list.restart({ query: box.value.trim() });
  const box = searchBox(t("Find a thread by its id"), find, { pause: TYPING_PAUSE_MS, value: state.query });
  const load = (limit) => call("threads", { viewer: session.viewer, id_contains: state.query ?? "", limit });

  function item({ thread_id: id, first_message, messages, last_at }) {
    const count = h("span.end", {}, t("Messages: {0}", number(messages)));
    const about = h("span.row.muted", {}, h("bdi.badge", {}, id), when(last_at), count);
    const text = h("span.text", {}, first_message.text);
    return h("li", {}, h("button.item.card", { onclick: () => go({ id }) }, about, text));
  }

  function draw({ items }) {
    if (!items.length) return h("p.empty", {}, t(state.query ? "Nothing matches." : "No threads here."));
    return [hint("Choose a thread to see what was recalled in it."), h("ul.stack.cards", {}, items.map(item))];
  }

  const list = pagedList(session, state, load, draw);
  return { toolbar: box, list };
}

function oneThread(session, thread, go) {
  async function load(limit) {
    const page = await call("messages", { viewer: session.viewer, thread_id: thread.id, limit });
    const hasTurn = page.items.some(({ id }) => id === thread.turn);
    if (thread.turn && !hasTurn && page.more) {
      keep(thread, { limit: 2 * limit }); // A link from a memory has chosen a turn that lies further on.
      return load(thread.limit);
    }
    return {
      ...page,
      recall: hasTurn && (await call("recalled", { viewer: session.withAllTeams(), id: thread.turn })),
    };
  }

  async function refresh() {
    await list.refresh();
    list.element.querySelector("[aria-expanded=true]")?.scrollIntoView({ block: "nearest" });
  }

  async function toggle(id) {
    keep(thread, { turn: thread.turn === id ? null : id });
    await list.refresh();
    list.element.querySelector(`[data-turn="${CSS.escape(id)}"]`)?.focus();
  }

  function message(record, recall) {
    const { id, role } = record;
    const isChosen = id === thread.turn;
    const bubble = h(
      "button.item.card",
      { "data-id": id, onclick: () => session.open(record) },
      h("span.row.muted", {}, h("bdi.badge", {}, speaker(record)), when(record.valid_from)),
      h("span.text", {}, record.text),
    );
    if (role !== "user") return h("li.reply", {}, bubble);
    const attributes = { "data-turn": id, "aria-expanded": String(isChosen), onclick: () => toggle(id) };
    const opener = h("button.link.opener", attributes, t("What was recalled"));
    return h("li.stack", {}, bubble, opener, isChosen && recalled(recall, session));
  }

  function draw({ items, recall }) {
    if (!items.length) return h("p.empty", {}, t("This thread has no messages left."));
    const messages = items.map((record) => message(record, recall));
    return h("ol.stack.messages", {}, messages);
  }

  const list = pagedList(session, thread, load, draw);
  const back = h("button", { onclick: () => go(null) }, "← ", t("All threads"));
  const toolbar = h("div.row", {}, back, h("h2.text", {}, thread.id));
  return { toolbar, list: { element: list.element, refresh } };
}

function recallSummary({ memories, unreadable, is_recorded }) {
  const isEmpty = !memories.length && !unreadable;
  if (is_recorded) {
    return isEmpty
      ? "Recall added nothing. A memory that the prompt held already is not added again."
      : "These were added to the prompt. A memory that it held already is not added again.";
  }
  return isEmpty
    ? "No recall is recorded. The message may have been imported or added directly."
    : "The reply was shown these. No reasons were recorded.";
}

function recalled(recall, session) {
  const { memories, unreadable } = recall;
  return h(
    "div.recall.stack",
    {},
    hint(recallSummary(recall)),
    memories.length > 0 && cards(memories, session),
    unreadable > 0 && hint("Erased, out of reach or from Agent Search: {0}", number(unreadable)),
  );
}
