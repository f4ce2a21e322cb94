// The panel for one memory: its text, what can be done with it, why it was found, its copies and its timeline.
import { badges } from "./cards.js";
import { call } from "./client.js";
import { fill, h } from "./dom.js";
import { edit } from "./edit.js";
import { forget, restore } from "./forget.js";
import { period, when } from "./format.js";
import { attempt, newestOnly } from "./notices.js";
import { facts, hint, section, warning } from "./parts.js";
import { keep, place } from "./place.js";
import { explanation } from "./reasons.js";
import { copiesSection, share } from "./share.js";
import { EVENTS, timeline } from "./timeline.js";
import { t } from "./words.js";

const action = (selector, label, act) => h(selector, { onclick: () => attempt(act) }, t(label));

/** The buttons for what the viewer may do with a memory that holds now. */
function actions(shown, target) {
  const { scope, author } = shown.record;
  const { user_id, team_id } = target.viewer;
  const isOwn = scope.user_id === user_id && scope.team_id === team_id;
  const isSharedByViewer = user_id && author === user_id;
  if (!isOwn && !isSharedByViewer) return hint("Shared with this scope, and read-only here.");
  return h(
    "div.row",
    {},
    action("button", "Edit", () => edit(shown, target)),
    isOwn && user_id && action("button", "Share", () => share(target)),
    action("button.danger", "Forget", () => forget(target)),
  );
}

function properties(record, session) {
  const { id, role, thread_id } = record;
  const openThread = () => session.openThread({ id: thread_id, turn: role === "user" ? id : null });
  return facts([
    [t("Speaks of"), record.dates.map(period).join("\n")],
    [t("Valid from"), when(record.valid_from)],
    [t("Valid until"), record.valid_to && when(record.valid_to)],
    [t("Expires"), record.expires_at && when(record.expires_at)],
    [t("Thread"), thread_id && h("button.link", { onclick: openThread }, thread_id)],
    [t("Shared by"), record.author],
    ["ID", id],
  ]);
}

/** Shows one memory beside the current view, and gives the focus back to its opener when it closes. */
export class Detail {
  element = h("aside.detail", { "aria-label": t("Memory"), tabindex: -1, hidden: true });
  #opener;

  constructor(session) {
    this.session = session;
  }

  /** Opens a record, or just an { id }. One that has `reasons` was found at some revision, and opens as that. */
  open({ id, scope, revision, reasons, score, why }) {
    if (!this.element.contains(document.activeElement)) this.#opener = document.activeElement;
    // Copies of one memory have the same id in each team and in the tenant, so the record's scope picks among them.
    const isShared = scope && !scope.user_id && this.session.viewer.user_id;
    const teams = isShared ? [scope.team_id].filter(Boolean) : null;
    return this.load({ id, teams, hit: reasons && { revision, reasons, score, why } });
  }

  close() {
    const sameItem = document.querySelector(".view [data-id][aria-current=true]"); // A refresh replaces the opener.
    const nextFocus = this.#opener?.isConnected ? this.#opener : (sameItem ?? document.querySelector(".search"));
    const hadFocus = this.element.contains(document.activeElement);
    this.element.hidden = true;
    if (hadFocus) nextFocus?.focus({ preventScroll: true });
    return this.load(null);
  }

  /** Shows what `place.open` will then name: { id, teams, hit }, or nothing. */
  load = newestOnly(
    (open) => {
      keep(place, { open: null }); // If the memory is gone, a reload must not ask for it again.
      return open && call("show", { viewer: this.#viewer(open), id: open.id, revision: open.hit?.revision });
    },
    (shown, open) => {
      keep(place, { open });
      this.element.hidden = !shown;
      fill(this.element, shown && this.#content(shown, open));
      this.element.scrollTop = 0;
      this.element.focus();
      this.session.markOpenMemory();
    },
  );

  #viewer({ teams }) {
    return teams ? { ...this.session.viewer, team_ids: teams } : this.session.withAllTeams();
  }

  /** What an action needs: whose view this is, `call` for this memory, and `refresh` to show the outcome. */
  #target(open) {
    const { session } = this;
    const refresh = () => Promise.all([session.refresh(), this.load({ ...open, hit: null })]);
    const viewer = this.#viewer(open);
    const { bound: isBound, team_ids: teamIds } = session.store;
    return { viewer, isBound, teamIds, refresh, call: (name, rest) => call(name, { viewer, id: open.id, ...rest }) };
  }

  #content(shown, open) {
    const { record, past, history } = shown;
    const target = this.#target(open);
    const version = past ?? record;
    const last = history.at(-1);
    const state = !record && h("span.badge.ended", {}, t(EVENTS[last.event]));
    const close = h("button.close.end", { "aria-label": t("Close"), onclick: () => this.close() }, "×");
    const metadata = Object.entries(version?.metadata ?? {});
    const openCurrent = action("button", "Open the current version", () => this.load({ ...open, hit: null }));
    return [
      h(
        "section.stack",
        {},
        h("div.row", {}, version && badges(version, target.viewer), state, close),
        h("p.text.lead", {}, (version ?? last).text),
        past && record && warning(t("This is an earlier version."), h("div.row", {}, openCurrent)),
        record && !past && actions(shown, target),
        last.event === "forget" &&
          h(
            "div.row",
            {},
            action("button", "Restore", () => restore(target)),
          ),
        last.event === "delete" &&
          h(
            "div.row",
            {},
            action("button.danger", "Forget", () => forget(target)),
          ),
      ),
      open.hit && explanation(open.hit),
      record && !past && copiesSection(shown, target),
      timeline(shown, this.session),
      version && section("Details", properties(version, this.session)),
      metadata.length > 0 && section("Metadata", facts(metadata)),
    ];
  }
}
