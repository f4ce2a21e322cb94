"""Keeps the delta channels' history of recent threads in RAM, so that a turn reads only what the last turn added."""

import io
import pickle
import threading
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from operator import attrgetter
from types import NoneType
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, DeltaChannelHistory, PendingWrite

Histories = Mapping[str, DeltaChannelHistory]

_CACHED_BYTES = 64 * 2**20
_BYTES_PER_MESSAGE = 4000
"""About what a message and the record of its fields take, apart from what those hold."""
_MAX_STEPS_TO_CACHED_HISTORY = 50
_IMMUTABLE = frozenset({str, int, float, bool, bytes, NoneType})
_fields_of = attrgetter("__dict__", "__pydantic_extra__")


class HistoryCache:
    """The history at a given checkpoint never changes, so an entry cannot become stale."""

    def __init__(self) -> None:
        self.clear()
        # The lock is only taken while a saver is lent. A fork waits for that, so no child inherits it locked.
        self._lock = threading.Lock()

    def clear(self) -> None:
        self._entries: LRUCache[tuple[str, ...], _History] = LRUCache(_CACHED_BYTES, attrgetter("size"))

    def read(
        self, saver: BaseCheckpointSaver[str], config: RunnableConfig, channels: Sequence[str], *, for_run: bool
    ) -> Histories:
        """Return the same as `saver.get_delta_channel_history`, and cache it for the thread's next turn.

        A run gets the same message objects as the thread's last run did. Any other reader gets copies, and so does a
        second run from one checkpoint, since the first may still be under way.
        """
        configurable, entries = config["configurable"], self._entries
        target = saver.get_tuple(config) if configurable.get("checkpoint_id") else None
        if target is None:
            return saver.get_delta_channel_history(config=config, channels=channels)

        key = (configurable["thread_id"], configurable.get("checkpoint_ns", ""), *channels)
        with self._lock:
            history = entries.pop(key, None)
        writes = _writes_since(saver, history, target, channels) if history and history.is_unchanged() else None
        try:
            if history is None or writes is None:
                history = _History(saver.get_delta_channel_history(config=config, channels=channels), target)
            else:
                history.extend(writes, target)
            loaded = history.lend() if for_run and not history.is_lent else history.copy()
        except (pickle.PicklingError, AttributeError, TypeError):  # What cannot be copied is read in full each time.
            return saver.get_delta_channel_history(config=config, channels=channels)
        if history.size <= _CACHED_BYTES:
            with self._lock:
                entries[key] = history
        return loaded


class _History:
    """The history of some delta channels at one checkpoint.

    Building thousands of messages anew would take most of a long thread's turn. So they are kept as objects, and only
    what holds them is pickled. A node or the app may change one in place, which `is_unchanged` finds out.
    """

    def __init__(self, histories: Histories, saved: CheckpointTuple) -> None:
        self.size = 0
        self._messages: list[BaseMessage] = []
        self._fields: list[Any] = []
        """For each message, its own fields. They change with it."""
        self._fields_as_saved: list[Any] = []
        self._base = self._pickled(histories)
        self._additions: list[bytes] = []
        """The lists of writes that were added to the base, oldest first."""
        self.checkpoint_id, self.step = saved.checkpoint["id"], _step_of(saved)
        self.is_lent = False
        """Whether a run from this checkpoint has been given the messages themselves."""

    def extend(self, writes: list[PendingWrite], saved: CheckpointTuple) -> None:
        """Add the writes that lead to a later checkpoint."""
        if saved.checkpoint["id"] != self.checkpoint_id:
            self.checkpoint_id, self.step, self.is_lent = saved.checkpoint["id"], _step_of(saved), False
        if writes:
            self._additions.append(self._pickled(writes))

    def is_unchanged(self) -> bool:
        try:
            return self._fields == self._fields_as_saved
        except Exception:  # A tool's artifact may be anything, such as an array, which has no single truth value.
            return False

    def lend(self) -> Histories:
        self.is_lent = True
        return self._load()

    def copy(self) -> Histories:
        copied: Histories = pickle.loads(pickle.dumps(self._load()))
        return copied

    def _load(self) -> Histories:
        stream = _Unpickler(b"".join([self._base, *self._additions]), self._messages)
        histories: dict[str, DeltaChannelHistory] = stream.load()
        for _ in self._additions:
            for write in stream.load():
                histories[write[1]]["writes"].append(write)
        return histories

    def _pickled(self, value: object) -> bytes:
        file = io.BytesIO()
        _Pickler(file, self._keep).dump(value)
        self.size += file.tell()
        return file.getvalue()

    def _keep(self, message: BaseMessage) -> int:
        fields = _fields_of(message)
        self._messages.append(message)
        self._fields += fields
        self._fields_as_saved += map(_copy, fields)
        self.size += _BYTES_PER_MESSAGE + len(repr(fields))
        return len(self._messages) - 1


class _Pickler(pickle.Pickler):
    """Pickles each message as the number that `keep` gives it."""

    def __init__(self, file: io.BytesIO, keep: Callable[[BaseMessage], int]) -> None:
        # Protocol 3 numbers its memo's entries, so one unpickler can read several such pickles in a row.
        super().__init__(file, protocol=3)
        self._keep = keep

    def persistent_id(self, value: Any) -> int | None:
        return self._keep(value) if isinstance(value, BaseMessage) else None


class _Unpickler(pickle.Unpickler):
    """Puts the messages back in place of their numbers."""

    def __init__(self, data: bytes, messages: Sequence[BaseMessage]) -> None:
        super().__init__(io.BufferedReader(io.BytesIO(data)))
        self._messages = messages

    def persistent_load(self, number: int) -> BaseMessage:
        return self._messages[number]


def _copy(value: Any) -> Any:
    """Like `deepcopy`, and several times quicker on the plain data that messages hold."""
    kind = type(value)
    if kind is dict:
        return {key: _copy(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in _IMMUTABLE else _copy(item) for item in value]
    return value if kind in _IMMUTABLE else deepcopy(value)


def _step_of(saved: CheckpointTuple) -> int:
    return saved.metadata.get("step", 0)


def _writes_since(
    saver: BaseCheckpointSaver[str], history: _History, target: CheckpointTuple, channels: Sequence[str]
) -> list[PendingWrite] | None:
    """Return the writes to `channels` that lead from a history's checkpoint to the target, oldest first.

    Returns `None` if that is not a near ancestor, or if the saver should read the whole history for another reason.
    """
    if target.checkpoint["id"] == history.checkpoint_id:
        return []
    steps = _step_of(target) - history.step
    if not 0 < steps <= _MAX_STEPS_TO_CACHED_HISTORY:
        return None
    place = target.config["configurable"]
    thread: RunnableConfig = {
        "configurable": {"thread_id": place["thread_id"], "checkpoint_ns": place.get("checkpoint_ns", "")}
    }
    earlier = {saved.checkpoint["id"]: saved for saved in saver.list(thread, before=target.config, limit=steps)}
    writes: list[PendingWrite] = []
    child = target
    while child.checkpoint["id"] != history.checkpoint_id:
        saved = earlier.get(child.parent_config["configurable"]["checkpoint_id"]) if child.parent_config else None
        if saved is None:
            return None  # The target is on another branch.
        if saved.checkpoint["channel_values"].keys() & channels:
            return None  # This is a snapshot, which takes the place of all that came before.
        step = [(task, channel, value) for task, channel, value in saved.pending_writes or () if channel in channels]
        if len({task for task, _, _ in step}) > 1:
            return None  # Only the saver knows the order of the writes of parallel tasks.
        writes, child = step + writes, saved
    return writes
