import gc
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
import weakref

import pytest

from langgraph_memory import Memory
from langgraph_memory.errors import StorageError, UsageError
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from tests.support.embeddings import WatchedEmbeddings
from tests.support.extractor import add, extractor, facts
from tests.support.trust import eventually, processes, texts, thread, turns


@pytest.fixture
def hang():
    """A call that returns only when the test is over."""
    over = threading.Event()
    yield lambda *_: over.wait()
    over.set()


def fill_the_disk(folder):
    """Write until no file may grow, and again once there is room."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits, acknowledged = resource.getrlimit(resource.RLIMIT_FSIZE), []
    with Memory(folder, embeddings=HashEmbeddings()) as memory:
        ann = memory.for_user("ann")
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
        with pytest.raises(StorageError, match=r"ledger at .* failed: .*disk"):
            for number in range(1000):
                acknowledged.append(ann.add(f"note {number}").text)
        assert texts(ann.search("note 0", limit=1)) == ["note 0"]
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return [*acknowledged, ann.add("afterwards").text]


@pytest.mark.slow
def test_full_disk(tmp_path, open_memory):
    """The write fails clearly, reads go on, and the store holds exactly what was acknowledged."""
    with processes() as pool:
        acknowledged = pool.submit(fill_the_disk, tmp_path / "store").result()
    memory = open_memory()
    assert texts(memory.for_user("ann").list()) == sorted(acknowledged)
    assert memory.flush() == [] and memory.doctor() == []


@pytest.mark.parametrize("listening", [False, True], ids=["dead", "hanging"])
def test_chroma_server_is_away(open_memory, monkeypatch, listening):
    """Writes and searches go on, and flush reports the jobs, which stay queued."""
    monkeypatch.setattr("langgraph_memory.storage.chroma.SERVER_TIMEOUT", 0.2)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen(100)
        memory = open_memory(chroma_url=f"http://127.0.0.1:{server.getsockname()[1]}", ram_mb=0)
        for user in "abcde":
            memory.for_user(user).add("tea")
            assert texts(memory.for_user(user).search("tea")) == ["tea"]
        failures = memory.flush()
    assert len(failures) == 5 and all("Chroma failed" in each.error and not each.parked for each in failures)


@pytest.mark.parametrize("hanging", [False, True], ids=["dead", "hanging"])
def test_embedder_is_away(open_memory, hang, hanging):
    """The turn is answered, kept and found by keywords, and embedded once the embedder is back."""
    embeddings = WatchedEmbeddings()
    embeddings.down = True
    if hanging:
        embeddings._embed = hang
    memory = open_memory(embeddings=embeddings, embed_timeout=0.05, model=ScriptedChatModel(), consolidate=False)
    memory.graph().invoke({"messages": "I live in Osaka"}, thread("ann", "t"))
    assert {failure.job for failure in memory.flush()} == {"embed"}
    assert "I live in Osaka" in memory.for_user("ann").context("Osaka")
    memory.close()
    memory = open_memory(embeddings=WatchedEmbeddings())
    memory.retry()
    assert memory.flush() == [] and memory.status().unembedded == 0


def test_hanging_extractor(open_memory, hang, monkeypatch):
    """Flush and close keep their time limits, and the next Memory takes the job up at once."""
    monkeypatch.setattr("langgraph_memory.storage.worker.STOP_SECONDS", 0.1)
    memory = open_memory(extractor=(model := ScriptedChatModel(replies=hang)))
    memory.for_user("ann").add_messages(turns("I live in Osaka"), thread_id="t")
    assert "extract" in [failure.job for failure in memory.flush(timeout=0.1)] and eventually(lambda: model.prompts)
    assert "extract" in [failure.job for failure in memory.close(timeout=0.1)]
    memory = open_memory(extractor=extractor({"Osaka": [add("Lives in Osaka")]}))
    assert memory.flush() == [] and facts(memory) == [] and facts(memory, "ann") == ["Lives in Osaka"]


def test_closed_memory(memory):
    """Closing twice is harmless, and any other use says what is wrong."""
    ann = memory.for_user("ann")
    assert memory.close() == memory.close() == []
    for call in (lambda: ann.add("tea"), ann.list, memory.flush):
        with pytest.raises(UsageError, match="closed"):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, "gemini"])
def test_dropped_memory_lets_go(tmp_path, model):
    """One that nobody refers to any more stops its threads."""
    earlier_threads = set(threading.enumerate())
    memory = Memory(tmp_path, embeddings=HashEmbeddings(), model=model)
    its_threads = set(threading.enumerate()) - earlier_threads
    assert its_threads
    memory.for_user("ann").add("tea")
    reference = weakref.ref(memory)
    del memory

    def has_let_go():
        gc.collect()
        return reference() is None and not any(each.is_alive() for each in its_threads)

    assert eventually(has_let_go)


def test_a_folder_that_is_deleted_and_opened_again_works(open_memory):
    """That holds while the first memory is still open, as after a notebook's cell is run again."""
    first = open_memory()
    first.for_user("ann").add("tea")
    assert first.flush() == []
    shutil.rmtree(first.path)
    second = open_memory()
    second.for_user("ann").add("coffee")
    assert (second.flush(), second.doctor()) == ([], [])


@pytest.mark.slow
def test_an_apps_exit_hook_can_still_write(tmp_path):
    """It was registered before the memory was opened."""
    script = """
import atexit, sys
from langgraph_memory import Memory
from langgraph_memory.testing import HashEmbeddings
atexit.register(lambda: memory.for_user("ann").add_messages([("user", "bye")], thread_id="t"))
memory = Memory(sys.argv[1], embeddings=HashEmbeddings())
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    with Memory(tmp_path, embeddings=HashEmbeddings()) as memory:
        assert [record.text for record in memory.for_user("ann").list()] == ["bye"]
