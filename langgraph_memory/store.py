"""`ChromaStore`: LangGraph's `BaseStore` on the ledger and Chroma."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any, Protocol

from langgraph.store.base import (
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from langgraph_memory.errors import UsageError
from langgraph_memory.records import STORE
from langgraph_memory.scopes import Scope
from langgraph_memory.search.filters import compile_filter
from langgraph_memory.settings import load_settings
from langgraph_memory.storage import listing
from langgraph_memory.storage.rows import Row
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_BATCH, MAX_QUERY, check_count, check_size, check_text
from langgraph_memory.support.twins import in_thread
from langgraph_memory.wiring import Closeable, StoreParts, open_store
from langgraph_memory.writing.items import as_item, as_value, to_draft, ttl_span

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

_WILDCARD = "*"


class HasScope(Protocol):
    """What the store needs of a `Handle`."""

    scope: Scope


def _address(op: GetOp | PutOp) -> listing.Address:
    return ".".join(op.namespace), op.key


def _matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    pattern = condition.path
    if len(namespace) < len(pattern):
        return False
    start = 0 if condition.match_type == "prefix" else len(namespace) - len(pattern)
    return all(wanted in (_WILDCARD, label) for wanted, label in zip(pattern, namespace[start:], strict=False))


class ChromaStore(BaseStore, Closeable):
    """A durable LangGraph store with vector search, for sync and async code.

    Args:
        path: The store's folder. The default is in the user's data folder. `Memory` passes its own parts instead.
        embeddings: LangChain embeddings. The default is Gemini if a key is set, else the local model.
        fields: The paths in a value that are embedded, unless a put names its own. The default is the whole value.
        ttl: LangGraph's TTL settings. An expired item is invisible at once, and is swept in the background.
        settings: Any other setting of `Memory` that concerns storage.
    """

    supports_ttl = True

    def __init__(
        self,
        path: str | os.PathLike[str] | StoreParts | None = None,
        *,
        embeddings: Embeddings | str | None = None,
        fields: Sequence[str] = ("$",),
        ttl: TTLConfig | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(path, StoreParts):
            parts = path
        else:
            sweep_minutes = (ttl or {}).get("sweep_interval_minutes")
            loaded = load_settings(path=path, embeddings=embeddings, **settings)
            parts = open_store(loaded, sweep_seconds=60 * sweep_minutes if sweep_minutes else None)
        self.ttl_config = ttl
        self._fields = [fields] if isinstance(fields, str) else list(fields)
        self._folder = parts.folder
        self._ledger = parts.ledger
        self._vectorizer = parts.vectorizer
        self._retriever = parts.retriever
        self._writer = parts.writer
        self._zones = parts.zones
        self._eraser = parts.eraser
        self._lifetime = parts.lifetime

    def __repr__(self) -> str:
        return f"ChromaStore({str(self._folder)!r})"

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """One result for each op. Reads see the state before the batch's puts, which commit together or not at all."""
        ops = list(islice(ops, MAX_BATCH + 1))
        check_size("The batch", len(ops), MAX_BATCH, "operations or more")
        for op in ops:
            validate_op_namespace(op)
            if isinstance(op, (GetOp, PutOp)) and op.key.strip():
                check_text("The key", op.key)
        results = [None if isinstance(op, PutOp) else self._read(op) for op in ops]
        last_puts = {_address(op): op for op in ops if isinstance(op, PutOp)}
        if last_puts:
            self._write(last_puts)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await in_thread(self.batch, ops)

    def within(self, get_handle: Callable[[], HasScope], *, index: bool = True) -> BaseStore:
        """A view of the store whose namespaces all lie under one scope's prefix, where `erase()` reaches them.

        Args:
            get_handle: Gives the scope's handle at each call. With `memory.for_run`, that is the user of the run.
            index: If false, nothing that is put through the view is embedded, or found by a query.
        """
        return _ScopedStore(self, get_handle, index=index)

    def sweep_ttl(self) -> int:
        """Delete the expired items now, and return how many there were."""
        return self._eraser.sweep()

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if not isinstance(op, (SearchOp, ListNamespacesOp)):
            raise UsageError(f"{type(op).__name__} is not a store operation.")
        check_count("offset", op.offset)
        check_count("limit", op.limit)
        if isinstance(op, ListNamespacesOp):
            return self._namespaces(op)[op.offset : op.offset + op.limit]
        found = self._nearest(op, op.query) if op.query and op.query.strip() else self._newest(op)
        if op.refresh_ttl:
            self._writer.refresh_ttl(row for row, _ in found)
        return [SearchItem(**as_item(row), score=score) for row, score in found]

    def _get(self, op: GetOp) -> Item | None:
        row = listing.rows_at(self._ledger, [_address(op)]).get(_address(op))
        if row is None or not row.live(clock.now()):
            return None
        if op.refresh_ttl:
            self._writer.refresh_ttl([row])
        return Item(**as_item(row))

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions = op.match_conditions or ()
        # The ledger narrows the search by each prefix up to its first wildcard, and the rest is matched here.
        prefixes = [condition.path for condition in conditions if condition.match_type == "prefix"]
        literal_prefixes = [list(takewhile(lambda label: label != _WILDCARD, prefix)) for prefix in prefixes]
        matching = set()
        for joined in listing.namespaces_under(self._ledger, literal_prefixes):
            namespace = tuple(joined.split("."))
            if all(_matches(namespace, condition) for condition in conditions):
                matching.add(namespace[: op.max_depth])
        return sorted(matching)

    def _newest(self, op: SearchOp) -> Sequence[tuple[Row, float | None]]:
        test = compile_filter(op.filter)
        if test is None:
            rows = listing.rows_under(self._ledger, op.namespace_prefix, offset=op.offset, page=max(1, op.limit))
        else:
            page = max(1, op.offset + op.limit)
            unfiltered = listing.rows_under(self._ledger, op.namespace_prefix, offset=0, page=page)
            rows = islice((row for row in unfiltered if test(as_value(row))), op.offset, None)
        return [(row, None) for row in islice(rows, op.limit)]

    def _nearest(self, op: SearchOp, query: str) -> Sequence[tuple[Row, float | None]]:
        test = compile_filter(op.filter)
        prefix = "".join(f"{label}." for label in op.namespace_prefix)

        def is_wanted(row: Row) -> bool:
            return f"{row.namespace}.".startswith(prefix) and (test is None or test(as_value(row)))

        vector = self._vectorizer.query(check_text("The query", query, MAX_QUERY))
        stop = op.offset + op.limit
        found: list[tuple[Row, float]] = []
        for space in listing.spaces_overlapping(self._ledger, op.namespace_prefix):
            found += self._retriever.nearest(space, vector, stop, is_wanted)
        return sorted(found, key=lambda row_and_score: -row_and_score[1])[op.offset : stop]

    def _write(self, puts: dict[listing.Address, PutOp]) -> None:
        if not all(op.namespace for op in puts.values()):
            raise InvalidNamespaceError("Namespace cannot be empty.")
        stored = listing.rows_at(self._ledger, puts)
        zone_at = cache(self._zones.read_at)
        drafts, deleted = [], []
        for address, op in puts.items():
            if op.value is not None:
                drafts.append(to_draft(op, self._fields, zone_at, ttl_span(op.ttl), stored.get(address)))
            elif address in stored:
                deleted.append(stored[address])
        self._writer.commit(STORE, self._writer.complete(drafts, embed=True), delete=deleted)


class _ScopedStore(BaseStore):
    """Puts a scope's prefix before the namespace of each operation, and takes it off the results."""

    supports_ttl = True

    def __init__(self, store: ChromaStore, get_handle: Callable[[], HasScope], *, index: bool) -> None:
        self.ttl_config = store.ttl_config
        self._store = store
        self._get_handle = get_handle
        self._index = index

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        prefix = tuple(self._get_handle().scope.path.split("."))
        results = self._store.batch(self._with_prefix(op, prefix) for op in ops)
        return [_without_prefix(result, len(prefix)) for result in results]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await in_thread(self.batch, ops)

    def _with_prefix(self, op: Op, prefix: tuple[str, ...]) -> Op:
        if isinstance(op, SearchOp):
            return op._replace(namespace_prefix=(*prefix, *op.namespace_prefix))
        if isinstance(op, ListNamespacesOp):
            conditions = [MatchCondition("prefix", prefix)]
            for match_type, path in op.match_conditions or ():
                if match_type == "prefix":
                    conditions.append(MatchCondition("prefix", (*prefix, *path)))
                else:  # The wildcards keep a suffix from matching labels of the scope's own prefix.
                    conditions.append(MatchCondition("suffix", (*[_WILDCARD] * len(prefix), *path)))
            depth = None if op.max_depth is None else len(prefix) + op.max_depth
            return op._replace(match_conditions=tuple(conditions), max_depth=depth)
        if isinstance(op, PutOp) and not self._index:
            op = op._replace(index=False)
        return op._replace(namespace=(*prefix, *op.namespace))


def _without_prefix(result: Any, length: int) -> Any:
    """Take the first `length` labels off each namespace in a result."""
    if isinstance(result, list):
        return [_without_prefix(each, length) for each in result]
    if isinstance(result, tuple):
        return result[length:]
    if isinstance(result, Item):
        result.namespace = result.namespace[length:]
    return result
