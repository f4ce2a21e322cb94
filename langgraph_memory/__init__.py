"""Long-term memory for LangGraph agents: three nodes, a checkpointer and a Chroma-backed store."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from langgraph_memory.errors import (
    AccessError,
    EmbedderMismatchError,
    FormatVersionError,
    LangGraphMemoryError,
    LimitError,
    MissingExtraError,
    MissingUserError,
    ModelError,
    NotFoundError,
    OperationError,
    StorageError,
    UsageError,
)

if TYPE_CHECKING:
    from langgraph_memory.graph.state import MemoryContext, MemoryState, StudioState
    from langgraph_memory.handles import Handle
    from langgraph_memory.interchange.report import ImportReport, Problem
    from langgraph_memory.memory import Memory
    from langgraph_memory.records import Event, Failure, Record
    from langgraph_memory.scopes import Scope
    from langgraph_memory.settings import Settings
    from langgraph_memory.status import Status
    from langgraph_memory.store import ChromaStore

__all__ = [
    "AccessError",
    "ChromaStore",
    "EmbedderMismatchError",
    "Event",
    "Failure",
    "FormatVersionError",
    "Handle",
    "ImportReport",
    "LangGraphMemoryError",
    "LimitError",
    "Memory",
    "MemoryContext",
    "MemoryState",
    "MissingExtraError",
    "MissingUserError",
    "ModelError",
    "NotFoundError",
    "OperationError",
    "Problem",
    "Record",
    "Scope",
    "Settings",
    "Status",
    "StorageError",
    "StudioState",
    "UsageError",
]

# These load on first use, so that the command's --help need not wait for LangGraph.
_HOMES = {
    "ChromaStore": "store",
    "Event": "records",
    "Failure": "records",
    "Handle": "handles",
    "ImportReport": "interchange.report",
    "Memory": "memory",
    "MemoryContext": "graph.state",
    "MemoryState": "graph.state",
    "Problem": "interchange.report",
    "Record": "records",
    "Scope": "scopes",
    "Settings": "settings",
    "Status": "status",
    "StudioState": "graph.state",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
