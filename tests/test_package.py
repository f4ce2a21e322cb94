"""The package's surface, its settings, and what importing it does."""

import subprocess
import sys
from datetime import timedelta

import pytest

import langgraph_memory
from langgraph_memory import Memory, UsageError


def test_the_public_names_are_pinned():
    """A new export is a decision, and each one resolves."""
    errors = {name for name in langgraph_memory.__all__ if name.endswith("Error")}
    assert errors == {name for name in vars(langgraph_memory.errors) if name.endswith("Error")}
    assert set(langgraph_memory.__all__) - errors == {
        *("Memory", "ChromaStore", "Handle", "Settings", "Scope"),
        *("MemoryState", "StudioState", "MemoryContext"),
        *("Record", "Event", "Erasure", "Failure", "Status", "ImportReport", "Problem"),
        *("Usage", "Preview", "Change"),
        *("Conversation", "Recall", "RecalledMemory", "ProfileValue", "Rerun"),
    }
    assert all(getattr(langgraph_memory, name).__name__ == name for name in langgraph_memory.__all__)


@pytest.mark.slow
def test_importing_any_module_has_no_side_effects(tmp_path):
    """No file, thread or connection is made, and Chroma and the model libraries stay unloaded."""
    script = """
import importlib, pkgutil, sys, threading
sys.addaudithook(lambda event, args: event in ("socket.connect", "sqlite3.connect") and sys.exit(event))
from langgraph_memory import *
assert not {"chromadb", "onnxruntime", "google.genai"} & set(sys.modules)
import langgraph_memory
for module in pkgutil.walk_packages(langgraph_memory.__path__, "langgraph_memory."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert threading.active_count() == 1
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env={"HOME": str(tmp_path)}, capture_output=True, check=False
    )
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, b"", [])


def test_an_argument_beats_its_variable(open_memory, monkeypatch):
    """Variables are read in the forms that the docs give."""
    variables = {"BUDGET": "5", "CONSOLIDATE": "false", "STOP_WORDS": "acme, corp", "RETENTION": '{"threads": "P30D"}'}
    for name, value in variables.items():
        monkeypatch.setenv(f"LANGGRAPH_MEMORY_{name}", value)
    settings = open_memory(budget=7).settings
    assert (settings.budget, settings.consolidate, settings.stop_words) == (7, False, ("acme", "corp"))
    assert settings.retention == {"threads": timedelta(days=30)}


@pytest.mark.skipif(sys.platform != "linux", reason="the data folder is redirected by XDG_DATA_HOME")
def test_with_no_path_the_store_is_in_the_users_data_folder(tmp_path):
    """It is never volatile by accident."""
    with Memory() as memory:
        assert memory.path == tmp_path / "user-data" / "langgraph-memory"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"embedding": None}, "Did you mean 'embeddings'"),
        ({"path": ":memory:"}, "temporary folder"),
        ({"budget": -1}, "budget"),
        ({"retention": {"turns": timedelta(days=1)}}, "retention"),
        ({"postgres_url": "postgresql://127.0.0.1/x"}, "chroma_url"),
        ({"retention": {"episodic": 30}}, "needs its unit"),
        ({"model": 5}, "model"),
        ({"embeddings": len}, "embeddings"),
    ],
)
def test_a_bad_setting_is_named(open_memory, given, cause):
    """It is refused when the memory is opened."""
    with pytest.raises(UsageError, match=cause):
        open_memory(**given)
