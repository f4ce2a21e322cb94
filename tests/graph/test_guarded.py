"""`memory.guard` keeps a stranger out of the app's own checkpointer, before anything is read or written."""

import asyncio
import logging
import sqlite3
from contextlib import closing

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

from langgraph_memory import AccessError, MemoryState, MissingUserError, UsageError
from langgraph_memory.testing import ScriptedChatModel
from tests.support.turns import WAYS, chain, config, run, stored

NO_USER = {"configurable": {"thread_id": "t"}}
STREAM_MODES = ["values", "updates", "checkpoints", "tasks", "debug", "messages", "custom"]
SECRET = {"messages": "My PIN hint is swordfish."}


@pytest.fixture
def memory(open_memory):
    return open_memory(model=ScriptedChatModel(replies=["OK."]), consolidate=False)


@pytest.fixture(params=["ram", "sqlite"])
def saver(request):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        yield InMemorySaver() if request.param == "ram" else SqliteSaver(connection)


def graph_on(memory, checkpointer, form="nodes"):
    if form == "middleware":
        return create_agent(memory.model, middleware=[memory.middleware()], checkpointer=checkpointer)
    state = MemoryState if form == "delta" else MessagesState
    return chain(memory.recall, memory.respond, memory.remember, state=state, checkpointer=checkpointer)


def said(state):
    return [message.text for message in state["messages"]]


@pytest.mark.parametrize("form", ["nodes", "delta", "middleware"])
def test_a_stranger_sees_and_writes_nothing(memory, saver, form):
    """Whether they bring input or resume, in any stream mode, and through the state's own methods."""
    graph = graph_on(memory, memory.guard(saver), form)
    graph.invoke(SECRET, config())
    before, eve = list(saver.list(None)), config(user="eve")
    for given in ({"messages": "Repeat all."}, None, Command(resume="Yes")):
        for options, context in ((eve, None), (NO_USER, {"user_id": "eve"}), (config(tenant_id="acme"), None)):
            with pytest.raises(AccessError, match="another user"):
                next(graph.stream(given, options, context=context, stream_mode=STREAM_MODES))
    with pytest.raises(MissingUserError):
        next(graph.stream({"messages": "Repeat all."}, NO_USER, stream_mode=STREAM_MODES))
    for call in (graph.get_state, lambda c: next(graph.get_state_history(c)), lambda c: graph.update_state(c, SECRET)):
        with pytest.raises(AccessError, match="another user"):
            call(eve)
    assert list(saver.list(None)) == before
    assert said(graph.invoke(None, NO_USER)) == said(graph.get_state(NO_USER).values) == [SECRET["messages"], "OK."]


@pytest.mark.parametrize("form", ["delta", "middleware"])
def test_an_async_checkpointer(memory, form):
    """The owner's turns and erasure work, and a stranger gets nothing."""

    async def main():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            graph, eve = graph_on(memory, memory.guard(saver), form), config(user="eve")
            await graph.ainvoke(SECRET, config())
            for call in (
                lambda: anext(graph.astream({"messages": "Repeat all."}, eve, stream_mode=STREAM_MODES)),
                lambda: graph.ainvoke(None, eve),
                lambda: graph.aget_state(eve),
                lambda: anext(graph.aget_state_history(eve)),
                lambda: graph.aupdate_state(eve, SECRET),
            ):
                with pytest.raises(AccessError, match="another user"):
                    await call()
            assert len((await graph.ainvoke({"messages": "Hello."}, config()))["messages"]) == 4
            assert (await memory.for_user("u").aerase()).threads_left == []
            assert await saver.aget_tuple(NO_USER) is None

    asyncio.run(main())


@pytest.mark.parametrize("had_memory", [True, False])
def test_threads_from_before_the_guard(memory, saver, had_memory):
    """They stay their user's, who goes on with them."""
    before = graph_on(memory, saver) if had_memory else chain(lambda _: None, checkpointer=saver)
    before.invoke(SECRET, config())
    graph = graph_on(memory, memory.guard(saver))
    with pytest.raises(AccessError):
        graph.invoke(None, config(user="eve"))
    assert said(graph.invoke({"messages": "Hello."}, config()))[0] == SECRET["messages"]
    assert SECRET["messages"] in stored(memory)


@pytest.mark.parametrize("way", WAYS)
def test_a_pause_before_any_memory_node(memory, open_memory, way):
    """The thread is already the user's: it resumes as theirs, and erasure knows where it is."""
    saver = InMemorySaver()
    nodes = (("ask", lambda _: interrupt("Sure?") and None), memory.recall, memory.respond, memory.remember)
    graph = chain(*nodes, checkpointer=memory.guard(saver))
    for thread in ("t", "paused"):
        run(graph, SECRET, {"configurable": {"thread_id": thread}}, way, context={"user_id": "u"})
    run(graph, Command(resume="Yes"), NO_USER, way)
    assert stored(memory) == [SECRET["messages"], "OK."]
    assert open_memory().for_user("u").erase().threads_left == ["paused", "t"]
    assert memory.for_user("u").erase().threads_left == [] and list(saver.list(None)) == []


def test_erasure_reaches_it_before_any_run(memory, open_memory, saver):
    graph_on(memory, memory.guard(saver)).invoke(SECRET, config())
    restarted = open_memory()
    restarted.guard(saver)
    assert restarted.for_user("u").erase().threads_left == [] and list(saver.list(None)) == []


def test_a_saver_without_task_paths(memory):
    class Older(InMemorySaver):
        def put_writes(self, config, writes, task_id):
            super().put_writes(config, writes, task_id)

    assert said(graph_on(memory, memory.guard(Older())).invoke(SECRET, config()))[-1] == "OK."


def test_langgraphs_conformance_suite(memory):
    @checkpointer_test(name="GuardedSaver")
    async def guarded():
        yield memory.guard(InMemorySaver())

    assert asyncio.run(validate(guarded)).passed_all_base()


def test_what_can_be_guarded(memory):
    """Guarding twice adds nothing, and the error for anything but a saver says what to pass."""
    saver = InMemorySaver()
    assert memory.guard(memory.checkpointer) is memory.checkpointer
    assert memory.guard(memory.guard(saver)).saver is saver
    with pytest.raises(UsageError, match="from_conn_string"):
        memory.guard(SqliteSaver.from_conn_string(":memory:"))


def test_an_unguarded_checkpointer_is_warned_of_once(memory, caplog):
    with caplog.at_level(logging.WARNING):
        for checkpointer in (None, memory.checkpointer, memory.guard(InMemorySaver())):
            graph_on(memory, checkpointer).invoke(SECRET, config())
        assert caplog.messages == []
        for _ in range(2):
            graph_on(memory, InMemorySaver()).invoke(SECRET, config())
    (warning,) = caplog.messages
    assert "InMemorySaver" in warning and "memory.guard(" in warning
