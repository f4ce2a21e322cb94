"""The entry point of `search/`: it runs a search over the spaces that a caller can reach."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from datetime import tzinfo
from functools import cache, partial
from itertools import compress, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from langgraph_memory.language.query import Query
from langgraph_memory.language.terms import fold, split_words, terms_of
from langgraph_memory.scopes import Reach
from langgraph_memory.search.candidates import CandidateRequest, CandidateSource, Index, IndexCandidates
from langgraph_memory.search.classifier import Classifier
from langgraph_memory.search.links import follow_links
from langgraph_memory.search.packing import BlockRequest, pack
from langgraph_memory.search.pool import NOT_A_MESSAGE, ScoreBaseline
from langgraph_memory.search.ranking import Hit, Ranking
from langgraph_memory.search.reranking import RERANKED_ROWS, rerank
from langgraph_memory.search.signals import EarlierTurns, Keywords, PreparedQuery, row_kinds
from langgraph_memory.search.visibility import Visibility
from langgraph_memory.search.working_sets import RamCandidates, WorkingSets
from langgraph_memory.storage.candidates import RowConditions, core_facts
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.listing import subscopes_within
from langgraph_memory.storage.rows import Row, Space, Vectors
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import clock

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor

__all__ = ["Hit", "Retriever"]

Embed = Callable[[str], Vectors | None]
"""Embeds a query. A turn passes its own, so that its question is embedded once for all who need the vector."""

_LIKELY = 0.3
_LEAST_FOLLOW_UP = 0.05
_DAYS_AHEAD = 60
_MOST_LINKABLE = 50
_LEAST_BLOCK_CANDIDATES = 20
_RERANKER_WEIGHT_IN_BLOCK = 0.5
"""A reranker knows nothing of standing wishes or repeats, so in a block its order is averaged with ours."""


class Found(NamedTuple):
    """The result of a search."""

    hits: list[Hit]
    zone: tzinfo
    """The caller's time zone."""
    keywords_only: bool = False
    """Whether the query could not be embedded."""


class Retriever:
    """Finds memories for a query. It is safe to share between threads, and across a fork.

    Args:
        embed_query: Returns a query's unit vector, or `None` to search by keywords alone.
        classifier: Returns the classifier for that embedder, if it has one.
        ram_bytes: The RAM for spaces that are in use. With 0, none is kept.
        stop_words: Further words and phrases that count for nothing in a query.
    """

    def __init__(
        self,
        ledger: Ledger,
        index: Index,
        embed_query: Embed,
        *,
        classifier: Callable[[], Classifier | None],
        zones: UserZones,
        ram_bytes: int,
        stop_words: Sequence[str] = (),
        reranker: BaseDocumentCompressor | None = None,
    ) -> None:
        self._ledger = ledger
        self._index = index
        self._embed_query = embed_query
        self._classifier = classifier
        self._zones = zones
        self._reranker = reranker
        self._stop_words = [fold(word) for word in stop_words if word.strip()]
        self._working_sets = WorkingSets(ledger, ram_bytes)

    def search(
        self,
        reach: Reach,
        query: str,
        *,
        limit: int = 10,
        kinds: Collection[str] | None = None,
        where: Callable[[Row], bool] | None = None,
        as_of: clock.Bound | None = None,
        since: clock.Bound | None = None,
        until: clock.Bound | None = None,
        min_score: float | None = None,
        explain: bool = False,
        nested: bool = False,
    ) -> Found:
        """The best `limit` memories, however poorly they match. A hit's span is its best passage."""
        subscopes = subscopes_within(self._ledger, reach.scope) if nested else reach.scope.visible_subscopes
        visibility = Visibility(clock.now(), subscopes, kinds, as_of, where, since, until)
        ranking = self.rank(reach, query, visibility, limit) if limit else None
        if ranking is None:
            return Found([], self._zones.read(reach))
        best = _best_distinct(ranking, visibility, max(limit, RERANKED_ROWS) if self._reranker else limit)
        if self._reranker and best:
            rerank(self._reranker, ranking, best[:RERANKED_ROWS], weight=1)
            best.sort(key=lambda index: -ranking.ranks[index])
        hits = [ranking.hit(index, explain=explain) for index in best[:limit]]
        if min_score is not None:
            hits = [hit for hit in hits if hit.score >= min_score]
        return Found(hits, ranking.query.zone, keywords_only=ranking.query.vector is None and bool(query.strip()))

    def recall(
        self,
        reach: Reach,
        query: str,
        *,
        budget: int,
        shown: Collection[tuple[int, str]] = (),
        excerpts: Collection[tuple[int, str, int]] = (),
        opening: bool = True,
        soft_budget: int | None = None,
        cite: bool = False,
        embed_query: Embed | None = None,
        earlier_turns: str = "",
    ) -> list[Hit]:
        """The hits that are worth showing to a model. There may be none.

        Args:
            budget: The tokens that the rendered block may take.
            shown: The space id and id of each memory that the prompt holds already.
            excerpts: The space id, id and start of each passage that the prompt holds of a longer memory.
            opening: Whether this is a thread's first turn, which gets the user's profile too.
            soft_budget: Past this many tokens, only strong matches are added.
            cite: Whether the lines will be rendered with labels, which take tokens too.
            embed_query: Takes the place of the embedder, for a caller who needs the query's vector too.
            earlier_turns: What was said just before the query, in case it leans on that.
        """
        visibility = Visibility(clock.now(), reach.scope.visible_subscopes)
        if not budget:
            return []
        ranking = self.rank(
            reach,
            query,
            visibility,
            _LEAST_BLOCK_CANDIDATES,
            for_prompt=True,
            embed=embed_query,
            earlier_turns=earlier_turns,
        )
        if ranking is None:
            return []
        if self._reranker and query.strip():
            rerank(self._reranker, ranking, ranking.top(RERANKED_ROWS), weight=_RERANKER_WEIGHT_IN_BLOCK)
        scope = reach.scope
        request = BlockRequest(
            scope.space, scope.thread_id, budget, soft_budget, opening, cite, set(shown), set(excerpts)
        )
        return pack(ranking, request)

    def profile(self, reach: Reach, limit: int = 20) -> list[Row]:
        """The core facts of the caller's own space, newest first, with the unmarked notes that read as such."""
        space = self._ledger.space(reach.scope.space)
        if space is None:
            return []
        now, subscopes = clock.now(), reach.scope.visible_subscopes
        rows = core_facts(self._ledger, space, RowConditions(now, subscopes), limit)
        if space.size and (classifier := self._classifier()):
            visibility = Visibility(now, subscopes)
            request = CandidateRequest(0, profile=classifier.profile_directions)
            pool = self._source(space).candidates(visibility, request)
            is_note = pool.visible(visibility) & (pool.table["source"] == NOT_A_MESSAGE)
            rows += compress(pool.rows, is_note & row_kinds(pool, classifier).in_profile) if pool.rows else ()
        return sorted(set(rows), key=lambda row: (row.valid_from, row.pk), reverse=True)[:limit]

    def nearest(
        self, space: Space, vector: Vectors, limit: int, where: Callable[[Row], bool]
    ) -> list[tuple[Row, float]]:
        """The live rows nearest to `vector`, each with its cosine. Every subscope counts, and so do plain items."""
        visibility = Visibility(clock.now(), subscopes=None, where=where)
        pool = self._source(space).candidates(visibility, CandidateRequest(limit, vector))
        if not pool.rows:
            return []
        cosines = pool.max_per_row(pool.similarities(vector, -np.inf))
        visible = pool.visible(visibility).nonzero()[0]
        nearest_first = visible[(-cosines[visible]).argsort(kind="stable")].tolist()
        passing = (index for index in nearest_first if where(pool.rows[index]))
        found = []
        for index in islice(passing, limit):
            is_embedded = cosines[index] > -np.inf
            found.append((pool.rows[index], min(1.0, float(cosines[index])) if is_embedded else 0.0))
        return found

    def drop(self, space_id: int) -> None:
        """Free what is kept in RAM of a space."""
        self._working_sets.drop(space_id)

    def rank(
        self,
        reach: Reach,
        text: str,
        visibility: Visibility,
        count: int,
        *,
        for_prompt: bool = False,
        embed: Embed | None = None,
        earlier_turns: str = "",
    ) -> Ranking | None:
        """Rank at least `count` candidates of each space together. The result is `None` if no row is visible."""
        spaces = self._ledger.spaces(reach.spaces)
        sources = [self._source(space) for space in spaces if space.size]
        if not sources:
            return None
        query = self._prepare(sources, text, self._zones.of(reach, spaces), visibility.now, for_prompt, embed)
        if earlier_turns:
            query = query._replace(earlier=self._earlier_turns(sources, query, earlier_turns))
        baseline = self._baseline(sources, query)

        request = CandidateRequest(
            count, query.vector, _term_weights(query), _periods(query), _profile(query), query.zone
        )
        pools = {}
        for source in sources:
            pool = source.candidates(visibility, request)
            if pool.rows:
                pools[source] = pool
        masked = [(pool, pool.visible(visibility)) for pool in pools.values()]
        if not any(visible.any() for _, visible in masked):
            return None
        ranking = Ranking(masked, query, baseline)
        if not ranking.column("linkable").any():
            return ranking

        leads = follow_links(ranking.link_seeds(), partial(_find_linkable, sources, visibility))
        if leads:
            extended = [source.with_rows(pool, leads) for source, pool in pools.items()]
            if extended != ranking.pools:  # Some of the linked rows were not among the candidates.
                ranking = Ranking([(pool, pool.visible(visibility)) for pool in extended], query, baseline)
            ranking.raise_linked(leads)
        return ranking

    def _source(self, space: Space) -> CandidateSource:
        pool = self._working_sets.load(space)
        return IndexCandidates(self._ledger, self._index, space) if pool is None else RamCandidates(space, pool)

    def _prepare(
        self,
        sources: Sequence[CandidateSource],
        text: str,
        zone: tzinfo,
        now: int,
        for_prompt: bool,
        embed: Embed | None,
    ) -> PreparedQuery:
        vector = (embed or self._embed_query)(text) if text.strip() else None
        is_embedder_down = vector is None and bool(text.strip())
        classifier = None if is_embedder_down else self._classifier()
        reading = classifier.read_query(vector) if classifier and vector is not None else None
        parsed = Query.parse(text, clock.day_of(now, zone), self._stop_words)
        return PreparedQuery(parsed, vector, _weigh(sources, parsed), for_prompt, zone, classifier, reading)

    def _earlier_turns(self, sources: Sequence[CandidateSource], query: PreparedQuery, turns: str) -> EarlierTurns:
        """The turns are embedded only for a query that may lean on them, because that takes a second call."""
        keywords = _weigh(sources, Query.parse(turns, query.parsed.today, self._stop_words))
        if query.reading is None:
            return EarlierTurns(keywords, None, 1 / (1 + len(query.parsed.words)))
        follows_up = query.chance("followup")
        vector = self._embed_query(f"{turns}\n{query.parsed.text}") if follows_up >= _LEAST_FOLLOW_UP else None
        return EarlierTurns(keywords, vector, follows_up**0.5)

    def _baseline(self, sources: Sequence[CandidateSource], query: PreparedQuery) -> ScoreBaseline:
        """The baseline of the largest space. All spaces are scored against it, so that their ranks can be compared."""
        usual = query.classifier.mean if query.classifier else _zeros(0 if query.vector is None else len(query.vector))
        return self._working_sets.baseline(max(sources, key=lambda source: source.space.size), usual)


@cache
def _zeros(size: int) -> Vectors:
    return np.zeros(size, np.float32)


def _weigh(sources: Sequence[CandidateSource], parsed: Query) -> Keywords:
    passages = sum(source.space.size for source in sources)
    return Keywords.weigh(parsed, passages, partial(_total_frequencies, sources))


def _term_weights(query: PreparedQuery) -> dict[int, float]:
    """The terms by which candidates are found: the query's own, and those of the turns that it leans on."""
    if query.earlier is None:
        return query.keywords.weights
    keywords, _, share = query.earlier
    return {term: share * weight for term, weight in keywords.weights.items()} | query.keywords.weights


def _periods(query: PreparedQuery) -> list[tuple[int, int]]:
    """The periods by which candidates are found. A question about plans that names none is about the days ahead."""
    today = query.parsed.today
    return query.parsed.periods or ([(today, today + _DAYS_AHEAD)] if query.chance("agenda") > _LIKELY else [])


def _profile(query: PreparedQuery) -> Sequence[Vectors] | None:
    """The directions in which the memories lie that may matter without resembling the query."""
    if not (query.for_prompt or query.chance("who") > _LIKELY):
        return None
    classifier = query.classifier
    if classifier and classifier.subjects and query.reading:
        return [*classifier.profile_directions, classifier.direction_for(query.reading)]
    return classifier.profile_directions if classifier else ()


def _total_frequencies(sources: Sequence[CandidateSource], terms: Sequence[int]) -> dict[int, int]:
    if len(sources) == 1:
        return sources[0].frequencies(terms)
    total: Counter[int] = Counter()
    for source in sources:
        total.update(source.frequencies(terms))
    return total


def _best_distinct(ranking: Ranking, visibility: Visibility, count: int) -> list[int]:
    """The best rows that pass the caller's filter, one for each memory."""
    best: dict[tuple[int, str], int] = {}
    for index in ranking.best_first(count):
        row = ranking.row(index)
        if visibility.passes_filter(row):
            identity = row.text if row.author else row.id  # The same words shared by two members are one memory.
            best.setdefault((row.space_id, identity), index)
            if len(best) == count:
                break
    return list(best.values())


def _find_linkable(sources: Sequence[CandidateSource], visibility: Visibility, text: str) -> list[Row]:
    """The visible relations and lessons that share a word with `text`, newest first."""
    terms = terms_of(*split_words(fold(text)))
    rows = [row for source in sources for row in source.linkable(visibility, terms)]
    rows.sort(key=lambda row: -row.pk)
    return rows[:_MOST_LINKABLE]
