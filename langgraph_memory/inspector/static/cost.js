// The Cost tab: the extractor's calls and tokens.
import { call } from "./client.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { newestOnly } from "./notices.js";
import { hint, section, showing, table, tiles } from "./parts.js";
import { scopeLabel } from "./scopes.js";

const COUNTS = {
  calls: "Calls",
  input_tokens: "Tokens in",
  cached_tokens: "Of those, cached",
  output_tokens: "Tokens out",
};

function row(usage) {
  const user = h("span.row", {}, scopeLabel(usage));
  return [user, ...Object.keys(COUNTS).map((name) => number(usage[name]))];
}

export function costView(session) {
  const content = h("div.sections");
  const refresh = newestOnly(
    () => call("cost"),
    ({ total, users, user_count }) =>
      fill(
        content,
        section(
          session.store.bound ? "The extractor's cost" : "The extractor's cost, for the whole store",
          tiles(Object.entries(COUNTS).map(([name, label]) => [label, total[name]])),
          hint("The extractor is the model that draws facts from messages. Failed calls count, and replies do not."),
          total.estimated_calls > 0 &&
            hint("Calls whose tokens are estimated, as the provider gave none: {0}", number(total.estimated_calls)),
        ),
        users.length > 0 &&
          section(
            "By user",
            table(["User", ...Object.values(COUNTS)], users.map(row)),
            showing(users.length, user_count),
          ),
      ),
  );
  return { element: h("div.view", {}, h("div.scroll", {}, content)), refresh };
}
