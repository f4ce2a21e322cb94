"""Commands that read memories. None of them starts background work or makes a store."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from langgraph_memory.cli.options import KINDS, Command, Target, json_object, json_option, member_options, owner_options
from langgraph_memory.cli.output import fields, note, one_line, say, say_json, table
from langgraph_memory.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from langgraph_memory.records import Record

_SCREENFUL = 50
_TEXT = 500
_TITLE = 120


def _selection(command: Command) -> Command:
    """Gives the command `kinds` and `filter`, as a handle takes them."""

    @click.option("--kind", "kinds", type=KINDS, multiple=True, help="Only this kind. Repeatable.")
    @click.option("--topic", help="Only memories with this topic.")
    @click.option("--tag", "tags", multiple=True, help="Only memories with this tag. Repeat it to require several.")
    @click.option("--filter", "where", type=json_object, metavar="JSON", help="Conditions on metadata.")
    @wraps(command)
    def run(target: Target, kinds: Any, topic: str | None, tags: tuple[str, ...], where: Any, **rest: Any) -> None:
        labels = ({} if topic is None else {"topic": topic}) | ({"tags": {"$all": tags}} if tags else {})
        if twice := labels.keys() & (where or {}):
            raise UsageError(f"--filter and another option both name {twice.pop()!r}. Keep one of them.")
        command(target, kinds=kinds or None, filter=(where or {}) | labels, **rest)

    return run


def _text(record: Record) -> str:
    notes = [f"{record.scope.team_id or record.scope.tenant_id}"] * (record.scope.user_id is None)
    notes += ["outdated"] * (record.valid_to is not None)
    speaker = f"{record.name or record.role}: " if record.role else ""
    title = record.metadata.get("title")
    heading = f"{one_line(title, _TITLE)} | " if isinstance(title, str) and title not in record.text[:_TITLE] else ""
    return "".join(f"[{it}] " for it in notes) + speaker + heading + one_line(record.excerpt or record.text, _TEXT)


def _show_all(records: Sequence[Record], as_json: bool) -> None:
    if as_json:
        say_json(records)
    else:
        table(["ID", "Kind", "Date", "Text"], ([it.id, it.kind, it.valid_from.date(), _text(it)] for it in records))


def _why(record: Record) -> str:
    parts = sorted((record.why or {}).items(), key=lambda part: -abs(part[1]))
    return f"  ({', '.join(f'{signal} {part:+.2f}' for signal, part in parts)})" if parts else ""


@click.command("search")
@click.argument("query")
@member_options
@_selection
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
        rows = ([it.id, f"{it.score:.2f}", it.kind, it.valid_from.date(), _text(it) + _why(it)] for it in found)
        table(["ID", "Score", "Kind", "Date", "Text"], rows)


@click.command("list")
@owner_options
@_selection
@click.option("--limit", type=click.IntRange(0), metavar="N", help=f"Default: {_SCREENFUL} in a table, else all.")
@click.option("--offset", type=click.IntRange(0), default=0, metavar="N", help="Skip this many.")
@json_option
def list_command(target: Target, limit: int | None, offset: int, as_json: bool, **options: Any) -> None:
    """List memories, newest first.

    A user's list includes the memories of their agents and threads.
    """
    paged = limit is None and not as_json and sys.stdout.isatty()
    with target.open_handle() as handle:
        found = handle.list(limit=_SCREENFUL + 1 if paged else limit, offset=offset, nested=True, **options)
    _show_all(found[:_SCREENFUL] if paged else found, as_json)
    if paged and len(found) > _SCREENFUL:
        note(f"There are more. Pass --offset {offset + _SCREENFUL}, or a --limit.")


@click.command("show")
@click.argument("id")
@member_options
@json_option
def show_command(target: Target, id: str, as_json: bool) -> None:
    """Show one memory in full."""
    with target.open_handle() as handle:
        record = handle.get(id)
    if record is None:
        raise NotFoundError(f"There is no memory {id!r} in this scope. If it has ended, `history` shows when.")
    if as_json:
        say_json(record)
        return
    fields(
        {
            "ID": record.id,
            "Kind": f"{record.kind} {record.form}",
            "Scope": record.scope.path,
            "Shared by": record.author,
            "Speaker": record.name or record.role,
            "Thread": record.thread_id,
            "Valid from": record.valid_from,
            "Valid to": record.valid_to,
            "Expires": record.expires_at,
            "Revision": record.revision,
            "Sources": " ".join(record.sources),
            "Metadata": json.dumps(record.metadata, ensure_ascii=False) if record.metadata else None,
        }
    )
    say(f"\n{record.text}")


@click.command("history")
@click.argument("id")
@member_options
@json_option
def history_command(target: Target, id: str, as_json: bool) -> None:
    """Show how a memory changed, and why."""
    with target.open_handle() as handle:
        events = handle.history(id)
    if not events:
        raise NotFoundError(f"There is no memory {id!r} in this scope.")
    if as_json:
        say_json(events)
    else:
        table(["When (UTC)", "Event", "Cause", "Text"], ([it.at, it.event, it.cause, it.text] for it in events))


@click.command("profile")
@member_options
@json_option
def profile_command(target: Target, as_json: bool) -> None:
    """Show the core facts that open every new thread."""
    with target.open_handle() as handle:
        _show_all(handle.profile(), as_json)
