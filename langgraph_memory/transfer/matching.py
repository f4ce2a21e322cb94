"""Recognises a table's rows among those that the same source brought before: edited, renumbered or mapped anew."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import orjson

from langgraph_memory.errors import UsageError
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import Row, stable_id
from langgraph_memory.storage.transfer import rows_with_cause
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.entries import IMPORTED, REPLACED, SOURCE_ID, MatchColumns
from langgraph_memory.transfer.incoming import Incoming, record_part, tag_part
from langgraph_memory.transfer.options import Options


class _Features(NamedTuple):
    """The ways to tell that a new row is an old one, the most reliable first. `None` matches nothing."""

    values: object
    """All its values, whatever their columns. They outlast renumbering and another mapping."""
    text_and_title: object
    """These outlast an edit of its metadata."""
    name: object
    """Its question or name, or else its number with its title. These outlast an edit of its text."""
    text_and_number: object
    """These outlast an edit of its title."""


_Waiting = list[tuple[Incoming, _Features]]
_DATES = DateParser(Options())


class RowMatcher:
    """Gives each row of a source the key of the memory that it became in an earlier import into one space.

    A row with the same id or content as before is matched at once. A row that changed has to wait until the whole
    source is read, because a later row may be a better match. Each memory is matched by one row at most.
    """

    def __init__(self, ledger: Ledger, path: str, tag: str) -> None:
        self._ledger = ledger
        self._tag = tag
        self._space = ledger.space(path)
        self._forgotten_texts: set[int] = set()
        self._from_other_sources: set[int] = set()
        self._deferred: list[Incoming] = []

        newest: dict[str, tuple[int, int]] = {}  # This maps an id to its highest revision and that one's fingerprint.
        imported = rows_with_cause(ledger, self._space.id, IMPORTED) if self._space else ()
        for row in imported:
            if row.state == "forgotten":
                self._forgotten_texts.add(hash(row.text))
            if tag_part(row.id) != tag:
                if row.end_cause != REPLACED:
                    self._from_other_sources.add(_hash_without_source(row))
            elif row.id not in newest or row.revision > newest[row.id][0]:
                newest[row.id] = (row.revision, _fingerprint(row))
        self._id_by_fingerprint = {fingerprint: memory_id for memory_id, (_, fingerprint) in newest.items()}
        self._used_keys = set(newest)
        self._unmatched_ids = set(newest)

    def was_forgotten(self, row: Row) -> bool:
        """Whether this text was imported before, from any source, and then forgotten."""
        return hash(row.text) in self._forgotten_texts

    def came_from_another_source(self, row: Row) -> bool:
        """Whether an identical row was imported under another source name, as when a file is copied or moved."""
        return _hash_without_source(row) in self._from_other_sources

    def match_or_defer(self, incoming: Incoming) -> Incoming | None:
        """Return the record with its final key, or keep it for `match_deferred` and return `None`."""
        if not self._used_keys:  # This is the source's first import, so there is nothing to match.
            return incoming
        memory_id = self._id_by_fingerprint.get(_fingerprint(incoming.latest), "")
        if memory_id in self._unmatched_ids:
            return self._match(incoming, memory_id)
        if not self._unmatched_ids:
            return self._give_new_key(incoming)
        self._deferred.append(incoming)
        return None

    def match_deferred(self) -> Iterator[Incoming]:
        """Yield the deferred records with their final keys. Call it once the whole source has been read."""
        if not self._deferred:
            return
        columns = _first_named_columns(self._deferred)
        last_imported = {row.id: row for row in self._unmatched_revisions() if row.cause == IMPORTED}
        old_rows = [(row, _features(row, columns)) for row in last_imported.values() if row.end_cause != REPLACED]
        waiting = [(incoming, _features(incoming.latest, columns)) for incoming in self._deferred]
        for feature in _Features._fields:
            waiting = yield from self._match_by(feature, old_rows, waiting)
        for incoming, _ in waiting:
            yield self._give_new_key(incoming)

    def missing(self) -> list[Row]:
        """The current memories of this source that none of its rows has matched."""
        return [row for row in self._unmatched_revisions() if row.state == "current"]

    def _match_by(
        self, feature: str, old_rows: Sequence[tuple[Row, _Features]], waiting: _Waiting
    ) -> Generator[Incoming, None, _Waiting]:
        """Yield the records that have one feature in common with an unmatched old row, and return the others."""
        with_id: dict[object, deque[str]] = defaultdict(deque)
        without_id: dict[object, deque[str]] = defaultdict(deque)
        for row, features in old_rows:
            value = getattr(features, feature)
            if value is not None and row.id in self._unmatched_ids:
                (without_id if _source_id(row) is None else with_id)[value].append(row.id)
        still_waiting = []
        for incoming, features in waiting:
            value = getattr(features, feature)
            candidates = without_id.get(value)
            # Two rows with different ids are the same row only if nothing but the id has changed.
            if not candidates and (feature == "values" or incoming.key_type == "content"):
                candidates = with_id.get(value)
            if candidates:
                yield self._match(incoming, candidates.popleft())
            else:
                still_waiting.append((incoming, features))
        return still_waiting

    def _unmatched_revisions(self) -> list[Row]:
        return self._ledger.revisions(self._space.id, sorted(self._unmatched_ids)) if self._space else []

    def _match(self, incoming: Incoming, memory_id: str) -> Incoming:
        self._unmatched_ids.remove(memory_id)
        return incoming.with_key(memory_id)

    def _give_new_key(self, incoming: Incoming) -> Incoming:
        """A new row's own key may belong to a memory that another row has matched. It then gets a derived key."""
        key = incoming.latest.key
        while key in self._used_keys:
            key = record_part(stable_id("again", key)) + self._tag
        self._used_keys.add(key)
        return incoming.with_key(key)


def _features(row: Row, columns: MatchColumns) -> _Features:
    metadata = orjson.loads(row.metadata)
    metadata.pop(SOURCE_ID, None)
    number = str(metadata.pop(columns.number, ""))
    title = str(metadata.get("title", ""))
    date = _comparable_date(metadata.get(columns.date))
    name: object = None
    if columns.name and title:
        name = (title, date)
    elif number:
        name = (number, title, date)
    values = frozenset([row.text, *map(str, metadata.values())])
    return _Features(values, (row.text, title, date), name, (row.text, number, date))


def _source_id(row: Row) -> str | None:
    source_id = orjson.loads(row.metadata).get(SOURCE_ID) if SOURCE_ID in row.metadata else None
    return source_id if isinstance(source_id, str) else None


def _fingerprint(row: Row) -> int:
    """A hash of the row's id in its source or, if it has none, of its content."""
    return hash(_source_id(row) or (row.text, row.metadata))


def _hash_without_source(row: Row) -> int:
    return hash((record_part(row.key), row.text, row.metadata))


def _first_named_columns(records: Sequence[Incoming]) -> MatchColumns:
    """JSON records need not all have the same fields, so each column is taken from the first record that has it."""
    columns = MatchColumns()
    for other in dict.fromkeys(record.match_columns for record in records):
        columns = MatchColumns(columns.number or other.number, columns.date or other.date, columns.name or other.name)
    return columns


def _comparable_date(value: object) -> object:
    """Parse a date from metadata, since an earlier import may have kept that column as it was written."""
    try:
        return _DATES.stamp(value) or ""
    except UsageError:
        return str(value)
