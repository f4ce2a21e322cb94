// The dialog that edits a memory.
import { touched } from "./cards.js";
import { confirmInDialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { number, period } from "./format.js";
import { notify } from "./notices.js";
import { field, hint, warning } from "./parts.js";
import { callFor, mayReach, nameOf } from "./share.js";
import { explain, t } from "./words.js";

const TRIPLE = ["subject", "relation", "object"];
const TYPING_PAUSE_MS = 250;

function checkbox(label, attributes) {
  const input = h("input", { type: "checkbox", ...attributes });
  return { input, element: h("label.check", {}, input, label) };
}

/** A relation's text with its changed parts replaced. If that is not possible for sure, it is just the three parts. */
function reworded(text, oldParts, newParts) {
  let result = text;
  for (const [at, oldPart] of oldParts.entries()) {
    if (oldPart === newParts[at]) continue;
    const pieces = result.split(oldPart);
    if (pieces.length !== 2) return newParts.join(" ");
    result = pieces.join(newParts[at]);
  }
  return result;
}

/**
 * The fields for a relation's arrow, which keep it and the text one fact: a changed part rewords the text, and a text
 * that is changed alone loses its arrow unless the user says that it still fits.
 */
function arrowFields(record, text) {
  const oldParts = TRIPLE.map((name) => record.metadata[name] ?? "");
  const inputs = oldParts.map((value) => h("input", { required: true, value, oninput: rewordText }));
  const parts = () => inputs.map((input) => input.value.trim());
  const stillFits = checkbox(t("The arrow still fits the text"));
  const question = warning(t("Change the arrow too, or this is saved as a note with no arrow."), stillFits.element);
  let isTextTyped = false;
  const isTextAloneChanged = () => isTextTyped && parts().every((part, at) => part === oldParts[at]);

  function rewordText() {
    if (!isTextTyped) text.value = reworded(text.defaultValue, oldParts, parts());
    question.hidden = !isTextAloneChanged();
  }

  text.addEventListener("input", () => {
    isTextTyped = text.value !== text.defaultValue;
    question.hidden = !isTextAloneChanged();
  });
  question.hidden = true;
  const fields = inputs.map((input, at) => field(TRIPLE[at], input));
  return {
    element: [h("div.triple", {}, fields), question],
    triple: () => (isTextAloneChanged() && !stillFits.input.checked ? null : parts()),
  };
}

/** Lists the messages that saving would mark as outdated. `update` asks for them anew, once typing has paused. */
function outdatedPreview(newText, target) {
  const element = h("div.stack.outdated", { "aria-live": "polite" });
  let timer;

  async function draw() {
    const text = newText();
    // A failure is not shown here, because Save meets the same one and says why.
    const records = await target.call("outdated_by", { text }).catch(() => []);
    if (text !== newText()) return;
    const heading = h("p", {}, t("Messages and summaries that will be marked as outdated: {0}", number(records.length)));
    fill(element, records.length > 0 && [heading, touched(records, target.viewer)]);
  }

  function update() {
    clearTimeout(timer);
    timer = setTimeout(draw, TYPING_PAUSE_MS);
  }

  return { element, update };
}

/** The extractor's dates belong to its own text. After an edit, a memory has only those that the new text names. */
function datesHint({ metadata, dates }) {
  const days = dates.map(period).join(", ");
  return metadata.dates && days && hint("It speaks of {0}. To keep that, have the date in the new text.", days);
}

/** The sentences that say what a save did. */
function changes(before, { saved, outdated }) {
  if (saved.revision === before.revision) return [t("Nothing changed, so nothing was saved.")];
  return [
    t("Saved."),
    saved.form !== before.form && t("It is now a note with no arrow."),
    before.dates.length > 0 && !saved.dates.length && t("It no longer has a date."),
    outdated.length > 0 && t("Marked as outdated: {0}.", number(outdated.length)),
  ].filter(Boolean);
}

export function edit({ record, copies }, target) {
  let basis = record; // The revision that a save replaces.
  const text = h("textarea", { rows: 5, required: true, "aria-label": t("Text") }, record.text);
  const untouchedText = text.value; // A textarea changes line endings, which must not count as an edit.
  const arrow = record.form === "relation" && arrowFields(record, text);
  const newText = () => (text.value === untouchedText ? record.text : text.value);
  const preview = outdatedPreview(newText, target);
  const conflict = h("div");
  const button = h("button.primary", {}, t("Save"));
  const copyChoices = copies
    .filter(({ scope }) => mayReach(scope, target))
    .map(({ scope }) => ({ scope, ...checkbox(t("Also update the copy of {0}", nameOf(scope))) }));

  /** Saves, or throws. If the memory has changed meanwhile, it shows the new text, which a second try replaces. */
  async function save() {
    const triple = arrow && basis.form === "relation" ? arrow.triple() : null;
    try {
      return await target.call("edit", { text: newText(), triple, if_revision: basis.revision });
    } catch (error) {
      const { record: now } = await target.call("show");
      if (now?.revision === basis.revision) throw error;
      target.refresh();
      if (!now) throw new Error("This memory has ended or been forgotten meanwhile.");
      basis = now;
      preview.update();
      fill(conflict, warning(t("It was changed elsewhere, and now says:"), h("p.text", {}, now.text)));
      fill(button, t("Replace that"));
      throw new Error("Nothing was saved.");
    }
  }

  const content = [
    h("div.stack", { oninput: preview.update }, text, arrow?.element),
    copyChoices.map(({ element }) => element),
    hint("The old text stays in the timeline."),
    record.form === "turn" && hint("Facts that were drawn from this message stay as they are."),
    datesHint(record),
    preview.element,
    conflict,
  ];
  confirmInDialog("Edit memory", content, button, async () => {
    const outcome = await save();
    const report = changes(basis, outcome);
    let isError = false;
    for (const { scope } of copyChoices.filter(({ input }) => input.checked)) {
      try {
        await callFor("share", scope, target);
        report.push(t("Updated the copy of {0}.", nameOf(scope)));
      } catch (error) {
        isError = true;
        report.push(t("The copy of {0} was not updated. {1}", nameOf(scope), explain(error)));
      }
    }
    const details = outcome.outdated.length > 0 && touched(outcome.outdated, target.viewer);
    notify(report.join(" "), { isError, details });
    target.refresh();
  });
}
