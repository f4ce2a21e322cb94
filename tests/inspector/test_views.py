"""What `langgraph-memory ui` shows is what the store holds, or held at the time in question."""

import re
from itertools import combinations

import pytest
from langgraph.store.base import PutOp

from langgraph_memory.testing import ScriptedChatModel
from tests.inspector.command import confirm, open_card, press, search
from tests.inspector.sample import Traveller, link
from tests.support.extractor import add, change, extractor, say, set_field
from tests.support.gemini import Failure

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect

PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
LABEL_BOXES = """() => [...document.querySelectorAll(".node .text, .edge .text")].map((label) => ({
    ...label.getBoundingClientRect().toJSON(),
    isCut: label.scrollWidth > label.clientWidth || label.scrollHeight > label.clientHeight + 2,
}))"""


def test_every_label_around_a_hub_is_readable_and_opens_its_memory(open_store, ui):
    """35 relations of one name, some long, some parallel and one a loop, on a desktop and on a phone."""
    triples = [("Aiko", f"knows {n}", f"Person {n // 2}") for n in range(20)]
    triples += [(f"取引先の担当者{n}", f"打ち合わせを毎週している{n}", "Aiko") for n in range(13)]
    triples += [("Aiko", "admires", "Aiko"), ("Aiko", "reads" * 12, "Donaudampfschifffahrtsgesellschaft" * 2)]
    script = {"first": [link(*each) for each in triples[:18]], "second": [link(*each) for each in triples[18:]]}
    memory = open_store(extractor=extractor(script, summary=""))
    for batch in script:
        say(memory, f"These are my {batch} contacts.")
    page = ui(viewport=DESKTOP)
    press(page, "Relations")
    expect(page.locator(".edge")).to_have_count(35)
    for _, relation, _ in triples:
        press(page, relation)
        expect(page.locator(".lead")).to_have_text(next(" ".join(each) for each in triples if each[1] == relation))
    page.keyboard.press("Escape")
    for viewport in (DESKTOP, PHONE):
        page.set_viewport_size(viewport)
        boxes = page.evaluate(LABEL_BOXES)
        assert len(boxes) == 2 * 35 + 1
        assert not any(box["isCut"] or box["left"] < 0 or box["right"] > viewport["width"] for box in boxes)
        for a, b in combinations(boxes, 2):
            assert any(
                a[end] <= b[start] or b[end] <= a[start] for start, end in (("left", "right"), ("top", "bottom"))
            )
    press(page, "Person 3")
    expect(page.locator(".edge")).to_have_count(2)


@pytest.fixture
def moved(open_store):
    """A user who moved, and left the choir, on what was the morning of 20 August in Tokyo."""
    script = {
        "live in": [add("Lives in Osaka"), add("Sings in a choir")],
        "moved": [change("update", "Lives in Osaka", "Lives in Kyoto"), change("delete", "Sings in a choir")],
    }
    memory = open_store(extractor=extractor(script, summary=""))
    say(memory, "I live in Osaka, and have a hobby.", at="2025-03-09T09:00Z")
    say(memory, "I moved to Kyoto and quit singing in a choir.", at="2025-08-19T22:00Z")
    return memory.for_user("u")


def test_a_past_hit_opens_as_it_was_on_the_browsers_day(moved, ui):
    """In Tokyo the move was on the 20th, although UTC still had the 19th."""
    page = ui(timezone_id="Asia/Tokyo")
    search(page, "Lives")
    page.get_by_label("As of").fill("2025-08-20")
    expect(page.locator(".card", has_text="Lives in Kyoto")).to_contain_text("Aug 20, 2025")
    page.get_by_label("As of").fill("2025-08-19")
    open_card(page, "Lives in Osaka")
    expect(page.locator(".card", has_text="Lives in Kyoto")).to_have_count(0)
    expect(page.locator(".detail")).to_contain_text("This is an earlier version.")
    expect(page.get_by_role("button", name="Edit")).to_have_count(0)
    press(page, "Open the current version")
    expect(page.locator(".lead")).to_have_text("Lives in Kyoto")


def test_an_ending_has_its_own_date_and_activity_its_own_texts(moved, ui):
    """A fact ended when the user said so, not when that was read. No old row of the log shows a later text."""
    (home,) = moved.list(kinds="factual")
    moved.update(home.id, "Lives in Nara")
    moved.forget(home.id)
    moved.restore(home.id)
    moved.update(home.id, "Lives in Kobe")
    page = ui(timezone_id="UTC")
    press(page, "Activity")
    towns = ("Kobe", "Nara", "Nara", "Nara", "Kyoto", "Osaka")
    expect(page.locator(".link", has_text="Lives in")).to_have_text([f"Lives in {town}" for town in towns])
    expect(page.locator("tbody tr").last.locator("td:nth-child(n+4)")).to_have_text(["2", "Several at once"])
    press(page, "Sings in a choir")
    expect(page.locator(".timeline li").first).to_contain_text(re.compile(r"Ended\s*Aug 19, 2025.*Recorded"))


def test_search_finds_what_the_list_shows_and_admits_an_embedder_that_is_down(open_store, ui, gemini):
    memory = open_store()
    memory.for_user("u").add("Lives in Osaka")
    memory.for_user("u", agent_id="coach").add("Runs a marathon in March")
    page = ui("--user", "u")
    search(page, "marathon")
    expect(page.locator(".card:has(.score)").first).to_contain_text(re.compile("agent coach.*Runs a marathon"))
    expect(page.locator(".warning")).to_have_count(0)
    gemini.embeddings = lambda _: Failure(400)
    search(page, "Osaka")
    expect(page.locator(".warning")).to_contain_text("Only keywords were used")
    expect(page.locator(".card").first).to_contain_text("Lives in Osaka")


@pytest.mark.parametrize(
    ("locale", "reason"), [("en-US", "Has words of the question"), ("ja-JP", "質問と同じ言葉を含む")]
)
def test_a_score_is_explained_in_plain_reasons(moved, ui, locale, reason):
    """They are sentences with no numbers. The ranker's signals are there for whoever unfolds them."""
    best = moved.search("Lives in Kyoto", explain=True)[0]
    page = ui(locale=locale)
    search(page, "Lives in Kyoto")
    page.locator(".card:has(.score)").first.click()
    expect(page.locator(".why .for", has_text=reason)).to_be_visible()
    assert not re.search(r"\d", page.locator(".why").inner_text())
    expect(page.locator(".signals dl")).to_be_hidden()
    page.locator(".signals summary").click()
    expect(page.locator(".signals dt")).to_have_text(list(best.why))


def test_a_turn_shows_what_was_recalled_for_it_then(open_store, ui):
    """Each memory has the text and the reasons of that time, a team's included. A turn has only its own."""
    memory = open_store(model=ScriptedChatModel(replies=["Noted."]), consolidate=False)
    user = memory.for_user("u")
    boiler = user.add("The boiler model is BX-7")
    memory.for_team("ops").add("The boiler is serviced by Tanaka")
    config = {"configurable": {"user_id": "u", "thread_id": "repairs", "team_ids": ["ops"]}}
    for question in ("Which boiler model is it, and who is it serviced by?", "Thanks!"):
        memory.graph().invoke({"messages": question}, config)
    user.add_messages([{"role": "user", "content": "Hello from elsewhere."}], thread_id="other")
    user.update(boiler.id, "The boiler model is ZQ-9")

    page = ui()
    press(page, "Threads")
    expect(page.locator(".card .badge")).to_have_text(["other", "repairs"])
    search(page, "REP")
    expect(page.locator(".card")).to_have_count(1)
    page.locator(".card").click()
    page.get_by_role("button", name="What was recalled").first.click()
    expect(page.locator(".recall .card", has_text="Tanaka")).to_contain_text("team ops")
    expect(page.locator(".recall .card", has_text="BX-7")).to_contain_text("Has words of the question")
    open_card(page, "BX-7")
    page.reload()
    expect(page.locator(".lead")).to_have_text("The boiler model is BX-7")
    expect(page.locator(".why")).to_contain_text("Has words of the question")
    page.get_by_role("button", name="What was recalled").last.click()
    expect(page.locator(".recall")).to_contain_text("Recall added nothing.")

    press(page, "Memories")
    open_card(page, "Hello from elsewhere.")
    press(page, "other")
    expect(page.locator(".recall")).to_contain_text("No recall is recorded.")


def test_the_typed_profile_dates_and_cost_are_shown(open_store, ui):
    """The values need no class, and the instance is added where the command knows it. No zone shifts a date."""
    ops = [
        set_field("home_airport", "KIX"),
        set_field("diets", ["no buckwheat", "no pork"]),
        add("Is called Aiko", core=True),
        add("Has a conference in Lisbon", dates=["2031-02-09/2031-02-11"]),
    ]
    memory = open_store(extractor=extractor({"Lisbon": ops}, summary=""), profile_schema=Traveller)
    say(memory, "I'm Aiko, off to Lisbon from KIX.")
    say(memory, "Somebody else, also off to Lisbon.", user="v", thread="v")
    own, other = memory.status().usage_by_user

    page = ui("--user", "u", timezone_id="America/Los_Angeles")
    expect(page.locator(".card", has_text="conference")).to_contain_text(re.compile(r"Feb 9\s–\s11, 2031"))
    press(page, "Profile")
    cells = ["diets", "no buckwheat", "diets", "no pork", "home_airport", "KIX"]
    expect(page.locator("td:nth-child(-n+2)")).to_have_text(cells)
    expect(page.locator(".card .text")).to_have_text(["Is called Aiko"])
    press(page, "Cost")
    expect(page.locator(".tiles dd")).to_have_text(["1", f"{own.input_tokens:,}", "0", f"{own.output_tokens:,}"])
    expect(page.locator("table")).to_have_count(0)

    page = ui(variables={"LANGGRAPH_MEMORY_PROFILE_SCHEMA": "tests.inspector.sample:Traveller"})
    press(page, "Profile")
    expect(page.locator("pre")).to_contain_text('"home_airport": "KIX"')
    press(page, "Cost")
    expect(page.locator("h3").first).to_have_text("The extractor's cost, for the whole store")
    expect(page.locator(".tiles dd").nth(1)).to_have_text(f"{(own + other).input_tokens:,}")
    expect(page.locator("tbody tr")).to_have_count(2)


def test_the_queue_goes_on_polling_after_a_failure(open_store, ui):
    user = open_store().for_user("u")
    user.add("Lives in Osaka")
    page = ui()
    press(page, "Queue")
    factual = page.locator(".tiles div", has_text="factual").locator("dd")
    expect(factual).to_have_text("1")
    page.route("**/api/status", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("This page is not up to date")
    user.add("Plays the oboe")
    page.unroute("**/api/status")
    expect(factual).to_have_text("2")
    expect(page.locator(".warning")).to_have_count(0)


def test_a_view_that_fails_to_load_says_why_and_can_be_tried_again(open_store, ui):
    open_store().for_user("u").add("Lives in Osaka")
    page = ui()
    open_card(page, "Osaka")
    page.route("**/api/activity", lambda route: route.fulfill(status=500, body="Internal Server Error"), times=1)
    press(page, "Activity")
    expect(page.locator(".notice")).to_contain_text("The server failed.")
    press(page, "Try again")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.command.stop()
    press(page, "Memories")
    expect(page.locator(".notice")).to_contain_text("The server does not answer.")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_place_is_kept_through_a_forget_and_a_reload(open_store, ui, viewport):
    """Row 121 is forgotten, and its neighbours stay in view. A search, its filter and its open hit come back too."""
    memory = open_store()
    user = memory.for_user("u")
    memory.store.batch([PutOp(user.namespace(), f"k{n}", {"text": f"Fact number {n}."}) for n in range(130)])
    texts = [record.text for record in user.list()]
    page = ui(viewport=viewport)
    for shown in (100, 130):
        press(page, "Show more")
        expect(page.locator(".item")).to_have_count(shown)
    page.locator(".item").nth(120).evaluate("card => card.scrollIntoView({ block: 'center' })")
    open_card(page, texts[120])
    press(page, "Forget")
    confirm(page, "Forget")
    expect(page.locator(".item")).to_have_count(129)
    press(page, "Close")
    expect(page.locator(".item", has_text=texts[121])).to_be_in_viewport()
    page.reload()
    expect(page.locator(".item", has_text=texts[121])).to_be_in_viewport()

    press(page, "factual")
    search(page, "number 77")
    page.locator(".card:has(.score)", has_text="number 77.").click()
    expect(page.locator(".why")).to_be_visible()
    page.reload()
    expect(page.locator(".lead")).to_have_text("Fact number 77.")
    expect(page.locator(".why")).to_be_visible()
    press(page, "Close")
    expect(page.get_by_role("searchbox")).to_have_value("number 77")
    expect(page.get_by_role("button", name="factual", exact=True)).to_have_attribute("aria-current", "true")
