"""The ledger, which is the one source of truth. A write is acknowledged once its `Transaction` has committed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from langchain_core.utils.iter import batch_iterate
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Executable,
    Select,
    and_,
    bindparam,
    cast,
    delete,
    func,
    insert,
    literal,
    or_,
    select,
    update,
)

from langgraph_memory.storage import postings
from langgraph_memory.storage.database import Database
from langgraph_memory.storage.jobs import BACKLOG, JobKind, JobQueue
from langgraph_memory.storage.migrations import migrate
from langgraph_memory.storage.rows import INDEXED, UNEMBEDDED, UNINDEXED, Draft, Part, Row, Slice, Space, State
from langgraph_memory.storage.schema import audit, meta, passages, readers, recalls, records, removals, spaces
from langgraph_memory.support import clock

T = TypeVar("T")
Condition = ColumnElement[bool]

_PAGE_GROWTH = 4
_LARGEST_PAGE = 4000
_IDS_PER_REMOVAL_JOB = 100
"""A job that removes vectors from Chroma lists their ids in its key, which must stay short enough to be indexed."""
_REMOVALS_KEPT = 1000
"""The ledger lists this many of a space's last deleted rows. A copy that has missed more is read again in full."""

# Statements that run often are built once, because building one takes longer than running it.
_IN_SPACE = records.c.space_id == bindparam("space")
_HAS_ID = records.c.id.in_(bindparam("ids", expanding=True))

_SPACE_BY_PATH = select(spaces).where(spaces.c.path == bindparam("path"))
_SPACES_BY_PATH = select(spaces).where(spaces.c.path.in_(bindparam("paths", expanding=True)))
_SPACE_BY_ID = select(spaces).where(spaces.c.id == bindparam("id"))
_META_VALUE = select(meta.c.value).where(meta.c.key == bindparam("key"))

_REVISIONS = select(records).where(_IN_SPACE, _HAS_ID).order_by(records.c.id, records.c.revision)
_newest = (
    select(records.c.id, func.max(records.c.revision).label("revision"))
    .where(_IN_SPACE, _HAS_ID)
    .group_by(records.c.id)
    .subquery()
)
_LATEST_REVISIONS = select(records).join_from(
    _newest, records, and_(_IN_SPACE, records.c.id == _newest.c.id, records.c.revision == _newest.c.revision)
)
_REVISION_STATES = select(records.c.id, records.c.revision, records.c.state).where(_IN_SPACE, _HAS_ID)
_NUMBERED_REVISIONS = select(records).where(
    _IN_SPACE, _HAS_ID, records.c.revision.in_(bindparam("numbers", expanding=True))
)
_CURRENT = select(records).where(_IN_SPACE, records.c.id == bindparam("id"), records.c.state == "current")
_LAST_MESSAGE = (
    select(records.c.id, records.c.seq)
    .where(_IN_SPACE, records.c.thread_id == bindparam("thread"), records.c.seq.is_not(None))
    .order_by(records.c.seq.desc())
    .limit(1)
)

_CHANGED = and_(_IN_SPACE, records.c.version > bindparam("since"))
_CHANGED_ROWS = select(records).where(_CHANGED)
_CHANGED_PARTS = (
    select(*(passages.c[name] for name in Part._fields))
    .join(records, records.c.pk == passages.c.record_pk)
    .where(_CHANGED)
)
_REMOVED_FROM_SPACE = removals.c.space_id == bindparam("space")
_REMOVALS_AFTER = (
    select(removals.c.number, removals.c.record_pk)
    .where(_REMOVED_FROM_SPACE, removals.c.number > bindparam("after"))
    .order_by(removals.c.number)
)
_DROP_OLD_REMOVALS = delete(removals).where(_REMOVED_FROM_SPACE, removals.c.number <= bindparam("up_to"))

_RAISE_VERSION = update(spaces).values(version=spaces.c.version + 1).returning(spaces)
_RAISE_VERSION_BY_ID = _RAISE_VERSION.where(spaces.c.id == bindparam("space"))
_RAISE_VERSION_BY_PATH = _RAISE_VERSION.where(spaces.c.path == bindparam("at"))
_UPDATE_SPACE = update(spaces).where(spaces.c.id == bindparam("space"))
_NEW_SPACE = {"version": 1, "reset": 0, "retracted": 0, "size": 0, "sealed": 0, "unsealed": 0, "dedicated": False}
_SPACE_VALUES = ("reset", "retracted", "size", "sealed", "unsealed", "dedicated", "timezone", "removed")

_INSERT_RECORDS = insert(records)
_INSERT_PASSAGES = insert(passages)
_INSERT_REMOVALS = insert(removals)
_INSERT_AUDIT_ENTRY = insert(audit)
_UPDATE_RECORDS = update(records).where(records.c.pk.in_(bindparam("pks", expanding=True)))
_LAST_INSERTED_PKS = (
    select(records.c.pk)
    .where(_IN_SPACE, records.c.version == bindparam("version"))
    .order_by(records.c.pk.desc())
    .limit(bindparam("count"))
)
# `insert` assigns a row's first fields (`pk`, `space_id` and `version`), and takes the others from the draft.
_FIRST_DRAFT_FIELD = Row._fields.index("namespace")
_DRAFT_COLUMNS = Row._fields[_FIRST_DRAFT_FIELD:]


def batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Cut `items` into lists that are short enough for one statement."""
    return batch_iterate(size, items)


def under(column: ColumnElement[str], path: str) -> Condition:
    """The condition that `column` equals the dotted `path`, or continues it with more labels.

    It is written as a range so that an index can serve it. The range ends at '/', which is the character after '.'.
    """
    return and_(column >= path, column < f"{path}/", or_(column == path, column >= f"{path}."))


def is_live(now: int) -> Condition:
    """The condition that a row is current and has not expired."""
    return and_(records.c.state == "current", or_(records.c.expires_at.is_(None), records.c.expires_at > now))


def bound_for_row(bound: clock.Bound) -> ColumnElement[int]:
    """The time at which a bound falls for each row. A day begins and ends by the row's own offset, if it has one."""
    stamp = literal(bound.stamp, BigInteger)
    if bound.local is None:
        return stamp
    offset = cast(records.c.utc_offset, BigInteger) * clock.SECOND
    return func.coalesce(literal(bound.local, BigInteger) - offset, stamp)


def dated_between(since: clock.Bound | None, until: clock.Bound | None) -> list[Condition]:
    """The conditions that a row is dated within a period, which includes its ends and may be open at either."""
    conditions = []
    if since:
        conditions.append(records.c.valid_from >= bound_for_row(since))
    if until:
        conditions.append(records.c.valid_from <= bound_for_row(until))
    return conditions


def _changed_after(connection: Connection, space_id: int, version: int) -> Slice:
    params = {"space": space_id, "since": version}
    rows = connection.execute(_CHANGED_ROWS, params).all()
    return Slice(list(map(Row._make, rows)), connection.execute(_CHANGED_PARTS, params).all())


class Reader(ABC):
    """The reads that work the same on a `Ledger` and inside a `Transaction`."""

    @abstractmethod
    def fetch(self, statement: Executable, **params: Any) -> list[Any]:
        """Run one statement and return all its rows."""

    def look_up(self, statement: Select[Any], **key: str) -> list[Any]:
        """Like `fetch`, for a constant statement with one parameter. The rows may be plain tuples."""
        return self.fetch(statement, **key)

    def spaces(self, paths: Sequence[str]) -> list[Space]:
        """Return the spaces at these paths, in the order given. A path that has no space is left out."""
        if not paths:
            return []
        if len(paths) == 1:
            return [Space(*found) for found in self.look_up(_SPACE_BY_PATH, path=paths[0])]
        by_path = {found.path: Space(*found) for found in self.fetch(_SPACES_BY_PATH, paths=list(paths))}
        return [by_path[path] for path in paths if path in by_path]

    def space(self, path: str) -> Space | None:
        found = self.spaces([path])
        return found[0] if found else None

    def space_by_id(self, space_id: int) -> Space | None:
        found = self.fetch(_SPACE_BY_ID, id=space_id)
        return Space(*found[0]) if found else None

    def spaces_where(self, *where: Condition) -> list[Space]:
        statement = select(spaces).where(*where).order_by(spaces.c.id)
        return [Space(*found) for found in self.fetch(statement)]

    def rows(self, *where: Condition, order: Sequence[Any] = (records.c.pk,), limit: int | None = None) -> list[Row]:
        statement = select(records).where(*where).order_by(*order).limit(limit)
        return [Row(*found) for found in self.fetch(statement)]

    def revisions(self, space_id: int, ids: Iterable[str]) -> list[Row]:
        """Return every revision of these memories, each memory's oldest first."""
        return self._rows_by_id(_REVISIONS, space_id, ids)

    def latest(self, space_id: int, ids: Iterable[str]) -> dict[str, Row]:
        """Return the newest revision of each of these memories, whatever its state."""
        return {row.id: row for row in self._rows_by_id(_LATEST_REVISIONS, space_id, ids)}

    def current(self, space_id: int, id: str) -> Row | None:
        """The revision of a memory that holds now, unless the memory has ended or been forgotten."""
        found = self.fetch(_CURRENT, space=space_id, id=id)
        return Row(*found[0]) if found else None

    def revision_states(self, space_id: int, ids: Iterable[str]) -> list[tuple[str, int, State]]:
        """The id, number and state of every revision of these memories, without reading their text."""
        return [found for part in batches(ids) for found in self.fetch(_REVISION_STATES, space=space_id, ids=part)]

    def numbered_revisions(self, space_id: int, wanted: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Row]:
        """Look revisions up by id and number. The result may also hold other revisions of the same memories."""
        rows = {}
        for part in batches(wanted):
            ids, numbers = zip(*part, strict=True)
            for found in self.fetch(_NUMBERED_REVISIONS, space=space_id, ids=list(ids), numbers=list(set(numbers))):
                rows[found.id, found.revision] = Row(*found)
        return rows

    def last_seq(self, space_id: int, thread_id: str | None) -> int:
        """The position of a thread's last stored message, or 0 if it has none."""
        return next((seq for _id, seq in self.fetch(_LAST_MESSAGE, space=space_id, thread=thread_id)), 0)

    def last_message_id(self, space_id: int, thread_id: str) -> str | None:
        return next((id_ for id_, _seq in self.fetch(_LAST_MESSAGE, space=space_id, thread=thread_id)), None)

    def meta(self, key: str) -> str | None:
        """Return a setting of the whole store."""
        found = self.fetch(_META_VALUE, key=key)
        return found[0].value if found else None

    def _rows_by_id(self, statement: Select[Any], space_id: int, ids: Iterable[str]) -> list[Row]:
        rows: list[Row] = []
        for batch in batches(ids):
            rows.extend(map(Row._make, self.fetch(statement, space=space_id, ids=batch)))
        return rows


class Ledger(Reader):
    """The SQL database of a store, with its job queue. Opening it creates or upgrades its tables."""

    def __init__(self, target: Path | str) -> None:
        self.db = Database(target)
        try:
            migrate(self.db)
        except BaseException:
            self.db.close()
            raise
        self.jobs = JobQueue(self.db)

    def close(self) -> None:
        self.db.close()

    def fetch(self, statement: Executable, **params: Any) -> list[Any]:
        return self.db.fetch(statement, **params)

    def look_up(self, statement: Select[Any], **key: str) -> list[Any]:
        return self.db.look_up(statement, **key)

    @contextmanager
    def write(self, actor: str = "") -> Iterator[Transaction]:
        """Commit all that the block does, or nothing. `actor` goes into the audit log."""
        with self.db.write() as connection:
            transaction = Transaction(self, connection, actor)
            yield transaction
            transaction.finish()
        if transaction.queued:
            self.jobs.announce(transaction.queued)

    def contents(self, space: Space) -> Slice:
        """Return all the rows of a space, with all their passages."""
        with self.db.read() as connection:
            return _changed_after(connection, space.id, 0)

    def changes_between(self, earlier: Space, later: Space) -> Slice | None:
        """Return what was written to a space or deleted from it, or `None` if the ledger no longer knows it all.

        The result may also hold changes that came after `later`.
        """
        if earlier.version < later.reset:
            return None
        with self.db.read() as connection:
            removed: Sequence[Any] = ()
            if later.removed > earlier.removed:
                removed = connection.execute(_REMOVALS_AFTER, {"space": later.id, "after": earlier.removed}).all()
                if not removed or removed[0].number != earlier.removed + 1:
                    return None
            changed = _changed_after(connection, later.id, earlier.version)
        return changed._replace(removed=[removal.record_pk for removal in removed])

    def scan(
        self, *where: Condition, by: ColumnElement[int] = records.c.pk, offset: int = 0, page: int = 1000
    ) -> Iterator[Row]:
        """Yield the matching rows, highest `by` first. They are read in pages, so that memory use stays flat."""
        statement = select(records).where(*where).order_by(by.desc(), records.c.pk.desc())
        found = self.fetch(statement.offset(offset).limit(page))
        yield from map(Row._make, found)
        while len(found) == page:
            last = found[-1]
            last_value = last._mapping[by]
            after_last = and_(by <= last_value, or_(by < last_value, records.c.pk < last.pk))
            page = min(page * _PAGE_GROWTH, _LARGEST_PAGE)
            found = self.fetch(statement.where(after_last).limit(page))
            yield from map(Row._make, found)


class Transaction(Reader):
    """One atomic change to the ledger. It keeps the counters, the keyword index and the jobs in step with the rows."""

    def __init__(self, ledger: Ledger, connection: Connection, actor: str) -> None:
        self.connection = connection
        self.actor = actor
        self.now = clock.now()
        self.queued: set[tuple[JobKind, int, str]] = set()
        """The kind, the space id and the key of each job that this transaction has queued."""
        self._ledger = ledger
        self._opened: dict[int, Space] = {}
        self._changed: dict[int, Space] = {}
        """The opened spaces whose counters `finish` must write."""

    def fetch(self, statement: Executable, **params: Any) -> list[Any]:
        return list(self.connection.execute(statement, params).all())

    def open(self, path: str) -> Space:
        """Create or lock a space, and raise its version. A space must be opened before its rows are changed."""
        for space in self._opened.values():
            if space.path == path:
                return space
        # The UPDATE is tried first because even an INSERT that conflicts uses up an id. Chroma's shards are chosen by
        # id, so regular gaps between the ids would leave some shards empty.
        found = self.fetch(_RAISE_VERSION_BY_PATH, at=path) or self._create_space(path)
        space = Space(*found[0])
        self._opened[space.id] = space
        return space

    def _create_space(self, path: str) -> list[Any]:
        """Insert a space, or raise its version if another writer has just inserted it."""
        statement = (
            self._ledger.db.upsert(spaces)
            .on_conflict_do_update(index_elements=["path"], set_={"version": spaces.c.version + 1})
            .returning(spaces)
        )
        return self.fetch(statement, path=path, **_NEW_SPACE)

    def reopen(self, space_id: int) -> Space | None:
        """Like `open`, for work that read the space earlier. Returns `None` if the space has been erased since."""
        if space_id not in self._opened:
            for found in self.fetch(_RAISE_VERSION_BY_ID, space=space_id):
                self._opened[space_id] = Space(*found)
        return self._opened.get(space_id)

    def set_space(self, space_id: int, **values: Any) -> None:
        """Change the counters of an opened space. They are written when the transaction ends."""
        space = self._opened[space_id]._replace(**values)
        self._opened[space_id] = space
        self._changed[space_id] = space

    def set_timezone(self, space_id: int, name: str | None) -> None:
        """Make a zone, if one is named, the last known one of an opened space. It is written with the counters."""
        if name and name != self._opened[space_id].timezone:
            self.set_space(space_id, timezone=name)

    def drop_space(self, space_id: int) -> None:
        """Delete an opened space. The caller deletes or moves its rows."""
        self.connection.execute(delete(spaces).where(spaces.c.id == space_id))
        del self._opened[space_id]
        self._changed.pop(space_id, None)

    def insert(self, space_id: int, drafts: Sequence[Draft]) -> list[Row]:
        """Write rows and their passages to an opened space, and return the rows as they were stored."""
        if not drafts:
            return []
        space = self._opened[space_id]
        contents: list[tuple[Any, ...]] = [draft.row[_FIRST_DRAFT_FIELD:] for draft in drafts]
        values = [
            dict(zip(_DRAFT_COLUMNS, content, strict=True), space_id=space.id, version=space.version)
            for content in contents
        ]
        self.connection.execute(_INSERT_RECORDS, values)
        # The space is locked, so its newest rows are the ones that were just inserted.
        newest_first = self.fetch(_LAST_INSERTED_PKS, space=space.id, version=space.version, count=len(drafts))
        pks = [pk for (pk,) in reversed(newest_first)]
        self._insert_passages(space, pks, drafts)
        return [Row(pk, space.id, space.version, *content) for pk, content in zip(pks, contents, strict=True)]

    def _insert_passages(self, space: Space, pks: Sequence[int], drafts: Sequence[Draft]) -> None:
        values = []
        for pk, draft in zip(pks, drafts, strict=True):
            for passage in draft.passages:
                stage = UNINDEXED if passage.vector else UNEMBEDDED
                values.append(dict(passage._asdict(), record_pk=pk, space_id=space.id, stage=stage))
        if not values:
            return
        self.connection.execute(_INSERT_PASSAGES, values)
        self.set_space(space.id, size=space.size + len(values), unsealed=space.unsealed + len(values))
        for stage, is_backlog in {(value["stage"], value["backlog_order"] > 0) for value in values}:
            if stage == UNEMBEDDED:
                self.enqueue("embed", space.id, BACKLOG if is_backlog else "")
            else:
                self.enqueue("index", space.id)

    def amend(self, space_id: int, pks: Iterable[int], **values: Any) -> None:
        """Change columns of rows in place. The rows get the new version, so that cached copies read them again."""
        for batch in batches(pks):
            version = self._opened[space_id].version
            self.connection.execute(_UPDATE_RECORDS, {"pks": batch, "version": version, **values})

    def retract(self, space_id: int) -> None:
        """Tell prompts and caches that something they hold from this space may no longer be shown."""
        self.set_space(space_id, retracted=self._opened[space_id].version)

    def drop_passages(self, space_id: int, pks: Iterable[int]) -> None:
        """Delete the passages of rows, which takes the rows out of every search for good."""
        for batch in batches(pks, _IDS_PER_REMOVAL_JOB):
            statement = delete(passages).where(passages.c.record_pk.in_(batch))
            deleted = self.fetch(statement.returning(passages.c.id, passages.c.stage))
            self.set_space(space_id, size=self._opened[space_id].size - len(deleted))
            in_chroma = [str(passage.id) for passage in deleted if passage.stage == INDEXED]
            for ids in batches(in_chroma, _IDS_PER_REMOVAL_JOB):
                self.enqueue("index", space_id, ",".join(ids))

    def remove(self, space_id: int, pks: Collection[int]) -> None:
        """Delete rows, with their passages and their recalls."""
        if not pks:
            return
        self.drop_passages(space_id, pks)
        for batch in batches(pks):
            self.connection.execute(delete(recalls).where(recalls.c.record_pk.in_(batch)))
            self.connection.execute(delete(records).where(records.c.pk.in_(batch)))
        self._list_removals(self._opened[space_id], pks)
        self.retract(space_id)

    def _list_removals(self, space: Space, pks: Collection[int]) -> None:
        numbered = enumerate(pks, space.removed + 1)
        entries = [{"space_id": space.id, "number": number, "record_pk": pk} for number, pk in numbered]
        self.connection.execute(_INSERT_REMOVALS, entries[-_REMOVALS_KEPT:])
        removed = space.removed + len(pks)
        self.connection.execute(_DROP_OLD_REMOVALS, {"space": space.id, "up_to": removed - _REMOVALS_KEPT})
        self.set_space(space.id, removed=removed)

    def enqueue(
        self,
        kind: JobKind,
        space_id: int,
        key: str = "",
        *,
        at_once: bool = False,
        delay: float | None = None,
        failed: Exception | None = None,
    ) -> None:
        """Queue a job. With `at_once` it is due now. For `delay` and `failed`, see `JobQueue.enqueue`."""
        job = (kind, space_id, key)
        if at_once or failed or job not in self.queued:
            self._ledger.jobs.enqueue(self.connection, kind, space_id, key, at_once=at_once, delay=delay, failed=failed)
            self.queued.add(job)

    def add_reader(self, shared_space_id: int, reader_space_id: int) -> None:
        """Record that a model was shown memories of a shared space while it answered the user of another."""
        link = self._ledger.db.upsert(readers).values(space_id=shared_space_id, reader_id=reader_space_id)
        self.connection.execute(link.on_conflict_do_nothing())

    def set_meta(self, key: str, value: str, *, replace: bool = True) -> None:
        """Write a setting of the whole store. Without `replace`, an existing value is only locked."""
        statement = self._ledger.db.upsert(meta).values(key=key, value=value)
        on_conflict = {"value": value if replace else meta.c.value}
        self.connection.execute(statement.on_conflict_do_update(index_elements=["key"], set_=on_conflict))

    def log(self, action: str, scope: str, ids: Sequence[str] = (), count: int | None = None) -> None:
        """Add an entry to the audit log. An entry never holds content."""
        entry = {
            "at": self.now,
            "actor": self.actor,
            "action": action,
            "scope": scope,
            "record_id": ids[0] if len(ids) == 1 else None,
            "count": len(ids) if count is None else count,
        }
        self.connection.execute(_INSERT_AUDIT_ENTRY, entry)

    def finish(self) -> None:
        """Write the changed spaces' counters, and their keyword segments if any are due. `Ledger.write` calls this."""
        for space in self._changed.values():
            if space.unsealed >= postings.SEAL_AFTER:
                space = space._replace(sealed=postings.seal(self.connection, space), unsealed=0)
            values = {name: getattr(space, name) for name in _SPACE_VALUES}
            self.connection.execute(_UPDATE_SPACE, {"space": space.id, **values})
