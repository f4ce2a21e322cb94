"""Downloading a local model, with the hub's real client against a loopback hub."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.hub import NEWEST, POOLING, FakeHub

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME"),
]

SCRIPT = """
import sys
from langgraph_memory import ModelError
from langgraph_memory.models.local import LocalEmbeddings
try:
    print(LocalEmbeddings(sys.argv[1]).embed_query("green tea"))
except ModelError as error:
    print("refused:", error)
"""


@pytest.fixture
def hub():
    with FakeHub() as fake:
        yield fake


@pytest.fixture
def embed(hub, tmp_path):
    """Embeds in a new process, as the hub's client reads its settings on import. The model is converted each time."""

    def run(model="acme/tiny", *, offline=False):
        shutil.rmtree(tmp_path / "langgraph-memory", ignore_errors=True)
        if offline:
            # Older clients of the hub keep no list of a model's files, so the result must not depend on one.
            for listing in tmp_path.glob("hf/hub/*/trees"):
                shutil.rmtree(listing)
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGINGFACE_"))}
        env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "XDG_CACHE_HOME": str(tmp_path)}
        env |= {"HF_HUB_OFFLINE": str(int(offline)), "HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
        command = [sys.executable, "-c", SCRIPT, model]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=True).stdout

    return run


def test_offline_model_that_lacks_an_optional_file(embed):
    """The model has no sentence_bert_config.json, and gives the same vector from the cache."""
    online = embed()
    assert online.startswith("[") and embed(offline=True) == online


def test_interrupted_download_gives_no_model(embed, hub):
    """Without its pooling file the model is refused, offline too, until the download has been completed."""
    hub.failing = {POOLING}
    assert embed().startswith("refused") and embed(offline=True).startswith("refused")
    hub.failing = set()
    assert embed().startswith("[")


def test_builtin_model_is_pinned_and_needs_its_pooling(embed, hub, tmp_path):
    """The hub's newest revision is not asked for, and a cache that has only the weights is refused."""
    assert embed("english").startswith("[")
    assert len(hub.revisions) == 1 and NEWEST not in hub.revisions
    next(tmp_path.glob(f"hf/hub/*/snapshots/*/{POOLING}")).unlink()
    assert f"lacks {POOLING}" in embed("english", offline=True)
