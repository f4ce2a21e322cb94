"""Every use of another library's private name.

None of them has a public equivalent. Each raises `OperationError` if its name has moved, unless only speed is lost.
`tests/test_private_apis.py` exercises each, and `pyproject.toml` puts an upper bound on each package.
"""

import asyncio
import inspect
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from operator import attrgetter
from typing import Any, Protocol

from langgraph_memory.errors import OperationError


def moved(package: str, name: str) -> OperationError:
    """The error for a library that no longer keeps something where this release expects it."""
    return OperationError(
        f"This version of {package} no longer has {name}, which langgraph_memory needs. "
        f"Upgrade langgraph_memory, or install a version of {package} that it lists as supported."
    )


def _attribute(package: str, holder: object, path: str) -> Any:
    try:
        return attrgetter(path)(holder)
    except AttributeError as error:
        raise moved(package, path) from error


def messages_delta_reducer() -> Any:
    """The only reducer under which LangGraph gives strings and tuples in a `DeltaChannel` ids that last."""
    return _attribute("langgraph", import_module("langgraph.graph.message"), "_messages_delta_reducer")


def delta_snapshot_type() -> type:
    """The class in which a checkpoint holds the whole value of a `DeltaChannel`."""
    found: type = _attribute(
        "langgraph-checkpoint", import_module("langgraph.checkpoint.serde.types"), "_DeltaSnapshot"
    )
    return found


def graph_channels(configurable: Mapping[str, Any]) -> Mapping[str, Any]:
    """The channels of the graph that is running a node, given that node's `config["configurable"]`.

    LangGraph tells a node nothing about its channels, but they are bound into the function that it reads them with.
    """
    from langgraph.channels import BaseChannel

    for argument in getattr(configurable.get("__pregel_read"), "args", ()):
        if isinstance(argument, Mapping) and isinstance(next(iter(argument.values()), None), BaseChannel):
            return argument
    raise moved("langgraph", "the channels in __pregel_read")


def _langgraph_constant(name: str) -> Any:
    return _attribute("langgraph", import_module("langgraph._internal._constants"), name)


def is_resuming(configurable: Mapping[str, Any]) -> bool:
    """Whether a node is in the first step of a run that goes on from a checkpoint, with no input of its own."""
    return bool(configurable.get(_langgraph_constant("CONFIG_KEY_RESUMING")))


def versions_at_last_resume(checkpoint: Mapping[str, Any]) -> Any:
    """A value that each checkpoint shares with its parent, unless it is the first that a resumed run saved."""
    return checkpoint["versions_seen"].get(_langgraph_constant("INTERRUPT"))


def saves_only_at_exit(configurable: Mapping[str, Any]) -> bool:
    """Whether a node's run has `durability="exit"`."""
    return bool(configurable.get(_langgraph_constant("CONFIG_KEY_DURABILITY")) == "exit")


def is_written_by_command(task_id: str) -> bool:
    """Whether a checkpoint's pending write came from a `Command` that was given as input, and not from a node."""
    return bool(task_id == _langgraph_constant("NULL_TASK_ID"))


def is_resume_write(channel: str) -> bool:
    """Whether a pending write to this channel holds the value with which its task was resumed after `interrupt()`."""
    return bool(channel == _langgraph_constant("RESUME"))


class GraphRun(Protocol):
    """LangGraph's loop for one run of a graph. Nothing else tells a node or a checkpointer what the run was given."""

    input: Any
    config: Any
    checkpointer: Any
    nodes: Mapping[str, Any]
    channels: Mapping[str, Any]


def run_of_node(configurable: Mapping[str, Any]) -> GraphRun | None:
    """The run of the graph that a node belongs to, given the node's `config["configurable"]`. `None` outside a node."""
    call = configurable.get(_langgraph_constant("CONFIG_KEY_CALL"))
    if call is None:
        return None
    if inspect.isfunction(call):  # A node that has a timeout is given a wrapper.
        call = inspect.getclosurevars(call).nonlocals.get("call")
    schedule_task = _attribute("langgraph", call, "keywords").get("schedule_task")
    run: GraphRun = _attribute("langgraph", schedule_task, "__self__")
    return run


def callbacks_of_run(run: GraphRun) -> Any:
    """The callback manager that is told when this run ends. A node's config has only that of the node."""
    return _attribute("langgraph", run, "manager")


@cache
def _code_that_starts_runs() -> tuple[object, object]:
    loops = import_module("langgraph.pregel._loop")
    return (
        _attribute("langgraph", loops, "SyncPregelLoop.__enter__.__code__"),
        _attribute("langgraph", loops, "AsyncPregelLoop.__aenter__.__code__"),
    )


def starting_run() -> GraphRun | None:
    """The run that is loading its first checkpoint, if that is who called the checkpointer.

    A checkpointer's config does not lead to the run, so it is looked for on the call stack.
    """
    blocking, asynchronous = _code_that_starts_runs()
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code is blocking or frame.f_code is asynchronous:
            run: GraphRun = frame.f_locals["self"]
            return run
        frame = frame.f_back
    return None


def writes_of_command(command: object) -> list[tuple[str, Any]]:
    """The channels and values that a `Command` writes when it is a run's input."""
    map_command = _attribute("langgraph", import_module("langgraph.pregel._io"), "map_command")
    return [(channel, value) for _, channel, value in map_command(command)]


def server_loop() -> asyncio.AbstractEventLoop | None:
    """The main event loop of the LangGraph server that is running in this process, if one is."""
    if "langgraph_api.server" not in sys.modules:
        return None
    loop: asyncio.AbstractEventLoop | None = _attribute(
        "langgraph-api", sys.modules.get("langgraph_api.asyncio"), "_MAIN_LOOP"
    )
    return loop if loop and loop.is_running() else None


def let_server_read_histories(checkpointer_class: type) -> None:
    """Have a LangGraph server in this process ask checkpointers of this class for a delta channel's history.

    The server wraps the checkpointer in an adapter that does not pass that call on. It inherits the default, which
    loads every checkpoint since the last snapshot, one by one, twice in each turn. That is slow but right, so a
    server whose adapter has moved is left as it is.
    """
    adapter = getattr(sys.modules.get("langgraph_api._checkpointer._adapter"), "_CustomCheckpointerAdapter", None)
    if adapter is None or "aget_delta_channel_history" in vars(adapter):
        return
    inherited = adapter.aget_delta_channel_history

    async def pass_on(self: object, **arguments: Any) -> Any:
        inner: Any = vars(self).get("_inner")
        is_ours = issubclass(type(inner), checkpointer_class)
        return await (inner.aget_delta_channel_history(**arguments) if is_ours else inherited(self, **arguments))

    adapter.aget_delta_channel_history = pass_on


def user_of_server_request() -> Any:
    """Who sent the request that a LangGraph server is handling. `None` outside a server or without authentication."""
    if "langgraph_api.utils" not in sys.modules and "langgraph_api.server" not in sys.modules:
        return None
    authentication = _attribute("langgraph-api", sys.modules.get("langgraph_api.utils"), "get_auth_ctx")()
    return authentication and authentication.user


def set_chroma_timeout(client: object, seconds: float) -> None:
    """Bound every call of a Chroma HTTP client. Chroma has no setting for this."""
    _attribute("chromadb", client, "_server._session").timeout = seconds


def close_chroma_connections(client: object) -> None:
    """Close the sockets of a Chroma HTTP client. The client's own `close` leaves them open."""
    for session in ("_server._session", "_admin_client._server._session"):
        _attribute("chromadb", client, session).close()


def run_before_threads_are_joined(hook: Callable[[], None]) -> None:
    """Run `hook` at exit, while threads can still be started. `atexit` hooks run too late for that.

    Raises `RuntimeError` if the interpreter is already shutting down.
    """
    _attribute("Python", threading, "_register_atexit")(hook)
