"""Each action of `langgraph-memory ui` says beforehand what it will touch, and afterwards what it did."""

import json
import re

import pytest

from tests.inspector.command import confirm, open_card, press
from tests.inspector.sample import link
from tests.support.extractor import add, extractor, facts, say
from tests.support.gemini import Failure

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect


@pytest.fixture
def failed(open_store):
    """A store in which the extractor has failed for two users."""
    memory = open_store(extractor=extractor({"pottery": "not JSON"}))
    for user in ("aiko", "ben"):
        say(memory, f"I took up pottery, says {user}.", user=user, thread=user)
    assert [failure.scope for failure in memory.status().failed] == ["memories.aiko", "memories.ben"]
    return memory


def test_retry_runs_the_job_and_only_that_users(failed, ui, gemini):
    """With no other process at work, the fact is drawn and embedded. Nothing is sent before the dialog is confirmed."""
    gemini.replies = lambda _: json.dumps({"ops": [add("Does pottery", sources=["t1"])], "summary": ""})
    page = ui("--user", "aiko")
    press(page, "Queue")
    press(page, "Retry failed jobs")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("will run now: 1.*aiko.*sent to Gemini"))
    assert gemini.chats == []
    confirm(page, "Retry")
    expect(page.locator(".notice")).to_contain_text("Jobs run: 1. Failed again: 0. Left for another process: 0.")
    expect(page.locator("table")).to_have_count(0)
    status = failed.status()
    assert (facts(failed, "aiko"), status.unembedded) == (["Does pottery"], 0)
    assert [failure.scope for failure in status.failed] == ["memories.ben"]
    assert not any("says ben" in request.text for request in gemini.chats)


def test_a_retry_that_fails_again_shows_the_new_error(failed, ui, gemini):
    gemini.replies = lambda _: Failure(400, "The model is retired.")
    page = ui()
    press(page, "Queue")
    press(page, "Retry failed jobs")
    confirm(page, "Retry")
    expect(page.locator(".notice")).to_contain_text("Jobs run: 2. Failed again: 2.")
    expect(page.locator("td[data-header=Error]")).to_have_text([job.error for job in failed.status().failed])
    assert all("400" in job.error for job in failed.status().failed)


def test_a_retry_with_no_model_says_so_and_keeps_the_error(failed, ui):
    errors = [job.error for job in failed.status().failed]
    page = ui(variables={"GOOGLE_API_KEY": None})
    press(page, "Queue")
    press(page, "Retry failed jobs")
    expect(page.get_by_role("dialog")).to_contain_text("Jobs that cannot run here: 2")
    confirm(page, "Retry")
    expect(page.locator(".notice")).to_contain_text("Jobs run: 0. Failed again: 0. Left for another process: 2.")
    assert [job.error for job in failed.status().failed] == errors


def test_forgetting_a_message_lists_its_facts_and_can_be_undone(open_store, ui):
    """The dialog, the notice and Activity agree on what went, and Undo lists and brings back the same."""
    memory = open_store(extractor=extractor({"Osaka": [add("Lives in Osaka"), add("Is a data engineer")]}, summary=""))
    say(memory, "I live in Osaka and work as a data engineer.")
    user = memory.for_user("u")
    before = user.list()
    planned = [record.text for record in user.forget(user.messages("t")[0].id, dry_run=True)]
    assert {"Lives in Osaka", "Is a data engineer"} < set(planned)

    page = ui()
    open_card(page, "I live in Osaka")
    press(page, "Forget")
    expect(page.locator("dialog .touched .text")).to_have_text(planned)
    assert user.list() == before
    confirm(page, "Forget")
    expect(page.locator(".notice")).to_contain_text(f"Memories forgotten: {len(planned)}")
    expect(page.locator(".notice .touched .text")).to_have_text(planned)
    press(page, "Activity")
    expect(page.locator("tbody tr").first.locator("td:nth-child(n+3)")).to_have_text(
        ["forget", str(len(planned)), planned[0]]
    )

    press(page, "Undo")
    expect(page.locator("dialog .touched .text")).to_have_count(len(planned))
    assert facts(memory) == []
    confirm(page, "Restore")
    expect(page.locator(".notice")).to_contain_text(f"Memories restored: {len(planned)}")
    assert user.list() == before


def test_what_was_forgotten_earlier_is_listed_and_restored(open_store, ui):
    user = open_store().for_user("u")
    user.forget(user.add("Plays the oboe").id)
    page = ui()
    press(page, "forgotten")
    open_card(page, "oboe")
    press(page, "Restore")
    confirm(page, "Restore")
    expect(page.locator(".view")).to_contain_text("Nothing is forgotten.")
    assert [record.text for record in user.list()] == ["Plays the oboe"]


def test_an_edit_lists_the_messages_that_it_outdates_and_reports_a_lost_date(open_store, ui):
    """The dialog, the notice and the store agree. A message's own dialog says that its facts stay."""
    fact = add("Has a conference in Lisbon", dates=["2031-02-09"])
    memory = open_store(extractor=extractor({"Lisbon": [fact]}, summary=""))
    say(memory, "I am off to Lisbon for a conference.")
    user = memory.for_user("u")
    page = ui()
    open_card(page, "Has a conference")
    press(page, "Edit")
    expect(page.get_by_role("dialog")).to_contain_text("It speaks of Feb 9, 2031. To keep that")
    page.get_by_label("Text").fill("Has a conference in Porto")
    expect(page.locator("dialog .outdated")).to_contain_text("I am off to Lisbon")
    planned = page.locator("dialog .touched .text").all_inner_texts()
    confirm(page, "Save")
    expect(page.locator(".notice")).to_contain_text(f"It no longer has a date. Marked as outdated: {len(planned)}.")
    expect(page.locator(".notice .touched .text")).to_have_text(planned)
    assert {record.text for record in user.list() if record.valid_to} == set(planned)

    open_card(page, "I am off to Lisbon")
    press(page, "Edit")
    expect(page.get_by_role("dialog")).to_contain_text("Facts that were drawn from this message stay as they are.")


def test_a_relations_text_and_arrow_stay_one_fact(open_store, ui):
    """A changed part rewords the text. A text that is changed alone keeps its arrow only if the user says so."""
    memory = open_store(
        extractor=extractor({"妹": [link("美咲", "住む", "札幌", text="美咲は札幌に住んでいる")]}, summary="")
    )
    say(memory, "妹の話です。")
    user = memory.for_user("u")
    page = ui()
    press(page, "Relations")
    press(page, "住む")

    def edit(label, value, *, still_fits=False):
        press(page, "Edit")
        page.get_by_label(label, exact=True).fill(value)
        text = page.get_by_label("Text", exact=True).input_value()
        if still_fits:
            page.get_by_label("The arrow still fits").check()
        confirm(page, "Save")
        expect(page.locator(".lead")).to_have_text(text)
        return [(record.text, record.metadata["object"]) for record in user.relations()]

    assert edit("object", "函館") == [("美咲は函館に住んでいる", "函館")]
    expect(page.locator(".node")).to_have_text(["美咲", "函館"])
    assert edit("Text", "美咲は函館在住", still_fits=True) == [("美咲は函館在住", "函館")]
    assert edit("Text", "美咲は那覇在住") == []
    expect(page.locator(".notice")).to_contain_text("It is now a note with no arrow.")
    expect(page.locator(".edge")).to_have_count(0)
    assert facts(memory) == ["美咲は那覇在住"]


def test_the_panel_shows_copies_and_offers_to_update_them(open_store, ui):
    """A copy that an edit has left behind is marked. Only a copy that exists can be withdrawn."""
    memory = open_store()
    user, team = memory.for_user("aiko", team_ids=["data"]), memory.for_team("data")
    team.add("Stand-up is at ten")
    note = user.add("Deploys are on Tuesday")
    page = ui("--user", "aiko", "--team", "data")
    open_card(page, "Deploys")
    expect(page.get_by_role("button", name="Withdraw")).to_have_count(0)
    press(page, "Share")
    confirm(page, "Share")
    expect(page.locator(".notice")).to_contain_text("Shared with team data.")
    expect(page.locator(".copies")).to_contain_text("team data")

    press(page, "Edit")
    page.get_by_label("Text").fill("Deploys are on Thursday")
    confirm(page, "Save")
    expect(page.locator(".copies")).to_contain_text(re.compile("differs.*Deploys are on Tuesday"))
    press(page, "Update the copy")
    expect(page.locator("dialog .touched .text")).to_have_text(["Deploys are on Tuesday", "Deploys are on Thursday"])
    confirm(page, "Update the copy")
    expect(page.locator(".copies")).not_to_contain_text("differs")

    press(page, "Edit")
    page.get_by_label("Text").fill("Deploys are on Friday")
    page.get_by_label("Also update the copy of team data").check()
    confirm(page, "Save")
    expect(page.locator(".notice")).to_contain_text("Saved. Updated the copy of team data.")
    assert [copy.text for copy in user.copies(note.id)] == ["Deploys are on Friday"]

    press(page, "Withdraw")
    user.unshare(note.id)
    confirm(page, "Withdraw")
    expect(page.locator(".notice")).to_contain_text("There was no copy left to withdraw.")
    expect(page.locator(".copies")).to_have_count(0)


def test_a_mistyped_team_is_not_started_silently(open_store, ui):
    memory = open_store()
    memory.for_team("data").add("Stand-up is at ten")
    memory.for_user("aiko").add("Deploys are on Tuesday")
    page = ui()
    open_card(page, "Deploys")
    press(page, "Share")
    page.get_by_label("Share with").select_option("another team…")
    page.get_by_label("Team", exact=True).fill("dtaa")
    expect(page.locator("dialog .warning")).to_have_text("No team called “dtaa” has memories here. Check the name.")
    expect(page.locator("dialog .primary")).to_have_text("Start this team and share")
    page.get_by_label("Team", exact=True).fill("data")
    confirm(page, "Share")
    press(page, "Withdraw")
    confirm(page, "Withdraw")
    expect(page.locator(".notice")).to_contain_text("Withdrawn from team data.")
    assert [scope.team_id for scope in memory.scopes() if scope.team_id] == ["data"]
    assert [record.text for record in memory.for_team("data").list()] == ["Stand-up is at ten"]


def test_a_stale_tab_is_shown_the_conflict(open_store, ui):
    """Its save is refused with the other tab's text. What was typed stays, and replaces that only if asked to."""
    user = open_store().for_user("u")
    note = user.add("Lives in Osaka")
    page = ui()
    stale = page.context.new_page()
    stale.goto(page.link)
    for tab, text in ((page, "Lives in Kyoto"), (stale, "Lives in Nara")):
        open_card(tab, "Osaka")
        press(tab, "Edit")
        tab.get_by_label("Text").fill(text)
    confirm(page, "Save")
    expect(page.locator(".lead")).to_have_text("Lives in Kyoto")
    confirm(stale, "Save")
    expect(stale.locator("dialog .warning")).to_contain_text("It was changed elsewhere, and now says:Lives in Kyoto")
    assert user.get(note.id).text == "Lives in Kyoto"
    confirm(stale, "Replace that")
    expect(stale.locator(".lead")).to_have_text("Lives in Nara")

    user.forget(note.id)
    press(page, "Forget")
    expect(page.locator(".notice")).to_contain_text("It is forgotten already.")


def test_saving_with_no_change_makes_no_revision(open_store, ui):
    """That holds for a text whose line endings the browser rewrites, too."""
    user = open_store().for_user("u")
    note = user.add("Milk\r\nEggs")
    page = ui()
    open_card(page, "Milk")
    press(page, "Edit")
    confirm(page, "Save")
    expect(page.locator(".notice")).to_contain_text("Nothing changed, so nothing was saved.")
    assert user.get(note.id) == note


def test_an_edit_that_fails_keeps_what_was_typed(open_store, ui, gemini):
    """The dialog names the embedder's failure, and later the server's."""
    user = open_store().for_user("u")
    note = user.add("Lives in Osaka")
    page = ui()
    open_card(page, "Osaka")
    press(page, "Edit")
    page.get_by_label("Text").fill("Lives in Kyoto")
    gemini.embeddings = lambda _: Failure(400)
    confirm(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("embed")
    page.command.stop()
    confirm(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")
    assert (page.get_by_label("Text").input_value(), user.get(note.id)) == ("Lives in Kyoto", note)
