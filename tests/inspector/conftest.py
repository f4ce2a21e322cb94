import pytest

from tests.inspector import sample
from tests.inspector.browsing import browser, connect, visit  # noqa: F401


@pytest.fixture
def memory(open_memory):
    return open_memory(extractor=sample.scripted())


@pytest.fixture
def aiko(memory):
    return sample.fill(memory)
