"""Finds the memories that a request to forget may cover: by meaning, by each of its words, and by the ranker."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property, partial
from itertools import islice, zip_longest

import orjson

from langgraph_memory.language.statements import index_terms
from langgraph_memory.language.terms import keywords
from langgraph_memory.records import FACTS, MESSAGE
from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.storage.ledger import Reader, Transaction
from langgraph_memory.storage.links import TermIndex, messages_preceding, open_requests, past_and_thread_facts
from langgraph_memory.storage.rows import Row, Vectors
from langgraph_memory.support import clock
from langgraph_memory.support.limits import as_query

Search = Callable[[int, Callable[[Row], bool]], list[Row]]
"""Returns the best rows that pass a test, up to a limit."""

_CANDIDATE_FORMS = (*FACTS, "lesson", MESSAGE)
"""Summaries, plans and hand-offs are not offered. They are hidden as echoes if they repeat a chosen memory."""
_RECENT_MESSAGES = 6
_MAX_SINGLE_WORDS = 6
_RESTORED_SINCE = "restored_since_request"


def came_before(row: Row, request: Row) -> bool:
    """Whether a memory was stored before a request, or was drawn later from what had been said before it."""
    return row.pk < request.pk or row.valid_from <= request.valid_from


def may_ask_about(scope: Scope, row: Row) -> bool:
    """Whether the agent of a scope could recall a row in some thread. Another agent's private memories it cannot."""
    return row.scope.agent_id in (None, scope.agent_id)


def note_restored(transaction: Transaction, space_id: int, ids: Collection[str]) -> None:
    """Record on each open request that these memories were restored, so that trying it again leaves them alone."""
    for request in open_requests(transaction, space_id):
        metadata = orjson.loads(request.metadata) | {_RESTORED_SINCE: sorted(restored_since(request).union(ids))}
        transaction.amend(space_id, [request.pk], metadata=orjson.dumps(metadata).decode())


def restored_since(request: Row) -> set[str]:
    return set(orjson.loads(request.metadata).get(_RESTORED_SINCE, ()))


class Candidates:
    """The searches for one request. They reach the user's memories, past and present, in any thread of its agent."""

    def __init__(
        self, ledger: Reader, retriever: Retriever, embed: Callable[[str], Vectors | None], request: Row
    ) -> None:
        self.request = request
        self.scope = request.scope_with_thread
        self._ledger = ledger
        self._retriever = retriever
        self._embed = cache(embed)
        self._terms = TermIndex(ledger, request.space_id)
        self._restored_ids = restored_since(request)

    def recent(self) -> list[Row]:
        """The messages just before the request, which "forget that" may mean."""
        preceding = messages_preceding(self._ledger, self.request, _RECENT_MESSAGES)
        return [row for row in preceding if row.state == "current" and self._is_candidate(row)]

    def searches_for_request(self) -> list[Search]:
        """The ranker may put a name that many memories share low, so each of the words is a search too."""
        text = as_query(self.request.text)
        by_word = [self._terms.memories_with_all({term}) for term in index_terms(text)]
        by_word = [[row for row in rows if self._is_candidate(row)] for rows in by_word]
        rarest_first = sorted(filter(None, by_word), key=len)[:_MAX_SINGLE_WORDS]
        searches: list[Search] = [partial(_newest, rows) for rows in rarest_first]
        return [*searches, *self._unranked_searches(text), partial(self._by_meaning, text), self.by_rank]

    def searches_for_phrase(self, phrase: str) -> list[Search]:
        with_its_words = self._terms.memories_with_all(index_terms(phrase))
        by_meaning = partial(self._by_meaning, as_query(phrase))
        return [partial(_newest, with_its_words), *self._unranked_searches(phrase), by_meaning]

    def _unranked_searches(self, text: str) -> list[Search]:
        """A search of the facts that the ranker cannot find, if any. Those with the text's words come first."""
        words = keywords(text)
        rows = sorted(self._unranked, key=lambda row: (-len(words & keywords(row.text)), -row.pk))
        return [partial(_first, rows)] if rows else []

    @cached_property
    def _unranked(self) -> list[Row]:
        """The notes of other threads, the facts that have ended, and each text that a fact had before an update."""
        rows = list(filter(self._is_candidate, past_and_thread_facts(self._ledger, self.request.space_id)))
        newest = self._ledger.latest(self.request.space_id, {row.id for row in rows})
        distinct = [row for row in rows if row.pk == newest[row.id].pk or row.text != newest[row.id].text]
        return list({(row.id, row.text): row for row in distinct}.values())

    def page(self, searches: Sequence[Search], size: int, seen_pks: Collection[int]) -> list[tuple[Row, Search]]:
        """Up to `size` unseen candidates, each with the search that found it. The best of each search come first."""
        found_pks: set[int] = set()

        def is_new(row: Row) -> bool:
            return row.pk not in seen_pks and row.pk not in found_pks and self._is_candidate(row)

        results = []
        for index, search in enumerate(searches):
            share = (size - len(found_pks)) // (len(searches) - index)  # What one search leaves goes to the next ones.
            rows = search(share, is_new)
            found_pks.update(row.pk for row in rows)
            results.append([(row, search) for row in rows])
        return [found for same_place in zip_longest(*results) for found in same_place if found]

    def by_rank(self, limit: int, test: Callable[[Row], bool]) -> list[Row]:
        hits = self._retriever.search(Reach(self.scope), as_query(self.request.text), limit=limit, where=test).hits
        return [hit.row for hit in hits]

    def _by_meaning(self, text: str, limit: int, test: Callable[[Row], bool]) -> list[Row]:
        vector, space = self._embed(text), self._ledger.space_by_id(self.request.space_id)
        if vector is None or space is None or not limit:
            return []
        return [row for row, _cosine in self._retriever.nearest(space, vector, limit, test)]

    def _is_candidate(self, row: Row) -> bool:
        """Tool output is never sent to the model. It is hidden when the user's message of its turn is."""
        if row.space_id != self.request.space_id or not row.kind or not may_ask_about(self.scope, row):
            return False
        is_offered = row.form in _CANDIDATE_FORMS and row.role != "tool"
        is_earlier = row.id != self.request.id and came_before(row, self.request)
        is_readable = row.state != "forgotten" and bool(row.text) and not row.expired(clock.now())
        return is_offered and is_earlier and is_readable and row.id not in self._restored_ids


def _first(rows: Sequence[Row], limit: int, test: Callable[[Row], bool]) -> list[Row]:
    return list(islice(filter(test, rows), limit))


def _newest(rows: Sequence[Row], limit: int, test: Callable[[Row], bool]) -> list[Row]:
    return _first(sorted(rows, key=lambda row: -row.pk), limit, test)
