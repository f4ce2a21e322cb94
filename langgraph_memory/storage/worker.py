"""Runs the ledger's jobs: in background threads, and in the caller's own during a flush."""

import contextvars
import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

from langgraph_memory import clock, forks
from langgraph_memory.errors import LangGraphMemoryError, ModelError, StorageError
from langgraph_memory.storage.jobs import DELAYS, Job, JobKind
from langgraph_memory.storage.ledger import Ledger

logger = logging.getLogger(__name__)
T = TypeVar("T")

_POLL_SECONDS = 1.0
_CHORE_SECONDS = 300.0
_MOST_SPACES = 30_000  # what one statement can name
# A slow model or a slow Chroma holds up only its own kind of work.
_LANES: tuple[tuple[JobKind, ...], ...] = (("embed", "purge"), ("extract",), ("index",))


class Handler(NamedTuple):
    run: Callable[[Job], bool]
    """Does one bounded batch, and says whether there is more."""
    ready: Callable[[], bool] = lambda: True
    """Whether this process can do such work at the moment."""


def isolate(
    items: Sequence[T], attempt: Callable[[Sequence[T]], None], set_aside: Callable[[T, Exception], None]
) -> None:
    """Attempt items together, or else one by one, so that a poisoned item holds up no other.

    A rate limit, or three items in a row that fail, is an outage: it is raised, and the whole job backs off.
    """
    pending, streak = [items], 0
    while pending:
        group = pending.pop(0)
        try:
            attempt(group)
            streak = 0
        except ModelError as error:
            if error.retry_after is not None or streak == 2:
                raise
            if len(group) > 1:
                pending = [[item] for item in group]
                continue
            logger.warning("Background work failed and will be tried again: %s", error)
            set_aside(group[0], error)
            streak += 1


class Worker(forks.ForkAware):
    def __init__(self, ledger: Ledger, chores: Callable[[], object], *, chore_seconds: float | None = None) -> None:
        self.handlers: dict[JobKind, Handler] = {}
        self.touched: set[int] = set()
        """The spaces for which this process has queued work."""
        self._jobs = ledger.jobs
        self._chores = chores
        self._chore_seconds = chore_seconds or _CHORE_SECONDS
        self._background: Collection[JobKind] = ()
        self._only_if: Callable[[], bool] = lambda: True
        self._threads: dict[tuple[JobKind, ...], tuple[threading.Thread, threading.Event]] = {}
        self._stopping = False
        ledger.on_enqueue = self._notice
        forks.watch(self)

    def start(self, kinds: Collection[JobKind], only_if: Callable[[], bool] = lambda: True) -> None:
        """Run these kinds of job in daemon threads, at times when `only_if` holds."""
        self._background, self._only_if = kinds, only_if
        for lane in _LANES:
            if lane[0] in kinds and lane[0] in self.handlers and not self._stopping:
                wake = threading.Event()
                thread = threading.Thread(target=self._loop, args=(lane, wake), name=f"memory-{lane[0]}", daemon=True)
                if self._threads.setdefault(lane, (thread, wake))[0] is thread:
                    thread.start()

    def stop(self, timeout: float) -> None:
        self._stopping = True
        deadline = time.monotonic() + timeout
        for thread, wake in self._threads.values():
            wake.set()
            thread.join(max(0.0, deadline - time.monotonic()))

    def after_fork(self, *, child: bool) -> None:
        if child:  # its threads start with its first write
            self._threads, self.touched = {}, set()

    def _notice(self, queued: Collection[tuple[JobKind, int]]) -> None:
        self.touched.update(space_id for _, space_id in queued)
        if not self._threads:
            self.start(self._background, self._only_if)
        if any(kind in _LANES[0] for kind, _ in queued) and (lane := self._threads.get(_LANES[0])):
            lane[1].set()

    def _loop(self, lane: tuple[JobKind, ...], wake: threading.Event) -> None:
        chores_at = time.monotonic() + _POLL_SECONDS
        while not self._stopping:
            wait = _POLL_SECONDS
            try:
                due = self._jobs.next_due([kind for kind in lane if kind in self.handlers]) if self._only_if() else None
                if due is not None and due > clock.now():
                    if (wait := (due - clock.now()) / clock.SECOND) < DELAYS["embed"]:
                        time.sleep(max(wait, 0))  # not woken by each write of a burst
                        continue
                elif due is not None and self._run_next(lane, clock.now()):
                    continue
                if lane is _LANES[0] and time.monotonic() > chores_at:
                    chores_at = time.monotonic() + self._chore_seconds
                    self._jobs.release_abandoned()
                    self._chores()
            except (LangGraphMemoryError, OSError) as error:
                if not self._stopping:
                    logger.warning("Background work is held up: %s", error)
            wake.wait(min(wait, _POLL_SECONDS))
            wake.clear()

    def _run_next(self, kinds: Collection[JobKind], due_by: int, space_ids: Collection[int] | None = None) -> bool:
        ready = [kind for kind in kinds if kind in self.handlers and self.handlers[kind].ready()]
        if not ready or (job := self._jobs.claim(ready, due_by, space_ids)) is None:
            return False
        try:
            # An empty context keeps a model call out of the stream of whichever graph run is flushing.
            more = contextvars.Context().run(self.handlers[job.kind].run, job)
        except BaseException as error:
            if not isinstance(error, Exception):
                self._jobs.finish(job, more=True)
                raise
            known = isinstance(error, LangGraphMemoryError)
            if not self._stopping:
                logger.warning("A background %s job failed: %s", job.kind, error if known else type(error).__name__)
            self._settle(lambda: self._jobs.fail(job, error))  # noqa: F821
        else:
            self._settle(lambda: self._jobs.finish(job, more=more))
        return True

    def _settle(self, write: Callable[[], None]) -> None:
        """Record how a job ended. If the ledger is away for long, the job's lease runs out instead."""
        for _ in range(10):
            try:
                return write()
            except StorageError:
                if self._stopping:
                    break
                time.sleep(_POLL_SECONDS)
        return write()

    def drain(
        self,
        kinds: Collection[JobKind],
        deadline: float,
        space_ids: Collection[int] | None = None,
        *,
        join_in: bool = True,
    ) -> bool:
        """Finish the work that is due, whoever runs it. `False` if `time.monotonic()` passed the deadline first."""
        self._jobs.release_abandoned()
        space_ids = None if space_ids is None else sorted(space_ids)[-_MOST_SPACES:]
        for kind in (kind for kind in DELAYS if kind in kinds and kind in self.handlers):
            for _ in range(2):  # a run that was under way may have missed the newest rows
                self._jobs.hasten([kind], space_ids)
                due_by = clock.now()
                for _, wake in self._threads.values():
                    wake.set()
                while self._jobs.any_due([kind], due_by, space_ids):
                    if time.monotonic() > deadline:
                        return False
                    if not (join_in and self._run_next([kind], due_by, space_ids)):
                        time.sleep(0.005)
                        self._jobs.release_abandoned()
        return True
