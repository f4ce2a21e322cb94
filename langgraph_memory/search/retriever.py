"""The entry point of `search/`: it runs a search over the spaces that a caller can reach."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from langgraph_memory.language.query import Query
from langgraph_memory.language.terms import fold, split_words, terms_of
from langgraph_memory.language.traits import CORE
from langgraph_memory.scopes import Reach
from langgraph_memory.search.candidates import CandidateRequest, CandidateSource, Index, IndexCandidates
from langgraph_memory.search.links import follow_links
from langgraph_memory.search.packing import BlockRequest, pack
from langgraph_memory.search.pool import ScoreBaseline
from langgraph_memory.search.ranking import Hit, Keywords, PreparedQuery, Ranking
from langgraph_memory.search.reranking import RERANKED_ROWS, rerank
from langgraph_memory.search.visibility import Visibility
from langgraph_memory.search.working_sets import RamCandidates, WorkingSets
from langgraph_memory.storage.candidates import RowConditions, newest_facts
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import Row, Space, Vectors
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import clock

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor

__all__ = ["Hit", "Retriever"]

_MOST_LINKABLE = 50
_LEAST_BLOCK_CANDIDATES = 20
_RERANKER_WEIGHT_IN_BLOCK = 0.5
"""A reranker knows nothing of standing wishes or repeats, so in a block its order is averaged with ours."""


class Retriever:
    """Finds memories for a query. It is safe to share between threads, and across a fork.

    Args:
        embed_query: Returns a query's unit vector, or `None` to search by keywords alone.
        ram_bytes: The RAM for spaces that are in use. With 0, none is kept.
        stop_words: Further words and phrases that count for nothing in a query.
    """

    def __init__(
        self,
        ledger: Ledger,
        index: Index,
        embed_query: Callable[[str], Vectors | None],
        *,
        zones: UserZones,
        ram_bytes: int,
        stop_words: Sequence[str] = (),
        reranker: BaseDocumentCompressor | None = None,
    ) -> None:
        self._ledger = ledger
        self._index = index
        self._embed_query = embed_query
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
    ) -> list[Hit]:
        """The best `limit` memories, however poorly they match. A hit's span is its best passage."""
        visibility = Visibility(clock.now(), reach.scope.visible_subscopes, kinds, as_of, where, since, until)
        ranking = self.rank(reach, query, visibility, limit) if limit else None
        if ranking is None:
            return []
        best = _best_distinct(ranking, visibility, max(limit, RERANKED_ROWS) if self._reranker else limit)
        if self._reranker and best:
            rerank(self._reranker, ranking, best[:RERANKED_ROWS], weight=1)
            best.sort(key=lambda index: -ranking.ranks[index])
        hits = [ranking.hit(index, explain=explain) for index in best[:limit]]
        return hits if min_score is None else [hit for hit in hits if hit.score >= min_score]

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
        embed_query: Callable[[str], Vectors | None] | None = None,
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
        """
        visibility = Visibility(clock.now(), reach.scope.visible_subscopes)
        if not budget:
            return []
        ranking = self.rank(reach, query, visibility, _LEAST_BLOCK_CANDIDATES, for_prompt=True, embed=embed_query)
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
        """The core facts of the caller's own space, newest first."""
        space = self._ledger.space(reach.scope.space)
        if space is None:
            return []
        conditions = RowConditions(clock.now(), reach.scope.visible_subscopes)
        return newest_facts(self._ledger, space, conditions, least_traits=CORE, limit=limit)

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
        embed: Callable[[str], Vectors | None] | None = None,
    ) -> Ranking | None:
        """Rank at least `count` candidates of each space together. The result is `None` if no row is visible."""
        spaces = self._ledger.spaces(reach.spaces)
        sources = [self._source(space) for space in spaces if space.size]
        if not sources:
            return None
        vector = (embed or self._embed_query)(text) if text.strip() else None
        baseline = self._baseline(sources, vector)
        zone = self._zones.of(reach, spaces)
        local_now = visibility.now + clock.offset_at(visibility.now, zone) * clock.SECOND
        parsed = Query.parse(text, local_now, self._stop_words)
        passages = sum(source.space.size for source in sources)
        keywords = Keywords.weigh(parsed, passages, partial(_total_frequencies, sources))
        query = PreparedQuery(parsed, vector, keywords, for_prompt, zone)

        personal = for_prompt or parsed.asks_identity
        request = CandidateRequest(count, vector, keywords.weights, parsed.periods, personal, zone)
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

    def _baseline(self, sources: Sequence[CandidateSource], vector: Vectors | None) -> ScoreBaseline:
        """The baseline of the largest space. All spaces are scored against it, so that their ranks can be compared."""
        baseline = self._working_sets.baseline(max(sources, key=lambda source: source.space.size))
        if vector is not None and len(vector) != len(baseline.mean):  # Nothing in that space is embedded yet.
            return baseline.without_vectors(len(vector))
        return baseline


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
