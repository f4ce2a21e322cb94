"""Runs the ledger's jobs. Each kind has a thread of its own, so that a slow model or Chroma holds up no other work."""

import contextvars
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from langgraph_memory.errors import ModelError
from langgraph_memory.records import Failure
from langgraph_memory.storage import leases
from langgraph_memory.storage.jobs import BACKLOG, DELAYS, POLL_SECONDS, Job, JobKind, awaited, describe
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.support import clock, forks

logger = logging.getLogger(__name__)
T = TypeVar("T")

STOP_SECONDS = 3.0
"""How long `stop` waits for running jobs."""
STALL_SECONDS = 10.0
"""How long a flush waits for due work that no process takes up."""

_DEFAULT_CHORE_SECONDS = 300.0
_SHORT_PAUSE_SECONDS = DELAYS["embed"]
_FAILURES_IN_AN_OUTAGE = 3
_MAX_SPACES_IN_A_STATEMENT = 30_000
# A flush checks its jobs often at first, and then at intervals of a tenth of the time that it has waited.
_MIN_CHECK_SECONDS = 0.003
_MAX_CHECK_SECONDS = 0.25
_CHECK_SHARE_OF_WAIT = 0.1


class Handler(NamedTuple):
    """How this process runs one kind of job."""

    run: Callable[[Job], bool]
    """Does one bounded batch of the job, and returns whether there is more to do."""
    ready: Callable[[], bool] = lambda: True
    """Returns whether this process can do such work at the moment."""
    runs_unasked: Callable[[], bool] = lambda: True
    """Returns whether due work should be taken up now even if no flush of this process waits for it."""


def isolate(
    items: Sequence[T], attempt: Callable[[Sequence[T]], None], set_aside: Callable[[T, Exception], None]
) -> None:
    """Attempt the items together, and if a model fails, one by one, so that one bad item holds up no other.

    An item that fails alone is passed to `set_aside`. A rate limit, or three items in a row that fail, means that the
    model is at fault. The error is then raised, so that the whole job backs off.
    """
    groups = deque([items])
    failures_in_a_row = 0
    while groups:
        group = groups.popleft()
        try:
            attempt(group)
        except ModelError as error:
            if error.retry_after is not None:
                raise
            if len(group) > 1:
                groups.extend([item] for item in group)
                continue
            failures_in_a_row += 1
            if failures_in_a_row == _FAILURES_IN_AN_OUTAGE:
                raise
            logger.warning("Background work failed and will be tried again: %s", error)
            set_aside(group[0], error)
        else:
            failures_in_a_row = 0


class _JobThread(threading.Thread):
    """The thread that runs one kind of job."""

    def __init__(self, kind: JobKind, loop: Callable[["_JobThread"], None]) -> None:
        # An empty context keeps the thread's model calls out of the stream of the graph run that happened to start it.
        super().__init__(target=contextvars.Context().run, args=(loop, self), name=f"memory-{kind}", daemon=True)
        self.kind = kind
        self.flushes: set[object] = set()
        """One token for each flush that waits for this kind. While there is any, jobs run even with background off."""
        self.holder = ""
        """The name under which the thread holds the lease of its current job."""
        self.reported_limits: set[str] = set()
        """Each rate limit is logged once, because a long backlog meets it every minute."""


def _log_failure(kind: JobKind, error: Exception, reported_limits: set[str]) -> None:
    problem = describe(error)
    if not isinstance(error, ModelError) or error.retry_after is None:
        logger.warning("A background %s job failed: %s", kind, problem)
    elif problem not in reported_limits:
        reported_limits.add(problem)
        logger.warning("Background %s work waits, and will go on by itself. %s", kind, problem)


class Worker(forks.ForkAware):
    """Runs jobs in background threads, and lets a caller wait for them.

    Args:
        ledger: The ledger whose jobs are run.
        handlers: A handler for each kind of job that this process can run.
        chores: Upkeep that is not a job, such as deleting expired memories. It runs in the thread of the purge jobs.
        chore_seconds: How often the chores run. The default is every five minutes.
    """

    def __init__(
        self,
        ledger: Ledger,
        handlers: Mapping[JobKind, Handler],
        chores: Callable[[], object] = lambda: None,
        *,
        chore_seconds: float | None = None,
    ) -> None:
        self._jobs = ledger.jobs
        self._handlers = dict(handlers)
        self._chores = chores
        self._chore_seconds = chore_seconds or _DEFAULT_CHORE_SECONDS
        self._chores_due_at = time.monotonic() + POLL_SECONDS
        self._background_kinds: Collection[JobKind] = ()
        self._background_allowed: Callable[[], bool] = lambda: True
        self._threads: dict[JobKind, _JobThread] = {}
        self._runs_backlog = True
        self._stopping = False
        forks.watch(self)

    def start(self, kinds: Collection[JobKind], only_if: Callable[[], bool] = lambda: True) -> None:
        """Run these kinds of job in the background as they fall due, whenever `only_if` returns true."""
        self._background_kinds = kinds
        self._background_allowed = only_if
        self._start_background_threads()

    def runs_in_background(self, kind: JobKind) -> bool:
        """Whether this worker was started for this kind of job, and can run it at the moment."""
        return kind in self._background_kinds and self.can_run(kind)

    def stop(self) -> None:
        """End the threads. A job that does not finish within `STOP_SECONDS` is released for the next process."""
        self._stopping = True
        deadline = time.monotonic() + STOP_SECONDS
        threads = list(self._threads.values())
        for thread in threads:
            self._jobs.wakeups[thread.kind].set()
        for thread in threads:
            if thread.is_alive():
                thread.join(max(0.0, deadline - time.monotonic()))
        unfinished = [thread for thread in threads if thread.is_alive()]
        for thread in unfinished:
            leases.give_up(thread.holder)
        if unfinished:
            self._jobs.release_abandoned()

    def after_fork(self, *, child: bool) -> None:
        """A child has no threads. They start when it first uses the store, so that an unrelated child takes no jobs."""
        if child:
            self._threads = {}
            self._jobs.defer_until_used(self._start_background_threads)

    def drain(
        self,
        kinds: Collection[JobKind],
        timeout: float = math.inf,
        space_ids: Collection[int] | None = None,
        report: Callable[[int], None] = lambda left: None,
    ) -> list[Failure]:
        """Wait for the jobs that have been queued, whichever process runs them, and help to run them.

        `space_ids` limits the wait to the jobs of some spaces. `report` is called with the number of jobs left.
        Returns a failure for each kind whose jobs could not be waited for.
        """
        deadline = time.monotonic() + timeout
        if space_ids is not None:
            space_ids = list(space_ids) if len(space_ids) <= _MAX_SPACES_IN_A_STATEMENT else None
        failures = []
        for kind in DELAYS:
            if kind not in kinds or kind not in self._handlers:
                continue
            problem = self._wait_for(kind, deadline, space_ids, report)
            if problem:
                failures.append(Failure(kind, "", f"{problem} It stays queued.", 0, False))
        return failures

    def can_run(self, kind: JobKind) -> bool:
        """Whether this process has what that kind of job needs."""
        return kind in self._handlers and self._handlers[kind].ready()

    def run_here(self, job: Job, deadline: float) -> bool:
        """Run one job in the caller's thread until it ends or fails, or `time.monotonic()` passes the deadline.

        Returns `False` if it could not be started.
        """
        has_run, more = False, True
        while more and time.monotonic() < deadline:
            with leases.holding() as holder:
                claimed = self._jobs.claim_again(job, holder)
                if claimed is None:
                    break
                has_run, more = True, self._attempt(claimed, set())
        return has_run

    def _wait_for(
        self, kind: JobKind, deadline: float, space_ids: Collection[int] | None, report: Callable[[int], None]
    ) -> str | None:
        """Wait for the jobs of one kind. Returns `None` once they are done, or else the reason for giving up."""
        # A process that waits for its own spaces is ending, and another one's import must not hold it up.
        self._runs_backlog = space_ids is None or self._jobs.has_queued_backlog
        which = awaited(kind, clock.now(), space_ids, with_backlog=self._runs_backlog)
        backlog = self._jobs.backlog(which)
        if not backlog.size:
            return None
        thread = self._ensure_thread(kind)
        began = time.monotonic()
        last_progress_at = began
        previous_backlog = backlog
        token = object()
        thread.flushes.add(token)
        try:
            while backlog.size:
                report(backlog.size)
                self._jobs.release_abandoned()
                # The jobs of chosen spaces must overtake all others. Otherwise it is enough that the jobs are due.
                wanted_due_at = 0 if space_ids else clock.now()
                if backlog.last_due_at > wanted_due_at:
                    self._jobs.prioritize(which)
                self._jobs.wakeups[kind].set()

                if backlog != previous_backlog or self._jobs.running(kind):
                    last_progress_at = time.monotonic()
                if time.monotonic() - last_progress_at > STALL_SECONDS:
                    return "No process is taking up this work."
                if time.monotonic() > deadline or self._stopping:
                    return "The time ran out before this work was done."

                waited = time.monotonic() - began
                time.sleep(min(_MIN_CHECK_SECONDS + waited * _CHECK_SHARE_OF_WAIT, _MAX_CHECK_SECONDS))
                previous_backlog = backlog
                backlog = self._jobs.backlog(which)
            return None
        finally:
            thread.flushes.remove(token)

    def _start_background_threads(self) -> None:
        for kind in self._background_kinds:
            self._ensure_thread(kind)

    def _ensure_thread(self, kind: JobKind) -> _JobThread:
        if kind not in self._threads:
            thread = _JobThread(kind, self._loop)
            # `setdefault` is atomic, so of two callers that race, only one starts its thread.
            if self._threads.setdefault(kind, thread) is thread:
                thread.start()
        return self._threads[kind]

    def _loop(self, thread: _JobThread) -> None:
        wakeup = self._jobs.wakeups[thread.kind]
        upkeep_due_at = 0.0
        last_problem = None
        while not self._stopping:
            wakeup.clear()
            pause = POLL_SECONDS
            try:
                in_background = thread.kind in self._background_kinds and self._background_allowed()
                if in_background and time.monotonic() > upkeep_due_at:
                    upkeep_due_at = time.monotonic() + POLL_SECONDS
                    self._do_upkeep(thread.kind)
                handler = self._handlers.get(thread.kind)
                if handler and (thread.flushes or (in_background and handler.runs_unasked())):
                    pause = self._run_due_job(thread)
                last_problem = None
            except Exception as error:
                problem = describe(error)
                if problem != last_problem and not self._stopping:
                    logger.warning("Background %s work is held up: %s", thread.kind, problem)
                last_problem = problem
            if 0 < pause <= _SHORT_PAUSE_SECONDS and not thread.flushes:
                # A short pause ignores the event, because each write of a burst would wake the thread for nothing.
                time.sleep(pause)
            else:
                wakeup.wait(pause)

    def _do_upkeep(self, kind: JobKind) -> None:
        self._jobs.release_abandoned()
        if kind == "purge" and time.monotonic() > self._chores_due_at:
            self._chores_due_at = time.monotonic() + self._chore_seconds
            self._chores()

    def _run_due_job(self, thread: _JobThread) -> float:
        """Run a job if one is due, and return how many seconds to pause before looking for the next."""
        handler = self._handlers[thread.kind]
        due_at = self._jobs.next_due(thread.kind)
        if due_at is None:
            return POLL_SECONDS
        seconds_until_due = (due_at - clock.now()) / clock.SECOND
        if seconds_until_due > 0:
            return min(seconds_until_due, POLL_SECONDS)
        if not handler.ready():
            return POLL_SECONDS
        with leases.holding() as holder:
            thread.holder = holder
            job = self._jobs.claim(thread.kind, holder)
            if job is None:  # Another worker claimed it first.
                return _SHORT_PAUSE_SECONDS
            if job.key == BACKLOG and not self._runs_backlog:
                self._jobs.finish(job, more=True)  # This puts it back, behind the other jobs that are due.
                return _SHORT_PAUSE_SECONDS
            self._attempt(job, thread.reported_limits)
        return 0.0

    def _attempt(self, job: Job, reported_limits: set[str]) -> bool:
        """Run one batch of a leased job, record how it went, and return whether the job can go straight on."""
        try:
            more = self._handlers[job.kind].run(job)
        except Exception as error:
            if self._stopping:  # The shutdown caused this error, so it does not count as a failure of the job.
                raise
            self._jobs.fail(job, error)
            _log_failure(job.kind, error, reported_limits)
            return False
        self._jobs.finish(job, more=more)
        return more
