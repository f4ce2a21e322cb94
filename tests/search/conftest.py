import pytest

from tests.support.recall import REAL


@pytest.fixture(params=["ram", "chroma"])
def open_store(request, open_memory):
    """Runs a test twice: on stores that search in RAM, and on stores that search by Chroma and the keyword index."""
    if request.param == "ram":
        return open_memory
    return lambda **given: open_memory(ram_mb=0, **given)


@pytest.fixture
def memory(open_store):
    return open_store()


@pytest.fixture
def real(open_store):
    """A store with a local model."""
    return open_store(embeddings=REAL)
