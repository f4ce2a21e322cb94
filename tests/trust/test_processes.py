import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_memory import Memory
from langgraph_memory.testing import HashEmbeddings
from tests.support.backends import backend  # noqa: F401
from tests.support.trust import eventually, in_chroma, processes, texts, turns

ROUNDS = 4


def hammer(memory, name):
    """Four threads write for one user, and each reads its own writes at once."""

    def write(number):
        handle = memory.for_user("ann")
        for word in (f"{name}t{number}r{turn}" for turn in range(ROUNDS)):
            handle.add(f"note {word}")
            handle.add_messages(turns(f"turn {word}"), thread_id="shared")
            assert {f"note {word}", f"turn {word}"} <= set(texts(handle.search(word, limit=100)))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    assert memory.flush() == []


def open_and_hammer(settings, name):
    with Memory(embeddings=HashEmbeddings(), **settings) as memory:
        hammer(memory, name)


def assert_whole(memory, writers):
    stored = texts(memory.for_user("ann").list())
    assert len(stored) == len(set(stored)) == writers * 4 * ROUNDS * 2
    assert memory.flush() == [] and memory.doctor() == [] and len(in_chroma(memory)) == len(stored)


@pytest.mark.slow
def test_four_processes_and_sixteen_threads(tmp_path, backend, open_memory):  # noqa: F811
    """They create one store at the same moment, lose nothing, and no vector is missing from Chroma."""
    with processes(4) as pool:
        list(pool.map(open_and_hammer, [{"path": tmp_path / "store", **backend}] * 4, "abcd"))
    assert_whole(open_memory(), 4)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_forked_workers(open_memory):
    """Children of a process that has Chroma open go on with its Memory, and it sees their writes."""
    memory = open_memory(ram_mb=0)
    hammer(memory, "parent")
    children = [multiprocessing.get_context("fork").Process(target=hammer, args=(memory, name)) for name in "ab"]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
        child.kill()
    assert [child.exitcode for child in children] == [0, 0]
    assert_whole(memory, 3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_on_its_own(tmp_path, backend, open_memory):  # noqa: F811
    """Its flush fills Chroma although the parent, which had used Chroma, has closed its Memory."""
    open_and_hammer(settings := {"path": tmp_path / "store", **backend}, "parent")
    child = multiprocessing.get_context("fork").Process(target=open_and_hammer, args=(settings, "child"))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0 and open_memory(background=False).status().pending == {}


def write_and_wait_for_vectors(memory):
    assert threading.active_count() == 1
    memory.for_user("ann").add_messages(turns("I like tea"), thread_id="t")
    assert "memory-embed" in {each.name for each in threading.enumerate()}
    assert eventually(lambda: memory.status().unembedded == 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_starts_its_worker_at_its_first_write(memory):
    """Until then it has no threads, and afterwards it needs no flush."""
    child = multiprocessing.get_context("fork").Process(target=write_and_wait_for_vectors, args=(memory,))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_two_objects_on_one_folder(open_memory):
    """Each sees the other's writes and erasures at once, and the second carries on when the first closes."""
    first, second = open_memory(), open_memory()
    first.for_user("ann").add("tea")
    assert first.flush() == [] and texts(second.for_user("ann").search("tea")) == ["tea"]
    second.for_user("ann").erase()
    assert first.for_user("ann").search("tea") == []
    second.for_user("ann").add("coffee")
    assert second.flush() == [] and len(in_chroma(first)) == 1
    first.close()
    second.for_user("ann").add("juice")
    assert second.flush() == [] and len(in_chroma(second)) == 2


SCRIPT = """
import sys, threading
from langgraph_memory import Memory
from langgraph_memory.storage import worker
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
called = threading.Event()
worker.STOP_SECONDS = 0.1
hanging = ScriptedChatModel(replies=lambda prompt: (called.set(), threading.Event().wait()))
memory = Memory(embeddings=HashEmbeddings(), extractor=hanging, ram_mb=0)
memory.for_user("ann").add_messages([("user", "I live in Osaka")], thread_id="t")
memory.flush(timeout=0)
called.wait()
memory.for_user("ann").search("Osaka")  # Chroma is still loading at exit
memory.for_user("ann").add_messages([("user", "I like tea")], thread_id="t")
"""


@pytest.mark.slow
def test_script_that_never_closes(tmp_path, backend, open_memory):  # noqa: F811
    """It ends quietly in spite of a hanging model, with its turns embedded and its extraction still queued."""
    settings = {f"LANGGRAPH_MEMORY_{name.upper()}": value for name, value in {"path": "store", **backend}.items()}
    ended = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | settings, cwd=tmp_path, capture_output=True, timeout=100
    )
    assert (ended.returncode, ended.stderr) == (0, b"")
    memory = open_memory(background=False)
    assert texts(memory.for_user("ann").list()) == ["I like tea", "I live in Osaka"]
    assert memory.status().unembedded == 0 and memory.status().pending["extract"] == 1
    assert os.listdir(tmp_path) in (["store"], [])  # noqa: PTH208
