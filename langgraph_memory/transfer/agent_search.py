"""Live Agent Search: pushes a scope to a data store, and recalls from one."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from typing import Any

import orjson
from cachetools.func import ttl_cache

from langgraph_memory.errors import LangGraphMemoryError, LimitError, OperationError, UsageError
from langgraph_memory.language.terms import keywords, split_passages
from langgraph_memory.prompt.references import EXTERNAL
from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.storage.ledger import Ledger, batches
from langgraph_memory.storage.rows import Row
from langgraph_memory.storage.transfer import current_rows, erased_since
from langgraph_memory.support import clock
from langgraph_memory.support.threads import within
from langgraph_memory.transfer.columns import ColumnMapper
from langgraph_memory.transfer.data_store import DataStore, Refusals
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.entries import Owner, named_owner, non_empty, with_snake_keys
from langgraph_memory.transfer.exporter import log_export
from langgraph_memory.transfer.formats.discovery_engine import (
    ID_FIELD,
    MARK,
    MARK_FIELD,
    SCOPE_FIELD,
    data_of,
    document_id,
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
_FIELDS_OF_WHOLE_MEMORY = {MARK_FIELD, SCOPE_FIELD, ID_FIELD, "text", "kind", "form", "created_at", "updated_at"}
_MINUTE = 60.0
_REQUESTS_PER_MINUTE = 280
"""A project may make 300 searches and 300 reads a minute. A few are kept spare, as a push's listing needs them too."""


def push(ledger: Ledger, scope: Scope, name: str, *, structured: bool) -> int:
    """Delete the documents that are not a scope's current memories, upload those that are, and return how many."""
    store = DataStore(name)
    count = 0
    refusals: list[str] = []
    try:
        # Deleting comes first, so that no failure to upload can leave at Google what was forgotten here.
        pushed_ids = {document["id"] for document in store.documents() if _was_pushed_from(data_of(document), scope)}
        for stale_id in pushed_ids.difference(map(document_id, current_rows(ledger, scope))):
            store.delete(stale_id)
        for rows in batches(current_rows(ledger, scope), _DOCUMENTS_PER_REQUEST):
            count += len(rows)
            refusals += _upload(store, rows, structured=structured)
    except LangGraphMemoryError:
        raise
    except Exception as error:  # Google's client raises errors of three libraries, which have no common base.
        raise OperationError(f"Agent Search failed: {error} Push again to finish.") from error
    finally:
        log_export(ledger, scope, count)  # Even a push that failed may have sent memories.
    if refusals:
        raise OperationError(
            f"Agent Search refused documents: {refusals[0]} The rest were pushed, and what was forgotten was deleted. "
            "A data store for structured data needs --structured, and any other does not."
        )
    return count


def _upload(store: DataStore, rows: Sequence[Row], *, structured: bool, metadata_as_fields: bool = True) -> list[str]:
    """Upload memories, and return why any were refused."""
    documents = []
    reasons = []
    for row in rows:
        try:
            documents.append(to_document(row, structured=structured, metadata_as_fields=metadata_as_fields))
        except LimitError as error:
            reasons.append(str(error))
    refused = store.upsert(documents) if documents else Refusals(0, [])
    if not refused.documents:
        return reasons
    if not metadata_as_fields:
        return reasons + (refused.messages or ["It gave no reason."])
    # The first document with a field fixes its type, but one memory's "floor" may be 9 and another's "B1".
    named = [row for row in rows if any(document_id(row) in message for message in refused.messages)]
    again = named if len(named) == refused.documents else rows
    return reasons + _upload(store, again, structured=structured, metadata_as_fields=False)


def _was_pushed_from(data: dict[str, Any], scope: Scope) -> bool:
    """Whether a document is ours and lies within a scope. A user's scope includes that user's agents and threads."""
    id_names = ("tenant_id", "team_id", "user_id", *scope.ids())
    return data.get(MARK_FIELD) == MARK and all(data.get(name) == getattr(scope, name) for name in id_names)


def recall_source(name: str, ledger: Ledger, *, seconds: float = _DEADLINE_SECONDS) -> "DataStoreRecall":
    """Make the data store of this name a further source for recall."""
    return DataStoreRecall(DataStore(name), ledger, seconds)


class _Quota:
    """Counts one kind of request over the last minute."""

    def __init__(self) -> None:
        self._sent_at = deque([-_MINUTE] * _REQUESTS_PER_MINUTE, _REQUESTS_PER_MINUTE)

    def take(self) -> None:
        """Count a request, or raise if it would be one too many. Threads that race stay within the spare requests."""
        now = time.monotonic()
        if now - self._sent_at[0] < _MINUTE:
            raise QuotaUsedUpError
        self._sent_at.append(now)


class QuotaUsedUpError(Exception):
    """A request was not sent, because the service would have refused it."""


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
        self._unfiltered_until = 0.0
        self._searches = _Quota()
        self._reads = _Quota()
        # A document is read once a minute at most, and the quota limits how many are held.
        self._read = ttl_cache(maxsize=_REQUESTS_PER_MINUTE, ttl=_MINUTE)(self._read_afresh)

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
        scopes = {scope_token(scope): scope for scope in _scopes_in(reach)}
        results = self._results(query, scopes)
        with ThreadPoolExecutor(_MAX_RESULTS) as pool:
            rows = pool.map(lambda result: self._fetch(result, scopes, query), results)
            return [row for row in rows if row is not None]

    def _results(self, query: str, scopes: dict[str, Scope]) -> list[dict[str, Any]]:
        from google.api_core.exceptions import BadRequest

        if time.monotonic() >= self._unfiltered_until:
            tokens = ", ".join(f'"{token}"' for token in sorted(scopes))
            in_reach_or_not_ours = f'{SCOPE_FIELD}: ANY({tokens}) OR NOT {MARK_FIELD}: ANY("{MARK}")'
            self._searches.take()
            try:
                return self._store.search(query, in_reach_or_not_ours, _MAX_RESULTS, self._seconds)
            except BadRequest:  # A data store that nothing was pushed to lacks the fields of the filter.
                self._unfiltered_until = time.monotonic() + _MINUTE
        self._searches.take()
        return self._store.search(query, "", _MAX_RESULTS, self._seconds)

    def _read_afresh(self, id: str, indexed_data: bytes) -> dict[str, Any]:
        """Read a document. `indexed_data` is part of the cache's key, so that a change shows once it is indexed."""
        self._reads.take()
        return self._store.get(id, self._seconds)

    def _whole_document(self, result: dict[str, Any]) -> dict[str, Any]:
        """A search gives no content, and only the fields that the schema lets it, which may leave out the owner.

        So a result is read again, unless it is a structured memory of ours, which shows both its text and its scope.
        """
        data = data_of(result)
        if data.keys() >= _FIELDS_OF_WHOLE_MEMORY:
            return result
        return self._read(result["id"], orjson.dumps(data, option=orjson.OPT_SORT_KEYS))

    def _fetch(self, result: dict[str, Any], scopes: dict[str, Scope], query: str) -> Row | None:
        """The passage to show for a result, or `None` if it may not be shown."""
        from google.api_core.exceptions import NotFound, TooManyRequests

        try:
            if not self._may_show(data_of(result), scopes):
                return None
            document = self._whole_document(result)
            if not self._may_show(data_of(document), scopes):
                return None
            row = to_entry(document, self._mapper).rows[-1]
        except (NotFound, UsageError):  # The document was deleted since it was indexed, or is not text.
            return None
        except (QuotaUsedUpError, TooManyRequests):
            logger.warning("Agent Search's quota of document reads a minute is used up, so a result is left out.")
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
        named_ids |= non_empty(named_owner(data, {})._asdict())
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
