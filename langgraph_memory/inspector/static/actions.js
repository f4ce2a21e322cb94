// Editing, sharing and forgetting a memory. Each asks in a dialog first.
import { call, fill, h } from "/shared/client.js";
import { field, modal, notify } from "./parts.js";
import { t } from "./words.js";

const TRIPLE = ["subject", "relation", "object"];

/** The dialog stays open, with what was typed, until `act` has succeeded. */
function ask(title, content, button, act) {
  const problem = h("p.error", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    button.disabled = true;
    try {
      const done = await act();
      dialog.close();
      notify(done);
    } catch (error) {
      fill(problem, t(error.message));
      button.disabled = false;
    }
  }
  const cancel = h("button.end", { type: "button", onclick: () => dialog.close() }, t("Cancel"));
  const dialog = modal(t(title), h("form.stack", { onsubmit }, content, problem, h("div.row", {}, cancel, button)));
  dialog.setAttribute("closedby", "closerequest");
}

async function change(session, name, id, more) {
  await call(name, { viewer: session.viewer, id, ...more });
  session.refresh();
  session.open(id);
}

function edit(record, session) {
  const text = h("textarea", { rows: 6, required: true, "aria-label": t("Text") }, record.text);
  const parts =
    record.form === "relation"
      ? TRIPLE.map((part) => h("input", { required: true, value: record.metadata[part] }))
      : null;
  const content = [
    text,
    parts &&
      h(
        "div.triple",
        {},
        parts.map((input, at) => field(TRIPLE[at], input)),
      ),
    h("p.muted", {}, t("The old text stays in the timeline.")),
  ];
  ask("Edit memory", content, h("button.primary", {}, t("Save")), async () => {
    await change(session, "edit", record.id, { text: text.value, triple: parts?.map((input) => input.value) });
    return "Saved.";
  });
}

function forget(record, session) {
  const warning = "It will never be recalled again, nor will the turns and summaries that say it. Its timeline stays.";
  ask("Forget this memory?", h("p", {}, t(warning)), h("button.danger", {}, t("Forget")), async () => {
    await change(session, "forget", record.id);
    return "Forgotten.";
  });
}

function share({ id }, { viewer, store }) {
  const sameTenant = store.scopes.filter((scope) => scope.team_id && scope.tenant_id === viewer.tenant_id);
  const known = new Set([...viewer.team_ids, ...sameTenant.map((scope) => scope.team_id)]);
  const choices = {
    team: "A team",
    ...(viewer.tenant_id && { tenant: "The whole tenant" }),
    nobody: "Nobody: withdraw all copies",
  };
  const audience = h(
    "select",
    { onchange: () => (teamField.hidden = team.disabled = audience.value !== "team") },
    Object.entries(choices).map(([value, label]) => h("option", { value }, t(label))),
  );
  const team = h("input", { list: "teams", required: true, autocomplete: "off", value: viewer.team_ids[0] });
  const teamField = field("Team", team);
  const content = [
    field("Share with", audience),
    teamField,
    h(
      "datalist",
      { id: "teams" },
      [...known].map((value) => h("option", { value })),
    ),
    h("p.muted", {}, t("They get a copy. Share again to publish an edit.")),
  ];
  ask("Share memory", content, h("button.primary", {}, t("Apply")), async () => {
    if (audience.value === "nobody") {
      await call("unshare", { viewer, id });
      return "Withdrawn.";
    }
    const team_id = team.value.trim();
    const to =
      audience.value === "team" ? { viewer: { ...viewer, team_ids: [team_id] }, team_id } : { viewer, tenant: true };
    await call("share", { id, ...to });
    return "Shared.";
  });
}

export function actions(record, session) {
  const { scope, author } = record;
  const { user_id, team_id } = session.viewer;
  const isOwn = scope.user_id === user_id && scope.team_id === team_id;
  if (!isOwn && !(user_id && author === user_id))
    return h("p.muted", {}, t("Shared with this scope, and read-only here."));
  const button = (selector, label, action) => h(selector, { onclick: () => action(record, session) }, t(label));
  return h(
    "div.row",
    {},
    button("button", "Edit", edit),
    isOwn && user_id && button("button", "Share", share),
    button("button.danger", "Forget", forget),
  );
}
