"""How much work a change, a restart or a backlog causes. These count rows and calls; `benchmarks/` has the times."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from chromadb import Collection
from sqlalchemy import update

from benchmarks.faults import PROCESSES
from langgraph_memory import Memory
from langgraph_memory.search.pool import Pool
from langgraph_memory.storage import courtesy, ledger, session
from langgraph_memory.storage.chroma import ChromaFolder, ChromaServer
from langgraph_memory.storage.schema import jobs
from langgraph_memory.testing import HashEmbeddings
from tests.support.backends import backend  # noqa: F401
from tests.support.trust import eventually, execute, in_chroma, open_ledger, turns

embedded_only = pytest.mark.parametrize("backend", [{}], ids=["embedded"])


def add_notes(memory, user, count):
    memory.for_user(user).add_messages(turns(*(f"note {user} {number}" for number in range(count))), thread_id=user)


@pytest.fixture
def rows_read(monkeypatch):
    """How many rows each read of a space into RAM has brought."""
    counts, of = [], Pool.of
    monkeypatch.setattr(Pool, "of", lambda data: (counts.append(len(data.rows)), of(data))[1])
    return counts


@pytest.fixture
def upserts(monkeypatch):
    """How many vectors each write to Chroma has held."""
    counts, upsert = [], Collection.upsert

    def counting(collection, ids, *arguments):
        counts.append(len(ids))
        upsert(collection, ids, *arguments)

    monkeypatch.setattr(Collection, "upsert", counting)
    return counts


@pytest.fixture
def one_shard(monkeypatch):
    for kind in (ChromaFolder, ChromaServer):
        monkeypatch.setattr(kind, "shards", 1)


def found(store):
    return {item.key: item.value["text"] for item in store.search(("docs",), query="tea", limit=100)}


def test_an_overwrite_or_a_deletion_reads_only_what_changed(open_memory, rows_read):
    """Another `Memory` makes the changes, and the old items are gone from the results."""
    reader, writer = open_memory().store, open_memory().store
    items = {str(number): f"tea {number}" for number in range(30)}
    for key, text in items.items():
        writer.put(("docs",), key, {"text": text})
    assert found(reader) == items and rows_read == [30]
    writer.put(("docs",), "1", {"text": "coffee"})
    assert found(reader) == items | {"1": "coffee"}
    writer.delete(("docs",), "1")
    del items["1"]
    assert found(reader) == items and rows_read == [30, 1, 0]


@pytest.mark.parametrize(("deleted", "read"), [(3, 0), (4, 2)])
def test_a_copy_that_missed_too_many_deletions_is_read_again(memory, rows_read, monkeypatch, deleted, read):
    """The ledger's list of them stays short."""
    monkeypatch.setattr(ledger, "_REMOVALS_KEPT", 3)
    for key in "abcdef":
        memory.store.put(("docs",), key, {"text": "tea"})
    found(memory.store)
    for key in "abcdef"[:deleted]:
        memory.store.delete(("docs",), key)
    assert sorted(found(memory.store)) == list("abcdef"[deleted:]) and rows_read == [6, read]


@pytest.mark.usefixtures("one_shard")
def test_the_spaces_of_a_shard_share_a_call(open_memory, upserts):
    """All their jobs are done by it."""
    memory = open_memory(background=False)
    for user in "abcdef":
        add_notes(memory, user, 2)
    assert memory.flush() == [] and upserts == [12]
    assert memory.status().pending == {} and memory.doctor() == [] and len(in_chroma(memory)) == 12


@pytest.mark.usefixtures("one_shard")
def test_a_space_that_is_erased_during_a_shared_call_leaves_no_vector(open_memory, monkeypatch):
    """Its vectors reach Chroma after the erasure, and are removed again."""
    memory = open_memory(background=False)
    for user in "ab":
        memory.for_user(user).add("tea")
    upsert, doomed = Collection.upsert, [memory.for_user("b")]

    def erase_first(collection, *arguments):
        if doomed:
            doomed.pop().erase()
        upsert(collection, *arguments)

    monkeypatch.setattr(Collection, "upsert", erase_first)
    assert memory.flush() == [] and memory.flush() == []
    assert [metadata for _, metadata, _ in in_chroma(memory)] == [{"space": 1}]


def test_a_job_that_another_worker_runs_is_not_taken_along(open_memory):
    """Nor is one whose sibling runs, which may be removing that space's vectors."""
    memory = open_memory(background=False)
    with open_ledger(memory) as opened:
        with opened.write() as transaction:
            for space_id, key in ((1, "7"), (2, ""), (3, "")):
                transaction.enqueue("index", space_id, key, at_once=True)
            for space_id in (1, 4):
                transaction.enqueue("index", space_id)
        *_, mine = (opened.jobs.claim("index", f"elsewhere 1 {name}") for name in "abc")
        taken = opened.jobs.claim_with(mine, [job.id for job in opened.fetch(jobs.select())])
    assert [job.space_id for job in taken] == [4]


@embedded_only
def test_a_busy_process_indexes_in_small_calls(open_memory, upserts, monkeypatch):
    """Chroma stops every other thread for as long as a call takes."""
    memory = open_memory(background=False)
    for user, seconds in (("busy", 3600), ("idle", 0)):
        monkeypatch.setattr(courtesy, "_BUSY_SECONDS", seconds)
        add_notes(memory, user, 40)
        memory.for_user(user).search("note")
        memory.flush()
    assert upserts == [16, 16, 8, 40]


@embedded_only
def test_collections_that_nobody_searches_are_unloaded(open_memory, monkeypatch):
    """Past the limit, a flush opens Chroma anew for each shard, and nothing is rebuilt. Other work waits to collect."""
    monkeypatch.setattr(session, "_MOST_LOADED_BYTES", 0)
    connections, connect = [], ChromaFolder.connect
    monkeypatch.setattr(ChromaFolder, "connect", lambda folder: (connections.append(folder), connect(folder))[1])
    memory = open_memory()
    for user in "abc":
        memory.for_user(user).add("tea")
    assert memory.flush() == [] and len(connections) == 3

    memory.for_user("d").add("tea")
    execute(memory, update(jobs).values(due_at=1))
    with open_ledger(memory) as opened:
        assert eventually(lambda: (opened.jobs.next_due("index") or 0) > 1) and len(connections) == 3
    assert memory.flush() == [] and len(connections) == 4 and len(in_chroma(memory)) == 4


def index_and_get_terminated(path):
    """Ann's and Bob's shards are large enough to have been saved, and Cy's is only in Chroma's log."""
    memory = Memory(path, embeddings=HashEmbeddings())
    for user, count in (("ann", 300), ("bob", 400), ("cy", 5)):
        add_notes(memory, user, count)
    memory.flush()
    os.kill(os.getpid(), signal.SIGTERM)


def cut_the_last_save_short(folder):
    """This hits Ann's shard or Bob's, depending on where the batches of the indexing happened to end."""
    largest = max(folder.rglob("data_level0.bin"), key=lambda file: file.stat().st_size)
    os.truncate(largest, 1000)


def crash_while_loading(folder):
    script = "import os, sys, pathlib; from langgraph_memory.storage.chroma import ChromaFolder\n"
    script += "with ChromaFolder(pathlib.Path(sys.argv[1])).loading(sys.argv[2]): os._exit(0)"
    with closing(ledger.Ledger(folder.with_name("ledger.sqlite3"))) as opened:
        subprocess.run([sys.executable, "-c", script, folder, f"{opened.meta(session.GENERATION)}-shard1"], check=True)


def scramble_the_catalogue(folder):
    with (folder / "chroma.sqlite3").open("r+b") as file:
        file.write(b"\xff" * 20_000)


@pytest.mark.slow
@embedded_only
@pytest.mark.parametrize(
    ("harm", "written_again"),
    [(str, {0}), (cut_the_last_save_short, {300, 400}), (crash_while_loading, {300}), (scramble_the_catalogue, {705})],
)
def test_after_sigterm_only_what_is_in_doubt_is_rebuilt(tmp_path, open_memory, upserts, harm, written_again):
    """Chroma is whole afterwards."""
    process = PROCESSES.Process(target=index_and_get_terminated, args=(tmp_path / "store",))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGTERM
    harm(tmp_path / "store" / "chroma")
    memory = open_memory(background=False)
    assert memory.flush() == [] and sum(upserts) in written_again
    assert memory.doctor() == [] and len(in_chroma(memory)) == 705


FIRST_TURN = """
import sys, time
from langgraph_memory import Memory
from langgraph_memory.storage import session
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
session._START_UP_SECONDS = 3600  # However slow the machine is.
memory = Memory(sys.argv[1], model=ScriptedChatModel(), embeddings=HashEmbeddings(), consolidate=False)
memory.graph().invoke({"messages": "I moved last week."}, {"configurable": {"user_id": "ann", "thread_id": "new"}})
time.sleep(1.5)  # The worker has looked at its queue by now.
print(*sys.modules)
"""


@pytest.mark.slow
@embedded_only
def test_a_first_turn_loads_no_library_that_it_does_not_need(open_memory):
    """Not even Chroma, for the index jobs that an earlier process has left."""
    with open_memory(background=False) as memory:
        memory.for_user("ann").add("tea")
    execute(memory, update(jobs).values(due_at=1))
    loaded = subprocess.check_output([sys.executable, "-c", FIRST_TURN, memory.path], text=True).split()
    slow = {"alembic", "chromadb", "google.genai", "holidays", "langchain", "onnx", "onnxruntime", "wordfreq"}
    assert "langgraph" in loaded and slow.isdisjoint(loaded)
