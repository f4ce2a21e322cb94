"""The root langgraph.json under a real `langgraph dev`, through the SDK that Studio uses."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client
from langgraph_sdk.errors import NotFoundError

from langgraph_memory import Memory
from tests.support.gemini import Failure, FakeGemini


@pytest.fixture(scope="module")
def fake():
    with FakeGemini() as fake:
        yield fake


@pytest.fixture(scope="module")
def server(dev_server, fake, tmp_path_factory):
    server = dev_server(tmp_path_factory.mktemp("studio"), **fake.env, LANGGRAPH_MEMORY_CONSOLIDATE="false")
    server.count_checkpoint_reads()
    with server:
        yield server


@pytest.fixture
def client(server):
    with get_sync_client(url=server.url, api_key=None) as client:
        yield client


def say(client, user, text, thread=None, graph="chat"):
    thread = thread or client.threads.create()["thread_id"]
    return thread, client.runs.wait(thread, graph, input={"messages": text}, context={"user_id": user})


def error_of(client, graph, **run):
    parts = client.runs.stream(client.threads.create()["thread_id"], graph, **run)
    return next(part.data["message"] for part in parts if part.event == "error")


@pytest.mark.slow
def test_importing_opens_nothing(tmp_path):
    """The module makes no file and starts no thread until the server asks for something."""
    code = "import threading, langgraph_memory.studio; print(threading.active_count())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "1\n"
    assert not list(tmp_path.iterdir())


def test_the_chat_comes_first():
    """Studio opens the first graph."""
    assert list(json.loads((Path(__file__).parents[2] / "langgraph.json").read_text())["graphs"]) == [
        "chat",
        "assistant",
    ]


@pytest.mark.parametrize("graph", ["chat", "assistant"])
def test_the_context_offers_a_user(client, graph):
    """Studio builds its settings form from this schema."""
    (assistant,) = client.assistants.search(graph_id=graph)
    schema = client.assistants.get_schemas(assistant["assistant_id"])["context_schema"]
    assert schema["properties"]["user_id"]["type"] == "string"


@pytest.mark.parametrize("graph", ["chat", "assistant"])
def test_a_blank_first_run_says_what_to_fill_in(client, graph):
    """The message survives the server's hiding of exceptions."""
    assert "fill in user_id" in error_of(client, graph, input={"messages": "Hello"})
    assert "fill in user_id" in error_of(client, graph, input={"messages": []})
    assert "messages" in error_of(client, graph, input={"messages": []}, context={"user_id": "blank"})


def test_a_failing_model_says_why(client, fake):
    """A wrong key is not shown as an internal error."""
    fake.replies.append(Failure(403))
    assert "API key" in error_of(client, "chat", input={"messages": "Hello"}, context={"user_id": "keyless"})


@pytest.mark.parametrize("graph", ["chat", "assistant"])
def test_a_new_thread_recalls(client, fake, graph):
    """What one thread was told reaches the model in the next, for that user alone."""
    say(client, f"{graph}-1", "高橋と申します。", graph=graph)
    _, state = say(client, f"{graph}-1", "私の名前を覚えていますか？", graph=graph)
    assert "高橋" in fake.chats[-1].text
    assert state["messages"][-1]["type"] == "ai"
    say(client, f"{graph}-2", "私の名前を覚えていますか？", graph=graph)
    assert "高橋" not in fake.chats[-1].text


def test_steps_show_what_was_recalled(client):
    """The recall step's update holds readable memories, live and in the thread's history, and tokens stream."""
    client.store.put_item(["memories", "steps", "factual"], "pet", {"text": "My cat is called Miso."})
    thread = client.threads.create()["thread_id"]
    run = {"input": {"messages": "What is my cat called?"}, "context": {"user_id": "steps"}}
    parts = list(client.runs.stream(thread, "chat", **run, stream_mode=["updates", "messages-tuple"]))
    updates = {node: update for part in parts if part.event == "updates" for node, update in part.data.items()}
    assert list(updates) == ["recall", "respond", "remember"]
    assert [it["text"] for it in updates["recall"]["recalled"]] == ["My cat is called Miso."]
    assert any(part.event == "messages" and part.data[0]["type"] == "AIMessageChunk" for part in parts)
    assert client.threads.get_history(thread)[0]["values"]["recalled"] == updates["recall"]["recalled"]


def test_the_store_view_lists_the_kinds_and_takes_edits(client, server):
    """An edit by the store routes is searchable and in the history, in another process too."""
    with Memory(server.store, background=False) as memory:
        user = memory.for_user("editor")
        for kind in ("factual", "episodic", "semantic"):
            client.store.put_item(user.namespace(kind), kind, {"text": f"A {kind} note on Osaka."})
        listed = client.store.list_namespaces(prefix=["memories", "editor"])["namespaces"]
        assert sorted(it[-1] for it in listed) == ["episodic", "factual", "semantic"]

        item = client.store.get_item(user.namespace(), "factual")
        client.store.put_item(user.namespace(), "factual", {**item["value"], "text": "I moved to Fukuoka."})
        assert client.store.search_items(["memories", "editor"], query="Fukuoka")["items"][0]["key"] == "factual"
        (edited,) = user.list(kinds="factual")
        assert [it.text for it in user.history(edited.id)] == ["A factual note on Osaka.", "I moved to Fukuoka."]


def test_a_thread_can_be_edited_and_forked(client):
    """Studio's edit of a past step names no user, and the run from it does."""
    thread, _ = say(client, "forker", "First words.")
    before_reply = next(it for it in client.threads.get_history(thread) if it["next"] == ["respond"])
    fork = client.threads.update_state(thread, {"recalled": []}, checkpoint=before_reply["checkpoint"])
    state = client.runs.wait(thread, "chat", checkpoint=fork["checkpoint"], context={"user_id": "forker"})
    assert [it["type"] for it in state["messages"]] == ["human", "ai"]


def test_a_later_turn_reads_no_more_checkpoints_than_an_earlier_one(client, server):
    """Left to itself, the server would read every checkpoint since the last snapshot, twice in each turn."""
    thread, reads = None, []
    for number in range(6):
        before = server.checkpoint_reads
        thread, state = say(client, "counter", f"Number {number}.", thread)
        reads.append(server.checkpoint_reads - before)
    assert len(state["messages"]) == 12
    assert 0 < reads[-1] <= reads[2] < 15


def test_another_users_thread_is_refused(client):
    """Even with no authentication, a thread stays with the user who began it."""
    thread, _ = say(client, "first", "My locker code is in the blue drawer.")
    with pytest.raises(Exception, match="another user"):
        say(client, "second", "Where is it?", thread)


ERASING_GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_memory.studio import shared_memory

memory = shared_memory()

async def erase(state):
    erasure = await memory.for_user(state["messages"][-1].text).aerase()
    return {"messages": [("assistant", f"{erasure.threads} {erasure.threads_left}")]}

graph = StateGraph(MessagesState).add_node(erase).add_edge(START, "erase").compile()
"""


@pytest.mark.parametrize("checkpointer", ["ours", "the server's"])
def test_erasure_reaches_the_servers_copy(dev_server, fake, tmp_path_factory, checkpointer):
    """Another process names the threads, and an erasure inside the server deletes them with their runs."""
    folder = tmp_path_factory.mktemp("erasure")
    server = dev_server(folder, reload=False, **fake.env, LANGGRAPH_MEMORY_CONSOLIDATE="false")
    settings = json.loads((folder / "langgraph.json").read_text())
    settings["graphs"]["erase"] = "./erasing.py:graph"
    if checkpointer != "ours":
        del settings["checkpointer"]
    (folder / "langgraph.json").write_text(json.dumps(settings))
    (folder / "erasing.py").write_text(ERASING_GRAPH)

    with server, get_sync_client(url=server.url, api_key=None) as client:
        doomed = sorted(say(client, "ann", "I keep a zebrafinch.", graph=graph)[0] for graph in ("chat", "assistant"))
        kept, _ = say(client, "bob", "I saw a nightjar.")
        with Memory(server.store, background=False) as memory:
            assert memory.for_user("ann").erase().threads_left == doomed
        assert "zebrafinch" in str(client.threads.get(doomed[0]))

        assert say(client, "admin", "ann", graph="erase")[1]["messages"][-1]["content"] == f"{doomed} []"
        for thread in doomed:
            with pytest.raises(NotFoundError):
                client.threads.get(thread)
        assert "zebrafinch" not in str(client.threads.search())
        assert "nightjar" in str(client.threads.get(kept))
    assert "BlockingError" not in server.log.read_text()


@pytest.mark.parametrize("graph", ["chat", "assistant"])
def test_memory_follows_an_edit_and_a_regenerate(client, server, fake, graph):
    """A chat page sends each run with the checkpoint to go on from, and an earlier one for these two."""
    user, thread = f"editor-{graph}", client.threads.create()["thread_id"]

    def run(text, checkpoint, **context):
        given = text and {"messages": text}
        client.runs.wait(thread, graph, input=given, checkpoint=checkpoint, context={"user_id": user, **context})
        return client.threads.get_state(thread)["checkpoint"]

    greeted = run("I keep bees.", None)
    run("I am allergic to shrimp.", greeted)
    run("I am allergic to peanuts.", greeted)
    assert "shrimp" not in fake.chats[-1].text
    history = client.threads.get_history(thread)
    asked = next(state for state in history if state["values"]["messages"][-1]["type"] == "human")
    run("Any news?", run("I have lupus.", run(None, asked["checkpoint"]), remember=False))
    with Memory(server.store, background=False) as memory:
        records = memory.for_user(user).list(nested=True)[::-1]
    assert [record.role for record in records] == ["user", "assistant"] * 3
    assert [record.text for record in records[::2]] == ["I keep bees.", "I am allergic to peanuts.", "Any news?"]


def test_a_run_with_no_user_leaves_nothing_in_the_thread(client, fake):
    """Whoever takes the thread next neither sees nor remembers the refused message."""
    thread = client.threads.create()["thread_id"]
    with pytest.raises(Exception, match="fill in user_id"):
        client.runs.wait(thread, "chat", input={"messages": "I take zebrafinch pills."})
    _, state = say(client, "next", "Which pills?", thread)
    assert "zebrafinch" not in f"{state} {client.threads.get_history(thread)} {fake.chats[-1].text}"


def test_everything_survives_a_restart(server, fake):
    """Threads go on and memories are recalled; the store's files never caused a reload, and nothing blocked."""
    with get_sync_client(url=server.url, api_key=None) as client:
        thread, _ = say(client, "lasting", "I work at Aoba Systems.")
    server.stop()
    log = server.log.read_text()
    assert log.count("Application started up") == 1
    assert "Reloading" not in log
    assert "BlockingError" not in log
    server.start()
    with get_sync_client(url=server.url, api_key=None) as client:
        assert len(say(client, "lasting", "And so on.", thread)[1]["messages"]) == 4
        say(client, "lasting", "Where do I work?")
    assert "Aoba Systems" in fake.chats[-1].text


@pytest.mark.parametrize("graph", ["chat", "assistant"])
def test_a_rerun_needs_no_user(client, graph):
    """Studio's re-run and resume go on as the thread's owner, and a new message with no user is refused."""
    thread, _ = say(client, f"rerun-{graph}", "First words.", graph=graph)
    first_step = client.threads.get_history(thread, limit=50)[-2]
    paused = client.runs.wait(thread, graph, checkpoint=first_step["checkpoint"], interrupt_after="*")
    assert paused["messages"][-1]["type"] == "human"
    assert client.runs.wait(thread, graph, command={"resume": "Yes"})["messages"][-1]["type"] == "ai"
    parts = client.runs.stream(thread, graph, input={"messages": "zebrafinch"})
    assert "fill in user_id" in next(part.data["message"] for part in parts if part.event == "error")
    assert "zebrafinch" not in str(client.threads.get_history(thread))
