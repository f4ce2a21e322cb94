import shutil

import pytest

from tests.inspector import sample
from tests.inspector.browsing import browser, connect, page_for, start_server, stopping_threads, visit  # noqa: F401
from tests.inspector.command import open_store, ui  # noqa: F401


@pytest.fixture(scope="session")
def sample_folder(tmp_path_factory):
    """Where the sample store is kept. The first test that needs it fills it, and every test works on a copy."""
    return tmp_path_factory.mktemp("sample") / "store"


@pytest.fixture
def memory(open_memory, sample_folder, tmp_path, request):
    """A store with the sample's extractor. It holds the sample's memories if the test asks for `aiko`."""
    if "aiko" in request.fixturenames:
        if not sample_folder.exists():
            with open_memory(path=sample_folder, extractor=sample.scripted()) as original:
                sample.fill(original)
        shutil.copytree(sample_folder, tmp_path / "store")
    return open_memory(extractor=sample.scripted())


@pytest.fixture
def aiko(memory):
    return memory.for_user("aiko", tenant_id="hikari")
