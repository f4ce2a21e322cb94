"""Reads a thread's checkpoints, to tell the messages that a run brought from those that it found there, and whose."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.constants import CONFIG_KEY_CHECKPOINTER, START
from langgraph.types import Command, Send

from langgraph_memory.models.messages import role_of
from langgraph_memory.prompt.thread import message_key
from langgraph_memory.scopes import Scope
from langgraph_memory.support import private_apis
from langgraph_memory.support.loops import call_saver

logger = logging.getLogger(__name__)

_CHANNEL = "messages"
_STUDIO_ACCOUNT = "langgraph-studio-user"
_FIRST_STEP = 1
"""The step of the first node in a thread that had no checkpoint."""
_SAVE_SECONDS = 5.0
_POLL_SECONDS = 0.005


class Author(NamedTuple):
    """The user whom a checkpoint's metadata names. LangGraph copies `configurable` there, but not the context."""

    user_id: str
    tenant_id: str | None

    def may_be(self, scope: Scope) -> bool:
        """Whether nothing speaks against this being the scope's user. A tenant may have gone unrecorded."""
        return self.user_id == scope.user_id and self.tenant_id in (None, scope.tenant_id)

    def is_surely(self, scope: Scope) -> bool:
        return self == (scope.user_id, scope.tenant_id)


class History(NamedTuple):
    """What a thread held before a run. Messages are given by their `message_key`."""

    first_author: Author | None
    authors: Mapping[str, Author | None]
    """Each earlier message, with the user of the run that wrote it, if that is known."""
    sent_again: frozenset[str] = frozenset()
    """The messages that came with an id in the run's input, and so are the run's even if they were there before."""

    def is_new(self, message: BaseMessage) -> bool:
        return message_key(message) not in self.authors

    def was_sent(self, message: BaseMessage) -> bool:
        """Whether the message is surely from the run's own input."""
        return not self.authors or message_key(message) in self.sent_again


EMPTY = History(None, {})


class _Entry(NamedTuple):
    """What matters here of one checkpoint."""

    id: str
    parent_id: str | None
    author: Author | None
    is_input: bool
    step: int
    resume_mark: Any
    """It differs from the parent's if a resumed run began here."""
    held: Sequence[str]
    """The messages in its values, and in the writes of the step after it."""
    commanded: Sequence[str]
    """The messages that a `Command` added when it resumed the thread from here, itself or through the paused node."""


def read_all(saver: BaseCheckpointSaver[Any], thread_id: str) -> History:
    """The history of a thread to which the run at hand has not written yet."""
    return _history_of(_entries(saver, thread_id))


def read_before_run(config: RunnableConfig, thread_id: str, messages: Sequence[BaseMessage]) -> History:
    """The history of a thread, as seen from a node whose state has these messages."""
    configurable = config["configurable"]
    saver = configurable.get(CONFIG_KEY_CHECKPOINTER)
    checkpoint_ids = configurable.get("checkpoint_map")
    if not isinstance(saver, BaseCheckpointSaver) or not checkpoint_ids:
        return EMPTY
    is_resuming = private_apis.is_resuming(configurable)
    is_first_node = len(checkpoint_ids) == 1 and config.get("metadata", {}).get("langgraph_step") == _FIRST_STEP
    if is_first_node and not is_resuming:
        return EMPTY

    saves_its_start = not (is_resuming or private_apis.saves_only_at_exit(configurable))
    try:
        if saves_its_start:
            wait_until_saved(config, thread_id)
        entries = _entries(saver, thread_id)
    except Exception as error:  # A saver may fail in any way. Only the newest message is then taken as the run's.
        logger.warning("The checkpoints of thread %r could not be read: %s", thread_id, type(error).__name__)
        return History(None, dict.fromkeys(map(message_key, messages[:-1])))

    start = _start_of_last_run(entries) if saves_its_start else len(entries)
    has_input = start < len(entries) and entries[start].is_input
    sent = _sent_with(saver, thread_id, entries[start].id) if has_input else []
    entries = entries[:start]
    if entries and not has_input:  # What a `Command` brought is saved with the checkpoint that it resumed.
        entries[-1] = entries[-1]._replace(commanded=())
    history = _history_of(entries)
    if entries and not history.authors:  # The graph keeps its messages under another key, so theirs are not known.
        history = history._replace(authors=dict.fromkeys(map(message_key, messages[:-1])))
    return history._replace(sent_again=frozenset(sent))


def _start_of_last_run(entries: Sequence[_Entry]) -> int:
    """The index of the first checkpoint that the newest run saved."""
    marks: dict[str | None, Any] = {entry.id: entry.resume_mark for entry in entries}
    for index in reversed(range(len(entries))):
        entry = entries[index]
        if entry.is_input or entry.resume_mark != marks.get(entry.parent_id, entry.resume_mark):
            return index
    return len(entries)


def is_new_input(given: object) -> bool:
    """Whether a run was given anything but `None`, or a `Command` that holds no message in the user's role."""
    if not isinstance(given, Command):
        return given is not None
    for channel, value in private_apis.writes_of_command(given):
        if isinstance(value, Send):
            messages = messages_of(value.arg)
        else:
            messages = _messages_in(value) if channel == _CHANNEL else []
        if any(role_of(message) == "user" for message in messages):
            return True
    return False


def may_continue_own_input(run: private_apis.GraphRun, scope: Scope, refused_ids: Sequence[str]) -> bool:
    """Whether nothing speaks against the scope's user having sent the input that a resumed run goes on with.

    An app's own checkpointer also saves the input of a stranger, and of a run that names no user.
    """
    entries = {entry.id: entry for entry in _entries(run.checkpointer, str(scope.thread_id))}
    configurable = run.config["configurable"]
    addressed_id = configurable.get("checkpoint_map", {}).get("") or configurable.get("checkpoint_id")
    entry = entries.get(addressed_id or max(entries, default=""))
    while entry is not None:
        parent = entries.get(entry.parent_id or "")
        if _took_input(entry, parent):
            if entry.is_input and _was_refused(entry, parent, entries.values(), refused_ids):
                return False
            if entry.author:
                return entry.author.may_be(scope)
            # No checkpoint names a user if the app passes them as context.
            return not any(other.author for other in entries.values() if other.id < entry.id)
        entry = parent
    return True


def _was_refused(entry: _Entry, parent: _Entry | None, entries: Iterable[_Entry], refused_ids: Sequence[str]) -> bool:
    """Whether an input checkpoint's run was refused. A replay gives its messages new ids, which nothing marks."""
    brought = set(entry.held)
    for child in entries:
        if child.parent_id == entry.id:
            brought.update(child.held)
    brought.difference_update(parent.held if parent else ())
    return any(message_key(HumanMessage("", id=id_)) in brought for id_ in refused_ids)


def _took_input(entry: _Entry, parent: _Entry | None) -> bool:
    """With `durability="exit"`, a run's only checkpoint is several steps after its parent, and its source is "loop"."""
    if entry.is_input or parent is None:
        return True
    return entry.step > parent.step + 1 and entry.resume_mark == parent.resume_mark


def wait_until_saved(config: RunnableConfig, thread_id: str) -> None:
    """Wait for the checkpoint from which a node's step began. LangGraph saves it while the node runs."""
    configurable = config["configurable"]
    saver = configurable[CONFIG_KEY_CHECKPOINTER]
    checkpoint_id = configurable["checkpoint_map"][""]
    deadline = time.monotonic() + _SAVE_SECONDS
    while _load(saver, thread_id, checkpoint_id) is None:
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(_POLL_SECONDS)


def _config(thread_id: str, **more: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": "", **more}}


def _load(saver: BaseCheckpointSaver[Any], thread_id: str, checkpoint_id: str) -> CheckpointTuple | None:
    config = _config(thread_id, checkpoint_id=checkpoint_id)
    return call_saver(saver, lambda: saver.get_tuple(config), lambda: saver.aget_tuple(config))


def _sent_with(saver: BaseCheckpointSaver[Any], thread_id: str, input_id: str) -> list[str]:
    saved = _load(saver, thread_id, input_id)
    given = saved.checkpoint["channel_values"].get(START) if saved else None
    return [message_key(message) for message in messages_of(given) if message.id]


def _entries(saver: BaseCheckpointSaver[Any], thread_id: str) -> list[_Entry]:
    """The root graph's checkpoints, oldest first. Each may hold the whole conversation, so none is kept."""
    config = _config(thread_id)

    async def read_async() -> list[_Entry]:
        return [_entry(saved) async for saved in saver.alist(config)]

    entries = call_saver(saver, lambda: [_entry(saved) for saved in saver.list(config)], read_async)
    return sorted(entries, key=lambda entry: entry.id)


def _entry(saved: CheckpointTuple) -> _Entry:
    held = [saved.checkpoint["channel_values"].get(_CHANNEL)]
    commanded: list[Any] = []
    writes = saved.pending_writes or ()
    resumed_tasks = {task_id for task_id, channel, _value in writes if private_apis.is_resume_write(channel)}
    for task_id, channel, value in writes:
        if channel == _CHANNEL:
            is_commanded = task_id in resumed_tasks or private_apis.is_written_by_command(task_id)
            (commanded if is_commanded else held).append(value)
    return _Entry(
        id=saved.checkpoint["id"],
        parent_id=saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else None,
        author=_author(saved.metadata),
        is_input=saved.metadata.get("source") == "input",
        step=saved.metadata.get("step", 0),
        resume_mark=private_apis.versions_at_last_resume(saved.checkpoint),
        held=_keys(held),
        commanded=_keys(commanded),
    )


def _author(metadata: Mapping[str, Any]) -> Author | None:
    account = metadata.get("langgraph_auth_user_id")
    if account and account != _STUDIO_ACCOUNT:
        return Author(str(account), None)  # Beside an account, a `tenant_id` is only what the client claimed.
    user_id, tenant_id = (str(metadata.get(name, "")) for name in ("user_id", "tenant_id"))
    return Author(user_id, tenant_id or None) if user_id.strip() else None


def _keys(values: Iterable[Any]) -> list[str]:
    return [message_key(message) for value in values for message in _messages_in(value)]


def messages_of(state: Any) -> list[BaseMessage]:
    """The messages in a graph's state or input, which may well have none."""
    return _messages_in(state.get(_CHANNEL) if isinstance(state, Mapping) else getattr(state, _CHANNEL, None))


def _messages_in(value: Any) -> list[BaseMessage]:
    value = getattr(value, "value", value)  # An `Overwrite` and a delta channel's snapshot both wrap the list.
    if value is None:
        return []
    try:
        return convert_to_messages(value if isinstance(value, list) else [value])
    except (ValueError, NotImplementedError):  # The graph keeps something else under this key.
        return []


def _history_of(entries: Sequence[_Entry]) -> History:
    authors: dict[str, Author | None] = {}
    for entry in entries:
        for key in (*entry.held, *entry.commanded):
            authors.setdefault(key, entry.author)
    return History(next((entry.author for entry in entries if entry.author), None), authors)
