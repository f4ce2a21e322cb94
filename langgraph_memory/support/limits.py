"""The stated limits on input, and the checks that refuse what is past them."""

import math
import re
from typing import Any, TypeVar

import orjson

from langgraph_memory.errors import LimitError, UsageError

Name = TypeVar("Name", bound=str)

MAX_TEXT = 2_000_000
"""Characters in one memory."""
MAX_JSON = 8_000_000
"""Bytes in one store value, or in one memory's metadata."""
MAX_DEPTH = 64
"""Levels of nesting in a value, metadata or a filter."""
MAX_QUERY = 100_000
"""Characters in a query."""
MAX_BATCH = 100_000
"""Messages or store operations in one call."""
MAX_ID = 256
"""Characters in an id."""
MAX_PATH = 2_400
"""Bytes in a namespace and a key together, which is what a Postgres index entry can hold."""

QUERY_LENGTH = 2000

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
"""NUL, which Postgres refuses, and lone surrogates, which cannot be encoded."""


def check_size(what: str, size: int, limit: int, unit: str = "characters") -> None:
    if size > limit:
        raise LimitError(f"{what} has {size:,} {unit}; the limit is {limit:,}.")


def check_text(what: str, text: object, limit: int = MAX_TEXT) -> str:
    """Return `text` if it is a string that is not blank and that every database can hold."""
    if not isinstance(text, str):
        raise UsageError(f"{what} must be a string, not {type(text).__name__}.")
    check_size(what, len(text), limit)
    if not text or text.isspace():
        raise UsageError(f"{what} is empty.")
    if found := UNSTORABLE.search(text):
        raise UsageError(f"{what} holds {found.group()!r} at position {found.start()}, which is not text. Remove it.")
    return text


def as_query(text: str) -> str:
    """Cut a long message down to its start and its end, which is where people say what they want."""
    half = QUERY_LENGTH // 2
    return text if len(text) <= QUERY_LENGTH else f"{text[:half]}\n{text[-half:]}"


def check_count(what: str, number: object) -> int:
    if not isinstance(number, int) or number < 0:
        raise UsageError(f"{what} must be a whole number, 0 or more, not {number!r}.")
    return number


def check_choice(what: str, name: object, known: tuple[Name, ...]) -> Name:
    if name not in known:
        raise UsageError(f"{name!r} is not a {what} of memory. Use one of: {', '.join(known)}.")
    return name


def to_json(what: str, value: Any) -> str:
    """Serialise a dict within the limits on size and nesting."""
    if not isinstance(value, dict):
        raise UsageError(f"{what} must be a dict, not {type(value).__name__}.")
    _check_nesting(what, value, MAX_DEPTH)
    try:
        data = orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        raise UsageError(f"{what} cannot be stored as JSON: {error}") from error
    check_size(what, len(data), MAX_JSON, "bytes")
    return data.decode()


def _check_nesting(what: str, value: Any, room: int) -> None:
    if not room:
        raise LimitError(f"{what} is nested more than {MAX_DEPTH} levels deep.")
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, (dict, list, tuple)):
            _check_nesting(what, child, room - 1)
        elif isinstance(child, float) and not math.isfinite(child):  # JSON would turn it into null.
            raise UsageError(f"{what} holds {child}, which JSON cannot store.")
