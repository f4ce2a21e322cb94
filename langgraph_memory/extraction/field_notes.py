"""How the typed profile is stored: one core note for each field, or for each item of a list, as in "plan tier: pro".

Being notes, the fields have sources and a history, and are forgotten, exported and erased like any other fact.
"""

from collections.abc import Iterable
from typing import Any

import orjson

from langgraph_memory.storage.extraction import PROFILE_FIELD
from langgraph_memory.storage.rows import Row, stable_id

POSITION = "position"
"""In the metadata of a note that holds one item of a list: its place in that list."""


def field_of(row: Row) -> str | None:
    """The field that a note holds. A nested field's name has dots, as in "address.city"."""
    field = orjson.loads(row.metadata).get(PROFILE_FIELD)
    return field if isinstance(field, str) else None


def field_id(field: str, subscope: str) -> str:
    """The id of a field's note, which stays the same as its value changes."""
    return stable_id("profile", field, subscope)


def written(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def note_text(field: str, value: Any) -> str:
    return f"{_label(field)}: {written(value)}"


def note_metadata(field: str, value: Any, position: int | None = None) -> dict[str, Any]:
    place = {} if position is None else {POSITION: position}
    return {"core": True, PROFILE_FIELD: field, "value": value, **place}


def position_of(note: Row) -> int | None:
    position = orjson.loads(note.metadata).get(POSITION)
    return position if isinstance(position, int) else None


def value_of(note: Row) -> Any:
    """A note's value. If its text has been edited, as by `update`, the value is what now follows the label."""
    field, value = str(field_of(note)), orjson.loads(note.metadata).get("value")
    if note.text == note_text(field, value):
        return value
    label, colon, rest = note.text.partition(":")
    return rest.strip() if colon and _label(label.strip()).casefold() == _label(field).casefold() else note.text


def ordered_notes(notes: Iterable[Row]) -> list[Row]:
    """The notes by the name of their field, and a list's items in their order."""
    return sorted(filter(field_of, notes), key=lambda note: (field_of(note), position_of(note) or 0))


def _label(field: str) -> str:
    return field.replace("_", " ").replace(".", " ")
