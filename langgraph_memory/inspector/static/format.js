// Numbers, times and days as the browser's language and time zone write them.
import { h } from "./dom.js";
import { language } from "./words.js";

const DATE_AND_TIME = new Intl.DateTimeFormat(navigator.language, { dateStyle: "medium", timeStyle: "short" });
// JavaScript reads a bare date as midnight in UTC, so it keeps its day only if it is written in UTC too.
const DATE = new Intl.DateTimeFormat(navigator.language, { dateStyle: "medium", timeZone: "UTC" });

export const number = (value) => value.toLocaleString(language);
export const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

/** Folds case and character width, so that a search for "ＢＥＮ" finds "ben". */
export const fold = (text) => text.normalize("NFKC").toLowerCase();

/** A time. A date that came with no time is stored as midnight in UTC, and is shown as that date. */
export function when(iso) {
  const format = iso.endsWith("T00:00:00+00:00") ? DATE : DATE_AND_TIME;
  return h("time", { datetime: iso, title: iso }, format.format(new Date(iso)));
}

/** A period from its first to its last day. */
export const period = ([first, last]) => DATE.formatRange(new Date(first), new Date(last));

/** The last moment of a "YYYY-MM-DD" day in the browser's zone. */
export const endOfDay = (day) => new Date(`${day}T23:59:59.999`).toISOString();
