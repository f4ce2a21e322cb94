"""Discovery Engine (Agent Search) documents, one a line."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from langgraph_memory.errors import LimitError, UsageError
from langgraph_memory.scopes import Scope
from langgraph_memory.storage.rows import Row, stable_id
from langgraph_memory.transfer import flat
from langgraph_memory.transfer.columns import ColumnMapper
from langgraph_memory.transfer.entries import Entry, Stream, as_object, convert, with_snake_keys
from langgraph_memory.transfer.files import create_text
from langgraph_memory.transfer.json_stream import read_records
from langgraph_memory.transfer.options import Options

# The documents that we write have three further fields: the memory's id, a token for its scope, and our mark.
ID_FIELD = "memory_id"
SCOPE_FIELD = "memory_scope"
MARK_FIELD = "memory_source"
MARK = "langgraph-memory"

_MAX_CONTENT_BYTES = 1_000_000
_MAX_EXACT_INTEGER = 2**53
_FIELD_NAME = re.compile(r"(?!memory_)[A-Za-z][A-Za-z0-9_]*")
_TEXT_MIME_TYPE = re.compile(r"text/|application/(json|xml)")


def recognises(record: dict[str, Any]) -> bool:
    content = record.get("content")
    has_content = isinstance(content, dict) and not content.keys().isdisjoint(("mimeType", "mime_type", "rawBytes"))
    return has_content or not record.keys().isdisjoint(("structData", "struct_data", "jsonData", "json_data"))


def read(path: Path, options: Options) -> Stream[Entry]:
    mapper = ColumnMapper(options)
    return convert(read_records(path, options), lambda document: [to_entry(document, mapper)])


def write(rows: Iterable[Row], path: Path, *, structured: bool) -> None:
    with create_text(path) as file:
        for row in rows:
            document = to_document(row, structured=structured)
            file.write(orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE).decode())


def data_of(document: dict[str, Any]) -> dict[str, Any]:
    """A document's fields, which it may hold as an object or as JSON text."""
    parts = with_snake_keys("The document", document)
    return as_object("structData", parts.get("struct_data")) or as_object("jsonData", parts.get("json_data"))


def to_entry(document: dict[str, Any], mapper: ColumnMapper) -> Entry:
    """Read a document. Its text is its content if it has any, and otherwise one of its fields."""
    data = data_of(document)
    content = with_snake_keys("content", document.get("content"))
    text = _decode_content(content)
    if data.get(MARK_FIELD) == MARK:
        fields = {name: value for name, value in data.items() if name not in (SCOPE_FIELD, MARK_FIELD, ID_FIELD)}
        return mapper.entry(fields | {"id": data.get(ID_FIELD)}, text=text)
    if text is None and not mapper.has_column_for("text", data):
        if content.get("uri"):
            raise UsageError(f"Its content is at {content['uri']}, which is not fetched.")
        raise UsageError(f"It has no text. Name the field, as --column text=NAME. It has: {', '.join(data)}.")
    if document.get("id"):
        data = data | {"id": document["id"]}
    return mapper.entry(data, text=text)


def document_id(row: Row) -> str:
    return f"m-{stable_id(row.scope.space, row.id)}"


def to_document(row: Row, *, structured: bool, metadata_as_fields: bool = True) -> dict[str, Any]:
    """A structured data store takes the text as a field, and any other takes it as the document's content.

    Without `metadata_as_fields`, all metadata is one JSON text, whose type cannot conflict with a schema.
    """
    data = flat.to_fields(row, lambda name, value: metadata_as_fields and _can_be_field(name, value))
    data[ID_FIELD] = data.pop("id")
    data[SCOPE_FIELD] = scope_token(row.scope)
    data[MARK_FIELD] = MARK
    document = {"id": document_id(row), "structData": data}
    if structured:
        return document
    content = data.pop("text").encode()
    if len(content) > _MAX_CONTENT_BYTES:
        raise LimitError(
            f"Memory {row.id!r} has {len(content):,} bytes, and a document holds {_MAX_CONTENT_BYTES:,}. Split it."
        )
    return document | {"content": {"mimeType": "text/plain", "rawBytes": b64encode(content).decode()}}


def scope_token(scope: Scope) -> str:
    """A hash that stands for a scope in a search filter, where the characters of an id could be read as syntax."""
    return stable_id("scope", scope.path)


def _decode_content(content: dict[str, Any]) -> str | None:
    if not content.get("raw_bytes"):
        return None
    mime_type = str(content.get("mime_type") or "text/plain")
    if not _TEXT_MIME_TYPE.match(mime_type):
        raise UsageError(f"Its content is {mime_type}, and only text can be imported.")
    # The base64 may be wrapped, may lack its padding, and may use the URL-safe alphabet.
    unpadded = "".join(str(content["raw_bytes"]).split()).rstrip("=")
    padding = "=" * (-len(unpadded) % 4)
    try:
        return b64decode(unpadded + padding, altchars="-_", validate=True).decode("utf-8-sig")
    except ValueError as error:
        raise UsageError("Its rawBytes is not UTF-8 text in base64.") from error


def _can_be_field(name: str, value: Any) -> bool:
    """Whether a data store's schema allows this name, and would give this value back unchanged."""
    items = value if isinstance(value, list) else [value]
    return _FIELD_NAME.fullmatch(name) is not None and all(_is_stored_exactly(item) for item in items)


def _is_stored_exactly(value: Any) -> bool:
    if isinstance(value, int):  # A data store holds every number as a float.
        return abs(value) < _MAX_EXACT_INTEGER
    return isinstance(value, (str, float))
