"""A turn that is under way during an erasure leaves nothing in its checkpointer, however late it writes."""

import asyncio
import threading
from contextlib import suppress
from contextvars import Context

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from langgraph_memory import AccessError
from langgraph_memory.graph.checkpointer import Checkpointer
from langgraph_memory.storage.checkpoints import SqliteCheckpoints
from langgraph_memory.testing import ScriptedChatModel
from tests.support.trust import files_holding
from tests.support.turns import WAYS, chain, config, run

QUESTION = {"messages": "Where is my zebrafinch?"}


@pytest.fixture
def memory(open_memory):
    return open_memory(model=ScriptedChatModel(replies=["OK."]), consolidate=False, cache_ttl="PT1M")


@pytest.fixture(params=["ours", "bare", "guarded"])
def saver(request, memory):
    return {"ours": memory.checkpointer, "bare": InMemorySaver(), "guarded": memory.guard(InMemorySaver())}[
        request.param
    ]


def everything_in(saver):
    return str(list(saver.list(None)))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_guarded", [False, True])
@pytest.mark.parametrize("ending", ["cached", "failed"])
def test_a_write_in_flight(memory, ending, is_guarded, way):
    """The turn ends in `respond`, where the answer cache or the model raises, so no later node can clean up."""
    is_held, release = threading.Event(), threading.Event()

    class Slow(InMemorySaver):
        def put(self, options, checkpoint, metadata, versions):
            if metadata["step"] == 1:
                is_held.set()
                assert release.wait(30)
            return super().put(options, checkpoint, metadata, versions)

        async def aput(self, *arguments):
            return await asyncio.to_thread(self.put, *arguments)

    def reply(_):
        assert is_held.wait(30)
        memory.for_user("u").erase()
        release.set()
        if ending == "failed":
            raise ConnectionError
        return "In Tartu."

    saver = memory.guard(Slow()) if is_guarded else Slow()
    memory.model.replies = reply
    graph = chain(memory.recall, memory.respond, memory.remember, checkpointer=saver)
    with pytest.raises(AccessError if ending == "cached" else ConnectionError):
        run(graph, QUESTION, config(), way)
    assert everything_in(saver) == "[]"


def test_a_write_that_our_checkpointer_has_admitted(memory, monkeypatch):
    """The whole erasure, with its purge, comes between the check and the write."""
    lend, put, admitted = SqliteCheckpoints.saver, Checkpointer.put, threading.local()

    def note_step(self, options, checkpoint, metadata, versions):
        admitted.is_last = metadata["step"] == 3
        return put(self, options, checkpoint, metadata, versions)

    def erase_first(self, serde):
        if getattr(admitted, "is_last", False):
            admitted.is_last = False
            memory.for_user("u").erase()
            assert memory.flush() == []
        return lend(self, serde)

    monkeypatch.setattr(Checkpointer, "put", note_step)
    monkeypatch.setattr(SqliteCheckpoints, "saver", erase_first)
    graph = chain(memory.recall, memory.respond, memory.remember, checkpointer=memory.checkpointer)
    with suppress(AccessError):
        graph.invoke(QUESTION, config(), durability="sync")
    assert everything_in(memory.checkpointer) == "[]"
    assert memory.flush() == [] and files_holding(memory.path, "zebrafinch") == []


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("ending", ["remember", "pause", "end"])
def test_however_the_run_ends(memory, open_memory, saver, ending, durability, way):
    """The erasure comes from another `Memory`, which cannot reach an app's checkpointer."""

    def erase(_):
        open_memory().for_user("u").erase()

    last = {"remember": memory.remember, "pause": lambda _: interrupt("Sure?"), "end": lambda _: None}[ending]
    graph = chain(memory.recall, memory.respond, erase, ("last", last), checkpointer=saver)
    with suppress(AccessError):
        run(graph, QUESTION, config(), way, durability=durability)
    assert everything_in(saver) == "[]"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("saver", ["ours", "guarded"], indirect=True)
def test_an_erasure_before_the_first_memory_node(memory, saver, way):
    """With `durability="exit"`, the run has written nothing by then."""
    chain(memory.recall, memory.respond, checkpointer=saver).invoke({"messages": "Hello."}, config())

    def erase(_):
        memory.for_user("u").erase()

    graph = chain(erase, memory.recall, memory.respond, memory.remember, checkpointer=saver)
    with pytest.raises(AccessError, match="erased"):
        run(graph, QUESTION, config(), way, durability="exit")
    assert memory.for_user("u").list() == []


def test_resuming_an_erased_turn(memory, open_memory):
    """It is refused, and the transcript that the erasure could not reach goes."""
    saver = InMemorySaver()
    graph = chain(memory.recall, memory.respond, memory.remember, checkpointer=saver)
    graph.invoke(QUESTION, config(), interrupt_before=["respond"])
    assert open_memory().for_user("u").erase().threads_left == ["t"]
    with pytest.raises(AccessError, match="erased"):
        graph.invoke(None, config(), durability="exit")
    assert everything_in(saver) == "[]"


@pytest.mark.parametrize("saver", ["ours", "guarded"], indirect=True)
def test_a_new_turn_does_not_let_the_old_one_write(memory, saver):
    """The user erases and writes again while the model is still at work on the erased turn."""
    graph = chain(memory.recall, memory.respond, memory.remember, checkpointer=saver)

    def erase_and_go_on(_):
        memory.for_user("u").erase()
        Context().run(graph.invoke, {"messages": "Hello."}, config())

    with suppress(AccessError):
        chain(memory.recall, erase_and_go_on, checkpointer=saver).invoke(QUESTION, config(), durability="sync")
    assert "zebrafinch" not in everything_in(saver)
    assert [message.text for message in graph.get_state(config()).values["messages"]] == ["Hello.", "OK."]
