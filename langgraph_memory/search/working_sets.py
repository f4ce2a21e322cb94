"""Keeps the spaces that are in use in RAM, within a byte limit and in step with the ledger."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from langgraph_memory.search.candidates import CandidateRequest, CandidateSource
from langgraph_memory.search.pool import Pool, ScoreBaseline
from langgraph_memory.search.visibility import Visibility
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import LARGE_SPACE, Row, Space, Vectors
from langgraph_memory.support.forks import ForkSafeLock

SMALL_SPACE = 2_500
"""A space of up to this many passages is read whole for its first search, which is quicker than starting Chroma."""
_ASSUMED_PASSAGE_BYTES = 3_000
_SPACES_TRACKED = 512


class _WorkingSet(NamedTuple):
    """A whole space as it was at one version."""

    space: Space
    pool: Pool


class _MeasuredBaseline(NamedTuple):
    """A baseline, with the space as it then was and the usual vector from which it was measured."""

    space: Space
    usual: Vectors
    baseline: ScoreBaseline

    def holds_for(self, space: Space, usual: Vectors) -> bool:
        if self.space.version < space.reset or self.usual is not usual:
            return False
        removed = space.removed - self.space.removed
        return self.space.version >= space.version or self.baseline.describes(space.size, removed)


class WorkingSets:
    """Caches the pools and the score baselines of recently searched spaces. Threads may share it.

    A small space is loaded at its first search, and a middling one at its second, so that a single search does not pay
    for loading it. A space above `LARGE_SPACE` is never loaded: Chroma is as quick there, and in RAM every write would
    cost a copy of the arrays.
    """

    def __init__(self, ledger: Ledger, byte_limit: int) -> None:
        self._ledger = ledger
        self._byte_limit = byte_limit
        self._lock = ForkSafeLock()
        self._held: LRUCache[int, _WorkingSet] = LRUCache(byte_limit, getsizeof=lambda held: held.pool.nbytes)
        self._passage_bytes: LRUCache[int, int] = LRUCache(_SPACES_TRACKED)
        """For each space that was searched lately, an estimate of the RAM that one of its passages takes."""
        self._baselines: LRUCache[int, _MeasuredBaseline] = LRUCache(_SPACES_TRACKED)

    @property
    def nbytes(self) -> int:
        """The RAM that the pools take."""
        return int(self._held.currsize)

    def load(self, space: Space) -> Pool | None:
        """The whole space as it is now, or `None` if this search should use the indexes."""
        with self._lock:
            held = self._held.get(space.id)
            if held and held.space.version >= space.version:
                return held.pool
            searched_before = held is not None or space.id in self._passage_bytes
            passage_bytes = self._passage_bytes.setdefault(space.id, _ASSUMED_PASSAGE_BYTES)
            fits = space.size <= LARGE_SPACE and space.size * passage_bytes < self._byte_limit
            if not fits:
                self._held.pop(space.id, None)
        worth_loading = fits if searched_before else space.size <= SMALL_SPACE
        if not worth_loading:
            return None

        if held and (changes := self._ledger.changes_between(held.space, space)) is not None:
            pool = held.pool.updated(changes)
        else:
            pool = Pool.of(self._ledger.contents(space))
        self._keep(space, pool)
        return pool

    def _keep(self, space: Space, pool: Pool) -> None:
        with self._lock:
            held = self._held.get(space.id)
            if held and held.space.version > space.version:  # Another thread has loaded a newer version meanwhile.
                return
            self._held.pop(space.id, None)
            if pool.nbytes <= self._byte_limit:
                self._held[space.id] = _WorkingSet(space, pool)
            else:  # With the true size on record, the next search will not load the space in vain.
                self._passage_bytes[space.id] = pool.nbytes // max(1, space.size) + 1

    def baseline(self, source: CandidateSource, usual: Vectors) -> ScoreBaseline:
        """The baseline of the source's space. It is measured again when the space has changed much."""
        space = source.space
        with self._lock:
            measured = self._baselines.get(space.id)
        if measured and measured.holds_for(space, usual):
            return measured.baseline
        baseline = ScoreBaseline.measure(source.sample(), space.size, usual)
        with self._lock:
            self._baselines[space.id] = _MeasuredBaseline(space, usual, baseline)
        return baseline

    def drop(self, space_id: int) -> None:
        with self._lock:
            self._held.pop(space_id, None)
            self._baselines.pop(space_id, None)


class RamCandidates:
    """The `CandidateSource` for a space that is in RAM, where every row is a candidate."""

    def __init__(self, space: Space, pool: Pool) -> None:
        self.space = space
        self._pool = pool

    def frequencies(self, terms: Sequence[int]) -> dict[int, int]:
        return {term: len(postings) for term, postings in self._pool.postings_of(terms).items()}

    def sample(self) -> Pool:
        return self._pool

    def candidates(self, visibility: Visibility, request: CandidateRequest) -> Pool:
        return self._pool

    def with_rows(self, pool: Pool, pks: Collection[int]) -> Pool:
        return pool

    def linkable(self, visibility: Visibility, terms: Sequence[int]) -> list[Row]:
        pool = self._pool
        has_term = np.zeros(len(pool.rows), bool)
        for postings in pool.postings_of(terms).values():
            has_term[pool.passages["row"][postings["passage"]]] = True
        wanted = has_term & pool.table["linkable"] & pool.visible(visibility)
        return [pool.rows[index] for index in wanted.nonzero()[0].tolist()]
