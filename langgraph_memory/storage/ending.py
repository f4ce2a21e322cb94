"""Lets go of a store once: at `close`, when it is garbage, or at exit."""

import atexit
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, cast

from langgraph_memory.errors import LangGraphMemoryError
from langgraph_memory.storage.worker import Worker

_GRACE_SECONDS = 3.0

_unended: set["Ending"] = set()


class Ending:
    """It must not refer to the engine, or the engine would never be garbage."""

    def __init__(self, worker: Worker, resources: ExitStack) -> None:
        self._worker, self._resources = worker, resources
        self._once = threading.Lock()
        _unended.add(self)
        _watch_exit()

    @property
    def done(self) -> bool:
        return self not in _unended

    def run(self) -> None:
        with self._once:
            if not self.done:
                _unended.discard(self)
                with self._resources, suppress(LangGraphMemoryError):
                    self._worker.stop()

    def wind_down(self) -> None:
        """The last turns get a moment to be embedded; the rest stays queued."""
        worker = self._worker
        with suppress(LangGraphMemoryError):
            if worker.touched and "embed" in worker.background and worker.handlers["embed"].ready():
                worker.drain(["embed"], _GRACE_SECONDS, worker.touched)

    def abandon(self) -> None:
        """The garbage collector may have interrupted a thread that holds one of the locks which ending needs."""

        def end() -> None:
            self.wind_down()
            self.run()

        if not self.done:
            threading.Thread(target=end, name="memory-close", daemon=True).start()


def _for_each(step: Callable[[Ending], None]) -> None:
    for ending in list(_unended):
        step(ending)


# Registered on import, so that an app's own exit hooks run first and can still write.
atexit.register(_for_each, Ending.run)


@cache
def _watch_exit() -> None:
    with suppress(RuntimeError):  # the main thread has ended already
        # As `concurrent.futures` does. By the time of `atexit`, a local model has stopped and no thread may start.
        cast(Any, threading)._register_atexit(_for_each, Ending.wind_down)
