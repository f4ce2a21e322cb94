"""Long-term memory for LangGraph agents: three nodes, a checkpointer and a Chroma-backed store."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from langgraph_memory.errors import (
    AccessError,
    ConflictError,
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
    from langgraph_memory.handle import Handle
    from langgraph_memory.memory import Memory
    from langgraph_memory.records import (
        Change,
        Conversation,
        Erasure,
        Event,
        Failure,
        Preview,
        ProfileValue,
        Recall,
        RecalledMemory,
        Record,
        Rerun,
        Status,
        Usage,
    )
    from langgraph_memory.scopes import Scope
    from langgraph_memory.settings import Settings
    from langgraph_memory.store import ChromaStore
    from langgraph_memory.transfer.report import ImportReport, Problem

__all__ = [
    "AccessError",
    "Change",
    "ChromaStore",
    "ConflictError",
    "Conversation",
    "EmbedderMismatchError",
    "Erasure",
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
    "Preview",
    "Problem",
    "ProfileValue",
    "Recall",
    "RecalledMemory",
    "Record",
    "Rerun",
    "Scope",
    "Settings",
    "Status",
    "StorageError",
    "StudioState",
    "Usage",
    "UsageError",
]

# These load on first use, so that the command's --help need not wait for LangGraph.
_HOMES = {
    "Change": "records",
    "ChromaStore": "store",
    "Conversation": "records",
    "Erasure": "records",
    "Event": "records",
    "Failure": "records",
    "Handle": "handle",
    "ImportReport": "transfer.report",
    "Memory": "memory",
    "MemoryContext": "graph.state",
    "MemoryState": "graph.state",
    "Preview": "records",
    "Problem": "transfer.report",
    "ProfileValue": "records",
    "Recall": "records",
    "RecalledMemory": "records",
    "Record": "records",
    "Rerun": "records",
    "Scope": "scopes",
    "Settings": "settings",
    "Status": "records",
    "StudioState": "graph.state",
    "Usage": "records",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
