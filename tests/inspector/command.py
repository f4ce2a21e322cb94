"""Fixtures that run `langgraph-memory ui` in a process of its own, and open its link in Chromium.

The command cannot be handed test doubles, so its embedder and its extractor are the loopback Gemini.
"""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest


class Command:
    """A running `ui` command."""

    def __init__(self, path, options, variables):
        words = [sys.executable, "-m", "langgraph_memory", "ui", "--no-browser", "--path", path, *options]
        environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
        self.process = subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, text=True)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture
def open_store(open_memory, gemini):
    """Opens the store as the app would. It runs jobs only in a flush, so that the page alone can have run any other."""
    return lambda **settings: open_memory(**{"embeddings": "gemini", "background": False, **settings})


@pytest.fixture
def ui(browser, gemini, tmp_path):
    """Starts the command and gives its page, whose `command` can be stopped. A script error fails the test.

    `variables` change the command's environment, and the other keywords are those of a browser context.
    """
    faults = []
    with ExitStack() as stack:

        def ui_(*options, variables=None, **context):
            command = Command(tmp_path / "store", options, variables or {})
            stack.callback(command.stop)
            link = command.process.stdout.readline().split()[1]
            page = stack.enter_context(browser.new_context(**{"locale": "en-US", **context})).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page.goto(link)
            page.command, page.link = command, link
            return page

        yield ui_
    assert faults == []


def press(page, name):
    """Press the last button of that name, which is the dialog's if one is open."""
    page.get_by_role("button", name=name, exact=True).last.click()


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def open_card(page, text):
    page.locator("button.card", has_text=text).first.click()
    page.locator(".lead", has_text=text).wait_for()


def search(page, query):
    page.get_by_role("searchbox").fill(query)
    page.get_by_role("searchbox").press("Enter")
