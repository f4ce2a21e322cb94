"""A release that derives terms, traits or dates differently makes the stored ones anew."""

import os
import signal
import time

import numpy as np
import pytest
from sqlalchemy import Engine, event, select

from benchmarks.faults import PROCESSES
from langgraph_memory import Memory
from langgraph_memory.language.traits import CORE
from langgraph_memory.storage import derived, postings, schema
from langgraph_memory.storage.rows import POSTING, invert
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.testing import HashEmbeddings
from langgraph_memory.writing import derivation, drafts
from tests.search.test_spellings import found_by_keywords
from tests.support.backends import backend  # noqa: F401
from tests.support.trust import open_ledger, texts, turns

TRIPS = [f"Trip {number} went to Łódź" for number in range(40)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    use_small_batches(monkeypatch)


def use_small_batches(monkeypatch):
    monkeypatch.setattr(postings, "SEAL_AFTER", 8)
    monkeypatch.setattr(derivation, "PASSAGES_PER_BATCH", 7)
    monkeypatch.setattr(derivation, "PASSAGES_PER_SEGMENT", 12)


@pytest.fixture
def old(open_memory, monkeypatch):
    """A store that is written by a release which keeps the stroke of an ł, and finds no traits."""
    with monkeypatch.context() as patch:
        patch.setattr(drafts, "DERIVATION_VERSION", 1)
        patch.setattr(drafts, "fold", lambda text: text.casefold().replace("ł", "ll"))
        patch.setattr(drafts, "traits_of", lambda *_: 0)
        memory = open_memory(background=False)
        ann = memory.for_user("ann")
        for start in range(0, len(TRIPS), 10):
            ann.add_messages(turns(*TRIPS[start : start + 10]), thread_id=f"t{start}")
        ann.add("The weather was fine. " * 200 + "Then came Wrocław.")
        ann.forget(ann.add("Salary from Białystok").id)
        ann.update(ann.add("Visited Słupsk").id, "Visited Płock")
        memory.store.put(("settings",), "home", {"text": "I live in Łeba"})
        memory.store.put((*ann.scope.path.split("."), "factual"), "hidden", {"text": "I live in Łeba"}, index=False)
        memory.close()
    return memory


def table(memory, name):
    with open_ledger(memory) as ledger:
        found = schema.tables.tables[name]
        return [dict(row._mapping) for row in ledger.fetch(select(found).order_by(*found.primary_key))]


def without(rows, *columns):
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]


def assert_up_to_date(memory):
    """Each memory is stored as `draft` gives it, and the keyword index lists each sealed passage's terms once."""
    with open_ledger(memory) as ledger:
        for space in ledger.spaces_where():
            batch, _ = derived.read_batch(ledger, space.id, 0, space.size)
            for row, passages in batch:
                if row.kind:
                    assert drafts.draft(row) == (row, list(passages.values()))
            sealed = {id_: each.terms for _, some in batch for id_, each in some.items() if id_ <= space.sealed}
            terms, entries = invert(list(sealed.values()), np.array(list(sealed), np.int64))
            segments = ledger.fetch(select(schema.postings).where(schema.postings.c.space_id == space.id))
            stored = [(each.term, entry) for each in segments for entry in np.frombuffer(each.data, POSTING).tolist()]
            assert sorted(stored) == sorted(zip(terms.tolist(), entries.tolist(), strict=True))


def run_job(ledger, job):
    return derivation.DerivationJob(ledger, UserZones(ledger, None)).run(job)


def run_batches(memory):
    """Run the derive jobs by hand, and yield after each batch."""
    with open_ledger(memory) as ledger:
        while job := ledger.jobs.claim("derive", "elsewhere 1 test"):
            ledger.jobs.finish(job, more=run_job(ledger, job))
            yield job.key


def test_only_what_is_derived_changes(old, open_memory):
    """Terms, traits and the index are made anew. Other columns, vectors, plain items and the audit log stay."""
    before = {name: table(old, name) for name in ("records", "passages", "audit", "postings")}
    assert len({row["segment"] for row in before["postings"]}) > 3
    memory = open_memory(background=False)
    assert memory.status().pending["derive"] == 2
    list(run_batches(memory))
    assert "derive" not in memory.status().pending
    assert_up_to_date(memory)
    records = table(memory, "records")
    derived_columns = ("version", "traits", "dates", "last_date")
    assert without(records, *derived_columns) == without(before["records"], *derived_columns)
    assert records[-2:] == before["records"][-2:] and records != before["records"]
    assert without(table(memory, "passages"), "terms") == without(before["passages"], "terms")
    assert table(memory, "passages")[-1]["terms"] == b"" and table(memory, "audit") == before["audit"]


@pytest.mark.parametrize("ram_mb", [64, pytest.param(0, marks=pytest.mark.slow)])
def test_search_works_throughout(old, open_memory, ram_mb):
    """Unchanged keywords match after every batch, and the new ones at the end, in a restored memory too."""
    memory = open_memory(background=False, ram_mb=ram_mb)
    ann = memory.for_user("ann")
    assert not found_by_keywords(ann, "Lodz")
    for _ in run_batches(memory):
        assert TRIPS[17] in found_by_keywords(ann, "17")
    assert found_by_keywords(ann, "Lodz") == set(TRIPS)
    assert found_by_keywords(ann, "Wroclaw") and not found_by_keywords(ann, "Bialystok")
    ann.restore(ann.forgotten()[0].id)
    assert found_by_keywords(ann, "Bialystok") == {"Salary from Białystok"}


def test_new_columns_are_filled_and_the_profile_is_kept(open_memory, monkeypatch):
    """Whatever `draft` gives is stored, with the old passage bounds, and a note that was in the profile stays there."""
    with open_memory(background=False) as memory:
        memory.for_user("ann").add("Drinks tea", metadata={"core": True})
    draft = drafts.draft

    def next_draft(row, zone, spans):
        return draft(row, zone, spans)._replace(row=row._replace(traits=1, dates="[[5,6]]", last_date=5))

    monkeypatch.setattr(drafts, "DERIVATION_VERSION", drafts.DERIVATION_VERSION + 1)
    monkeypatch.setattr(drafts, "draft", next_draft)
    monkeypatch.setattr(drafts, "split_passages", lambda text: [(0, 3), (3, len(text))])
    list(run_batches(open_memory(background=False)))
    ((row,), (passage,)) = table(memory, "records"), table(memory, "passages")
    assert (row["traits"], row["dates"], row["last_date"], passage["stop"]) == (CORE | 1, "[[5,6]]", 5, 10)


@pytest.mark.parametrize("step", ["rows", "index"])
def test_an_erasure_in_the_middle_loses_nothing(old, open_memory, step):
    """The job follows the remaining rows into their new space."""
    memory = open_memory(background=False)
    batches = run_batches(memory)
    next(key for key in batches if key.startswith(step) and key != "index 0")
    memory.for_user("ann", thread_id="t10").erase()
    list(batches)
    assert_up_to_date(memory)
    assert found_by_keywords(memory.for_user("ann"), "Lodz") == {*TRIPS[:10], *TRIPS[20:]}


def test_close_leaves_the_work_to_the_next_opening(old, open_memory, monkeypatch):
    """A program that writes a little just after an upgrade does not wait for its space to be derived."""
    with monkeypatch.context() as patch:
        patch.setattr(derivation.DerivationJob, "run", lambda *_: time.sleep(0.01) or True)  # It never ends.
        memory = open_memory()
        memory.for_user("ann").add("Back from Łomża")
        assert memory.close(timeout=30) == []
    memory = open_memory(background=False)
    assert memory.status().pending["derive"] == 2
    list(run_batches(memory))
    assert_up_to_date(memory)


def test_a_replaced_job_writes_nothing(old, open_memory):
    """A worker that is overtaken by another release leaves the rows to that release."""
    memory = open_memory(background=False)
    before = table(memory, "passages")
    with open_ledger(memory) as ledger:
        job = ledger.jobs.claim("derive", "elsewhere 1 test")
        for version in (99, drafts.DERIVATION_VERSION):
            derived.adopt_version(ledger, version)
            run_job(ledger, job)
    assert table(memory, "passages") == before


def test_an_up_to_date_store_is_opened_with_one_read(memory, open_memory):
    """The version is read once, and nothing is written."""
    memory.for_user("ann").add("tea")
    memory.close()
    statements = []

    def record(_connection, _cursor, statement, parameters, *_):
        statements.append(f"{statement} {parameters}")

    event.listen(Engine, "before_cursor_execute", record)
    try:
        open_memory(background=False)
    finally:
        event.remove(Engine, "before_cursor_execute", record)
    (read,) = [statement for statement in statements if "deriv" in statement]
    assert read.startswith("SELECT")


def derive_in_process(path, storage, killed_in):
    patch = pytest.MonkeyPatch()
    use_small_batches(patch)
    if killed_in:
        module, name = {"rows": (derived, "store_changes"), "index": (postings, "reseal")}[killed_in]
        write, calls = getattr(module, name), []

        def write_and_die(*arguments):
            calls.append(write(*arguments))
            if len(calls) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            return calls[-1]

        patch.setattr(module, name, write_and_die)
    with Memory(path, embeddings=HashEmbeddings(), background=False, **storage) as memory:
        memory.for_user("ann").add(f"Łomża {os.getpid()}")
        assert memory.flush() == []


@pytest.mark.slow
def test_kills_and_two_processes_lose_nothing(old, open_memory, backend):  # noqa: F811
    """After a kill in each step, two processes that also write finish the work, and `flush` waits for it."""

    def run(*kills):
        children = [PROCESSES.Process(target=derive_in_process, args=(old.path, backend, kill)) for kill in kills]
        for child in children:
            child.start()
        for child in children:
            child.join()
        return [child.exitcode for child in children]

    assert run("rows") == run("index") == [-signal.SIGKILL]
    assert [job["key"][:5] for job in table(old, "jobs") if job["kind"] == "derive"] == ["index"]
    assert run(None, None) == [0, 0]
    assert_up_to_date(old)
    memory = open_memory()
    assert len([text for text in texts(memory.for_user("ann").list()) if "Łomża" in text]) == 4
    assert memory.doctor() == []
