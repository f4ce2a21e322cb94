// Tells the user what an action did, that the server is being waited for, or that a call failed.
import { fill, h } from "./dom.js";
import { explain, t } from "./words.js";

const NOTICE_MS = 6000;

export const notices = h("div.notices", { role: "status" });

/** Shows a notice in place of the last. An error, or one with a `button` or `details`, stays until it is closed. */
export function notify(message, { isError = false, button, details } = {}) {
  const close = h("button.close", { "aria-label": t("Dismiss"), onclick: () => notice.remove() }, "×");
  const line = h("div.row", {}, h("p", {}, message), button, close);
  const more = details && h("details", {}, h("summary", {}, t("Show them")), details);
  const notice = h(isError ? "div.notice.failed" : "div.notice", {}, line, more);
  button?.addEventListener("click", () => notice.remove());
  fill(notices, notice);
  if (!(isError || button || details)) setTimeout(() => notice.remove(), NOTICE_MS);
}

let waiting = 0;

/** Runs an action under the page's progress line. If it fails, a notice says why and offers to run it again. */
export async function attempt(action) {
  document.body.classList.toggle("waiting", ++waiting > 0);
  try {
    await action();
  } catch (error) {
    const button = h("button", { onclick: () => attempt(action) }, t("Try again"));
    notify(explain(error), { isError: true, button });
  } finally {
    document.body.classList.toggle("waiting", --waiting > 0);
  }
}

/** Returns a function that loads and then draws. If calls overlap, only the newest one draws. */
export function newestOnly(load, draw) {
  let newest = 0;
  return (...given) =>
    attempt(async () => {
      const thisCall = ++newest;
      const answer = await load(...given);
      if (thisCall === newest) draw(answer, ...given);
    });
}
