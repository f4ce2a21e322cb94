"""Starts, flushes and closes an open store. A store that is never closed shuts down as garbage, or at exit."""

import atexit
import math
import threading
import time
import weakref
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import cache

from langgraph_memory.errors import LangGraphMemoryError, OperationError
from langgraph_memory.records import Failure
from langgraph_memory.storage import indexer
from langgraph_memory.storage.index import VectorIndex
from langgraph_memory.storage.jobs import DELAYS, WHOLE_STORE, JobKind, JobQueue
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.worker import Worker
from langgraph_memory.support.private_apis import run_before_threads_are_joined

_LAST_EMBEDDING_SECONDS = 3.0
"""How long a store that was not closed waits for the vectors of its last messages."""


class Lifetime:
    """Keeps a store open. The store shuts down at `close`, when this object becomes garbage, or at exit.

    Each public object holds it for as long as it needs the store. The worker and the resources must not refer to it,
    even indirectly, or it would never become garbage.

    Args:
        ledger: The store's ledger.
        index: The store's vector index.
        worker: The worker that runs the ledger's jobs. It is stopped before the resources are closed.
        resources: Everything to close at the end, the ledger and the index included.
        background: Whether this process runs jobs as they fall due, or only during a flush.
        sweep: Deletes what has expired. Each flush begins with it.
        embedder_problem: Returns why this process cannot embed, or `None` if it can.
    """

    def __init__(
        self,
        ledger: Ledger,
        index: VectorIndex,
        worker: Worker,
        resources: ExitStack,
        *,
        background: bool,
        sweep: Callable[[], object],
        embedder_problem: Callable[[], str | None],
    ) -> None:
        self._ledger = ledger
        self._jobs = ledger.jobs
        self._chroma = index.session
        self._worker = worker
        self._background = background
        self._sweep = sweep
        self._embedder_problem = embedder_problem
        self._shutdown = _Shutdown(ledger.jobs, worker, resources)
        finalizer = weakref.finalize(self, self._shutdown.run_in_new_thread)
        finalizer.atexit = False  # This module has its own exit hooks.

    def start(self) -> None:
        """Start the background threads."""
        folder = self._chroma.folder
        if self._background:
            self._worker.start(DELAYS)
        elif folder:
            # Only one process can have the embedded Chroma, so that process indexes for all, whatever its settings.
            self._worker.start(["index"], only_if=lambda: folder.held)

    def flush(self, timeout: float | None = None) -> list[Failure]:
        """Wait for the work that any process has queued, and return what has failed or could not be waited for."""
        self._jobs.mark_used()
        self._sweep()
        if self._chroma.check_for_damage():
            with self._ledger.write() as transaction:
                transaction.enqueue("index", WHOLE_STORE, at_once=True)
        unfinished = self._drain(self._runnable_kinds(), timeout)
        problem = self._embedder_problem()
        if problem is not None and "embed" in self._jobs.pending():
            unfinished.append(Failure("embed", "", problem, 0, False))
        return [*self._jobs.failures(), *unfinished]

    def close(self, timeout: float = 60.0) -> list[Failure]:
        """Wait at most `timeout` seconds for the work that this process queued, then close everything."""
        if self._shutdown.done:
            return []
        space_ids = self._jobs.queued_spaces
        try:
            unfinished = self._drain(self._kinds_to_finish_at_close(), timeout, space_ids) if space_ids else []
            return [*self._jobs.failures(), *unfinished]
        finally:
            space_ids.clear()
            self._shutdown.run()

    def _runnable_kinds(self) -> set[JobKind]:
        kinds = set(DELAYS)
        if self._embedder_problem() is not None:
            kinds.remove("embed")
        return kinds

    def _kinds_to_finish_at_close(self) -> set[JobKind]:
        kinds = self._runnable_kinds() if self._background else set()
        kinds.discard("derive")  # It reads the whole store after an upgrade, and goes on at the next opening.
        if not self._chroma.connected:
            # Chroma takes a second to load, which a short program should not have to spend on its way out.
            kinds.discard("index")
        if WHOLE_STORE in self._jobs.queued_spaces:
            # An erasure queues work for the whole store, and must be complete when `close` returns.
            kinds.update(("index", "purge"))
        return kinds

    def _drain(
        self, kinds: set[JobKind], timeout: float | None, space_ids: Collection[int] | None = None
    ) -> list[Failure]:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)

        def seconds_left() -> float:
            return deadline - time.monotonic()

        folder = self._chroma.folder
        ledger_file = self._ledger.db.file
        if "index" in kinds and ledger_file and folder and folder.unusable_after_fork:
            # This process cannot index. If no other process has the folder, a new interpreter does it. The other
            # kinds go first because they queue index jobs.
            self._worker.drain(kinds - {"index"}, seconds_left(), space_ids)
            if "index" in self._jobs.pending() and folder.is_free():
                indexer.fill_in_new_process(ledger_file, folder, None if timeout is None else seconds_left())
        return self._worker.drain(kinds, seconds_left(), space_ids)


class _Shutdown:
    """Stops the worker and closes the resources, once. It is apart from `Lifetime` so that it can outlive it."""

    def __init__(self, jobs: JobQueue, worker: Worker, resources: ExitStack) -> None:
        self._jobs = jobs
        self._worker = worker
        self._resources = resources
        self._lock = threading.Lock()
        _pending_shutdowns.add(self)
        _register_embedding_at_exit()

    @property
    def done(self) -> bool:
        return self not in _pending_shutdowns

    def run(self) -> None:
        with self._lock:
            if self.done:
                return
            _pending_shutdowns.discard(self)
            # The resources are closed even if the database is down and the worker cannot release its jobs.
            with self._resources, suppress(LangGraphMemoryError):
                self._worker.stop()

    def embed_last_messages(self) -> None:
        """Give this process's last messages a moment to get their vectors. All other work stays queued."""
        space_ids = self._jobs.queued_spaces
        with suppress(LangGraphMemoryError):
            if space_ids and self._worker.runs_in_background("embed"):
                self._worker.drain(["embed"], _LAST_EMBEDDING_SECONDS, space_ids)

    def run_in_new_thread(self) -> None:
        """Shut down for the garbage collector, which may have interrupted a thread that holds a lock we need."""

        def shut_down() -> None:
            self.embed_last_messages()
            self.run()

        if not self.done:
            threading.Thread(target=shut_down, name="memory-close", daemon=True).start()


_pending_shutdowns: set[_Shutdown] = set()


def _embed_at_exit() -> None:
    for shutdown in list(_pending_shutdowns):
        shutdown.embed_last_messages()


@cache
def _register_embedding_at_exit() -> None:
    """An `atexit` hook would be too late: by then a local model has stopped, and no thread may start."""
    try:
        run_before_threads_are_joined(_embed_at_exit)
    except OperationError:  # This is a RuntimeError too, but means that Python's private name has moved.
        raise
    except RuntimeError:  # The program is already ending, so the moment for the hook has passed.
        pass


# Exit hooks run last to first. This one is registered on import, so that an app's own hooks can still use the store.
@atexit.register
def _shut_down_at_exit() -> None:
    for shutdown in list(_pending_shutdowns):
        shutdown.run()
