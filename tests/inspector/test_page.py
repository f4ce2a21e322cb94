"""The inspector in Chromium, served from Python: browsing, the keyboard, languages and stored markup."""

import re
from queue import Queue

import pytest
from langgraph.store.base import PutOp

from langgraph_memory import Scope
from langgraph_memory.inspector.api import Inspector
from tests.inspector.browsing import MARKUP, compose, running
from tests.inspector.command import open_card, press
from tests.inspector.sample import HOME, MOVE, OLD_HOME, link
from tests.support.extractor import extractor

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect


@pytest.fixture
def page(memory, aiko, visit):
    return visit(Inspector(memory).server())


def test_search_as_of_a_date_and_with_a_team(page):
    """A date brings back what was true then, and a team's memory is labelled and read-only."""
    page.get_by_role("searchbox").fill("Lives")
    page.get_by_label("As of").fill("2026-05-01")
    expect(page.locator(".card", has_text=OLD_HOME)).to_be_visible()
    expect(page.locator(".card", has_text=HOME)).to_have_count(0)
    page.get_by_label("As of").clear()
    page.get_by_label("Teams").fill("data")
    page.get_by_role("searchbox").fill("office")
    open_card(page, "closed on Mondays")
    expect(page.locator(".detail")).to_contain_text(re.compile("team data.*read-only"))


def test_browse_by_kind_and_page(memory, visit):
    """Pages add up to every memory once, and a kind narrows them."""
    user = memory.for_user("u")
    memory.store.batch([PutOp(user.namespace(), f"k{n}", {"text": f"Fact {n}"}) for n in range(70)])
    user.add("A piece of knowledge", kind="semantic")
    page = visit(Inspector(memory).server())
    press(page, "Show more")
    expect(page.locator(".card .text")).to_have_text([record.text for record in user.list()])
    press(page, "semantic")
    expect(page.locator(".card .text")).to_have_text(["A piece of knowledge"])


def test_a_fact_shows_its_timeline_and_sources(page):
    """Each version stands with the message it came from, and that message can be opened."""
    open_card(page, HOME)
    expect(page.locator(".timeline li > .text")).to_have_text([HOME, OLD_HOME])
    page.locator(".source").first.click()
    expect(page.locator(".lead")).to_have_text(MOVE)


def test_a_refused_edit_keeps_what_was_typed(page, aiko):
    """If the memory was forgotten meanwhile, the dialog says so and stays open."""
    open_card(page, HOME)
    press(page, "Edit")
    aiko.forget(next(record.id for record in aiko.list() if record.text == HOME))
    page.get_by_label("Text").fill("Lives in Nara")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has ended or been forgotten")
    assert page.get_by_label("Text").input_value() == "Lives in Nara"


def test_everything_is_reached_by_keyboard(page):
    """A scope is found by typing, a result by the arrow keys, and Escape leads back. A reload keeps the scope."""
    page.locator(".scope").press("Enter")
    page.get_by_label("Find a user").press_sequentially("ＢＥＮ")
    page.keyboard.press("Enter")
    expect(page.locator(".card .text")).to_have_text(["Plays the oboe"])
    for key in ("/", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".detail")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".card")).to_be_focused()
    page.reload()
    expect(page.locator(".card .text")).to_have_text(["Plays the oboe"])


def test_stored_text_stays_text(open_memory, visit):
    """Markup in a text, a name, an id, metadata or a relation is shown as typed, and makes no element."""
    memory = open_memory(extractor=extractor({"<img": [link(MARKUP, MARKUP, MARKUP)]}, summary=""))
    user = memory.for_user(MARKUP)
    user.add_messages([{"role": "user", "name": MARKUP, "content": MARKUP}], thread_id=MARKUP)
    memory.flush()
    user.add(MARKUP, metadata={MARKUP: MARKUP})
    page = visit(Inspector(memory).server())
    open_card(page, MARKUP)
    expect(page.locator(".facts").last).to_have_text(MARKUP * 2)
    press(page, "Threads")
    page.locator(".card").click()
    items = {
        "Memories": ".card >> nth=-1",
        "Threads": ".messages .card",
        "Relations": ".edge",
        "Activity": ".link >> nth=0",
    }
    for tab, item in items.items():
        press(page, tab)
        page.locator(item).click()
        expect(page.locator(".lead")).to_contain_text(MARKUP)
        assert page.locator("main img, main script, main b, .scope img").count() == 0
    assert page.title() == "Memory inspector"


def test_japanese_page_and_input(memory, aiko, visit):
    """A Japanese browser gets Japanese words, and a search waits until the IME has converted its text."""
    page = visit(Inspector(memory, Scope("hikari", user_id="aiko")).server(), locale="ja-JP")
    expect(page.locator(".scope")).to_be_disabled()
    queries = []
    page.on("request", lambda sent: sent.url.endswith("search") and queries.append(sent.post_data_json["query"]))
    page.get_by_label("記憶を検索").focus()
    ime = compose(page, "かもがわ")
    page.wait_for_timeout(500)
    ime.send("Input.insertText", {"text": "鴨川"})
    expect(page.locator(".card:has(.score)").first).to_contain_text("鴨川")
    assert queries == ["鴨川"]


def test_the_secret_stays_in_the_tab(page):
    """It leaves the address bar and sets no cookie, and a tab without it is told what to do."""
    expect(page.locator(".card").first).to_be_visible()
    assert "#" not in page.url
    assert page.context.cookies() == []
    with page.context.new_page() as other:
        other.goto(page.url)
        expect(other.get_by_role("alert")).to_have_text("Open the link that was printed in the terminal.")


def test_the_private_file_leads_to_the_page(memory, browser, monkeypatch):
    """The file that a browser is started with opens the inspector, secret and all."""
    started = Queue()
    monkeypatch.setattr("webbrowser.open", started.put)
    with running(Inspector(memory).server(), open_browser=True), browser.new_context() as context:
        page = context.new_page()
        page.goto(started.get(timeout=30), wait_until="commit")
        expect(page.locator("nav button")).to_have_count(7)


def test_an_empty_store_says_so(memory, visit):
    """With no scope to show, the page says why, and the queue still works."""
    page = visit(Inspector(memory).server())
    expect(page.locator("main")).to_have_text("This store holds no memories yet.")
    press(page, "Queue")
    expect(page.locator(".tiles dd")).to_have_text(["0"] * 7)
