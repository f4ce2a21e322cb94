import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_memory import Memory
from langgraph_memory.search import retriever, working_sets
from langgraph_memory.search.pool import Pool
from langgraph_memory.storage.rows import Row, Slice, pack_vector
from langgraph_memory.testing import HashEmbeddings
from langgraph_memory.writing.drafts import draft
from tests.support.recall import chatter, texts, unrelated, write

CHANGES = st.dictionaries(
    st.integers(1, 6),
    st.tuples(st.sampled_from(["tea", "green tea", "the", "long walk. " * 90]), st.booleans(), st.booleans()),
)


@pytest.fixture
def bytes_held(monkeypatch):
    """A function that says how much RAM the stores which this test opens keep for their spaces."""
    made = []

    def make(*arguments):
        made.append(working_sets.WorkingSets(*arguments))
        return made[-1]

    monkeypatch.setattr(retriever, "WorkingSets", make)
    return lambda: sum(each.nbytes for each in made)


def as_slice(changes):
    rows, parts = [], []
    for pk, (text, embedded, forgotten) in changes.items():
        row, passages = draft(Row(pk=pk, text=text, state="forgotten" if forgotten else "current"))
        rows.append(row)
        for start, stop, terms, *_ in passages:
            parts.append((pk, start, start, stop, terms, pack_vector(np.array([pk, stop])) if embedded else None))
    return Slice(rows, parts)


def contents(pool):
    def passage(at):
        return pool.rows[pool.passages["row"][at]], int(pool.passages["start"][at])

    assert list(pool.terms) == sorted(pool.terms)
    assert [row.pk for row in pool.rows] == list(pool.table["pk"])
    postings = zip(pool.terms.tolist(), pool.postings.tolist(), strict=True)
    vectors = {passage(at): float(vector.sum()) for at, vector in enumerate(pool.vectors)}
    return vectors, {(term, passage(at), count) for term, (at, count, _) in postings}


@given(st.lists(CHANGES))
def test_increments_equal_a_reload(history):
    """A pool that took changes one by one holds what a new pool of the result holds."""
    pool, state = Pool.of(as_slice({})), {}
    for changes in history:
        pool, state = pool.updated(as_slice(changes)), state | changes
    assert contents(pool) == contents(Pool.of(as_slice(state)))


def test_another_writer_is_seen(open_memory):
    """A space in RAM follows what another `Memory` on the same store adds, forgets and erases."""
    reader, writer = open_memory().for_user("u"), open_memory().for_user("u")
    first = writer.add("green tea")
    assert texts(reader.search("tea")) == ["green tea"]
    writer.add("black tea")
    writer.forget(first.id)
    assert texts(reader.search("tea")) == ["black tea"]
    writer.erase()
    writer.add("white tea")
    assert texts(reader.search("tea")) == ["white tea"]


def test_the_byte_limit(open_memory, bytes_held):
    """Spaces are let go to keep within the limit, one that cannot fit is not held, and erasure frees RAM."""
    memory = open_memory(ram_mb=1)
    for number, count in enumerate([200, 200, 200, 500]):
        user = memory.for_user(str(number))
        write(memory, user, *unrelated(count))
        assert "camera" in user.search("camera")[0].text
        assert 0 < bytes_held() <= 2**20
    for number in range(3):
        memory.for_user(str(number)).erase()
    assert bytes_held() == 0


def test_a_larger_space_is_loaded_once_it_is_active(open_memory, monkeypatch, bytes_held):
    """The first search of a larger space goes by the indexes, and finds the same best hit as RAM does then."""
    monkeypatch.setattr(working_sets, "SMALL_SPACE", 50)
    memory = open_memory()
    user = memory.for_user("u")
    chatter(user, unrelated(300))
    memory.flush()
    cold = user.search("polished guitar Tuesday")[0]
    assert bytes_held() == 0
    assert user.search("polished guitar Tuesday")[0].id == cold.id
    assert bytes_held() > 0


def test_threads_read_their_writes(open_memory):
    """Threads that write and search one space at once each find what they wrote."""
    user = open_memory().for_user("u")

    def work(number):
        return user.add(f"token{number}").id == user.search(f"token{number}")[0].id

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(work, range(60)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_searches(open_memory):
    """A child process can use the spaces that its parent held."""
    user = open_memory().for_user("u")
    user.add("green tea")
    user.search("tea")
    if not (child := os.fork()):
        try:
            os._exit(texts(user.search("tea")) != ["green tea"])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(("count", "searches"), [(250, 2), (450, 1)])
def test_with_ram_off_a_small_space_ranks_the_same(tmp_path, bytes_held, count, searches):
    """A first search, and any search of a very small space, get the scores that RAM gives, and nothing is kept."""
    scores = {}
    for ram_mb in (0, 512):
        with Memory(tmp_path / str(ram_mb), embeddings=HashEmbeddings(), consolidate=False, ram_mb=ram_mb) as memory:
            user = memory.for_user("u")
            chatter(user, unrelated(count))
            memory.flush()
            scores[ram_mb] = [hit.score for _ in range(searches) for hit in user.search("Did I repair the kettle?")]
            assert bool(bytes_held()) == bool(ram_mb)
    assert scores[0] == pytest.approx(scores[512])
