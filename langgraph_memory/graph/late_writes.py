"""Deletes what a run has written to an app's checkpointer after its thread was erased.

A node cannot do that. LangGraph saves in the background, and goes on saving after the last node has returned or
raised. Only the callback for the end of the run comes after every write, however the run ends.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from langchain_core.callbacks import AsyncCallbackHandler, AsyncRunManager, BaseCallbackHandler

from langgraph_memory.forgetting.savers import Saver
from langgraph_memory.storage.threads import Threads
from langgraph_memory.support import private_apis
from langgraph_memory.support.private_apis import GraphRun
from langgraph_memory.support.twins import in_thread


class LateWrites:
    """Watches the runs on an app's checkpointers."""

    def __init__(self, threads: Threads, delete_written_back: Callable[[str, Saver], None]) -> None:
        self._threads = threads
        self._delete_written_back = delete_written_back
        self._watched: WeakSet[GraphRun] = WeakSet()

    def watch(self, run: GraphRun, saver: Saver, thread_id: str, erased_at: int | None) -> None:
        """When the run ends, delete its thread from `saver` if the thread's last erasure is not `erased_at`."""

        def delete_if_erased() -> None:
            thread = self._threads.find(thread_id)
            if thread and thread.state.erased_at != erased_at:
                self._delete_written_back(thread_id, saver)

        if run not in self._watched:
            self._watched.add(run)
            _call_at_end(run, delete_if_erased)


def _call_at_end(run: GraphRun, action: Callable[[], None]) -> None:
    """The callback is this run's alone: neither its nodes nor the caller's config get it."""
    manager = private_apis.callbacks_of_run(run)
    handler = _AtAsyncEnd(action) if isinstance(manager, AsyncRunManager) else _AtEnd(action)
    manager.handlers = [*manager.handlers, handler]


class _AtEnd(BaseCallbackHandler):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_chain_end(self, *_: Any, **__: Any) -> None:
        self._action()

    on_chain_error = on_chain_end


class _AtAsyncEnd(AsyncCallbackHandler):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    async def on_chain_end(self, *_: Any, **__: Any) -> None:
        await in_thread(self._action)

    on_chain_error = on_chain_end
