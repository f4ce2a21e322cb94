import socket
import threading
from itertools import count

import pytest

from langgraph_memory import Scope
from langgraph_memory.errors import AccessError, StorageError, UsageError
from langgraph_memory.testing import ScriptedChatModel
from tests.support.trust import in_chroma, texts, thread, transcript


@pytest.fixture
def used(open_memory):
    memory = open_memory(model=ScriptedChatModel(), consolidate=False)
    ann = memory.for_user("ann")
    ann.update(ann.add("tea").id, "緑茶")
    for user in ("ann", "bob", "cy"):
        memory.graph().invoke({"messages": f"I am {user}"}, thread(user, f"{user}1"))
    memory.for_user("cy").erase()
    memory.flush()
    return memory


def assert_same(copy, original):
    ann = original.for_user("ann")
    (note,) = ann.list(kinds="factual")
    assert copy.for_user("ann").list() == ann.list() and copy.for_user("ann").history(note.id) == ann.history(note.id)
    assert texts(copy.for_user("ann").search("緑茶", limit=1)) == ["緑茶"]
    assert transcript(copy, "ann1") == ["I am ann", "OK."] and transcript(copy, "cy1") == []
    with pytest.raises(AccessError):
        copy.graph().invoke({"messages": "Hello"}, thread("bob", "ann1"))
    copy.graph().invoke({"messages": "I am dee"}, thread("dee", "dee1"))
    assert copy.flush() == [] and copy.doctor() == [] and original.for_user("dee").list() == []


def test_backup_of_a_running_store(used, open_memory, tmp_path):
    """Taken amid writes, it opens as a whole store with every write up to some moment, threads included."""
    stop, started = threading.Event(), threading.Event()

    def write():
        for number in count():
            used.for_user("eve").add(f"{number:05}")
            started.set()
            if stop.is_set():
                return

    (writer := threading.Thread(target=write)).start()
    started.wait()
    used.backup(tmp_path / "copy")
    stop.set()
    writer.join()
    assert {file.stat().st_mode & 0o077 for file in (tmp_path / "copy", *(tmp_path / "copy").iterdir())} == {0}
    assert_same(copy := open_memory(path=tmp_path / "copy"), used)
    kept = texts(copy.for_user("eve").list())
    assert kept and kept == [f"{number:05}" for number in range(len(kept))]


def test_backup_overwrites_nothing(memory):
    """A folder that holds anything is refused, the store's own among them."""
    with pytest.raises(UsageError, match="new or empty"):
        memory.backup(memory.path)


def test_doctor_reports_a_damaged_ledger(used, open_memory):
    """It points to a backup."""
    used.close()
    with (used.path / "ledger.sqlite3").open("r+b") as file:
        file.seek(-8 * 4096, 2)
        file.write(b"\xff" * 4 * 4096)
    (problem,) = open_memory(background=False).doctor(repair=True)
    assert "Restore a backup" in problem


@pytest.mark.parametrize("stage", [None, "records", "threads", "index"])
def test_move(servers, used, open_memory, stage):
    """Everything arrives on the servers, also at a second attempt after an interruption and further changes."""

    def interrupt(what, done, total):
        if what == stage and (done == total == 1 or what != "threads"):
            raise KeyboardInterrupt

    if stage:
        with pytest.raises(KeyboardInterrupt):
            used.move_to(**servers, progress=interrupt)
        used.for_user("bob").erase()
    used.move_to(**servers)
    moved = open_memory(**servers)
    assert moved.status().pending.keys() <= {"purge"} and len(in_chroma(moved)) == (4 if stage else 6)
    assert transcript(moved, "bob1") == transcript(used, "bob1")
    assert_same(moved, used)
    with pytest.raises(UsageError, match="empty database"):
        used.move_to(**servers)


def test_move_refuses_another_stores_database(servers, used, open_memory):
    """The target keeps what it had."""
    (other := open_memory(**servers)).for_user("zed").add("coffee")
    with pytest.raises(UsageError, match="not this store's"):
        used.move_to(**servers)
    assert other.scopes() == [Scope(user_id="zed")]


def test_move_notices_a_write(used, servers):
    """A write that the copy may have missed is an error, not a loss."""
    with pytest.raises(StorageError, match="changed while"):
        used.move_to(**servers, progress=lambda what, *_: what == "records" and used.for_user("ann").add("late"))


def test_move_with_chroma_away(servers, used):
    """The error says to move again, and that completes it."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(StorageError, match="not the index"):
            used.move_to(servers["postgres_url"], f"http://127.0.0.1:{closed.getsockname()[1]}")
    used.move_to(**servers)


def test_prune(used):
    """It thins the threads named and no others, and each keeps its latest state."""

    def lengths():
        return [len(list(used.checkpointer.list({"configurable": {"thread_id": name}}))) for name in ("ann1", "bob1")]

    ann, bob = lengths()
    assert used.prune([]) == used.prune(["ann1"], Scope(user_id="bob")) == 0
    assert used.prune(scope=Scope(user_id="ann")) == 1 and lengths()[0] < ann and lengths()[1] == bob
    assert used.prune() == 2 and transcript(used, "bob1") == ["I am bob", "OK."]
