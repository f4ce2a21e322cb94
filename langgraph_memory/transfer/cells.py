"""Reads and writes the single values of a table, in the forms that spreadsheets and databases give them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

import orjson

from langgraph_memory.support.limits import to_json
from langgraph_memory.transfer.dates import is_bare_day

_TAG_SEPARATOR = re.compile(r"[,;|、，；\n]|\s+(?=#)")
_SPELLINGS_OF_NULL = ("", "null", "none", "nan", "nat", "n/a", "na", "#n/a", "-", "\\n")


def has_value(value: Any) -> bool:
    return value is not None and str(value).strip().lower() not in _SPELLINGS_OF_NULL


def id_as_text(value: Any) -> str:
    if isinstance(value, (dict, list)):  # MongoDB wraps an id in an object.
        return to_json("The id", {"id": value})
    if isinstance(value, float) and value.is_integer():  # A spreadsheet or pandas may have turned 7 into 7.0.
        return str(int(value))
    return str(value).strip()


def number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def date_as_metadata(written: Any, moment: datetime) -> str:
    """A day stays a day, and a time is given in UTC, so that filters can compare them as text."""
    return moment.date().isoformat() if is_bare_day(written, moment) else moment.astimezone(timezone.utc).isoformat()


def split_tags(value: Any) -> list[Any]:
    """Read tags from a list, from a list written out as JSON or Python, or from text with separators."""
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("[") and text.endswith("]"):
            with suppress(orjson.JSONDecodeError):
                return split_tags(orjson.loads(text))
            tags = [tag.strip(" '\"") for tag in text[1:-1].split(",")]
        else:
            tags = [tag.strip().removeprefix("#") for tag in _TAG_SEPARATOR.split(text)]
    else:
        tags = value if isinstance(value, list) else [value]
    return [tag if isinstance(tag, (dict, list)) else str(tag).strip() for tag in tags if tag not in (None, "")]


def as_lines(values: Mapping[str, Any]) -> list[str]:
    """Write each value of a record as a line such as "Status: Done"."""
    listed = {name: value if isinstance(value, list) else [value] for name, value in values.items()}
    return [f"{name}: {', '.join(map(str, items))}" for name, items in listed.items() if items not in ([], [""])]
