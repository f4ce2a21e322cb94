"""Reads a conversation that a caller passes to `add_messages`, in any of the shapes that people hold one in."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import is_generated, is_ours, role_named, role_of, text_of, without_thoughts
from langgraph_memory.storage.rows import message_record_id, new_id, stable_id
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_BATCH, MAX_ID, MAX_TEXT, check_size, check_text


class NewMessage(NamedTuple):
    """A message that is about to be stored. Storing one with the same `id` again does nothing."""

    id: str
    role: str
    text: str
    name: str | None = None
    at: int | None = None
    metadata: dict[str, Any] | None = None
    sources: Sequence[str] = ()
    """For a reply, the ids of the memories that the model was shown."""
    utc_offset: int | None = None
    """The offset that came with `at`, and that fixes its day."""


def read_conversation(messages: Iterable[Any], thread_id: str) -> list[NewMessage]:
    """Read LangChain messages, dicts, or (role, text) pairs. An error names the position of the message at fault."""
    if isinstance(messages, (str, bytes, Mapping, BaseMessage)) or not isinstance(messages, Iterable):
        raise UsageError("messages must be a list, such as [{'role': 'user', 'content': 'Hello'}].")
    read: list[NewMessage] = []
    occurrences = Counter[tuple[object, ...]]()
    first_with_id: dict[str, tuple[int, NewMessage]] = {}
    for index, given in enumerate(messages):
        check_size("The conversation", index + 1, MAX_BATCH, "messages or more")
        try:
            fields = _as_fields(given)
            message = _from_fields(fields)
        except UsageError as error:
            raise type(error)(f"messages[{index}]: {error}") from None
        if fields.get("id") not in (None, ""):
            record_id = message_record_id(thread_id, fields["id"])
            other_index, other = first_with_id.setdefault(record_id, (index, message))
            if (other.role, other.text) != (message.role, message.text):
                raise UsageError(
                    f"messages[{other_index}] and messages[{index}] differ, but have the same id. "
                    "Give each message an id of its own, or none."
                )
        elif message.at is not None:  # Its time tells it from a later message with the same words.
            identity = (message.role, message.name, message.at, message.text)
            occurrences[identity] += 1
            record_id = stable_id(thread_id, *identity, occurrences[identity])
        else:
            record_id = new_id()
        read.append(message._replace(id=record_id))
    return read


def _as_fields(message: Any) -> Mapping[str, Any]:
    if isinstance(message, BaseMessage):
        return {
            "id": message.id,
            "role": role_of(message),
            "content": None if is_ours(message) or is_generated(message) else message.content,
            "name": message.name,
            "created_at": message.additional_kwargs.get("created_at"),
        }
    if isinstance(message, (tuple, list)) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    if isinstance(message, Mapping) and ("content" in message or "tool_calls" in message):
        return message
    raise UsageError("A message is a LangChain message, or a dict with 'role' and 'content'.")


def _from_fields(fields: Mapping[str, Any]) -> NewMessage:
    given_role = fields.get("role", fields.get("type"))
    role = role_named(given_role)
    if role is None:
        raise UsageError(
            f"{given_role!r} is not a role. Use user, assistant, tool or system; a speaker goes in 'name'."
        )
    content = fields.get("content")
    if not isinstance(content, (str, list, type(None))):
        raise UsageError(f"'content' must be text or a list of parts, not {type(content).__name__}.")
    text = without_thoughts(text_of(content)) if role == "assistant" else text_of(content)
    check_size("The message", len(text), MAX_TEXT)
    name = check_text("'name'", fields["name"], MAX_ID) if fields.get("name") else None
    message = NewMessage("", role, text, name, metadata=fields.get("metadata"))
    if moment := fields.get("created_at"):
        return message._replace(at=clock.to_stamp(moment), utc_offset=clock.own_offset(moment))
    return message
