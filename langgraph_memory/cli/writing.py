"""Commands that add, share and erase memories."""

import sys
from datetime import timedelta
from typing import Any

import click

from langgraph_memory.cli.jobs import check_failures
from langgraph_memory.cli.options import (
    KINDS,
    Target,
    json_object,
    json_option,
    member_options,
    owner_options,
    timezone_option,
)
from langgraph_memory.cli.output import one_line, progress, report
from langgraph_memory.cli.owners import check_found, describe_scope
from langgraph_memory.errors import UsageError

_MAX_TTL_DAYS = 365_000


def _parse_days(text: str) -> timedelta:
    days = float(text)
    if not 0 < days <= _MAX_TTL_DAYS:
        raise ValueError(f"it must be a number of days, above 0 and up to {_MAX_TTL_DAYS:,}.")
    return timedelta(days)


@click.command("add")
@click.argument("text")
@owner_options
@timezone_option
@click.option("--kind", type=KINDS, default="factual", help="Default: factual.")
@click.option("--topic", help="What it is about.")
@click.option("--tag", "tags", multiple=True, help="A tag. Repeatable.")
@click.option("--metadata", type=json_object, metavar="JSON", help="Further metadata.")
@click.option("--ttl", type=_parse_days, metavar="DAYS", help="Let it expire after this many days.")
@json_option
def add_command(
    target: Target, text: str, topic: str | None, tags: tuple[str, ...], metadata: Any, as_json: bool, **options: Any
) -> None:
    """Store one memory as given, and print its id.

    With - as TEXT, it is read from stdin as UTF-8.
    """
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    metadata = dict(metadata or {})
    if topic:
        metadata["topic"] = topic
    if tags:
        metadata["tags"] = list(tags)
    with target.open_handle(create=True, background=None) as handle:
        record = handle.add(text, metadata=metadata, **options)
        report(as_json, record, record.id)


@click.command("share")
@click.argument("id")
@member_options
@click.option("--with-tenant", is_flag=True, help="Share with the whole --tenant.")
@click.option("--withdraw", is_flag=True, help="Take the copies back.")
@json_option
def share_command(target: Target, id: str, with_tenant: bool, withdraw: bool, as_json: bool) -> None:
    """Publish a copy of a memory to teams, or withdraw it.

    Each --team gets a copy. Share again to publish an edit.
    """
    target.user_scope()  # This refuses a missing user, because only a user can share.
    if with_tenant and target.tenant is None:
        raise UsageError("--with-tenant needs the user's --tenant.")
    # Each recipient's name maps to the arguments that select it in `share` and `unshare`.
    recipients: dict[str, dict[str, Any]] = {f"team {team}": {"team_id": team} for team in target.teams}
    if with_tenant:
        recipients[f"tenant {target.tenant}"] = {"tenant": True}
    if not (recipients or withdraw):
        raise UsageError("Say with whom to share: --team ID or --with-tenant.")
    with target.open_handle(background=None) as handle:
        if withdraw:
            chosen = recipients or {"everyone": {}}  # With no arguments, `unshare` withdraws every copy.
            had_copy = ", ".join(name for name, arguments in chosen.items() if handle.unshare(id, **arguments))
            outcome = f"Withdrawn from {had_copy}." if had_copy else "There was no copy to withdraw."
            report(as_json, {"withdrawn": id}, outcome)
        else:
            copies = {name: handle.share(id, **arguments) for name, arguments in recipients.items()}
            lines = (f"Shared with {name} as {copy.id}." for name, copy in copies.items())
            report(as_json, list(copies.values()), "\n".join(lines))


@click.command("erase")
@owner_options
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
def erase_command(target: Target, yes: bool, as_json: bool) -> None:
    """Delete everything of a user, team or tenant from disk.

    Memories, history, threads and what the user shared all go. There is no undo. It fails if it finds no memory.
    """
    target.refuse_default_user()
    scope = target.scope()
    whose = describe_scope(scope)
    if not (scope.user_id or scope.team_id):
        whose += " and all its teams and users"
    with target.open(background=True) as memory:
        if not yes:
            click.confirm(one_line(f"Erase everything of {whose} in {memory.path}?"), abort=True, err=True)
        with progress("Erasing"):
            erasure = target.handle(memory).erase()
            failures = memory.flush()
        check_failures([failure for failure in failures if failure.job == "purge"])
        if not erasure.threads_left:
            check_found(erasure.memories, scope, memory.scopes())
    text = f"Erased everything of {whose}."
    if erasure.threads_left:
        text = "\n  ".join(
            [
                f"Erased everything of {whose} that this store holds. "
                "Delete these threads from the app's own checkpointer or the LangGraph server too:",
                *map(one_line, erasure.threads_left),
            ]
        )
    report(as_json, {"erased": scope, "threads_left": erasure.threads_left}, text)
