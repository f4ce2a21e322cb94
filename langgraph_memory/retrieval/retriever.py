"""Searches the spaces that a caller can reach."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import bindparam, select

from langgraph_memory import clock
from langgraph_memory.retrieval.block import Line, render
from langgraph_memory.retrieval.terms import keywords
from langgraph_memory.retrieval.tokens import count_tokens
from langgraph_memory.retrieval.traits import CORE
from langgraph_memory.scopes import Reach
from langgraph_memory.storage.rows import Row, Space, Vectors, unpack_vectors
from langgraph_memory.storage.schema import passages, records

_ALL = (
    select(records, passages.c.start, passages.c.stop, passages.c.vector)
    .join(passages, passages.c.record_pk == records.c.pk)
    .where(records.c.space_id == bindparam("space"))
)


class Hit(NamedTuple):
    row: Row
    score: float
    why: dict[str, float] | None
    start: int
    stop: int

    @property
    def line(self) -> Line:
        return Line(self.row, self.start, self.stop, self.row.valid_to is not None)


class Retriever:
    def __init__(
        self,
        ledger: Any,
        index: Any,
        embed_query: Callable[[str], Vectors | None],
        *,
        ram_bytes: int,
        stop_words: Sequence[str] = (),
        reranker: Any = None,
    ) -> None:
        self._ledger, self._embed_query = ledger, embed_query

    def _scan(self, space: Space, vector: Vectors | None) -> list[tuple[Row, float]]:
        best: dict[Row, float] = {}
        for *fields, _, _, packed in self._ledger.db.fetch(_ALL, space=space.id):
            row = Row(*fields)
            cosine = 0.0 if packed is None or vector is None else float(np.dot(unpack_vectors([packed])[0], vector))
            best[row] = max(cosine, best.get(row, -1.0))
        return sorted(best.items(), key=lambda pair: -pair[1])

    def search(
        self,
        reach: Reach,
        query: str,
        *,
        limit: int = 10,
        kinds: Collection[str] | None = None,
        where: Callable[[Row], bool] | None = None,
        as_of: int | None = None,
        min_score: float | None = None,
        explain: bool = False,
    ) -> list[Hit]:
        vector, words, now, hits = self._embed_query(query) if query.strip() else None, keywords(query), clock.now(), []
        for space in self._ledger.spaces(reach.spaces):
            for row, cosine in self._scan(space, vector):
                valid = (
                    row.state == "current"
                    if as_of is None
                    else (
                        row.state != "forgotten"
                        and row.valid_from <= as_of
                        and (row.state == "current" or as_of < (row.valid_to or 0))
                    )
                )
                if (
                    valid
                    and row.kind
                    and row.layer in reach.scope.layers
                    and not row.expired(now)
                    and (kinds is None or row.kind in kinds)
                    and (where is None or where(row))
                ):
                    overlap = len(words & keywords(row.text)) / max(1, len(words))
                    why = {"meaning": (cosine + 1) / 4, "keywords": overlap / 2}
                    hits.append(Hit(row, sum(why.values()), why if explain else None, 0, len(row.text)))
        return [hit for hit in sorted(hits, key=lambda hit: -hit.score) if hit.score >= (min_score or 0)][:limit]

    def recall(
        self,
        reach: Reach,
        query: str,
        *,
        budget: int,
        shown: Collection[tuple[int, str]] = (),
        opening: bool = True,
        soft_budget: int | None = None,
        cite: bool = False,
    ) -> list[Hit]:
        kept: list[Hit] = []
        for hit in self.search(
            reach, query, limit=50, where=lambda row: (row.space_id, row.id) not in shown, explain=True
        ):
            if count_tokens(render([each.line for each in (*kept, hit)], cite=cite)) <= budget:
                kept.append(hit)
        return kept

    def profile(self, reach: Reach, limit: int = 20) -> list[Row]:
        return [
            hit.row
            for hit in self.search(
                Reach(reach.scope),
                "",
                limit=limit,
                where=lambda row: bool(row.traits & CORE) and row.scope.space == reach.scope.space,
            )
        ]

    def nearest(
        self, space: Space, vector: Vectors, limit: int, where: Callable[[Row], bool]
    ) -> list[tuple[Row, float]]:
        now = clock.now()
        return [(row, cosine) for row, cosine in self._scan(space, vector) if row.live(now) and where(row)][:limit]

    def drop(self, space_id: int) -> None:
        """Let go of a space's working set."""
