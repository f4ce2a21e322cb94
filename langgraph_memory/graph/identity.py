"""Finds whose run this is, from nothing but its config."""

import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from langchain_core.runnables import RunnableConfig

from langgraph_memory.errors import MissingUserError
from langgraph_memory.scopes import Reach, Scope, check_id

RUNTIME = "__pregel_runtime"  # get_runtime() works only inside a node, and the checkpointer is called outside


def identify(config: RunnableConfig) -> Reach | None:
    """What the caller may reach, or `None` if the run names no user.

    An authenticated user decides user, tenant and teams. Otherwise, and for a Studio user,
    each id comes from the run's context, else from `configurable`.
    """
    configurable = config.get("configurable") or {}
    context = _read("context", configurable.get(RUNTIME))
    claims = (context, configurable)
    account = configurable.get("langgraph_auth_user")
    if "langgraph_auth_user" not in configurable:
        account = _account_of_request()
        if _is_studio_user(account) and RUNTIME not in configurable:
            return None  # the developer is viewing or editing a thread; its user_id here is only a display name
    user_id = _read("identity", account)
    if user_id is None:
        user_id = _read("langgraph_auth_user_id", configurable)

    sources: tuple[Any, ...] = (account,)
    if user_id is None or _is_studio_user(account):
        user_id = _read("user_id", *claims)
        if user_id is None:
            return None
        # A source that names another user does not lend this one its tenant or teams.
        sources = tuple(
            source for source in claims if str(_read("user_id", source, claims[0], claims[1])) == str(user_id)
        )

    ids = {
        "tenant_id": _tenant(sources, configurable),
        "user_id": user_id,
        "agent_id": _read("agent_id", *claims),
        "thread_id": _read("thread_id", configurable),
    }
    checked = {name: check_id(name, value) for name, value in ids.items() if value is not None}
    return _reach(_teams(_read("team_ids", *sources)), **checked)


@lru_cache(maxsize=1024)  # a turn asks a dozen times, and a scope works its paths out once
def _reach(teams: tuple[str, ...], **ids: str) -> Reach:
    return Reach(Scope(**ids), teams)


def require_identity(config: RunnableConfig) -> Reach:
    """Like `identify`, but a run without a user is an error."""
    if (reach := identify(config)) is None:
        raise MissingUserError(
            "Memory needs a user id, and there is no shared default. "
            "Pass {'configurable': {'user_id': 'u1', 'thread_id': 't1'}} as the config, or context={'user_id': 'u1'}, "
            "also when you resume a run. In Studio, fill in user_id in the assistant's settings."
        )
    return reach


def _read(name: str, *sources: Any) -> Any:
    """The first value of this key or attribute that is neither `None` nor blank."""
    for source in sources:
        if source is None:
            continue
        value = source.get(name) if isinstance(source, (dict, Mapping)) else getattr(source, name, None)
        if value is not None and not (isinstance(value, str) and not value.strip()):
            return value
    return None


def _tenant(sources: tuple[Any, ...], configurable: Mapping[str, Any]) -> Any:
    """A blank tenant from a failed look-up would put several tenants' users together, so it is passed on to be refused.

    Only in a run's context, which a server also copies into `configurable`, is a blank an unfilled field.
    """
    tenant = _read("tenant_id", *sources)
    if tenant is None and sources:
        last, served = sources[-1], "langgraph_auth_user_id" in configurable
        if last is configurable.get("langgraph_auth_user") or (last is configurable and not served):
            return last.get("tenant_id") if isinstance(last, Mapping) else getattr(last, "tenant_id", None)
    return tenant


def _account_of_request() -> Any:
    """Who sent the request being served. The server's routes for a thread's state leave that out of the config."""
    server = sys.modules.get("langgraph_api.utils")
    return _read("user", server.get_auth_ctx()) if server else None


def _is_studio_user(account: Any) -> bool:
    if account is None:
        return False

    from langgraph_sdk.auth import is_studio_user

    return is_studio_user(account) or _read("kind", account) == "StudioUser"  # the server may wrap it in a proxy


def _teams(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    teams = given if isinstance(given, Iterable) and not isinstance(given, (str, bytes, Mapping)) else [given]
    return tuple(dict.fromkeys(check_id("team_id", team) for team in teams if team not in (None, "")))
