import os
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_agent
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph_sdk.auth.types import StudioUser
from pydantic import BaseModel

from langgraph_memory.errors import MissingUserError, OperationError, UsageError
from langgraph_memory.graph import identity
from langgraph_memory.graph.checkpointer import Checkpointer
from langgraph_memory.graph.state import MemoryContext, MemoryState
from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.storage.checkpoints import open_checkpoints
from langgraph_memory.testing import ScriptedChatModel
from tests.support.turns import Chat, config, stored

CLAIMS = {"user_id": "ana", "tenant_id": "acme", "team_ids": ["red"], "agent_id": "helper"}
CLAIMED = Reach(Scope("acme", user_id="ana", agent_id="helper"), ("red",))


@dataclass
class PlainContext:
    user_id: str
    tenant_id: str
    team_ids: list
    agent_id: str


class ModelContext(BaseModel, extra="allow"):
    user_id: str


def identify(config):
    return identity.identify(config, identity.runtime_of(config))


def seen_by_a_node(context=None, schema=None, **configurable):
    seen = []
    builder = StateGraph(MemoryState, context_schema=schema)
    builder.add_node("look", lambda state: seen.append(identify(get_config()))).add_edge(START, "look")
    builder.compile().invoke({"messages": "Hi"}, {"configurable": configurable}, context=context)
    return seen[0]


@pytest.mark.parametrize("schema", [None, MemoryContext, PlainContext, ModelContext])
def test_context_of_any_shape(schema):
    """A dict, a dataclass and a pydantic model all give the ids."""
    assert seen_by_a_node(CLAIMS, schema) == CLAIMED


def test_configurable_fills_what_the_context_lacks():
    """Each id falls back on its own, blank means missing, and other keys do no harm."""
    assert seen_by_a_node({"user_id": "", "tenant_id": None, "colour": "red"}, MemoryContext, **CLAIMS) == CLAIMED
    assert seen_by_a_node({"user_id": "ana"}, **{**CLAIMS, "user_id": ""}) == CLAIMED


def test_one_user_never_gets_anothers_teams():
    """The context's user wins, and takes no tenant or team from a config that names someone else."""
    assert seen_by_a_node({"user_id": "bo"}, **CLAIMS) == Reach(Scope(user_id="bo", agent_id="helper"))


@pytest.mark.parametrize("make", [dict, SimpleNamespace])
def test_authenticated_user_overrules_the_client(make):
    """User, tenant and teams are the account's, even when it has none."""
    member, loner = make(identity="bo", tenant_id="own", team_ids=["blue"]), make(identity="bo")
    expected = Reach(Scope("own", user_id="bo", agent_id="helper"), ("blue",))
    assert seen_by_a_node(CLAIMS, langgraph_auth_user=member, **CLAIMS) == expected
    assert seen_by_a_node(CLAIMS, langgraph_auth_user=loner, **CLAIMS) == Reach(Scope(user_id="bo", agent_id="helper"))


def test_authenticated_id_alone_overrules_too():
    """The bare id counts, but the empty one of a server without authentication does not."""
    assert seen_by_a_node(langgraph_auth_user_id="bo", **CLAIMS) == Reach(Scope(user_id="bo", agent_id="helper"))
    assert seen_by_a_node(langgraph_auth_user_id="", langgraph_auth_user=None, **CLAIMS) == CLAIMED


def test_only_a_studio_user_may_choose():
    """A Studio user's choice holds; an account that merely has Studio's name gets no such right."""
    name = "langgraph-studio-user"
    for account in (StudioUser(name), {"kind": "StudioUser", "identity": name}):
        assert seen_by_a_node(CLAIMS, langgraph_auth_user=account, langgraph_auth_user_id=name) == CLAIMED
    assert seen_by_a_node(CLAIMS, langgraph_auth_user={"identity": name}).scope.user_id == name


@pytest.mark.parametrize(
    ("given", "teams"), [("red", ("red",)), ("", ()), (7, ("7",)), (["a", "", "b", "a"], ("a", "b")), ({"a"}, ("a",))]
)
def test_teams(given, teams):
    """A bare id is one team, and blanks and repeats are dropped."""
    assert identify({"configurable": {"user_id": "ana", "team_ids": given}}).team_ids == teams


def test_ids_are_checked():
    """Zero is an id, and a list is not."""
    assert identify({"configurable": {"user_id": 0, "thread_id": 1}}).scope == Scope(user_id="0", thread_id="1")
    with pytest.raises(UsageError, match="user_id"):
        identify({"configurable": {"user_id": ["ana"]}})


@pytest.mark.parametrize("configurable", [None, {}, {"user_id": " "}, {"tenant_id": "acme", "thread_id": "t"}])
def test_no_user(open_memory, configurable):
    """Without a user there is no identity, and the error says how to give one."""
    assert identify({"configurable": configurable}) is None
    with pytest.raises(MissingUserError, match=r"'user_id'.*Studio"):
        open_memory().for_run({"configurable": configurable})


def test_hook_tool_and_checkpointer_agree(tmp_path):
    """An id in the context alone reaches middleware, tools, and every read and write of the checkpointer."""
    seen = set()

    @before_agent
    def hook(state, runtime):
        seen.add(("hook", identify(get_config())))

    def tool(config: RunnableConfig):
        """Look."""
        seen.add(("tool", identify(config)))

    model = ScriptedChatModel(replies=[AIMessage("", tool_calls=[{"name": "tool", "args": {}, "id": "1"}]), "Done."])
    guard = SimpleNamespace(
        begin=lambda *_: None,
        confirm=lambda _: None,
        notes=lambda _: {},
        check=lambda config, writing: seen.add((writing, identify(config))),
    )
    with Checkpointer(open_checkpoints(tmp_path / "db"), guard) as saver:
        agent = create_agent(model, [tool], middleware=[hook], checkpointer=saver)
        agent.invoke({"messages": "Hi"}, {"configurable": {"thread_id": "t"}}, context={"user_id": "ana"})
    assert seen == {(place, Reach(Scope(user_id="ana", thread_id="t"))) for place in ("hook", "tool", True, False)}


def test_studio_is_offered_every_id():
    """The context schema describes the four ids and the two switches, all optional."""
    builder = StateGraph(MemoryState, context_schema=MemoryContext).add_node("a", lambda state: {}).add_edge(START, "a")
    schema = builder.compile().get_context_jsonschema()
    assert {name for name, field in schema["properties"].items() if field["description"]} == {
        *CLAIMS,
        "recall",
        "remember",
        "timezone",
    }
    assert not schema.get("required")


@pytest.mark.slow
def test_state_routes_of_the_server():
    """Outside a run the server passes only a display name, so the request's own account decides."""
    pytest.importorskip("langgraph_api")
    script = """
from types import SimpleNamespace
from langgraph_api.utils import set_auth_ctx
from langgraph_sdk.auth.types import StudioUser
from langgraph_memory.graph.identity import identify
for account in (SimpleNamespace(identity="bo", tenant_id="own"), StudioUser("langgraph-studio-user")):
    set_auth_ctx(account, [])
    print(identify({"configurable": {"user_id": "Bo Lind"}}, None))
"""
    env = {**os.environ, "REDIS_URI": "unused", "DATABASE_URI": "unused"}  # the server's settings are read on import
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-2:] == [repr(Reach(Scope("own", user_id="bo"))), "None"]


def test_a_runtime_that_has_moved_is_an_error(open_memory, monkeypatch):
    """Going on without the run's context would store the turn under the user in `configurable`."""
    chat = Chat(open_memory)
    monkeypatch.setattr("langgraph.runtime.CONFIG_KEY_RUNTIME", "__renamed")
    with pytest.raises(OperationError, match="no longer has"):
        chat.graph.invoke({"messages": "I keep bees."}, config(user="ana"), context={"user_id": "bo"})
    assert stored(chat.memory, "ana") == stored(chat.memory, "bo") == []
