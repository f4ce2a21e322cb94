"""Finds the likely rows of a space that is not in RAM, by Chroma and by the ledger's keyword index."""

from collections.abc import Collection, Sequence
from datetime import tzinfo
from itertools import compress, islice
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from langgraph_memory.search.pool import BASELINE_SAMPLE, Pool, Postings, bm25, find_postings
from langgraph_memory.search.signals import DAYS_TO_TELL
from langgraph_memory.search.visibility import Visibility
from langgraph_memory.storage import candidates as stored
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import Row, Space, Vectors, invert
from langgraph_memory.support.clock import DAY, SECOND, UTC, offset_at

_FIRST_DEPTH = 90
"""The first pass takes this many passages from Chroma, and as many from the keyword index."""
_SECOND_DEPTH = 600
"""A second pass takes this many, if the first did not find enough."""
_WITH_NEIGHBOURS = 25
"""This many of the best passages bring along the four messages around them, which ranking uses as context."""
_FIRST_PASS_SIZE = 2 * _FIRST_DEPTH + 4 * _WITH_NEIGHBOURS
_MOST_COPIES = _FIRST_DEPTH // 3
"""With more repeated texts than this among the candidates, a repeated request may have crowded out its answer."""
_LINK_DEPTH = 400
_MOST_PERIODS = 12
"""A month with no year stands for one period in each of twelve years."""
_ROWS_PER_PERIOD = 60
_LONGEST_PLAN = 31
"""A row is found for a period if the dates that it speaks of end within this many days after it."""
_PROFILE_ROWS = 30
_ASSUMED_LENGTH = 20.0
"""The terms in an average passage. A guess will do here, because ranking scores the candidates again."""


class Index(Protocol):
    """The part of the vector index that a search uses."""

    def nearest(self, space: Space, vector: Vectors, limit: int) -> list[int]: ...


class CandidateRequest(NamedTuple):
    """What the candidates for one search should be like."""

    at_least: int
    """The pool will have this many rows that the search may return, if the space has that many."""
    vector: Vectors | None = None
    term_weights: dict[int, float] | None = None
    """`None` means a search by vector alone, which needs no neighbouring messages either."""
    periods: Sequence[tuple[int, int]] = ()
    profile: Sequence[Vectors] | None = None
    """If set, the core facts are added, and the passages that lie furthest in each of these directions."""
    zone: tzinfo = UTC
    """The zone in which the days of `periods` are counted."""


class CandidateSource(Protocol):
    """Supplies one search with the rows of one space. See `IndexCandidates` and `working_sets.RamCandidates`."""

    space: Space

    def frequencies(self, terms: Sequence[int]) -> dict[int, int]:
        """How many passages have each term. Terms that no passage has are left out."""

    def sample(self) -> Pool:
        """A pool that is typical of the space, on which to measure its baseline."""

    def candidates(self, visibility: Visibility, request: CandidateRequest) -> Pool:
        """The rows to rank. Not all of them need be visible."""

    def with_rows(self, pool: Pool, pks: Collection[int]) -> Pool:
        """The pool of candidates, extended by those of the rows that are in this space."""

    def linkable(self, visibility: Visibility, terms: Sequence[int]) -> list[Row]:
        """Visible relations and lessons that have one of the terms."""


class IndexCandidates:
    """The `CandidateSource` for a space that is not in RAM. It caches postings, so it must serve one search only."""

    def __init__(self, ledger: Ledger, index: Index, space: Space) -> None:
        self.space = space
        self._ledger = ledger
        self._index = index
        self._postings: dict[int, Postings] = {}
        self._unsealed: tuple[NDArray[np.int64], Postings] | None = None

    def frequencies(self, terms: Sequence[int]) -> dict[int, int]:
        return {term: len(postings) for term, postings in self._postings_of(terms).items()}

    def sample(self) -> Pool:
        return Pool.of(stored.sample(self._ledger, self.space, BASELINE_SAMPLE))

    def candidates(self, visibility: Visibility, request: CandidateRequest) -> Pool:
        ledger, space = self._ledger, self.space
        pks = self._dated_rows(visibility, request.periods, request.zone)
        personal = []
        if request.profile is not None:
            pks += [row.pk for row in stored.core_facts(ledger, space, _row_conditions(visibility), _PROFILE_ROWS)]
            for direction in request.profile:
                personal += self._index.nearest(space, direction, _PROFILE_ROWS)

        for depth in self._depths(request):
            nearest = [] if request.vector is None else self._index.nearest(space, request.vector, depth)
            matching = self._best_by_keywords(request.term_weights or {}, depth)
            if request.term_weights is not None:
                pks += stored.messages_around(ledger, {*nearest[:_WITH_NEIGHBOURS], *matching[:_WITH_NEIGHBOURS]})
            pool = Pool.of(stored.gather(ledger, space, nearest + matching + personal, pks))
            can_go_deeper = depth < min(_SECOND_DEPTH, space.size)
            if can_go_deeper and _count_copies(pool) > _MOST_COPIES:
                continue
            # Chroma's search is approximate, and may leave out a passage even when it is asked for all of them.
            wants_all = request.vector is not None and depth >= space.size
            if len(pool.passages) >= space.size or (not wants_all and _has_enough(pool, visibility, request.at_least)):
                return self._with_messages(pool)
            if request.vector is None or wants_all:
                break

        # What the indexes have missed is looked for in the ledger. They know nothing of filters, for one.
        visible = stored.scan_visible(ledger, space, _row_conditions(visibility))
        passing = filter(visibility.passes_filter, visible)
        limit = request.at_least if request.vector is None else None  # With a vector, any of them may be the nearest.
        pks += [row.pk for row in islice(passing, limit)]
        return self._with_messages(
            Pool.of(stored.gather(ledger, space, nearest + matching + personal, pks, whole=True))
        )

    def with_rows(self, pool: Pool, pks: Collection[int]) -> Pool:
        absent = set(pks) - set(pool.table["pk"].tolist())
        return pool.updated(stored.gather(self._ledger, self.space, (), absent)) if absent else pool

    def linkable(self, visibility: Visibility, terms: Sequence[int]) -> list[Row]:
        rarities = {term: 1 / count for term, count in self.frequencies(terms).items()}
        passage_ids = self._best_by_keywords(rarities, _LINK_DEPTH)
        return stored.linkable_rows(self._ledger, passage_ids, _row_conditions(visibility))

    def _depths(self, request: CandidateRequest) -> tuple[int, int]:
        """How many passages each pass takes from each index. A search for many hits goes deeper in proportion."""
        # Where the first pass would read most of the space anyway, it reads all, and so ranks exactly as RAM does.
        first = self.space.size if self.space.size <= _FIRST_PASS_SIZE else _FIRST_DEPTH
        return max(first, 2 * request.at_least), max(_SECOND_DEPTH, 10 * request.at_least)

    def _postings_of(self, terms: Sequence[int]) -> dict[int, Postings]:
        """The postings of the terms: those in the keyword index, and those of the passages that it lacks so far."""
        if not terms:
            return {}
        if self._unsealed is None:
            ids, packed_terms = stored.unsealed_terms(self._ledger, self.space)
            self._unsealed = invert(packed_terms, np.array(ids, np.int64))
        unread = [term for term in terms if term not in self._postings]
        found = stored.sealed_postings(self._ledger, self.space, unread)
        for term, recent in find_postings(*self._unsealed, unread).items():
            found[term] = np.concatenate([found[term], recent]) if term in found else recent
        self._postings |= found
        return {term: self._postings[term] for term in terms if term in self._postings}

    def _best_by_keywords(self, term_weights: dict[int, float], limit: int) -> list[int]:
        """The ids of the passages with the highest BM25 score, best first."""
        found = self._postings_of(list(term_weights))
        if not found:
            return []
        id_of_posting = np.concatenate([postings["passage"] for postings in found.values()])
        scores = np.concatenate([term_weights[term] * bm25(found[term], _ASSUMED_LENGTH) for term in found])
        ids, groups = np.unique(id_of_posting, return_inverse=True)
        best_first = np.bincount(groups, scores).argsort(kind="stable")[::-1]
        best: list[int] = ids[best_first[:limit]].tolist()
        return best

    def _dated_rows(self, visibility: Visibility, periods: Sequence[tuple[int, int]], zone: tzinfo) -> list[int]:
        """The rows that were said in one of the periods or just after it, and those that speak of one."""
        place = (self._ledger, self.space, visibility.subscopes or ())
        pks = []
        for first_day, end_day in periods[:_MOST_PERIODS]:
            # A bare date is stored as midnight in UTC, so west of there the period is read from that time on.
            start = first_day * DAY - max(0, offset_at(first_day * DAY, zone)) * SECOND
            end = (end_day + DAYS_TO_TELL) * DAY
            pks += stored.pks_created_between(*place, start, end, _ROWS_PER_PERIOD)
            pks += stored.pks_speaking_of(*place, first_day, end_day + _LONGEST_PLAN, _ROWS_PER_PERIOD)
        return pks

    def _with_messages(self, pool: Pool) -> Pool:
        """The pool, with the messages that its facts were drawn from."""
        ids = {id_ for row in compress(pool.rows, pool.table["messages"][:, 0]) for id_ in row.source_ids}
        absent = ids - {row.id for row in pool.rows}
        return self.with_rows(pool, [row.pk for row in self._ledger.latest(self.space.id, absent).values()])


def _row_conditions(visibility: Visibility) -> stored.RowConditions:
    return stored.RowConditions(
        visibility.now, visibility.subscopes, visibility.kinds, visibility.as_of, visibility.since, visibility.until
    )


def _count_copies(pool: Pool) -> int:
    return len(pool.rows) - len({row.text for row in pool.rows})


def _has_enough(pool: Pool, visibility: Visibility, count: int) -> bool:
    visible = compress(pool.rows, pool.visible(visibility))
    passing = filter(visibility.passes_filter, visible)
    return len(list(islice(passing, count))) == count
