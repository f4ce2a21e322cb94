"""Replaces one message in a graph's state, whatever reducer its `messages` key has."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel, DeltaChannel
from langgraph.types import Overwrite

from langgraph_memory.errors import UsageError

_PROBES = [HumanMessage("", id="first"), HumanMessage("", id="second")]


def replacing(messages: Sequence[BaseMessage], old: BaseMessage, new: BaseMessage, config: RunnableConfig) -> Any:
    """The update for `messages`. Outside a graph, it is the whole list."""
    channel = _channel(config)
    if isinstance(channel, DeltaChannel):
        return [new]
    whole = [new if message is old else message for message in messages]
    if channel is None:
        return whole
    probe = channel.from_checkpoint(list(_PROBES))
    probe.update([_PROBES[1:]])
    if (kept := len(probe.get())) < len(_PROBES):
        raise UsageError(
            "The state's `messages` has no reducer, so each node would replace the conversation. "
            "Base the state on MemoryState, or declare `messages: Annotated[list, add_messages]`."
        )
    return [new] if kept == len(_PROBES) else Overwrite(whole)  # `operator.add` can only append


def _channel(config: RunnableConfig) -> BaseChannel[Any, Any, Any] | None:
    """LangGraph tells a node nothing of its channels, but the function by which it reads them holds them."""
    bound = getattr(config.get("configurable", {}).get("__pregel_read"), "args", ())
    return next((each["messages"] for each in bound if isinstance(each, Mapping) and "messages" in each), None)
