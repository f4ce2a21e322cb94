"""A memory as one flat record, for the CSV, Markdown and Discovery Engine exports, and the way back."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import orjson

from langgraph_memory.records import FORMS, MESSAGE
from langgraph_memory.scopes import KINDS, check_kind
from langgraph_memory.storage.rows import WAITING, Row
from langgraph_memory.support.limits import MAX_ID, MAX_PATH, check_choice, check_text
from langgraph_memory.transfer.dates import DateParser, iso, local_iso
from langgraph_memory.transfer.entries import Entry, Owner, as_object, imported_row, non_empty, owner_of

_TIMES = ("created_at", "updated_at", "expires_at")
# A row's `thread_id` is exported as "conversation", because the field `thread_id` holds that of its scope.
_ROW_ATTRIBUTES = {"author": "author", "role": "role", "speaker": "name", "conversation": "thread_id"}
_DISTINCTIVE_FIELDS = ("form", "speaker", "conversation")

FIELDS = ("id", "text", "kind", "form", *_TIMES, *Owner._fields, *_ROW_ATTRIBUTES, "metadata")
"""The fields of a flat record. Any other field that it has is metadata."""


def to_fields(row: Row, can_be_field: Callable[[str, Any], bool]) -> dict[str, Any]:
    """Flatten a row. Metadata for which `can_be_field` is true gets its own field; the rest is JSON in `metadata`."""
    fields: dict[str, Any] = {"id": row.id, "text": row.text}
    metadata = orjson.loads(row.metadata)
    for name, value in non_empty(metadata).items():
        if name not in FIELDS and can_be_field(name, value):
            fields[name] = metadata.pop(name)
    fields |= {"kind": row.kind, "form": row.form}
    fields |= {name: iso(getattr(row, name)) for name in _TIMES}
    fields["created_at"] = local_iso(row.created_at, row.utc_offset)
    fields |= row.scope.ids()
    fields |= {name: getattr(row, attribute) for name, attribute in _ROW_ATTRIBUTES.items()}
    if metadata:
        fields["metadata"] = orjson.dumps(metadata).decode()
    return non_empty(fields)


def has_export_columns(names: Collection[str]) -> bool:
    """Whether a table is our export, even with a few of its columns renamed or removed."""
    distinctive = sum(name in names for name in _DISTINCTIVE_FIELDS)
    return distinctive > 1 and sum(name in names for name in FIELDS) > len(FIELDS) / 2


def is_exported(fields: Mapping[str, Any]) -> bool:
    """Whether we exported this record. A row that someone added to an export has no id, and counts as a plain row."""
    if not (fields.get("id") and "updated_at" in fields and "kind" in fields and "form" in fields):
        return False
    if fields["form"] in FORMS and fields["kind"] in KINDS:
        return True
    # A row of our export with a mistyped kind or form is still ours, so that the mistake is reported.
    return bool(fields["form"]) and has_export_columns(fields)


def from_fields(fields: Mapping[str, Any], dates: DateParser) -> Entry:
    """Read a record that `to_fields` made."""
    fields = non_empty(fields)
    metadata = {name: value for name, value in fields.items() if name not in FIELDS}
    attributes: dict[str, Any] = {}
    for name, attribute in _ROW_ATTRIBUTES.items():
        if name in fields:
            attributes[attribute] = check_text(name, fields[name], MAX_ID)
    row = imported_row(
        check_text("The id", str(fields["id"]), MAX_PATH),
        fields.get("text", ""),
        metadata | as_object("metadata", fields.get("metadata")),
        kind=check_kind(fields.get("kind")),
        created=dates.stamp(fields.get("created_at")),
        utc_offset=dates.offset(fields.get("created_at")),
        updated=dates.stamp(fields.get("updated_at")),
        expires_at=dates.stamp(fields.get("expires_at")),
        form=check_choice("form", fields["form"], FORMS),
        pending=WAITING if fields["form"] == MESSAGE and fields.get("role") != "tool" else None,
        **attributes,
    )
    return Entry(owner_of(**non_empty(fields, *Owner._fields)), [row])
