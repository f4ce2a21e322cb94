import pytest

from langgraph_memory.support import clock


@pytest.fixture
def set_time(monkeypatch):
    """Sets memory's clock, which then runs on."""
    real_now = clock.now

    def set_(moment):
        shift = clock.to_stamp(moment) - real_now()
        monkeypatch.setattr(clock, "now", lambda: real_now() + shift)

    return set_
