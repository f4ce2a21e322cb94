"""Reports on a whole store: what it holds, and what was done to it. These reads reach every scope."""

from sqlalchemy import func, select

from langgraph_memory.records import AuditEntry, Status
from langgraph_memory.scopes import Scope, parse_namespace
from langgraph_memory.storage.extraction import count_waiting
from langgraph_memory.storage.ledger import Ledger, is_live, under
from langgraph_memory.storage.rows import UNEMBEDDABLE, UNEMBEDDED
from langgraph_memory.storage.schema import FORMAT_VERSION, audit, passages, records, spaces
from langgraph_memory.storage.usage import by_tenant, read_usage
from langgraph_memory.storage.vectors import read_vector_space
from langgraph_memory.support import clock


def read_status(ledger: Ledger) -> Status:
    live_memories = select(records.c.kind, func.count()).where(records.c.kind.is_not(None), is_live(clock.now()))
    unembedded = select(func.count()).where(passages.c.stage.in_((UNEMBEDDED, UNEMBEDDABLE)))
    usage = read_usage(ledger)
    return Status(
        format=FORMAT_VERSION,
        embedder=read_vector_space(ledger).embedder or None,
        memories=dict(ledger.fetch(live_memories.group_by(records.c.kind))),
        pending=ledger.jobs.pending(),
        failed=ledger.jobs.failures(),
        unembedded=ledger.fetch(unembedded)[0][0],
        waiting_turns=sum(count_waiting(ledger).values()),
        usage_by_user=usage,
        usage_by_tenant=by_tenant(usage),
    )


def read_scopes(ledger: Ledger) -> list[Scope]:
    scopes = (parse_namespace(space.path).scope for space in ledger.spaces_where(spaces.c.size > 0))
    return sorted((scope for scope in scopes if scope), key=lambda scope: scope.path)


def read_audit(ledger: Ledger, scope: Scope | None, limit: int | None) -> list[AuditEntry]:
    newest = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if scope:
        newest = newest.where(under(audit.c.scope, scope.space))
    return [AuditEntry(clock.to_datetime(at), *rest) for _id, at, *rest in ledger.fetch(newest)]
