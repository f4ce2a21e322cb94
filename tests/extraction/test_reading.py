"""All that the user wrote is read, and so is every valid reply."""

import json
import random

import pytest

from langgraph_memory.testing import ScriptedChatModel
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, change, extractor, facts, say

FILLER = "The meeting went on for a while and nothing came of it. " * 160
LONG = f"Here is my diary. I keep bees. {FILLER}I play the oboe. {FILLER}I am learning Czech."
SCRIPT = {"bees": [add("Keeps bees")], "oboe": [add("Plays the oboe")], "Czech": [add("Learns Czech")]}
ALL_FACTS = ["Keeps bees", "Learns Czech", "Plays the oboe"]


def sent(model):
    return [message for prompt in model.prompts for message in json.loads(prompt[-1].text)["messages"]]


def test_a_long_message_is_read_in_pieces(open_memory):
    """Later pieces show how it began, its reply comes with the last, and no trace of the reading is left on it."""
    model = extractor(SCRIPT, summary="A diary.")
    memory = open_memory(model=model)
    assert (say(memory, LONG), facts(memory)) == ([], ALL_FACTS)
    assert [message["role"] for message in sent(model)] == ["user", "user", "user", "assistant"]
    assert sent(model)[2]["continues"].startswith("Here is my diary.")
    assert [message.metadata for message in memory.for_user("u").list(forms=["turn"])] == [{}, {}]


@pytest.mark.parametrize("filler", ["word ", "x", "雨が降った。", "\n"])
def test_no_statement_is_lost_between_pieces(open_memory, filler):
    """Each stands whole in some piece, wherever it is, and no piece is long."""
    lengths = random.Random(1)
    statements = [f"I own item number {number}." for number in range(40)]
    text = "".join(f"{filler * (lengths.randrange(900) // len(filler))} {each} " for each in statements)
    model = extractor({}, summary="")
    say(open_memory(model=model, background=False), text)
    pieces = [message["text"] for message in sent(model)]
    assert [each for each in statements if not any(each in piece for piece in pieces)] == []
    assert max(map(len, pieces)) <= 8000


def test_reading_goes_on_where_it_stopped(open_memory):
    """After a failure and a restart, the first piece is not paid for again."""
    with open_memory(model=extractor(SCRIPT | {"oboe": RuntimeError("down")}, summary="")) as memory:
        assert (len(say(memory, LONG)), facts(memory)) == (1, ["Keeps bees"])
    model = extractor(SCRIPT, summary="")
    memory = open_memory(model=model)
    memory.retry()
    assert (memory.flush(), facts(memory), len(model.prompts)) == ([], ALL_FACTS, 2)


def test_forgetting_reaches_a_message_that_is_partly_read(open_memory):
    """Its facts go and the rest is not sent, until it is restored."""
    script = SCRIPT | {"oboe": RuntimeError("down")}
    model = extractor(script, summary="")
    memory = open_memory(model=model)
    say(memory, LONG)
    user = memory.for_user("u")
    (message_id,) = user.list(forms=["note"])[0].sources
    user.forget(message_id)
    script |= SCRIPT
    memory.retry()
    assert (memory.flush(), facts(memory), len(model.prompts)) == ([], [], 2)
    user.restore(message_id)
    assert (memory.flush(), facts(memory)) == ([], ALL_FACTS)


def test_a_fact_carries_its_valid_dates(open_memory):
    """An update replaces them, and the same words about another day are another fact."""
    invalid = ["2027-02-30", "next week", "2027-03-02/2027-03-01", "20270108", "2027-01", 7, None]
    script = {
        "booked": [add("Dentist", dates=["2027-01-08", *invalid]), add("Trip to Graz", dates="2027-02-01/2027-02-07")],
        "too": [add("Dentist", dates=["2027-06-01"]), change("update", "Graz", "Trip to Graz is postponed")],
    }
    memory = open_memory(model=extractor(script))

    def dated():
        return sorted((note.text, note.metadata.get("dates")) for note in memory.for_user("u").list(forms=["note"]))

    say(memory, "I have booked both")
    assert dated() == [("Dentist", ["2027-01-08"]), ("Trip to Graz", ["2027-02-01/2027-02-07"])]
    say(memory, "June too")
    assert dated() == [("Dentist", ["2027-01-08"]), ("Dentist", ["2027-06-01"]), ("Trip to Graz is postponed", None)]


@pytest.mark.parametrize("named", ["Lives in Osaka", "moved to Kyoto"], ids=["memory", "message"])
def test_a_fact_that_changes_twice_leads_to_the_message_with_its_value(open_memory, named):
    """One home is left, and its source is not the message with the old one, although the model cited that too."""
    script = {
        "live in Osaka": [add("Lives in Osaka")],
        "Kyoto": [change("update", "Lives in Osaka", "Lives in Kyoto")],
        "Nara": [change("update", named, "Lives in Nara", sources=["t1", "t2"])],
    }
    memory = open_memory(model=extractor(script))
    user = memory.for_user("u")
    say(memory, "I live in Osaka")
    user.add_messages([("user", "I moved to Kyoto"), ("user", "And on to Nara")], thread_id="t")
    memory.flush()
    (home,) = user.list(forms=["note"])
    assert (home.text, [user.get(id_).text for id_ in home.sources]) == ("Lives in Nara", ["And on to Nara"])


RIGHT = json.dumps({"ops": [add("Writes {braces} and </think>")]})
DRAFT = json.dumps({"ops": [add("Writes something else, which is only a draft")]})


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>Perhaps\n{DRAFT}\nNo.</think>{RIGHT}",
        f"Perhaps\n{DRAFT}\n</think>\n\nHere: {RIGHT} Done.",
        f'The form is {{"ops":[...]}}, for {{t1}}.\n```json\n{RIGHT}\n```\nOtherwise I would say {{"ops": []}}',
        f"A first try: {DRAFT}. That is wrong, so: {RIGHT}",
        f'Result: {RIGHT}. With nothing to keep it would be {{"ops": []}}.',
        f'Input: {{"id": "t1"}} {RIGHT} :-}}',
    ],
)
def test_a_reply_is_found_amid_reasoning_and_prose(open_memory, reply):
    """Drafts, examples and stray braces are passed over."""
    memory = open_memory(model=ScriptedChatModel(replies=[reply]), background=False)
    assert (say(memory, "I write code"), facts(memory)) == ([], ["Writes {braces} and </think>"])


@pytest.mark.parametrize("reply", [f"Perhaps:\n{DRAFT}\nBetter:\n{RIGHT[:-9]}", f"<think>Perhaps:\n{DRAFT}\n"])
def test_a_draft_does_not_stand_in_for_an_answer_that_is_cut_off(open_memory, reply):
    """The call is a failure, and is tried again."""
    memory = open_memory(model=ScriptedChatModel(replies=[reply]), background=False)
    assert (len(say(memory, "I write code")), facts(memory)) == (1, [])
