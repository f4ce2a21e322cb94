"""The `Entry` that every format yields, and the functions that build one from unchecked values."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import orjson

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import role_named
from langgraph_memory.records import MESSAGE
from langgraph_memory.scopes import Kind, check_id
from langgraph_memory.storage.rows import WAITING, Row, message_record_id, stable_id
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_ID, check_text, to_json
from langgraph_memory.transfer.column_names import USUAL, normalise_name
from langgraph_memory.transfer.report import Problem

T = TypeVar("T")

IMPORTED = "import"
"""The `cause` of a row that an import wrote."""
REPLACED = "replace"
"""The `end_cause` of a memory that was ended because its source no longer has it."""
SOURCE_ID = "source_id"
"""The metadata key for the id that a record has in its source."""

KeyType = Literal["global", "local", "content"]
"""A key is unique everywhere, is unique only within its source, or is made from the content of a record with no id."""

_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
# The case of a key such as "USERID" or "timeStamp" does not show where its words end, so those that matter are listed.
_KEYS_OF_OWNERS = ("user_id", "tenant_id", "team_id", "agent_id", "thread_id", "run_id", "session_id", "entity_id")
_KEYS_OF_DATES = ("created_at", "updated_at", "expiration_date", "create_time", "update_time", "timestamp")
_KEY_BY_SPELLING = {normalise_name(key): key for key in (*_KEYS_OF_OWNERS, *_KEYS_OF_DATES)}


class Owner(NamedTuple):
    """The ids that a source gives for a record. Unlike a `Scope`, they may be incomplete or all missing."""

    tenant_id: str | None = None
    team_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    thread_id: str | None = None


class MatchColumns(NamedTuple):
    """The names of the columns by which a row with no id is recognised after an edit. A missing one is empty."""

    number: str = ""
    date: str = ""
    name: str = ""
    """The column of a title that alone tells a row from the others, such as its question."""


class Entry(NamedTuple):
    """One memory as its source has it."""

    owner: Owner | None
    """A plain store item has `None`, and keeps its namespace."""
    rows: list[Row]
    """Its revisions, oldest first. Their `namespace` holds only the labels that follow those of the scope."""
    key_type: KeyType = "global"
    unindexed: tuple[int, ...] = ()
    """The numbers of the revisions that are kept out of search."""
    match_columns: MatchColumns = MatchColumns()


class UnreadableSourceError(UsageError):
    """The whole source cannot be read, so the import stops. Any other `UsageError` skips only one record."""


@dataclass(slots=True)
class Located(Generic[T]):
    """A value, and where it stands in its source, such as "line 12"."""

    where: str
    value: T


Stream = Generator[Located[T] | Problem, None, None]
"""What a format yields: the values that it could read, and a problem for each that it could not."""


def convert(records: Iterable[Located[T] | Problem], to_entries: Callable[[T], Iterable[Entry]]) -> Stream[Entry]:
    """Yield the entries that `to_entries` makes of each record. A record that it refuses becomes a problem."""
    for record in records:
        if isinstance(record, Problem):
            yield record
            continue
        try:
            entries = list(to_entries(record.value))
        except UnreadableSourceError:
            raise
        except UsageError as error:
            yield Problem(record.where, str(error))
        else:
            for entry in entries:
                yield Located(record.where, entry)


def imported_row(
    key: str,
    text: Any,
    metadata: dict[str, Any],
    *,
    kind: Kind,
    created: int | None = None,
    updated: int | None = None,
    **fields: Any,
) -> Row:
    """Build a checked row. Its `updated_at` is 0 if the source does not say when it last changed."""
    if created is None:
        created = clock.now() if updated is None else updated
    return Row(
        namespace=kind,
        key=key,
        id=key,
        kind=kind,
        text=check_text("The text", text),
        metadata=to_json("The metadata", metadata),
        created_at=created,
        updated_at=updated or 0,
        valid_from=created,
        cause=IMPORTED,
        **fields,
    )


def message_entries(
    owner: Owner,
    thread: Any,
    message_id: object,
    role: Any,
    text: str,
    *,
    name: Any = None,
    metadata: dict[str, Any] | None = None,
    created: int | None = None,
    updated: int | None = None,
) -> Iterator[Entry]:
    """Yield the entry for a message, or nothing if the message is empty or a system prompt."""
    our_role = role_named(role)
    if our_role is None:
        raise UsageError(f"{role!r} is not a role. The roles are user, assistant, agent, model, tool and system.")
    if our_role == "system" or not text.strip():
        return
    thread_id = check_id("The thread's id", thread)
    row = imported_row(
        message_record_id(thread_id, str(message_id)),
        text,
        metadata or {},
        kind="episodic",
        created=created,
        updated=updated,
        form=MESSAGE,
        thread_id=thread_id,
        role=our_role,
        name=check_text("The name", name, MAX_ID) if name else None,
        # An imported message goes to the extractor only when the user asks, and a tool's output never does.
        pending=None if our_role == "tool" else WAITING,
    )
    yield Entry(owner, [row])


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def key_of(source_id: Any, *context: object) -> str:
    """The key for a source's id. A UUID is kept; any other id is hashed with the `context` in which it is unique."""
    text = check_text("The id", str(source_id) if type(source_id) is int else source_id)
    return text if is_uuid(text) else stable_id(*context, text)


def owner_of(**ids: Any) -> Owner:
    """Check the ids that are given, and leave out the empty ones."""
    return Owner(**{name: check_id(name, value) for name, value in ids.items() if value not in (None, "")})


def as_object(what: str, value: Any) -> dict[str, Any]:
    """Check that a value is a JSON object, or the text of one. A missing value gives an empty object."""
    if isinstance(value, str) and value:
        try:
            value = orjson.loads(value)
        except orjson.JSONDecodeError as error:
            raise UsageError(f"{what} is not valid JSON: {error}") from error
    if value not in (None, "") and not isinstance(value, dict):
        raise UsageError(f"{what} must be a JSON object, not {type(value).__name__}.")
    return value or {}


def as_list(what: str, value: Any) -> list[Any]:
    """Check that a value is a list. A missing value gives an empty list."""
    if value is not None and not isinstance(value, list):
        raise UsageError(f"{what} must be a list, not {type(value).__name__}.")
    return value or []


def with_snake_keys(what: str, value: Any) -> dict[str, Any]:
    """An object with its top-level keys in snake_case, since each client of a service spells them its own way."""
    fields: dict[str, Any] = {}
    for key, item in as_object(what, value).items():
        name = _snake_case(str(key))
        if fields.get(name) in (None, ""):  # Of two spellings of one key, the one with a value stays.
            fields[name] = item
    return fields


@lru_cache(maxsize=1024)
def _snake_case(name: str) -> str:
    return _KEY_BY_SPELLING.get(normalise_name(name)) or re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", name).lower()


def named_owner(record: Mapping[str, Any], columns: Mapping[str, str]) -> Owner:
    """The user and tenant that a record names, among its own keys or else in its `metadata`.

    `columns` is the caller's mapping, which may give another key for either.
    """
    places = [record, *(value for key, value in record.items() if _snake_case(str(key)) == "metadata")]
    values = [pair for place in places if isinstance(place, dict) for pair in non_empty(place).items()]
    ids = {}
    for field in ("user_id", "tenant_id"):
        spellings = [normalise_name(columns[field])] if field in columns else USUAL[field].split()
        found = (
            value for wanted in spellings for key, value in values if wanted and normalise_name(str(key)) == wanted
        )
        ids[field] = next((value for value in found if not isinstance(value, (dict, list))), None)
    return owner_of(**ids)


def superseded(row: Row, at: int | None) -> Row:
    """A row that its source marks as out of date, since the time `at` if that is known."""
    ended = max(at or clock.now(), row.valid_from)
    return row._replace(state="superseded", valid_to=ended, ended_at=ended, end_cause=IMPORTED)


def non_empty(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """The fields that have a value. If `names` are given, only those fields are considered, in that order."""
    return {name: fields[name] for name in names or fields if fields.get(name) not in (None, "", [], {})}
