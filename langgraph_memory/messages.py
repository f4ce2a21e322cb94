"""Reads chat messages: their text, their role, and the note that this package keeps on them."""

import re
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from langgraph_memory.limits import UNSTORABLE

NOTE = "langgraph_memory"
"""The key, in a message's `additional_kwargs`, of what memory keeps there. Model adapters do not send it."""

_ROLES = {
    **dict.fromkeys(("user", "human", "humanmessagechunk"), "user"),
    **dict.fromkeys(("assistant", "ai", "aimessagechunk", "agent", "model", "bot"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessagechunk"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_TEXT = ("text", "input_text", "output_text", None)
_INLINE_DATA = re.compile(r"data:[\w.+-]{1,40}/[\w.+-]{1,80};base64,[A-Za-z0-9+/=]{32,}")


def role_named(name: object) -> str | None:
    """`user`, `assistant`, `tool` or `system` for any of their usual spellings."""
    return _ROLES.get(str(name).strip().lower())


def role_of(message: BaseMessage) -> str | None:
    return _ROLES.get(message.type) or role_named(getattr(message, "role", message.type))


def text_of(content: str | list[Any] | None) -> str:
    """The text parts of a message's content, without images, files or reasoning."""
    if not isinstance(content, str):
        parts = (
            part.get("text") if isinstance(part, dict) and part.get("type") in _TEXT else part for part in content or ()
        )
        content = "\n".join(part for part in parts if part and isinstance(part, str))
    return UNSTORABLE.sub("\ufffd", _INLINE_DATA.sub("[file]", content))


def note_on(message: BaseMessage) -> dict[str, Any]:
    """A memory tool can only leave its note in the `artifact` of its result."""
    artifact = message.artifact if isinstance(message, ToolMessage) else None
    note = (artifact if isinstance(artifact, dict) else message.additional_kwargs).get(NOTE)
    return note if isinstance(note, dict) else {}


def is_ours(message: BaseMessage) -> bool:
    """Whether this package made the message out of memories. Storing it would only repeat them."""
    note = note_on(message)
    return bool(note.get("quoted") or note.get("made"))


def with_note(message: BaseMessage, **note: Any) -> BaseMessage:
    return message.model_copy(update={"additional_kwargs": {**message.additional_kwargs, NOTE: note}})
