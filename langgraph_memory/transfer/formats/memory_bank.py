"""Vertex AI Memory Bank: memories with their scope, and the conversation events that were sent to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import role_named, text_of
from langgraph_memory.scopes import Kind
from langgraph_memory.storage.rows import Row, stable_id
from langgraph_memory.support.limits import to_json
from langgraph_memory.transfer.column_names import normalise_name
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.entries import (
    Entry,
    Owner,
    Stream,
    as_list,
    as_object,
    convert,
    imported_row,
    message_entries,
    named_owner,
    non_empty,
    with_snake_keys,
)
from langgraph_memory.transfer.json_stream import read_records
from langgraph_memory.transfer.options import Options

_IMPERSONAL_KEYS = {"appname", "agentname", "agentid", "sessionid"}


def recognises(record: dict[str, Any]) -> bool:
    fields = _fields_of(record)
    has_content = not fields.keys().isdisjoint(("fact", "structured_content"))
    return "direct_contents_source" in fields or (has_content and isinstance(fields.get("scope"), dict))


def read(path: Path, options: Options) -> Stream[Entry]:
    dates = DateParser(options)

    def to_entries(record: dict[str, Any]) -> Iterator[Entry]:
        fields = _fields_of(record)
        owner, scope_metadata = _split_scope(as_object("scope", fields.get("scope")), options)
        if "direct_contents_source" in fields:
            yield from _event_entries(fields, owner, scope_metadata, dates)
        else:
            yield Entry(owner, [_memory_row(fields, scope_metadata, options.kind or "factual", dates)])

    return convert(read_records(path, options), to_entries)


def _fields_of(record: dict[str, Any]) -> dict[str, Any]:
    """The result of a retrieval wraps each memory in an object with the key "memory"."""
    is_wrapped = isinstance(record.get("memory"), dict)
    return with_snake_keys("The record", record["memory"] if is_wrapped else record)


def _split_scope(scope: dict[str, Any], options: Options) -> tuple[Owner, dict[str, Any]]:
    """Split a Memory Bank scope into the owner and the other keys, which become metadata."""
    owner = named_owner(scope, options.columns)
    others = {key: value for key, value in scope.items() if named_owner({key: value}, options.columns) == Owner()}
    # An app chooses these keys freely. An unknown one may name a person, unless the caller said that none does.
    unknown = sorted(key for key in others if normalise_name(key) not in _IMPERSONAL_KEYS)
    if unknown and not owner.user_id and options.columns.get("user_id") != "":
        choices = " or ".join(f"--column user_id={key}" for key in unknown)
        raise UsageError(f"If a key of its scope holds the user, name it: {choices}. If none does: --column user_id=.")
    return owner, others


def _memory_row(fields: dict[str, Any], scope_metadata: dict[str, Any], kind: Kind, dates: DateParser) -> Row:
    data = with_snake_keys("structuredContent", fields.get("structured_content")).get("data")
    text = fields.get("fact") or (to_json("structuredContent", data) if data else "")
    own_metadata = as_object("metadata", fields.get("metadata"))
    topics = [_unwrap_value(topic) for topic in as_list("topics", fields.get("topics"))]
    metadata = non_empty({"topic": topics[0] if len(topics) == 1 else topics})
    metadata |= scope_metadata
    metadata |= non_empty({"description": fields.get("description"), "title": fields.get("display_name")})
    metadata |= {name: _unwrap_value(value) for name, value in own_metadata.items()}
    return imported_row(
        stable_id("memory-bank", fields.get("name") or (text, scope_metadata)),
        text,
        metadata,
        kind=kind,
        created=dates.stamp(fields.get("create_time")),
        updated=dates.stamp(fields.get("update_time")),
        expires_at=dates.stamp(fields.get("expire_time")),
    )


def _unwrap_value(wrapped: Any) -> Any:
    """The one value that is set in an object such as {"stringValue": "chat"}."""
    if not isinstance(wrapped, dict):
        return wrapped
    return next((value for value in wrapped.values() if value is not None), None)


def _event_entries(
    fields: dict[str, Any], owner: Owner, metadata: dict[str, Any], dates: DateParser
) -> Iterator[Entry]:
    """Yield the messages of an `ingestEvents` request. Missing ids are derived, so a second import finds them again."""
    source = as_object("directContentsSource", fields["direct_contents_source"])
    events = as_list("events", source.get("events"))
    thread_id = fields.get("stream_id") or f"events-{stable_id(events[:1])}"
    for position, written in enumerate(events):
        event = with_snake_keys("An event", written)
        content = as_object("content", event.get("content"))
        parts = [as_object("A part", part) for part in as_list("parts", content.get("parts"))]
        text = text_of([part.get("text") for part in parts if not part.get("thought")])
        role = content.get("role")
        at = dates.stamp(event.get("event_time") or event.get("timestamp"))
        message_id = event.get("event_id") or (at or position, role, text)
        # The event of a session names its author: "user", or one of the app's agents.
        agent = None if role_named(event.get("author")) == "user" else event.get("author")
        role = role or ("assistant" if agent else "user")
        yield from message_entries(owner, thread_id, message_id, role, text, name=agent, created=at, metadata=metadata)
