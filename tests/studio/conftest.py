import pytest

from tests.support.dev_server import DevServer


@pytest.fixture(scope="session")
def dev_server():
    pytest.importorskip("langgraph_api")
    return DevServer
