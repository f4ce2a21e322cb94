"""mem0: the JSON of `get_all()` and `history.db`, from its Python and JavaScript libraries and its hosted platform."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from langgraph_memory.errors import UsageError
from langgraph_memory.scopes import check_id
from langgraph_memory.storage.rows import Row
from langgraph_memory.support import clock
from langgraph_memory.support.limits import check_text
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.entries import (
    IMPORTED,
    Entry,
    Located,
    Owner,
    Stream,
    as_object,
    convert,
    imported_row,
    key_of,
    named_owner,
    non_empty,
    owner_of,
    superseded,
    with_snake_keys,
)
from langgraph_memory.transfer.formats.sqlite_table import column_names, connect
from langgraph_memory.transfer.json_stream import read_records
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.report import Problem

_SPEAKER_FIELDS = ("actor_id", "role")
_METADATA_FIELDS = ("agent_id", "run_id", "session_id", "app_id", *_SPEAKER_FIELDS, "attributed_to", "categories")
_DISTINCTIVE_FIELDS = ("hash", "categories", "expiration_date", "replaced_by", "structured_attributes", "session_id")
_HISTORY_COLUMNS = {
    "history": ("memory_id", "event", "new_memory"),
    "memory_history": ("memory_id", "action", "new_value"),  # The JavaScript library writes this table.
}
"""The columns for a memory's id, what happened to it and its new text, by the name of the table."""
_DELETE = "DELETE"


class _Event(NamedTuple):
    """One row of mem0's history: an ADD, UPDATE or DELETE of a memory."""

    action: Any
    text: Any
    created_at: Any
    updated_at: Any
    actor_id: Any
    role: Any


class _Version(NamedTuple):
    """A text that a memory had, and since when."""

    text: str
    since: int


class _History:
    """A temporary copy of the events in `history.db`, with the index by memory that mem0's own table lacks."""

    def __init__(self, copy: sqlite3.Connection) -> None:
        self._copy = copy
        copy.execute("CREATE TABLE events (id, action, text, created_at, updated_at, actor_id, role)")
        copy.execute("CREATE INDEX events_by_id ON events (id)")
        copy.execute("CREATE TABLE dumped (id)")

    def load(self, path: Path) -> None:
        with connect(path) as database:
            table = _history_table(database)
            if table is None:
                raise UsageError(f"{path.name} has no table of mem0's history.")
            present = column_names(database, table)
            optional = [name if name in present else "NULL" for name in ("created_at", "updated_at", *_SPEAKER_FIELDS)]
            query = f"SELECT {', '.join([*_HISTORY_COLUMNS[table], *optional])} FROM {table} ORDER BY rowid"
            self._copy.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", database.execute(query))

    def memory_ids(self) -> Iterator[Any]:
        found = self._copy.execute("SELECT id FROM events GROUP BY id ORDER BY min(rowid)")
        return (memory_id for (memory_id,) in found)

    def events(self, memory_id: object) -> list[_Event]:
        query = f"SELECT {', '.join(_Event._fields)} FROM events WHERE id = ? ORDER BY rowid"
        return [_Event(*event) for event in self._copy.execute(query, [str(memory_id)])]

    def mark_dumped(self, memory_id: object) -> None:
        """Record that the JSON has this memory."""
        self._copy.execute("INSERT INTO dumped VALUES (?)", [str(memory_id)])

    def live_ids_not_dumped(self) -> list[Any]:
        # With max(rowid), SQLite takes the action from each memory's last event.
        query = "SELECT id, action, max(rowid) FROM events WHERE id NOT IN (SELECT id FROM dumped) GROUP BY id"
        return [memory_id for memory_id, last_action, _ in self._copy.execute(query) if last_action != _DELETE]


@contextmanager
def _open_history(path: Path | None) -> Iterator[_History]:
    """Without a path, the history is empty."""
    with closing(sqlite3.connect("")) as copy:
        history = _History(copy)
        if path:
            history.load(path)
        yield history


def recognises(record: dict[str, Any]) -> bool:
    keys = with_snake_keys("The memory", record).keys()
    return {"id", "memory"} <= keys and not keys.isdisjoint(_DISTINCTIVE_FIELDS)


def recognises_database(path: Path) -> bool:
    with connect(path) as database:
        return _history_table(database) is not None


def _history_table(database: sqlite3.Connection) -> str | None:
    tables = (table for table, names in _HISTORY_COLUMNS.items() if set(names) <= set(column_names(database, table)))
    return next(tables, None)


def read(path: Path, options: Options) -> Stream[Entry]:
    """Read the JSON of `get_all()`. If there is a history, it supplies the earlier texts."""
    dates = DateParser(options)
    history_path = Path(options.history).expanduser() if options.history else None
    creation_dates = cache(partial(_creation_dates, path, options))
    with _open_history(history_path) as history:

        def to_entries(written: dict[str, Any]) -> Iterator[Entry]:
            record = with_snake_keys("The memory", written)
            key = key_of(record.get("id"), "mem0")
            history.mark_dumped(record["id"])
            expires_at = _expiry(record.get("expiration_date"), dates)
            row = imported_row(
                key,
                record.get("memory"),
                non_empty(record, *_METADATA_FIELDS) | as_object("metadata", record.get("metadata")),
                kind=options.kind or "factual",
                created=dates.stamp(record.get("created_at")),
                updated=dates.stamp(record.get("updated_at")),
                expires_at=expires_at,
            )
            owner = _owner(record, options)
            if owner.user_id and (run_id := _run_of(record)):
                row = row._replace(thread_id=check_id("run_id", run_id))
            rows = _with_history(row, history.events(record["id"]), dates)
            if record.get("replaced_by") and rows[-1].state == "current":
                replaced_at = dates.stamp(creation_dates().get(str(record["replaced_by"])))
                rows[-1] = superseded(rows[-1], replaced_at or row.updated_at)
            yield Entry(owner, rows)

        yield from convert(read_records(path, options), to_entries)
        lacking = history.live_ids_not_dumped()
        if lacking:
            yield Problem(
                path.name,
                f"It lacks {len(lacking):,} of the live memories in the history, such as {lacking[0]}. get_all() gives "
                "20 of one user or agent: call it for each, with a larger top_k and show_expired=True.",
            )


def read_database(path: Path, options: Options) -> Stream[Entry]:
    """Read `history.db` alone. It does not say whose each memory is, so it must be the history of one user."""
    dates = DateParser(options)
    users = _users_in_chat_log(path)
    if len(users) > 1:
        raise UsageError(
            f"{path.name} holds the memories of {len(users)} users and does not say which is whose. "
            f"Import the JSON of mem0's get_all() instead, with --history {path.name}."
        )
    owner = Owner(user_id=users.pop() if users else None)
    with _open_history(path) as history:

        def to_entries(memory_id: Any) -> Iterator[Entry]:
            events = history.events(memory_id)
            with_text = [event for event in events if event.text]
            if not with_text:
                return
            last = with_text[-1]
            created = dates.stamp(with_text[0].created_at or last.created_at)
            updated = dates.stamp(last.updated_at)
            kind = options.kind or "factual"
            key = key_of(memory_id, "mem0")
            speaker = non_empty(with_text[0]._asdict(), *_SPEAKER_FIELDS)
            row = imported_row(key, last.text, speaker, kind=kind, created=created, updated=updated)
            yield Entry(owner, _with_history(row, events, dates))

        yield from convert((Located(f"memory {id}", id) for id in history.memory_ids()), to_entries)


def _users_in_chat_log(path: Path) -> set[str]:
    """The users in the table of messages, whose scopes are written like "user_id=alice&agent_id=a"."""
    users: set[str] = set()
    with connect(path) as database:
        if column_names(database, "messages"):
            for (session_scope,) in database.execute("SELECT session_scope FROM messages"):
                users.update(parse_qs(str(session_scope)).get("user_id", ()))
    return users


def _creation_dates(path: Path, options: Options) -> dict[str, Any]:
    """When each memory was made. That is also when the memory that it replaced stopped being true."""
    records = (record.value for record in read_records(path, options) if isinstance(record, Located))
    memories = (with_snake_keys("The memory", record) for record in records)
    return {str(memory.get("id")): memory.get("created_at") for memory in memories}


def _owner(record: dict[str, Any], options: Options) -> Owner:
    """mem0 finds a user's memories whatever their agent and run, so those are subscopes only where there is no user."""
    # mem0 has no tenants, so a key of that name is an app's own label unless the caller maps it.
    owner = named_owner(record, {"tenant_id": "", **options.columns})
    if owner.user_id:
        return owner
    if record.get("agent_id"):
        return owner_of(agent_id=record["agent_id"])
    return owner_of(thread_id=_run_of(record))


def _run_of(record: dict[str, Any]) -> Any:
    """The hosted platform calls a run a session."""
    return record.get("run_id") or record.get("session_id")


def _expiry(expiration_date: Any, dates: DateParser) -> int | None:
    """A date with no time is the last day on which the memory is valid, so it expires at the end of that day."""
    stamp = dates.stamp(expiration_date)
    is_bare_day = len(str(expiration_date)) == len("YYYY-MM-DD")
    return stamp + clock.DAY if stamp and is_bare_day else stamp


def _with_history(row: Row, events: Sequence[_Event], dates: DateParser) -> list[Row]:
    """All revisions of a memory, oldest first. A memory that was deleted in mem0 is forgotten here."""
    times = [dates.stamp(event.updated_at or event.created_at) or row.created_at for event in events]
    versions = [
        _Version(check_text("An earlier text", event.text), at)
        for event, at in zip(events, times, strict=True)
        if event.action != _DELETE and event.text
    ]
    if not versions:
        return [row]
    if all(version.text != row.text for version in versions):  # The JSON is newer than the history.
        versions.append(_Version(row.text, row.updated_at or versions[-1].since))

    rows = [
        row._replace(revision=number, text=version.text, updated_at=version.since, valid_from=version.since)
        for number, version in enumerate(versions, 1)
    ]
    earlier = [old._replace(state="superseded", valid_to=new.valid_from) for old, new in pairwise(rows)]
    latest = rows[-1]
    if events[-1].action != _DELETE:
        return [*earlier, latest]
    latest = latest._replace(ended_at=times[-1], end_cause=IMPORTED)
    return [revision._replace(state="forgotten") for revision in (*earlier, latest)]
