"""Fixtures that run a `LocalServer` and look at it in Chromium."""

import shutil
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script> & {0} <b>太字</b>'


@contextmanager
def running(server, **options):
    thread = threading.Thread(target=server.run, kwargs=options)
    thread.start()
    try:
        yield server.link
    finally:
        server.stop()
        thread.join()


def client_for(link):
    address, secret = link.split("/#secret=")
    return httpx.Client(base_url=address, headers={"Authorization": f"Bearer {secret}"}, trust_env=False, timeout=60)


@pytest.fixture
def connect(memory):  # asks for `memory` so that the server stops before the store closes
    """Starts a server, and gives an HTTP client that has its secret."""
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(client_for(stack.enter_context(running(server))))


@pytest.fixture(scope="module")  # while Playwright is open, no other test could start an event loop
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on PATH")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=FLAGS) as opened:
        yield opened


@pytest.fixture
def visit(browser, memory):
    """Starts a server and opens its link. A script error, a breach of the CSP or a request elsewhere fails the test."""
    faults = []
    with ExitStack() as stack:

        def visit_(server, **options):
            link = stack.enter_context(running(server))
            page = stack.enter_context(browser.new_context(**{"locale": "en-US", **options})).new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(link.split("#")[0]) or faults.append(sent.url))
            page.goto(link)
            return page

        yield visit_
    assert faults == []


def compose(page, text):
    """Leave text unconverted in the focused field, as a Japanese IME does. Gives the session that commits it."""
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": text, "selectionStart": len(text), "selectionEnd": len(text)})
    return session
