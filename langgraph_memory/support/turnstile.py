"""Keeps a crowd of threads from starving an event loop of the GIL.

The loop gives that lock up at every system call, and then queues for it with each thread that has work to do. So a
hundred busy threads stall it for seconds, and finish no sooner than two would.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from langgraph_memory.support.forks import ForkAware

_PLACES = 2
_CHECK_SECONDS = 0.003
"""How often the first thread in the queue checks whether those inside are still computing."""
_IDLE_SHARE = 0.25
"""A process that used less than this share of a core is waiting, as it does for a database."""
_LONGEST_STAY_SECONDS = 0.2


class CpuUsage:
    """How much the whole process has computed since this was made."""

    def __init__(self) -> None:
        self._began, self._used = time.monotonic(), time.process_time()

    def is_idle(self) -> bool:
        return time.process_time() - self._used < _IDLE_SHARE * (time.monotonic() - self._began)


class Turnstile(ForkAware):
    """Lets a few threads at a time compute, in the order of their arrival.

    It is no lock. A thread that blocks inside, or stays long, loses its place and goes on, so nothing can deadlock.
    """

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._queue = threading.Lock()
        self._has_room = threading.Condition(threading.Lock())
        self._entered_at: dict[int, float] = {}
        """For each thread that has a place, when it got that, oldest first."""

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._reset()

    @contextmanager
    def inside(self) -> Iterator[None]:
        self._enter()
        try:
            yield
        finally:
            self._leave()

    @contextmanager
    def stepping_out(self) -> Iterator[None]:
        """Give up this thread's place, if it has one, for a long wait, and queue for another afterwards."""
        had_place = threading.get_ident() in self._entered_at and self._leave()
        try:
            yield
        finally:
            if had_place:
                self._enter()

    def _enter(self) -> None:
        with self._queue, self._has_room:
            while len(self._entered_at) >= _PLACES:
                usage = CpuUsage()
                if not self._has_room.wait(_CHECK_SECONDS) and self._entered_at:
                    oldest, entered_at = next(iter(self._entered_at.items()))
                    if usage.is_idle() or time.monotonic() - entered_at > _LONGEST_STAY_SECONDS:
                        del self._entered_at[oldest]
            self._entered_at[threading.get_ident()] = time.monotonic()

    def _leave(self) -> bool:
        """Return whether the thread still had its place."""
        with self._has_room:
            self._has_room.notify()
            return self._entered_at.pop(threading.get_ident(), None) is not None


turnstile = Turnstile()
