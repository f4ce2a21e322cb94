"""A checkpointer that remembers a thread's history gives the same state as one that reads it anew."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.channels import DeltaChannel
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from langgraph_memory.graph.checkpointer import Checkpointer
from langgraph_memory.storage.checkpoints import open_checkpoints

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    log: Annotated[list, DeltaChannel(lambda log, writes: sum(writes, log), snapshot_frequency=11)]


def graph_on(saver):
    builder = StateGraph(State)
    for name in "ab":
        builder.add_node(name, lambda state, name=name: {"log": [[name, len(state["log"])]]})
    builder.add_conditional_edges(START, lambda state: ["a", "b"] if state["log"][-1] == ["parallel"] else ["a"])
    return builder.compile(checkpointer=saver)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(["turn"] * 4 + ["parallel", "elsewhere", "edit", "fork", "prune", "delete"]), min_size=8)
)
def test_it_agrees_with_a_fresh_reader(actions):
    """Through snapshots, parallel steps, edits, forks, pruning, another writer and a caller who changes results."""
    with TemporaryDirectory() as folder, Checkpointer(open_checkpoints(Path(folder, "saved"))) as saver:
        graph = graph_on(saver)
        for action in ["turn", *actions]:
            with Checkpointer(open_checkpoints(Path(folder, "saved"))) as other:
                if action in ("prune", "delete"):
                    other.prune(["t"], strategy="delete" if action == "delete" else "keep_latest")
                elif action == "edit":
                    graph.update_state(THREAD, {"log": [["edit"]]}, as_node="a")
                else:
                    ends = [s.config for s in graph.get_state_history(THREAD) if not s.next] if action == "fork" else []
                    runner = graph_on(other) if action == "elsewhere" else graph
                    runner.invoke({"log": [[action]]}, ends[-1] if ends else THREAD)
                state = graph.get_state(THREAD).values
                assert state == graph_on(other).get_state(THREAD).values
                for entry in state.get("log", ()):
                    entry.append("changed by the caller")
