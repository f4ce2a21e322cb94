"""The options that commands share: which store, and whose memories.

Each decorator adds its options to a command, and passes their values to it as one `Target`:

    @click.command("list")
    @owner_options
    @json_option
    def list_command(target: Target, as_json: bool) -> None:
        with target.open_handle() as handle: ...
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from langgraph_memory.cli.output import remark
from langgraph_memory.errors import MissingUserError, UsageError

if TYPE_CHECKING:
    from langgraph_memory.handle import Handle
    from langgraph_memory.memory import Memory
    from langgraph_memory.scopes import Scope

Command = Callable[..., None]

KINDS = click.Choice(["factual", "episodic", "semantic"])

_USER_VARIABLE = "LANGGRAPH_MEMORY_USER"


@dataclass(frozen=True)
class Target:
    """The store and the scope that a command's options name. It opens that store, and the handle of that scope."""

    path: str | None
    user: str | None = None
    teams: tuple[str, ...] = ()
    tenant: str | None = None
    agent: str | None = None
    user_from_environment: bool = False
    zone: str | None = field(default=None, compare=False)
    """The value of `--timezone`. It takes no part in comparisons, which ask whose memories are meant."""

    def __post_init__(self) -> None:
        if self.zone is not None:
            from langgraph_memory.support.zones import check_timezone

            check_timezone(self.zone)

    def refuse_default_user(self) -> None:
        """A command that deletes calls this, so that what it deletes never depends on the environment."""
        if self.user_from_environment:
            raise UsageError(f"This command does not take its user from {_USER_VARIABLE}. Pass --user ID, or unset it.")

    def scope(self) -> Scope:
        """Return the user's scope, else the team's, else the tenant's. Naming nobody is an error."""
        from langgraph_memory.scopes import Scope

        if self.user is not None or self.agent is not None or not (self.teams or self.tenant):
            return self.user_scope()
        if len(self.teams) > 1:
            raise UsageError("Name one --team, or a --user who is in them all.")
        return Scope(tenant_id=self.tenant, team_id=self.teams[0] if self.teams else None)

    def user_scope(self) -> Scope:
        """Return the user's scope, or raise `MissingUserError` if no user is named."""
        from langgraph_memory.scopes import Scope

        if not (self.user or "").strip():
            raise MissingUserError(
                f"Whose memories? Pass --user ID or set {_USER_VARIABLE}. There is no shared default."
            )
        return Scope(tenant_id=self.tenant, user_id=self.user, agent_id=self.agent)

    def scope_if_named(self) -> Scope | None:
        """Return the scope, or `None`, which stands for the whole store, if the options name nobody."""
        names_nobody = self == Target(self.path)
        return None if names_nobody else self.scope()

    def as_options(self) -> list[str]:
        """Return the words that name this store and scope to another command, from whichever folder it is run."""
        path = None if self.path is None else str(Path(self.path).expanduser().absolute())
        options = [("--path", path), ("--user", self.user), ("--tenant", self.tenant), ("--agent", self.agent)]
        options += [("--team", team) for team in self.teams]
        words = []
        for option, value in options:
            if value is not None:
                words += [option, value]
        return words

    def handle(self, memory: Memory) -> Handle:
        scope = self.scope()
        if scope.user_id:
            return memory.for_user(
                scope.user_id, tenant_id=self.tenant, team_ids=self.teams, agent_id=self.agent, timezone=self.zone
            )
        if scope.team_id:
            return memory.for_team(scope.team_id, tenant_id=self.tenant)
        return memory.for_tenant(str(self.tenant))

    def has_store(self) -> bool:
        from langgraph_memory.settings import load_settings
        from langgraph_memory.storage.folder import LEDGER_FILE

        settings = load_settings(path=self.path)
        return bool(settings.postgres_url) or (settings.path.expanduser() / LEDGER_FILE).exists()

    def open(
        self,
        *,
        create: bool = False,
        background: bool | None = False,
        consolidate: bool | None = False,
        **settings: Any,
    ) -> Memory:
        """Open the store, which must exist unless `create` is set. `None` leaves a setting to its variable or default.

        Consolidation is off unless asked for. Otherwise, an API key that happens to be set in this shell would send
        the messages that an app queued to a model that the app did not choose.
        """
        from langgraph_memory.memory import Memory
        from langgraph_memory.settings import load_settings

        folder = load_settings(path=self.path, **settings).path.expanduser().absolute()
        if not (create or self.has_store()):
            raise UsageError(
                f"There is no store at {folder}. Check --path; `add`, `chat` or `import` starts a new one."
            )
        return Memory(self.path, background=background, consolidate=consolidate, timezone=self.zone, **settings)

    @contextmanager
    def open_handle(self, *, create: bool = False, background: bool | None = False) -> Iterator[Handle]:
        self.scope()  # This refuses a missing user before a store is created.
        with self.open(create=create, background=background) as memory:
            yield self.handle(memory)


def _with_target(
    command: Command, make_target: Callable[..., Target], *options: Callable[[Command], Command]
) -> Command:
    """Add `--path` and `options` to a command, which then gets the `Target` that `make_target` builds from them."""

    @wraps(command)
    def run(**values: Any) -> None:
        target_values = {each.name: values.pop(each.name) for each in fields(Target) if each.name in values}
        command(make_target(**target_values), **values)

    wrapped: Command = run
    for option in reversed((_path, *options)):  # Click lists first the option that was added last.
        wrapped = option(wrapped)
    return wrapped


_path = click.option(
    "--path", metavar="FOLDER", help="The store. Default: $LANGGRAPH_MEMORY_PATH, else your data folder."
)
_user = click.option("--user", metavar="ID", help=f"Whose memories. Default: ${_USER_VARIABLE}.")
_tenant = click.option("--tenant", metavar="ID", help="The user's or team's tenant. Alone: the tenant itself.")
_agent = click.option("--agent", metavar="ID", help="One agent's part of the user's memories.")

timezone_option = click.option(
    "--timezone", "zone", metavar="ZONE", help="The user's time zone, such as Asia/Tokyo. Default: their last known."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def json_object(text: str) -> dict[str, Any]:
    """Parse the value of an option that takes a JSON object."""
    value = json.loads(text)
    if not isinstance(value, dict):
        raise ValueError("""it must be a JSON object, such as '{"project": "atlas"}'.""")
    return value


def member_options(command: Command) -> Command:
    """Add the options of a command whose reach is a user and the teams that the user is in."""

    def make_target(user: str | None, **rest: Any) -> Target:
        return Target(user=os.environ.get(_USER_VARIABLE) if user is None else user, **rest)

    teams = click.option("--team", "teams", metavar="ID", multiple=True, help="A team that the user is in. Repeatable.")
    return _with_target(command, make_target, _user, teams, _tenant, _agent, timezone_option)


def owner_options(command: Command) -> Command:
    """Add the options of a command that acts on exactly one user, team or tenant."""

    def make_target(user: str | None, teams: tuple[str, ...], **rest: Any) -> Target:
        if len(teams) + (user is not None) > 1:
            raise UsageError("This command acts on one owner's memories. Pass either --user or one --team.")
        default_user = os.environ.get(_USER_VARIABLE)
        if teams or user is not None or default_user is None:
            return Target(user=user, teams=teams, **rest)
        if rest["tenant"] is not None and rest["agent"] is None:
            raise UsageError(
                f"--tenant alone means the tenant itself, but {_USER_VARIABLE} is set. "
                "Pass --user ID for one of its users, or unset the variable."
            )
        return Target(user=default_user, user_from_environment=True, **rest)

    team = click.option("--team", "teams", metavar="ID", multiple=True, help="A team's memories, instead of a user's.")
    return _with_target(command, make_target, _user, team, _tenant, _agent)


def store_options(command: Command) -> Command:
    """Add the options of a command on the whole store. It accepts `--user`, as every command does."""

    def make_target(path: str | None, user: str | None) -> Target:
        if user is not None:
            remark("This command covers the whole store, whatever --user says.")
        return Target(path)

    return _with_target(
        command, make_target, click.option("--user", metavar="ID", help="Ignored: this covers all users.")
    )
