"""Rows and passages as NumPy arrays, with the statistics that ranking needs about them.

Throughout `search/`, the *index* of a row or a passage is its position in these arrays.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import tzinfo
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from langgraph_memory.language.terms import fold, quarters, split_words
from langgraph_memory.language.traits import only_asks
from langgraph_memory.records import FACTS, MESSAGE
from langgraph_memory.search.classifier import Classifier, Reading
from langgraph_memory.search.visibility import Visibility
from langgraph_memory.storage.candidates import LINKABLE
from langgraph_memory.storage.rows import MOST_DATES, TERM, Part, Row, Slice, Vectors, invert, unpack_vectors
from langgraph_memory.support.clock import DAY, SECOND, Bound, offset_at

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Postings = NDArray[np.void]
"""The entries of a keyword index. Each has a `passage`, the term's `count` in it, and the passage's `length`."""

NOT_A_MESSAGE, PERSON, ASSISTANT, TOOL = range(4)
"""The values of the `source` column, which says whose words a row holds."""

_NEVER = 2**63 - 1
_NO_KIND = 0
_NO_OFFSET = 2**31 - 1
_ROW_OVERHEAD = 1100
"""The bytes of RAM that a row takes apart from its long texts."""
_READING_BYTES = 330
_NEIGHBOUR_OFFSETS = (-2, -1, 1, 2)
_KEYED_MESSAGES = 3
"""A fact leads to this many of its messages, the newest ones."""
_NO_MESSAGES = [0] * _KEYED_MESSAGES
_NO_DATES = [[0, 0]] * MOST_DATES
_BM25_K1 = 0.9
_BM25_B = 0.25

# Strings are stored as their hashes. These are 64 bits wide and salted for each process, so none can be made to clash.
_ROW_COLUMNS = np.dtype(
    [
        ("pk", "i8"),
        ("kind", "i8"),
        ("subscope", "i8"),
        ("thread", "i8"),
        ("name", "i8"),
        ("text", "i8"),
        ("id", "i8"),
        ("messages", "i8", (_KEYED_MESSAGES,)),  # The ids of the messages that a fact was drawn from.
        ("dates", "i4", (MOST_DATES, 2)),  # Unused places hold the empty period from day 0 to day 0.
        ("valid_from", "i8"),
        ("valid_until", "i8"),
        ("expires_at", "i8"),
        ("utc_offset", "i4"),
        ("seq", "i4"),
        ("traits", "i4"),
        ("size", "i4"),  # The text's size in quarters of a token.
        ("bytes", "i4"),
        ("source", "i1"),
        ("current", "?"),
        ("linkable", "?"),
        ("only_asks", "?"),
        ("outdated", "?"),
        ("summary", "?"),
        ("may_be_core", "?"),
    ],
    align=True,
)
_PASSAGE_COLUMNS = np.dtype(
    [("row", "i8"), ("start", "i4"), ("stop", "i4"), ("length", "i4"), ("embedded", "?")], align=True
)


class Pool:
    """The rows that one search ranks: a whole space, or the candidates for one query.

    A pool's rows never change, so threads can share it. Every row has at least one passage, and the passages stand in
    the order of their rows.
    """

    def __init__(
        self,
        rows: list[Row],
        table: NDArray[np.void],
        passages: NDArray[np.void],
        vectors: Vectors,
        terms: NDArray[np.int64],
        postings: Postings,
    ) -> None:
        self.rows = rows
        self.table = table
        """The columns that ranking needs, with one entry for each row."""
        self.passages = passages
        self.vectors = vectors
        """One vector for each passage. It is zero until the passage is embedded."""
        self.dimensions = int(vectors.shape[1])
        self.terms = terms
        """The term of each posting, sorted."""
        self.postings = postings
        """The keyword index. A posting's `passage` is an index into `passages`."""
        self.passage_bounds: Indices = passages["row"].searchsorted(np.arange(len(rows) + 1))
        """The passages of row `i` are those from `passage_bounds[i]` up to `passage_bounds[i + 1]`."""
        self.threads: Indices = np.unique(table["thread"], return_inverse=True)[1]
        """A number for each row's thread. A row that is not a message counts as a thread of its own."""
        self.neighbours = _find_neighbours(self.threads, table["seq"], table["current"])
        """`neighbours[-1][i]` is the message before row `i` in its thread, or `len(rows)` if there is none."""
        names = {row.name for row in rows}
        self.speakers = {name: _name_words(name) for name in names if name}
        """The names of those who spoke, each with its folded words."""
        self.nbytes = int(table["bytes"].sum()) + passages.nbytes + vectors.nbytes + terms.nbytes + postings.nbytes
        self.nbytes += len(passages) * _READING_BYTES
        self._readings: tuple[Classifier, Floats] | None = None

    @classmethod
    def of(cls, data: Slice) -> Pool:
        """A pool of those rows that can be found, which are the ones that have a passage and are not forgotten."""
        by_pk = {row.pk: row for row in data.rows if row.state != "forgotten"}
        # A part begins with its row's primary key and its own id, so sorting puts the parts in the order of the rows.
        parts = sorted(part for part in map(tuple, data.parts) if part[0] in by_pk)
        columns = zip(*parts, strict=True) if parts else [()] * len(Part._fields)
        row_pks, _, starts, stops, packed_terms, packed_vectors = columns
        distinct_pks, row_indices = np.unique(np.array(row_pks, np.int64), return_inverse=True)

        passages = np.zeros(len(parts), _PASSAGE_COLUMNS)
        passages["row"] = row_indices
        passages["start"] = starts
        passages["stop"] = stops
        passages["length"] = [len(packed) // TERM.itemsize for packed in packed_terms]
        passages["embedded"] = [packed is not None for packed in packed_vectors]

        rows = [by_pk[pk] for pk in distinct_pks.tolist()]
        table = np.array(list(map(_table_entry, rows)), _ROW_COLUMNS)
        terms, postings = invert(packed_terms, np.arange(len(parts)))
        return cls(rows, table, passages, _vector_matrix(packed_vectors), terms, postings)

    def updated(self, data: Slice) -> Pool:
        """A new pool that has this one's unchanged rows, followed by the rows of `data`."""
        added = Pool.of(data)
        keep_row = ~np.isin(self.table["pk"], [*data.removed, *(row.pk for row in data.rows)])
        keep_passage = keep_row[self.passages["row"]]
        kept = int(keep_passage.sum())

        rows = [*compress(self.rows, keep_row.tolist()), *added.rows]
        table = _concatenate_records(self.table.compress(keep_row), added.table)

        passages = _concatenate_records(self.passages.compress(keep_passage), added.passages)
        passages["row"][:kept] = _renumbering(keep_row)[passages["row"][:kept]]
        passages["row"][kept:] += keep_row.sum()

        vectors = np.zeros((len(passages), max(self.dimensions, added.dimensions)), np.float32)
        # With mode="clip", NumPy writes straight into `out` and makes no temporary copy.
        self.vectors.take(keep_passage.nonzero()[0], axis=0, out=vectors[:kept, : self.dimensions], mode="clip")
        vectors[kept:, : added.dimensions] = added.vectors

        terms, postings = self.terms, self.postings
        if kept < len(keep_passage):  # Most updates only add rows, and can skip this copy.
            keep_posting = keep_passage.take(postings["passage"])
            terms = terms[keep_posting]
            postings = postings.compress(keep_posting)
            postings["passage"] = _renumbering(keep_passage).take(postings["passage"])
        added.postings["passage"] += kept
        positions = terms.searchsorted(added.terms, "right")
        terms = np.insert(terms, positions, added.terms)
        postings = _insert_records(postings, positions, added.postings)
        pool = Pool(rows, table, passages, vectors, terms, postings)
        if self._readings:  # Only the new passages need reading.
            classifier, numbers = self._readings
            pool._readings = classifier, np.concatenate([numbers[keep_passage], added._read(classifier)])
        return pool

    def readings(self, classifier: Classifier) -> Reading:
        """What a classifier says of each passage."""
        if self._readings is None or self._readings[0] is not classifier:
            self._readings = classifier, self._read(classifier)
        return classifier.split(self._readings[1])

    def _read(self, classifier: Classifier) -> Floats:
        if self.dimensions != len(classifier.mean):  # No passage is embedded yet.
            return classifier.read_memories(np.zeros((len(self.passages), len(classifier.mean)), np.float32))
        return classifier.read_memories(self.vectors)

    def fact_links(self) -> tuple[Indices, Indices]:
        """The facts that were drawn from a current message of this pool, and that message. Both are row indices."""
        facts, places = self.table["messages"].nonzero()
        messages = ((self.table["source"] != NOT_A_MESSAGE) & self.table["current"]).nonzero()[0]
        if not len(facts) or not len(messages):
            return facts[:0], facts[:0]
        wanted, ids = self.table["messages"][facts, places], self.table["id"]
        by_id = messages[ids[messages].argsort()]
        nearest = by_id[ids[by_id].searchsorted(wanted).clip(max=len(by_id) - 1)]
        is_found = ids[nearest] == wanted
        return facts[is_found], nearest[is_found]

    def visible(self, visibility: Visibility) -> Mask:
        """Which rows meet all conditions of `visibility` but its `where`."""
        table, as_of = self.table, visibility.as_of
        mask: Mask = table["expires_at"] > visibility.now
        if as_of is None:
            mask &= table["current"]
        else:
            then = _bound_for_rows(table, as_of)
            mask &= (table["valid_from"] <= then) & (then < table["valid_until"])
        if visibility.since:
            mask &= table["valid_from"] >= _bound_for_rows(table, visibility.since)
        if visibility.until:
            mask &= table["valid_from"] <= _bound_for_rows(table, visibility.until)
        if visibility.subscopes is not None:
            mask &= self.where_in("subscope", visibility.subscopes)
            mask &= table["kind"] != _NO_KIND if visibility.kinds is None else self.where_in("kind", visibility.kinds)
        return mask

    def where_in(self, column: str, values: Collection[str]) -> Mask:
        """Which rows have one of these strings in a column."""
        hashes = self.table[column]
        mask = np.zeros(len(hashes), bool)
        for value in values:
            mask |= hashes == hash(value)
        return mask

    def max_per_row(self, by_passage: Floats) -> Floats:
        """Turn a value for each passage into a value for each row, which is the highest of its passages."""
        if len(self.passages) == len(self.rows):
            return by_passage
        return np.maximum.reduceat(by_passage, self.passage_bounds[:-1], axis=-1)

    def best_per_row(self, by_passage: Floats) -> Indices:
        """For each row, the first of its passages that has the highest value."""
        firsts = self.passage_bounds[:-1]
        if len(self.passages) == len(self.rows):
            return firsts
        best: Indices = (by_passage == self.max_per_row(by_passage)[self.passages["row"]]).nonzero()[0]
        return best.take(best.searchsorted(firsts))

    def similarities(self, direction: Vectors, default: float) -> Floats:
        """Each passage's inner product with `direction`, or `default` where it has no vector of that size."""
        if self.dimensions != len(direction):
            return np.full(len(self.passages), default, np.float32)
        # Unlike a matrix product, `vecdot` starts no threads, which cost more than they save on a busy machine.
        return np.where(self.passages["embedded"], np.vecdot(self.vectors, direction), np.float32(default))

    def postings_of(self, terms: Sequence[int]) -> dict[int, Postings]:
        return find_postings(self.terms, self.postings, terms)

    def first_passage_lengths(self) -> NDArray[np.int32]:
        """For each row, how many terms its first passage has."""
        lengths: NDArray[np.int32] = self.passages["length"][self.passage_bounds[:-1]]
        return lengths

    def later_copies(self) -> Indices:
        """For each row, how many rows with the same text were stored after it."""
        order = np.lexsort((-self.table["pk"], self.table["text"]))  # Copies stand together, the newest first.
        texts = self.table["text"][order]
        copies = np.empty_like(order)
        copies[order] = np.arange(len(order)) - texts.searchsorted(texts)
        return copies

    def first_mentions(self) -> Indices:
        """For each row, how many of its terms occur in no earlier row."""
        pks = self.table["pk"]
        pk_of_posting = pks[self.passages["row"]].take(self.postings["passage"])
        starts_term = np.ones(len(self.terms), bool)
        starts_term[1:] = self.terms[1:] != self.terms[:-1]
        first_pk_of_term = np.minimum.reduceat(pk_of_posting, starts_term.nonzero()[0])
        order = pks.argsort()
        first_row_of_term = order[pks[order].searchsorted(first_pk_of_term)]
        return np.bincount(first_row_of_term, minlength=len(pks))


def local_days(table: NDArray[np.void], zone: tzinfo) -> Floats:
    """`Row.day` for each entry of a pool's table."""
    stamps, offsets = table["valid_from"], table["utc_offset"].astype(np.int64)
    lacking = (offsets == _NO_OFFSET).nonzero()[0]
    # Asking the zone is slow. It is asked about the ends of each day, and about a row only if clocks changed then.
    days, day_of_row = np.unique(stamps[lacking] // DAY, return_inverse=True)
    at_start = np.array([offset_at(day * DAY, zone) for day in days.tolist()], np.int64)
    at_end = np.array([offset_at((day + 1) * DAY, zone) for day in days.tolist()], np.int64)
    offsets[lacking] = at_start[day_of_row]
    for index in lacking[(at_start != at_end)[day_of_row]].tolist():
        offsets[index] = offset_at(int(stamps[index]), zone)
    local: Floats = ((stamps + offsets * SECOND) // DAY).astype(np.float32)
    return local


def _bound_for_rows(table: NDArray[np.void], bound: Bound) -> NDArray[np.int64] | int:
    """The time at which a bound falls for each row. This is `storage.ledger.bound_for_row` for rows in RAM."""
    if bound.local is None:
        return bound.stamp
    offsets = table["utc_offset"].astype(np.int64)
    return np.where(offsets == _NO_OFFSET, bound.stamp, bound.local - offsets * SECOND)


def find_postings(sorted_terms: NDArray[np.int64], postings: Postings, terms: Sequence[int]) -> dict[int, Postings]:
    """The postings of each of `terms` that a keyword index has."""
    wanted = np.array(terms, np.int64)
    starts = sorted_terms.searchsorted(wanted)
    stops = sorted_terms.searchsorted(wanted, "right")
    present = (stops > starts).nonzero()[0].tolist()
    return {terms[index]: postings[starts[index] : stops[index]] for index in present}


def bm25(postings: Postings, average_length: float) -> Floats:
    """BM25's term frequency for each posting. It is 1 for a term that occurs once in a passage of average length."""
    counts = postings["count"].astype(np.float32)
    lengths = postings["length"].astype(np.float32)
    damping = lengths * (_BM25_K1 * _BM25_B / average_length) + _BM25_K1 * (1 - _BM25_B)
    strength: Floats = counts * (1 + _BM25_K1) / (counts + damping)
    return strength


def _table_entry(row: Row) -> tuple[Any, ...]:
    """A row's values in the order of `_ROW_COLUMNS`."""
    in_thread = row.seq is not None
    current = row.state == "current"
    size = quarters(row.text)
    is_drawn = row.form in FACTS and row.sources != "[]"
    is_unmarked_note = row.form == "note" and row.kind == "factual" and not is_drawn and '"core"' not in row.metadata
    return (
        row.pk,
        hash(row.kind) if row.kind else _NO_KIND,
        hash(row.subscope),
        hash(row.thread_id) if in_thread else row.pk,
        hash(row.name),
        hash(row.text),
        hash(row.id),
        [*map(hash, row.source_ids[::-1]), *_NO_MESSAGES][:_KEYED_MESSAGES] if is_drawn else _NO_MESSAGES,
        [*orjson.loads(row.dates), *_NO_DATES][:MOST_DATES] if row.dates else _NO_DATES,
        row.valid_from,
        _NEVER if current else row.valid_to or -_NEVER,
        row.expires_at or _NEVER,
        _NO_OFFSET if row.utc_offset is None else row.utc_offset,
        row.seq or 0,
        row.traits,
        size,
        _ROW_OVERHEAD + 2 * (size + len(row.metadata) + len(row.value or "")) + len(row.sources),
        _source(row),
        current,
        row.form in LINKABLE,
        in_thread and only_asks(row.text, row.traits),
        row.valid_to is not None,
        row.form == "summary",
        is_unmarked_note or (row.role == "user" and row.valid_to is None),
    )


def _source(row: Row) -> int:
    if row.form != MESSAGE:
        return NOT_A_MESSAGE
    if row.is_from_person:
        return PERSON
    return TOOL if row.role == "tool" else ASSISTANT


def _name_words(name: str) -> list[str]:
    """The folded words of a name. A name in an unspaced script counts as one word."""
    words, _ = split_words(fold(name))
    return words or [fold(name)]


def _vector_matrix(packed_vectors: Sequence[bytes | None]) -> Vectors:
    """The vectors as the rows of a matrix, with zeros for those that are missing."""
    example = next(filter(None, packed_vectors), None)
    if example is None:
        return np.zeros((len(packed_vectors), 0), np.float32)
    zeros = bytes(len(example))
    return unpack_vectors([packed or zeros for packed in packed_vectors])


def _find_neighbours(threads: Indices, seqs: NDArray[np.int32], current: Mask) -> dict[int, Indices]:
    # Thread and position make one sortable number, so that adding an offset moves along the thread.
    positions = threads.astype(np.int64) << 32 | seqs
    order = np.lexsort((~current, positions))  # Of a message's revisions, the current one comes first.
    sorted_positions = positions[order]
    neighbours = {}
    for offset in _NEIGHBOUR_OFFSETS:
        wanted = positions + offset
        nearest = order[sorted_positions.searchsorted(wanted).clip(max=len(positions) - 1)]
        neighbours[offset] = np.where(positions[nearest] == wanted, nearest, len(positions))
    return neighbours


def _renumbering(keep: Mask) -> Indices:
    """For each entry of an array, the index that it will have once only the entries to `keep` are left."""
    return np.cumsum(keep) - 1


def _concatenate_records(first: NDArray[np.void], second: NDArray[np.void]) -> NDArray[np.void]:
    """Join two record arrays as raw bytes. NumPy would copy them field by field, which is much slower."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)


def _insert_records(records: NDArray[np.void], positions: Indices, added: NDArray[np.void]) -> NDArray[np.void]:
    """`np.insert` on raw bytes, for the same reason."""
    raw = f"V{records.itemsize}"
    return np.insert(records.view(raw), positions, added.view(raw)).view(records.dtype)


BASELINE_SAMPLE = 192
"""A baseline is measured on at most this many passages."""
_STALE_AFTER_CHANGE = 0.1
"""A baseline is measured again when its space has grown, shrunk or been replaced by more than this share."""
_PRIOR_VECTORS = 4
"""A few memories say little about the mean, so it is pulled towards the embedder's own as if by this many vectors."""
_LEAST_FOR_SPREAD = 36
_STAND_IN_QUERIES = 32
"""This many of the sampled passages stand in for queries when the spread is measured."""
_LEAST_SPREAD = 0.06
_UNMEASURED_SPREAD = 0.12
"""The spread's lower bound when it was measured, and when it was not. Both are shares of the vectors' length."""
_EPSILON = 1e-6


class ScoreBaseline(NamedTuple):
    """What is ordinary in a space, so that a match can be scored by how far it stands out.

    Embedders differ widely in the cosines that they give to unrelated texts. Standard deviations from the baseline
    mean the same for all of them, so one set of weights serves any embedder.
    """

    embedded: int
    """About how many embedded passages the space had when this was measured."""
    average_length: float
    """How many terms an average passage has."""
    sample: NDArray[np.void]
    """The table entry of each sampled passage's row, from which `local_days` gives the usual dates."""
    mean: Vectors
    spread: float
    """The standard deviation of the similarity between unrelated texts."""

    @classmethod
    def measure(cls, pool: Pool, space_size: int, usual: Vectors) -> ScoreBaseline:
        """Measure a space from a pool that holds all of its passages, or a fair sample of them.

        `usual` is the embedder's mean vector for any text, or zeros if that is not known.
        """
        # Each text counts once. Otherwise a question that is asked again and again would become what is ordinary.
        distinct = (pool.later_copies() == 0)[pool.passages["row"]].nonzero()[0]
        even_steps = np.linspace(0, len(distinct), min(BASELINE_SAMPLE, len(distinct)), endpoint=False)
        chosen = distinct[even_steps.astype(np.intp)]
        passages = pool.passages[chosen]
        vectors = pool.vectors[chosen[passages["embedded"]]]
        embedded = space_size * len(vectors) // max(1, len(chosen))
        if pool.dimensions != len(usual):  # Nothing in the space is embedded yet, or the query is not.
            vectors = np.zeros((0, len(usual)), np.float32)

        mean = (vectors.sum(axis=0) + _PRIOR_VECTORS * usual) / np.float32(len(vectors) + _PRIOR_VECTORS)
        return cls(
            embedded=embedded,
            average_length=float(max(1.0, passages["length"].sum() / max(1, len(chosen)))),
            sample=pool.table[passages["row"]],
            mean=mean,
            spread=_spread(vectors - mean),
        )

    def describes(self, space_size: int, removed: int) -> bool:
        """Whether this still describes the space, now that it has `space_size` passages and has lost some rows."""
        return max(abs(space_size - self.embedded), removed) <= _STALE_AFTER_CHANGE * self.embedded

    def similarities(self, pool: Pool, vector: Vectors) -> Floats:
        """Each passage's similarity to a vector, in standard deviations. It is 0 where a passage has no vector."""
        centred = vector - self.mean
        direction = centred / np.float32(max(float(centred @ centred) ** 0.5, _EPSILON) * self.spread)
        offset = float(direction @ self.mean)
        return pool.similarities(direction, offset) - offset


def _spread(centred: Vectors) -> float:
    """The standard deviation of the similarity between different passages, kept above what chance alone would give."""
    count, dimensions = centred.shape
    typical_length = float(np.sqrt(np.vecdot(centred, centred).mean())) if count else 1.0
    spread = _UNMEASURED_SPREAD * typical_length
    if count > _LEAST_FOR_SPREAD:
        queries = centred[:_STAND_IN_QUERIES]
        directions = queries / np.linalg.norm(queries, axis=1, keepdims=True).clip(_EPSILON)
        similarities = np.vecdot(directions[:, None], centred)[np.eye(len(queries), count) == 0]
        spread = max(float(np.sqrt(np.square(similarities).mean())), _LEAST_SPREAD * typical_length)
    of_random_vectors = typical_length * max(1, dimensions) ** -0.5
    return float(max(spread, of_random_vectors, _EPSILON**0.5))
