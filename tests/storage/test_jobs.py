import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from langgraph_memory.errors import ModelError, StorageError
from langgraph_memory.storage import leases
from langgraph_memory.storage.jobs import MAX_ATTEMPTS
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.schema import jobs
from langgraph_memory.storage.worker import Handler, Worker
from langgraph_memory.support import clock
from tests.support.backends import backend  # noqa: F401


@pytest.fixture
def ledger(tmp_path, backend):  # noqa: F811
    ledger = Ledger(backend.get("postgres_url") or tmp_path / "ledger.sqlite3")
    yield ledger
    ledger.close()


@pytest.fixture
def extract_with(ledger):
    """Builds a worker whose one handler runs the extract jobs."""
    with ExitStack() as stack:

        def build(run, ready=lambda: True):
            worker = Worker(ledger, {"extract": Handler(run, ready)})
            stack.callback(worker.stop)
            return worker

        yield build


def queue(ledger, space_id, key="", **options):
    with ledger.write() as transaction:
        transaction.enqueue("extract", space_id, key, **options)


def set_all(ledger, **values):
    with ledger.db.write() as connection:
        connection.execute(update(jobs).values(values))


def test_one_job_of_a_space_at_a_time(ledger):
    """Of many workers that claim at once, one gets a job of each space."""
    for space_id, key in ((space_id, key) for space_id in (1, 2) for key in "abcd"):
        queue(ledger, space_id, key, at_once=True)
    with ThreadPoolExecutor(8) as threads:
        claimed = list(threads.map(lambda _: ledger.jobs.claim("extract", "elsewhere 1 a"), range(24)))
    assert sorted(job.space_id for job in claimed if job) == [1, 2]


def test_work_that_arrives_during_a_run_is_kept(ledger):
    """The job stays queued although its run went well."""
    queue(ledger, 1, at_once=True)
    job = ledger.jobs.claim("extract", "elsewhere 1 a")
    queue(ledger, 1)
    ledger.jobs.finish(job, more=False)
    assert ledger.jobs.pending() == {"extract": 1}


def test_job_can_start_as_failed(ledger):
    """An item that was set aside gets a job that reports its error and waits for its backoff."""
    queue(ledger, 1, "7", failed=ModelError("Unreadable."))
    (failure,) = ledger.jobs.failures()
    assert (failure.error, failure.attempts) == ("Unreadable.", 1)
    assert ledger.jobs.claim("extract", "elsewhere 1 a") is None


def test_job_with_a_key_does_not_replace_the_plain_one(ledger):
    """One transaction can queue both for the same space."""
    with ledger.write() as transaction:
        transaction.enqueue("extract", 1, "7")
        transaction.enqueue("extract", 1)
    assert ledger.jobs.pending() == {"extract": 2}


def test_leases(ledger):
    """An ended run's job is free at once, another machine's when its lease is over, and a late finish is ignored."""
    queue(ledger, 1, at_once=True)
    with leases.holding() as holder:
        assert ledger.jobs.claim("extract", holder)
        ledger.jobs.release_abandoned()
        assert ledger.jobs.claim("extract", "elsewhere 1 a") is None
    ledger.jobs.release_abandoned()
    late = ledger.jobs.claim("extract", "elsewhere 1 a")
    ledger.jobs.release_abandoned()
    assert ledger.jobs.claim("extract", "elsewhere 1 b") is None
    set_all(ledger, leased_until=clock.now() - 1)
    assert ledger.jobs.claim("extract", "elsewhere 1 b")
    ledger.jobs.finish(late, more=False)
    assert ledger.jobs.running("extract")


@pytest.mark.parametrize(
    ("error", "parked"),
    [(KeyError("my diary"), True), (ModelError("Slow down.", retry_after=1), False), (StorageError("Away."), False)],
)
def test_parking(ledger, extract_with, error, parked):
    """A poisoned job is parked until `retry`, and blocks no other. A rate limit or an outage never parks one."""
    done = []

    def run(job):
        if job.space_id == 1:
            raise error
        done.append(job.space_id)

    worker = extract_with(run)
    queue(ledger, 1)
    queue(ledger, 2)
    for _ in range(MAX_ATTEMPTS):
        set_all(ledger, due_at=0)
        assert worker.drain(["extract"]) == []
    (failure,) = ledger.jobs.failures()
    assert done == [2] and failure.parked == parked and "diary" not in failure.error
    assert ledger.jobs.retry() == 1 and ledger.jobs.pending() == {"extract": 1}


def test_long_job_starves_no_other(ledger):
    """After each batch it goes behind those that are due."""
    queue(ledger, 1, at_once=True)
    queue(ledger, 2, at_once=True)
    order = []
    for _ in range(4):
        order.append((job := ledger.jobs.claim("extract", "elsewhere 1 a")).space_id)
        ledger.jobs.finish(job, more=True)
    assert order == [1, 2, 1, 2]


def test_flush_ends_under_steady_writes(ledger, extract_with):
    """It waits for what was queued before it, not for what keeps arriving."""
    worker = extract_with(lambda job: queue(ledger, 1))
    queue(ledger, 1)
    assert worker.drain(["extract"]) == [] and ledger.jobs.pending() == {"extract": 1}


def test_flush_covers_what_a_running_job_missed(ledger, extract_with):
    """Work that was queued after a run began, but before the flush, is done when the flush returns."""
    runs = []
    worker = extract_with(runs.append)
    queue(ledger, 1, at_once=True)
    job = ledger.jobs.claim("extract", "elsewhere 1 a")
    queue(ledger, 1)
    threading.Timer(0.1, ledger.jobs.finish, [job], {"more": False}).start()
    assert worker.drain(["extract"]) == [] and len(runs) == 1


def test_flush_gives_up_on_work_that_nobody_takes(ledger, extract_with, monkeypatch):
    """As when the process that has Chroma is frozen: it says so, and the job stays."""
    monkeypatch.setattr("langgraph_memory.storage.worker.STALL_SECONDS", 0.1)
    worker = extract_with(bool, ready=lambda: False)
    queue(ledger, 1)
    (failure,) = worker.drain(["extract"])
    assert "No process" in failure.error and ledger.jobs.pending() == {"extract": 1}


@pytest.mark.parametrize("difference", ["process", "pid namespace"])
def test_container_with_our_host_name_keeps_its_lease(ledger, monkeypatch, difference):
    """Its holder may have our pid, or one that no process here has."""
    queue(ledger, 1, at_once=True)
    with monkeypatch.context() as container:
        container.setattr(leases, "_PROCESS_TOKEN", "other")
        container.setattr(leases, "_running_holders", set())
        if difference == "pid namespace":
            if sys.platform != "linux":
                pytest.skip("only Linux has pid namespaces")
            container.setattr("os.getpid", lambda: 2**22 + 1)
            container.setattr("pathlib.Path.stat", lambda _: SimpleNamespace(st_ino=1))
        with leases.holding() as holder:
            pass
    assert ledger.jobs.claim("extract", holder)
    ledger.jobs.release_abandoned()
    assert ledger.jobs.running("extract")
