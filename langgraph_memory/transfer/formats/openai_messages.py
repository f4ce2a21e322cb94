"""Messages as OpenAI's API takes them: a conversation in each record, or one message in each record."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, Field, model_validator

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import role_named
from langgraph_memory.storage.rows import stable_id
from langgraph_memory.transfer.column_names import is_usual
from langgraph_memory.transfer.entries import Entry, Owner, named_owner, with_snake_keys
from langgraph_memory.transfer.flat import is_exported
from langgraph_memory.transfer.formats import cosmos, native
from langgraph_memory.transfer.formats.claude import Claude
from langgraph_memory.transfer.history import TOOL_USE, Conversation, HistoryFormat, Message, Shape, Time
from langgraph_memory.transfer.options import Options

# The format has no fields for these, so they are read under the names that logs usually give them.
_TIME = AliasChoices("created_at", "timestamp", "created", "create_time", "date", "time")
_THREAD = AliasChoices("conversation_id", "thread_id", "session_id", "chat_id")
_ROLE_KEYS = ("role", "sender", "speaker", "from")
_CONTENT_KEYS = ("content", "text", "message", "value", "parts")
_COSMOS_KEYS = {"id", "_ts", "threadId", "turn_index"}
_OPENING_MESSAGES = 2


class _Record(Shape):
    id: str = ""
    at: Time = Field(None, validation_alias=_TIME)
    thread: str = Field("", validation_alias=_THREAD)
    title: str = ""

    @model_validator(mode="before")
    @classmethod
    def _in_any_spelling(cls, fields: Any) -> Any:
        return with_snake_keys("A record", fields) if isinstance(fields, dict) else fields


class _Message(_Record):
    role: str = Field(validation_alias=AliasChoices(*_ROLE_KEYS))
    content: str | list[Any] = Field("", validation_alias=AliasChoices(*_CONTENT_KEYS))
    name: str = ""
    tool_calls: tuple[Any, ...] = ()
    function_call: Any = None


class _Conversation(_Record):
    messages: list[_Message]


class OpenAIMessages(HistoryFormat):
    name = "openai-messages"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._occurrences = Counter[int]()
        self._previous = Conversation("")
        """The conversation of the last message that was read, with that message's time."""

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        is_cosmos = cosmos.recognises(record) and not _COSMOS_KEYS.isdisjoint(record)
        if is_cosmos or native.recognises(record) or is_exported(record):
            return False
        messages = record.get("messages")
        if isinstance(messages, list):
            # Letta's messages have this shape too, but hold the agent's thoughts and the server's events.
            return "core_memory" not in record and any(map(_is_message, messages))
        if _is_message(record):
            return True
        return _key_of_messages(record) is not None and not (cosmos.recognises(record) or Claude.recognises(record))

    def entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        fields = _with_metadata(record)
        owner = named_owner(record, self.options.columns)
        key = "messages" if "messages" in record else _key_of_messages(record)
        if key is None:
            if record.keys().isdisjoint(_ROLE_KEYS):
                raise UsageError("It has neither `messages` nor a `role`.")
            message = _Message.of(fields)
            conversation = Conversation(message.thread or self.file_name, message.title, owner=owner)
            yield from self._entries_of(message, conversation, self._occurrences)
            return
        chat = _Conversation.of(fields | {"messages": record[key]})
        default_id = chat.id or self._derived_id(chat, owner)
        occurrences = Counter[int]()
        self._previous = Conversation("")
        # A list may be a dump of many conversations, in which each message names its own thread and user.
        for message, written in zip(chat.messages, record[key], strict=True):
            own = Owner() if owner.user_id else named_owner(written, self.options.columns)
            conversation = Conversation(
                chat.thread or message.thread or default_id,
                chat.title,
                chat.at,
                Owner(owner.tenant_id or own.tenant_id, user_id=owner.user_id or own.user_id),
            )
            yield from self._entries_of(message, conversation, occurrences)

    def _entries_of(self, message: _Message, conversation: Conversation, occurrences: Counter[int]) -> Iterator[Entry]:
        """A message's id is made of its content, because the ids in logs often start anew in each file."""
        if conversation.id == self._previous.id:
            conversation = conversation._replace(began=self._previous.began)
        self._previous = conversation._replace(began=message.at or conversation.began)
        text = self.spoken_text(message.content)
        calls = len(message.tool_calls) + bool(message.function_call)
        self.skipped[TOOL_USE] += calls
        if text or not calls:
            content = (message.id, message.role, message.at, text)
            message_id = stable_id(*content, _count(occurrences, (conversation.owner, conversation.id, content)))
            yield from self.messages(conversation, [Message(message_id, message.role, text, message.at, message.name)])

    def _derived_id(self, chat: _Conversation, owner: Owner) -> str:
        """Name a conversation by how it opens, so that it is known again when it has grown or moved in the file."""
        spoken = [message for message in chat.messages if role_named(message.role) != "system"]
        opening = stable_id(*owner, *((message.at, message.content) for message in spoken[:_OPENING_MESSAGES]))
        return f"{opening}/{_count(self._occurrences, opening)}"


def _key_of_messages(record: dict[str, Any]) -> str | None:
    """The key of a record's only list of messages, whatever it is called. A record with a text of its own has none."""
    keys = [key for key, value in record.items() if isinstance(value, list) and any(map(_is_message, value))]
    if len(keys) != 1 or any(isinstance(value, str) and is_usual(key, "text") for key, value in record.items()):
        return None
    return keys[0]


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys().isdisjoint((*_CONTENT_KEYS, "tool_calls")):
        return False
    role = next((value[key] for key in _ROLE_KEYS if key in value), None)
    # In a table of people or their notes, "developer" is a job.
    return role_named(role) is not None and str(role).lower() != "developer"


def _with_metadata(record: dict[str, Any]) -> dict[str, Any]:
    """The API lets an app put its own fields, such as the user or a title, under `metadata`."""
    metadata = record.get("metadata")
    if not isinstance(metadata, dict):
        return record
    return metadata | {name: value for name, value in record.items() if value is not None}


def _count(occurrences: Counter[int], identity: object) -> int:
    """Count one more occurrence, and return its number. Only a hash is kept, which takes far less RAM."""
    occurrences[hash(identity)] += 1
    return occurrences[hash(identity)]
