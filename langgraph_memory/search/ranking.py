"""Ranks the rows of all pools together. It does no I/O.

A row's *rank* is the sum of its signals times their weights, in log-odds.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from math import tanh
from typing import NamedTuple

import numpy as np

from langgraph_memory.language.terms import PASSAGE
from langgraph_memory.search.block import Line
from langgraph_memory.search.pool import Floats, Indices, Mask, Pool, ScoreBaseline
from langgraph_memory.search.signals import PoolMatch, PreparedQuery, Signals
from langgraph_memory.search.weights import Conditions, weights_for
from langgraph_memory.storage.rows import Row, Vectors

_PENALTIES = ("assistant", "tool", "long turn")
_DIRECT_MATCH = ("meaning", "keywords")
_STAND_OUT_SHARPNESS = 3
"""The larger this is, the smaller the lead with which a row counts as the only match."""
_THREAD_GAIN = 50
"""A thread's signal begins to rise when the thread holds about one part in this many of the probability."""
_FEEDBACK_ROWS = 5
_MOST_LIKENESS = 4.0
"""Likeness to the best rows is capped at this many standard deviations, or each would mostly vouch for itself."""
_NEWER_GAIN = 20
_LASTING = 0.5
_MAY_BE_LASTING = 0.3
"""News of a change, such as "got laid off today", reads partly as an event, so less is asked of the newer statement."""
_LONGEST_STATEMENT = 200
"""A longer text, in quarters of a token, is about too many things to be replaced. A newer one may be longer."""
_SAME_SUBJECT = 0.35
_ALIKE = {True: 0.15, False: 0.35}
"""The least cosine of two statements on one subject, by whether the classifier has found their subjects to agree."""
_LEAST_LENGTH = 1e-6
_LINK_SEEDS = 3
_LEAST_SEED_LEAD = 0.7
"""Links are followed only from rows that have at least this share of the best row's lead."""
_RANK_OF_HALF_SCORE = 5.0
"""Most answers rank above this, and most best matches of an off-topic query below it."""
_RANK_SCALE = 6.0


class Hit(NamedTuple):
    """A row that a search found, with the span of its text to show."""

    row: Row
    score: float
    """It lies between 0 and 1. A good match is above 0.5."""
    why: dict[str, float] | None
    """What each signal added to the rank, if that was asked for."""
    start: int
    stop: int
    has_passed: bool = False

    @property
    def line(self) -> Line:
        return Line(self.row, self.start, self.stop, self.row.valid_to is not None, has_passed=self.has_passed)


class Ranking:
    """The ranks of all candidates of one search. A row's index counts through the pools, one after another.

    Each pool comes with the mask of its visible rows, and at least one row must be visible.
    """

    def __init__(self, pools: Sequence[tuple[Pool, Mask]], query: PreparedQuery, baseline: ScoreBaseline) -> None:
        self.query = query
        self.pools = [pool for pool, _ in pools]
        self._baseline = baseline
        self._pool_starts = [0, *accumulate(len(pool.rows) for pool in self.pools)]
        self._matches = [PoolMatch(pool, visible, query, baseline) for pool, visible in pools]
        best = [pool.passages.take(match.best_passages) for pool, match in zip(self.pools, self._matches, strict=True)]
        self._best_passages = _concatenate(best)
        """For each row, the entry of its best passage in `Pool.passages`."""
        self.visible = _concatenate([visible for _, visible in pools])
        self.coverage = _concatenate([match.coverage for match in self._matches]) * self.visible
        """The share of the query's keywords that each row has in one passage."""
        self.adjustments: dict[int, dict[str, float]] = {}
        """For each row that `adjust` has moved, what each reason added to its rank."""

        spoken, following, long = map(sum, zip(*(match.features.messages for match in self._matches), strict=True))
        self.conditions = Conditions(
            among_people=round(following / max(1, spoken), 1),
            long_replies=round(min(1, long / max(1, spoken)), 1),
            has_subjects=bool(query.reading and len(query.reading.subjects)),
            has_classifier=query.classifier is not None,
        )
        self.weights = weights_for(self.conditions)
        self.signals = _concatenate_signals(self._matches)
        self.signals |= self._uniqueness_signals()
        self.ranks = np.where(self.visible, self._weighted_sum(self.signals), -np.inf).astype(np.float64)
        """Each row's rank, or minus infinity if the row is not visible."""
        feedback = self._feedback_signals() | self._fact_signals()
        self.signals |= feedback
        self.ranks += self._weighted_sum(feedback)

    def _weighted_sum(self, names: Collection[str]) -> Floats:
        weights = np.array([self.weights[name] for name in names], np.float32)
        total: Floats = weights @ np.array([self.signals[name] for name in names])
        return total

    def _uniqueness_signals(self) -> Signals:
        """What a row gains by being the only one to match."""
        has_all_keywords = np.square(np.square(self.coverage))  # The fourth power is small unless nearly all are there.
        exact = has_all_keywords / np.float32(max(1, has_all_keywords.sum()))
        signals = {"exact": exact}

        # A reply, a tool result or a long message gets its penalty back when nothing else matches as well.
        penalty = -self._weighted_sum(_PENALTIES)
        if penalty.any():
            match = _STAND_OUT_SHARPNESS * (self._weighted_sum(_DIRECT_MATCH) + self.weights["exact"] * exact)
            odds = np.exp((match - match[self.visible].max()).clip(max=0)) * self.visible
            signals["stands out"] = penalty * np.square(odds / odds.sum())
        return signals

    def _feedback_signals(self) -> Signals:
        """What a row gains by being in the same thread as the best rows so far, or by being like them in meaning."""
        probabilities = np.exp(self.ranks - self.ranks.max())
        probabilities /= probabilities.sum()
        numbered = zip(self.pools, self._pool_starts, strict=False)
        threads = _concatenate([pool.threads + start for pool, start in numbered])
        by_thread = np.log1p(_THREAD_GAIN * np.bincount(threads, probabilities)).astype(np.float32)
        signals = {"thread": by_thread[threads]}

        if self.query.vector is not None:
            best = self.top(_FEEDBACK_ROWS)
            shares = np.sqrt(probabilities[best]).astype(np.float32)
            blend = (shares / shares.sum()) @ self._vectors(best)
            by_pool = [pool.max_per_row(self._baseline.similarities(pool, blend)) for pool in self.pools]
            signals["like the best"] = np.minimum(_concatenate(by_pool), _MOST_LIKENESS)
            if self.conditions.has_subjects:
                signals["newer on that subject"] = self._newer_than(best, probabilities[best].astype(np.float32))
        return signals

    def _newer_than(self, best: list[int], probabilities: Floats) -> Floats:
        """How likely a row is to be a later statement on the subject of the best rows."""
        subjects, said_at = self.lasting_subjects(), self.column("valid_from")
        oldest_first = said_at[best].argsort()
        older = np.array(best)[oldest_first]
        # Entry n holds the subjects of the n oldest of the best rows, so that each row needs only one product.
        sums = np.zeros((len(best) + 1, subjects.shape[1]), np.float32)
        (probabilities[oldest_first, None] * subjects[older]).cumsum(axis=0, out=sums[1:])
        told_before = sums.take(said_at[older].searchsorted(said_at), axis=0)
        newer: Floats = np.log1p(_NEWER_GAIN * np.vecdot(told_before, subjects))
        return newer

    def _fact_signals(self) -> Signals:
        """What a message gains when a fact that was drawn from it ranks well. Its odds become about the sum of both."""
        facts, messages = self.fact_links
        if not len(facts):
            return {}
        best_fact = np.full(len(self.ranks), -np.inf)
        np.maximum.at(best_fact, messages, self.ranks[facts])
        return {"its facts": np.logaddexp(0, best_fact - np.where(self.visible, self.ranks, 0)).astype(np.float32)}

    @cached_property
    def fact_links(self) -> tuple[Indices, Indices]:
        """`Pool.fact_links` for all pools."""
        numbered = list(zip(self._matches, self._pool_starts, strict=False))
        facts = _concatenate([match.features.facts + start for match, start in numbered])
        return facts, _concatenate([match.features.messages_of_facts + start for match, start in numbered])

    @cached_property
    def message_of(self) -> dict[int, int]:
        """For each fact, the best of the messages that it was drawn from, if any of those is visible and still true."""
        facts, messages = self.fact_links
        usable = (self.visible & ~self.column("outdated"))[messages].nonzero()[0]
        worst_first = usable[self.ranks[messages[usable]].argsort()]
        return dict(zip(facts[worst_first].tolist(), messages[worst_first].tolist(), strict=True))

    def chance(self, kind: str) -> Floats:
        """For each row, the probability that it is of one of the kinds in `RowKinds`. It is 0 without a classifier."""
        return _concatenate(
            [match.kinds.chances[kind] if match.kinds else 0 * match.coverage for match in self._matches]
        )

    def lasting_subjects(self) -> Floats:
        """For each row, the probability that it tells something lasting about each subject."""
        return _concatenate([match.kinds.lasting_subjects for match in self._matches if match.kinds])

    def in_profile(self) -> Mask:
        """Which rows read as saying who the user is, or what always applies to them."""
        return _concatenate([match.kinds.in_profile if match.kinds else match.coverage < 0 for match in self._matches])

    def newer_statements(self, indices: list[int]) -> dict[int, int]:
        """For those of these rows that say something lasting, the speaker's newest statement on the same subject."""
        sizes = self.column("size")
        lasting = self.chance("lasting") * self.visible * (sizes <= PASSAGE)
        lasting[self.fact_links[0]] = 0  # The extractor keeps its own facts current.
        older = [index for index in indices if lasting[index] > _LASTING and sizes[index] <= _LONGEST_STATEMENT]
        if not older:
            return {}
        others = (lasting > _MAY_BE_LASTING).nonzero()[0]
        said_at, speaker = self.column("valid_from"), self.column("name")
        may_follow = (said_at[others] > said_at[older][:, None]) & (speaker[others] == speaker[older][:, None])
        if self.conditions.has_subjects:
            subjects = self.lasting_subjects()
            may_follow &= np.vecdot(subjects[older][:, None], subjects[others]) > _SAME_SUBJECT * lasting[others]
        newest: dict[int, int] = {}
        rows, columns = may_follow.any(axis=1).nonzero()[0], may_follow.any(axis=0).nonzero()[0]
        if len(rows):
            older, others = np.array(older)[rows], others[columns]
            is_alike = self._likeness(older.tolist(), others.tolist()) > _ALIKE[self.conditions.has_subjects]
            for index, follows in zip(older.tolist(), may_follow[np.ix_(rows, columns)] & is_alike, strict=True):
                if follows.any():
                    newest[index] = int(others[follows][said_at[others[follows]].argmax()])
        return newest

    def is_bare_reply(self, index: int) -> bool:
        """Whether a row is a reply with no content of its own, such as "OK."."""
        return bool(self.signals["assistant"][index]) and not self._best_passages["length"][index]

    def _likeness(self, indices: Sequence[int], others: Sequence[int]) -> Floats:
        """The cosine between each of some rows and each of others, about the space's mean."""
        left, right = (self._vectors(rows) - self._baseline.mean for rows in (indices, others))
        lengths = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
        cosines: Floats = np.vecdot(left[:, None], right) / lengths.clip(_LEAST_LENGTH)
        return cosines

    def top(self, count: int) -> list[int]:
        """The best visible rows, best first. Of two with the same rank, the one stored later comes first."""
        ranks = self.ranks
        cutoff = np.partition(ranks, -count)[-count] if 0 < count < len(ranks) else -np.inf
        latest_first = ((ranks >= cutoff) & self.visible).nonzero()[0][::-1]
        order = (-ranks[latest_first]).argsort(kind="stable")
        best: list[int] = latest_first[order[:count]].tolist()
        return best

    def best_first(self, expected: int) -> Iterator[int]:
        """All visible rows, best first. Reading more than `expected` of them costs a full sort."""
        yield from self.top(expected)
        yield from self.top(len(self.ranks))[expected:]

    @property
    def distinct_passages(self) -> int:
        """About how many passages were searched, not counting repeated texts."""
        return self.query.keywords.passages - int(np.count_nonzero(self.signals["said again"]))

    def column(self, name: str) -> np.ndarray:
        """One column of `Pool.table`, for all rows."""
        return _concatenate([pool.table[name] for pool in self.pools])

    def row(self, index: int) -> Row:
        number = bisect_right(self._pool_starts, index) - 1
        return self.pools[number].rows[index - self._pool_starts[number]]

    def span(self, index: int) -> tuple[int, int]:
        """Where a row's best passage starts and stops in its text."""
        return self._best_passages["start"].item(index), self._best_passages["stop"].item(index)

    def _vectors(self, indices: Sequence[int]) -> Vectors:
        """The vector of each row's best passage. The space's mean stands in where there is none yet."""
        mean, rows = self._baseline.mean, np.array(indices, np.intp)
        vectors = mean[None].repeat(len(rows), axis=0)
        is_embedded = self._best_passages["embedded"][rows]
        for pool, match, start in zip(self.pools, self._matches, self._pool_starts, strict=False):
            if pool.dimensions == len(mean):
                usable = is_embedded & (rows >= start) & (rows < start + len(pool.rows))
                vectors[usable] = pool.vectors[match.best_passages[rows[usable] - start]]
        return vectors

    def has_vectors(self, indices: Sequence[int]) -> Mask:
        """For each row, whether both its best passage and the query have a vector."""
        has_both: Mask = self._best_passages["embedded"].take(indices) & (self.query.vector is not None)
        return has_both

    def closeness(self, indices: Sequence[int]) -> Floats:
        """Each row's cosine to the query, rescaled so that 0 is the cosine that both usually have to other texts."""
        query = self.query.vector
        if query is None or not indices:
            return np.zeros(len(indices), np.float32)
        vectors = self._vectors(indices)
        usual = (vectors + query) @ self._baseline.mean / 2
        return np.asarray((vectors @ query - usual) / (1 - usual), np.float32)

    def adjust(self, index: int, reason: str, rank: float) -> None:
        """Give a row another rank. Its explanation will list the difference under `reason`."""
        reasons = self.adjustments.setdefault(index, {})
        reasons[reason] = reasons.get(reason, 0) + float(rank - self.ranks[index])
        self.ranks[index] = rank

    def link_seeds(self) -> list[tuple[Row, float]]:
        """The best rows, whose links the search follows, each with its *lead*.

        A row's lead is its rank minus the weight of "note", which a note gets without matching the query at all.
        """
        best = self.top(_LINK_SEEDS)
        leads = (self.ranks[best] - self.weights["note"]).tolist()
        if leads[0] <= 0:
            return []
        least = _LEAST_SEED_LEAD * leads[0]
        return [(self.row(index), lead) for index, lead in zip(best, leads, strict=True) if lead >= least]

    def raise_linked(self, leads: Mapping[int, float]) -> None:
        """Raise the rows with these primary keys to at least these leads."""
        pks = self.column("pk")
        is_linked = np.isin(pks, list(leads)) & self.visible
        for index in is_linked.nonzero()[0].tolist():
            inherited_rank = self.weights["note"] + leads[pks[index]]
            self.adjust(index, "linked", max(self.ranks[index], inherited_rank))

    def hit(self, index: int, *, explain: bool, span: tuple[int, int] | None = None) -> Hit:
        """A row as a search result. Its span is its best passage, unless another is given."""
        score = (1 + tanh((self.ranks[index] - _RANK_OF_HALF_SCORE) / _RANK_SCALE)) / 2
        line = self.line(index, span)
        return Hit(
            line.row, score, self._explanation(index) if explain else None, line.start, line.stop, line.has_passed
        )

    def line(self, index: int, span: tuple[int, int] | None = None) -> Line:
        """A row as a line of a block. Its span is its best passage, unless another is given."""
        row = self.row(index)
        return Line(row, *(span or self.span(index)), row.valid_to is not None, has_passed=self._has_passed(index))

    def _has_passed(self, index: int) -> bool:
        """Whether a row tells of a plan that is over, and of none still ahead. A message goes by its facts' dates."""
        facts, messages = self.fact_links
        drawn_facts = facts[messages == index].tolist() if len(facts) else []
        rows = [self.row(fact) for fact in drawn_facts if self.visible[fact]] or [self.row(index)]
        today = self.query.parsed.today
        is_over = any(row.is_past_plan(today, self.query.zone) for row in rows)
        return is_over and all((row.last_date or 0) < today for row in rows)

    def _explanation(self, index: int) -> dict[str, float]:
        parts = {name: self.weights[name] * float(values[index]) for name, values in self.signals.items()}
        parts |= self.adjustments.get(index, {})
        largest_first = sorted(parts, key=parts.__getitem__, reverse=True)
        return {name: round(parts[name], 3) for name in largest_first if parts[name]}


def _concatenate(arrays: list[np.ndarray]) -> np.ndarray:
    """`np.concatenate`, without the copy in the usual case of one pool."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _concatenate_signals(matches: Sequence[PoolMatch]) -> Signals:
    """The signals of all pools as one set of arrays. A signal that only some pools have is zero in the others."""
    if len(matches) == 1:
        return matches[0].signals
    signals = {}
    for name in dict.fromkeys(name for match in matches for name in match.signals):
        signals[name] = np.concatenate([match.signals.get(name, 0 * match.coverage) for match in matches])
    return signals
