// The Queue tab, which shows the store's background work and runs failed jobs again.
import { call } from "./client.js";
import { confirmInDialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { attempt, notify } from "./notices.js";
import { facts, hint, section, showing, table, tiles, warning } from "./parts.js";
import { scopeLabel } from "./scopes.js";
import { explain, t, withSummary } from "./words.js";

const POLL_MS = 3000;
const MAX_IN_DIALOG = 50;
const JOBS_OF_THE_EXTRACTOR = ["extract", "forget"];

const owner = ({ scope }) => (scope ? h("span.row", {}, scopeLabel(scope)) : t("Whole store"));
const cause = ({ error, rate_limited }) =>
  withSummary(rate_limited ? "The model's rate limit or quota is used up." : "The job failed.", error);

function jobList(jobs) {
  const item = (job) => h("li.card", {}, h("div.row", {}, h("strong", {}, t(job.job)), owner(job)), hint(cause(job)));
  const shown = jobs.slice(0, MAX_IN_DIALOG);
  return [h("ul.touched", { tabindex: 0 }, shown.map(item)), showing(shown.length, jobs.length)];
}

async function retry(refresh) {
  const { ran, left, extractor } = await call("retry", { dry_run: true });
  if (!ran.length && !left.length) {
    notify(t("No job has failed any more."));
    return refresh();
  }
  const content = [
    ran.length > 0 && [h("p", {}, t("Jobs that will run now: {0}", number(ran.length))), jobList(ran)],
    ran.some(({ job }) => JOBS_OF_THE_EXTRACTOR.includes(job)) &&
      warning(t("Messages will be sent to {0}, with the settings that the inspector was started with.", extractor)),
    left.length > 0 && [
      h("p", {}, t("Jobs that cannot run here: {0}", number(left.length))),
      jobList(left),
      hint("They will be left for your app or a worker. To run them here, start the inspector with their model's key."),
    ],
  ];
  confirmInDialog("Retry failed jobs", content, h("button.primary", {}, t("Retry")), async () => {
    const outcome = await call("retry");
    const counts = [outcome.ran, outcome.failed, outcome.left].map((jobs) => number(jobs.length));
    notify(t("Jobs run: {0}. Failed again: {1}. Left for another process: {2}.", ...counts), {
      isError: outcome.failed.length > 0,
    });
    refresh();
  });
}

function failures({ failed, failures }, refresh) {
  const next = ({ parked }) =>
    h(parked ? "span.badge.ended" : "span.badge", {}, t(parked ? "waits for Retry" : "waits for a worker"));
  const rows = failed.map((job) => [t(job.job), owner(job), cause(job), job.attempts, next(job)]);
  const onclick = () => attempt(() => retry(refresh));
  return section(
    "Failed jobs",
    table(["Job", "Scope", "Error", "Attempts", "State"], rows),
    showing(failed.length, failures),
    h("div.row", {}, h("button.primary", { onclick }, t("Retry failed jobs"))),
  );
}

function report(status, refresh) {
  const pending = Object.entries(status.pending);
  return [
    status.failures > 0 && failures(status, refresh),
    section(
      "Background work, for the whole store",
      tiles([
        ["jobs in the queue", pending.reduce((sum, [, count]) => sum + count, 0)],
        ["failed jobs", status.failures],
        ["passages not embedded yet", status.unembedded],
        ["turns stored with no model", status.waiting_turns],
      ]),
      facts(pending.map(([job, count]) => [t(job), number(count)])),
    ),
    section(
      "Whole store",
      tiles(["factual", "episodic", "semantic"].map((kind) => [kind, status.memories[kind] ?? 0])),
      facts([
        [t("Embedder"), status.embedder],
        [t("Format"), status.format],
      ]),
    ),
  ];
}

export function queueView() {
  let timer, drawn;
  const problem = h("div", { role: "alert" });
  const content = h("div.sections");
  const element = h("div.view", {}, h("div.scroll", {}, problem, content));

  async function refresh() {
    try {
      const status = await call("status");
      fill(problem);
      const current = JSON.stringify(status);
      if (current !== drawn) fill(content, report(status, refresh)); // Drawing again would clear a selection.
      drawn = current;
    } catch (error) {
      fill(problem, warning(t("This page is not up to date, and keeps trying. {0}", explain(error))));
    }
    clearTimeout(timer);
    timer = setTimeout(() => element.isConnected && refresh(), POLL_MS);
  }

  return { element, refresh };
}
