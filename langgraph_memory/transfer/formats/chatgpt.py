"""ChatGPT's export: a list of conversations, each a tree of messages.

Custom instructions and saved memories are copied into conversations as hidden messages. Few exports have a file of
memories as well.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from langgraph_memory.models.messages import text_of
from langgraph_memory.transfer.entries import Entry
from langgraph_memory.transfer.history import (
    ATTACHMENTS,
    REASONING,
    SYSTEM,
    TOOL_USE,
    Conversation,
    HistoryFormat,
    Message,
    Shape,
    Time,
)
from langgraph_memory.transfer.options import Options

_SPOKEN_TYPES = ("text", "multimodal_text", "code")
_REASONING_TYPES = ("thoughts", "reasoning_recap")
_EVERYONE = "all"
_MEMORY_TOOL = "bio"
_WITHDRAWAL = "Forget"
"""A call of the memory tool that begins with this word deletes a memory, and does not say which."""

# The app draws citations and cards from marks in Unicode's private range, and from 【1†source】 in older replies.
_NAMED_ENTITY = re.compile(r'\ue200entity\ue202\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201')
_MARKUP = re.compile(r" ?\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【[\d:]+†[^【】]*】")
_SAVED_MEMORY_START = re.compile(r"^\d+\. \[(\d{4}-\d\d-\d\d)\]\.? ", re.MULTILINE)
_OWN_WORDS = re.compile(r"```(?:Follow the instructions below naturally.*?meta way!)?(.*)```", re.DOTALL)


class _Author(Shape):
    role: str


class _Content(Shape):
    content_type: str = "text"
    parts: tuple[Any, ...] = ()
    text: str = ""
    user_profile: str = ""
    user_instructions: str = ""
    model_set_context: str = ""


class _CustomInstructions(Shape):
    about_user_message: str = ""
    about_model_message: str = ""


class _Metadata(Shape):
    is_visually_hidden_from_conversation: bool = False
    is_user_system_message: bool = False
    user_context_message_data: _CustomInstructions = _CustomInstructions()
    attachments: tuple[Any, ...] = ()


class _Message(Shape):
    author: _Author
    content: _Content = _Content()
    create_time: Time = None
    recipient: str = _EVERYONE
    channel: str = ""
    metadata: _Metadata = _Metadata()


class _Node(Shape):
    parent: str | None = None
    message: _Message | None = None


class _Conversation(Shape):
    mapping: dict[str, _Node]
    conversation_id: str = ""
    id: str = ""
    title: str = ""
    create_time: Time = None
    current_node: str = ""


class _SavedMemory(Shape):
    content: str
    created_at: Time = None
    enabled: bool = True


class _Dated(NamedTuple):
    """A hidden text, with its time and the ids of the messages that it was drawn from."""

    at: int
    text: str
    sources: tuple[str, ...] = ()


class ChatGPT(HistoryFormat):
    name = "chatgpt"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._instructions: dict[str, _Dated] = {}
        """The newest custom instructions, by their title."""
        self._memory_list = _Dated(0, "")
        """The newest copy of the list of saved memories."""
        self._memory_calls: list[_Dated] = []
        self._memories_in_file: list[_Dated] = []

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        mapping = record.get("mapping")
        return isinstance(mapping, dict) and any(
            isinstance(node, dict) and "message" in node for node in mapping.values()
        )

    def entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        if self.file_name.lower().startswith("memor"):
            self._take_saved_memory(_SavedMemory.of(record))
            return
        tree = _Conversation.of(record)
        if not tree.mapping:
            return
        parents = {node_id: node.parent for node_id, node in tree.mapping.items()}
        branch = self.kept_branch(parents, self._last_node(tree))
        conversation = Conversation(tree.conversation_id or tree.id or branch[0], tree.title, tree.create_time)
        spoken = []
        question: tuple[str, ...] = ()
        for node_id in branch:
            message = tree.mapping[node_id].message
            if message is None or self._take_memories(message, message.create_time or tree.create_time, question):
                continue
            if cause := _cause_to_skip(message):
                self.skipped[cause] += 1
                continue
            self.skipped[ATTACHMENTS] += _count_attachments(message)
            spoken.append(Message(node_id, message.author.role, _text(message), message.create_time))
            if message.author.role == "user":
                question = (self.record_id(conversation, node_id),)
        yield from self.messages(conversation, spoken)

    def last_entries(self) -> Iterator[Entry]:
        for title, (at, text, _) in self._instructions.items():
            yield from self.note([title], text, {"title": title}, at=at or None)
        # The list shows which of the earlier memories were still there, so only later calls add to it.
        later_calls = [call for call in self._memory_calls if call.at >= self._memory_list.at]
        memories = self._memories_in_file or [*self._listed_memories(), *sorted(later_calls)]
        saved = {memory.text: memory for memory in memories}
        for at, text, sources in saved.values():
            yield from self.note([text], text, {"title": "ChatGPT's memory"}, at=at or None, sources=sources)

    def _last_node(self, tree: _Conversation) -> str:
        if tree.current_node in tree.mapping:
            return tree.current_node
        self.options.remark("Where a conversation does not say which branch was kept, the newest was read.")
        parents = {node.parent for node in tree.mapping.values()}
        leaves = [node_id for node_id in tree.mapping if node_id not in parents] or list(tree.mapping)

        def written_at(node_id: str) -> int:
            message = tree.mapping[node_id].message
            return self._stamp(message.create_time) if message else 0

        return max(reversed(leaves), key=written_at)

    def _stamp(self, time: Time) -> int:
        return self.dates.stamp(time or None) or 0

    def _take_memories(self, message: _Message, time: Time, question: tuple[str, ...]) -> bool:
        """Keep the instructions or memories of a message for the end, and return whether it is such a message."""
        content = message.content
        if content.content_type == "user_editable_context" or message.metadata.is_user_system_message:
            for title, text in _custom_instructions(message).items():
                found = _Dated(self._stamp(time), text)
                self._instructions[title] = max(found, self._instructions.get(title, found))
        elif content.model_set_context:
            self._memory_list = max(self._memory_list, _Dated(self._stamp(time), content.model_set_context))
        elif message.recipient == _MEMORY_TOOL:
            text = _text(message).strip()
            if text.startswith(_WITHDRAWAL):
                self.skipped["requests to forget a saved memory, which may be among those imported"] += 1
            else:
                self._memory_calls.append(_Dated(self._stamp(time), text, question))
        else:
            return False
        return True

    def _take_saved_memory(self, memory: _SavedMemory) -> None:
        if memory.enabled:
            self._memories_in_file.append(_Dated(self._stamp(memory.created_at), memory.content.strip()))
        else:
            self.skipped["saved memories that were switched off"] += 1

    def _listed_memories(self) -> Iterator[_Dated]:
        """Split a list such as "1. [2024-05-12]. Keeps bees." A list of another form stays in one piece."""
        undated, *days_and_texts = _SAVED_MEMORY_START.split(self._memory_list.text)
        yield _Dated(self._memory_list.at, undated.strip())
        for day, text in zip(days_and_texts[::2], days_and_texts[1::2], strict=True):
            yield _Dated(self._stamp(day), text.strip())


def _custom_instructions(message: _Message) -> dict[str, str]:
    """The user's two texts by title. In the content, they are fenced within directions that ChatGPT wrote."""
    given = message.metadata.user_context_message_data
    return {
        "ChatGPT: about me": given.about_user_message or _fenced(message.content.user_profile),
        "ChatGPT: how to respond": given.about_model_message or _fenced(message.content.user_instructions),
    }


def _fenced(text: str) -> str:
    found = _OWN_WORDS.search(text)
    return found[1] if found else text


def _cause_to_skip(message: _Message) -> str | None:
    content_type = message.content.content_type
    if content_type in _REASONING_TYPES or message.channel == "analysis":
        return REASONING
    if message.author.role == "tool" or message.recipient != _EVERYONE:
        return TOOL_USE
    if message.metadata.is_visually_hidden_from_conversation or content_type == "model_editable_context":
        return SYSTEM
    return None if content_type in _SPOKEN_TYPES else f"messages of the type {content_type[:40]!r}"


def _is_transcript(part: Any) -> bool:
    return isinstance(part, dict) and part.get("content_type") == "audio_transcription"


def _text(message: _Message) -> str:
    parts = [part for part in message.content.parts if isinstance(part, str) or _is_transcript(part)]
    text = text_of(parts) or message.content.text
    if message.author.role == "user":
        return text
    return _MARKUP.sub("", _NAMED_ENTITY.sub(r"\1", text))


def _count_attachments(message: _Message) -> int:
    """An image is listed both among the parts and among the attachments, and a document only among the attachments."""
    media = sum(isinstance(part, dict) and not _is_transcript(part) for part in message.content.parts)
    return max(media, len(message.metadata.attachments))
