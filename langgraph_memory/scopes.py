"""Whose a memory is, what a caller can reach, and the store namespace that says so.

    [tenants, T,] memories, USER, [agents, A,] [threads, H,] KIND
    [tenants, T,] teams, TEAM, KIND
     tenants, T, KIND

A *scope* says whose a memory is. A *reach* is all that one caller may read. A *space* is the stored partition of one
user, team or tenant: the unit that is versioned, cached, indexed and erased.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, get_args
from urllib.parse import unquote
from uuid import UUID

from langgraph_memory.errors import MissingUserError, UsageError
from langgraph_memory.support.limits import MAX_ID, check_choice, check_text

Kind = Literal["factual", "episodic", "semantic"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_ESCAPES = str.maketrans({"%": "%25", ".": "%2E", "*": "%2A"})
_MARKERS = {
    "tenant_id": "tenants",
    "team_id": "teams",
    "user_id": "memories",
    "agent_id": "agents",
    "thread_id": "threads",
}
"""The label that stands before each id in a namespace, in the order in which they appear."""
_NO_USER = "Memory needs a user id, as in memory.for_user('u1'). There is no shared default."


def check_id(what: str, value: object) -> str:
    """Return an id as text. Whole numbers and UUIDs are accepted as ids too."""
    is_blank = value is None or (isinstance(value, str) and not value.strip())
    if what == "user_id" and is_blank:
        raise MissingUserError(_NO_USER)
    if type(value) is int or isinstance(value, UUID):
        value = str(value)
    return check_text(what, value, MAX_ID)


def check_team_ids(given: object) -> tuple[str, ...]:
    """Read one team id or several. Empty ids and repeats are dropped."""
    teams = given if isinstance(given, Iterable) and not isinstance(given, (str, bytes, Mapping)) else [given]
    checked = (check_id("team_id", team) for team in teams if team not in (None, ""))
    return tuple(dict.fromkeys(checked))


def check_kind(kind: object) -> Kind:
    return check_choice("kind", kind, KINDS)


@dataclass(frozen=True, repr=False)
class Scope:
    """Whose a memory is: a tenant's, a team's or a user's. A user's can be narrowed to one agent or thread."""

    tenant_id: str | None = None
    team_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    thread_id: str | None = None

    def __post_init__(self) -> None:
        for field, value in self.ids().items():
            object.__setattr__(self, field, check_id(field, value))
        needs_user = self.agent_id or self.thread_id or not (self.team_id or self.tenant_id)
        if needs_user and self.user_id is None:
            raise MissingUserError(_NO_USER)
        if self.user_id and self.team_id:
            raise UsageError("A memory belongs to a user or to a team, not to both.")

    def __repr__(self) -> str:
        return f"Scope({', '.join(f'{field}={value!r}' for field, value in self.ids().items())})"

    def ids(self) -> dict[str, str]:
        """The ids that are set, widest first."""
        return {field: value for field in _MARKERS if (value := getattr(self, field)) is not None}

    def _path(self, *fields: str) -> str:
        ids = self.ids()
        return ".".join(f"{_MARKERS[field]}.{ids[field].translate(_ESCAPES)}" for field in fields if field in ids)

    @cached_property
    def path(self) -> str:
        """The scope's namespace labels, joined by dots."""
        return self._path(*_MARKERS)

    @cached_property
    def space(self) -> str:
        """The first part of the path, which names the space that holds this scope."""
        return self._path("tenant_id", "team_id", "user_id")

    @cached_property
    def subscope(self) -> str:
        """The rest of the path, which names the agent and the thread. It is empty if the scope has neither."""
        return self._path("agent_id", "thread_id")

    @cached_property
    def visible_subscopes(self) -> frozenset[str]:
        """The subscopes whose memories are recalled in this scope: its own, and each wider one."""
        return frozenset({"", self._path("agent_id"), self._path("thread_id"), self.subscope})

    @cached_property
    def owner(self) -> Scope:
        """This scope without its agent and thread."""
        return replace(self, agent_id=None, thread_id=None) if self.subscope else self

    @cached_property
    def across_threads(self) -> Scope:
        """This scope without its thread."""
        return replace(self, thread_id=None) if self.thread_id else self

    def namespace(self, kind: Kind) -> tuple[str, ...]:
        """Where this scope's memories of one kind stand in the store."""
        return (*self.path.split("."), check_kind(kind))


@dataclass(frozen=True)
class Reach:
    """What one caller may read: their own scope, their teams' and their tenant's."""

    scope: Scope
    team_ids: tuple[str, ...] = ()
    timezone: str | None = None
    """The IANA name of the user's time zone, if the caller gave one."""

    @cached_property
    def spaces(self) -> tuple[str, ...]:
        """The paths of the spaces in reach. The caller's own comes first."""
        tenant_id = self.scope.tenant_id
        scopes = [self.scope, *(Scope(tenant_id, team_id) for team_id in self.team_ids)]
        if tenant_id:
            scopes.append(Scope(tenant_id))
        return tuple(dict.fromkeys(scope.space for scope in scopes))


class ParsedNamespace(NamedTuple):
    """What a store namespace means. One without a `kind` holds plain store items, which are never recalled."""

    space: str
    scope: Scope | None
    kind: Kind | None


@lru_cache(maxsize=4096)
def parse_namespace(namespace: str) -> ParsedNamespace:
    """Read a namespace whose labels are joined by dots. One that names no scope is a space of its own."""
    ids, rest = _leading_ids(namespace.split("."))
    try:
        scope = Scope(**ids)
    except UsageError:
        return ParsedNamespace(namespace, None, None)
    # "%75" decodes to "u", but only the spelling that `Scope.path` writes belongs to user "u".
    if not f"{namespace}.".startswith(f"{scope.path}."):
        return ParsedNamespace(namespace, None, None)
    if not rest and scope.user_id:  # LangMem's tools usually write to ("memories", user), with no kind.
        return ParsedNamespace(scope.space, scope, "factual")
    return ParsedNamespace(scope.space, scope, rest[0] if len(rest) == 1 and rest[0] in KINDS else None)


def _leading_ids(labels: list[str]) -> tuple[dict[str, str], list[str]]:
    """Take the marker-and-id pairs off the front of a namespace, and return them with the labels that are left."""
    ids: dict[str, str] = {}
    for field, marker in _MARKERS.items():
        if "team_id" in ids or (field in ("agent_id", "thread_id") and "user_id" not in ids):
            break
        if len(labels) > 1 and labels[0] == marker:
            ids[field] = unquote(labels[1])
            labels = labels[2:]
    return ids, labels
