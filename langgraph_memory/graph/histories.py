"""Remembers how recent threads' delta channels were rebuilt, so that a turn reads only what the last one added."""

import pickle
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, DeltaChannelHistory, PendingWrite

_THREADS = 64
_LARGEST = 4_000_000
"""In bytes, of one thread's history."""
_LONGEST_WALK = 50


class _Known(NamedTuple):
    """Values are kept pickled, so that each run gets objects of its own to change."""

    checkpoint_id: str
    history: bytes
    later_writes: tuple[bytes, ...] = ()


class Histories:
    """A checkpoint's ancestors never change what they add up to, so nothing here goes stale."""

    def __init__(self) -> None:
        self._known: OrderedDict[tuple[object, ...], _Known] = OrderedDict()

    def clear(self) -> None:
        self._known.clear()

    def read(
        self, saver: BaseCheckpointSaver[str], config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        place = config["configurable"]
        key, target = (place["thread_id"], place.get("checkpoint_ns", ""), *channels), place.get("checkpoint_id")
        known = self._known.pop(key, None) if target else None
        added = _writes_since(saver, config, known.checkpoint_id, channels) if known else None
        history: Mapping[str, Any]
        if known is None or added is None:
            known, history = None, saver.get_delta_channel_history(config=config, channels=channels)
        else:
            history = pickle.loads(known.history)
            for write in chain(*map(pickle.loads, known.later_writes), added):
                history[write[1]]["writes"].append(write)
        if target:
            with suppress(pickle.PicklingError, AttributeError, TypeError, KeyError):  # then it is read anew next time
                later = (*known.later_writes, *[pickle.dumps(added)] * bool(added)) if known else ()
                kept = _Known(target, known.history if known else pickle.dumps(history), later)
                if len(kept.history) + sum(map(len, later)) <= _LARGEST:
                    self._known[key] = kept
                if len(self._known) > _THREADS:
                    self._known.popitem(last=False)
        return history


def _writes_since(
    saver: BaseCheckpointSaver[str], config: RunnableConfig, ancestor: str, channels: Sequence[str]
) -> list[PendingWrite] | None:
    """The writes that lead from an ancestor to a checkpoint. `None` unless the way is short and plain."""
    writes: list[PendingWrite] = []
    saved = saver.get_tuple(config)
    for _ in range(_LONGEST_WALK):
        if saved is None or saved.checkpoint["id"] < ancestor:
            break
        if saved.checkpoint["id"] == ancestor:
            return writes
        if saved := saver.get_tuple(saved.parent_config) if saved.parent_config else None:
            step = [write for write in saved.pending_writes or () if write[1] in channels]
            # After a snapshot the saver's own way is short, and only it knows the order of parallel tasks.
            if len({task for task, _, _ in step}) > 1 or saved.checkpoint["channel_values"].keys() & channels:
                break
            writes[:0] = step
    return None
