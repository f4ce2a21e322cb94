"""The reader that all formats of a person's history share: conversations with an assistant, and what it remembered.

A format says what each record of its files holds. This module streams the files, checks the records' shape, makes the
entries, and counts what is left out.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import role_named, text_of, without_thoughts
from langgraph_memory.records import Form
from langgraph_memory.scopes import Kind
from langgraph_memory.storage.rows import message_record_id, stable_id
from langgraph_memory.transfer.archives import ChatExport
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.entries import (
    Entry,
    Located,
    Owner,
    Stream,
    UnreadableSourceError,
    convert,
    imported_row,
    message_entries,
    non_empty,
)
from langgraph_memory.transfer.incoming import Incoming
from langgraph_memory.transfer.json_stream import read_records
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.report import Problem

# The causes for which several formats leave something out, as the report words them.
TOOL_USE = "tool calls and results"
REASONING = "reasoning steps"
ATTACHMENTS = "images and attached files"
SYSTEM = "system and hidden messages"

_MAX_BAD_RECORDS = 10_000
"""The report holds every bad record, so a small zip with millions of them would fill the RAM."""

Time = str | float | None
AnyShape = TypeVar("AnyShape", bound="Shape")


class Shape(BaseModel):
    """The fields that we read of an object in a file. Other fields are ignored, and `null` counts as missing."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}

    @classmethod
    def of(cls: type[AnyShape], record: Any) -> AnyShape:
        try:
            return cls.model_validate(record)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UsageError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None


class Conversation(NamedTuple):
    """A conversation as its source names it."""

    id: str
    title: str = ""
    began: Time = None
    owner: Owner = Owner()


class Message(NamedTuple):
    """A message whose `id` is unique within its conversation, and is the same in a later export."""

    id: str
    role: str
    text: str
    at: Time = None
    name: str | None = None


class HistoryFormat(ABC):
    """One reading of one source, from its start to its end."""

    name: ClassVar[str]

    def __init__(self, options: Options) -> None:
        self.options = options
        self.dates = DateParser(options)
        self.file_name = ""
        """The name of the file that is being read."""
        self.skipped = Counter[str]()
        """How many things were left out, by cause."""

    @staticmethod
    @abstractmethod
    def recognises(record: dict[str, Any]) -> bool:
        """Whether a record has this format's shape."""

    def look_ahead(self, records: Iterator[dict[str, Any]]) -> None:  # noqa: B027
        """Learn what must be known of the whole source before its first entry. Records are read only if asked for."""

    @abstractmethod
    def entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        """Yield what one record holds."""

    def last_entries(self) -> Iterable[Entry]:
        """What can be told only when all records have been read."""
        return ()

    def messages(self, conversation: Conversation, messages: Iterable[Message]) -> Iterator[Entry]:
        """Yield what the user and the assistant said. A message with no time takes that of the one before it."""
        metadata = non_empty({"title": text_of(conversation.title), "source": self.name})
        thread_id = self._thread_id(conversation)
        at = self.dates.stamp(conversation.began or None)
        for message in messages:
            role = role_named(message.role)
            text = text_of(message.text)
            if role == "assistant":
                text = without_thoughts(text)
            at = self.dates.stamp(message.at) if message.at else at
            if role in ("system", "tool"):
                self.skipped[SYSTEM if role == "system" else TOOL_USE] += 1
            elif not text.strip():
                self.skipped["messages with no text"] += 1
            else:
                yield from message_entries(
                    conversation.owner,
                    thread_id,
                    message.id,
                    message.role,
                    text,
                    name=message.name,
                    metadata=metadata,
                    created=at,
                )

    def spoken_text(self, content: str | list[Any]) -> str:
        """The text of a message's content. Its other parts are counted as left out."""
        if isinstance(content, str):
            return text_of(content)
        spoken = []
        for part in content:
            if isinstance(part, dict) and (cause := _cause_to_skip(part)):
                self.skipped[cause] += 1
            else:
                spoken.append(part)
        return text_of(spoken)

    def note(
        self,
        identity: Iterable[str],
        text: str,
        metadata: Mapping[str, Any],
        *,
        kind: Kind = "factual",
        form: Form = "note",
        at: int | None = None,
        sources: Iterable[str] = (),
        owner: Owner | None = None,
    ) -> Iterator[Entry]:
        """Yield a memory unless it is empty. A later export updates the memory that has the same `identity`."""
        text = text_of(text).strip()
        if not text:
            return
        cleaned = {name: text_of(value) if isinstance(value, str) else value for name, value in metadata.items()}
        row = imported_row(
            stable_id(self.name, *identity),
            text,
            non_empty(cleaned) | {"source": self.name},
            kind=self.options.kind or kind,
            created=at,
            updated=at,
            form=form,
            sources=orjson.dumps(list(sources)).decode(),
        )
        yield Entry(owner or Owner(), [row])

    def record_id(self, conversation: Conversation, message_id: str) -> str:
        """The id that a message gets in this store, for the `sources` of a memory that was drawn from it."""
        return message_record_id(self._thread_id(conversation), message_id)

    def kept_branch(self, parents: Mapping[str, str | None], last: str) -> list[str]:
        """The ids from the first message to the `last`, in a tree where each edit or new try began another branch."""
        branch: dict[str, None] = {}
        current: str | None = last
        while current is not None:
            if current in branch or current not in parents:
                raise UsageError(f"Its messages do not lead back to a first one: {current!r} is missing or repeats.")
            branch[current] = None
            current = parents[current]
        self.skipped["messages that an edit or a new try replaced"] += len(parents) - len(branch)
        return list(reversed(branch))

    def _thread_id(self, conversation: Conversation) -> str:
        return f"{self.name}-{stable_id(conversation.id)}"


def _cause_to_skip(part: dict[str, Any]) -> str | None:
    part_type = str(part.get("type") or ("text" if "text" in part else ""))  # Gemini's parts have no type.
    if "tool" in part_type:
        return TOOL_USE
    if "reasoning" in part_type or "thinking" in part_type or part.get("thought"):
        return REASONING
    return None if part_type.endswith("text") else "parts that are not text"


def read(format: type[HistoryFormat], export: ChatExport, options: Options) -> Stream[Entry]:
    """Yield the entries of all files of an export, and report what was left out."""
    reader = format(options)
    with closing(_readable_records(export, options)) as records:
        reader.look_ahead(records)
    bad_records = 0
    for file in export.files:
        reader.file_name = file.name
        prefix = f"{file.name}, " if len(export.files) > 1 else ""
        for entry in convert(read_records(file, options), reader.entries):
            bad_records += isinstance(entry, Problem)
            if isinstance(entry, Problem) and bad_records > _MAX_BAD_RECORDS:
                raise UnreadableSourceError(f"Stopped after {_MAX_BAD_RECORDS:,} bad records, at {prefix}{entry}")
            yield replace(entry, where=prefix + entry.where) if prefix else entry
    yield from convert([Located("the saved memories", None)], lambda _: reader.last_entries())
    reader.skipped["other files of the export"] = export.other_files
    for cause, count in (+reader.skipped).most_common():
        options.remark(f"Skipped {cause}: {count:,}.")


def _readable_records(export: ChatExport, options: Options) -> Generator[dict[str, Any], None, None]:
    for file in export.files:
        with closing(read_records(file, options)) as records:
            yield from (record.value for record in records if isinstance(record, Located))


def with_own_thread(incoming: Incoming) -> Incoming:
    """Give a message a thread id that only its owner has.

    A thread belongs to the first user who chats in it, which would lock out all others who imported the same file.
    """
    thread_id = incoming.latest.thread_id
    if thread_id is None:
        return incoming
    format_name = thread_id.rpartition("-")[0]
    own_id = f"{format_name}-{stable_id(incoming.space, thread_id)}"
    return replace(incoming, rows=[row._replace(thread_id=own_id) for row in incoming.rows])
