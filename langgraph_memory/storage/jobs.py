"""Background work as rows in the ledger, with leases, retries and backoff.

A job only says that a space has work of some kind; the work itself is read from the space's rows. So queueing twice
gives one job, and running a job twice does no harm. A job with a key is about the few items that the key names.
Only a `derive` job, which visits every row once, keeps its place in its key.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    case,
    delete,
    exists,
    func,
    literal,
    or_,
    select,
    update,
)

from langgraph_memory.errors import LangGraphMemoryError, ModelError, StorageError
from langgraph_memory.records import Failure
from langgraph_memory.storage import leases
from langgraph_memory.storage.database import Database
from langgraph_memory.storage.schema import jobs, spaces
from langgraph_memory.support import clock, forks

JobKind = Literal["derive", "forget", "extract", "embed", "index", "purge"]

DELAYS: dict[JobKind, float] = {
    "derive": 0.0,
    "forget": 30.0,
    "extract": 8.0,
    "embed": 0.05,
    "index": 15.0,
    "purge": 0.0,
}
"""How many seconds a new job waits, so that more work can join it.

A flush takes the kinds in this order, because a job of one kind can queue jobs of the kinds after it.
"""
POLL_SECONDS = 1.0
"""How often an idle worker looks for due jobs."""
WHOLE_STORE = 0
"""The space id of a job that belongs to no space."""
BACKLOG = "backlog"
"""The key of the `embed` job for what was imported. It is a job of its own, so that new memories need not wait."""
LEASE = 180 * clock.SECOND
"""How long a job belongs to the worker that claimed it."""
MAX_ATTEMPTS = 8
"""A job is parked after this many attempts. With waits of 2, 8, 32 … seconds between them, they span three hours."""

_FIRST_BACKOFF_SECONDS = 2
_BACKOFF_FACTOR = 4
_MAX_ATTEMPTS_IN_OUTAGE = 3
_MAX_RERUN_DELAY_SECONDS = 1.0
_AT_ONCE = 0
"""The `since` of a job that was queued to run at once. It is before the start of every flush."""

_sibling = jobs.alias()
_NO_SIBLING_RUNS = ~exists().where(
    _sibling.c.space_id == jobs.c.space_id, _sibling.c.kind == jobs.c.kind, _sibling.c.leased_until > bindparam("now")
)
_NEXT_JOB = (
    select(jobs.c.id, jobs.c.space_id, jobs.c.due_at)
    .where(jobs.c.kind == bindparam("wanted"), ~jobs.c.parked, _NO_SIBLING_RUNS)
    .order_by(jobs.c.due_at)
    .limit(1)
)
_LOCK_DUE_JOB = _NEXT_JOB.where(jobs.c.due_at <= bindparam("now")).with_for_update(skip_locked=True, of=jobs)
# Taking the lease moves `since` off `_AT_ONCE`, so that `finish` can tell if it was set again during the run.
_TAKE_LEASES = (
    update(jobs)
    .where(jobs.c.id.in_(bindparam("ids", expanding=True)), _NO_SIBLING_RUNS)
    .values(attempts=jobs.c.attempts + 1, since=case((jobs.c.since == _AT_ONCE, _AT_ONCE + 1), else_=jobs.c.since))
    .returning(jobs)
)
_LOCK_IDLE_JOBS = (
    select(jobs.c.id)
    .where(jobs.c.id.in_(bindparam("ids", expanding=True)), jobs.c.holder.is_(None))
    .with_for_update(skip_locked=True)
)
# On Postgres, whoever leases a job holds this lock until the commit, so that two siblings are not leased at once.
_SIBLINGS_LOCK = func.hashtext(func.concat(jobs.c.kind, " ", jobs.c.space_id))
_WAIT_FOR_SIBLINGS = select(func.pg_advisory_xact_lock(_SIBLINGS_LOCK)).where(jobs.c.id == bindparam("job"))
_GOT_LOCK = func.pg_try_advisory_xact_lock(_SIBLINGS_LOCK).label("got_lock")
_LOCK_IDLE_JOBS_AND_SIBLINGS = _LOCK_IDLE_JOBS.add_columns(_GOT_LOCK)
_STILL_HELD = and_(jobs.c.id == bindparam("job"), jobs.c.holder == bindparam("by"))
_DELETE_UNLESS_REQUEUED = delete(jobs).where(_STILL_HELD, jobs.c.generation == bindparam("seen"))
_KEYS = (
    select(jobs.c.key)
    .where(jobs.c.space_id == bindparam("space"), jobs.c.kind == bindparam("wanted"))
    .order_by(jobs.c.id.desc())
)
_HOLDERS = select(jobs.c.holder).where(jobs.c.holder.is_not(None))
RELEASE_LEASES = update(jobs).values(holder=None, leased_until=0)
_RELEASE_AFTER_SUCCESS = RELEASE_LEASES.where(_STILL_HELD).values(attempts=0, error=None)
# All the work that is left arrived after the run began, so an earlier flush need not wait for it.
_RELEASE_FOR_NEW_WORK = _RELEASE_AFTER_SUCCESS.values(
    since=case((jobs.c.since == _AT_ONCE, _AT_ONCE), else_=jobs.c.leased_until - LEASE)
)


class Job(NamedTuple):
    """A row of the job queue."""

    id: int
    kind: JobKind
    space_id: int
    key: str
    generation: int
    """This rises each time the job is queued, so that work which arrives during a run is not taken as done."""
    since: int
    """When the job's oldest work was queued, at the earliest. A flush waits for the jobs from before it began."""
    due_at: int
    holder: str | None
    """Who has the lease. See `leases`."""
    leased_until: int
    attempts: int
    error: str | None
    """Why the last attempt failed."""
    parked: bool
    """Whether the job has failed too often to be tried again by itself."""
    rate_limited: bool
    """Whether the `error`, if there is one, is a model's rate limit."""

    def failure(self, space_path: str) -> Failure:
        return Failure(self.kind, space_path, str(self.error), self.attempts, self.parked, self.rate_limited)

    def may_wait(self, seconds: float) -> bool:
        """Whether no flush has asked for the job, and its work was queued less than `seconds` ago."""
        return self.due_at != 0 and self.since > _seconds_from_now(-seconds)


class Backlog(NamedTuple):
    """A summary of the jobs that a flush still waits for. While it keeps changing, the work is making progress."""

    size: int
    last_due_at: int
    lowest_id: int


def describe(error: BaseException) -> str:
    """Describe an error for logs and the queue. Another library's message is left out, as it may quote a memory."""
    return str(error) if isinstance(error, LangGraphMemoryError) else type(error).__name__


def awaited(kind: JobKind, start: int, space_ids: Collection[int] | None, *, with_backlog: bool) -> ColumnElement[bool]:
    """The condition for the jobs that a flush waits for, if it began at `start`.

    It leaves out work that was queued later, and failed jobs whose backoff had not ended by then.
    """
    not_backing_off = or_(jobs.c.error.is_(None), jobs.c.due_at <= start)
    condition = and_(jobs.c.kind == kind, ~jobs.c.parked, jobs.c.since <= start, not_backing_off)
    if not with_backlog:
        condition = and_(condition, jobs.c.key != BACKLOG)
    return condition if space_ids is None else and_(condition, jobs.c.space_id.in_(space_ids))


def _named(kind: JobKind, space_id: int, key: str) -> ColumnElement[bool]:
    return and_(jobs.c.space_id == space_id, jobs.c.kind == kind, jobs.c.key == key)


def _seconds_from_now(seconds: float) -> int:
    return clock.now() + int(seconds * clock.SECOND)


def _take_leases(connection: Connection, ids: Sequence[int], holder: str | None) -> list[Job]:
    now = clock.now()
    lease = {"ids": ids, "now": now, "holder": holder, "leased_until": now + LEASE}
    return list(map(Job._make, connection.execute(_TAKE_LEASES, lease).all()))


def _columns_after_failure(attempts: int, error: Exception) -> dict[str, Any]:
    retry_after = error.retry_after if isinstance(error, ModelError) else None
    if retry_after is not None or isinstance(error, StorageError):
        # A rate limit or an outage is not the job's fault, so it must never park the job.
        attempts = min(attempts, _MAX_ATTEMPTS_IN_OUTAGE)
    backoff = _FIRST_BACKOFF_SECONDS * _BACKOFF_FACTOR ** (attempts - 1)
    return {
        "attempts": attempts,
        "error": describe(error),
        "parked": attempts >= MAX_ATTEMPTS,
        "rate_limited": retry_after is not None,
        "due_at": _seconds_from_now(max(backoff, retry_after or 0)),
    }


class JobQueue(forks.ForkAware):
    """The ledger's table of jobs, and the signals that tell this process's worker about new ones."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.wakeups = {kind: threading.Event() for kind in DELAYS}
        """For each kind, the event on which the worker's thread sleeps."""
        self.queued_spaces: set[int] = set()
        """The ids of the spaces for which this process has queued work."""
        self.has_queued_backlog = False
        self._deferred: list[Callable[[], None]] = []

        insert = db.upsert(jobs).values(generation=0, leased_until=0)
        new = insert.excluded
        due_sooner = and_(jobs.c.error.is_(None), new.due_at < jobs.c.due_at)
        self._insert_or_requeue = insert.on_conflict_do_update(
            index_elements=["space_id", "kind", "key"],
            set_={
                "generation": jobs.c.generation + 1,
                "parked": False,
                "since": case((new.since == _AT_ONCE, _AT_ONCE), else_=jobs.c.since),
                "due_at": case((or_(due_sooner, jobs.c.parked), new.due_at), else_=jobs.c.due_at),
            },
        )
        forks.watch(self)

    def after_fork(self, *, child: bool) -> None:
        if child:
            self.wakeups = {kind: threading.Event() for kind in DELAYS}
            self.queued_spaces = set()
            self.has_queued_backlog = False

    def defer_until_used(self, action: Callable[[], None]) -> None:
        """Run `action` once, at the next `mark_used`. In a forked child, the worker restarts its threads this way."""
        self._deferred.append(action)

    def mark_used(self) -> None:
        """Say that this process is using the store in a way that needs its worker."""
        actions = self._deferred
        self._deferred = []
        for action in actions:
            action()

    def announce(self, queued: Iterable[tuple[JobKind, int, str]]) -> None:
        """Tell the worker about jobs that have been committed, given the kind, the space id and the key of each."""
        self.mark_used()
        for kind, space_id, key in queued:
            self.queued_spaces.add(space_id)
            self.has_queued_backlog |= key == BACKLOG
            if DELAYS[kind] < POLL_SECONDS:  # The worker's next poll is soon enough for the other kinds.
                self.wakeups[kind].set()

    def enqueue(
        self,
        connection: Connection,
        kind: JobKind,
        space_id: int,
        key: str = "",
        *,
        at_once: bool = False,
        delay: float | None = None,
        failed: Exception | None = None,
    ) -> None:
        """Queue a job inside the caller's transaction.

        `delay` takes the place of its kind's usual one. With `failed`, it starts as a job that has failed once.
        """
        columns = {
            "kind": kind,
            "space_id": space_id,
            "key": key,
            "since": _AT_ONCE if at_once else clock.now(),
            "due_at": _seconds_from_now(0 if at_once else delay or DELAYS[kind]),
            "attempts": 0,
            "error": None,
            "parked": False,
        }
        if failed:
            columns.update(_columns_after_failure(1, failed))
        connection.execute(self._insert_or_requeue, columns)

    def restart_in_all_spaces(self, connection: Connection, kind: JobKind) -> None:
        """Replace the jobs of one kind by a new one for each space that has passages, in the caller's transaction."""
        connection.execute(delete(jobs).where(jobs.c.kind == kind))
        now = clock.now()
        unclaimed = {"generation": 0, "leased_until": 0, "attempts": 0, "parked": False}
        constants = {"kind": kind, "key": "", "since": _AT_ONCE, "due_at": now, **unclaimed}
        for_each_space = select(spaces.c.id, *map(literal, constants.values())).where(spaces.c.size > 0)
        connection.execute(jobs.insert().from_select(["space_id", *constants], for_each_space))

    def advance(self, connection: Connection, job: Job, key: str) -> bool:
        """Record in a job's key how far it has come, in the transaction that does the work.

        Returns `False` if the job has been replaced, or taken over by another worker. The work must then be left.
        """
        statement = update(jobs).where(_STILL_HELD).values(key=key)
        return bool(connection.execute(statement, {"job": job.id, "by": job.holder}).rowcount)

    def keys(self, kind: JobKind, space_id: int) -> list[str]:
        """Return the keys of a space's jobs of one kind, newest first, whether or not they are due or have failed."""
        return [key for (key,) in self._db.fetch(_KEYS, space=space_id, wanted=kind)]

    def remove(self, kind: JobKind, space_id: int, key: str, *, unless_failed: bool = False) -> None:
        """Delete a job that was done, or given up, outside the worker."""
        statement = delete(jobs).where(_named(kind, space_id, key))
        with self._db.write() as connection:
            connection.execute(statement.where(jobs.c.error.is_(None)) if unless_failed else statement)

    def record_failure(self, kind: JobKind, space_id: int, key: str, error: Exception) -> None:
        """Record that a job failed outside the worker, which takes it over after the first backoff."""
        with self._db.write() as connection:
            connection.execute(update(jobs).where(_named(kind, space_id, key)).values(_columns_after_failure(1, error)))

    def next_due(self, kind: JobKind) -> int | None:
        """Return when the first job that nobody is running falls due, or `None` if there is no such job."""
        found = self._db.fetch(_NEXT_JOB, wanted=kind, now=clock.now())
        return found[0].due_at if found else None

    def claim(self, kind: JobKind, holder: str) -> Job | None:
        """Lease a job that is due. Jobs of one kind and space, which are called siblings, run one at a time."""
        with self._db.write() as connection:
            now = clock.now()
            due = connection.execute(_LOCK_DUE_JOB, {"wanted": kind, "now": now}).first()
            return self._lease(connection, due.id, holder) if due else None

    def claim_again(self, job: Job, holder: str) -> Job | None:
        """Lease a known job, whether or not it is due. Returns `None` if it is gone, or it or a sibling is running."""
        with self._db.write() as connection:
            # The row is locked first, as in `claim`, so that the two cannot deadlock.
            unlocked = select(jobs.c.id).where(jobs.c.id == job.id).with_for_update(skip_locked=True)
            return self._lease(connection, job.id, holder) if connection.execute(unlocked).first() else None

    def _lease(self, connection: Connection, job_id: int, holder: str) -> Job | None:
        if not self._db.file:
            connection.execute(_WAIT_FOR_SIBLINGS, {"job": job_id})
        return next(iter(_take_leases(connection, [job_id], holder)), None)

    def claim_with(self, job: Job, ids: Sequence[int]) -> list[Job]:
        """Lease those of some other jobs that are free, due or not, to do them in the run of `job`.

        Each must be of another space. The caller finishes them or puts them back.
        """
        if not ids:
            return []
        with self._db.write() as connection:
            idle = connection.execute(_LOCK_IDLE_JOBS if self._db.file else _LOCK_IDLE_JOBS_AND_SIBLINGS, {"ids": ids})
            return _take_leases(connection, [row.id for row in idle if self._db.file or row.got_lock], job.holder)

    def put_back(self, job: Job, delay: float = 0.0) -> None:
        """Give up a job without counting an attempt. It falls due after `delay` seconds."""
        statement = RELEASE_LEASES.where(_STILL_HELD).values(attempts=job.attempts - 1, due_at=_seconds_from_now(delay))
        with self._db.write() as connection:
            connection.execute(statement, {"job": job.id, "by": job.holder})

    def finish(self, job: Job, *, more: bool) -> None:
        """End a successful run. The job stays if it has `more` to do, or if it was queued again during the run."""
        with self._db.write() as connection:
            self.finish_in(connection, job, more=more)

    def finish_in(self, connection: Connection, job: Job, *, more: bool) -> None:
        """Like `finish`, in the caller's transaction."""
        held = {"job": job.id, "by": job.holder}
        if not more and connection.execute(_DELETE_UNLESS_REQUEUED, {**held, "seen": job.generation}).rowcount:
            return
        if more:
            # The job goes behind the others that are due, so that a large import does not starve them.
            connection.execute(_RELEASE_AFTER_SUCCESS, {**held, "due_at": clock.now()})
        else:
            due_at = _seconds_from_now(min(DELAYS[job.kind], _MAX_RERUN_DELAY_SECONDS))
            connection.execute(_RELEASE_FOR_NEW_WORK, {**held, "due_at": due_at})

    def fail(self, job: Job, error: Exception) -> None:
        """End a failed run. The job is tried again after its backoff, or is parked."""
        statement = RELEASE_LEASES.where(_STILL_HELD).values(_columns_after_failure(job.attempts, error))
        with self._db.write() as connection:
            connection.execute(statement, {"job": job.id, "by": job.holder})

    def release_abandoned(self) -> None:
        """Free the jobs of runs that were killed or cut short, without waiting for their leases to expire."""
        gone = [holder for (holder,) in self._db.fetch(_HOLDERS) if leases.is_gone(holder)]
        if gone:
            with self._db.write() as connection:
                connection.execute(RELEASE_LEASES.where(jobs.c.holder.in_(gone)))

    def backlog(self, which: ColumnElement[bool]) -> Backlog:
        statement = select(func.count(), func.max(jobs.c.due_at), func.min(jobs.c.id)).where(which)
        size, last_due_at, lowest_id = self._db.fetch(statement)[0]
        return Backlog(size, last_due_at or 0, lowest_id or 0)

    def prioritize(self, which: ColumnElement[bool]) -> None:
        """Make these jobs due before all others. A job that a writer has locked is skipped, as waiting can deadlock."""
        unlocked = select(jobs.c.id).where(which, jobs.c.due_at > 0).with_for_update(skip_locked=True)
        with self._db.write() as connection:
            connection.execute(update(jobs).where(jobs.c.id.in_(unlocked.correlate(None))).values(due_at=0))

    def running(self, kind: JobKind) -> bool:
        """Whether any process has a lease on a job of this kind."""
        return bool(self._db.fetch(_HOLDERS.where(jobs.c.kind == kind, jobs.c.leased_until > clock.now())))

    def retry(self, kinds: Collection[JobKind] = tuple(DELAYS)) -> int:
        """Make every failed or parked job due, and return how many there were."""
        failed = update(jobs).where(jobs.c.error.is_not(None), jobs.c.kind.in_(list(kinds)))
        with self._db.write() as connection:
            return connection.execute(failed.values(attempts=0, error=None, parked=False, due_at=0)).rowcount

    def make_due(self, job: Job) -> None:
        """Give a failed job a fresh set of attempts, beginning now. It keeps its error until one succeeds."""
        with self._db.write() as connection:
            connection.execute(update(jobs).where(jobs.c.id == job.id).values(attempts=0, parked=False, due_at=0))

    def of_space(self, path: str | None, *, failed: bool) -> list[tuple[Job, str]]:
        """Either the failed jobs or the others, of one space or of all, oldest first, each with its space's path."""
        statement = select(jobs, func.coalesce(spaces.c.path, "")).outerjoin(spaces, spaces.c.id == jobs.c.space_id)
        statement = statement.where(jobs.c.error.is_not(None) if failed else jobs.c.error.is_(None))
        if path is not None:
            statement = statement.where(spaces.c.path == path)
        return [(Job._make(job), space) for *job, space in self._db.fetch(statement.order_by(jobs.c.id))]

    def pending(self) -> dict[str, int]:
        """Count the jobs of each kind that have not failed."""
        counts = select(jobs.c.kind, func.count()).where(jobs.c.error.is_(None)).group_by(jobs.c.kind)
        return dict(self._db.fetch(counts))

    def failures(self) -> list[Failure]:
        """Describe each job whose last attempt failed."""
        return [job.failure(path) for job, path in self.of_space(None, failed=True)]
