"""Commands that read memories. None of them starts background work or makes a store."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from langgraph_memory.cli.options import (
    KINDS,
    Command,
    Target,
    json_object,
    json_option,
    member_options,
    owner_options,
    timezone_option,
)
from langgraph_memory.cli.output import one_line, print_fields, print_table, remark, say, say_json
from langgraph_memory.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from langgraph_memory.records import Record

_PAGE_SIZE = 50
_MAX_TEXT_LENGTH = 500
_MAX_TITLE_LENGTH = 120


def _filter_options(command: Command) -> Command:
    """Add the options that narrow a result. The command gets them as the arguments of a handle's `search`."""

    @click.option("--kind", "kinds", type=KINDS, multiple=True, help="Only this kind. Repeatable.")
    @click.option("--topic", help="Only memories with this topic.")
    @click.option("--tag", "tags", multiple=True, help="Only memories with this tag. Repeat it to require several.")
    @click.option("--filter", "where", type=json_object, metavar="JSON", help="Conditions on metadata.")
    @click.option("--since", metavar="DATE", help="Only memories from this day on, such as 2026-05-01.")
    @click.option("--until", metavar="DATE", help="Only memories up to the end of this day.")
    @wraps(command)
    def run(target: Target, kinds: Any, topic: str | None, tags: tuple[str, ...], where: Any, **rest: Any) -> None:
        conditions = dict(where or {})
        labels: dict[str, Any] = {}
        if topic is not None:
            labels["topic"] = topic
        if tags:
            labels["tags"] = {"$all": tags}
        for name in labels:
            if name in conditions:
                raise UsageError(f"--filter and another option both name {name!r}. Keep one of them.")
        command(target, kinds=kinds or None, filter=conditions | labels, **rest)

    return run


def _text_cell(record: Record) -> str:
    """Write a memory's text for a table, after its labels, its speaker and its title."""
    parts = []
    if record.scope.user_id is None:
        parts.append(f"[{record.scope.team_id or record.scope.tenant_id}]")
    if record.valid_to is not None:
        parts.append("[outdated]")
    if record.role:
        parts.append(f"{record.name or record.role}:")
    title = record.metadata.get("title")
    if isinstance(title, str) and title not in record.text[:_MAX_TITLE_LENGTH]:
        parts.append(f"{one_line(title, _MAX_TITLE_LENGTH)} |")
    parts.append(one_line(record.excerpt or record.text, _MAX_TEXT_LENGTH))
    return " ".join(parts)


def print_records(records: Sequence[Record], as_json: bool) -> None:
    if as_json:
        say_json(records)
    else:
        rows = [[record.id, record.kind, record.day, _text_cell(record)] for record in records]
        print_table(["ID", "Kind", "Date", "Text"], rows)


def _explanation(record: Record) -> str:
    """List what each signal added to a hit's rank, largest first."""
    why = record.why
    if not why:
        return ""
    signals = sorted(why, key=lambda signal: abs(why[signal]), reverse=True)
    listed = ", ".join(f"{signal} {why[signal]:+.2f}" for signal in signals)
    return f"  ({listed})"


@click.command("search")
@click.argument("query")
@member_options
@_filter_options
@click.option("--limit", type=click.IntRange(0), default=10, metavar="N", help="How many. Default: 10.")
@click.option("--as-of", metavar="DATE", help="Search what was true then, such as 2026-05-01.")
@click.option("--explain", is_flag=True, help="Show what each signal added to the rank.")
@json_option
def search_command(target: Target, query: str, as_json: bool, **options: Any) -> None:
    """Find memories, best first."""
    with target.open_handle() as handle:
        found = handle.search(query, **options)
    if as_json:
        say_json(found)
    else:
        rows = [[hit.id, f"{hit.score:.2f}", hit.kind, hit.day, _text_cell(hit) + _explanation(hit)] for hit in found]
        print_table(["ID", "Score", "Kind", "Date", "Text"], rows)


@click.command("list")
@owner_options
@timezone_option
@_filter_options
@click.option("--forgotten", is_flag=True, help="List what `restore` can bring back, last forgotten first.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help=f"Default: {_PAGE_SIZE} in a table, else all.")
@click.option("--offset", type=click.IntRange(0), default=0, metavar="N", help="Skip this many.")
@json_option
def list_command(
    target: Target, forgotten: bool, limit: int | None, offset: int, as_json: bool, **options: Any
) -> None:
    """List memories, newest first.

    A user's list includes the memories of their agents and threads.
    """
    if forgotten and any(options.values()):
        raise UsageError("--forgotten cannot be combined with --kind, --topic, --tag, --filter, --since or --until.")
    paged = limit is None and not as_json and sys.stdout.isatty()
    if paged:
        limit = _PAGE_SIZE + 1  # The extra record shows whether there is another page.
    with target.open_handle() as handle:
        if forgotten:
            found = handle.forgotten()[offset:][:limit]
        else:
            found = handle.list(limit=limit, offset=offset, nested=True, **options)
    print_records(found[:_PAGE_SIZE] if paged else found, as_json)
    if paged and len(found) > _PAGE_SIZE:
        remark(f"There are more. Pass --offset {offset + _PAGE_SIZE}, or a --limit.")


@click.command("show")
@click.argument("id")
@member_options
@json_option
def show_command(target: Target, id: str, as_json: bool) -> None:
    """Show one memory in full."""
    with target.open_handle() as handle:
        record, zone = handle.get(id), handle.timezone
    if record is None:
        raise NotFoundError(f"There is no memory {id!r} in this scope. If it has ended, `history` shows when.")
    if as_json:
        say_json(record)
        return
    print_fields(
        {
            "ID": record.id,
            "Kind": f"{record.kind} {record.form}",
            "Scope": record.scope.path,
            "Shared by": record.author,
            "Speaker": record.name or record.role,
            "Thread": record.thread_id,
            "Date": record.day,
            "Valid from": record.valid_from,
            "Valid to": record.valid_to,
            "Expires": record.expires_at,
            "Revision": record.revision,
            "Sources": " ".join(record.sources),
            "Metadata": json.dumps(record.metadata, ensure_ascii=False) if record.metadata else None,
        },
        zone,
    )
    say(f"\n{record.text}")


@click.command("history")
@click.argument("id")
@member_options
@json_option
def history_command(target: Target, id: str, as_json: bool) -> None:
    """Show how a memory changed, and why."""
    with target.open_handle() as handle:
        events, zone = handle.history(id), handle.timezone
    if not events:
        raise NotFoundError(f"There is no memory {id!r} in this scope.")
    if as_json:
        say_json(events)
    else:
        rows = [[event.at, event.event, event.cause, event.text] for event in events]
        print_table([f"When ({zone})", "Event", "Cause", "Text"], rows, zone=zone)


@click.command("profile")
@member_options
@json_option
def profile_command(target: Target, as_json: bool) -> None:
    """Show the core facts that open every new thread."""
    with target.open_handle() as handle:
        print_records(handle.profile(), as_json)
