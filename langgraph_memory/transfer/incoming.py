"""Gives each entry of a source its namespace and key in this store.

A record whose id is not unique everywhere gets a key of two parts: a hash of its id or content, and a tag that stands
for its source. That is how two files can both have a row 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any

from langgraph_memory.errors import UsageError
from langgraph_memory.language.terms import split_passages
from langgraph_memory.scopes import Scope, parse_namespace
from langgraph_memory.storage.rows import Draft, Passage, Row, stable_id
from langgraph_memory.storage.transfer import SeenKeys
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_PATH, check_size
from langgraph_memory.transfer.entries import Entry, KeyType, MatchColumns, Owner
from langgraph_memory.transfer.ownership import ScopeResolver
from langgraph_memory.writing.drafts import draft

_RECORD_PART_LENGTH = 12
_TAG_LENGTH = 6
_BACKLOG_TIER = 10**12
"""This is more than the seconds between any two dates, so a row's date orders it only within its tier."""


def source_tag(source_name: str) -> str:
    return stable_id(source_name)[:_TAG_LENGTH]


def record_part(key: str) -> str:
    return key[:_RECORD_PART_LENGTH]


def tag_part(key: str) -> str:
    return key[_RECORD_PART_LENGTH:]


@dataclass(slots=True)
class Incoming:
    """An entry with its namespace and key, ready to be compared with what the store has."""

    space: str
    rows: list[Row]
    changed_at: int
    """When it last changed, or 0 if the source does not say."""
    key_type: KeyType
    unindexed: tuple[int, ...]
    match_columns: MatchColumns
    zone: tzinfo
    """The time zone of its owner."""
    _drafts: list[Draft] | None = field(default=None, init=False)

    @property
    def latest(self) -> Row:
        return self.rows[-1]

    @property
    def drafts(self) -> list[Draft]:
        """Its revisions with their search terms. Those are slow to find, so this is done once and only if needed."""
        if self._drafts is None:
            self._drafts = [_for_backlog(self._draft(row)) for row in self.rows]
        return self._drafts

    def with_key(self, key: str) -> "Incoming":
        if key == self.latest.key:
            return self
        return replace(self, rows=[row._replace(key=key, id=key) for row in self.rows])

    def _draft(self, row: Row) -> Draft:
        if row.revision in self.unindexed or not row.text:
            return Draft(row, [])
        if row.kind:
            return draft(row, self.zone)
        # A plain store item is found by its vectors only, so its passages have no terms.
        return Draft(row, [Passage(start, stop, b"") for start, stop in split_passages(row.text)])


def _for_backlog(item: Draft) -> Draft:
    """Have notes and people's own messages embedded before the much longer replies, and the newest of each first."""
    tier = 2 if item.row.role in ("assistant", "tool") else 1
    order = tier * _BACKLOG_TIER - item.row.valid_from // clock.SECOND
    return Draft(item.row, [passage._replace(backlog_order=order) for passage in item.passages])


class KeyAssigner:
    """Turns the entries of one source into `Incoming` records, and finds those that the source has twice."""

    def __init__(self, tag: str, scopes: ScopeResolver, seen: SeenKeys, zone_at: Callable[[str], tzinfo]) -> None:
        self._tag = tag
        self._scopes = scopes
        self._seen = seen
        self._zone_at = zone_at

    def assign(self, entry: Entry, where: str) -> Incoming | None:
        """Return the entry with its namespace and key, or `None` if it repeats an earlier entry of the source."""
        row = entry.rows[-1]
        scope = None if entry.owner is None else self._scopes.resolve(entry.owner)
        namespace = _full_namespace(scope, row.namespace)
        parsed = parse_namespace(namespace)
        if parsed.scope != scope or parsed.kind != row.kind:
            raise UsageError("Its labels lead out of its scope, or do not fit its kind.")
        key = self._claim_key(entry, namespace, where)
        if key is None:
            return None

        changes: dict[str, Any] = {"namespace": namespace, "key": key, "id": row.id if key == row.key else key}
        if scope is not None and entry.owner is not None:
            changes |= _ownership_fields(row, entry.owner, scope, key)
        if not row.updated_at:
            changes["updated_at"] = clock.now()
        rows = [revision._replace(**changes) for revision in entry.rows]
        zone = self._zone_at(parsed.space)
        return Incoming(parsed.space, rows, row.updated_at, entry.key_type, entry.unindexed, entry.match_columns, zone)

    def _claim_key(self, entry: Entry, namespace: str, where: str) -> str | None:
        row = entry.rows[-1]
        key = row.key if entry.key_type == "global" else record_part(row.key) + self._tag
        check_size("The scope's ids with the memory's", len(f"{namespace}{key}".encode()), MAX_PATH, "bytes")
        content_hash = hash((row.text, row.metadata))
        while first_use := self._seen.add(hash((namespace, key)), content_hash, where):
            if first_use.content_hash == content_hash:
                return None
            if entry.key_type != "content":
                raise UsageError(
                    f"Its id is also that of {first_use.where}. If it is no id, leave it out with --column id=."
                )
            # Two rows with no id have the same text and date, so their metadata has to tell them apart.
            key = record_part(stable_id(record_part(key), row.metadata)) + self._tag
        return key


def _full_namespace(scope: Scope | None, labels: str) -> str:
    path = scope.path if scope else ""
    if labels:
        return f"{path}.{labels}" if path else labels
    # Only a user's namespace may end without a kind, as LangMem's do.
    return path if scope and scope.user_id else f"{path}.factual"


def _ownership_fields(row: Row, owner: Owner, scope: Scope, key: str) -> dict[str, str | None]:
    """The fields of a row that depend on whether it goes to a user, or is shared with a team or tenant."""
    if scope.user_id:
        return {"subscope": scope.subscope, "author": None, "origin": None}
    origin = row.origin
    if owner.user_id:
        # A user's memory becomes a copy that this user shared, so that erasing the user deletes it.
        origin = f"{Scope(scope.tenant_id, user_id=owner.user_id).space}.{key}"
    elif origin and row.author:
        # When a team moves to another tenant, the authors of its shared copies move with it.
        old_space = Scope(owner.tenant_id, user_id=row.author).space
        new_space = Scope(scope.tenant_id, user_id=row.author).space
        origin = new_space + origin.removeprefix(old_space)
    return {"pending": None, "author": owner.user_id or row.author, "origin": origin}
