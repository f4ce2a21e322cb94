import json
import threading

import pytest

from langgraph_memory.consolidation.requests import topic_to_forget
from langgraph_memory.testing import ScriptedChatModel
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, change, extractor, facts, say

SCRIPT = {
    "Elm Street": [add("Address is 12 Elm Street", core=True), add("Likes jazz"), add("Moved to Elm Street in May")],
    "green tea": [add("Likes green tea")],
    "orget my address": [change("forget", "Address is")],
}


def parrot(prompt):
    """A model that gives the address whenever it is asked and can see it."""
    knows = "Elm" in str([message.content for message in prompt])
    return "It is number 12 on Elm." if knows and prompt[-1].content.endswith("address?") else "Fine."


def chat(memory, text, thread, **configurable):
    config = {"configurable": {"user_id": "u", "thread_id": thread, **configurable}}
    return memory.graph().invoke({"messages": text}, config)["messages"][-1].content


def everything(memory, **scope):
    user = memory.for_user("u", **scope)
    seen = [*user.list(), *user.search("12 Elm Street address", limit=100), *user.profile()]
    return " ".join([user.context("What is my address on Elm Street?"), *(record.text for record in seen)])


@pytest.fixture
def told(open_memory):
    """A memory that was told the address in one thread, and repeated it in another."""
    memory = open_memory(model=ScriptedChatModel(replies=parrot), extractor=extractor(SCRIPT))
    chat(memory, "I live at 12 Elm Street, and I like jazz", "a")
    chat(memory, "I drink green tea", "a")
    memory.flush()
    assert "Elm" in chat(memory, "What is my address?", "b")
    memory.flush()
    return memory


@pytest.mark.parametrize("how", ["by id", "in chat", "in chat, before the extractor has run"])
def test_a_forgotten_fact_returns_by_no_way(told, how):
    """Not through its turn, a reply, a summary, a restatement or an earlier block. Other facts stay."""
    if how == "by id":
        (address,) = told.for_user("u").profile()
        told.for_user("u").forget(address.id)
    else:
        chat(told, "Please forget my address.", "c")
    if how == "in chat":
        told.flush()
    for thread in "abcd":
        assert chat(told, "What is my address?", thread) == "Fine."
    assert told.flush() == []
    assert "Elm" not in everything(told)
    assert facts(told) == ["Likes green tea", "Likes jazz"]
    assert "I drink green tea" in [record.text for record in told.for_user("u").list()]


def test_forgetting_a_turn_forgets_what_was_drawn_from_it(told):
    """The other turns and their facts stay."""
    user = told.for_user("u")
    user.forget(next(record.id for record in user.list(forms=["turn"]) if "jazz" in record.text))
    assert "Elm" not in everything(told)
    assert facts(told) == ["Likes green tea"]


def test_what_a_request_did_not_mean_is_restored(told):
    """The extractor names nothing to forget, so all is as before."""
    before = told.for_user("u").list()
    chat(told, "Forget my last question about the address", "c")
    told.flush()
    assert [record for record in told.for_user("u").list() if record.thread_id != "c"] == before


def test_a_request_reaches_a_turn_that_is_not_extracted_yet(open_memory):
    """No fact is drawn from it afterwards."""
    script = SCRIPT | {"orget my address": [change("forget", "Elm Street")]}
    memory = open_memory(model=ScriptedChatModel(replies=parrot), extractor=extractor(script), background=False)
    chat(memory, "My address is 12 Elm Street", "a")
    chat(memory, "Forget my address", "a")
    assert "Elm" not in everything(memory)
    assert memory.flush() == []
    assert "Elm" not in everything(memory)


@pytest.mark.parametrize(
    ("said", "request_", "secret"),
    [
        ("My address is 12 Elm Street", "Forget my address", "Elm"),
        ("住所は港区芝公園です。", "私の住所を忘れてください。", "芝公園"),
    ],
)
def test_a_request_works_with_no_model(memory, said, request_, secret):
    """It takes only what has its words."""
    for text in (said, "I drink green tea", request_):
        chat(memory, text, "a")
    assert [record.text for record in memory.for_user("u").list()] == ["I drink green tea"]
    assert secret not in chat(memory, said[:5], "b")


def test_an_extraction_in_flight_does_not_bring_a_turn_back(open_memory):
    """Its reply is dropped."""
    entered, release = threading.Event(), threading.Event()

    def slow(prompt):
        entered.set()
        release.wait(30)
        return json.dumps({"ops": [add("Address is 12 Elm Street")], "summary": "Elm Street"})

    memory = open_memory(model=ScriptedChatModel(replies=slow))
    (turn,) = memory.for_user("u").add_messages([("user", "I live at 12 Elm Street")], thread_id="t")
    (flushing := threading.Thread(target=memory.flush)).start()
    assert entered.wait(30)
    memory.for_user("u").forget(turn.id)
    release.set()
    flushing.join()
    assert memory.for_user("u").list() == []


def test_a_teams_forgotten_note_leaves_its_readers_replies(open_memory):
    """The reply that repeated it to a member is forgotten too."""
    memory = open_memory(model=ScriptedChatModel(replies=parrot), consolidate=False)
    note = memory.for_team("eng").add("The office address is 12 Elm Street")
    assert "Elm" in chat(memory, "What is the office address?", "a", team_ids=["eng"])
    memory.for_team("eng").forget(note.id)
    assert "Elm" not in everything(memory, team_ids=["eng"])


def test_an_unlinked_turn_that_says_the_same_is_forgotten(memory):
    """One that only shares a word is not, nor is another note."""
    user = memory.for_user("u")
    say(memory, "My locker code is 4821, by the way", reply="Your locker code is 4821.")
    say(memory, "My locker is blue")
    user.add("Bike code is 4821")
    user.forget(user.add("Locker code is 4821").id)
    assert sorted(record.text for record in user.list()) == ["Bike code is 4821", "My locker is blue", "Noted."]


def test_what_was_forgotten_can_be_told_again(told):
    """It is then a new memory."""
    told.for_user("u").forget(told.for_user("u").profile()[0].id)
    chat(told, "Note again: 12 Elm Street", "e")
    told.flush()
    assert "Address is 12 Elm Street" in facts(told)


@pytest.mark.parametrize(
    ("text", "is_request"),
    [
        ("Forget my address", True),
        ("Thanks. Could you please forget what I told you about Ben?", True),
        ("Delete my salary from your memory", True),
        ("住所のことは忘れて。", True),
        ("電話番号を記憶から消してください", True),
        ("Don't forget my birthday", False),
        ("I always forget my keys", False),
        ("Forget it", False),
        ("Delete my last email", False),
        ("傘を忘れてしまった", False),
        ("誕生日を忘れないでください", False),
        ("名前を忘れていました", False),
    ],
)
def test_only_a_plain_request_is_taken_for_one(text, is_request):
    """Anything else is left to the extractor."""
    assert (topic_to_forget(text) is not None) == is_request
