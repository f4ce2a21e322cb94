"""Counts the extractor's calls and tokens for each user. The counts stay until the user is erased."""

from sqlalchemy import select

from langgraph_memory.records import Usage
from langgraph_memory.scopes import parse_namespace
from langgraph_memory.storage.ledger import Ledger, Reader
from langgraph_memory.storage.schema import extractor_usage

_COUNTERS = [column for column in extractor_usage.c if not column.primary_key]


def add_usage(ledger: Ledger, space_id: int, usage: Usage) -> None:
    """Add to the counts of a space's user, unless the space has been erased meanwhile."""
    counts = {column.name: getattr(usage, column.name) for column in _COUNTERS}
    sums = {column.name: column + counts[column.name] for column in _COUNTERS}
    with ledger.write() as transaction:
        if space := transaction.reopen(space_id):
            statement = ledger.db.upsert(extractor_usage).values(space=space.path, **counts)
            transaction.connection.execute(statement.on_conflict_do_update(index_elements=["space"], set_=sums))


def read_usage(reader: Reader) -> list[Usage]:
    """The counts of each user."""
    usage = []
    for path, *counts in reader.fetch(select(extractor_usage).order_by(extractor_usage.c.space)):
        if scope := parse_namespace(path).scope:
            named = {column.name: count for column, count in zip(_COUNTERS, counts, strict=True)}
            usage.append(Usage(tenant_id=scope.tenant_id, user_id=scope.user_id, **named))
    return usage


def by_tenant(users: list[Usage]) -> list[Usage]:
    """The sums for each tenant. Users with no tenant are summed under `None`."""
    totals: dict[str | None, Usage] = {}
    for usage in users:
        totals[usage.tenant_id] = totals.get(usage.tenant_id, Usage(tenant_id=usage.tenant_id)) + usage
    return list(totals.values())
