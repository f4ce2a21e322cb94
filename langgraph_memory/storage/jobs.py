"""Background work as rows in the ledger, with leases, retries and backoff.

A job says that a space has work of some kind; the work itself is read from the rows. Queueing twice is one job, and
running a job twice does no harm. A job with a key names a few items that were set apart from the rest.
"""

import os
import socket
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, case, delete, exists, func, or_, select, update

from langgraph_memory import clock
from langgraph_memory.errors import LangGraphMemoryError, ModelError
from langgraph_memory.records import Failure
from langgraph_memory.storage.database import Database
from langgraph_memory.storage.schema import jobs, spaces

JobKind = Literal["extract", "embed", "index", "purge"]

DELAYS: dict[JobKind, float] = {"extract": 8.0, "embed": 0.05, "index": 15.0, "purge": 0.0}
"""Seconds for which work gathers before it runs. The kinds stand in the order in which one causes another."""
LEASE = 180 * clock.SECOND
MAX_ATTEMPTS = 8
"""With waits of 2, 8, 32 … seconds between them, the attempts span three hours."""


class Job(NamedTuple):
    id: int
    kind: JobKind
    space_id: int
    key: str
    generation: int
    """Raised each time the job is queued, so that work which arrives during a run is not taken as done."""
    due_at: int
    holder: str | None
    leased_until: int
    attempts: int
    error: str | None
    parked: bool


def _this_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _has_died(holder: str) -> bool:
    """Whether a process of this machine is gone. One elsewhere is trusted until its lease ends."""
    host, _, pid = holder.rpartition(":")
    if os.name == "posix" and host == socket.gethostname():
        try:
            os.kill(int(pid), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


def _after_failure(attempts: int, error: Exception) -> dict[str, Any]:
    # A stranger's message may quote memory text.
    said = str(error) if isinstance(error, LangGraphMemoryError) else type(error).__name__
    asked = error.retry_after if isinstance(error, ModelError) else None
    if asked is not None:  # a rate limit says nothing against the job
        attempts = min(attempts, 3)
    wait = max(2 * 4 ** (attempts - 1), asked or 0)
    due_at = clock.now() + int(wait * clock.SECOND)
    return {"attempts": attempts, "error": said, "parked": attempts >= MAX_ATTEMPTS, "due_at": due_at}


def _among(kinds: Collection[JobKind], space_ids: Collection[int] | None) -> ColumnElement[bool]:
    chosen = and_(jobs.c.kind.in_(kinds), ~jobs.c.parked)
    return chosen if space_ids is None else and_(chosen, jobs.c.space_id.in_(space_ids))


class JobQueue:
    def __init__(self, db: Database) -> None:
        self._db = db
        new = db.upsert(jobs).values(generation=0, leased_until=0)
        sooner = and_(jobs.c.error.is_(None), new.excluded.due_at < jobs.c.due_at)
        self._enqueue = new.on_conflict_do_update(
            index_elements=["space_id", "kind", "key"],
            set_={
                "generation": jobs.c.generation + 1,
                "parked": False,
                "due_at": case((or_(sooner, jobs.c.parked), new.excluded.due_at), else_=jobs.c.due_at),
            },
        )
        other = jobs.alias()
        busy = exists().where(
            other.c.space_id == jobs.c.space_id, other.c.kind == jobs.c.kind, other.c.leased_until > bindparam("now")
        )
        free = and_(jobs.c.kind.in_(bindparam("kinds", expanding=True)), ~jobs.c.parked, ~busy)
        self._next = select(jobs.c.id, jobs.c.due_at).where(free).order_by(jobs.c.due_at).limit(1)

    def enqueue(
        self,
        connection: Connection,
        kind: JobKind,
        space_id: int,
        key: str = "",
        *,
        at_once: bool = False,
        failed: Exception | None = None,
    ) -> None:
        """Queue a job inside the caller's transaction. With `failed`, it starts as one that has failed once."""
        due_at = clock.now() + (0 if at_once else int(DELAYS[kind] * clock.SECOND))
        state = (
            _after_failure(1, failed) if failed else {"attempts": 0, "error": None, "parked": False, "due_at": due_at}
        )
        connection.execute(self._enqueue, {"kind": kind, "space_id": space_id, "key": key, **state})

    def next_due(self, kinds: Collection[JobKind]) -> int | None:
        """When the first job that nobody is running falls due."""
        return next((due_at for _, due_at in self._db.fetch(self._next, kinds=list(kinds), now=clock.now())), None)

    def claim(self, kinds: Collection[JobKind], due_by: int, space_ids: Collection[int] | None = None) -> Job | None:
        """Lease a job. Jobs of one kind and space run one at a time."""
        choice = self._next.where(jobs.c.due_at <= due_by).with_for_update(skip_locked=True, of=jobs)
        if space_ids is not None:
            choice = choice.where(jobs.c.space_id.in_(space_ids))
        now = clock.now()
        with self._db.write() as connection:
            if (job_id := connection.scalar(choice, {"kinds": list(kinds), "now": now})) is None:
                return None
            lease = {"holder": _this_process(), "leased_until": now + LEASE, "attempts": jobs.c.attempts + 1}
            return Job._make(
                connection.execute(update(jobs).where(jobs.c.id == job_id).values(lease).returning(jobs)).one()
            )

    def finish(self, job: Job, *, more: bool) -> None:
        """End a run that went well. The job stays if it has `more` to do, or was queued again meanwhile."""
        with self._db.write() as connection:
            done = delete(jobs).where(jobs.c.id == job.id, jobs.c.generation == job.generation)
            if more or not connection.execute(done).rowcount:
                # One microsecond on puts it behind its equals, and keeps it within a running flush.
                due_at = job.due_at + 1 if more else clock.now() + int(min(DELAYS[job.kind], 1) * clock.SECOND)
                self._release(connection, jobs.c.id == job.id, attempts=0, error=None, due_at=due_at)

    def fail(self, job: Job, error: Exception) -> None:
        with self._db.write() as connection:
            self._release(connection, jobs.c.id == job.id, **_after_failure(job.attempts, error))

    def _release(self, connection: Connection, which: ColumnElement[bool], **values: Any) -> None:
        connection.execute(update(jobs).where(which).values(holder=None, leased_until=0, **values))

    def release_abandoned(self) -> None:
        """Free the jobs of processes that were killed, without waiting for their leases."""
        holders = self._db.fetch(select(jobs.c.holder).where(jobs.c.holder.is_not(None)).distinct())
        if dead := [holder for (holder,) in holders if _has_died(holder)]:
            with self._db.write() as connection:
                self._release(connection, jobs.c.holder.in_(dead))

    def hasten(self, kinds: Collection[JobKind], space_ids: Collection[int] | None = None) -> None:
        """Make due at once what is only gathering. A failed job keeps its wait."""
        gathering = (_among(kinds, space_ids), jobs.c.error.is_(None))
        if self._db.fetch(select(jobs.c.id).where(*gathering).limit(1)):
            with self._db.write() as connection:
                connection.execute(update(jobs).where(*gathering).values(due_at=0))

    def any_due(self, kinds: Collection[JobKind], due_by: int, space_ids: Collection[int] | None = None) -> bool:
        """Whether such a job is waiting or running."""
        return bool(self._db.fetch(select(jobs.c.id).where(_among(kinds, space_ids), jobs.c.due_at <= due_by).limit(1)))

    def retry(self) -> int:
        """Make every failed or parked job due, and say how many there were."""
        again = update(jobs).where(jobs.c.error.is_not(None)).values(attempts=0, error=None, parked=False, due_at=0)
        with self._db.write() as connection:
            return connection.execute(again).rowcount

    def pending(self) -> dict[str, int]:
        counts = select(jobs.c.kind, func.count()).where(jobs.c.error.is_(None)).group_by(jobs.c.kind)
        return dict(self._db.fetch(counts))

    def failures(self) -> list[Failure]:
        failed = (
            select(jobs.c.kind, func.coalesce(spaces.c.path, ""), jobs.c.error, jobs.c.attempts, jobs.c.parked)
            .outerjoin(spaces, spaces.c.id == jobs.c.space_id)
            .where(jobs.c.error.is_not(None))
        )
        return [Failure(*found) for found in self._db.fetch(failed.order_by(jobs.c.id))]
