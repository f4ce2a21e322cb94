"""The example's web chat, through its command and the real Gemini SDK, in Chromium."""

import re
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import httpx
import pytest

from examples.assistant.run import classes_of
from langgraph_memory import Memory, errors
from tests.assistant.driving import Held, Model
from tests.inspector.browsing import MARKUP, compose
from tests.support.gemini import Failure, answer, blocked_prompt, rate_limit, tool_call

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect
pytestmark = pytest.mark.slow


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def composer(page):
    return page.locator("footer textarea")


def type_and_send(page, text):
    composer(page).fill(text)
    composer(page).press("Enter")


def say(page, text):
    """Send a message, and wait until its turn has ended."""
    turns = page.locator(".turn").count()
    type_and_send(page, text)
    expect(page.locator(".turn[aria-busy=false]")).to_have_count(turns + 1)


def begin_conversation(page):
    page.locator("#new").click()
    expect(page.locator("#welcome")).to_be_visible()


def edit(page, index, text):
    button(page.locator(".turn").nth(index), "Edit").click()
    page.get_by_label("Edited message").fill(text)
    page.keyboard.press("Enter")


def memory_row(page, section, text):
    return page.locator(f".{section} .memory").filter(has=page.get_by_text(text, exact=True))


def stored(user, role):
    return [record.text for record in reversed(user.list(forms=["turn"])) if record.role == role]


# Conversations


def test_a_reload_keeps_the_conversation_and_lists_earlier_ones(page, model):
    """The turns, their memories and the unsent text come back, and the model still sees the thread."""
    model.answers = ["A fine name.", "Mochi."]
    say(page, "My cat is called Mochi.")
    begin_conversation(page)
    say(page, "What is my cat called?")
    composer(page).fill("Half a thought")
    page.reload()
    expect(page.locator(".reply")).to_have_text(["Mochi."])
    expect(memory_row(page, "recalled", "My cat is called Mochi.")).to_be_visible()
    expect(composer(page)).to_have_value("Half a thought")
    expect(page.locator("nav a")).to_have_text(["What is my cat called?", "My cat is called Mochi."])

    page.get_by_role("link", name="My cat is called Mochi.").click()
    expect(page.locator(".reply")).to_have_text(["A fine name."])
    say(page, "Thank you.")
    assert "A fine name." in model.prompts[-1]
    expect(page.locator("nav a").first).to_have_text("My cat is called Mochi.")


def test_a_reply_goes_on_through_a_reload(page, model):
    """A tool's result shows before the model has finished, and the reloaded page waits for the rest."""
    held = Held("It is 42.")
    model.answers = [tool_call("calculate", left=6, operator="*", right=7), held]
    type_and_send(page, "What is 6 times 7?")
    expect(page.locator(".tool")).to_have_text("calculate42")
    page.reload()
    expect(button(page, "Stop")).to_be_visible()
    held.released.set()
    expect(page.locator(".markdown")).to_have_text("It is 42.")
    expect(button(page, "Send")).to_be_visible()


def test_a_second_tab_catches_up_when_it_gets_the_focus(page, open_page, command, model):
    """It can stop a reply that the first tab began."""
    other = open_page(command.link)
    other.goto(page.url)
    expect(other.locator("#welcome")).to_be_visible()
    model.answers = [Held()]
    type_and_send(page, "Hello?")
    expect(button(page, "Stop")).to_be_visible()
    other.evaluate("dispatchEvent(new Event('focus'))")  # A headless browser's pages all have the focus all the time.
    button(other, "Stop").click()
    expect(page.get_by_role("status")).to_have_text("You stopped this reply.")


def test_erasing_the_user_empties_the_page(page, user):
    """The app keeps no copy of what was said."""
    say(page, "I keep bees.")
    user.erase()
    page.reload()
    expect(page.locator("nav")).to_contain_text("None yet.")
    expect(page.locator(".turn")).to_have_count(0)


def test_regenerating_replaces_the_reply_in_memory_too(page, model, user):
    """The message is stored once, and neither the page nor the model sees an earlier reply again."""
    model.answers = ["A wren.", "A heron.", "A swift."]
    say(page, "Name a bird.")
    for reply in ["A heron.", "A swift."]:
        button(page, "Regenerate").click()
        expect(page.locator(".remembered bdi")).to_have_text(["Name a bird.", reply])
        expect(page.locator(".reply")).to_have_text([reply])
    assert "wren" not in model.prompts[-1] and "heron" not in model.prompts[-1]
    assert (stored(user, "user"), stored(user, "assistant")) == (["Name a bird."], ["A swift."])


@pytest.mark.parametrize("earlier", [[], ["Hello."]], ids=["first turn", "later turn"])
def test_an_edit_replaces_the_turn_and_all_after_it(page, model, user, earlier):
    """The fact that was drawn from the old words goes with them."""
    model.facts = {"shrimp": "Allergic to shrimp", "peanuts": "Allergic to peanuts"}
    for text in [*earlier, "I am allergic to shrimp.", "And I keep bees."]:
        say(page, text)
    expect(memory_row(page, "remembered", "Allergic to shrimp")).to_be_visible()
    edit(page, len(earlier), "I am allergic to peanuts.")
    expect(memory_row(page, "remembered", "Allergic to peanuts")).to_be_visible()
    page.reload()
    expect(page.locator(".said")).to_have_text([*earlier, "I am allergic to peanuts."])
    assert "shrimp" not in model.prompts[-1]
    assert stored(user, "user") == [*earlier, "I am allergic to peanuts."]
    assert [fact.text for fact in user.list(forms=["note"])] == ["Allergic to peanuts"]


# Failures


@pytest.mark.parametrize(
    ("failure", "sentence"),
    [
        ([Failure(503)] * 4, "The model's service has a problem. Try again later."),
        ([rate_limit(3600, daily=True)], "The model's rate limit or quota is used up. Try again later."),
        ([Failure(403)], "The model's provider refused the API key."),
        ([blocked_prompt()], "The provider blocked the prompt (PROHIBITED_CONTENT). Reword the message."),
        ([answer(finish="SAFETY")], "The provider blocked the reply (SAFETY). Reword the message."),
    ],
    ids=["down", "quota", "key", "blocked prompt", "blocked reply"],
)
def test_a_failing_model_gets_a_plain_sentence_and_a_retry(page, model, user, failure, sentence):
    """The message is kept, also through a reload, and the retry stores it no second time."""
    model.answers = [*failure, "A fine instrument."]
    say(page, "I play the oboe.")
    page.reload()
    expect(page.get_by_role("alert")).to_have_text(sentence)
    expect(page.locator(".remembered bdi")).to_have_text(["I play the oboe."])
    button(page, "Retry").click()
    expect(page.locator(".remembered bdi")).to_have_text(["I play the oboe.", "A fine instrument."])
    expect(page.get_by_role("alert")).to_have_count(0)
    assert stored(user, "user") == ["I play the oboe."]


def test_stop_ends_a_reply_that_hangs_and_retry_resumes_it(page, model):
    """The tool that ran before the stop is not asked for again, and what was typed meanwhile stays."""
    held = Held()
    model.answers = [tool_call("add_todo", task="Buy milk"), held, "It is on your list."]
    type_and_send(page, "Remind me to buy milk.")
    assert held.asked.wait(30)
    type_and_send(page, "Hello?")
    button(page, "Stop").click()
    expect(page.get_by_role("status")).to_have_text("You stopped this reply.")
    button(page, "Retry").click()
    expect(page.locator(".markdown")).to_have_text(["It is on your list."])
    expect(page.locator(".tool summary")).to_have_text(["add_todo"])
    expect(composer(page)).to_have_value("Hello?")


def test_the_chat_goes_on_after_a_turn_without_a_reply(page, model):
    """The model sees the unanswered message with the next one."""
    model.answers = [Failure(403), "Yes."]
    say(page, "I play the oboe.")
    say(page, "Are you there?")
    expect(page.get_by_role("status")).to_have_text("This reply was not finished.")
    expect(page.locator(".markdown")).to_have_text(["Yes."])
    assert "oboe" in model.prompts[-1]


def test_a_model_that_hangs_times_out(start_command, open_page):
    """Nobody has to press Stop."""
    with Model() as model:
        model.answers = [Held()]
        page = open_page(start_command(model.env | {"LANGGRAPH_MEMORY_MODEL_TIMEOUT": "1"}).link)
        say(page, "Hello?")
        expect(page.get_by_role("alert")).to_have_text("The model did not answer in time.")
        expect(button(page, "Retry")).to_be_visible()


def test_a_server_that_dies_loses_no_text(start_command, open_page):
    """A reply that was under way and a message that could not be sent can both be retried after a restart."""
    with Model() as model:
        held = Held()
        model.answers = [held, "Back again.", "Good."]
        first = start_command(model.env)
        page = open_page(first.link)
        type_and_send(page, "I play the oboe.")
        assert held.asked.wait(30)
        expect(button(page, "Stop")).to_be_visible()
        first.kill()
        expect(page.locator(".turn").get_by_role("alert")).to_contain_text("The server does not answer.")
        type_and_send(page, "And the flute.")
        expect(page.locator("footer").get_by_role("alert")).to_contain_text("The server does not answer.")
        expect(composer(page)).to_have_value("And the flute.")

        second = start_command(model.env, "--port", first.port)
        button(page.locator("footer"), "Retry").click()
        expect(page.locator("footer").get_by_role("alert")).to_contain_text("Open the link")
        new_tab = page.context.new_page()
        new_tab.goto(second.link)
        expect(new_tab.locator("nav a")).to_have_text(["I play the oboe."])
        button(page.locator(".turn"), "Retry").click()
        expect(button(page, "Regenerate")).to_be_visible()
        button(page, "Send").click()
        expect(page.locator(".reply")).to_have_text(["Back again.", "Good."])
        expect(page.locator(".said")).to_have_text(["I play the oboe.", "And the flute."])
        expect(composer(page)).to_have_value("")


def test_a_message_whose_receipt_is_lost_is_sent_once(page, user):
    """The server got it, but the page cannot know that."""

    def lose_response(route):
        route.fetch()
        route.abort()

    page.route("**/api/send", lose_response, times=1)
    type_and_send(page, "I keep bees.")
    button(page, "Retry").click()
    expect(button(page, "Regenerate")).to_be_visible()
    expect(page.locator(".said")).to_have_text(["I keep bees."])
    expect(composer(page)).to_have_value("")
    assert stored(user, "user") == ["I keep bees."]


def test_a_failing_extractor_is_reported(page, model):
    """The reply stands."""
    model.extractor_failure = Failure(403)
    say(page, "I keep bees.")
    expect(page.locator("footer").get_by_role("alert")).to_contain_text("facts will be drawn from it later")
    expect(page.locator(".reply")).to_have_text("OK.")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_with_no_key_a_memory_is_quoted_each_time_it_is_asked_for(start_command, open_page):
    """That holds for the team's handbook, and for what was said in the same conversation. Ctrl-C ends the command."""
    command = start_command({})
    page = open_page(command.link)
    expect(page.locator("#about")).to_contain_text("No model is set")
    say(page, "My cat is called **Mochi**.")
    for question, quote in [("When are expense reports due?", "25th"), ("What is my cat called?", "**Mochi**")] * 2:
        say(page, question)
        expect(page.locator(".reply").last).to_contain_text(quote)
        expect(page.locator(".recalled").last).to_contain_text(quote)
    edit(page, 0, "有給休暇の申請期限は？")
    expect(page.locator(".reply")).to_have_count(1)
    expect(page.locator(".reply")).to_contain_text("3営業日前")
    assert command.press_ctrl_c() == 0


# Memories


def test_forget_says_what_goes_and_restore_brings_it_back(page, model, user):
    """Cancel changes nothing."""
    model.facts, model.answers = {"Kyoto": "Lives in Kyoto"}, ["A lovely city."]
    say(page, "I live in Kyoto.")
    fact, dialog = memory_row(page, "remembered", "Lives in Kyoto"), page.get_by_role("dialog")
    button(fact, "Forget").click()
    button(dialog, "Cancel").click()
    button(fact, "Forget").click()
    expect(dialog).to_be_visible()
    assert user.forgotten() == []
    listed = dialog.locator("li").all_inner_texts()
    button(dialog, "Forget").click()
    expect(page.get_by_role("status")).to_have_text(f"Forgot {len(listed)} memories.")
    assert sorted(listed) == sorted(record.text for record in user.forgotten())
    assert {"Lives in Kyoto", "I live in Kyoto.", "A lovely city."} <= set(listed)

    page.reload()
    expect(page.locator(".is-forgotten")).to_have_count(3)
    button(fact, "Restore").click()
    expect(page.get_by_role("status")).to_have_text(f"Restored {len(listed)} memories.")
    expect(page.locator(".is-forgotten")).to_have_count(0)
    assert user.forgotten() == []


def test_a_forgotten_message_is_not_sent_to_the_model_again(page, model):
    """A new reply to it would bring its content back into memory."""
    say(page, "I have diabetes.")
    button(memory_row(page, "remembered", "I have diabetes."), "Forget").click()
    button(page.get_by_role("dialog"), "Forget").click()
    expect(page.get_by_role("status")).to_contain_text("Forgot")
    button(page, "Regenerate").click()
    expect(page.get_by_role("alert")).to_contain_text("This message is forgotten.")
    assert len(model.prompts) == 1


def test_what_a_request_forgot_is_listed_and_can_be_restored(page, model, user):
    """The list outlasts a regenerated reply, which has nothing left to forget."""
    salary = user.add("Earns 87,000 dollars")
    model.to_forget, model.answers = ["87,000"], ["Done.", "It is forgotten."]
    say(page, "Please forget my salary.")
    button(page, "Regenerate").click()
    expect(page.locator(".reply")).to_have_text("It is forgotten.")
    expect(button(page, "Regenerate")).to_be_visible()
    assert user.get(salary.id) is None
    button(memory_row(page, "forgotten", salary.text), "Restore").click()
    expect(button(memory_row(page, "forgotten", salary.text), "Forget")).to_be_visible()
    assert user.get(salary.id).text == salary.text


def test_what_the_memory_tools_save_and_forget_is_listed(page, model, user):
    salary = user.add("Earns 87,000 dollars")
    saving = tool_call("memory_save", text="Prefers aisle seats")
    model.answers = [saving, "Saved.", tool_call("memory_forget", id=salary.id), "Done."]
    say(page, "Note that I like the aisle.")
    expect(memory_row(page, "remembered", "Prefers aisle seats")).to_be_visible()
    say(page, "That figure was a slip.")
    expect(button(memory_row(page, "forgotten", salary.text), "Restore")).to_be_visible()


def test_a_teams_memory_is_forgotten_with_a_warning(page):
    """It is restored in the same place."""
    say(page, "When are expense reports due?")
    entry = page.locator(".recalled .memory", has_text="25th")
    button(entry, "Forget").click()
    expect(page.get_by_role("dialog")).to_contain_text("The whole team will lose it.")
    button(page.get_by_role("dialog"), "Forget").click()
    button(entry, "Restore").click()
    expect(button(entry, "Forget")).to_be_visible()


def test_a_past_turn_shows_the_text_that_it_recalled(page, user):
    """A memory that has changed since is marked as outdated."""
    home = user.add("My home is in Osaka")
    say(page, "Where is my home?")
    user.update(home.id, "My home is in Fukuoka")
    page.reload()
    expect(memory_row(page, "recalled", "My home is in Osaka")).to_contain_text("outdated")


# Text


def test_markdown_is_rendered_and_markup_stays_text(page, model):
    """No image or script is made from a reply, a message, a title or a memory."""
    model.answers = [
        f"**Bold** と**「そば」**です\n\n- one\n- two\n\n| a |\n| --: |\n| 1 |\n\n```\n<b>code</b>\n```\n\n{MARKUP}\n\n"
        "![picture](https://example.invalid/a.png) [run](javascript:document.title=1) [site](https://example.invalid/)"
    ]
    say(page, MARKUP)
    reply = page.locator(".markdown")
    expect(reply.locator("strong")).to_have_text(["Bold", "「そば」"])
    expect(reply.locator("li")).to_have_text(["one", "two"])
    expect(reply.locator("td")).to_have_css("text-align", "right")
    expect(reply.locator("pre")).to_have_text("<b>code</b>")
    expect(reply).to_contain_text(MARKUP)
    expect(reply.locator("a[target=_blank][rel=noreferrer]")).to_have_text(["picture", "site"])
    expect(page.locator(".said")).to_have_text(MARKUP)
    expect(page.locator(":is(main, nav) :is(img, script, b)")).to_have_count(0)


def test_enter_in_an_ime_does_not_send(page):
    """That holds for a new message and for an edit, in Chromium's order of events and in Safari's."""

    def convert(reading, word):
        ime = compose(page, reading)
        ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
        ime.send("Input.insertText", {"text": word})
        ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})

    sent = []
    page.on("request", lambda request: request.url.endswith("/send") and sent.append(request.post_data_json["text"]))
    composer(page).focus()
    convert("たかはし", "高橋")
    convert("です", "です")
    page.keyboard.press("Enter")
    expect(button(page, "Regenerate")).to_be_visible()
    button(page, "Edit").click()
    convert("よ", "よ")
    convert("ね", "ね")
    page.keyboard.press("Enter")
    expect(page.locator(".said")).to_have_text(["高橋ですよね"])
    assert sent == ["高橋です", "高橋ですよね"]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])  # They never have the same date.
def test_the_browsers_time_zone_gives_the_date(open_page, command, model, user, zone):
    """The prompt and the calendar tool have the user's day."""
    model.answers = [tool_call("calendar")]
    page = open_page(command.link, timezone_id=zone)
    before = datetime.now(ZoneInfo(zone)).date()
    say(page, "What day is it?")
    days = {str(before), str(datetime.now(ZoneInfo(zone)).date())}
    assert any(f"[Today: {day}" in model.prompts[0] for day in days)
    assert page.locator(".tool p").text_content().partition(",")[0] in days
    assert user.timezone == ZoneInfo(zone)


def test_a_japanese_phone_gets_a_japanese_page_that_fits(open_page, command, model, user):
    """A long word and a wide table make no sideways scrolling, and memories and conversations open on a tap."""
    model.answers = ["|" + " column |" * 12 + "\n|" + " --- |" * 12, answer(finish="SAFETY")]
    page = open_page(command.link, locale="ja-JP", viewport={"width": 360, "height": 700})
    say(page, "w" * 200)
    expect(button(page, "再生成")).to_be_visible()
    for element in ["html", "main"]:
        assert page.locator(element).evaluate("element => element.scrollWidth") == 360
    expect(page.locator(".remembered")).to_be_hidden()
    page.get_by_text("覚えたこと 2").click()
    expect(page.locator(".remembered")).to_be_visible()
    long_text = page.locator(".remembered .memory p").first
    folded_height = long_text.bounding_box()["height"]
    long_text.click()
    assert long_text.bounding_box()["height"] > 2 * folded_height
    say(page, "もう一つ。")
    expect(page.get_by_role("alert")).to_contain_text("ブロックされました（SAFETY）")
    expect(page.locator("nav")).to_be_hidden()
    button(page, "会話").click()
    expect(page.locator("nav a")).to_be_visible()


def test_the_librarys_errors_are_explained_in_japanese(open_page, command, model, user):
    """One that ends a reply, and one that refuses a call. The English sentence follows as the detail."""
    page = open_page(command.link, locale="ja-JP")
    model.answers = [answer("", finish=None)]
    say(page, "こんにちは。")
    expect(page.locator(".turn").get_by_role("alert")).to_contain_text("応答を利用できませんでした。（詳細: The model")
    with Memory(command.path, background=False, consolidate=False) as memory:
        theirs = {"configurable": {"user_id": "other", "thread_id": "theirs"}}
        memory.graph().update_state(theirs, {"messages": [("user", "Hi")]}, "remember")
    page.evaluate("location.hash = 'theirs'")
    expect(page.locator("#notice")).to_contain_text("アクセスできません。（詳細: Thread 'theirs' belongs to another")


def test_each_class_of_error_has_its_own_japanese(open_page, command, user):
    page = open_page(command.link, locale="ja-JP")
    classes = [each for each in vars(errors).values() if isinstance(each, type)]
    raised = [each("It", "ui") if each is errors.MissingExtraError else each("Why.") for each in classes]
    problems = [{"message": "Why.", "classes": classes_of(error)} for error in raised]
    texts = page.evaluate("async (problems) => problems.map((await import('./words.js')).explain)", problems)
    assert len(set(texts)) == len(classes)
    assert all(re.fullmatch("[^A-Za-z]+。（詳細: Why.）", text) for text in texts)


# The server


@pytest.mark.parametrize(
    ("has_secret", "body", "status", "cause"),
    [
        (False, {}, 401, "Open the link"),
        (True, [], 400, "JSON object"),
        (True, {"thread_id": "a.b", "turn_id": "1", "text": "Hi", "timezone": "UTC"}, 400, "thread_id"),
        (True, {"thread_id": "a", "turn_id": "1", "text": " ", "timezone": "UTC"}, 400, "text"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(command, model, has_secret, body, status, cause):
    """The model is not asked."""
    headers = {"Authorization": f"Bearer {command.secret}"} if has_secret else {}
    response = httpx.post(f"{command.address}/api/send", json=body, headers=headers, trust_env=False)
    assert (response.status_code, model.prompts) == (status, [])
    assert cause in response.json()["error"]
