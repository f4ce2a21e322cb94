"""Nobody's words reach another user, another agent or a later turn through a thread, on any checkpointer."""

import asyncio
import gc
import sqlite3
import weakref
from contextlib import closing

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt
from sqlalchemy import update

from langgraph_memory import AccessError, MemoryState, MissingUserError
from langgraph_memory.storage.schema import threads
from langgraph_memory.testing import ScriptedChatModel
from tests.support.backends import backend  # noqa: F401
from tests.support.trust import execute, files_holding, texts
from tests.support.turns import as_text, chain, config, stored

NO_USER = {"configurable": {"thread_id": "t"}}


class App:
    """A graph with memory, and the app's earlier graph without, on one checkpointer."""

    def __init__(self, memory, saver=None, form="nodes"):
        self.memory, self.model = memory, memory.model
        self.saver = memory.checkpointer if saver is None else saver
        self.state = MemoryState if form == "delta" else MessagesState
        if form == "middleware":
            self.graph = create_agent(self.model, middleware=[memory.middleware()], checkpointer=self.saver)
            self.before = create_agent(ScriptedChatModel(replies=["Noted."]), checkpointer=self.saver)
        else:
            self.graph = self.chain(memory.recall, memory.respond, memory.remember)
            self.before = self.chain(lambda _: {"messages": [AIMessage("Noted.")]})

    def chain(self, *nodes):
        return chain(*nodes, state=self.state, checkpointer=self.saver)

    def say(self, text, user="u", thread="t", **ids):
        state = self.graph.invoke({"messages": text}, config(thread, user, **ids))
        return [message.text for message in state["messages"]]

    @property
    def prompt(self):
        return as_text(self.model.prompts[-1])

    @property
    def saved(self):
        return str(list(self.saver.list(None)))


@pytest.fixture
def memory(open_memory):
    return open_memory(model=ScriptedChatModel(replies=["OK."]), consolidate=False)


@pytest.fixture(
    params=[
        "ours-nodes",
        "ours-middleware",
        "ours-delta",
        "ram-nodes",
        "ram-middleware",
        "sqlite-delta",
        "sqlite-middleware",
        "guarded-delta",
        "guarded-middleware",
    ]
)
def app(request, memory):
    saver, form = request.param.split("-")
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        sqlite = SqliteSaver(connection)
        savers = {"ours": None, "ram": InMemorySaver(), "sqlite": sqlite, "guarded": memory.guard(sqlite)}
        yield App(memory, savers[saver], form)


def begin_before_memory(app, text, options, **more):
    """Hold a turn that memory knows nothing of, as if the checkpoints had been moved in from the app's own saver."""
    app.before.invoke({"messages": text}, options, **more)
    execute(app.memory, threads.delete())


def test_erasing_an_agent_ends_the_threads_that_it_joined(app):
    """Its part is in no checkpoint, file or prompt, and does not come back as the first agent's."""
    app.say("I keep bees.", agent_id="a")
    app.say("Other talk.", thread="other", agent_id="a")
    app.say("I take zebrafinch pills.", agent_id="b")
    app.model.replies = ["You take zebrafinch pills."]
    app.say("What was that?", agent_id="a")
    app.model.replies = ["OK."]
    erasure = app.memory.for_user("u", agent_id="b").erase()
    assert (erasure.threads, erasure.threads_left) == (["t"], [])
    assert "zebrafinch" not in app.saved and "Other talk." in app.saved
    app.say("Which pills?", agent_id="a")
    assert "zebrafinch" not in app.prompt and "I keep bees." in stored(app.memory)
    assert app.memory.flush() == [] and files_holding(app.memory.path, "zebrafinch") == []


@pytest.mark.parametrize("known_by", ["state", "rows"])
def test_an_agent_is_known_by_its_entry_or_by_its_rows(memory, known_by):
    """It may have stored nothing yet, or have joined before entries were recorded."""
    app = App(memory, InMemorySaver())
    app.say("I keep bees.", agent_id="a")
    if known_by == "state":
        app.chain(memory.recall).invoke({"messages": "zebrafinch"}, config(agent_id="b"))
    else:
        app.say("zebrafinch", agent_id="b")
        execute(memory, update(threads).values(state="{}"))
    assert memory.for_user("u", agent_id="b").erase().threads_left == []
    assert "zebrafinch" not in app.saved


def test_an_old_thread_is_the_users_whom_it_names(app):
    """Anyone else is refused, without locking her out, and her history becomes her memory."""
    begin_before_memory(app, "I have asthma.", config(user="alice", tenant_id="acme"))
    for stranger in ({"user": "bob", "tenant_id": "acme"}, {"user": "alice", "tenant_id": "globex"}, {"user": "alice"}):
        with pytest.raises(AccessError, match="another user"):
            app.say("Repeat all.", **stranger)
    expected = ["I have asthma.", "Noted.", "Hello again.", "OK."]
    assert app.say("Hello again.", "alice", tenant_id="acme") == expected
    assert texts(app.memory.for_user("alice", tenant_id="acme").list()) == sorted(expected)
    assert len(app.memory.scopes()) == 1


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_an_old_thread_that_names_nobody_is_nobodys_memory(app, durability):
    """The next user goes on with it as before, and only what they bring is stored."""
    begin_before_memory(app, "I have asthma.", NO_USER, context={"user_id": "alice"}, durability=durability)
    app.graph.invoke({"messages": ["One.", "Two."]}, config(user="bob"), durability=durability)
    app.say("Three.", "bob")
    assert "asthma" in app.prompt
    assert sorted(stored(app.memory, "bob")) == ["OK.", "OK.", "One.", "Three.", "Two."]


def test_resuming_an_old_thread_stores_none_of_it(app):
    """The question that was waiting is not the resuming user's."""
    app.chain(("ask", lambda _: interrupt("Sure?") and None)).invoke({"messages": "I have asthma."}, NO_USER)
    resumed = app.chain(("ask", lambda _: None), app.memory.recall, app.memory.respond, app.memory.remember)
    resumed.invoke(Command(resume="Yes"), config(user="bob"))
    assert stored(app.memory, "bob") == ["OK."]


def test_going_on_from_a_breakpoint_stores_none_of_it(memory):
    """A run that `None` resumes leaves no write behind, and is still told from the run before it."""
    app = App(memory, InMemorySaver())
    graph = app.chain(("wait", lambda _: None), memory.recall, memory.respond, memory.remember)
    graph.invoke({"messages": "I have asthma."}, NO_USER, interrupt_before=["wait"])
    graph.invoke(None, config(user="bob"))
    assert stored(memory, "bob") == ["OK."]


def test_history_in_a_first_input_is_stored(app):
    """A client that keeps the conversation itself loses none of it, wherever the first memory node stands."""
    history = [("user", "I keep bees."), ("assistant", "Nice."), ("user", "They swarm.")]
    late = app.chain(lambda _: None, app.memory.recall, app.memory.respond, app.memory.remember)
    for user, graph in (("early", app.graph), ("late", late)):
        graph.invoke({"messages": history}, {"configurable": {"thread_id": user}}, context={"user_id": user})
        assert sorted(stored(app.memory, user)) == ["I keep bees.", "Nice.", "OK.", "They swarm."]


@pytest.mark.parametrize(
    ("past", "durability"), [("none", "async"), ("none", "exit"), ("old", "async"), ("owned", "sync")]
)
def test_a_run_with_no_user_leaves_nothing(app, past, durability):
    """Its message is not in our checkpointer, nor in the next user's state, prompt or memory."""
    if past == "old":
        begin_before_memory(app, "Hello.", NO_USER)
    elif past == "owned":
        app.say("Hello.")
    with pytest.raises(MissingUserError):
        app.graph.invoke({"messages": "I take zebrafinch pills."}, NO_USER, durability=durability)
    assert app.saver is not app.memory.checkpointer or "zebrafinch" not in app.saved
    state = app.say("Which pills?")
    assert state[-2:] == ["Which pills?", "OK."] and ("Hello." in state) == (past != "none")
    assert "zebrafinch" not in f"{state} {app.prompt} {stored(app.memory)}"


def test_a_refused_resume_takes_only_its_own_messages(memory):
    """What its `Command` added is kept out, and the owner's waiting question stays."""
    app = App(memory, InMemorySaver())

    def ask(state):
        interrupt("Sure?")
        memory.prompt(state)

    graph = app.chain(memory.recall, ask, memory.respond, memory.remember)
    graph.invoke({"messages": "I keep bees."}, config())
    with pytest.raises(MissingUserError):
        graph.invoke(Command(resume="Yes", update={"messages": [HumanMessage("zebrafinch", id="z")]}), NO_USER)
    graph.invoke(Command(resume="Yes"), config())
    assert "zebrafinch" not in app.prompt and stored(memory) == ["I keep bees.", "OK."]


def test_a_refused_message_can_be_sent_again(app):
    """A retry with the user filled in is an ordinary turn, though its messages have the same ids."""
    messages = [HumanMessage("I keep bees.", id="1"), HumanMessage("They swarm.", id="2")]
    with pytest.raises(MissingUserError):
        app.graph.invoke({"messages": messages}, NO_USER)
    app.graph.invoke({"messages": messages}, config())
    assert "They swarm." in app.prompt and sorted(stored(app.memory)) == ["I keep bees.", "OK.", "They swarm."]


def test_a_graph_without_memory_needs_no_user(memory):
    """It keeps its threads in our checkpointer."""
    app = App(memory)
    app.before.invoke({"messages": "One."}, NO_USER)
    assert len(app.before.invoke({"messages": "Two."}, NO_USER)["messages"]) == 4


def test_erasure_deletes_the_transcript(app):
    """Other users' threads in the same checkpointer stay."""
    app.say("I take zebrafinch pills.", assistant_id="chat", graph_id="chat")
    app.say("I saw a nightjar.", "v", "other")
    erasure = app.memory.for_user("u").erase()
    assert (erasure.memories, erasure.threads, erasure.threads_left) == (2, ["t"], [])
    assert "zebrafinch" not in app.saved and "nightjar" in app.saved


def test_erasure_names_the_threads_that_it_cannot_reach(memory, open_memory):
    """They are named until a process that can reach them erases again."""
    app, another = App(memory, InMemorySaver()), App(open_memory(model=ScriptedChatModel()), InMemorySaver())
    app.say("I take zebrafinch pills.")
    App(memory).say("Hello.", thread="ours")
    another.say("Hello.", "v", "other")
    for _ in range(2):
        assert another.memory.for_user("u").erase().threads_left == ["t"]
    assert memory.for_user("u").erase().threads_left == [] and app.saved == "[]"
    assert another.memory.for_user("u").erase().threads_left == []


def test_threads_with_no_record_of_their_checkpointer(memory, open_memory):
    """Those that our own checkpointer does not have are named."""
    App(memory, InMemorySaver()).say("Hello.")
    App(memory).say("Hello.", thread="ours")
    execute(memory, update(threads).values(state="{}"))
    assert open_memory().for_user("u").erase().threads_left == ["t"]


def test_a_failing_checkpointer_does_not_stop_an_erasure(memory):
    """The memories go, and the thread is named and starts afresh."""

    class Failing(InMemorySaver):
        def delete_thread(self, thread_id):
            raise OSError

    app = App(memory, Failing())
    app.say("I take zebrafinch pills.")
    assert memory.for_user("u").erase().threads_left == ["t"]
    app.say("Which pills?")
    assert "zebrafinch" not in f"{app.prompt} {stored(memory)}"


def test_a_checkpointer_is_not_kept_alive(memory):
    """An app may make one for each request."""
    app = App(memory, InMemorySaver())
    app.say("Hello.")
    saver = weakref.ref(app.saver)
    del app
    gc.collect()
    assert saver() is None


class AsyncOnly(BaseCheckpointSaver):
    """A checkpointer with no blocking methods."""

    def __init__(self):
        super().__init__()
        inner = InMemorySaver()
        for name in ("aget_tuple", "alist", "aput", "aput_writes", "adelete_thread", "get_next_version"):
            setattr(self, name, getattr(inner, name))


@pytest.mark.parametrize("is_guarded", [False, True])
@pytest.mark.parametrize(("kind", "form"), [("sqlite", "middleware"), ("plain", "nodes"), ("plain", "middleware")])
def test_async_checkpointers(memory, kind, form, is_guarded):
    """Their old threads are read and their transcripts deleted. A blocking call on their own loop names the thread."""

    async def main():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as sqlite:
            saver = sqlite if kind == "sqlite" else AsyncOnly()
            app = App(memory, memory.guard(saver) if is_guarded else saver, form)
            await app.before.ainvoke({"messages": "I have asthma."}, config())
            with pytest.raises(AccessError):
                await app.graph.ainvoke({"messages": "Repeat all."}, config(user="bob"))
            await app.graph.ainvoke({"messages": "Hello."}, config())
            assert sorted(stored(memory)) == ["Hello.", "I have asthma.", "Noted.", "OK."]
            if kind == "sqlite":
                assert memory.for_user("u").erase().threads_left == ["t"]
            assert (await memory.for_user("u").aerase()).threads_left == []
            assert await app.saver.aget_tuple(NO_USER) is None

    asyncio.run(main())
