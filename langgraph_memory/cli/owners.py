"""Says whose memories a command covered, and what it did not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from langgraph_memory.cli.output import note, one_line
from langgraph_memory.errors import NotFoundError

if TYPE_CHECKING:
    from langgraph_memory.scopes import Scope

_LISTED = 10


def whom(scope: Scope) -> str:
    return one_line(", ".join(f"{field.removesuffix('_id')} {id!r}" for field, id in scope.ids().items()))


def check_covered(count: int, scope: Scope, present: Sequence[Scope]) -> None:
    """A data request must not pass for done if it met nothing, nor overlook the same id in another tenant."""
    others = [it for it in present if it != scope.owner and _related(it, scope)]
    listed = "; ".join(map(whom, others[:_LISTED])) + f"; and {len(others) - _LISTED:,} more" * (len(others) > _LISTED)
    elsewhere = f"Not included, as each is an owner of its own: {listed}." * bool(others)
    if not count:
        raise NotFoundError(f"No memories of {whom(scope)} were found. {elsewhere}".strip())
    if others:
        note(elsewhere)


def _related(other: Scope, scope: Scope) -> bool:
    if id := scope.user_id or scope.team_id:
        return id.casefold() == (other.user_id or other.team_id or "").casefold()
    return str(scope.tenant_id).casefold() == (other.tenant_id or "").casefold()
