"""Rows and passages as arrays: a whole space in RAM, or the candidates for one query. A pool never changes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langgraph_memory.retrieval.terms import fold, split_words
from langgraph_memory.retrieval.tokens import quarters
from langgraph_memory.storage.pools import Slice
from langgraph_memory.storage.postings import invert
from langgraph_memory.storage.rows import Row, Vectors, unpack_vectors

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

NEVER = 2**63 - 1
NOT_A_TURN, PERSON, ASSISTANT, TOOL = range(4)
"""Whose words a row holds. An assistant with a name of its own counts as a person, as in a chat between two people."""

_ROW_BYTES = 1100  # the tuple, its numbers and short strings, and its share of the arrays
# Strings are compared by their hashes, which are 64 bits wide and salted for each process.
_ROW = np.dtype(
    [(name, "i8") for name in ("pk", "kind", "layer", "thread", "name", "valid_from", "valid_until", "expires_at")]
    + [(name, "i4") for name in ("seq", "traits", "size", "bytes")]
    + [("voice", "i1"), ("current", "?"), ("linkable", "?")],
    align=True,
)
_PASSAGE = np.dtype([("row", "i8"), ("start", "i4"), ("stop", "i4"), ("length", "i4"), ("embedded", "?")], align=True)


def _describe(row: Row) -> tuple[Any, ...]:
    turn, current = row.seq is not None, row.state == "current"
    voice = TOOL if row.role == "tool" else ASSISTANT if row.role == "assistant" and not row.name else PERSON
    return (
        row.pk,
        hash(row.kind) if row.kind else 0,
        hash(row.layer),
        hash(row.thread_id) if turn else row.pk,
        hash(row.name),
        row.valid_from,
        NEVER if current else row.valid_to or -NEVER,
        row.expires_at or NEVER,
        row.seq or 0,
        row.traits,
        size := quarters(row.text),
        _ROW_BYTES + 2 * (size + len(row.metadata) + len(row.value or "")) + len(row.sources),
        voice if row.form == "turn" else NOT_A_TURN,
        current,
        row.form in ("relation", "lesson"),
    )


def among(column: NDArray[np.int64], names: Collection[str]) -> Mask:
    """Where a column of hashes holds one of these strings."""
    found = np.zeros(len(column), bool)
    for name in names:
        found |= column == hash(name)
    return found


@dataclass(frozen=True, eq=False)
class Pool:
    rows: list[Row]
    table: NDArray[np.void]
    """What ranking needs of each row."""
    passages: NDArray[np.void]
    """In the order of their rows. Every row has at least one."""
    vectors: Vectors
    """One for each passage, and zero until it is embedded."""
    terms: NDArray[np.int64]
    postings: NDArray[np.void]
    """In the order of `terms`. A posting's passage is a position in `passages`."""

    @classmethod
    def of(cls, data: Slice) -> Pool:
        """A pool of the rows that can be found: not forgotten, and with a passage."""
        known = {row.pk: row for row in data.rows if row.state != "forgotten"}
        parts = sorted(part for part in map(tuple, data.parts) if part[0] in known)
        pks, _, starts, stops, terms, packed = zip(*parts, strict=True) if parts else [()] * 6
        passages = np.zeros(len(parts), _PASSAGE)
        distinct, passages["row"] = np.unique(np.array(pks, np.int64), return_inverse=True)
        passages["start"], passages["stop"] = starts, stops
        passages["length"] = [len(each) // 4 for each in terms]
        passages["embedded"] = [each is not None for each in packed]
        blank = bytes(len(next(filter(None, packed), b"")))
        vectors = unpack_vectors([each or blank for each in packed]) if blank else np.zeros((len(parts), 0), np.float32)
        rows = [known[pk] for pk in distinct.tolist()]
        table = np.array(list(map(_describe, rows)), _ROW)
        return cls(rows, table, passages, vectors, *invert(terms, np.arange(len(parts))))

    def updated(self, data: Slice) -> Pool:
        """This pool with the rows of `data` in place of its own copies of them."""
        new = Pool.of(data)
        stay = ~np.isin(self.table["pk"], [row.pk for row in data.rows])
        kept = stay[self.passages["row"]]
        passages, count = np.concatenate([self.passages[kept], new.passages]), int(kept.sum())
        passages["row"][:count] = (np.cumsum(stay) - 1)[passages["row"][:count]]
        passages["row"][count:] += stay.sum()
        vectors = np.zeros((len(passages), max(self.width, new.width)), np.float32)
        np.compress(kept, self.vectors, axis=0, out=vectors[:count, : self.width])
        vectors[count:, : new.width] = new.vectors
        listed = kept[self.postings["passage"]]
        terms, postings, added = self.terms[listed], self.postings[listed], new.postings.copy()
        postings["passage"] = (np.cumsum(kept) - 1)[postings["passage"]]
        added["passage"] += count
        at = terms.searchsorted(new.terms, "right")
        rows, table = [*compress(self.rows, stay.tolist()), *new.rows], np.concatenate([self.table[stay], new.table])
        return Pool(rows, table, passages, vectors, np.insert(terms, at, new.terms), np.insert(postings, at, added))

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    @cached_property
    def nbytes(self) -> int:
        arrays = (self.passages, self.vectors, self.terms, self.postings)
        return int(self.table["bytes"].sum()) + sum(array.nbytes for array in arrays)

    @cached_property
    def edges(self) -> Indices:
        """Where each row's passages begin, and where the last row's end."""
        return self.passages["row"].searchsorted(np.arange(len(self.rows) + 1))

    def best(self, values: Floats) -> Floats:
        """For each row, the highest of its passages' values."""
        if len(self.passages) == len(self.rows):
            return values
        return np.maximum.reduceat(values, self.edges[:-1], axis=-1)

    def similarities(self, direction: Vectors, otherwise: float) -> Floats:
        """Each passage's inner product with `direction`, or `otherwise` where it has no vector of that size."""
        if self.width != len(direction):
            return np.full(len(self.passages), otherwise, np.float32)
        # Unlike a matrix product, this starts no threads, which cost more than they save on a busy machine.
        return np.where(self.passages["embedded"], np.vecdot(self.vectors, direction), np.float32(otherwise))

    def lookup(self, terms: Sequence[int]) -> dict[int, NDArray[np.void]]:
        return lookup(self.terms, self.postings, terms)

    @cached_property
    def threads(self) -> Indices:
        """A number for each row's thread. A row that is not a turn has a thread to itself."""
        return np.unique(self.table["thread"], return_inverse=True)[1]

    @cached_property
    def neighbours(self) -> dict[int, Indices]:
        """For each offset, the row that is so many turns away in the thread, or else one past the last row."""
        keys = self.threads.astype(np.int64) << 32 | self.table["seq"]
        order = np.lexsort((~self.table["current"], keys))
        found = {}
        for offset in (-2, -1, 1, 2):
            at = order[keys[order].searchsorted(keys + offset).clip(max=len(keys) - 1)]
            found[offset] = np.where(keys[at] == keys + offset, at, len(keys))
        return found

    def first_mentions(self) -> Indices:
        """For each row, how many of its terms no row had that was stored before it."""
        pks = self.table["pk"]
        starts = np.diff(self.terms, prepend=-1).nonzero()[0]
        firsts = np.minimum.reduceat(pks[self.passages["row"]][self.postings["passage"]], starts)
        order = pks.argsort()
        return np.bincount(order[pks[order].searchsorted(firsts)], minlength=len(pks))

    @cached_property
    def speakers(self) -> dict[str, list[str]]:
        """The names of those who spoke, each with its folded words."""
        return {name: split_words(fold(name))[0] or [fold(name)] for name in {row.name for row in self.rows} if name}


def lookup(index: NDArray[np.int64], postings: NDArray[np.void], terms: Sequence[int]) -> dict[int, NDArray[np.void]]:
    """The postings of those of the terms that are in a sorted index."""
    wanted = np.array(terms, np.int64)
    starts, stops = index.searchsorted(wanted), index.searchsorted(wanted, "right")
    return {terms[at]: postings[starts[at] : stops[at]] for at in (stops > starts).nonzero()[0].tolist()}
