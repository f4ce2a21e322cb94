"""Fixtures for all tests. None can reach a hosted model, or the developer's own store."""

import os
import signal
from contextlib import ExitStack
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from langgraph_memory import Memory
from langgraph_memory.models import local
from langgraph_memory.search import examples, working_sets
from langgraph_memory.support import clock
from langgraph_memory.testing import HashEmbeddings
from tests.support import speed
from tests.support.gemini import FakeGemini

SLOW_FIXTURES = {"browser", "dev_server"}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests start and then interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    speed.use_one_thread_for_arithmetic()
    speed.keep_temporary_files_in_ram()
    speed.cache_byte_code()
    speed.share_compiled_statements()
    speed.replay_schema_creation()
    speed.collect_garbage_rarely()


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` selects by them.
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow") and os.environ.get("TEST_SLOW") != "1":
            item.add_marker(pytest.mark.skip(reason="a slow end-to-end test: run it with TEST_SLOW=1"))


def pytest_collection_finish():
    speed.collect_garbage_rarely()


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch, tmp_path, request):
    if request.node.get_closest_marker("live") is None:
        for name in list(os.environ):
            if name.startswith(("GOOGLE_", "GEMINI_", "LANGGRAPH_MEMORY_", "LANGSMITH_", "LANGCHAIN_")):
                monkeypatch.delenv(name)
    monkeypatch.setenv("TZ", "UTC")  # The machine's zone is the default for a user's days.
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))


@pytest.fixture(autouse=True)
def quick_embedders(monkeypatch, request):
    """Only a slow test gets the large default embedder. On a busy machine, a turn still waits for calibration."""
    if request.node.get_closest_marker("slow") is None:
        monkeypatch.setattr(local, "DEFAULT_EMBEDDER", "multilingual")
    monkeypatch.setattr(examples, "_PATIENCE_SECONDS", 60.0)


@pytest.fixture
def set_time(monkeypatch):
    """Sets memory's clock, which then runs on."""
    real_now = clock.now

    def set_(moment):
        shift = clock.to_stamp(moment) - real_now()
        monkeypatch.setattr(clock, "now", lambda: real_now() + shift)

    return set_


@pytest.fixture
def gemini(no_credentials, monkeypatch):
    """A loopback Gemini, at which the real SDKs are pointed."""
    with FakeGemini() as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        yield fake


@pytest.fixture
def servers():
    """The settings for a fresh Postgres database and the Chroma server that `.ci/servers` starts."""
    admin, chroma = os.environ.get("TEST_POSTGRES_URL"), os.environ.get("TEST_CHROMA_URL")
    if not (admin and chroma):
        pytest.skip("needs Postgres and a Chroma server: run the tests under .ci/servers")
    import psycopg

    name = f"test_{uuid4().hex}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    yield {"postgres_url": f"{admin.rpartition('/')[0]}/{name}", "chroma_url": chroma}
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def backend():
    """Storage settings: embedded. A module runs on both set-ups with `from tests.support.backends import backend`."""
    return {}


@pytest.fixture
def open_memory(tmp_path, backend, monkeypatch):
    """Opens this test's store, as often as it likes, with hash embeddings unless it passes others."""
    with ExitStack() as stack:

        def open_(**given):
            if given.get("ram_mb") == 0:  # Otherwise a first search would read a small space whole, and skip Chroma.
                monkeypatch.setattr(working_sets, "SMALL_SPACE", 0)
            options = {"path": tmp_path / "store", "embeddings": HashEmbeddings(), **backend, **given}
            memory = Memory(**options)
            stack.callback(memory.close, timeout=0)  # Nothing will read what the work that is still queued would write.
            return memory

        yield open_


@pytest.fixture
def memory(open_memory):
    return open_memory()
