"""The lock for a cache that the whole process shares."""

import threading

from langgraph_memory.support import forks


class CacheLock(forks.ForkAware):
    """A fork waits for it, so a child gets a whole cache and a free lock. Take no other lock while holding it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        forks.watch(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork(self, *, child: bool) -> None:
        self._lock.release()
