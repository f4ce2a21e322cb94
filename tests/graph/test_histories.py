"""A checkpointer that remembers a thread's history gives the same state as one that reads it anew."""

from contextvars import Context
from typing import Annotated
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from typing_extensions import TypedDict

from langgraph_memory import MemoryState
from langgraph_memory.graph import delta_histories
from langgraph_memory.graph.checkpointer import Checkpointer
from langgraph_memory.storage.checkpoints import open_checkpoints
from tests.support.turns import WAYS, chain, run

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    log: Annotated[list, DeltaChannel(lambda log, writes: sum(writes, log), snapshot_frequency=11)]


def graph_on(saver):
    builder = StateGraph(State)
    for name in "ab":
        builder.add_node(name, lambda state, name=name: {"log": [[name, len(state["log"])]]})
    builder.add_conditional_edges(START, lambda state: ["a", "b"] if state["log"][-1] == ["parallel"] else ["a"])
    return builder.compile(checkpointer=saver)


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    return tmp_path / "saved" if request.param == "sqlite" else request.getfixturevalue("servers")["postgres_url"]


@pytest.fixture
def saver(tmp_path):
    with Checkpointer(open_checkpoints(tmp_path / "saved")) as saver:
        yield saver


@pytest.fixture
def full_reads(monkeypatch):
    """Has an entry for each time that a thread's whole history was read from the file."""
    reads, read = [], SqliteSaver.get_delta_channel_history

    def counting(saver, **arguments):
        reads.append(arguments)
        return read(saver, **arguments)

    monkeypatch.setattr(SqliteSaver, "get_delta_channel_history", counting)
    return reads


def reply(state):
    return {"messages": AIMessage("OK.", additional_kwargs={"tags": ["kept"]})}


def talk(graph, *texts, way="invoke"):
    """Take a turn for each text, and return the messages that the last one ends with."""
    return [run(graph, {"messages": text}, THREAD, way) for text in texts][-1]["messages"]


ACTIONS = ["turn"] * 4 + ["parallel", "at exit", "elsewhere", "edit", "fork", "replay", "look back", "prune", "delete"]


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.sampled_from(ACTIONS), min_size=8))
def test_it_agrees_with_a_fresh_reader(target, actions):
    """Through snapshots, parallel steps, edits, time travel, pruning, another writer and changed results."""
    thread_id = uuid4().hex
    thread = {"configurable": {"thread_id": thread_id}}
    with Checkpointer(open_checkpoints(target)) as saver:
        graph = graph_on(saver)
        for action in ["turn", *actions]:
            with Checkpointer(open_checkpoints(target)) as other:
                fresh = graph_on(other)
                past = [*fresh.get_state_history(thread, limit=5)] if action in ("fork", "replay", "look back") else []
                if action in ("prune", "delete"):
                    other.prune([thread_id], strategy="delete" if action == "delete" else "keep_latest")
                elif action == "edit":
                    graph.update_state(thread, {"log": [["edit"]]}, as_node="a")
                elif action == "look back" and past:
                    assert graph.get_state(past[-1].config).values == past[-1].values
                elif action == "replay" and past:
                    graph.invoke(None, past[-1].config)
                else:
                    ends = [snapshot.config for snapshot in past if not snapshot.next]
                    runner = fresh if action == "elsewhere" else graph
                    durability = "exit" if action == "at exit" else "async"
                    runner.invoke({"log": [[action]]}, ends[-1] if ends else thread, durability=durability)
            with Checkpointer(open_checkpoints(target)) as other:
                state = graph.get_state(thread).values
                assert state == graph_on(other).get_state(thread).values
            for entry in state.get("log", ()):
                entry.append("changed by the caller")


@pytest.mark.parametrize("way", WAYS)
def test_a_thread_is_read_in_full_only_once(saver, full_reads, way):
    """Each later turn reads what the turn before it added."""
    messages = talk(chain(reply, state=MemoryState, checkpointer=saver), *"abcde", way=way)
    assert [message.text for message in messages[::2]] == list("abcde")
    assert len(full_reads) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda message: setattr(message, "content", "Changed."),
        lambda message: setattr(message, "id", "changed"),
        lambda message: setattr(message, "extra", "changed"),
        lambda message: message.additional_kwargs["tags"].append("changed"),
    ],
    ids=["content", "id", "a new field", "inside a field"],
)
def test_a_message_that_was_changed_in_place_comes_back_as_it_was_saved(saver, change):
    """That holds for the messages of a run's result and for those of `get_state`."""
    graph = chain(reply, state=MemoryState, checkpointer=saver)
    result = talk(graph, *"abc")
    saved = result[1].model_copy(deep=True)
    change(result[1])
    assert talk(graph, "d")[1] == saved
    change(graph.get_state(THREAD).values["messages"][1])
    assert talk(graph, "e")[1] == saved


def test_runs_from_one_checkpoint_do_not_see_each_others_changes(saver):
    """The second fork begins while the first is under way, and changes a message in place."""

    def node(state):
        if state["messages"][-1].text == "first":
            Context().run(graph.invoke, {"messages": "second"}, start)  # With no context, it is a run of its own.
        elif state["messages"][-1].text == "second":
            state["messages"][0].content = "Changed."
        return reply(state)

    graph = chain(node, state=MemoryState, checkpointer=saver)
    talk(graph, *"ab")
    start = graph.get_state(THREAD).config
    assert graph.invoke({"messages": "first"}, start)["messages"][0].text == "a"


def test_a_thread_that_was_deleted_elsewhere_begins_empty(saver, tmp_path):
    """Its new turns come to the same step numbers as the old ones, of which this process still has a copy."""
    graph = chain(reply, state=MemoryState, checkpointer=saver)
    talk(graph, "old", "old")
    with Checkpointer(open_checkpoints(tmp_path / "saved")) as other:
        other.delete_thread("t")
        talk(chain(reply, state=MemoryState, checkpointer=other), "new", "new")
    assert [message.text for message in talk(graph, "new")[::2]] == ["new"] * 3


@pytest.mark.parametrize(
    "large",
    [
        HumanMessage("x" * 200_000),
        AIMessage("", tool_calls=[{"name": "write", "args": {"text": "x" * 200_000}, "id": "call"}]),
        ToolMessage("Done.", artifact={"rows": ["x" * 200_000]}, tool_call_id="call"),
    ],
    ids=["text", "arguments", "artifact"],
)
def test_all_of_a_message_counts_against_the_limit(tmp_path, monkeypatch, full_reads, large):
    """A thread that does not fit is read anew for each turn."""
    monkeypatch.setattr(delta_histories, "_CACHED_BYTES", 100_000)
    with Checkpointer(open_checkpoints(tmp_path / "saved")) as saver:
        talk(chain(reply, state=MemoryState, checkpointer=saver), [large], *"ab")
    assert len(full_reads) == 2


@pytest.mark.parametrize(("length", "snapshots"), [(10, 1), (1000, 0)])
def test_a_longer_conversation_is_saved_whole_more_rarely(saver, length, snapshots):
    """Otherwise its checkpoints would grow with the square of its length."""

    def revise(state):
        return {"messages": AIMessage(str(int(state["messages"][-1].text) + 1), id="last")}

    builder = StateGraph(MemoryState).add_node(revise).add_edge(START, "revise")
    builder.add_conditional_edges("revise", lambda state: END if state["messages"][-1].text == "310" else "revise")
    graph = builder.compile(checkpointer=saver)
    graph.invoke({"messages": [*["Hello."] * length, AIMessage("0", id="last")]}, THREAD | {"recursion_limit": 400})
    assert sum("messages" in saved.checkpoint["channel_values"] for saved in saver.list(THREAD)) == snapshots
    assert len(graph.get_state(THREAD).values["messages"]) == length + 1
