"""Fixtures that run `python -m examples.assistant`, and look at it in Chromium."""

from contextlib import ExitStack

import pytest

from langgraph_memory import Memory
from tests.assistant.driving import Command, Model
from tests.inspector.browsing import browser  # noqa: F401


@pytest.fixture(scope="module")
def shared_command(tmp_path_factory):
    """One process serves all tests that do not need their own, because starting it takes seconds."""
    with Model() as model, Command(tmp_path_factory.mktemp("store"), model.env) as command:
        yield command, model


@pytest.fixture
def model(shared_command):
    _command, model = shared_command
    model.reset()
    return model


@pytest.fixture
def command(shared_command, model):
    return shared_command[0]


@pytest.fixture
def user(command, model, monkeypatch):
    """The chat's user, as another process sees them. Each test begins with nothing known of them."""
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    with Memory(command.path, background=False, consolidate=False) as memory:
        handle = memory.for_user("me")
        handle.erase()
        yield handle


@pytest.fixture
def start_command(tmp_path):
    """Starts a process of this test's own. All of them use the same store."""
    with ExitStack() as stack:
        yield lambda env, *options: stack.enter_context(Command(tmp_path / "store", env, *options))


@pytest.fixture
def open_page(browser):  # noqa: F811
    """Opens a link. A script error, a breach of the content policy or a request elsewhere fails the test."""
    faults = []
    with ExitStack() as stack:

        def open_(link, **options):
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(link.split("#")[0]) or faults.append(sent.url))
            page.goto(link)
            page.get_by_text("example-team").wait_for()
            return page

        yield open_
    assert faults == []


@pytest.fixture
def page(open_page, command, user):
    return open_page(command.link)
