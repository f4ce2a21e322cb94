"""Turns records, events, jobs and counts into the JSON that the page draws."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from langgraph_memory.extraction.field_notes import written
from langgraph_memory.records import TRIPLE, Failure, ProfileValue, RecalledMemory, Record
from langgraph_memory.scopes import parse_namespace
from langgraph_memory.search.reasons import in_words, reasons_of

Json = dict[str, Any]

_PREVIEW_LENGTH = 600


def clip(text: str) -> str:
    return f"{text[:_PREVIEW_LENGTH]}…" if len(text) > _PREVIEW_LENGTH else text


def as_json(item: Any, **replaced: Any) -> Json:
    """The fields of a dataclass, with some replaced."""
    return {field.name: getattr(item, field.name) for field in fields(item)} | replaced


def page_of(items: Sequence[Json], limit: int) -> Json:
    """The first `limit` items, and whether there are more. The caller fetches one more than it shows."""
    return {"items": items[:limit], "more": len(items) > limit}


def preview(record: Record) -> Json:
    """Describe a record for a list: its text is cut short, and it has no metadata."""
    text = clip(record.excerpt or record.text)
    return as_json(record, text=text, excerpt=None, scope=record.scope.ids(), metadata={})


def previews(records: Iterable[Record]) -> list[Json]:
    return [preview(record) for record in records]


def in_full(record: Record) -> Json:
    # Metadata values are sent as text, because JavaScript would round a long number.
    metadata = {name: written(value) for name, value in record.metadata.items()}
    return as_json(record, scope=record.scope.ids(), metadata=metadata)


def hit(record: Record) -> Json:
    return preview(record) | {"reasons": _reasons(reasons_of(record.why or {}))}


def recalled(memory: RecalledMemory) -> Json:
    return preview(memory.record) | {"reasons": _reasons(memory.reasons), "is_forgotten": memory.is_forgotten}


def _reasons(parts: Mapping[str, float]) -> list[Json]:
    return [{"text": in_words(name, part), "part": part} for name, part in parts.items()]


def profile_value(each: ProfileValue) -> Json:
    return preview(each.record) | {"field": each.field, "value": written(each.value)}


def triple(record: Record) -> Json:
    return {"id": record.id} | {part: str(record.metadata[part]) for part in TRIPLE}


def failures(failed: Iterable[Failure]) -> list[Json]:
    """Describe failed jobs. The scope is `None` for one that belongs to the whole store."""
    scopes = ((failure, parse_namespace(failure.scope).scope) for failure in failed)
    return [asdict(failure) | {"scope": scope and scope.ids()} for failure, scope in scopes]
