"""One run of the graph in the background, which can be watched and stopped."""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from langchain_core import exceptions
from langchain_core.messages import AIMessageChunk, BaseMessage
from langgraph.types import StreamMode

from examples.assistant.notebook import Notebook
from langgraph_memory import LangGraphMemoryError

logger = logging.getLogger(__name__)

SENTENCES: list[tuple[Any, str]] = [
    ((TimeoutError, asyncio.TimeoutError, exceptions.ModelTimeoutError), "The model did not answer in time."),
    ((ConnectionError, exceptions.ModelConnectionError), "The model cannot be reached. Check the network."),
    (exceptions.ModelRateLimitError, "The model's rate limit or quota is used up. Try again later."),
    (
        (exceptions.ModelAuthenticationError, exceptions.ModelPermissionDeniedError),
        "The model's provider refused the API key.",
    ),
    (exceptions.ModelNotFoundError, "The provider has no model of this name."),
    (exceptions.ModelInvalidRequestError, "The provider refused the request. Check the API key and the model's name."),
    (exceptions.ModelAPIError, "The model's service has a problem. Try again later."),
]
"""An agent passes its model's errors on as they are, and their own messages are not meant for users."""


def explain(error: Exception) -> str:
    """A plain sentence on why there is no reply."""
    if isinstance(error, LangGraphMemoryError):  # Such as a reply that was blocked or cut off.
        return str(error)
    fitting = (sentence for classes, sentence in SENTENCES if isinstance(error, classes))
    return next(fitting, "The reply failed. The server's terminal says why.")


def classes_of(error: Exception | None) -> list[str]:
    """The library's classes that an error belongs to. The page has a Japanese sentence for each."""
    return [each.__name__ for each in type(error).__mro__ if issubclass(each, LangGraphMemoryError)]


@dataclass(frozen=True)
class RunSnapshot:
    """A run at one moment. The run goes on while a turn is being described, so the description reads only this."""

    turn_id: str
    messages: list[BaseMessage]
    draft: str
    is_active: bool
    was_stopped: bool
    failure: Exception | None


class Run:
    """Reads a graph's stream to its end, and keeps the turn as far as it has got."""

    STREAM_MODES: tuple[StreamMode, ...] = ("values", "messages", "custom")

    def __init__(self, stream: AsyncIterator[Any], notebook: Notebook, thread_id: str, turn_id: str) -> None:
        self.turn_id = turn_id
        self.messages: list[BaseMessage] = []
        """The thread's messages after the last step that has ended."""
        self.draft = ""
        """What the model has written since."""
        self.failure: Exception | None = None
        self.was_stopped = False
        self.begun: asyncio.Future[None] = asyncio.Future()
        """Is done once the thread has the user's message. It raises if the run fails before that."""
        self._notebook = notebook
        self._thread_id = thread_id
        self._task = asyncio.create_task(self._read(stream))

    @property
    def is_active(self) -> bool:
        return not self._task.done()

    def snapshot(self) -> RunSnapshot:
        return RunSnapshot(self.turn_id, self.messages, self.draft, self.is_active, self.was_stopped, self.failure)

    async def ends_within(self, seconds: float | None) -> bool:
        await asyncio.wait([self._task], timeout=seconds)
        return self._task.done()

    async def stop(self) -> None:
        if self.is_active and not self.was_stopped:  # A second cancellation would interrupt the saving of the turn.
            self.was_stopped = True
            self._task.cancel()
        await self.ends_within(None)

    async def _read(self, stream: AsyncIterator[Any]) -> None:
        began_at = datetime.now(timezone.utc)
        try:
            await self._notebook.note_use(self._thread_id)
            async for part in stream:
                await self._take(part["type"], part["data"])
        except asyncio.CancelledError:
            await self._notebook.note_unanswered(self._thread_id, self.turn_id, began_at)
            raise
        except Exception as error:
            if not self.begun.done():
                self.begun.set_exception(error)
                return
            logger.warning("A reply failed with %s: %s", type(error).__name__, error)
            self.failure = error
            await self._notebook.note_unanswered(self._thread_id, self.turn_id, began_at)

    async def _take(self, mode: StreamMode, data: Any) -> None:
        if mode == "values":
            self.messages, self.draft = data["messages"], ""
            if not self.begun.done():
                self.begun.set_result(None)
        elif mode == "messages" and isinstance(data[0], AIMessageChunk):
            self.draft += data[0].text
        elif mode == "custom":
            await self._notebook.note_event(self._thread_id, self.turn_id, data["langgraph_memory"])
