"""What a store holds and what was done to it. These reads reach every scope."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select

from langgraph_memory import clock
from langgraph_memory.consolidation.consolidator import waiting_turns
from langgraph_memory.engine import Engine
from langgraph_memory.records import Failure
from langgraph_memory.scopes import Scope, locate
from langgraph_memory.storage.ledger import is_live, under
from langgraph_memory.storage.rows import UNEMBEDDABLE, UNEMBEDDED
from langgraph_memory.storage.schema import FORMAT_VERSION, audit, passages, records, spaces
from langgraph_memory.writing.vectors import read_stamp


@dataclass(frozen=True)
class Status:
    """What a store holds, and what background work it has."""

    format: str
    embedder: str | None
    memories: dict[str, int]
    """Current memories by kind."""
    pending: dict[str, int]
    """Jobs by kind."""
    failed: list[Failure]
    unembedded: int
    """Passages that are found by keywords only, so far."""
    waiting_turns: int
    """Turns that were stored with no model. `consolidate()` queues them."""


class AuditEntry(NamedTuple):
    """Who did what to which scope, and when. It never holds content."""

    at: datetime
    actor: str
    action: str
    scope: str
    record_id: str | None
    records: int


def read_status(engine: Engine) -> Status:
    ledger = engine.ledger
    kinds = (
        select(records.c.kind, func.count())
        .where(records.c.kind.is_not(None), is_live(clock.now()))
        .group_by(records.c.kind)
    )
    unembedded = select(func.count()).where(passages.c.stage.in_((UNEMBEDDED, UNEMBEDDABLE)))
    return Status(
        FORMAT_VERSION,
        read_stamp(ledger).name or None,
        dict(ledger.fetch(kinds)),
        ledger.jobs.pending(),
        ledger.jobs.failures(),
        ledger.fetch(unembedded)[0][0],
        sum(waiting_turns(ledger).values()),
    )


def read_scopes(engine: Engine) -> list[Scope]:
    found = (locate(space.path).scope for space in engine.ledger.spaces_where(spaces.c.size > 0))
    return sorted(filter(None, found), key=lambda scope: scope.path)


def read_audit(engine: Engine, scope: Scope | None, limit: int | None) -> list[AuditEntry]:
    newest = (
        select(audit)
        .where(*([under(audit.c.scope, scope.space)] if scope else []))
        .order_by(audit.c.id.desc())
        .limit(limit)
    )
    return [AuditEntry(clock.to_datetime(at), *rest) for _, at, *rest in engine.ledger.fetch(newest)]
