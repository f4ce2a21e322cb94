"""Scores rows against a query. It does no I/O.

A *signal* is one kind of evidence that a row bears on the query, held as an array with a value for each row. A row's
*rank* is the sum of its signals times their `WEIGHTS`, in log-odds. `docs/recall.md` describes each signal.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import tzinfo
from itertools import accumulate
from math import log, tanh
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from langgraph_memory.language import traits
from langgraph_memory.language.query import Query
from langgraph_memory.language.terms import PASSAGE, other_stems, respellings
from langgraph_memory.search.block import Line
from langgraph_memory.search.pool import (
    ASSISTANT,
    NOT_A_MESSAGE,
    PERSON,
    TOOL,
    Floats,
    Mask,
    Pool,
    ScoreBaseline,
    bm25,
    local_days,
)
from langgraph_memory.search.weights import WEIGHTS
from langgraph_memory.storage.rows import Row, Vectors
from langgraph_memory.support.clock import UTC

Signals = dict[str, Floats]


# The query's side: how much each of its terms counts.

_MOST_TERMS = 32
_MOST_RESPELT_WORDS = 4
_RESPELT_WEIGHT = 0.7
_PIECE_WEIGHT = 0.3
"""The weight of a word fragment. In scripts without spaces one word yields several, so each counts for less."""
_IDF_PADDING = 20
"""A space counts as this many passages larger, so that among a handful of memories a common word is still a clue."""


class Keywords(NamedTuple):
    """A query's terms, weighted by how rare they are in the searched spaces. A term in one passage weighs about 1."""

    weights: dict[int, float]
    words: dict[int, str]
    """The query's word for each term."""
    passages: int
    """How many passages the spaces have."""
    missing: float
    """The weight of those terms of the query that no passage has."""

    @classmethod
    def weigh(cls, query: Query, passages: int, frequencies: Callable[[Sequence[int]], dict[int, int]]) -> Keywords:
        """`frequencies` says how many passages have each term, and leaves out the terms that none has."""
        counts = frequencies(list(query.words))
        words = dict(query.words)

        # A word that no passage has may have been stemmed as another language, or may be a typo.
        respelt = set()
        unknown = [word for term, word in words.items() if term not in counts and word.isalpha()]
        for word in sorted(unknown, key=len, reverse=True)[:_MOST_RESPELT_WORDS]:
            variants = frequencies(other_stems(word)) or frequencies(respellings(word, query.language))
            commonest = max(variants, key=variants.__getitem__, default=None)
            if commonest is not None and commonest not in counts:
                counts[commonest] = variants[commonest]
                words[commonest] = word
                respelt.add(commonest)

        padded = passages + _IDF_PADDING
        idf_of_unique_term = log(padded / 1.5)
        weights = {}
        for term in sorted(counts, key=counts.__getitem__)[:_MOST_TERMS]:
            base = _RESPELT_WEIGHT if term in respelt else _base_weight(words[term])
            idf = log(1 + max(0.5, padded - counts[term]) / (counts[term] + 0.5))  # This is BM25's formula.
            weights[term] = base * idf / idf_of_unique_term
        missing = sum(_base_weight(word) for term, word in query.words.items() if term not in counts)
        return cls(weights, words, passages, missing - len(respelt))


def _base_weight(word: str) -> float:
    return 1 if word else _PIECE_WEIGHT


class PreparedQuery(NamedTuple):
    """A query with all that ranking needs to know about it."""

    parsed: Query
    vector: Vectors | None
    """It is `None` for a blank query, and while the embedder is down."""
    keywords: Keywords
    for_prompt: bool
    """Whether a model is about to act on it. The user's standing wishes then count, even if it is not about them."""
    zone: tzinfo = UTC
    """The user's time zone, in which the days of the query and of the rows are counted."""


# The rows' side: the signals that do not depend on the query.

_WELL_KNOWN_PASSAGES = 200
_LONG_MESSAGE_PASSAGES = 4
"""The penalty for a long message stops growing at this many passages."""
_SUBSTANTIAL_TERMS = 30
"""The bonus for substance stops growing at this many terms."""
_TRAITS_USED = (
    traits.FIRST_PERSON,
    traits.TIMED,
    traits.ASKS,
    traits.NUMBERED,
    traits.NAMES,
    traits.PREFERENCE,
    traits.STANDING,
    traits.IDENTITY,
)


def scarcity(passages: int) -> float:
    """How little a space's statistics can be trusted: 1 when it is empty, falling to 0 as it fills."""
    return max(0.0, 1 - (passages / _WELL_KNOWN_PASSAGES) ** 2)


class _RowFeatures(NamedTuple):
    """What is true of a pool's rows whatever the query. It is computed once for each pool."""

    priors: Signals
    is_message: Mask
    is_statement: Mask
    """Whether the row is a person's message that does more than ask."""
    brevity: Floats
    """1 for a row of one passage, 1/2 for a row of two, and so on."""
    has: dict[int, Floats]
    """For each trait, 1 where the row has it and 0 elsewhere."""

    @classmethod
    def of(cls, pool: Pool) -> _RowFeatures:
        table = pool.table
        is_message = table["source"] != NOT_A_MESSAGE
        passages = np.maximum(table["size"] / PASSAGE, 1)
        has = {trait: (table["traits"] & trait > 0).astype(np.float32) for trait in _TRAITS_USED}
        priors = {
            "note": ~is_message,
            "document": ~is_message * np.log(passages),
            "assistant": table["source"] == ASSISTANT,
            "tool": table["source"] == TOOL,
            "long turn": is_message * np.log(passages.clip(max=_LONG_MESSAGE_PASSAGES)),
            "substance": is_message * np.log1p(pool.first_passage_lengths().clip(max=_SUBSTANTIAL_TERMS)),
            "only asks": table["only_asks"],
            "said again": is_message * np.log1p(pool.later_copies()),
        }
        # These signals separate informative messages from small talk. In a small pool they would outweigh the match
        # with the query, so each is blended with its mean. They count in full from `_WELL_KNOWN_PASSAGES / 2` rows.
        signs_of_news = {
            "news": np.log1p(pool.first_mentions()),
            "first person": has[traits.FIRST_PERSON],
            "names something": has[traits.NAMES],
            "opens a thread": 1 / table["seq"].clip(1),
        }
        trust = 1 - scarcity(2 * len(table))
        for name, values in signs_of_news.items():
            priors[name] = is_message * (trust * values + (1 - trust) * values.mean())
        return cls(
            priors={name: values.astype(np.float32) for name, values in priors.items()},
            is_message=is_message,
            is_statement=(table["source"] == PERSON) & ~table["only_asks"],
            brevity=(1 / passages).astype(np.float32),
            has=has,
        )


_features_by_pool: WeakKeyDictionary[Pool, _RowFeatures] = WeakKeyDictionary()


# The match between the query and the rows of one pool.

DAYS_TO_TELL = 7
"""People tell of an event for about this many days after it."""
_FADING_PER_DAY = 3
"""A period of one or two days fades sooner: over this many days for each day of its length."""
_NEIGHBOUR_SHARES = {-1: 0.9, 1: 0.7, -2: 0.7, 2: 0.5}
"""How much a word counts for a message when it stands that many messages away. An answer follows its question."""
_KEYWORD_SATURATION = 2
"""The larger this is, the more the first shared word counts compared with the later ones."""
_NAME_AS_KEYWORD = 0.3
"""A speaker's name counts for little as a keyword, because it mostly occurs in what others say to them."""
_LEAST_TOPIC_WEIGHT = 0.1
_LEAST_QUERY_WEIGHT = 0.5
"""Sums of keyword weights are used as divisors, and these keep a query of common words from dividing by nearly zero."""
_SAME_QUESTION_COVERAGE = 0.8
_KEYWORDS_IN_SPAN = 3
"""How much keywords count, compared with meaning, in the choice of a long row's best passage."""


class _KeywordMatch(NamedTuple):
    """What the query's keywords say about the rows of one pool."""

    signals: Signals
    passage_scores: Floats
    coverage: Floats


class _PoolMatch:
    """The signals that can be computed from one pool alone. A row that is not visible lends its neighbours nothing."""

    def __init__(self, pool: Pool, visible: Mask, query: PreparedQuery, baseline: ScoreBaseline) -> None:
        self._pool = pool
        self._visible = visible
        self._query = query
        self._baseline = baseline
        self._features = _features_by_pool.get(pool) or _features_by_pool.setdefault(pool, _RowFeatures.of(pool))

        similarities = np.zeros(len(pool.passages), np.float32)
        if query.vector is not None:
            direction, offset = baseline.direction(query.vector)
            similarities = pool.similarities(direction, offset) - offset
        by_keywords = self._match_keywords()
        signals = self._features.priors | by_keywords.signals
        signals |= self._meaning_signals(pool.max_per_row(similarities))
        signals |= self._intent_signals()

        # The weights were fitted on large spaces and whole words. With less to go on, meaning counts for more.
        keyword_doubt = max(query.parsed.unspaced_share, scarcity(query.keywords.passages))
        if keyword_doubt:
            signals["meaning alone"] = keyword_doubt * signals["meaning"] * self._features.is_statement
            signals["keywords nearby"] *= 1 - keyword_doubt / 2

        coverage = by_keywords.coverage
        if query.for_prompt:
            signals["same question"] = self._same_question(coverage)
            coverage = coverage * (1 - signals["same question"])

        self.signals = signals
        self.coverage = coverage
        """The share of the query's keywords that each row has in one passage."""
        self.passage_scores = similarities + _KEYWORDS_IN_SPAN * by_keywords.passage_scores
        """How well each passage matches, which decides the span that is shown of a long row."""

    def _meaning_signals(self, meaning: Floats) -> Signals:
        features, neighbours = self._features, self._pool.neighbours
        above_average = np.maximum(meaning, 0)
        lent = _pad_for_neighbours(above_average * features.brevity * self._visible)
        nearby = above_average
        for rows in neighbours.values():
            nearby = np.maximum(nearby, lent[rows])
        of_replies = _pad_for_neighbours(meaning * features.priors["assistant"] * self._visible)
        return {
            "meaning": meaning,
            "meaning of a note": above_average * features.priors["note"],
            "meaning of the reply": of_replies[neighbours[1]],
            "meaning nearby": nearby,
        }

    def _match_keywords(self) -> _KeywordMatch:
        pool, features, keywords = self._pool, self._features, self._query.keywords
        terms, in_passage = self._term_strengths()
        in_row = pool.max_per_row(in_passage)
        signals = {}

        speakers = self._named_speakers()
        name_words = {word for name in speakers for word in pool.speakers[name]}
        is_name = np.array([keywords.words[term] in name_words for term in terms], bool)
        if speakers:
            is_about_them = ~features.is_message & in_row[is_name].any(axis=0)
            signals["speaker"] = (pool.where_in("name", speakers) | is_about_them).astype(np.float32)

        term_weights = np.array([keywords.weights[term] for term in terms], np.float32)
        name_weight = float(term_weights @ is_name)
        topic_weight = sum(keywords.weights.values()) - name_weight
        covered = pool.max_per_row((term_weights * ~is_name) @ np.sign(in_passage))
        coverage = covered / np.float32(max(topic_weight + keywords.missing, _LEAST_TOPIC_WEIGHT))

        # A longer query has more chances to match, so its terms are scaled down.
        query_scale = max(topic_weight + _NAME_AS_KEYWORD * name_weight, _LEAST_QUERY_WEIGHT) ** 0.5
        weights = (term_weights * np.where(is_name, _NAME_AS_KEYWORD, 1) / query_scale).astype(np.float32)
        passage_scores = weights @ in_passage
        row_scores = pool.max_per_row(passage_scores)

        share_lent = features.brevity * self._visible
        lent = _pad_for_neighbours(in_row * share_lent)
        nearby = in_row
        for offset, share in _NEIGHBOUR_SHARES.items():
            nearby = np.maximum(nearby, lent.take(pool.neighbours[offset], axis=1) * share)
        of_questions = _pad_for_neighbours(row_scores * share_lent * features.has[traits.ASKS])

        signals["keywords"] = row_scores
        signals["keywords of a note"] = row_scores * features.priors["note"]
        signals["keywords nearby"] = np.log1p(_KEYWORD_SATURATION * (weights @ nearby))
        signals["answers a question"] = of_questions[pool.neighbours[-1]]
        return _KeywordMatch(signals, passage_scores, coverage)

    def _term_strengths(self) -> tuple[list[int], Floats]:
        """The query's terms that the pool has, and a matrix of each term's BM25 strength in each passage."""
        pool = self._pool
        found = pool.postings_of(list(self._query.keywords.weights))
        strengths = np.zeros((len(found), len(pool.passages)), np.float32)
        if found:
            # Joining the bytes is much quicker than `np.concatenate`, which copies records field by field.
            postings = np.frombuffer(b"".join(each.tobytes() for each in found.values()), pool.postings.dtype)
            term_of_posting = np.arange(len(found)).repeat([len(each) for each in found.values()])
            strengths[term_of_posting, postings["passage"]] = bm25(postings, self._baseline.average_length)
        return list(found), strengths

    def _named_speakers(self) -> list[str]:
        """The speakers that the query names, going by the first word of their name."""
        return [name for name, words in self._pool.speakers.items() if self._query.parsed.mentions(words[0])]

    def _intent_signals(self) -> Signals:
        """The signals that only some queries call for."""
        features, query = self._features, self._query.parsed
        signals = self._date_signals() if query.periods else {}
        if query.asks_time:
            signals["tells a time"] = features.has[traits.TIMED]
        if query.asks_number:
            signals["tells a number"] = features.has[traits.NUMBERED]
        if query.asks_identity:
            is_personal = self._pool.table["traits"] >= traits.STANDING
            signals["identity"] = (features.has[traits.IDENTITY] + is_personal / 2).astype(np.float32)
        if query.asks_assistant:
            signals["assistant asked for"] = features.priors["assistant"]
        if self._query.for_prompt:
            signals["standing wish"] = features.has[traits.STANDING]
            signals["preference"] = features.has[traits.PREFERENCE] * (2 if query.asks_advice else 1)
        return signals

    def _date_signals(self) -> Signals:
        periods, usual_days = self._query.parsed.periods, local_days(self._baseline.table, self._query.zone)
        # The fewer rows fall in the period, the more a matching date counts. Adding 0.5 keeps the share above zero.
        share_in_period = (_nearness(usual_days, periods).sum() + 0.5) / (len(usual_days) + 0.5)
        days = local_days(self._pool.table, self._query.zone)
        nearness = _nearness(days, periods)
        return {
            "date": nearness * -np.log(share_in_period),
            # Of a text that was said several times, the copy from that period is the one asked for.
            "said again": self._features.priors["said again"] * (1 - nearness),
        }

    def _same_question(self, coverage: Floats) -> Floats:
        """1 for an earlier asking of the same question, which matches best of all and yet tells the model nothing."""
        says_no_more = self._pool.first_passage_lengths() <= self._query.parsed.length + 1
        repeats_query = self._features.is_message & says_no_more & (coverage > _SAME_QUESTION_COVERAGE)
        return self._features.has[traits.ASKS] * repeats_query


def _pad_for_neighbours(values: Floats) -> Floats:
    """Add a zero after the last row, which is where `Pool.neighbours` points when a neighbour does not exist."""
    padded = np.zeros((*values.shape[:-1], values.shape[-1] + 1), np.float32)
    padded[..., :-1] = values
    return padded


def _nearness(days: Floats, periods: Sequence[tuple[int, int]]) -> Floats:
    """1 for a day within a period. It fades slowly after the period, and within a day before it, for time zones."""
    bounds = np.array(periods, np.float32)
    first, end = bounds[:, :1], bounds[:, 1:]
    fading_days = np.minimum(DAYS_TO_TELL, _FADING_PER_DAY * (end - first))
    too_early = first - days
    too_late = (days - end + 1) / fading_days
    distances = np.maximum(np.maximum(too_early, too_late), 0)
    nearness: Floats = np.exp(-distances.min(axis=0))
    return nearness


# The ranking of all pools together.

_PENALTIES = ("assistant", "tool", "long turn")
_DIRECT_MATCH = ("meaning", "keywords")
_STAND_OUT_SHARPNESS = 3
"""The larger this is, the smaller the lead with which a row counts as the only match."""
_THREAD_GAIN = 50
"""A thread's signal begins to rise when the thread holds about one part in this many of the probability."""
_FEEDBACK_ROWS = 5
_MOST_LIKENESS = 4.0
"""Likeness to the best rows is capped at this many standard deviations, or each would mostly vouch for itself."""
_LINK_SEEDS = 3
_LEAST_SEED_LEAD = 0.7
"""Links are followed only from rows that have at least this share of the best row's lead."""
_RANK_OF_HALF_SCORE = 6.0
_RANK_SCALE = 8.0


class Hit(NamedTuple):
    """A row that a search found, with the span of its text to show."""

    row: Row
    score: float
    """It lies between 0 and 1. A good match is above 0.5."""
    why: dict[str, float] | None
    """What each signal added to the rank, if that was asked for."""
    start: int
    stop: int

    @property
    def line(self) -> Line:
        return Line(self.row, self.start, self.stop, outdated=self.row.valid_to is not None)


class Ranking:
    """The ranks of all candidates of one search. A row's index counts through the pools, one after another.

    Each pool comes with the mask of its visible rows, and at least one row must be visible.
    """

    def __init__(self, pools: Sequence[tuple[Pool, Mask]], query: PreparedQuery, baseline: ScoreBaseline) -> None:
        self.query = query
        self.pools = [pool for pool, _ in pools]
        self._baseline = baseline
        self._pool_starts = [0, *accumulate(len(pool.rows) for pool in self.pools)]
        self._matches = [_PoolMatch(pool, visible, query, baseline) for pool, visible in pools]
        self.visible = _concatenate([visible for _, visible in pools])
        self.coverage = _concatenate([match.coverage for match in self._matches]) * self.visible
        """The share of the query's keywords that each row has in one passage."""
        self.adjustments: dict[int, dict[str, float]] = {}
        """For each row that `adjust` has moved, what each reason added to its rank."""

        self.signals = _concatenate_signals(self._matches)
        self.signals |= self._uniqueness_signals()
        self.ranks = np.where(self.visible, self._weighted_sum(self.signals), -np.inf).astype(np.float64)
        """Each row's rank, or minus infinity if the row is not visible."""
        feedback = self._feedback_signals()
        self.signals |= feedback
        self.ranks += self._weighted_sum(feedback)

    def _weighted_sum(self, names: Collection[str]) -> Floats:
        weights = np.array([WEIGHTS[name] for name in names], np.float32)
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
            match = _STAND_OUT_SHARPNESS * (self._weighted_sum(_DIRECT_MATCH) + WEIGHTS["exact"] * exact)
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
            direction, offset = self._baseline.direction(blend)
            by_pool = [pool.max_per_row(pool.similarities(direction, offset)) for pool in self.pools]
            signals["like the best"] = np.minimum(_concatenate(by_pool) - offset, _MOST_LIKENESS)
        return signals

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

    def _best_passage(self, index: int) -> tuple[Pool, int]:
        """A row's pool, and the index of its best passage there."""
        number = bisect_right(self._pool_starts, index) - 1
        pool = self.pools[number]
        in_pool = index - self._pool_starts[number]
        first, end = pool.passage_bounds[in_pool : in_pool + 2].tolist()
        if end - first == 1:
            return pool, first
        return pool, first + int(self._matches[number].passage_scores[first:end].argmax())

    def span(self, index: int) -> tuple[int, int]:
        """Where a row's best passage starts and stops in its text."""
        pool, passage = self._best_passage(index)
        return int(pool.passages["start"][passage]), int(pool.passages["stop"][passage])

    def _vectors(self, indices: Sequence[int]) -> Vectors:
        """The vector of each row's best passage. The space's mean stands in where there is none yet."""
        mean = self._baseline.mean
        vectors = []
        for pool, passage in map(self._best_passage, indices):
            usable = pool.passages["embedded"][passage] and pool.dimensions == len(mean)
            vectors.append(pool.vectors[passage] if usable else mean)
        return np.array(vectors)

    def has_vectors(self, indices: Sequence[int]) -> Mask:
        """For each row, whether both its best passage and the query have a vector."""
        if self.query.vector is None:
            return np.zeros(len(indices), bool)
        passages = map(self._best_passage, indices)
        return np.array([pool.passages["embedded"][passage] for pool, passage in passages], bool)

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

        A row's lead is its rank minus `WEIGHTS["note"]`, the rank that a note gets without matching the query at all.
        """
        best = self.top(_LINK_SEEDS)
        leads = (self.ranks[best] - WEIGHTS["note"]).tolist()
        if leads[0] <= 0:
            return []
        least = _LEAST_SEED_LEAD * leads[0]
        return [(self.row(index), lead) for index, lead in zip(best, leads, strict=True) if lead >= least]

    def raise_linked(self, leads: Mapping[int, float]) -> None:
        """Raise the rows with these primary keys to at least these leads."""
        pks = self.column("pk")
        is_linked = np.isin(pks, list(leads)) & self.visible
        for index in is_linked.nonzero()[0].tolist():
            inherited_rank = WEIGHTS["note"] + leads[pks[index]]
            self.adjust(index, "linked", max(self.ranks[index], inherited_rank))

    def hit(self, index: int, *, explain: bool, span: tuple[int, int] | None = None) -> Hit:
        """A row as a search result. Its span is its best passage, unless another is given."""
        score = (1 + tanh((self.ranks[index] - _RANK_OF_HALF_SCORE) / _RANK_SCALE)) / 2
        start, stop = span or self.span(index)
        return Hit(self.row(index), score, self._explanation(index) if explain else None, start, stop)

    def _explanation(self, index: int) -> dict[str, float]:
        parts = {name: WEIGHTS[name] * float(values[index]) for name, values in self.signals.items()}
        parts |= self.adjustments.get(index, {})
        largest_first = sorted(parts, key=parts.__getitem__, reverse=True)
        return {name: round(parts[name], 3) for name in largest_first if parts[name]}


def _concatenate(arrays: list[np.ndarray]) -> np.ndarray:
    """`np.concatenate`, without the copy in the usual case of one pool."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _concatenate_signals(matches: Sequence[_PoolMatch]) -> Signals:
    """The signals of all pools as one set of arrays. A signal that only some pools have is zero in the others."""
    if len(matches) == 1:
        return matches[0].signals
    signals = {}
    for name in WEIGHTS:
        if any(name in match.signals for match in matches):
            signals[name] = np.concatenate([match.signals.get(name, 0 * match.coverage) for match in matches])
    return signals
