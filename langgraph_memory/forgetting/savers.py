"""Deletes the transcripts that are kept outside the store: in an app's own checkpointer, or in a LangGraph server."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from langgraph_memory.storage.threads import SERVER, saver_name
from langgraph_memory.support import private_apis
from langgraph_memory.support.loops import call_saver, wait_for

logger = logging.getLogger(__name__)

Saver = BaseCheckpointSaver[Any]
SeenSavers = WeakValueDictionary[int, Saver]
"""The app's checkpointers that runs in this process have used, by `id()`. Being here does not keep one alive."""


def delete_elsewhere(seen: SeenSavers, thread_id: str) -> set[str]:
    """Delete a thread wherever this process can reach it, and return the names of the savers that it has left."""
    attempts: list[tuple[str, Callable[[], bool]]] = [
        (saver_name(saver), partial(_delete_from_saver, saver, thread_id)) for saver in list(seen.values())
    ]
    if private_apis.server_loop():
        attempts.append((SERVER, partial(_delete_from_server, thread_id)))
    cleared, failed = set(), set()
    for name, delete in attempts:
        try:
            if delete():
                cleared.add(name)
        except Exception as error:  # A saver may fail in any way, and the caller is told which threads are left.
            logger.warning("%s could not delete thread %r: %s", name, thread_id, type(error).__name__)
            failed.add(name)
    return cleared - failed


def delete_thread(saver: Saver, thread_id: str) -> None:
    call_saver(saver, partial(saver.delete_thread, thread_id), partial(saver.adelete_thread, thread_id))


def _delete_from_saver(saver: Saver, thread_id: str) -> bool:
    """Returns whether the saver had the thread. If not, the thread may be in another saver of the same class."""
    config: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
    found = call_saver(saver, partial(saver.get_tuple, config), partial(saver.aget_tuple, config))
    if found:
        delete_thread(saver, thread_id)
    return found is not None


def _delete_from_server(thread_id: str) -> bool:
    """The server deletes the thread's latest values, its runs and its checkpoints, in whichever saver it has."""
    from langgraph_sdk import get_client
    from langgraph_sdk.errors import NotFoundError, UnprocessableEntityError

    async def delete() -> None:
        async with get_client(api_key=None) as client:  # With no URL, the client calls the server in this process.
            with suppress(NotFoundError, UnprocessableEntityError):  # The server has no thread with such an id.
                await client.threads.delete(thread_id)

    wait_for(delete, private_apis.server_loop())
    return True
