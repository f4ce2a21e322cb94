// Sharing a memory, and the panel's list of its copies, each of which can be updated or withdrawn.
import { touched } from "./cards.js";
import { call } from "./client.js";
import { confirmInDialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { REPLIES_TO_OTHERS } from "./forget.js";
import { attempt, notify } from "./notices.js";
import { field, hint, section, warning } from "./parts.js";
import { t } from "./words.js";

// A recipient is the scope of a team or of the tenant.

export const nameOf = ({ team_id, tenant_id }) => (team_id ? t("team {0}", team_id) : t("tenant {0}", tenant_id));

/** Whether the page may act for a recipient. Only a bound inspector knows the user's teams, and keeps to them. */
export const mayReach = ({ team_id }, { isBound, teamIds }) => !team_id || !isBound || teamIds.includes(team_id);

/** Calls "share" or "unshare" for one recipient. */
export function callFor(name, { team_id }, target) {
  if (!team_id) return target.call(name, { tenant: true });
  return target.call(name, { viewer: { ...target.viewer, team_ids: [team_id] }, team_id });
}

const isBehind = (copy, record) =>
  copy.text !== record.text || JSON.stringify(copy.metadata) !== JSON.stringify(record.metadata);

/** The memory as it is at this moment, since the panel may have been open for a long time. */
async function current(target) {
  const shown = await target.call("show");
  if (shown.record) return shown;
  target.refresh();
  throw new Error("This memory has ended or been forgotten meanwhile.");
}

export async function share(target) {
  const { viewer, isBound, teamIds } = target;
  const [{ record, copies }, knownTeams] = await Promise.all([current(target), call("teams", { viewer })]);
  const { tenant_id } = viewer;
  const recipients = (isBound ? teamIds : knownTeams).map((team_id) => ({ team_id }));
  if (tenant_id) recipients.push({ tenant_id });
  if (isBound && !recipients.length) return notify(t("To share, start the inspector with --team or --tenant."));

  const options = recipients.map((recipient) => h("option", {}, nameOf(recipient)));
  const choice = h("select", { onchange: preview }, options, !isBound && h("option", {}, t("another team…")));
  const typedTeam = h("input", { required: true, pattern: ".*\\S.*", autocomplete: "off", oninput: preview });
  const teamField = field("Team", typedTeam);
  const effect = h("div.stack");
  const button = h("button.primary");
  const chosen = () => recipients[choice.selectedIndex] ?? { team_id: typedTeam.value.trim() };

  function preview() {
    const recipient = chosen();
    // A required field that is hidden would block the form, unless it is disabled too.
    teamField.hidden = typedTeam.disabled = choice.selectedIndex < recipients.length;
    const isNewTeam = recipient.team_id && !knownTeams.includes(recipient.team_id);
    const copy = copies.find(({ scope }) => scope.team_id === recipient.team_id);
    fill(
      effect,
      isNewTeam && warning(t("No team called “{0}” has memories here. Check the name.", recipient.team_id)),
      copy && hint("It replaces the copy that they have."),
    );
    fill(button, t(isNewTeam ? "Start this team and share" : "Share"));
  }

  preview();
  const content = [h("p", {}, t("They get a copy of this:")), touched([record], viewer)];
  confirmInDialog("Share memory", [content, field("Share with", choice), teamField, effect], button, async () => {
    const copy = await callFor("share", chosen(), target);
    notify(t("Shared with {0}.", nameOf(copy.scope)));
    target.refresh();
  });
}

async function updateCopy(copy, target) {
  const { record } = await current(target);
  const content = [
    h("p", {}, t("The copy of {0} says:", nameOf(copy.scope))),
    touched([copy], target.viewer),
    h("p", {}, t("It will say:")),
    touched([record], target.viewer),
  ];
  confirmInDialog("Update the copy?", content, h("button.primary", {}, t("Update the copy")), async () => {
    await callFor("share", copy.scope, target);
    notify(t("Updated the copy of {0}.", nameOf(copy.scope)));
    target.refresh();
  });
}

function withdraw(copy, target) {
  const content = [h("p", {}, t("This copy will be hidden:")), touched([copy], target.viewer), hint(REPLIES_TO_OTHERS)];
  confirmInDialog("Withdraw the copy?", content, h("button.danger", {}, t("Withdraw")), async () => {
    const withdrawn = await callFor("unshare", copy.scope, target);
    notify(withdrawn.length ? t("Withdrawn from {0}.", nameOf(copy.scope)) : t("There was no copy left to withdraw."));
    target.refresh();
  });
}

export function copiesSection({ record, copies }, target) {
  function item(copy) {
    const button = (label, act) => h("button", { onclick: () => attempt(() => act(copy, target)) }, t(label));
    const isOld = isBehind(copy, record);
    const buttons = [isOld && button("Update the copy", updateCopy), button("Withdraw", withdraw)];
    return h(
      "li.stack",
      {},
      h(
        "div.row",
        {},
        h("bdi", {}, nameOf(copy.scope)),
        isOld && h("span.badge.ended", {}, t("differs")),
        mayReach(copy.scope, target) && h("span.row.end", {}, buttons),
      ),
      isOld && h("p.text.muted", {}, copy.text),
      !mayReach(copy.scope, target) && hint("To change this copy, start the inspector with its --team."),
    );
  }
  return copies.length > 0 && section("Shared with", h("ul.stack.copies", {}, copies.map(item)));
}
