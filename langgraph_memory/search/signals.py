"""Computes the signals of one pool's rows for a query. It does no I/O.

A *signal* is one kind of evidence that a row bears on the query, held as an array with a value for each row. It is
about zero for an ordinary row that has nothing to do with the query. `docs/recall.md` describes each signal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import tzinfo
from math import log
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from langgraph_memory.language import traits
from langgraph_memory.language.kinds import ASKS_OF_SELF, LASTING, PROFILE, STATEMENTS
from langgraph_memory.language.query import Query
from langgraph_memory.language.terms import PASSAGE, other_stems, respellings
from langgraph_memory.search.classifier import Classifier, Reading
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
from langgraph_memory.storage.rows import Vectors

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


class EarlierTurns(NamedTuple):
    """What the thread's last turns add to a query such as "and her birthday?"."""

    keywords: Keywords
    vector: Vectors | None
    """The vector of those turns together with the query."""
    weight: float
    """How much the query seems to lean on them, from 0 to 1."""


class PreparedQuery(NamedTuple):
    """A query with all that ranking needs to know about it."""

    parsed: Query
    vector: Vectors | None
    """It is `None` for a blank query, and while the embedder is down."""
    keywords: Keywords
    for_prompt: bool
    """Whether a model is about to act on it. The user's standing wishes then count, even if it is not about them."""
    zone: tzinfo
    """The user's time zone, in which the days of the query and of the rows are counted."""
    classifier: Classifier | None
    reading: Reading | None
    earlier: EarlierTurns | None = None

    def chance(self, *kinds: str) -> float:
        """The probability that the query is of one of these kinds. It is 0 without a classifier."""
        return float(self.reading.chance(*kinds)) if self.reading else 0.0


# The rows' side: what does not depend on the query.

_LONG_MESSAGE_PASSAGES = 4
"""The penalty for a long message stops growing at this many passages."""
_SUBSTANCE_TERMS = (4, 30)
"""The bonus for substance grows between these numbers of terms."""
_USUAL_TERMS = 10
_USUAL_NEW_TERMS = 3
_LEAST_CHANCE = 0.03
"""This is added to a classifier's probability before its logarithm is taken, because the classifier may be wrong."""
_USUAL_CHANCE = 0.2
_PROFILE_CHANCE = 0.6
_DOUBT_OF_QUOTE = 0.02
"""Another's words must not open every thread. This chance is enough for a text that looks like a quotation."""
_LONGEST_IN_PROFILE = 200
"""A longer text, in quarters of a token, is not taken for a part of the profile."""


class RowKinds(NamedTuple):
    """What the classifier says of a pool's rows."""

    classifier: Classifier
    chances: Signals
    """For the kinds that ranking uses, the probability that a row is of that kind."""
    log_odds: Signals
    """The same on the scale of ranks. Here a reply or a tool result counts as of no kind, and so has 0."""
    subjects: Floats
    """For each passage, the probability that it tells something about each subject."""
    lasting_subjects: Floats
    """For each row, the probability that its first passage tells something lasting about each subject."""
    association: Floats
    in_profile: Mask
    """Whether a row says, in few words, who the user is or what always applies to them."""

    @classmethod
    def of(cls, pool: Pool, classifier: Classifier) -> RowKinds:
        reading = pool.readings(classifier)
        tells = np.isin(pool.table["source"], (PERSON, NOT_A_MESSAGE))
        groups = {"lasting": LASTING, "profile": PROFILE}
        groups |= {kind: (kind,) for kind in ("identity", "constraint", "instruction", "plan", "event", "quoted")}
        chances = {name: pool.max_per_row(reading.chance(*kinds)) * tells for name, kinds in groups.items()}
        log_odds = {
            name: np.log((chances[name] + _LEAST_CHANCE) / _USUAL_CHANCE) * tells
            for name in ("lasting", "identity", "plan", "event")
        }
        states_something = reading.chance(*STATEMENTS) * tells[pool.passages["row"]]
        subjects = reading.subjects * states_something[:, None]
        lasting_subjects = reading.subjects[pool.passage_bounds[:-1]] * chances["lasting"][:, None]
        association = np.ascontiguousarray(reading.association)
        is_short = pool.table["size"] <= _LONGEST_IN_PROFILE
        in_profile = pool.table["may_be_core"] & is_short & (chances["profile"] >= _PROFILE_CHANCE)
        for index in (in_profile & (chances["quoted"] > _DOUBT_OF_QUOTE)).nonzero()[0].tolist():
            in_profile[index] = not traits.may_quote(pool.rows[index].text)
        return cls(classifier, chances, log_odds, subjects, lasting_subjects, association, in_profile)


class RowFeatures:
    """What is true of a pool's rows whatever the query. It is computed once for each pool."""

    def __init__(self, pool: Pool) -> None:
        table = pool.table
        self.is_message: Mask = table["source"] != NOT_A_MESSAGE
        is_person = table["source"] == PERSON
        passages = np.maximum(table["size"] / PASSAGE, 1)
        self.brevity: Floats = (1 / passages).astype(np.float32)
        """1 for a row of one passage, 1/2 for a row of two, and so on."""
        self.has = {
            trait: (table["traits"] & trait > 0).astype(np.float32)
            for trait in (traits.TIMED, traits.ASKS, traits.NAMES, traits.PREFERENCE)
        }
        self.facts, self.messages_of_facts = pool.fact_links()
        self.days: dict[tzinfo, Floats] = {}
        self.kinds: RowKinds | None = None

        names_before = np.append(table["name"] * is_person, 0)[pool.neighbours[-1]]
        follows_another = is_person & (names_before != 0) & (names_before != table["name"])
        is_long_reply = (table["source"] == ASSISTANT) & (passages > _LONG_MESSAGE_PASSAGES)
        self.messages = (int(is_person.sum()), int(follows_another.sum()), int(is_long_reply.sum()))
        """How many messages of people there are, how many follow another person's, and how many replies are long."""

        terms = pool.first_passage_lengths().clip(*_SUBSTANCE_TERMS)
        priors = {
            "note": ~self.is_message,
            "document": ~self.is_message * np.log(passages),
            "summary": table["summary"],
            "assistant": table["source"] == ASSISTANT,
            "tool": table["source"] == TOOL,
            "long turn": self.is_message * np.log(passages.clip(max=_LONG_MESSAGE_PASSAGES)),
            "substance": self.is_message * np.log(terms / _USUAL_TERMS),
            "news": self.is_message * np.log((1 + pool.first_mentions()) / (1 + _USUAL_NEW_TERMS)),
            "names something": self.is_message * self.has[traits.NAMES],
            "opens a thread": self.is_message / table["seq"].clip(1),
            "only asks": table["only_asks"],
            "said again": self.is_message * np.log1p(pool.later_copies()),
        }
        self.priors: Signals = {name: values.astype(np.float32) for name, values in priors.items()}


_features_by_pool: WeakKeyDictionary[Pool, RowFeatures] = WeakKeyDictionary()


def row_kinds(pool: Pool, classifier: Classifier) -> RowKinds:
    features = _row_features(pool)
    if features.kinds is None or features.kinds.classifier is not classifier:
        features.kinds = RowKinds.of(pool, classifier)
    return features.kinds


def _row_features(pool: Pool) -> RowFeatures:
    return _features_by_pool.get(pool) or _features_by_pool.setdefault(pool, RowFeatures(pool))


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
_UNRELATED_SUBJECT = 0.3
"""This is added to the ratio by which a row's subject is likelier than chance, before its logarithm is taken."""


class _KeywordMatch(NamedTuple):
    """What the query's keywords say about the rows of one pool."""

    signals: Signals
    passage_scores: Floats
    coverage: Floats


class PoolMatch:
    """The signals that can be computed from one pool alone. A row that is not visible lends its neighbours nothing."""

    def __init__(self, pool: Pool, visible: Mask, query: PreparedQuery, baseline: ScoreBaseline) -> None:
        self._pool = pool
        self._visible = visible
        self._query = query
        self._baseline = baseline
        self.features = _row_features(pool)
        self.kinds = row_kinds(pool, query.classifier) if query.classifier else None

        similarities = np.zeros(len(pool.passages), np.float32)
        if query.vector is not None:
            similarities = baseline.similarities(pool, query.vector)
        by_keywords = self._match_keywords()
        signals = self.features.priors | by_keywords.signals
        signals |= self._meaning_signals(pool.max_per_row(similarities))
        signals |= self._kind_signals(signals["meaning"])
        signals |= self._date_signals()
        signals |= self._thread_signals()

        if query.parsed.asks_time:
            signals["tells a time"] = self.features.has[traits.TIMED]
        signals["assistant asked for"] = signals["assistant"] * max(query.parsed.asks_assistant, query.chance("reply"))
        coverage = by_keywords.coverage
        if query.for_prompt:
            signals["preference"] = self.features.has[traits.PREFERENCE] * query.chance("request")
            signals["same question"] = self._same_question(coverage)
            coverage = coverage * (1 - signals["same question"])

        self.signals = signals
        self.coverage = coverage
        """The share of the query's keywords that each row has in one passage."""
        self.best_passages = pool.best_per_row(similarities + _KEYWORDS_IN_SPAN * by_keywords.passage_scores)
        """For each row, the passage that matches best, which is the span that is shown of a long row."""

    def _meaning_signals(self, meaning: Floats) -> Signals:
        features, neighbours = self.features, self._pool.neighbours
        above_average = np.maximum(meaning, 0)
        lent = _pad_for_neighbours(above_average * features.brevity * self._visible)
        nearby = above_average
        for rows in neighbours.values():
            nearby = np.maximum(nearby, lent[rows])
        of_replies = _pad_for_neighbours(meaning * features.priors["assistant"] * self._visible)
        return {
            "meaning": meaning,
            "meaning of the reply": of_replies[neighbours[1]],
            "meaning nearby": nearby,
        }

    def _match_keywords(self) -> _KeywordMatch:
        pool, features, keywords = self._pool, self.features, self._query.keywords
        terms, in_passage = self._term_strengths(keywords)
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
        signals["keywords nearby"] = np.log1p(_KEYWORD_SATURATION * (weights @ nearby))
        signals["answers a question"] = of_questions[pool.neighbours[-1]]
        return _KeywordMatch(signals, passage_scores, coverage)

    def _term_strengths(self, keywords: Keywords) -> tuple[list[int], Floats]:
        """The terms that the pool has, and a matrix of each term's BM25 strength in each passage."""
        pool = self._pool
        found = pool.postings_of(list(keywords.weights))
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

    def _kind_signals(self, meaning: Floats) -> Signals:
        """How well the kind and the subject of each row suit those of the query."""
        query, kinds = self._query, self.kinds
        if kinds is None or query.reading is None:
            return {}
        of_self, who, request = query.chance(*ASKS_OF_SELF), query.chance("who"), query.chance("request")
        substance = self.features.priors["substance"]
        signals: Signals = {
            # "I'm Ana" is short, and yet is no small talk.
            "substance": np.maximum(substance, substance * (1 - kinds.chances["profile"])),
            "lasting": kinds.log_odds["lasting"] * of_self,
            "identity": kinds.log_odds["identity"] * who,
            "no topic": meaning * who,  # "Who am I?" has no topic, so to resemble it is no merit.
            "plan": kinds.log_odds["plan"] * query.chance("agenda"),
            "event": kinds.log_odds["event"] * query.chance("diary"),
            "constraint": kinds.chances["constraint"] * request,
            "quoted": kinds.chances["quoted"] * self.features.is_message * (1 - query.chance("reply")),
        }
        if query.for_prompt:
            signals["standing wish"] = kinds.chances["instruction"] * query.chance("request", "general")
        if kinds.classifier.subjects:
            above_chance = np.vecdot(kinds.subjects, query.reading.subjects * kinds.classifier.subjects)
            signals["subject"] = np.log1p(self._pool.max_per_row(above_chance) / _UNRELATED_SUBJECT)
            signals["bears on it"] = self._pool.max_per_row(np.vecdot(kinds.association, query.reading.association))
        return signals

    def _thread_signals(self) -> Signals:
        earlier, pool = self._query.earlier, self._pool
        if earlier is None:
            return {}
        terms, in_passage = self._term_strengths(earlier.keywords)
        weights = np.array([earlier.keywords.weights[term] for term in terms], np.float32)
        scale = earlier.weight / max(float(weights.sum()), _LEAST_QUERY_WEIGHT) ** 0.5
        signals: Signals = {"keywords of earlier turns": pool.max_per_row(weights @ in_passage) * np.float32(scale)}
        if earlier.vector is not None:
            similarities = self._baseline.similarities(pool, earlier.vector)
            signals["meaning of earlier turns"] = pool.max_per_row(similarities * earlier.weight)
        return signals

    def _date_signals(self) -> Signals:
        query, table = self._query, self._pool.table
        told_first, told_end = table["dates"][..., 0], table["dates"][..., 1]
        signals: Signals = {}
        if (agenda := query.chance("agenda")) > _LEAST_CHANCE:
            signals["upcoming"] = np.float32(agenda) * (told_end.max(axis=1) > query.parsed.today)
        if not query.parsed.periods:
            return signals

        periods = np.array(query.parsed.periods, np.float32)
        first, end = periods[:, :1], periods[:, 1:]
        if query.zone not in self.features.days:
            self.features.days[query.zone] = local_days(table, query.zone)
        nearness = _nearness(self.features.days[query.zone], first, end)
        # The fewer rows fall in the period, the more a matching date counts. Adding 0.5 keeps the share above zero.
        usual_nearness = _nearness(local_days(self._baseline.sample, query.zone), first, end)
        rarity = -log((usual_nearness.sum() + 0.5) / (len(usual_nearness) + 0.5))

        overlap = np.minimum(told_end, end[..., None]) - np.maximum(told_first, first[..., None])
        share_told = (overlap.max(axis=0).clip(0) / (told_end - told_first).clip(1)).max(axis=1)
        speaks_of_it = np.sqrt(share_told, dtype=np.float32)
        told_rarity = -log((speaks_of_it.sum() + 0.5) / (query.keywords.passages + 0.5))
        by_date: Signals = {
            "said then": nearness * np.float32(rarity * (1 - agenda)),
            "speaks of that date": speaks_of_it * told_rarity,
            "planned for that date": speaks_of_it * (told_rarity * agenda),
            # Of a text that was said several times, the copy from that period is the one asked for.
            "said again": self.features.priors["said again"] * (1 - nearness),
        }
        return signals | by_date

    def _same_question(self, coverage: Floats) -> Floats:
        """1 for an earlier asking of the same question, which matches best of all and yet tells the model nothing."""
        says_no_more = self._pool.first_passage_lengths() <= self._query.parsed.length + 1
        repeats_query = self.features.is_message & says_no_more & (coverage > _SAME_QUESTION_COVERAGE)
        asks_again: Floats = self.features.has[traits.ASKS] * repeats_query
        return asks_again


def _pad_for_neighbours(values: Floats) -> Floats:
    """Add a zero after the last row, which is where `Pool.neighbours` points when a neighbour does not exist."""
    padded = np.zeros((*values.shape[:-1], values.shape[-1] + 1), np.float32)
    padded[..., :-1] = values
    return padded


def _nearness(days: Floats, first: Floats, end: Floats) -> Floats:
    """1 for a day within a period. It fades slowly after the period, and within a day before it."""
    fading_days = np.minimum(DAYS_TO_TELL, _FADING_PER_DAY * (end - first))
    too_early = first - days
    too_late = (days - end + 1) / fading_days
    distances = np.maximum(np.maximum(too_early, too_late), 0)
    nearness: Floats = np.exp(-distances.min(axis=0))
    return nearness
