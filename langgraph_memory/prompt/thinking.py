"""Sends Claude's thinking back only while all that came before it is unchanged, since Claude refuses it otherwise.

A reply that has thinking is annotated with a digest of the prompt that it answered. A later prompt keeps the thinking
if it begins with that very prompt. This covers every cause alike: a compaction, a forget, an edit, a new system prompt
or another tool. Thinking that was left out once stays out, so the replies that follow keep theirs.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import orjson
from cachetools import LRUCache
from langchain_core.messages import BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from langgraph_memory.models.messages import Recipient, annotation_of, as_parts, has_signed_thinking, is_thinking
from langgraph_memory.support.forks import ForkSafeLock

_handed_out: LRUCache[str, bool] = LRUCache(16_384)
"""The digests of prompts that went to a node of the user's own, whose replies get no annotation."""
_lock = ForkSafeLock()


def digest_of(messages: Sequence[BaseMessage], recipient: Recipient) -> str:
    """The value for the `prompt` annotation of the reply to these messages."""
    digest = _Digest(recipient)
    for message in messages:
        digest.add(message)
    return digest.value()


def note_handed_out(messages: Sequence[BaseMessage], recipient: Recipient) -> None:
    """Remember a prompt whose reply we will not see. Another process knows nothing of it, and drops the thinking."""
    digest = digest_of(messages, recipient)
    with _lock:
        _handed_out[digest] = True


def without_stale_thinking(messages: Sequence[BaseMessage], recipient: Recipient) -> list[BaseMessage]:
    digest = _Digest(recipient)
    kept = []
    for message in messages:
        if has_signed_thinking(message) and not _answered(message, digest.value()):
            content = [part for part in message.content if not is_thinking(part)]
            message = message.model_copy(update={"content": content or ""})
        digest.add(message)
        kept.append(message)
    return kept


def _answered(reply: BaseMessage, digest: str) -> bool:
    if noted := annotation_of(reply).get("prompt"):
        return bool(noted == digest)
    with _lock:
        return _handed_out.get(digest, False)


class _Digest:
    """A running hash of all that Claude compares: the tools and the messages, without their cache markers."""

    def __init__(self, recipient: Recipient) -> None:
        self._hash = blake2b(digest_size=8)
        for tool in recipient.tools:
            self._update(_unmarked(tool if isinstance(tool, dict) else convert_to_openai_tool(tool)))

    def add(self, message: BaseMessage) -> None:
        parts = [_unmarked(part) for part in as_parts(message.content) if "cachePoint" not in part]
        fields = vars(message)
        self._update([message.type, parts, fields.get("tool_calls"), fields.get("tool_call_id"), fields.get("status")])

    def value(self) -> str:
        return self._hash.hexdigest()

    def _update(self, value: object) -> None:
        try:
            self._hash.update(orjson.dumps(value, default=repr, option=orjson.OPT_SORT_KEYS))
        except orjson.JSONEncodeError:  # A lone surrogate, a huge integer, or a key that is not text.
            self._hash.update(ascii(value).encode())


def _unmarked(part: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in part.items() if key != "cache_control"}
