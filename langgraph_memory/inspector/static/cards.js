// How one memory looks in a list.
import { h } from "./dom.js";
import { period, when } from "./format.js";
import { bar } from "./parts.js";
import { t } from "./words.js";

const REASONS_ON_A_CARD = 3;
const LEAST_PART_ON_A_CARD = 0.5; // A card has no bars, so a slight reason would look as weighty as a strong one.

/** The badges that say what a record is, and whose it is if that is not the viewer. */
export function badges(record, viewer) {
  const { scope } = record;
  const isMessage = record.form === "turn";
  const isOfTenant = !scope.team_id && !scope.user_id;
  const labels = [
    isMessage && speaker(record),
    !isMessage && record.form !== "note" && t(record.form),
    scope.team_id && !viewer.team_id && `${t("team")} ${scope.team_id}`,
    isOfTenant && (viewer.team_id || viewer.user_id) && `${t("tenant")} ${scope.tenant_id}`,
    scope.agent_id && `${t("agent")} ${scope.agent_id}`,
  ];
  return [
    h(`span.badge.${record.kind}`, {}, t(record.kind)),
    labels.map((label) => label && h("bdi.badge", {}, label)),
    record.valid_to && h("span.badge.ended", {}, t("outdated")),
    record.is_forgotten && h("span.badge.ended", {}, t("forgotten since")),
  ];
}

export const speaker = (record) => record.name ?? t(record.role ?? record.kind);

/** A button that opens a memory. One that a search or a turn found has its score and its main reasons. */
export function card(record, session) {
  const { score, dates } = record;
  const reasons = (record.reasons ?? []).filter(({ part }) => part >= LEAST_PART_ON_A_CARD).slice(0, REASONS_ON_A_CARD);
  return h(
    "button.item.card",
    { "data-id": record.id, onclick: () => session.open(record) },
    h(
      "span.row.muted",
      {},
      badges(record, session.viewer),
      when(record.valid_from),
      score !== null && h("span.score.end", { title: t("Match") }, bar(score), score.toFixed(2)),
    ),
    h("span.text", {}, record.text),
    dates.length > 0 && h("span.dates.muted", {}, t("Speaks of {0}", period(dates[0]))),
    reasons.length > 0 && h("span.reasons.muted", {}, reasons.map(({ text }) => t(text)).join(" · ")),
  );
}

export function cards(records, session) {
  const items = records.map((record) => h("li", {}, card(record, session)));
  return h("ul.stack.cards", {}, items);
}

/** The memories that an action will touch, or has touched. */
export function touched(records, viewer) {
  const item = (record) => h("li.card", {}, h("p.text", {}, record.text), h("div.row", {}, badges(record, viewer)));
  return h("ul.touched", { tabindex: 0 }, records.map(item));
}
