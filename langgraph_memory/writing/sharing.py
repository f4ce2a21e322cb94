"""Sharing: a copy of a user's memory is published to a team or tenant, under its author's name."""

from langgraph_memory.errors import AccessError, UsageError
from langgraph_memory.forgetting.forget import origin_of
from langgraph_memory.scopes import Reach, Scope, check_id
from langgraph_memory.storage.rows import Row, stable_id
from langgraph_memory.support import clock


def sharing_target(reach: Reach, team_id: str | None, *, tenant: bool) -> Scope:
    """The team or tenant to share with. A user who has just one team need not name it."""
    scope = reach.scope
    if scope.user_id is None:
        raise UsageError("Only a user's handle can share. To write for a team, use memory.for_team(...).add(...).")
    if tenant and team_id is None:
        if scope.tenant_id is None:
            raise UsageError("This user has no tenant. Pass tenant_id to memory.for_user(...).")
        return Scope(scope.tenant_id)
    if tenant or (team_id is None and len(reach.team_ids) != 1):
        raise UsageError("Say with whom to share: either team_id='...' or tenant=True.")
    team_id = reach.team_ids[0] if team_id is None else check_id("team_id", team_id)
    if team_id not in reach.team_ids:
        raise AccessError(f"This user is not in team {team_id!r}. Pass team_ids=[{team_id!r}] to memory.for_user(...).")
    return Scope(scope.tenant_id, team_id)


def shared_copy(row: Row, target: Scope) -> Row:
    """Build the copy. It has no link to the author's threads, and a fixed id, so sharing again revises it."""
    key = stable_id("shared", origin_of(row))
    return Row(
        namespace=f"{target.path}.{row.kind}",
        key=key,
        id=key,
        kind=row.kind,
        form=row.form if row.form in ("relation", "lesson") else "note",
        text=row.text,
        metadata=row.metadata,
        author=row.scope.user_id,
        origin=origin_of(row),
        created_at=row.created_at,
        updated_at=clock.now(),
        valid_from=row.valid_from,
        utc_offset=row.utc_offset,
        expires_at=row.expires_at,
        cause="share",
    )
