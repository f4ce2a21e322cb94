// Says why a search or a turn found a memory.
import { h } from "./dom.js";
import { signed } from "./format.js";
import { bar, facts, hint, section } from "./parts.js";
import { t } from "./words.js";

/** The parts of the rank under the names that `search(explain=True)` gives them. */
function signals(why) {
  const sum = Object.values(why).reduce((total, part) => total + part, 0);
  return h(
    "details.signals",
    {},
    h("summary", {}, t("The ranker's own signals")),
    hint("They add up to a rank of {0}. The match is that rank on a scale from 0 to 1.", sum.toFixed(2)),
    facts(Object.entries(why).map(([name, part]) => [name, signed(part)])),
  );
}

export function explanation({ reasons, score, why }) {
  const largest = Math.max(...reasons.map(({ part }) => Math.abs(part)));
  const row = ({ text, part }) =>
    h(part > 0 ? "li.for" : "li.against", {}, h("span", {}, t(text)), bar(Math.abs(part) / largest));
  return section(
    "Why it was found",
    score !== null && hint("Its match is {0} out of 1. Above 0.5 is good.", score.toFixed(2)),
    reasons.length ? h("ul.why", {}, reasons.map(row)) : hint("No reason was recorded."),
    why && signals(why),
  );
}
