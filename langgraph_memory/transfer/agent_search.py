"""Live Agent Search: pushes a scope to a data store, and recalls from one."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from typing import Any

import orjson

from langgraph_memory.errors import LangGraphMemoryError, OperationError, UsageError
from langgraph_memory.language.terms import keywords, split_passages
from langgraph_memory.prompt.references import EXTERNAL
from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.storage.ledger import Ledger, batches
from langgraph_memory.storage.rows import Row
from langgraph_memory.storage.transfer import current_rows, erased_since
from langgraph_memory.support import clock
from langgraph_memory.support.threads import within
from langgraph_memory.transfer.columns import ColumnMapper
from langgraph_memory.transfer.data_store import DataStore
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.entries import Owner, non_empty, with_snake_keys
from langgraph_memory.transfer.exporter import log_export
from langgraph_memory.transfer.formats.discovery_engine import (
    ID_FIELD,
    MARK,
    MARK_FIELD,
    SCOPE_FIELD,
    data_of,
    scope_token,
    to_document,
    to_entry,
)
from langgraph_memory.transfer.options import Options

logger = logging.getLogger(__name__)

_MAX_RESULTS = 5
_DEADLINE_SECONDS = 2.0
_PAUSE_AFTER_FAILURE_SECONDS = 10.0
_DOCUMENTS_PER_REQUEST = 100
_CHARACTERS_SEARCHED_FOR_EXCERPT = 100_000


def push(ledger: Ledger, scope: Scope, name: str, *, structured: bool) -> int:
    """Upload a scope's current memories, delete its other documents, and return how many were uploaded."""
    store = DataStore(name)
    count = 0
    try:
        stale_ids = {document["id"] for document in store.documents() if _was_pushed_from(data_of(document), scope)}
        for rows in batches(current_rows(ledger, scope), _DOCUMENTS_PER_REQUEST):
            documents = [to_document(row, structured=structured) for row in rows]
            count += len(documents)
            store.upsert(documents)
            stale_ids -= {document["id"] for document in documents}
        for document_id in stale_ids:
            store.delete(document_id)
    except LangGraphMemoryError:
        raise
    except Exception as error:  # Google's client raises errors of three libraries, which have no common base.
        raise OperationError(f"Agent Search failed: {error} Push again to finish.") from error
    finally:
        log_export(ledger, scope, count)  # Even a push that failed may have sent memories.
    return count


def _was_pushed_from(data: dict[str, Any], scope: Scope) -> bool:
    """Whether a document is ours and lies within a scope. A user's scope includes that user's agents and threads."""
    id_names = ("tenant_id", "team_id", "user_id", *scope.ids())
    return data.get(MARK_FIELD) == MARK and all(data.get(name) == getattr(scope, name) for name in id_names)


def recall_source(name: str, ledger: Ledger, *, seconds: float = _DEADLINE_SECONDS) -> "DataStoreRecall":
    """Make the data store of this name a further source for recall."""
    return DataStoreRecall(DataStore(name), ledger, seconds)


class DataStoreRecall:
    """Finds the documents of a data store that fit a query and are within a caller's reach.

    It never raises, and waits `seconds` at most. A memory that the ledger has, has forgotten or has erased is never
    taken from the data store, whose copy may be out of date.
    """

    def __init__(self, store: DataStore, ledger: Ledger, seconds: float) -> None:
        self._store = store
        self._ledger = ledger
        self._seconds = seconds
        self._mapper = ColumnMapper(Options())
        self._dates = DateParser(Options())
        self._paused_until = 0.0

    def __call__(self, reach: Reach, query: str) -> list[Row]:
        if time.monotonic() < self._paused_until:
            return []
        try:
            self._store.load()  # The first load takes seconds, which must not count against the deadline.
            return within(self._seconds, lambda: self._search(reach, query))
        except Exception as error:
            self._paused_until = time.monotonic() + _PAUSE_AFTER_FAILURE_SECONDS
            # Only the error's type is logged, because its message may quote the query.
            logger.warning("Agent Search failed (%s), so recall goes on without it.", type(error).__name__)
            return []

    def _search(self, reach: Reach, query: str) -> list[Row]:
        from google.api_core.exceptions import BadRequest

        scopes = {scope_token(scope): scope for scope in _scopes_in(reach)}
        tokens = ", ".join(f'"{token}"' for token in sorted(scopes))
        in_reach_or_not_ours = f'{SCOPE_FIELD}: ANY({tokens}) OR NOT {MARK_FIELD}: ANY("{MARK}")'
        try:
            results = self._store.search(query, in_reach_or_not_ours, _MAX_RESULTS, self._seconds)
        except BadRequest:  # A data store that nothing was pushed to lacks the fields of the filter.
            results = self._store.search(query, "", _MAX_RESULTS, self._seconds)
        with ThreadPoolExecutor(_MAX_RESULTS) as pool:
            rows = pool.map(lambda result: self._fetch(result, scopes, query), results)
            return [row for row in rows if row is not None]

    def _fetch(self, result: dict[str, Any], scopes: dict[str, Scope], query: str) -> Row | None:
        """Fetch a result's document, since a search gives no content. Return `None` if it may not be shown."""
        from google.api_core.exceptions import NotFound

        try:
            if not self._may_show(data_of(result), scopes):
                return None
            document = self._store.get(result["id"], self._seconds)
            if not self._may_show(data_of(document), scopes):  # It may have changed since it was indexed.
                return None
            row = to_entry(document, self._mapper).rows[-1]
        except (NotFound, UsageError):  # The document was deleted since it was indexed, or is not text.
            return None
        if row.expired(clock.now()):
            return None
        title = orjson.loads(row.metadata).get("title")
        return Row(
            space_id=EXTERNAL,
            id=result["id"],
            kind="semantic",
            text=_excerpt(row.text[:_CHARACTERS_SEARCHED_FOR_EXCERPT], query),
            metadata=orjson.dumps({"title": title if isinstance(title, str) else "Agent Search"}).decode(),
            valid_from=row.valid_from,
            utc_offset=row.utc_offset,
        )

    def _may_show(self, data: dict[str, Any], scopes: dict[str, Scope]) -> bool:
        if MARK_FIELD in data or SCOPE_FIELD in data:
            scope = scopes.get(str(data.get(SCOPE_FIELD)))
            return scope is not None and not self._is_in_ledger(scope, data) and not self._was_erased(scope, data)
        # Another tool's document is everyone's, unless it names an owner.
        named_ids = non_empty(with_snake_keys("structData", data), *Owner._fields)
        return any(named_ids.items() <= scope.ids().items() for scope in scopes.values())

    def _is_in_ledger(self, scope: Scope, data: dict[str, Any]) -> bool:
        """Whether the ledger has a pushed memory, in any state."""
        space = self._ledger.space(scope.space)
        return bool(space and self._ledger.latest(space.id, [str(data.get(ID_FIELD))]))

    def _was_erased(self, scope: Scope, data: dict[str, Any]) -> bool:
        """Whether an erasure that would have deleted a pushed memory has happened since the memory was written."""
        covering = [scope, scope.owner, scope.across_threads]
        if data.get("author"):
            covering.append(Scope(scope.tenant_id, user_id=data["author"]))
        if scope.tenant_id:
            covering.append(Scope(scope.tenant_id))
        if scope.user_id and data.get("conversation"):
            covering.append(replace(scope, thread_id=data["conversation"]))
        written_at = self._dates.stamp(data.get("updated_at")) or 0
        return erased_since(self._ledger, covering, written_at)


def _scopes_in(reach: Reach) -> list[Scope]:
    """The caller's scope with and without its agent and thread, and the scopes of its teams and tenant."""
    own = reach.scope
    subscopes = product({None, own.agent_id}, {None, own.thread_id})
    scopes = [replace(own, agent_id=agent_id, thread_id=thread_id) for agent_id, thread_id in subscopes]
    scopes += [Scope(own.tenant_id, team_id) for team_id in reach.team_ids]
    if own.tenant_id:
        scopes.append(Scope(own.tenant_id))
    return scopes


def _excerpt(text: str, query: str) -> str:
    """The passage that shares most words with the query."""
    query_words = keywords(query)

    def shared_words(span: tuple[int, int]) -> int:
        start, stop = span
        return len(query_words & keywords(text[start:stop]))

    start, stop = max(split_passages(text), key=shared_words)
    before = "…" if start > 0 else ""
    after = "…" if stop < len(text) else ""
    return before + text[start:stop].strip() + after
