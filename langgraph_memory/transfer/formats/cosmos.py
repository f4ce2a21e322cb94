"""Azure Cosmos DB: the turn, thread and summary documents of Microsoft's design guide and its memory toolkit.

A document's `ttl` is not applied, because the document does not say whether its container has expiry switched on.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import role_named, text_of
from langgraph_memory.scopes import Kind, check_id
from langgraph_memory.storage.rows import Row, summary_id
from langgraph_memory.storage.transfer import ThreadSorter
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.entries import (
    Entry,
    Located,
    Owner,
    Stream,
    as_list,
    as_object,
    convert,
    imported_row,
    key_of,
    message_entries,
    named_owner,
    non_empty,
    owner_of,
    superseded,
    with_snake_keys,
)
from langgraph_memory.transfer.json_stream import read_records
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.report import Problem

_KIND_BY_TYPE: dict[str, Kind] = {
    "fact": "factual",
    "user_summary": "factual",
    "episodic": "episodic",
    "procedural": "semantic",
}
_SUMMARY_TYPES = ("thread_summary", "summary")
_METADATA_FIELDS = ("tags", "agent_id", "entity_id", "salience", "confidence")
_TIME_FIELDS = ("timestamp", "created_at", "started_at", "_ts")


def recognises(record: dict[str, Any]) -> bool:
    fields = with_snake_keys("The document", record)
    has_known_type = fields.get("type") in ("turn", *_KIND_BY_TYPE, *_SUMMARY_TYPES) and "content" in fields
    lists_messages = isinstance(fields.get("messages", fields.get("turns")), list)
    return "thread_id" in fields and (has_known_type or lists_messages or "turn_index" in fields)


def read(path: Path, options: Options) -> Stream[Entry]:
    """An export lists its documents in no order, so all are read and sorted by thread before any is converted."""
    with closing(ThreadSorter()) as sorter:
        reader = _DocumentReader(options, sorter)
        for record in read_records(path, options):
            if isinstance(record, Problem):
                yield record
            else:
                reader.add(record)
        yield from reader.entries()


class _DocumentReader:
    """Collects the documents of one export, and then turns them into entries."""

    def __init__(self, options: Options, sorter: ThreadSorter) -> None:
        self._sorter = sorter
        self._dates = DateParser(options)
        self._columns = options.columns

    def add(self, document: Located[dict[str, Any]]) -> None:
        fields = with_snake_keys("The document", document.value)
        try:
            at = self._time(fields)
        except UsageError:  # The bad date is reported later, when the document is converted.
            at = None
        self._sorter.add(
            [document.where, document.value],
            thread=fields.get("thread_id"),
            position=fields.get("turn_index"),
            at=at,
            speakers=_user_entities(fields),
        )

    def entries(self) -> Stream[Entry]:
        documents = (Located(where, document) for where, document in self._sorter.documents())
        return convert(documents, self._to_entries)

    def _to_entries(self, document: dict[str, Any]) -> Iterator[Entry]:
        fields = with_snake_keys("The document", document)
        owner = self._owner(fields)
        document_type = str(fields.get("type"))
        metadata = _metadata(fields)
        if document_type in _KIND_BY_TYPE:
            key = key_of(fields.get("id"), "cosmos", fields.get("thread_id"))
            yield Entry(owner, [self._row(key, fields, fields.get("content"), metadata, _KIND_BY_TYPE[document_type])])
            return

        thread_id = check_id("threadId", fields.get("thread_id"))
        if document_type in _SUMMARY_TYPES:
            summary = fields.get("content")
        else:
            yield from self._messages(owner, thread_id, fields, metadata)
            summary = fields.get("summary")
            if not summary:
                return
        row = self._row(summary_id(thread_id, ""), fields, summary, metadata, "episodic")
        if row.state == "current":
            yield Entry(owner, [row._replace(form="summary", thread_id=thread_id)])

    def _owner(self, fields: dict[str, Any]) -> Owner:
        owner = named_owner(fields, self._columns)
        if owner.user_id or "user_id" in self._columns:
            return owner
        speakers = self._sorter.speakers(fields.get("thread_id"))
        if len(speakers) > 1:
            raise UsageError("Several users speak in its thread. Give its documents the userId of their owner.")
        return owner_of(user_id=speakers[0] if speakers else None, tenant_id=owner.tenant_id)

    def _time(self, fields: dict[str, Any]) -> int | None:
        times = list(non_empty(fields, *_TIME_FIELDS).values())
        return self._dates.stamp(times[0]) if times else None

    def _row(self, key: str, fields: dict[str, Any], text: Any, metadata: dict[str, Any], kind: Kind) -> Row:
        updated = self._dates.stamp(fields.get("updated_at") or fields.get("_ts"))
        row = imported_row(key, text, metadata, kind=kind, created=self._time(fields), updated=updated)
        return superseded(row, updated) if fields.get("superseded_by") else row

    def _messages(
        self, owner: Owner, thread_id: str, fields: dict[str, Any], metadata: dict[str, Any]
    ) -> Iterator[Entry]:
        document_id = fields.get("id", fields.get("turn_index"))
        for position, message in enumerate(_messages_in(fields)):
            message_id = f"{document_id}/{position}"
            if "messages" in message:  # A thread's document may list whole turns, each with its own messages.
                turn = message if self._time(message) else message | non_empty(fields, *_TIME_FIELDS)
                yield from self._messages(owner, thread_id, turn | {"id": message_id}, metadata)
                continue
            content = message.get("content")
            if not isinstance(content, (str, list, type(None))):
                raise UsageError(f"A message's content must be text, not {type(content).__name__}.")
            yield from message_entries(
                owner,
                thread_id,
                message_id,
                message.get("role"),
                text_of(content),
                name=message.get("name") or message.get("author_name"),
                created=self._time(message) or self._time(fields),
                metadata=metadata | _metadata(message),
            )


def _messages_in(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """A document lists messages, is one message itself, or holds only a summary."""
    listed = as_list("messages", fields.get("messages") or fields.get("turns"))
    if listed:
        return [with_snake_keys("A message", message) for message in listed]
    if "content" in fields:
        return [fields]
    if fields.get("summary"):
        return []
    raise UsageError("It has no messages, content or summary.")


def _metadata(fields: dict[str, Any]) -> dict[str, Any]:
    return non_empty(fields, *_METADATA_FIELDS) | as_object("metadata", fields.get("metadata"))


def _user_entities(fields: dict[str, Any]) -> Iterator[str]:
    """Yield the `userId` of a document and its messages. The design guide has only the user messages' `entityId`."""
    if fields.get("user_id"):
        yield str(fields["user_id"])
    elif role_named(fields.get("role")) == "user" and fields.get("entity_id"):
        yield str(fields["entity_id"])
    listed = fields.get("messages") or fields.get("turns")
    if isinstance(listed, list):
        for message in listed:
            if isinstance(message, dict):
                yield from _user_entities(with_snake_keys("A message", message))
