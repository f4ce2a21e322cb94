"""The threads of any LangGraph checkpointer: the `messages` of each thread's latest state."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import is_generated, is_ours, role_of, text_of
from langgraph_memory.support import clock
from langgraph_memory.transfer.entries import (
    Entry,
    Located,
    Owner,
    Stream,
    convert,
    message_entries,
    named_owner,
    owner_of,
)
from langgraph_memory.transfer.options import Options

_CHANNEL = "messages"


class _DatedMessage(NamedTuple):
    """A message with the time of the checkpoint in which it first appeared."""

    message: BaseMessage
    at: int


_Transcript = dict[object, _DatedMessage]
"""The messages of a thread by id, in their order."""


def read(saver: BaseCheckpointSaver[Any], options: Options) -> Stream[Entry]:
    threads = (Located(f"thread {thread_id}", thread_id) for thread_id in _thread_ids(saver, options))
    return convert(threads, lambda thread_id: _read_thread(saver, thread_id, options))


def _thread_ids(saver: BaseCheckpointSaver[Any], options: Options) -> Collection[str]:
    if options.threads is None:
        return sorted({str(saved.config["configurable"]["thread_id"]) for saved in saver.list(None)})
    return [options.threads] if isinstance(options.threads, str) else options.threads


def _read_thread(saver: BaseCheckpointSaver[Any], thread_id: str, options: Options) -> Iterator[Entry]:
    transcript: _Transcript = {}
    owners = set()
    for saved in _checkpoints(saver, thread_id):
        metadata: dict[str, Any] = dict(saved.metadata)
        named = named_owner(metadata, options.columns)
        if user_id := metadata.get("langgraph_auth_user_id") or named.user_id:
            owners.add(owner_of(user_id=user_id, tenant_id=named.tenant_id))
        transcript = _transcript_after(saved, transcript)
    if len(owners) > 1:
        raise UsageError(f"{len(owners)} users wrote in it, so it is no one user's memory.")
    owner = owners.pop() if owners else Owner()
    for message_id, (message, at) in transcript.items():
        if not (is_ours(message) or is_generated(message)):
            text = text_of(message.content)
            yield from message_entries(
                owner, thread_id, message_id, role_of(message), text, name=message.name, created=at, updated=at
            )


def _checkpoints(saver: BaseCheckpointSaver[Any], thread_id: str) -> Iterator[CheckpointTuple]:
    """Yield the checkpoints that lead to a thread's latest one, oldest first. Abandoned branches are left out."""
    configs: list[RunnableConfig] = []
    config: RunnableConfig | None = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
    while config:
        saved = saver.get_tuple(config)
        if saved is None:
            break
        configs.append(saved.config)
        config = saved.parent_config
    if not configs:
        raise UsageError("The checkpointer has no such thread.")
    # Each checkpoint may hold the whole conversation, so they are loaded again one at a time instead of being kept.
    for config in reversed(configs):
        saved = saver.get_tuple(config)
        if saved is not None:
            yield saved


def _transcript_after(saved: CheckpointTuple, before: _Transcript) -> _Transcript:
    """Apply one checkpoint to the messages that came before it."""
    at = clock.to_stamp(saved.checkpoint["ts"])
    state = saved.checkpoint["channel_values"].get(_CHANNEL)
    snapshot: Any
    if isinstance(state, list):
        snapshot = state
        writes = []
    else:
        # A delta channel saves what each step wrote, and only now and then a snapshot of all messages.
        snapshot = getattr(state, "value", None)
        writes = [value for _, channel, value in saved.pending_writes or () if channel == _CHANNEL]
    transcript = dict(before) if snapshot is None else {}
    updates = writes if snapshot is None else [snapshot, *writes]

    for update in updates:
        for message in _as_messages(update):
            if not isinstance(message, RemoveMessage):
                message_id = message.id or (len(transcript), message.text)
                first_seen = before[message_id].at if message_id in before else at
                transcript[message_id] = _DatedMessage(message, first_seen)
            elif message.id == REMOVE_ALL_MESSAGES:
                transcript.clear()
            else:
                transcript.pop(message.id, None)
    return transcript


def _as_messages(value: Any) -> list[BaseMessage]:
    try:
        return convert_to_messages(value if isinstance(value, list) else [value])
    except (ValueError, NotImplementedError) as error:
        raise UsageError("Its 'messages' hold something that is not a message.") from error
