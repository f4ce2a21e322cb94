"""Runs calls on daemon threads: to bound the wait for a service that may never answer, or to use several cores."""

from collections.abc import Callable, Sequence
from contextvars import Context
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar, cast

from langgraph_memory.support.forks import ForkAware, watch
from langgraph_memory.support.turnstile import turnstile

T = TypeVar("T")


def in_parallel(work: Callable[[T], None], items: Sequence[T], threads: int) -> None:
    """Do the work on every item, on the calling thread and on further ones, up to `threads` in all."""
    remaining = iter(items)

    def work_through() -> None:
        for item in remaining:
            work(item)

    tasks = [_Task(work_through) for _ in range(min(threads, len(items)) - 1)]
    for task in tasks:
        _pool.submit(task)
    work_through()
    for task in tasks:
        task.finished.get()
        if task.error is not None:
            raise task.error


def within(seconds: float, call: Callable[[], T]) -> T:
    """Return `call()`, or abandon it after `seconds` and raise `TimeoutError`.

    The call sees none of the caller's context variables, so a run's callbacks and stream do not notice it.
    """
    task = _Task(call)
    _pool.submit(task)
    try:
        with turnstile.stepping_out():
            task.finished.get(timeout=seconds)
    except Empty:
        raise TimeoutError(f"No answer within {seconds:g} seconds.") from None
    if task.error is not None:
        raise task.error
    return cast("T", task.result)


@dataclass
class _Task:
    """One call that is handed to another thread, and its outcome."""

    call: Callable[[], Any]
    result: Any = None
    error: BaseException | None = None
    finished: SimpleQueue[None] = field(default_factory=SimpleQueue)


class _DaemonPool(ForkAware):
    """Runs each task at once on a daemon thread, and reuses the threads that are idle.

    `ThreadPoolExecutor` would not do: it joins its threads at exit, so one hung call would keep the process alive.
    """

    def __init__(self) -> None:
        self._idle_inboxes: list[SimpleQueue[_Task]] = []

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._idle_inboxes = []

    def submit(self, task: _Task) -> None:
        try:
            inbox = self._idle_inboxes.pop()
        except IndexError:
            watch(self)
            inbox = SimpleQueue()
            Thread(target=self._serve, args=(inbox,), name="langgraph-memory-model", daemon=True).start()
        inbox.put(task)

    def _serve(self, inbox: SimpleQueue[_Task]) -> None:
        while True:
            task = inbox.get()
            try:
                task.result = Context().run(task.call)
            except BaseException as error:
                task.error = error
            # The thread is marked idle before the caller wakes, so that the caller's next task reuses it.
            self._idle_inboxes.append(inbox)
            task.finished.put(None)
            del task  # An idle thread must not keep the task's text or model alive.


_pool = _DaemonPool()
