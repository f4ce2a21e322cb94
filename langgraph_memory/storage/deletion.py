"""The statements that delete for good, and that find what has expired. `forgetting/` decides when they run."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, delete, exists, func, or_, select, true, update

from langgraph_memory.scopes import Scope
from langgraph_memory.storage.ledger import Condition, Ledger, Reader, Transaction, under
from langgraph_memory.storage.rows import INDEXED, UNINDEXED, Row, Space
from langgraph_memory.storage.schema import (
    answers,
    audit,
    extractor_usage,
    jobs,
    passages,
    postings,
    readers,
    recalls,
    records,
    removals,
    spaces,
    threads,
)
from langgraph_memory.storage.threads import Thread, ThreadState


class RowSelection:
    """Some rows of the ledger, described by a query so that they can be deleted without being loaded."""

    def __init__(self, transaction: Transaction, condition: Condition) -> None:
        self._transaction, self._condition = transaction, condition

    @classmethod
    def of_scope(cls, transaction: Transaction, scope: Scope) -> "RowSelection":
        """The scope's rows within its spaces. A thread's are those said or kept in it, with whichever agent."""
        if not scope.subscope:
            return cls(transaction, true())
        inside = under(records.c.namespace, scope.across_threads.path)
        if scope.thread_id is None:
            return cls(transaction, inside)
        thread_labels = Scope(user_id=scope.user_id, thread_id=scope.thread_id).subscope
        used = transaction.fetch(select(records.c.subscope).where(inside).distinct())
        of_thread = [subscope for (subscope,) in used if f".{subscope}".endswith(f".{thread_labels}")]
        in_thread = or_(
            records.c.thread_id == scope.thread_id,
            records.c.subscope.in_(of_thread),
            under(records.c.namespace, scope.path),
        )
        return cls(transaction, and_(inside, in_thread))

    def shared_copies(self, scope: Scope) -> "RowSelection":
        """The copies that were shared of these rows, which are the rows of `scope`."""
        if not scope.subscope:
            return RowSelection(self._transaction, under(records.c.origin, scope.space))
        origins = select(f"{scope.space}." + records.c.id).where(self._condition).correlate(None)
        return RowSelection(self._transaction, records.c.origin.in_(origins))

    def spaces(self) -> list[Space]:
        """The spaces that hold any of the rows."""
        return self._transaction.spaces_where(spaces.c.id.in_(select(records.c.space_id).where(self._condition)))

    def thread_ids(self, space: Space) -> set[str]:
        """The threads in which any of the rows of one space were said or kept."""
        query = select(records.c.thread_id).where(records.c.space_id == space.id, self._condition).distinct()
        return {thread_id for (thread_id,) in self._transaction.fetch(query) if thread_id}

    def load(self, space: Space) -> list[Row]:
        return self._transaction.rows(records.c.space_id == space.id, self._condition)

    def delete(self, space: Space) -> int:
        """Delete the rows that are in an opened space, end that space, and return how many rows went.

        Caches, running jobs, the keyword index and Chroma all know a space by its id, so nothing of theirs outlives it.
        The rows that stay move to a new space at the same path.
        """
        transaction = self._transaction
        execute = transaction.connection.execute
        in_space = records.c.space_id == space.id
        selected_pks = select(records.c.pk).where(in_space, self._condition)
        execute(delete(passages).where(passages.c.record_pk.in_(selected_pks)))
        execute(delete(recalls).where(recalls.c.record_pk.in_(selected_pks)))
        count = execute(delete(records).where(in_space, self._condition)).rowcount

        # An id can be a store key, which may reveal as much as the text did.
        still_exists = exists().where(in_space, records.c.id == audit.c.record_id)
        execute(update(audit).where(audit.c.scope == space.path, ~still_exists).values(record_id=None))

        transaction.drop_space(space.id)
        unfinished_jobs = and_(jobs.c.space_id == space.id, jobs.c.kind != "index")
        if transaction.rows(in_space, order=(), limit=1):
            _move_to_new_space(transaction, space, unfinished_jobs)
        execute(delete(jobs).where(unfinished_jobs))
        for table in (postings, answers, removals, readers):
            execute(delete(table).where(table.c.space_id == space.id))
        execute(delete(readers).where(readers.c.reader_id == space.id))
        transaction.enqueue("index", space.id, at_once=True)  # The index job of an ended space clears it from Chroma.
        return count


def _move_to_new_space(transaction: Transaction, old: Space, unfinished_jobs: Condition) -> None:
    """Move what is left of an ended space to a new one at the same path, whose indexes are written from scratch."""
    execute = transaction.connection.execute
    new = transaction.open(old.path)
    execute(update(records).where(records.c.space_id == old.id).values(space_id=new.id, version=new.version))
    for column in (passages.c.space_id, readers.c.space_id, readers.c.reader_id):
        execute(update(column.table).where(column == old.id).values({column: new.id}))
    moved = passages.c.space_id == new.id
    execute(update(passages).where(moved, passages.c.stage == INDEXED).values(stage=UNINDEXED))
    execute(update(jobs).where(unfinished_jobs).values(space_id=new.id, generation=jobs.c.generation + 1, since=0))
    size = execute(select(func.count()).where(moved)).scalar_one()
    transaction.set_space(new.id, size=size, unsealed=size, timezone=old.timezone)
    transaction.enqueue("index", new.id)


def spaces_of(reader: Reader, scope: Scope) -> list[Space]:
    """The space that holds a scope. For a tenant, also the spaces of its teams and users."""
    return reader.spaces_where(spaces.c.path == scope.space if scope.subscope else under(spaces.c.path, scope.space))


def delete_usage(transaction: Transaction, scope: Scope) -> None:
    """Delete the extractor's counts for a user, or for a tenant's users. An agent or a thread has none of its own."""
    if not scope.subscope:
        transaction.connection.execute(delete(extractor_usage).where(under(extractor_usage.c.space, scope.space)))


def mark_threads_erased(transaction: Transaction, ended: Sequence[Thread]) -> None:
    """Reset the threads' states. Each keeps only its list of the savers that may still have its transcript."""
    changes = [
        {"thread": thread.id, "reset": ThreadState(erased_at=transaction.now, savers=thread.state.savers).to_json()}
        for thread in ended
    ]
    # A `used_at` of 0 says that the thread has no checkpoints, so retention passes over it.
    statement = update(threads).where(threads.c.id == bindparam("thread"))
    if changes:
        transaction.connection.execute(statement.values(erased=True, used_at=0, state=bindparam("reset")), changes)


class AgeLimit(NamedTuple):
    """One retention rule, as it applies at this moment."""

    what: str
    """A kind of memory, or "threads"."""
    before: int
    """Whatever is older than this time has expired."""
    tenant_id: str | None
    """The tenant that the rule is for, or `None` for the general rule."""
    exempt_tenant_ids: Sequence[str] = ()
    """The tenants that the general rule leaves out, because they have a rule of their own."""


def _covered_by(limit: AgeLimit, path: ColumnElement[str]) -> list[Condition]:
    if limit.tenant_id:
        return [under(path, Scope(limit.tenant_id).space)]
    return [~under(path, Scope(tenant_id).space) for tenant_id in limit.exempt_tenant_ids]


def expire_idle_threads(ledger: Ledger, limit: AgeLimit) -> int:
    """Mark the threads that have been idle past the limit as erased, and return how many there were."""
    idle = and_(threads.c.used_at.between(1, limit.before), *_covered_by(limit, threads.c.space))
    if not ledger.fetch(select(threads.c.id).where(idle).limit(1)):
        return 0
    with ledger.write() as transaction:
        ended = [Thread(*found) for found in transaction.fetch(select(threads).where(idle).with_for_update())]
        mark_threads_erased(transaction, ended)
        transaction.log("expire", "", count=len(ended))
    return len(ended)


def expired_rows(reader: Reader, limit: AgeLimit | None, now: int, count: int, pks: Collection[int] = ()) -> list[Row]:
    """Up to `count` rows that are past an age limit or, with no limit, past their own `expires_at`."""
    if limit is None:
        where = [records.c.expires_at <= now]
    else:
        too_old = (records.c.kind == limit.what, records.c.valid_from < limit.before)
        where = [*too_old, *_covered_by(limit, records.c.namespace)]
    where.append(or_(records.c.state != "forgotten", records.c.text != ""))  # Emptied rows stay as markers.
    if pks:
        where.append(records.c.pk.in_(pks))
    return reader.rows(*where, order=(), limit=count)
