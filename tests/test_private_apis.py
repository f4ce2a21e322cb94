"""Each private name of another library that we use still works, and raises a clear error once it has moved."""

import os
import subprocess
import sys
from typing import Annotated, TypedDict

import httpx
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from langgraph_memory.errors import OperationError
from langgraph_memory.storage.chroma import ChromaServer
from langgraph_memory.support import private_apis
from tests.support.trust import connected

THREAD = {"configurable": {"thread_id": "t"}}
SERVER_SETTINGS = {"REDIS_URI": "unused", "DATABASE_URI": ":memory:", "LANGGRAPH_RUNTIME_EDITION": "inmem"}


def graph_with_delta_messages(node=lambda state: None, snapshot_frequency=100):
    channel = DeltaChannel(private_apis.messages_delta_reducer(), snapshot_frequency=snapshot_frequency)

    class State(TypedDict):
        messages: Annotated[list, channel]

    builder = StateGraph(State).add_node("node", node).add_edge(START, "node")
    return builder.compile(checkpointer=InMemorySaver())


def run_python(script, **options):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, **options).stdout


def test_messages_delta_reducer():
    """A message that is given as a tuple has the same id each time it is read."""
    graph = graph_with_delta_messages()
    (message,) = graph.invoke({"messages": [("user", "hi")]}, THREAD)["messages"]
    assert message.id and graph.get_state(THREAD).values["messages"] == [message]


def test_delta_snapshot_type():
    """It is the type in which a checkpoint holds a delta channel's snapshot."""
    graph = graph_with_delta_messages(snapshot_frequency=1)
    graph.invoke({"messages": [HumanMessage("hi")]}, THREAD)
    values = [saved.checkpoint["channel_values"].get("messages") for saved in graph.checkpointer.list(THREAD)]
    assert any(isinstance(value, private_apis.delta_snapshot_type()) for value in values)


def test_graph_channels():
    """A node finds the channels of its graph."""
    channels = {}

    def node(state, config):
        channels.update(private_apis.graph_channels(config["configurable"]))

    graph_with_delta_messages(node).invoke({"messages": [HumanMessage("hi")]}, THREAD)
    assert isinstance(channels["messages"], DeltaChannel)


def test_callbacks_of_run():
    """A handler that a node adds to them is told when the graph ends."""
    ends = []

    class Handler(BaseCallbackHandler):
        def on_chain_end(self, outputs, *, parent_run_id, **_):
            ends.append(parent_run_id)

    def node(state, config):
        manager = private_apis.callbacks_of_run(private_apis.run_of_node(config["configurable"]))
        manager.handlers = [*manager.handlers, Handler()]

    graph_with_delta_messages(node).invoke({"messages": [HumanMessage("hi")]}, THREAD)
    assert ends == [None]


def test_the_run_is_found():
    """The checkpointer finds it while it starts, and a node finds the same one."""
    runs = []

    class Saver(InMemorySaver):
        def get_tuple(self, config):
            runs.append(private_apis.starting_run())
            return super().get_tuple(config)

    graph = graph_with_delta_messages(lambda _, config: runs.append(private_apis.run_of_node(config["configurable"])))
    graph.checkpointer = Saver()
    graph.invoke({"messages": ["hi"]}, THREAD)
    assert runs[0] is runs[1] and runs[0].input == {"messages": ["hi"]}
    assert private_apis.starting_run() is None and private_apis.run_of_node({}) is None


@pytest.mark.slow
def test_user_of_server_request():
    """It is the authenticated user during a server's request, and `None` otherwise. It raises if the name moves."""
    if sys.version_info < (3, 11):
        pytest.skip("LangGraph's server needs Python 3.11")
    # The server's package configures logging when it is imported, so this runs in a process of its own. An empty
    # module stands in for the running server.
    script = """
import sys, types
from langgraph_api import utils
from starlette.authentication import AuthCredentials, SimpleUser
from langgraph_memory.errors import OperationError
from langgraph_memory.support.private_apis import user_of_server_request

assert user_of_server_request() is None
sys.modules["langgraph_api.server"] = types.ModuleType("langgraph_api.server")
assert user_of_server_request() is None
utils.set_auth_ctx(SimpleUser("ann"), AuthCredentials())
assert user_of_server_request().display_name == "ann"
del utils.get_auth_ctx
try:
    user_of_server_request()
except OperationError as error:
    print(error)
"""
    assert "no longer has get_auth_ctx" in run_python(script, env=os.environ | SERVER_SETTINGS)


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info < (3, 11), reason="LangGraph's server needs Python 3.11")
def test_let_server_read_histories():
    """The server's adapter passes the call on to that class alone. If the adapter has moved, nothing fails."""
    script = """
import asyncio
from langgraph.checkpoint.memory import InMemorySaver
from langgraph_api._checkpointer import _adapter
from langgraph_memory.support.private_apis import let_server_read_histories

class Other(InMemorySaver):
    async def aget_delta_channel_history(self, **_):
        return "asked"

class Ours(Other):
    pass

let_server_read_histories(Ours)
for kind in (Ours, Other):
    adapter = _adapter._CustomCheckpointerAdapter(kind(), _adapter.CheckpointerCapabilities.from_type(kind))
    history = adapter.aget_delta_channel_history(config={"configurable": {"thread_id": "t"}}, channels=["messages"])
    print(asyncio.run(history) == "asked")
del _adapter._CustomCheckpointerAdapter
let_server_read_histories(Ours)
"""
    assert run_python(script, env=os.environ | SERVER_SETTINGS).split()[-2:] == ["True", "False"]


def test_set_chroma_timeout(servers, monkeypatch):
    """The requests of a real client carry the timeout."""
    timeouts = []
    send = httpx.HTTPTransport.handle_request

    def record_and_send(transport, request):
        timeouts.append(request.extensions["timeout"]["read"])
        return send(transport, request)

    with connected(ChromaServer(servers["chroma_url"])) as client:
        private_apis.set_chroma_timeout(client, 12.5)
        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", record_and_send)
        client.heartbeat()
    assert timeouts == [12.5]


def test_close_chroma_connections(servers):
    """A real client can send nothing afterwards."""
    with connected(ChromaServer(servers["chroma_url"])) as client:
        private_apis.close_chroma_connections(client)
        with pytest.raises(RuntimeError, match="closed"):
            client.heartbeat()


def test_server_loop(monkeypatch):
    """There is none outside a server, and a server that keeps it elsewhere is refused."""
    assert private_apis.server_loop() is None
    monkeypatch.setitem(sys.modules, "langgraph_api.server", object())
    monkeypatch.setitem(sys.modules, "langgraph_api.asyncio", object())
    with pytest.raises(OperationError, match="_MAIN_LOOP"):
        private_apis.server_loop()


def test_run_before_threads_are_joined():
    """The hook runs before those of `atexit`, and can still start a thread."""
    script = """
import atexit, threading
from langgraph_memory.support.private_apis import run_before_threads_are_joined
run_before_threads_are_joined(lambda: threading.Thread(target=print, args=["thread"]).start())
atexit.register(print, "atexit")
"""
    assert run_python(script).split() == ["thread", "atexit"]


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("langgraph.graph.message._messages_delta_reducer", private_apis.messages_delta_reducer),
        ("langgraph.checkpoint.serde.types._DeltaSnapshot", private_apis.delta_snapshot_type),
        ("langgraph._internal._constants.CONFIG_KEY_RESUMING", lambda: private_apis.is_resuming({})),
        ("langgraph._internal._constants.CONFIG_KEY_DURABILITY", lambda: private_apis.saves_only_at_exit({})),
        ("langgraph._internal._constants.NULL_TASK_ID", lambda: private_apis.is_written_by_command("")),
        (
            "langgraph._internal._constants.INTERRUPT",
            lambda: private_apis.versions_at_last_resume({"versions_seen": {}}),
        ),
        ("langgraph._internal._constants.CONFIG_KEY_CALL", lambda: private_apis.run_of_node({})),
        ("langgraph.pregel._io.map_command", lambda: private_apis.writes_of_command(None)),
        ("threading._register_atexit", lambda: private_apis.run_before_threads_are_joined(print)),
    ],
)
def test_moved_name_raises(monkeypatch, name, use):
    """The error says which name is gone, and what to do."""
    monkeypatch.delattr(name)
    with pytest.raises(OperationError, match=rf"no longer has {name.rpartition('.')[2]}.*Upgrade"):
        use()


def test_moved_attribute_raises():
    """A config or a client that has changed its shape is refused, not ignored."""
    with pytest.raises(OperationError, match="__pregel_read"):
        private_apis.graph_channels({"thread_id": "t"})
    with pytest.raises(OperationError, match="_session"):
        private_apis.set_chroma_timeout(object(), 1)
