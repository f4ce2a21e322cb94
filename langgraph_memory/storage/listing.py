"""The ledger queries behind `Handle.list` and `ChromaStore`: rows by scope, by namespace and by key."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from sqlalchemy import bindparam, or_, select, true

from langgraph_memory.scopes import Scope, parse_namespace
from langgraph_memory.storage.ledger import Condition, Ledger, Reader, batches, dated_between, is_live, under
from langgraph_memory.storage.rows import Row, Space
from langgraph_memory.storage.schema import records, spaces
from langgraph_memory.support import clock

Address = tuple[str, str]
"""A namespace, with its labels joined by dots, and a key."""

_BY_KEY = select(records).where(
    records.c.namespace == bindparam("namespace"),
    records.c.key.in_(bindparam("keys", expanding=True)),
    records.c.state == "current",
)


def memories_of(
    ledger: Ledger,
    scope: Scope,
    *,
    kinds: Collection[str],
    forms: Collection[str] | None,
    nested: bool,
    since: clock.Bound | None,
    until: clock.Bound | None,
    offset: int,
    page: int,
) -> Iterator[Row]:
    """A scope's live memories, newest first. With `nested`, those of its agents and threads too."""
    space = ledger.space(scope.space)
    if space is None:
        return iter(())
    where = [records.c.space_id == space.id, records.c.kind.in_(kinds), is_live(clock.now())]
    where += dated_between(since, until)
    # Adding '' to a column stops SQLite from choosing that column's index; the date index is faster here.
    if nested:
        where.append(under(records.c.namespace + "", scope.path))
    else:
        where.append(records.c.subscope.in_(scope.visible_subscopes))
    if forms is not None:
        where.append((records.c.form + "").in_(forms))
    return ledger.scan(*where, by=records.c.created_at, offset=offset, page=page)


def subscopes_within(reader: Reader, scope: Scope) -> frozenset[str]:
    """The subscopes that a scope recalls, and those of the agents and threads that are nested in it."""
    if scope.user_id is None:
        return scope.visible_subscopes
    nested = select(records.c.namespace).where(under(records.c.namespace, scope.path)).distinct()
    scopes = (parse_namespace(namespace).scope for (namespace,) in reader.fetch(nested))
    return scope.visible_subscopes | {each.subscope for each in scopes if each}


def rows_at(reader: Reader, addresses: Iterable[Address]) -> dict[Address, Row]:
    """The current row at each of these addresses that has one. It may have expired."""
    keys_by_namespace = defaultdict(list)
    for namespace, key in addresses:
        keys_by_namespace[namespace].append(key)
    rows = {}
    for namespace, keys in keys_by_namespace.items():
        for some_keys in batches(keys):
            for found in reader.fetch(_BY_KEY, namespace=namespace, keys=some_keys):
                rows[namespace, found.key] = Row(*found)
    return rows


def _under_prefix(prefix: Sequence[str]) -> Condition:
    return under(records.c.namespace, ".".join(prefix)) if prefix else true()


def rows_under(ledger: Ledger, prefix: Sequence[str], *, offset: int, page: int) -> Iterator[Row]:
    """The live rows whose namespace begins with these labels, last written first."""
    return ledger.scan(_under_prefix(prefix), is_live(clock.now()), offset=offset, page=page)


def namespaces_under(reader: Reader, prefixes: Iterable[Sequence[str]]) -> list[str]:
    """The namespaces that hold a live row and begin with every one of these prefixes."""
    used = select(records.c.namespace).where(is_live(clock.now()), *map(_under_prefix, prefixes)).distinct()
    return [namespace for (namespace,) in reader.fetch(used)]


def spaces_overlapping(reader: Reader, prefix: Sequence[str]) -> list[Space]:
    """The spaces that can hold a namespace which begins with these labels."""
    if not prefix:
        return reader.spaces_where()
    shorter_paths = [".".join(prefix[:depth]) for depth in range(1, len(prefix))]
    return reader.spaces_where(or_(spaces.c.path.in_(shorter_paths), under(spaces.c.path, ".".join(prefix))))
