"""Our own JSON Lines: one memory a line, with every revision, as the ledger has it."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import orjson
from pydantic import BaseModel, Field, ValidationError

from langgraph_memory.errors import UsageError
from langgraph_memory.records import Form
from langgraph_memory.scopes import Kind
from langgraph_memory.storage.rows import WAITING, Row, State
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_PATH, MAX_TEXT, check_text, to_json
from langgraph_memory.transfer.dates import iso
from langgraph_memory.transfer.entries import IMPORTED, Entry, Owner, UnreadableSourceError, non_empty, owner_of
from langgraph_memory.transfer.files import create_text

_VERSION_KEY = "langgraph_memory"
_VERSION = 1

_TIME_FIELDS = ("created_at", "updated_at", "valid_from", "valid_to", "expires_at", "ended_at")
_COPIED_FIELDS = (
    "revision",
    "state",
    "form",
    "thread_id",
    "seq",
    "role",
    "name",
    "author",
    "origin",
    "ttl",
    "cause",
    "end_cause",
    "utc_offset",
)
_Label = Annotated[str, Field(min_length=1, max_length=MAX_PATH, pattern=r"^[^\x00]*$")]
_Number = Annotated[int, Field(ge=1, lt=2**31)]


class _Revision(BaseModel):
    """One revision in a file, with the limits of the ledger's columns."""

    text: Annotated[str, Field(max_length=MAX_TEXT, pattern=r"^[^\x00]*$")]
    metadata: dict[str, Any] = {}
    value: dict[str, Any] | None = None
    sources: list[str] = []
    revision: _Number = 1
    state: State = "current"
    form: Form = "note"
    thread_id: _Label | None = None
    seq: _Number | None = None
    role: _Label | None = None
    name: _Label | None = None
    author: _Label | None = None
    origin: _Label | None = None
    ttl: Annotated[int, Field(ge=0, lt=2**60)] | None = None
    cause: _Label = IMPORTED
    end_cause: _Label | None = None
    created_at: datetime
    updated_at: datetime
    valid_from: datetime
    utc_offset: Annotated[int, Field(gt=-86_400, lt=86_400)] | None = None
    valid_to: datetime | None = None
    expires_at: datetime | None = None
    ended_at: datetime | None = None
    waiting: bool = False
    """Whether it is a message that the extractor has not read."""
    indexed: bool = True
    """Whether a search can find it."""


class _Memory(_Revision):
    """One line of a file: a memory's latest revision, with the earlier ones in `history`."""

    id: _Label
    key: _Label | None = None
    scope: dict[str, str] = {}
    kind: Kind | None = None
    labels: list[Annotated[str, Field(pattern=r"^[^\x00.]+$")]] | None = None
    """The labels of its namespace after those of the scope, unless they are just its kind."""
    history: list[_Revision] = []


class History(NamedTuple):
    """One memory to export."""

    revisions: Sequence[Row]
    """All its revisions, oldest first."""
    searchable_pks: Collection[int]
    """This holds the `pk` of each revision that a search can find."""


def recognises(record: dict[str, Any]) -> bool:
    return _VERSION_KEY in record


def to_entry(record: dict[str, Any]) -> Entry:
    """Check and read one line of an export."""
    version = record[_VERSION_KEY]
    if version != _VERSION:
        raise UnreadableSourceError(f"This file has format {version!r}, and this release reads {_VERSION}. Upgrade it.")
    try:
        memory = _Memory.model_validate(record)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        raise UsageError(f"{field}: {problem['msg']}.") from None
    revisions = [*memory.history, memory]
    numbers = [revision.revision for revision in revisions]
    if numbers != sorted(set(numbers)) or any(revision.state == "current" for revision in memory.history):
        raise UsageError("Its history must hold earlier revisions only, oldest first.")
    if memory.state == "current" and memory.value is None:
        check_text("The text", memory.text)
    rows = [_to_row(memory, revision) for revision in revisions]
    unindexed = tuple(revision.revision for revision in revisions if not revision.indexed)
    return Entry(owner_of(**non_empty(memory.scope, *Owner._fields)), rows, unindexed=unindexed)


def write(memories: Iterable[History], path: Path) -> None:
    with create_text(path) as file:
        for memory in memories:
            file.write(orjson.dumps(_to_line(memory), option=orjson.OPT_APPEND_NEWLINE).decode())


def _to_row(memory: _Memory, revision: _Revision) -> Row:
    fields = {name: getattr(revision, name) for name in _COPIED_FIELDS}
    for name in _TIME_FIELDS:
        if moment := getattr(revision, name):
            fields[name] = clock.to_stamp(moment)
    labels = [memory.kind or "factual"] if memory.labels is None else memory.labels
    return Row(
        namespace=".".join(labels),
        id=memory.id,
        key=memory.key or memory.id,
        kind=memory.kind,
        text=revision.text,
        metadata=to_json("The metadata", revision.metadata),
        value=None if revision.value is None else to_json("The value", revision.value),
        sources=orjson.dumps(revision.sources).decode(),
        pending=WAITING if revision.waiting else None,
        **fields,
    )


def _to_line(memory: History) -> dict[str, Any]:
    *earlier, row = memory.revisions
    line: dict[str, Any] = {_VERSION_KEY: _VERSION, "id": row.id, "scope": row.scope.ids(), "kind": row.kind}
    line |= _revision_fields(row, memory.searchable_pks)
    labels = row.namespace.removeprefix(row.scope.path).split(".")[1:]
    if labels != [row.kind]:
        line["labels"] = labels
    if row.key != row.id:
        line["key"] = row.key
    if earlier:
        line["history"] = [_revision_fields(revision, memory.searchable_pks) for revision in earlier]
    return line


def _revision_fields(row: Row, searchable_pks: Collection[int]) -> dict[str, Any]:
    # The content of a shared copy that its author withdrew must not leave the store with the team's export.
    is_withdrawn = bool(row.origin) and row.state == "forgotten"
    if is_withdrawn:
        row = row._replace(text="", metadata="{}", value=None)
    optional = {"metadata": orjson.loads(row.metadata), "sources": row.source_ids}
    optional |= {name: getattr(row, name) for name in _COPIED_FIELDS}
    optional |= {name: iso(getattr(row, name)) for name in _TIME_FIELDS}
    fields = {"text": row.text, **non_empty(optional)}
    if row.value is not None:
        fields["value"] = orjson.loads(row.value)
    if row.pending:
        fields["waiting"] = True
    if is_withdrawn or row.pk not in searchable_pks:
        fields["indexed"] = False
    return fields
