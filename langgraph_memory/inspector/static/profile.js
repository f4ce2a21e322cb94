// The Profile tab: the fields of the typed profile, and the core facts that open every thread.
import { cards } from "./cards.js";
import { call } from "./client.js";
import { fill, h } from "./dom.js";
import { when } from "./format.js";
import { newestOnly } from "./notices.js";
import { field, hint, section, table, warning } from "./parts.js";
import { keep } from "./place.js";
import { t } from "./words.js";

const SCHEMA_VARIABLE = "LANGGRAPH_MEMORY_PROFILE_SCHEMA";

function typedProfile({ values, schema, instance }, session) {
  if (!values.length) {
    return schema ? hint("No field of {0} is known yet.", schema) : hint("None. An app gets one with profile_schema.");
  }
  const link = (value) =>
    h("button.link", { "data-id": value.id, onclick: () => session.open(value) }, h("span.text", {}, value.value));
  const rows = values.map((value) => [h("code", {}, value.field), link(value), when(value.valid_from)]);
  return [
    table(["Field", "Value", "Since"], rows),
    !schema && hint("These are the stored values. To check them against your class, set {0}.", SCHEMA_VARIABLE),
    schema && !instance && warning(t("typed_profile() is None: {0} needs a field that is missing or invalid.", schema)),
    instance && h("details", {}, h("summary", {}, t("As an instance of {0}", schema)), h("pre", {}, instance)),
  ];
}

export function profileView(session, state) {
  const content = h("div.sections");
  const refresh = newestOnly(
    () => call("profile", { viewer: { ...session.viewer, agent_id: state.agent || session.viewer.agent_id } }),
    (profile) => {
      const facts = profile.facts.length ? cards(profile.facts, session) : hint("None yet.");
      fill(
        content,
        section("Typed profile", typedProfile(profile, session)),
        section("Core facts, which open every thread", facts),
      );
      session.markOpenMemory();
    },
  );

  function onchange({ target }) {
    keep(state, { agent: target.value.trim() });
    refresh();
  }

  const agent = field("As seen by the agent", h("input", { size: 12, value: state.agent, onchange }));
  const toolbar = session.canWidenReach && h("div.toolbar", {}, agent);
  return { element: h("div.view", {}, toolbar, h("div.scroll", {}, content)), refresh };
}
