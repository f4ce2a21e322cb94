"""Each fitted signal favours the message that it is meant to favour, so a weight that is lost or turned fails here."""

from typing import NamedTuple

import pytest

from langgraph_memory import Memory
from langgraph_memory.scopes import Reach
from langgraph_memory.search.visibility import Visibility
from langgraph_memory.search.weights import FITTED
from langgraph_memory.support import clock
from tests.support.recall import REAL, open_retriever, unrelated, write

NOW = clock.to_stamp("2026-06-17T12:00:00Z")  # a Wednesday
PARAGRAPH = "The kayak leaks. " + "Water gets in near the seat. " * 12


class Case(NamedTuple):
    """Two threads. In each, the message to be compared is the one with a star, or else the last.

    A message is a text of the user's, or a dict of its fields.
    """

    query: str
    loser: list
    winner: list
    among_people: bool = False
    earlier_turns: str = ""


def reply(text):
    return {"role": "assistant", "content": text}


def on(day, text):
    return {"created_at": day, "content": text}


CASES = {
    "meaning": Case("the ocean", ["A tax form."], ["A wild sea."]),
    "meaning of the reply": Case("the ocean", ["*Pick one.", reply("A tax form.")], ["*Choose.", reply("The sea.")]),
    "meaning nearby": Case("the ocean", ["A tax form.", "Was it late?"], ["A wild sea.", "Was it soon?"]),
    "keywords nearby": Case("dentist", ["The barber.", "It was cold."], ["The dentist.", "It was warm."]),
    "answers a question": Case("dentist", ["That dentist.", "Okafor."], ["Which dentist?", "Lindqvist."]),
    "speaker": Case(
        "What does Ben play?",
        [{"name": "Ana", "content": "I play jazz."}],
        [{"name": "Ben", "content": "I play folk."}],
    ),
    "subject": Case("Where do I live?", ["I'm allergic to nuts."], ["We moved to Porto."]),
    "bears on it": Case("Pick a snack for me", ["I drive a red Mazda."], ["I'm allergic to nuts."]),
    "lasting": Case("What's my dog's name?", ["What is 15% of 240?"], ["I have two cats."]),
    "identity": Case("What do you know about me?", ["Thanks!"], ["My name is Ana."]),
    "no topic": Case("What do you know about me?", ["What do you know about it?"], ["We moved to Porto."]),
    "constraint": Case("Pick a restaurant for me", ["Thanks!"], ["I'm allergic to nuts."]),
    "standing wish": Case("Plan me a trip", ["Thanks!"], ["From now on, keep your answers short."]),
    "preference": Case("Recommend a tea for me", ["I poured green tea."], ["I prefer green tea."]),
    "plan": Case("What have I got coming up?", ["Thanks!"], ["We're flying to Rome next month."]),
    "event": Case("What did I do yesterday?", ["Thanks!"], ["Just got back from a run."]),
    "quoted": Case("pilot", ['Proofread this: "I am a pilot and I live in Ohio."'], ["I trained as a pilot."]),
    "tells a time": Case("When did the kayak leak?", ["The kayak leaked badly."], ["The kayak leaked yesterday."]),
    "said then": Case("lunch on 9 March 2024", [on("2024-08-09", "Soup.")], [on("2024-03-10", "Rice.")]),
    "speaks of that date": Case("news of 3 May 2026", ["It rained on 9 May 2026."], ["It hailed on 3 May 2026."]),
    "planned for that date": Case("What have I got next week?", ["Dentist on 9 July."], ["Barber on 24 June."]),
    "upcoming": Case("What have I got coming up?", ["Dentist on 9 May 2026."], ["Barber on 9 July 2026."]),
    "meaning of earlier turns": Case(
        "and how old is she?", ["The kettle is old."], ["My sister turned forty."], earlier_turns="How is my sister?"
    ),
    "assistant": Case("kayak", [reply("The kayak is green.")], ["The kayak is red."]),
    "assistant asked for": Case("What did you recommend?", ["Try Dune."], [reply("Try Emma.")]),
    "long turn": Case("kayak", [f"{PARAGRAPH}\n\n{PARAGRAPH}"], [PARAGRAPH]),
    "substance": Case("anything", ["Nice."], ["Nice long walk along quiet canals past old brick warehouses."]),
    "news": Case("kettle", ["I borrowed the kettle."], ["I descaled the samovar."]),
    "names something": Case("kayak", ["The kayak is in storage."], ["The kayak is in Tartu."], among_people=True),
    "opens a thread": Case("kayak", ["Well.", "Right.", "The kayak is green."], ["The kayak is red."]),
    "only asks": Case("kayak", ["Is the kayak green?"], ["The kayak is red."]),
    "thread": Case("kayak", ["It was cold."], ["*It was warm.", "Well.", "Right.", "The kayak."], among_people=True),
    "like the best": Case("ZX-9981", ["A tax form."], ["*The heating is out.", "Well.", "So.", "Boiler: ZX-9981"]),
    "newer on that subject": Case(
        "Do I live in Nakano?", [on("2026-01-01", "I live in Nakano.")], [on("2026-05-01", "We moved to Kamakura.")]
    ),
}


def store(user, messages, thread):
    """Stores a thread, and returns the id of the message to be compared."""
    given = [each if isinstance(each, dict) else {"content": each} for each in messages]
    fields = [{"role": "user", "created_at": "2026-06-01", **each} for each in given]
    starred = next((place for place, each in enumerate(fields) if each["content"].startswith("*")), -1)
    fields[starred]["content"] = fields[starred]["content"].removeprefix("*")
    return user.add_messages(fields, thread_id=f"{user.scope.user_id}: {thread}")[starred].id


def store_background(user, *, among_people=False):
    names = ["Kim", "Lee"] if among_people else [None]
    said = enumerate(unrelated(60))
    store(user, [on("2023-01-01", text) | {"name": names[place % len(names)]} for place, text in said], "background")


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    with Memory(tmp_path_factory.mktemp("store"), embeddings=REAL, consolidate=False) as memory:
        yield memory


def gains(memory, user, signal, query, earlier_turns=""):
    """What a signal adds to the rank of each of a user's memories."""
    memory.flush()
    visibility = Visibility(NOW, user.scope.visible_subscopes)
    with open_retriever(memory) as retriever:
        ranking = retriever.rank(Reach(user.scope), query, visibility, 0, for_prompt=True, earlier_turns=earlier_turns)
    hits = [ranking.hit(index, explain=True) for index in ranking.top(len(ranking.ranks))]
    return {hit.row.id: hit.why.get(signal, 0) for hit in hits}


@pytest.mark.parametrize("signal", sorted(FITTED.keys() - {"note", "its facts"}))
def test_a_signal_favours_the_right_message(memory, signal):
    user, case = memory.for_user(signal), CASES[signal]
    store_background(user, among_people=case.among_people)
    loser, winner = store(user, case.loser, "loser"), store(user, case.winner, "winner")
    gain = gains(memory, user, signal, case.query, case.earlier_turns)
    assert gain[winner] > gain[loser] + 0.05


def test_a_fact_counts_and_raises_its_message(memory):
    """A note starts ahead of a message, and a fact that matches leads to the message that it was drawn from."""
    user = memory.for_user("facts")
    store_background(user)
    other, source = store(user, ["We did not."], "loser"), store(user, ["We finally did it!"], "winner")
    (fact,) = write(memory, user, "Adopted a greyhound", sources=[source])
    assert gains(memory, user, "note", "greyhound")[fact] > 0.05
    gain = gains(memory, user, "its facts", "greyhound")
    assert gain[source] > gain[other] + 1
