"""Makes the async version of a blocking method, so that each piece of logic is written once.

The methods run on threads of the package's own, which leaves the event loop's default executor to the app. There are
enough for hundreds of calls to wait for a model at once, and a turnstile lets only a few of them compute.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from langgraph_memory.support import forks
from langgraph_memory.support.turnstile import turnstile

P = ParamSpec("P")
R = TypeVar("R")

_MOST_THREADS = 1024

calling_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("calling_loop", default=None)
"""Inside a blocking method that was called through its twin, the event loop that is waiting for it."""


class _Calls(forks.ForkAware):
    """Runs calls in the order of their arrival. Only the first that waits for the turnstile is given a thread.

    Starting a thread blocks the starter until the new one has had the GIL. So that a crowd's threads are not all
    started by the event loop, each call that gets in finds a thread for the next.
    """

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._executor: ThreadPoolExecutor | None = None
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._reset()

    def submit(self, call: Callable[[], R]) -> Future[R]:
        future: Future[R] = Future()
        with self._lock:
            self._waiting.append((call, future))
            is_first = len(self._waiting) == 1
        if is_first:
            self._find_thread()
        return future

    def _find_thread(self) -> None:
        if self._executor is None:
            forks.watch(self)
            forks.watch(turnstile)
            self._executor = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="langgraph-memory-call")
        try:
            self._executor.submit(self._run_first)
        except RuntimeError as error:  # The program is ending, or may have no more threads.
            with self._lock:
                refused, self._waiting = self._waiting, deque()
            for _, future in refused:
                if future.set_running_or_notify_cancel():
                    future.set_exception(error)

    def _run_first(self) -> None:
        with turnstile.inside():
            with self._lock:
                call, future = self._waiting.popleft()
                has_next = bool(self._waiting)
            if has_next:
                self._find_thread()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)


_calls = _Calls()


async def in_thread(method: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Like `asyncio.to_thread`, on the package's own threads."""
    context = copy_context()
    context.run(calling_loop.set, asyncio.get_running_loop())
    return await asyncio.wrap_future(_calls.submit(lambda: context.run(method, *args, **kwargs)))


def twin(method: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Return an async version of `method`. It runs the method in a thread, so that the event loop stays free."""

    @wraps(method)
    async def run(*args: P.args, **kwargs: P.kwargs) -> R:
        return await in_thread(method, *args, **kwargs)

    run.__name__ = f"a{method.__name__}"
    return run
