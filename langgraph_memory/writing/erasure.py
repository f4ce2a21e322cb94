"""Erasure and expiry: rows leave the ledger at once, and jobs then clear the files."""

from collections.abc import Mapping
from datetime import timedelta
from itertools import groupby
from typing import Protocol

import orjson
from sqlalchemy import and_, delete, func, or_, select, true, update

from langgraph_memory import clock
from langgraph_memory.scopes import Scope
from langgraph_memory.storage.jobs import Job
from langgraph_memory.storage.ledger import Condition, Ledger, Transaction, under
from langgraph_memory.storage.rows import INDEXED, UNINDEXED, Space
from langgraph_memory.storage.schema import answers, jobs, passages, postings, readers, records, spaces, threads
from langgraph_memory.storage.threads import AFRESH
from langgraph_memory.writing.forgetting import hide_from_readers

_SWEEP_BATCH = 2000


def _erased_thread() -> dict[str, object]:
    return {"erased": True, "notes": orjson.dumps({AFRESH: clock.now()}).decode()}


class Transcripts(Protocol):
    """Where threads are checkpointed."""

    def delete_thread(self, thread_id: str) -> None: ...

    def purge(self) -> None: ...


class Eraser:
    def __init__(self, ledger: Ledger, retention: Mapping[str, timedelta]) -> None:
        self._ledger = ledger
        self._retention = retention
        self.transcripts: Transcripts | None = None

    def erase(self, scope: Scope, actor: str) -> list[int]:
        """Remove all of a scope, and what its user shared. Returns the ids of the spaces that ended."""
        whole_tenant = not (scope.user_id or scope.team_id)
        in_scope: Condition = under(records.c.namespace, scope.path)
        its_threads = under(threads.c.owner, scope.space) if whole_tenant else threads.c.owner == scope.space
        if scope.agent_id:
            its_threads &= threads.c.layer == scope.across_threads.layer
        if scope.thread_id:
            said_there = and_(
                under(records.c.namespace, scope.across_threads.path), records.c.thread_id == scope.thread_id
            )
            in_scope, its_threads = or_(in_scope, said_there), and_(its_threads, threads.c.id == scope.thread_id)
        with self._ledger.write(actor) as transaction:
            shared: Condition = under(records.c.origin, scope.space)
            if scope.layer:
                originals = records.alias()
                doomed_pks = select(records.c.pk).where(in_scope).correlate(None)
                shared = records.c.origin.in_(
                    select(f"{scope.space}." + originals.c.id).where(originals.c.pk.in_(doomed_pks))
                )
            ended, count = [], 0
            for doomed in (shared, in_scope):
                holders = spaces.c.id.in_(select(records.c.space_id).where(doomed))
                for space in transaction.spaces_where(
                    holders | (spaces.c.path == scope.path) if doomed is in_scope else holders
                ):
                    count += _expunge(transaction, space, doomed)
                    ended.append(space.id)
            transaction.connection.execute(update(threads).where(its_threads).values(_erased_thread()))
            transaction.enqueue("purge", 0)
            transaction.log("erase", scope.path, count=count)
        self.delete_transcripts()
        return ended

    def delete_transcripts(self) -> None:
        """Delete the checkpoints of erased threads. The threads stay their owners', as another saver may hold them."""
        if self.transcripts is not None:
            for (thread_id,) in self._ledger.fetch(select(threads.c.id).where(threads.c.erased)):
                self.transcripts.delete_thread(thread_id)
                with self._ledger.db.write() as connection:
                    connection.execute(update(threads).where(threads.c.id == thread_id).values(erased=False))

    def purge(self, _: Job) -> bool:
        """Clear what erasure left in the files of the ledger and the checkpointer."""
        self.delete_transcripts()
        if self.transcripts is not None:
            self.transcripts.purge()
        self._ledger.db.scrub()
        return False

    def sweep(self) -> int:
        """Remove what has expired or outlived its retention, and say how many records that was."""
        now = clock.now()
        count = self._remove(records.c.expires_at <= now)
        for rule, keep in self._retention.items():
            tenant, _, what = rule.rpartition("/")
            owner = threads.c.owner if what == "threads" else records.c.namespace
            others = [name.rpartition("/")[0] for name in self._retention if name.endswith(f"/{what}")]
            ruled = (
                [under(owner, Scope(tenant).space)] if tenant else [~under(owner, Scope(name).space) for name in others]
            )
            before = now - clock.span(keep)
            if what != "threads":
                count += self._remove(and_(true(), records.c.kind == what, records.c.valid_from < before, *ruled))
                continue
            idle = (threads.c.used_at.between(1, before), *ruled)
            with self._ledger.db.write() as connection:
                connection.execute(update(threads).where(*idle).values(used_at=0, **_erased_thread()))
            self.delete_transcripts()
        if self._ledger.fetch(select(answers.c.id).where(answers.c.expires_at <= now).limit(1)):
            with self._ledger.db.write() as connection:
                connection.execute(delete(answers).where(answers.c.expires_at <= now))
        return count

    def _remove(self, due: Condition) -> int:
        count = 0
        due = and_(due, or_(records.c.state != "forgotten", records.c.text != ""))
        while rows := self._ledger.rows(due, order=(), limit=_SWEEP_BATCH):
            with self._ledger.write() as transaction:
                for space_id, group in groupby(sorted(rows, key=lambda row: row.space_id), lambda row: row.space_id):
                    if not (space := transaction.reopen(space_id)):
                        continue
                    still = transaction.rows(due, records.c.pk.in_([row.pk for row in group]))
                    last = {row.id: row.revision for row in still}
                    gone = [row for row in transaction.revisions(space_id, last) if row.revision <= last[row.id]]
                    # An empty marker stays of what was forgotten, so that no import or prompt brings it back.
                    markers = [row.pk for row in gone if row.state == "forgotten"]
                    transaction.drop_passages(space_id, markers)
                    transaction.amend(space_id, markers, text="", metadata="{}", value=None, expires_at=None)
                    transaction.remove(space_id, [row.pk for row in gone if row.state != "forgotten"])
                    transaction.log("expire", space.path, list(last))
                    count += len(last)
        return count


def _expunge(transaction: Transaction, space: Space, doomed: Condition) -> int:
    """Delete some or all rows of a space, and move the rest to a new one.

    Caches, jobs in flight, the keyword index and Chroma all know the space by its id, so none of them outlives it.
    """
    if not transaction.reopen(space.id):
        return 0
    execute = transaction.connection.execute
    doomed = and_(records.c.space_id == space.id, doomed)
    if transaction.fetch(select(readers).where(readers.c.space_id == space.id).limit(1)):
        hide_from_readers(transaction, space.id, transaction.rows(doomed), "erase")
    execute(delete(passages).where(passages.c.record_pk.in_(select(records.c.pk).where(doomed))))
    count = execute(delete(records).where(doomed)).rowcount
    for table in (postings, answers):
        execute(delete(table).where(table.c.space_id == space.id))
    transaction.drop_space(space.id)
    unfinished = and_(jobs.c.space_id == space.id, jobs.c.kind != "index")
    if transaction.rows(records.c.space_id == space.id, order=(), limit=1):
        heir = transaction.open(space.path)
        execute(update(records).where(records.c.space_id == space.id).values(space_id=heir.id, version=heir.version))
        execute(update(passages).where(passages.c.space_id == space.id).values(space_id=heir.id))
        execute(
            update(passages).where(passages.c.space_id == heir.id, passages.c.stage == INDEXED).values(stage=UNINDEXED)
        )
        execute(update(jobs).where(unfinished).values(space_id=heir.id, generation=jobs.c.generation + 1))
        for column in readers.c:
            execute(update(readers).where(column == space.id).values({column: heir.id}))
        size = execute(select(func.count()).where(passages.c.space_id == heir.id)).scalar_one()
        transaction.set_space(heir.id, size=size, unsealed=size)
        transaction.enqueue("index", heir.id)
    execute(delete(jobs).where(unfinished))
    execute(delete(readers).where(or_(readers.c.space_id == space.id, readers.c.reader_id == space.id)))
    transaction.enqueue("index", space.id, at_once=True)
    return count
