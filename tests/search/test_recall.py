from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_memory.language.terms import count_tokens
from langgraph_memory.search.block import render
from tests.support.recall import (
    REAL,
    Cached,
    Meaningless,
    chatter,
    open_retriever,
    recall_with,
    say,
    space_of,
    texts,
    unrelated,
    write,
)

OFF_TOPIC = ["what is 17 x 23?", "What is the capital of Peru?", "Explain photosynthesis.", "Who wrote Hamlet?"]


def recall(memory, user, query, *, shown=(), **options):
    """The hits for a prompt that already holds the user's memories with the ids in `shown`."""
    keys = {(space_of(memory, user).id, id_) for id_ in shown}
    with open_retriever(memory) as retriever:
        return recall_with(retriever, user, query, shown=keys, **options)


@pytest.mark.parametrize(
    ("facts", "question"),
    [
        (["高橋と申します。", "青葉システムで働いています。"], "私が誰か分かりますか？"),
        (["My name is Takahashi.", "I work at Aoba Systems."], "Do you know who I am?"),
    ],
)
def test_who_am_i(real, facts, question):
    """With no model, the user's own words about who they are come up among 500 other memories, and for them only."""
    user = real.for_user("u")
    for thread, fact in enumerate(facts):
        say(user, fact, thread=str(thread))
    chatter(user, unrelated(500, japanese=not question.isascii()))
    real.flush()
    assert set(texts(user.search(question, limit=2))) == set(facts)
    assert all(fact in user.context(question, budget=200) for fact in facts)
    assert real.for_user("other").context(question) == ""


@pytest.mark.parametrize("embeddings", [REAL, Cached("intfloat/e5-small-v2")], ids=["multilingual", "e5"])
def test_silence_and_standing_wishes(open_memory, embeddings):
    """One store keeps quiet about off-topic requests, yet brings up wishes that share no word with a request."""
    memory = open_memory(embeddings=embeddings)
    user = memory.for_user("u")
    wishes = {
        "Suggest a snack for the train.": "I'm allergic to peanuts.",
        "Which laptop should I buy?": "Always list prices in euros when I ask about shopping.",
    }
    for thread, text in enumerate([*wishes.values(), "My name is Ana.", "We adopted a kitten called Mochi."]):
        say(user, text, thread=str(thread))
    chatter(user, unrelated(200))
    memory.flush()
    assert fmean(count_tokens(user.context(request)) for request in OFF_TOPIC) < 100
    assert all(wish in user.context(request) for request, wish in wishes.items())
    assert "Ana" in user.context("who am I?")
    assert "Mochi" in user.context("What pet do I have?")
    assert recall(memory, user, OFF_TOPIC[1], opening=False) == []


def test_a_few_memories(real):
    """A handful of memories gives the one that was asked for in other words, and nothing to a stranger's question."""
    user = real.for_user("u")
    for text in ("Has a kitten called Mochi", "Drives a red Mazda", "Plays the cello on Sundays"):
        user.add(text)
    assert "Mochi" in user.search("Which pet?")[0].text
    assert "Mazda" in user.context("Which car is mine?")
    assert user.context("what is 17 x 23?") == ""


def test_the_budget_holds(memory):
    """Whatever the budget, the rendered block is within it."""
    user = memory.for_user("u")
    chatter(user, unrelated(30) + unrelated(30, japanese=True))
    user.add("My name is Ana 🙂")
    user.add(" ".join(unrelated(100)), metadata={"title": "Diary"})
    memory.flush()

    @settings(max_examples=40)
    @given(st.integers(0, 1500), st.booleans(), st.sampled_from(["What did I repair?", "私は何を修理しましたか", ""]))
    def check(budget, cite, query):
        hits = recall_with(retriever, user, query, budget=budget, cite=cite)
        assert count_tokens(render([hit.line for hit in hits], cite=cite)) <= budget

    with open_retriever(memory) as retriever:
        check()


def test_the_profile(real):
    """Core facts of the user's own open a thread, even one that starts with an image, and later turns go without."""
    user = real.for_user("u", team_ids=["ops"])
    user.add("Name is Ana")
    user.add("Keeps bees", metadata={"core": True})
    user.add("Lives in Lyon", metadata={"core": False})
    user.add("Bought a kettle")
    real.for_team("ops").add("Name is Operations")
    assert set(texts(user.profile())) == {"Name is Ana", "Keeps bees"}
    assert [text in user.context("") for text in ("Ana", "bees", "Lyon", "Operations")] == [True, True, False, False]
    assert recall(real, user, "", opening=False) == []


def test_the_profile_keeps_to_its_share(memory):
    """A large profile takes about 15% of the budget."""
    user = memory.for_user("u")
    write(memory, user, *unrelated(100), metadata={"core": True})
    assert 100 < count_tokens(user.context("")) <= 170


def test_later_turns(memory):
    """What the prompt holds is not recalled again, and only a strong match passes the soft budget."""
    user = memory.for_user("u")
    chatter(user, unrelated(100))
    (code,) = write(memory, user, "The gate code is 4711")
    memory.flush()
    broad = "What did I do on Monday?"
    assert len(recall(memory, user, broad, soft_budget=100)) < 12 < len(recall(memory, user, broad))
    assert [hit.row.id for hit in recall(memory, user, "gate code", soft_budget=1)] == [code]
    assert code not in [hit.row.id for hit in recall(memory, user, "gate code", shown=[code])]


def test_the_thread_does_not_break_the_silence(memory):
    """A like request that the prompt holds already is no reason to show other memories."""
    user = memory.for_user("u")
    chatter(user, unrelated(200))
    (asked,) = write(memory, user, "Convert seven miles to kilometres")
    memory.flush()
    assert recall(memory, user, "Convert nine miles to kilometres", shown=[asked]) == []


def test_another_part_of_a_document(memory):
    """An excerpt in the prompt keeps out itself, but not the rest of its document."""
    user, filler = memory.for_user("u"), " ".join(unrelated(150))
    user.add(f"The valve torque is 38. {filler} The warranty lasts nine years.")
    (hit,) = recall(memory, user, "valve torque")
    excerpts = {(hit.row.space_id, hit.row.id, hit.start)}
    assert recall(memory, user, "valve torque", excerpts=excerpts) == []
    assert "nine years" in render([hit.line for hit in recall(memory, user, "warranty", excerpts=excerpts)])


def test_nothing_is_said_twice(memory):
    """A fact and its message, or one text in two spaces, take one line; notes that differ both stand."""
    user, team = memory.for_user("u", team_ids=["ops"]), memory.for_team("ops")
    (turn,) = say(user, "Our standup moved to Thursday.")
    (fact,) = write(memory, user, "Standup is on Thursday", sources=[turn.id])
    user.add("Standup room is Kyoto")
    write(memory, team, "Standup room is Kyoto", author="bob")
    write(memory, team, "Standup room is Nara", author="eve")
    block = user.context("standup")
    assert [block.count(word) for word in ("Thursday", "Kyoto", "(shared by eve) Standup room is Nara")] == [1, 1, 1]
    for shown in (turn.id, fact):
        hits = recall(memory, user, "standup", shown=[shown])
        assert [hit.row.text for hit in hits] == ["Standup room is Kyoto"]


@pytest.mark.parametrize("asked", ["Where are my bees?", "Tell me about my bees", "私の蜂はどこですか？"])
def test_asking_again(real, asked):
    """However often a request was made before, the memory that answers it still comes up."""
    user = real.for_user("u")
    say(user, "I keep bees in Tartu.", thread="told")
    for thread in "abcd":
        user.add_messages([("user", asked), ("assistant", "Let me think.")], thread_id=thread)
        real.flush()
        assert "Tartu" in user.context(asked)


def test_a_bare_acknowledgement_is_not_shown(memory):
    """A reply with no content of its own does not come up for its neighbour's words."""
    user = memory.for_user("u")
    user.add_messages([("user", "I keep bees."), ("assistant", "OK.")], thread_id="t")
    assert [hit.row.text for hit in recall(memory, user, "bees")] == ["I keep bees."]


def test_the_newer_statement_is_plain(memory):
    """Of two statements that conflict, the newer stands last, each under its date."""
    user = memory.for_user("u")
    say(user, "My desk is on floor 9.", thread="b", at="2026-04-01")
    say(user, "My desk is on floor 2.", thread="a", at="2025-01-01")
    assert "2025-01-01\nuser: My desk is on floor 2.\n2026-04-01\nuser: My desk is on floor 9." in user.context(
        "my desk"
    )


def test_both_sides_of_a_lesson(open_store):
    """A lesson that fits brings the opposite outcome of the same task along."""
    memory = open_store(embeddings=Meaningless())
    user = memory.for_user("u")
    write(memory, user, *unrelated(200))
    user.add_lesson("migrate the database", "Batches of 500 avoided the lock timeout", worked=True)
    user.add_lesson("migrate the database", "One big statement froze the site", worked=False)
    user.add_lesson("bake bread", "Cold ovens ruin it", worked=False)
    block = user.context("lock timeout", budget=90)
    assert [word in block for word in ("lesson, worked", "froze", "ovens")] == [True, True, False]


def test_a_shown_answer_brings_no_stragglers(real):
    """When the prompt holds the answer already, unrelated memories do not take its place."""
    user = real.for_user("u")
    (car,) = write(real, user, "Drives a red Mazda")
    write(real, user, "Plays the cello", "Owes Sam 300 euros", "Has a kitten called Mochi", "Studied geology")
    assert recall(real, user, "What car do I drive?", shown=[car], opening=False) == []
