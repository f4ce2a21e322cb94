"""Claude's export: a list of conversations, and in another file what Claude remembered of them."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import role_named
from langgraph_memory.transfer.entries import Entry, Owner, owner_of
from langgraph_memory.transfer.history import ATTACHMENTS, Conversation, HistoryFormat, Message, Shape, Time

_NO_PARENT = "00000000-0000-4000-8000-000000000000"
_MEMORY_KEYS = {"conversations_memory", "project_memories", "memory_files"}


class _Message(Shape):
    sender: str
    uuid: str = ""
    parent_message_uuid: str = ""
    text: str = ""
    content: list[Any] = Field(default_factory=list)
    created_at: Time = None
    attachments: tuple[Any, ...] = ()
    files: tuple[Any, ...] = ()


class _Conversation(Shape):
    uuid: str
    chat_messages: list[_Message]
    name: str = ""
    created_at: Time = None
    current_leaf_message_uuid: str = ""


class _MemoryFile(Shape):
    path: str
    content: str = ""
    updated_at: Time = None


class _Memories(Shape):
    account_uuid: str = ""
    conversations_memory: str = ""
    project_memories: dict[str, str] = Field(default_factory=dict)
    memory_files: tuple[_MemoryFile, ...] = ()


class Claude(HistoryFormat):
    name = "claude"
    _has_several_accounts = False

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        is_conversation = "uuid" in record and isinstance(record.get("chat_messages"), list)
        return is_conversation or not _MEMORY_KEYS.isdisjoint(record)

    def look_ahead(self, records: Iterator[dict[str, Any]]) -> None:
        """An organisation's export holds all its members' accounts. In a person's own, the account is no user's id."""
        accounts = filter(None, map(_account_of, records))
        first = next(accounts, None)
        self._has_several_accounts = any(account != first for account in accounts)
        if self._has_several_accounts:
            self.options.remark(
                "The export holds several accounts, so each is a user. Its users.json says who they are, and "
                "--map-user UUID=NAME renames one."
            )

    def entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        owner = owner_of(user_id=_account_of(record)) if self._has_several_accounts else Owner()
        if not _MEMORY_KEYS.isdisjoint(record):
            return self._memories(_Memories.of(record), owner)
        chat = _Conversation.of(record)
        return self.messages(Conversation(chat.uuid, chat.name, chat.created_at, owner), self._kept_messages(chat))

    def _kept_messages(self, chat: _Conversation) -> Iterator[Message]:
        by_id = {message.uuid or str(position): message for position, message in enumerate(chat.chat_messages)}
        if len(by_id) < len(chat.chat_messages):
            raise UsageError("Two of its messages have the same uuid.")
        for message_id in self._kept_ids(by_id, chat.current_leaf_message_uuid):
            message = by_id[message_id]
            # What is attached was not written by the user, even where the export has its text.
            self.skipped[ATTACHMENTS] += max(len(message.attachments), len(message.files))
            # Where there are blocks, the `text` field joins them all, with the reasoning and notes about tools.
            text = self.spoken_text(message.content or message.text)
            if not text and role_named(message.sender) == "user":
                text = message.text  # The user's words may be in a block of a type that we do not know.
            yield Message(message_id, message.sender, text, message.created_at)

    def _kept_ids(self, by_id: dict[str, _Message], last: str) -> list[str]:
        """An older export names no parents, and lists the messages of all branches in the order of their writing."""
        if not any(message.parent_message_uuid in by_id for message in by_id.values()):
            return list(by_id)
        parents: dict[str, str | None] = {}
        previous = None
        for message_id, message in by_id.items():
            parent = message.parent_message_uuid
            if parent == _NO_PARENT:
                parents[message_id] = None
            else:
                parents[message_id] = parent if parent in by_id else previous
            previous = message_id
        if last not in by_id:
            last = max(reversed(by_id), key=lambda message_id: self.dates.stamp(by_id[message_id].created_at) or 0)
        return self.kept_branch(parents, last)

    def _memories(self, memories: _Memories, owner: Owner) -> Iterator[Entry]:
        account = memories.account_uuid
        yield from self.note([account], memories.conversations_memory, {"title": "Claude's memory"}, owner=owner)
        for project, text in memories.project_memories.items():
            metadata = {"title": "Claude's memory of a project", "project": project}
            yield from self.note([account, project], text, metadata, kind="semantic", owner=owner)
        for file in memories.memory_files:
            metadata = {"title": f"Claude's memory: {file.path.lstrip('/')}"}
            at = self.dates.stamp(file.updated_at)
            yield from self.note([account, file.path], file.content, metadata, at=at, owner=owner)


def _account_of(record: dict[str, Any]) -> Any:
    """The id of the account that a conversation or a set of memories belongs to, if the record names it."""
    account = record.get("account")
    return account.get("uuid") if isinstance(account, dict) else record.get("account_uuid")
