"""Who is calling: reads the user from a run's config, and keeps nodes and checkpointer out of others' threads."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime, get_runtime

from langgraph_memory.errors import MissingUserError, UsageError
from langgraph_memory.forgetting.erasure import Eraser
from langgraph_memory.forgetting.savers import Saver, SeenSavers
from langgraph_memory.graph import history
from langgraph_memory.graph.checkpointer import Checkpointer, Guard
from langgraph_memory.graph.claims import ThreadClaims, is_erased_turn
from langgraph_memory.graph.guarded import GuardedSaver
from langgraph_memory.graph.late_writes import LateWrites
from langgraph_memory.scopes import Reach, Scope, check_id, check_team_ids
from langgraph_memory.storage.checkpoints import CheckpointDatabase
from langgraph_memory.storage.threads import SERVER, Thread, Threads, erased_during_turn, saver_name
from langgraph_memory.support import private_apis
from langgraph_memory.support.private_apis import GraphRun
from langgraph_memory.support.zones import check_timezone

logger = logging.getLogger(__name__)

_WATCHED_RUNS = 20_000


def context_for(config: RunnableConfig) -> Context:
    """A context in which LangGraph's `get_runtime()` and stream writer find this config.

    LangGraph sets one up for a node, but not for the checkpointer, nor for async code on Python 3.10.
    """
    context = Context()
    context.run(var_child_runnable_config.set, config)
    return context


def runtime_of(config: RunnableConfig) -> Runtime[Any] | None:
    """The runtime of the graph run that a config belongs to, or `None` for a call from outside any run."""
    configurable = config.get("configurable")
    if not configurable:
        return None
    runtime: Runtime[Any] | None = context_for(config).run(lambda: get_runtime())
    if runtime is None and any(isinstance(value, Runtime) for value in configurable.values()):
        # Going on would ignore the run's context, and could store the turn under another user.
        raise private_apis.moved("langgraph", "a run's Runtime where get_runtime() looks for it")
    return runtime


def identify(config: RunnableConfig, runtime: Runtime[Any] | None) -> Reach | None:
    """What the caller may reach, or `None` if the run names no user.

    An authenticated account decides the user, the tenant and the teams. Without one, and for a Studio user, each id
    comes from the run's context, or else from `configurable`.
    """
    configurable = config.get("configurable") or {}
    claims = (runtime.context if runtime else None, configurable)
    if "langgraph_auth_user" in configurable:
        account = configurable["langgraph_auth_user"]
    else:  # The server's routes for a thread's state leave the account out of the config.
        account = private_apis.user_of_server_request()
        if runtime is None and _is_studio_user(account):
            return None  # The developer is viewing or editing a thread, and `user_id` is only their display name.

    user_id = _first("identity", account)
    if user_id is None:
        user_id = _first("langgraph_auth_user_id", configurable)
    if user_id is not None and not _is_studio_user(account):
        sources = [account]
    else:
        user_id = _first("user_id", *claims)
        if user_id is None:
            return None
        # A source that names another user does not lend this user its tenant or teams.
        sources = [source for source in claims if str(_first("user_id", source, *claims)) == str(user_id)]

    ids = {
        "tenant_id": _tenant_id(sources, configurable),
        "user_id": user_id,
        "agent_id": _first("agent_id", *claims),
        "thread_id": _first("thread_id", configurable),
    }
    as_text = {
        name: value if isinstance(value, (str, NoneType)) else check_id(name, value) for name, value in ids.items()
    }
    team_ids = _first("team_ids", *sources)
    return _reach(() if team_ids is None else check_team_ids(team_ids), **as_text)


class Switches(NamedTuple):
    """Whether memories are shown, and whether messages are stored."""

    recall: bool = True
    remember: bool = True


ALL_ON = Switches()


def switches_of(config: RunnableConfig, runtime: Runtime[Any] | None) -> Switches:
    """A run's `recall` and `remember`. Each is off if either its context or its `configurable` says so."""
    sources = (runtime.context if runtime else None, config.get("configurable"))

    def is_on(name: str) -> bool:
        values = [each.get(name) if isinstance(each, Mapping) else getattr(each, name, None) for each in sources]
        if not all(value is None or isinstance(value, bool) for value in values):
            raise UsageError(f"A run's {name!r} must be True or False.")
        return False not in values

    return Switches(is_on("recall"), is_on("remember"))


def with_timezone(reach: Reach, config: RunnableConfig, runtime: Runtime[Any] | None) -> Reach:
    """The reach with the `timezone` of the run's context, or else of its `configurable`, if either names one."""
    given = _first("timezone", runtime.context if runtime else None, config.get("configurable"))
    return reach if given is None else replace(reach, timezone=check_timezone(given))


def outermost(run: GraphRun) -> GraphRun:
    """The run that the app started on this thread. It differs from `run` if that is a subgraph's."""
    parent = private_apis.run_of_node(run.config["configurable"])
    if parent is None or _thread_id(parent.config) != _thread_id(run.config):
        return run
    return outermost(parent)


def _is_resumed(run: GraphRun) -> bool:
    """Whether an outermost run goes on from a checkpoint, and brings no new input."""
    return run.checkpointer is not None and not history.is_new_input(run.input)


def _owners_reach(thread: Thread, config: RunnableConfig, runtime: Runtime[Any] | None) -> Reach:
    """The reach of a resumed run that names no user. It may name its own agent, but not another tenant."""
    reach = thread.last_reach
    claims = (runtime.context if runtime else None, config["configurable"])
    tenant_id = _first("tenant_id", *claims)
    if tenant_id is not None and str(tenant_id) != reach.scope.tenant_id:
        raise _missing_user()
    agent_id = _first("agent_id", *claims)
    return reach if agent_id is None else Reach(replace(reach.scope, agent_id=agent_id), reach.team_ids)


def _missing_user() -> MissingUserError:
    return MissingUserError(
        "Memory needs a user id, and there is no shared default. "
        "Pass {'configurable': {'user_id': 'u1', 'thread_id': 't1'}} as the config, or context={'user_id': 'u1'}. "
        "Only a run that resumes a user's thread, with no new input, may leave it out. "
        "In Studio, fill in user_id in the assistant's settings."
    )


@lru_cache(maxsize=1024)
def _reach(team_ids: tuple[str, ...], **ids: str | None) -> Reach:
    """The same object for the same ids, so that a scope checks them and works its paths out only once."""
    return Reach(Scope(**ids), team_ids)


def _field(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, (dict, Mapping)) else getattr(source, name, None)


def _first(name: str, *sources: Any) -> Any:
    """The first value of this key or attribute that is neither `None` nor blank."""
    for source in sources:
        value = None if source is None else _field(source, name)
        if value is not None and not (isinstance(value, str) and not value.strip()):
            return value
    return None


def _tenant_id(sources: list[Any], configurable: Mapping[str, Any]) -> Any:
    """The tenant, which is returned even if it is blank, so that `Scope` refuses it.

    A blank from a failed look-up would put several tenants' users together. Only in a run's context is a blank an
    unfilled form field, and a server copies that context into `configurable`.
    """
    tenant_id = _first("tenant_id", *sources)
    if tenant_id is not None or not sources:
        return tenant_id
    last = sources[-1]
    is_account = last is configurable.get("langgraph_auth_user")
    is_apps_own_config = last is configurable and "langgraph_auth_user_id" not in configurable
    return _field(last, "tenant_id") if is_account or is_apps_own_config else None


def _is_studio_user(account: Any) -> bool:
    if account is None:
        return False
    from langgraph_sdk.auth import is_studio_user

    return is_studio_user(account) or _first("kind", account) == "StudioUser"  # The server may wrap it in a proxy.


def _thread_id(config: RunnableConfig) -> str | None:
    thread_id = _first("thread_id", config.get("configurable"))
    return None if thread_id is None else str(thread_id)


def _is_servers_run(runtime: Runtime[Any] | None) -> bool:
    """An app's own run has `server_info` too, if its config names an assistant or an account."""
    return bool(runtime and runtime.server_info and private_apis.server_loop())


def _keeper_name(apps_saver: Saver | None, runtime: Runtime[Any] | None) -> str | None:
    """The name of who keeps a run's transcript, unless that is only the store's own checkpointer."""
    if _is_servers_run(runtime):
        return SERVER
    return None if apps_saver is None else saver_name(apps_saver)


def _guard_of(config: RunnableConfig) -> Guard | None:
    saver = config["configurable"].get(CONFIG_KEY_CHECKPOINTER)
    return saver.guard if isinstance(saver, (Checkpointer, GuardedSaver)) else None


class ThreadEntrance:
    """Lets a memory node into a thread, on whichever checkpointer, and notes that checkpointer for erasure.

    `own_location` is that of the store's own checkpoints. All but the owner's ordinary turn goes to `ThreadClaims`.
    """

    def __init__(self, threads: Threads, own_location: object, seen_savers: SeenSavers, eraser: Eraser) -> None:
        self._threads = threads
        self._claims = ThreadClaims(threads)
        self._late_writes = LateWrites(threads, eraser.delete_written_back)
        self._own_location = own_location
        self._seen_savers = seen_savers
        self._warned_of: set[str] = set()
        self._continues_owners_input: WeakKeyDictionary[GraphRun, bool] = WeakKeyDictionary()

    def reach_of(self, config: RunnableConfig, runtime: Runtime[Any] | None) -> Reach:
        """The reach of the user whom a run names, or else of the owner of the thread that it resumes."""
        reach = identify(config, runtime) or self._resumed_reach(config, runtime)
        if reach is None:
            raise _missing_user()
        return reach

    def _resumed_reach(self, config: RunnableConfig, runtime: Runtime[Any] | None) -> Reach | None:
        thread_id = _thread_id(config)
        run = private_apis.run_of_node(config.get("configurable") or {})
        if thread_id is None or run is None:
            return None
        run = outermost(run)
        if _thread_id(run.config) != thread_id or not _is_resumed(run):
            return None
        thread = self._threads.find(thread_id)
        if thread is None or not thread.has_owner:
            return None
        reach = _owners_reach(thread, config, runtime)
        if self._is_own(run.checkpointer):  # It has saved nobody else's input.
            return reach
        if run not in self._continues_owners_input:
            refused_ids = thread.state.refused_ids
            self._continues_owners_input[run] = history.may_continue_own_input(run, reach.scope, refused_ids)
        return reach if self._continues_owners_input[run] else None

    def identify(
        self, config: RunnableConfig, runtime: Runtime[Any] | None, get_messages: Callable[[], Sequence[BaseMessage]]
    ) -> Reach:
        """Like `reach_of`, but what a refused run has brought is kept from whoever uses the thread next."""
        try:
            return self.reach_of(config, runtime)
        except UsageError:
            thread_id = _thread_id(config)
            if thread_id and runtime:
                with suppress(UsageError):  # The state has no messages either.
                    self._claims.refuse(thread_id, get_messages(), config)
            raise

    def enter(
        self, scope: Scope, messages: Sequence[BaseMessage], config: RunnableConfig, runtime: Runtime[Any] | None
    ) -> Thread | None:
        """The run's thread, if it has one. A new thread becomes the caller's, and another user's is refused."""
        if scope.thread_id is None:
            return None
        apps_saver = None if _is_servers_run(runtime) else self._note_saver(config)
        saver = _keeper_name(apps_saver, runtime)
        thread = self._threads.find(scope.thread_id)
        run = private_apis.run_of_node(config["configurable"])
        if run and apps_saver is not None:
            # If this turn is erased already, no erasure counts as known, so that what the run saves is deleted too.
            erased_at = None if thread is None or is_erased_turn(thread, messages) else thread.state.erased_at
            self._late_writes.watch(outermost(run), apps_saver, scope.thread_id, erased_at)
        if thread and thread.state.erased_at and (guard := _guard_of(config)):
            guard.confirm(config)  # With `durability="exit"`, no write has yet shown that the transcript is erased.
        if thread is None or thread.space != scope.space or thread.state.erased_at or thread.state.refused_ids:
            thread = self._claims.enter(scope, saver, messages, config)
        else:
            thread = self._threads.record_use(thread, scope, saver)
        return self._record_run(thread, run) if run else thread

    def _record_run(self, thread: Thread, run: GraphRun) -> Thread:
        """Keep the ids for a resumed run. They are the outermost graph's, because a subgraph may name its own agent."""
        outer_config = outermost(run).config
        named = identify(outer_config, runtime_of(outer_config))
        if named is None or named.scope.space != thread.space:
            return thread
        return self._threads.record_run(thread, named)

    def _is_own(self, saver: object) -> bool:
        return isinstance(saver, Checkpointer) and saver.location == self._own_location

    def _note_saver(self, config: RunnableConfig) -> Saver | None:
        """Return the app's checkpointer that keeps the run's transcript, if any, and let erasure find it."""
        saver = config["configurable"].get(CONFIG_KEY_CHECKPOINTER)
        if self._is_own(saver) or not isinstance(saver, BaseCheckpointSaver):
            return None
        if isinstance(saver, GuardedSaver):
            saver = saver.saver
        elif saver_name(saver) not in self._warned_of:
            self._warned_of.add(saver_name(saver))
            logger.warning(
                "%s shows a thread to any user who names its id, because LangGraph reads it before any node runs. "
                "Pass checkpointer=memory.guard(saver) to refuse other users.",
                saver_name(saver),
            )
        self._seen_savers[id(saver)] = saver
        return saver


class ThreadGuard:
    """Lets a checkpointer read or write a thread only for the user who began it, and never write back an erased one.

    `checkpoints` is the store's own database, or an app's checkpointer.
    `lifetime` is held so that the store stays open for as long as the checkpointer is in use.
    """

    def __init__(
        self, threads: Threads, checkpoints: CheckpointDatabase | Saver, eraser: Eraser, lifetime: object
    ) -> None:
        self._threads = threads
        self._checkpoints = checkpoints
        self._apps_saver = None if isinstance(checkpoints, CheckpointDatabase) else checkpoints
        self._claims = ThreadClaims(threads)
        self._eraser = eraser
        self._lifetime = lifetime
        self._erased_at_when_loaded: LRUCache[tuple[str, object], int | None] = LRUCache(_WATCHED_RUNS)
        """For each run, by its thread and its `Runtime.control`, the thread's `erased_at` when the run loaded it."""
        self._is_resumed: LRUCache[tuple[str, object], bool] = LRUCache(_WATCHED_RUNS)
        """For each run that names no user, by the same key, whether it has no new input."""
        self._lock = threading.Lock()

    def begin(self, config: RunnableConfig, run: GraphRun) -> None:
        """Start watching a run. If it names no user, note whether it is resumed: its later calls do not show that."""
        thread_id = _thread_id(config)
        runtime = runtime_of(config)
        if thread_id is None or runtime is None:
            return
        is_anonymous = identify(config, runtime) is None
        with self._lock:
            if not config["configurable"].get("checkpoint_ns"):  # An app may give several runs the same control.
                self._erased_at_when_loaded.pop((thread_id, runtime.control), None)
            if is_anonymous:
                self._is_resumed[thread_id, runtime.control] = _is_resumed(outermost(run))

    def check(self, config: RunnableConfig, writing: bool) -> Runtime[Any] | None:
        """Raise unless the call may go on, and return the runtime of a run that has no user.

        A call with no user and outside a run is the developer's own, and may go on.
        """
        thread_id = _thread_id(config)
        if thread_id is None:
            return None
        runtime = runtime_of(config)
        is_subgraph = bool(config["configurable"].get("checkpoint_ns"))
        reach = identify(config, runtime)
        if reach:
            thread = self._own_thread(reach.scope, runtime, writing=writing)
            if thread and runtime and writing and not is_subgraph:  # The run may pause before any memory node.
                self._threads.record_run(thread, reach)
        else:
            thread = self._threads.find(thread_id)
            if thread and thread.has_owner and runtime:
                with self._lock:
                    if not self._is_resumed.get((thread_id, runtime.control)):
                        raise _missing_user()
                reach = _owners_reach(thread, config, runtime)
                thread = self._own_thread(reach.scope, runtime, writing=writing)

        if runtime and writing and self._was_erased_since_loading(thread, runtime):
            raise erased_during_turn(thread_id)  # The run still holds the old transcript.
        if runtime and not writing and not is_subgraph:
            erased_at = thread.state.erased_at if thread else None
            with self._lock:
                self._erased_at_when_loaded.setdefault((thread_id, runtime.control), erased_at)
        if thread and thread.erased:
            self._eraser.delete_transcripts()
        return None if reach else runtime

    def confirm(self, config: RunnableConfig) -> None:
        """Take a write back, and raise, if an erasure has overtaken it. Any later erasure finds what was written."""
        thread_id = _thread_id(config)
        runtime = runtime_of(config)
        if thread_id and runtime and self._was_erased_since_loading(self._threads.find(thread_id), runtime):
            self._eraser.delete_written_back(thread_id, self._apps_saver)
            raise erased_during_turn(thread_id)

    def _was_erased_since_loading(self, thread: Thread | None, runtime: Runtime[Any]) -> bool:
        erased_at = thread.state.erased_at if thread else None
        if thread is None or erased_at is None:
            return False
        with self._lock:
            return self._erased_at_when_loaded.get((thread.id, runtime.control), erased_at) != erased_at

    def _own_thread(self, scope: Scope, runtime: Runtime[Any] | None, *, writing: bool) -> Thread | None:
        saver = _keeper_name(self._apps_saver, runtime)
        thread = self._threads.find_own(scope)
        if thread is not None:
            return self._threads.record_use(thread, scope, saver) if writing else thread
        self._claims.enter_unowned(scope, self._read_history(str(scope.thread_id)), writing=writing)
        return self._threads.claim(scope, saver) if writing else None

    def _read_history(self, thread_id: str) -> history.History:
        if not isinstance(self._checkpoints, CheckpointDatabase):
            return history.read_all(self._checkpoints, thread_id)
        with self._checkpoints.saver(JsonPlusSerializer()) as unguarded:
            return history.read_all(unguarded, thread_id)

    def notes(self, config: RunnableConfig) -> dict[str, Any]:
        """LangGraph copies `configurable` into a checkpoint's metadata, but not the context."""
        runtime = runtime_of(config)
        return {"remember": False} if runtime and _first("remember", runtime.context) is False else {}

    def copy(self, source: str, target: str) -> None:
        self._threads.claim_copy(source, target)
