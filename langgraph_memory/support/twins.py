"""Makes the async version of a blocking method, so that each piece of logic is written once.

The methods run on threads of the package's own, which leaves the event loop's default executor to the app. There are
enough for hundreds of calls to wait for a model at once, and a turnstile lets only a few of them compute.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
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


class _Threads(forks.ForkAware):
    """An executor that is made on first use, and again in a forked child, which has none of its threads."""

    def __init__(self) -> None:
        self._executor: ThreadPoolExecutor | None = None

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._executor = None

    def executor(self) -> ThreadPoolExecutor:
        if self._executor is None:
            forks.watch(self)
            forks.watch(turnstile)
            self._executor = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="langgraph-memory-call")
        return self._executor


_threads = _Threads()


async def in_thread(method: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Like `asyncio.to_thread`, on the package's own threads."""
    loop = asyncio.get_running_loop()

    def call() -> R:
        calling_loop.set(loop)  # The thread has a copy of the context, so the caller's is not changed.
        with turnstile.inside():
            return method(*args, **kwargs)

    return await loop.run_in_executor(_threads.executor(), copy_context().run, call)


def twin(method: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Return an async version of `method`. It runs the method in a thread, so that the event loop stays free."""

    @wraps(method)
    async def run(*args: P.args, **kwargs: P.kwargs) -> R:
        return await in_thread(method, *args, **kwargs)

    run.__name__ = f"a{method.__name__}"
    return run
