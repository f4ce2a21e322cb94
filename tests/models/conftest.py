import os

import pytest

from tests.support.gemini import FakeGemini


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)


@pytest.fixture
def gemini(no_credentials, monkeypatch):
    with FakeGemini() as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        yield fake
