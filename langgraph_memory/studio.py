"""What a `langgraph.json` points at: the chat graph, the store and the checkpointer, all of one `Memory`.

For example:

    {"dependencies": ["."],
     "graphs": {"chat": "langgraph_memory.studio:chat"},
     "store": {"path": "langgraph_memory.studio.store"},
     "checkpointer": {"path": "langgraph_memory.studio.checkpointer"}}
"""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from langgraph.graph.state import CompiledStateGraph

from langgraph_memory.graph.checkpointer import Checkpointer
from langgraph_memory.memory import Memory
from langgraph_memory.store import ChromaStore
from langgraph_memory.support.twins import in_thread

_SHUTDOWN_FLUSH_SECONDS = 5.0
_opening = threading.Lock()


@cache
def _open() -> Memory:
    return Memory()


def shared_memory() -> Memory:
    """Return the server's one `Memory`. It opens on first use, with the `LANGGRAPH_MEMORY_*` variables as settings."""
    with _opening:  # `cache` alone would let two threads each open one.
        return _open()


@cache
def _chat() -> CompiledStateGraph[Any, Any, Any, Any]:
    return shared_memory().builder().compile(name="chat")


async def chat() -> CompiledStateGraph[Any, Any, Any, Any]:
    """Return the graph of the three nodes. The server adds the store and the checkpointer."""
    return await in_thread(_chat)


@asynccontextmanager
async def store() -> AsyncIterator[ChromaStore]:
    """Yield the store. When the server stops, background work gets a few seconds, and the rest stays queued."""
    memory = await in_thread(shared_memory)
    try:
        yield memory.store
    finally:
        await memory.aflush(_SHUTDOWN_FLUSH_SECONDS)


@asynccontextmanager
async def checkpointer() -> AsyncIterator[Checkpointer]:
    """Yield the checkpointer, which refuses another user's thread."""
    memory = await in_thread(shared_memory)
    yield memory.checkpointer
