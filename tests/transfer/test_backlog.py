"""How a large import is embedded while the store is in use."""

import threading
import time

import pytest

from langgraph_memory.testing import HashEmbeddings
from tests.transfer.histories import MAY_1, exchange


class Recording(HashEmbeddings):
    """Keeps each batch of documents, and takes `seconds` for it."""

    def __init__(self, seconds=0.0):
        super().__init__()
        self.batches = []
        self.seconds = seconds
        self.has_begun = threading.Event()

    def embed_documents(self, texts):
        self.batches.append(texts)
        self.has_begun.set()
        time.sleep(self.seconds)
        return super().embed_documents(texts)


@pytest.fixture
def backlog(open_memory, save):
    """A store that another process has left with 2,000 passages to embed."""
    with open_memory(embeddings=Recording(), background=False) as memory:
        export = [exchange(f"c{n}", f"Question {n}", f"Reply {n}", at=MAY_1 + n * 60) for n in range(1000)]
        memory.import_from(save("a.json", export), memory.for_user("mio"))


def test_own_words_are_embedded_first_and_newest_first(open_memory, save):
    """The order of the file does not matter."""
    memory = open_memory(embeddings=(embeddings := Recording()), background=False)
    export = [exchange(f"c{day}", f"Question {day}", f"Reply {day}", at=MAY_1 + day * 86_400) for day in (2, 3, 1)]
    memory.import_from(save("a.json", export), memory.for_user("mio"))
    assert memory.flush() == []
    assert embeddings.batches == [["Question 3", "Question 2", "Question 1", "Reply 3", "Reply 2", "Reply 1"]]


def test_a_chat_neither_waits_behind_the_backlog_nor_for_it(open_memory, backlog):
    """Keywords find the past at once, the new message is embedded, and `close` leaves the rest queued."""
    with open_memory(embeddings=(embeddings := Recording(seconds=0.1))) as memory:
        assert embeddings.has_begun.wait(10)
        mio = memory.for_user("mio")
        assert "Reply 7" in [record.text for record in mio.search("Reply 7", limit=2)]
        mio.add_messages([("user", "Something new")], thread_id="t")
    assert "Something new" in [batch[0] for batch in embeddings.batches]
    assert open_memory(embeddings=Recording(), background=False).status().unembedded > 0


def test_a_process_finishes_its_own_import_at_close(open_memory, save):
    """A short script leaves nothing for the next."""
    with open_memory() as memory:
        memory.import_from(save("a.json", [exchange("a", "One", "Two")]), memory.for_user("mio"))
    assert open_memory(background=False).status().unembedded == 0
