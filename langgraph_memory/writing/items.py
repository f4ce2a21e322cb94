"""Turns store items into ledger rows and back.

In a memory's namespace, a value's `text` (or LangMem's `content`) is the memory, and the rest is its metadata.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from typing import Any, cast

import orjson
from langgraph.store.base import PutOp, get_text_at_path

from langgraph_memory.errors import UsageError
from langgraph_memory.language.terms import split_passages
from langgraph_memory.scopes import parse_namespace
from langgraph_memory.storage.rows import Draft, Passage, Row
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_PATH, MAX_TEXT, UNSTORABLE, check_size, to_json
from langgraph_memory.writing.drafts import draft

_TEXT_KEYS = ("text", "content", "memory")
_COLUMNS_IN_VALUE = ("role", "name", "thread_id", "author")
"""The columns that a memory's value shows beside its text."""
_COLUMNS_KEPT_BY_EDIT = (*_COLUMNS_IN_VALUE, "form", "seq", "origin")
_MAX_TTL_MINUTES = 1e9


def as_value(row: Row) -> dict[str, Any]:
    """The value as it was put or, for a memory that was written another way, one made from its columns."""
    if row.value is not None:
        return cast(dict[str, Any], orjson.loads(row.value))
    columns = {name: getattr(row, name) for name in _COLUMNS_IN_VALUE if getattr(row, name) is not None}
    return {"text": row.text, "metadata": orjson.loads(row.metadata), **columns}


def as_item(row: Row) -> dict[str, Any]:
    """The arguments of LangGraph's `Item` for a row."""
    return {
        "namespace": tuple(row.namespace.split(".")),
        "key": row.key,
        "value": as_value(row),
        "created_at": clock.to_datetime(row.created_at),
        "updated_at": clock.to_datetime(row.updated_at),
    }


def ttl_span(minutes: float | None) -> int | None:
    """Check a store TTL, which is in minutes, and convert it to the ledger's microseconds."""
    if minutes is None:
        return None
    if not (isinstance(minutes, (int, float)) and 0 <= minutes < _MAX_TTL_MINUTES):
        raise UsageError(f"ttl is a number of minutes, from 0 to a billion, not {minutes!r}.")
    return int(minutes * 60 * clock.SECOND)


def to_draft(
    op: PutOp, fields: Sequence[str], zone_at: Callable[[str], tzinfo], ttl: int | None = None, old: Row | None = None
) -> Draft:
    """What a put writes.

    Args:
        fields: The store's default paths to embed.
        zone_at: Gives the time zone of the space at a path.
        old: The row that the put replaces.
    """
    namespace, now = ".".join(op.namespace), clock.now()
    check_size("The namespace with the key", len(f"{namespace}{op.key}".encode(errors="replace")), MAX_PATH, "bytes")
    value_json = to_json("The value", dict(op.value) if isinstance(op.value, Mapping) else op.value)
    value = orjson.loads(value_json)
    space, scope, kind = parse_namespace(namespace)
    row = Row(
        namespace=namespace,
        key=op.key,
        value=value_json,
        kind=kind,
        subscope=scope.subscope if scope else "",
        cause="store",
        created_at=now,
        updated_at=now,
        valid_from=now,
        ttl=ttl,
        expires_at=None if ttl is None else now + ttl,
    )
    if kind is None:
        paths = fields if op.index is None else op.index or ()
        return _plain_item_draft(row, _texts_at(value, paths))
    if old is not None:
        row = row._replace(**{name: getattr(old, name) for name in _COLUMNS_KEPT_BY_EDIT})
    row = _with_text_and_metadata(row, value, op.index or None)
    if op.index is False or not row.text:
        return Draft(row, [])  # A row with no passages is never searched, so nothing is derived from it.
    return draft(row, zone_at(space))


def _texts_at(value: dict[str, Any], paths: Sequence[str]) -> list[str]:
    found = (text for path in paths for text in get_text_at_path(value, path))
    return [UNSTORABLE.sub("\ufffd", text) for text in found if text.strip()]


def _with_text_and_metadata(row: Row, value: dict[str, Any], paths: Sequence[str] | None) -> Row:
    """Split a value into the memory's text and its metadata."""
    text_key = next((key for key in _TEXT_KEYS if value.get(key)), None)
    inner = value[text_key] if text_key else None
    is_nested = isinstance(inner, dict) and inner.keys() == {"content"}  # LangMem's store manager writes this shape.
    text_path = f"{text_key}.content" if is_nested else text_key or "$"
    text = "\n".join(_texts_at(value, paths or [text_path]))
    check_size("The memory's text", len(text), MAX_TEXT)

    metadata = {}
    for key, item in value.items():
        repeats_a_column = key in _COLUMNS_IN_VALUE and item == getattr(row, key)
        if key != text_key and not repeats_a_column:
            metadata[key] = item
    if isinstance(metadata.get("metadata"), dict):
        metadata |= metadata.pop("metadata")
    return row._replace(text=text, metadata=orjson.dumps(metadata).decode())


def _plain_item_draft(row: Row, texts: list[str]) -> Draft:
    """A plain item keeps its indexed texts, joined, as its `text`, so that a reindex can embed them again."""
    joined = "\n".join(texts)
    check_size("The value's indexed text", len(joined), MAX_TEXT)
    passages, offset = [], 0
    for text in texts:
        passages += [Passage(offset + start, offset + stop, b"") for start, stop in split_passages(text)]
        offset += len(text) + 1
    return Draft(row._replace(text=joined), passages)
