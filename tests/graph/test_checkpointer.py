import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from sqlalchemy import make_url

from langgraph_memory.errors import AccessError, StorageError, UsageError
from langgraph_memory.graph.checkpointer import Checkpointer
from langgraph_memory.graph.identity import identify, runtime_of
from langgraph_memory.graph.state import MemoryState, StudioState
from langgraph_memory.storage.checkpoints import open_checkpoints

_MESSAGES = MemoryState.__annotations__["messages"].__metadata__[0]


class OftenSnapshotted(TypedDict):
    messages: Annotated[list, DeltaChannel(_MESSAGES.reducer, snapshot_frequency=7)]


@pytest.fixture
def postgres():
    if not (admin := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("TEST_POSTGRES_URL is not set")
    import psycopg

    url, name = make_url(admin).set(drivername="postgresql"), f"checkpoints_{uuid.uuid4().hex}"
    with psycopg.connect(url.render_as_string(hide_password=False), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield url.set(drivername="postgresql+psycopg", database=name).render_as_string(hide_password=False), connection
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "store" / "checkpoints.db"


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, file):
    return file if request.param == "sqlite" else request.getfixturevalue("postgres")[0]


@pytest.fixture
def database(target):
    with closing(open_checkpoints(target)) as database:
        yield database


@pytest.fixture
def saver(database):
    return Checkpointer(database)


def allow(*_):
    pass


def open_saver(target, check=allow, copy=allow):
    return Checkpointer(
        open_checkpoints(target),
        SimpleNamespace(begin=allow, confirm=allow, notes=lambda _: {}, check=check, copy=copy),
    )


def recall(state):
    return {"messages": state["messages"][-1].model_copy(update={"additional_kwargs": {"memory": "r" * 400}})}


def respond(state):
    return {
        "messages": AIMessage(state["messages"][-1].text.upper()),
        "recalled": [{"text": "Keeps bees"}],
        "report": {},
    }


def remember(state):
    return None


def chat(saver, state=MemoryState):
    builder = StateGraph(state).add_sequence([recall, respond, remember])
    return builder.add_edge(START, "recall").compile(checkpointer=saver)


def at(thread, **configurable):
    return {"configurable": {"thread_id": thread, **configurable}}


def talk(graph, thread, turns, length=0):
    for turn in range(turns):
        graph.invoke({"messages": f"{thread} turn {turn}".ljust(length, ".")}, at(thread))


def transcript(graph, thread):
    return graph.get_state(at(thread)).values.get("messages", [])


def on_disk(file):
    """Read by another process: closing a file here would drop this process's SQLite locks."""
    return subprocess.run(["cat", *file.parent.iterdir()], capture_output=True, check=True).stdout


def start(script, target):
    prelude = f"from test_checkpointer import *\nsaver = open_saver({str(target)!r})\ngraph = chat(saver)\n"
    return subprocess.Popen([sys.executable, "-c", prelude + script], cwd=Path(__file__).parent)


def test_conformance(saver):
    """LangGraph's suite passes, the optional capabilities included."""

    @checkpointer_test(name="Checkpointer")
    async def factory():
        await saver.aprune({saved.config["configurable"]["thread_id"] for saved in saver.list(None)}, strategy="delete")
        yield saver

    results = asyncio.run(validate(factory)).results
    assert {"prune", "copy_thread", "delete_for_runs"} <= results.keys()
    assert {name: result.failures for name, result in results.items() if not result.passed} == {}


def test_sync_and_async_share_a_thread_off_the_loop(target):
    """One object serves both, a new one finds the thread, and no call runs on the event loop."""
    callers = set()

    async def converse(graph):
        await graph.ainvoke({"messages": "b"}, at("t"))
        return [state async for state in graph.aget_state_history(at("t"))]

    with open_saver(target, check=lambda *_: callers.add(threading.current_thread())) as saver:
        chat(saver).invoke({"messages": "a"}, at("t"))
        callers.clear()
        assert len(asyncio.run(converse(chat(saver)))) == 10
    assert threading.current_thread() not in callers
    with open_saver(target) as saver:
        assert [message.text for message in transcript(chat(saver), "t")] == ["a", "A", "b", "B"]


@pytest.mark.parametrize(
    "given", ["hi", ("user", "hi"), [("user", "hi")], {"role": "user", "content": "hi"}, ["hi"], HumanMessage("hi")]
)
def test_messages_keep_their_ids(file, given):
    """Every form that `add_messages` takes gives one message, with the same id on each read."""
    with open_saver(file) as saver:
        returned = chat(saver).invoke({"messages": given}, at("t"))["messages"]
        assert [message.text for message in returned if message.id] == ["hi", "HI"]
        assert transcript(chat(saver), "t") == returned


def test_messages_can_be_removed_and_replaced(saver):
    """`RemoveMessage` removes, and a known id replaces in place."""
    graph = chat(saver)
    talk(graph, "t", 2)
    first, second, *rest = transcript(graph, "t")
    graph.update_state(at("t"), {"messages": [RemoveMessage(first.id), AIMessage("new", id=second.id)]})
    assert transcript(graph, "t") == [AIMessage("new", id=second.id), *rest]


@pytest.mark.parametrize(("state", "saved"), [(MemoryState, False), (StudioState, True)])
def test_recalled_is_saved_only_for_studio(file, state, saved):
    """Both states return what was recalled, and only Studio's writes it to disk."""
    with open_saver(file) as saver:
        assert chat(saver, state).invoke({"messages": "hi"}, at("t"))["recalled"] == [{"text": "Keeps bees"}]
        assert (b"Keeps bees" in on_disk(file)) == saved


@pytest.mark.slow
def test_size_and_pruning(file):
    """100 turns of 500 characters fit in 2 MB, and pruning shrinks the files and touches nothing else."""
    with open_saver(file) as saver:
        graph = chat(saver)
        talk(graph, "long", 100, length=250)
        talk(graph, "short", 3)
        size, messages, short = len(on_disk(file)), transcript(graph, "long"), list(saver.list(at("short")))
        assert size < 2_000_000
        saver.prune(["long"])
        assert len(on_disk(file)) < size / 4
        assert graph.invoke({"messages": "more"}, at("long"))["messages"][:-2] == messages
        assert list(saver.list(at("short"))) == short


STEPS = ["turn", "turn", "exit", "edit", "fork", "prune", "copy", "drop runs"]


@pytest.mark.slow
@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(state=st.sampled_from([OftenSnapshotted, MessagesState]), steps=st.lists(st.sampled_from(STEPS), max_size=14))
def test_upkeep_never_changes_a_state(saver, state, steps):
    """After any mix of turns, edits, forks and upkeep, each checkpoint that is left has the messages it had."""
    graph, thread, runs = chat(saver, state), uuid.uuid4().hex, []

    def history():
        states = graph.get_state_history(at(thread))
        return {state.config["configurable"]["checkpoint_id"]: state.values.get("messages") for state in states}

    for step in ["turn", *steps, "prune"]:
        before = history()
        if step in ("turn", "exit", "fork"):
            runs.append(str(uuid.uuid4()))
            config = at(thread, checkpoint_id=list(before)[len(before) // 2]) if step == "fork" else at(thread)
            config["metadata"] = {"run_id": runs[-1]}
            graph.invoke({"messages": step}, config, durability="exit" if step == "exit" else "async")
            continue
        if step == "edit":
            graph.update_state(at(thread), {"messages": "edited"}, as_node="remember")
            continue
        if step == "prune":
            saver.prune([thread])
        elif step == "drop runs":
            saver.delete_for_runs(runs[:-1])
        else:
            saver.copy_thread(thread, thread := uuid.uuid4().hex)
        after = history()
        assert max(after) == max(before)
        assert after == {key: before[key] for key in after}


def test_deleting_the_last_run_undoes_it(saver):
    """The thread goes back to where it was."""
    graph = chat(saver)
    talk(graph, "t", 1)
    before = transcript(graph, "t")
    graph.invoke({"messages": "oops"}, {**at("t"), "metadata": {"run_id": "r"}})
    saver.delete_for_runs(["r"])
    assert transcript(graph, "t") == before


def test_pruning_keeps_an_interrupted_subgraph(saver):
    """Finished subgraph calls go, and the one that waits for an answer resumes without starting over."""
    starts = []
    inner = StateGraph(MemoryState).add_sequence(
        [("begin", lambda _: starts.append(1)), ("ask", lambda _: {"messages": AIMessage(interrupt("?"))})]
    )
    outer = StateGraph(MemoryState).add_node("inner", inner.add_edge(START, "begin").compile())
    graph = outer.add_edge(START, "inner").compile(checkpointer=saver)
    for given_input in ({"messages": "a"}, Command(resume="b"), {"messages": "c"}):
        graph.invoke(given_input, at("t"))
    saver.prune(["t"])
    assert len({saved.config["configurable"]["checkpoint_ns"] for saved in saver.list(at("t"))}) == 2
    assert [message.text for message in graph.invoke(Command(resume="d"), at("t"))["messages"]] == list("abcd")
    assert len(starts) == 2


def test_misuse_is_refused(saver, database):
    """A bare string of ids, an unknown strategy, a copy onto itself and use after closing are explained."""
    for misuse in (lambda: saver.prune("t"), lambda: saver.prune([], strategy="x"), lambda: database.copy_to(database)):
        with pytest.raises(UsageError):
            misuse()
    saver.close()
    with pytest.raises(UsageError, match="closed"):
        saver.get_tuple(at("t"))


def test_guard_refuses_before_anything_is_seen_or_written(target):
    """Another user gets nothing from any way in, and leaves nothing behind."""

    def guard(config, writing):
        if (reach := identify(config, runtime_of(config))) and reach.scope.user_id != "ana":
            raise AccessError("Not yours.")

    with open_saver(target, check=guard) as saver:
        graph, bo = chat(saver), at("t", user_id="bo")
        graph.invoke({"messages": "mine"}, at("t", user_id="ana"))
        before = list(saver.list(None))
        for attempt in (
            lambda: next(graph.stream({"messages": "x"}, bo, stream_mode="values")),
            lambda: graph.invoke({"messages": "x"}, at("t"), context={"user_id": "bo"}),
            lambda: asyncio.run(graph.ainvoke({"messages": "x"}, bo)),
            lambda: graph.get_state(bo),
            lambda: next(graph.get_state_history(bo)),
            lambda: graph.update_state(bo, {"messages": "x"}),
            lambda: saver.get_delta_channel_history(config=bo, channels=["messages"]),
            lambda: saver.put_writes(bo, [("messages", "x")], "task"),
        ):
            with pytest.raises(AccessError):
                attempt()
        assert list(saver.list(None)) == before


def test_copying_can_be_refused(file):
    """The guard is asked before the copy is made."""

    def refuse(source, target):
        raise AccessError(f"{source} to {target}")

    with open_saver(file, copy=refuse) as saver:
        talk(chat(saver), "a", 1)
        with pytest.raises(AccessError, match="a to b"):
            saver.copy_thread("a", "b")
        assert saver.get_tuple(at("b")) is None


@pytest.mark.slow
def test_purge_leaves_no_byte(file):
    """A deleted thread is in no file, though another connection is open; a reader in the way is reported."""
    database = open_checkpoints(file)
    with Checkpointer(database) as saver, open_saver(file) as other:
        for _ in range(5):
            talk(chat(other), "walnut", 4, length=900)
            talk(chat(saver), "kept", 4)
        with closing(sqlite3.connect(file)) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM checkpoints").fetchone()
            saver.delete_thread("walnut")
            with pytest.raises(StorageError, match="Try again"):
                database.purge()
        database.purge()
        assert b"walnut" not in on_disk(file).lower()
        assert len(transcript(chat(other), "kept")) == 40


def test_files_are_lazy_and_private(file, tmp_path):
    """Nothing is made before the first use; then only the owner can read the files and a working backup."""
    database = open_checkpoints(file)
    with Checkpointer(database) as saver, open_saver(tmp_path / "copy.db") as copy:
        assert not file.parent.exists()
        talk(chat(saver), "t", 2)
        database.backup(tmp_path / "copy.db")
        assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.db*")} == {0o600}
        assert transcript(chat(copy), "t") == transcript(chat(saver), "t")


def test_move_to_another_database(saver, database, tmp_path):
    """Every state of every thread is the same after the move, also when it is run twice, and the threads go on."""
    old_database = open_checkpoints(tmp_path / "old.db")
    with Checkpointer(old_database) as source:
        for name, state in (("delta", OftenSnapshotted), ("plain", MessagesState)):
            talk(chat(source, state), name, 6)
        assert old_database.copy_to(database) == old_database.copy_to(database) == 2
        for name, state in (("delta", OftenSnapshotted), ("plain", MessagesState)):
            old, new = (list(chat(each, state).get_state_history(at(name))) for each in (source, saver))
            assert new == old
            assert len(chat(saver, state).invoke({"messages": "more"}, at(name))["messages"]) == 14


@pytest.mark.slow
def test_processes_threads_and_forks(target):
    """Processes that start at once on a new database, and their threads and forks, lose nothing and exit unclosed."""
    script = """
from concurrent.futures import ThreadPoolExecutor
talk(graph, f"first {os.getpid()}", 5)
child = os.fork()
with ThreadPoolExecutor(2) as pool:
    list(pool.map(lambda number: talk(graph, f"{os.getpid()} {number}", 5), range(2)))
if child:
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    processes = [start(script, target) for _ in range(3)]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    with open_saver(target) as saver:
        threads = {saved.config["configurable"]["thread_id"] for saved in saver.list(None)}
        assert [len(transcript(chat(saver), thread)) for thread in threads] == [10] * 15


@pytest.mark.slow
def test_full_disk_harms_nothing(file):
    """A write that does not fit is a StorageError, and the thread goes on once there is room."""
    script = """
import resource
talk(graph, "t", 1)
room = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, room[1]))
with pytest.raises(StorageError):
    talk(graph, "t", 1, length=1_000_000)
resource.setrlimit(resource.RLIMIT_FSIZE, room)
talk(graph, "t", 1)
"""
    assert start(script, file).wait(120) == 0
    with open_saver(file) as saver:
        assert [message.text for message in transcript(chat(saver), "t")] == ["t turn 0", "T TURN 0"] * 2


def test_corrupt_file_is_a_storage_error(tmp_path):
    """The error names the file."""
    (tmp_path / "bad.db").write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match=r"bad\.db"):
        open_saver(tmp_path / "bad.db").get_tuple(at("t"))


def test_postgres_connections_may_drop(postgres):
    """The turn after the server has closed every connection works."""
    url, admin = postgres
    with open_saver(url) as saver:
        talk(chat(saver), "t", 1)
        ended = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
        assert admin.execute(ended, [make_url(url).database]).fetchall()
        talk(chat(saver), "t", 1)
        assert len(transcript(chat(saver), "t")) == 4


@pytest.mark.parametrize("strategy", ["delete", "delete_all"])
def test_pruning_can_delete_a_thread(saver, strategy):
    """LangGraph's savers and its server have different names for this."""
    talk(chat(saver), "gone", 1)
    talk(chat(saver), "kept", 1)
    asyncio.run(saver.aprune(["gone"], strategy=strategy))
    assert saver.thread_ids() == ["kept"]
