"""Any LangGraph `BaseStore`, such as the one that LangMem wrote to."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

from langgraph.store.base import BaseStore, Item, PutOp

from langgraph_memory.errors import UsageError
from langgraph_memory.scopes import Kind, Scope, parse_namespace
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_PATH, check_text
from langgraph_memory.transfer.entries import (
    IMPORTED,
    Entry,
    Located,
    Owner,
    Stream,
    convert,
    key_of,
    named_owner,
    non_empty,
    owner_of,
)
from langgraph_memory.transfer.options import Options
from langgraph_memory.writing.items import to_draft

T = TypeVar("T")

_PLACEHOLDERS = {f"{{{name}}}": name for name in Owner._fields} | {"{langgraph_user_id}": "user_id"}
"""The labels of a namespace pattern, such as "users/{user_id}", that stand for an id."""
_FIRST_LIMIT = 1000
_LIMIT_GROWTH = 4


class _Destination(NamedTuple):
    """Where an item goes in this store. An item with no `kind` is a plain store item, which is never recalled."""

    owner: Owner | None
    labels: str
    key: str
    kind: Kind | None


def read(store: BaseStore, options: Options, *, has_target: bool) -> Stream[Entry]:
    pattern = options.namespace.split("/") if options.namespace else []
    for label in pattern:
        if label.startswith("{") and label not in _PLACEHOLDERS:
            raise UsageError(f"{label} is not an id. A namespace may hold: {', '.join(_PLACEHOLDERS)}.")
    namespaces = [namespace for namespace in _fetch_all(store.list_namespaces) if _matches(namespace, pattern)]
    unowned = [namespace for namespace in namespaces if parse_namespace(".".join(namespace)).scope is None]
    if has_target and not pattern and len(unowned) > 1:
        raise UsageError(
            f"The namespaces {unowned[0]} and {unowned[1]} may be different people's. "
            "Say which to read and where the user's id stands, as in namespace='users/{user_id}'."
        )

    def to_entries(item: Item) -> Iterator[Entry]:
        yield _to_entry(item, _destination(item, pattern, options, has_target=has_target))

    return convert(_items(store, namespaces), to_entries)


def _fetch_all(fetch: Callable[..., list[T]]) -> list[T]:
    """Stores promise no order, so paging could skip an item. The limit grows instead, until all come at once."""
    limit = _FIRST_LIMIT
    while True:
        found = fetch(limit=limit)
        if len(found) < limit:
            return found
        limit *= _LIMIT_GROWTH


def _matches(namespace: tuple[str, ...], pattern: list[str]) -> bool:
    """Whether a namespace begins with the pattern. A placeholder or * matches any label."""
    if len(namespace) < len(pattern):
        return False
    pairs = zip(pattern, namespace, strict=False)
    return all(wanted in (label, "*") or wanted in _PLACEHOLDERS for wanted, label in pairs)


def _items(store: BaseStore, namespaces: list[tuple[str, ...]]) -> Stream[Item]:
    for namespace in namespaces:
        for item in _fetch_all(partial(store.search, namespace, refresh_ttl=False)):
            if tuple(item.namespace) == namespace:  # A search also gives the items of the namespaces below.
                yield Located(f"{'/'.join(namespace)}/{item.key}", item)


def _destination(item: Item, pattern: list[str], options: Options, *, has_target: bool) -> _Destination:
    new_kind = options.kind or "factual"
    path = ".".join(item.namespace)
    key = check_text("The key", item.key, MAX_PATH)
    parsed = parse_namespace(path)
    pairs = zip(pattern, item.namespace, strict=False)
    ids = {_PLACEHOLDERS[wanted]: label for wanted, label in pairs if wanted in _PLACEHOLDERS}
    if parsed.scope and not ids:
        owner = Owner(**parsed.scope.ids())
        if parsed.kind or not pattern:  # The namespace is laid out as ours are, so the item keeps it.
            labels = path.removeprefix(parsed.scope.path).removeprefix(".")
            return _Destination(owner, labels, key, parsed.kind)
    elif ids or has_target:
        # Some apps keep everyone's items in one namespace, and name the user in each value.
        named = {} if "user_id" in ids else non_empty(named_owner(item.value, options.columns)._asdict())
        owner = owner_of(**(named | ids))
    else:  # The item is nobody's, so it stays a plain store item.
        return _Destination(None, path, key, parsed.kind)
    # Several namespaces may be merged into one here, so the new key depends on the old namespace too.
    return _Destination(owner, new_kind, key_of(key, path), new_kind)


def _to_entry(item: Item, destination: _Destination) -> Entry:
    # `to_draft` reads the kind from the namespace, so build one with a placeholder user. It is replaced below.
    namespace = Scope(user_id="any").namespace(destination.kind) if destination.kind else item.namespace
    # Any zone will do, because the importer derives the row's dates again once it knows the owner.
    row, passages = to_draft(PutOp(namespace, destination.key, item.value), ["$"], lambda _: clock.UTC)
    created_at = clock.to_stamp(item.created_at)
    row = row._replace(
        namespace=destination.labels,
        id=destination.key,
        subscope="",
        cause=IMPORTED,
        created_at=created_at,
        updated_at=clock.to_stamp(item.updated_at),
        valid_from=created_at,
    )
    return Entry(destination.owner, [row], unindexed=() if passages else (row.revision,))
