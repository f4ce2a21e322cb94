"""A forgetting says what it hid, can be previewed, and can be undone until something is erased."""

import asyncio
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_memory import AccessError, Memory, NotFoundError, UsageError
from langgraph_memory.support import clock
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, change, extractor, facts, say
from tests.support.turns import Chat, chain, config, stored

SCRIPT = {"Elm": [add("Address is 12 Elm Street"), add("Likes jazz")], "moved out": [change("delete", "Address is")]}


def texts(records):
    return [record.text for record in records]


def named(user, text):
    return next(record for record in user.list() if record.text == text)


@pytest.fixture
def user(open_memory):
    """A user with two facts from one message, its reply and the thread's summary."""
    memory = open_memory(extractor=extractor(SCRIPT, summary="Lives on Elm Street."))
    say(memory, "I live at 12 Elm Street and like jazz", reply="Lovely.")
    return memory.for_user("u", team_ids=["ops"])


def test_a_dry_run_lists_what_the_forgetting_then_hides(user):
    """The named memory comes first, and the dry run changes nothing."""
    fact = named(user, "Address is 12 Elm Street")
    copy, before = user.share(fact.id), user.list()
    planned = user.forget(fact.id, dry_run=True)
    assert user.list() == before
    assert user.forget(fact.id) == planned
    assert planned[0].id == fact.id
    assert {record.id for record in planned} == {copy.id, *(r.id for r in before if r.text != "Likes jazz")}
    assert user.forget(fact.id) == []


def test_restore_brings_all_of_it_back(user):
    """By the id of any of them, with the shared copy, the history and the search."""
    fact = named(user, "Address is 12 Elm Street")
    user.update(fact.id, "Address is 14 Elm Street")
    user.share(fact.id)
    before = user.list(), user.history(fact.id), user.context("my address")
    hidden = user.forget(fact.id)
    assert {record.id for record in user.forgotten()} == {record.id for record in hidden}
    reply = next(record for record in hidden if record.text == "Lovely.")
    restored = asyncio.run(user.arestore(reply.id))
    assert sorted(restored, key=lambda record: record.id) == sorted(hidden, key=lambda record: record.id)
    assert (user.list(), user.history(fact.id), user.context("my address")) == before
    assert (user.forgotten(), user.restore(fact.id)) == ([], [])


def test_restore_leaves_what_another_forgetting_needs_hidden(user):
    """The message says both facts, so it comes back only with the second."""
    address, jazz = named(user, "Address is 12 Elm Street"), named(user, "Likes jazz")
    before = user.list()
    user.forget(address.id)
    user.forget(jazz.id)
    assert texts(user.restore(address.id)) == [address.text]
    assert texts(user.list()) == [address.text]
    user.restore(jazz.id)
    assert user.list() == before


def test_a_reply_that_is_named_stays_hidden_for_another_memory(open_memory):
    """The rest of its forgetting comes back."""
    chat = Chat(open_memory, ["A nurse in Oslo."])
    notes = [chat.user.add(text, metadata={"core": True}) for text in ("User lives in Oslo", "User is a nurse")]
    chat.say("Describe me")
    _, reply = chat.user.forget(notes[0].id)
    chat.user.forget(notes[1].id)
    assert texts(chat.user.restore(reply.id)) == ["User lives in Oslo"]
    assert texts(chat.user.restore(notes[1].id)) == ["User is a nurse", reply.text]


@pytest.mark.parametrize("owner", ["user", "team"])
def test_a_reply_stays_hidden_for_a_teams_forgotten_memory(open_memory, owner):
    """Whoever's memory hid it first, and even if its user names it."""
    reply = "On 14 March, so book the train from Oslo."
    chat = Chat(open_memory, [reply])
    team = chat.memory.for_team("ops")
    first = chat.user if owner == "user" else team
    launch = team.add("The Zephyr launch is on 14 March")
    place = first.add("The Zephyr office is in Oslo", metadata={"core": True})
    chat.say("When is the Zephyr launch?", team_ids=["ops"])
    reply_id = named(chat.user, reply).id
    first.forget(place.id)
    team.forget(launch.id)
    first.restore(place.id)
    assert (chat.user.restore(reply_id), chat.user.get(reply_id)) == ([], None)
    team.restore(launch.id)
    assert chat.user.get(reply_id).text == reply


def test_an_older_forgetting_takes_nothing_from_a_restore(memory):
    """What was said again after it is a new memory."""
    user = memory.for_user("u")
    user.forget(user.add("User lives in Oslo").id)
    user.add_messages([("user", "I live in Oslo")], thread_id="t")
    hidden = user.forget((note := user.add("User lives in Oslo")).id)
    assert texts(user.restore(note.id)) == texts(hidden) == ["User lives in Oslo", "I live in Oslo"]


def test_a_copy_that_was_unshared_while_hidden_is_not_published_again(memory):
    """Only restoring the copy itself does that."""
    author, team = memory.for_user("ana", team_ids=["ops"]), memory.for_team("ops")
    copy = author.share((note := author.add("Is leaving in May")).id)
    author.forget(note.id)
    author.unshare(note.id)
    assert ([record.id for record in author.restore(note.id)], team.list()) == ([note.id], [])
    author.restore(copy.id)
    assert texts(team.list()) == [note.text]


def test_two_forgettings_at_one_instant_stay_apart(memory, monkeypatch):
    """The clock of a test or a simulation may stand still."""
    frozen = clock.now()
    monkeypatch.setattr(clock, "now", lambda: frozen)
    user = memory.for_user("u")
    tea, bees = user.add("Likes green tea"), user.add("Keeps bees")
    user.forget(tea.id)
    user.forget(bees.id)
    assert texts(user.restore(tea.id)) == texts(user.list()) == [tea.text]


def test_a_fact_that_had_ended_comes_back_as_ended(open_memory):
    """It is in the past again, and not in the present."""
    memory = open_memory(extractor=extractor(SCRIPT))
    say(memory, "I live at 12 Elm Street", at="2026-01-01")
    user = memory.for_user("u")
    fact = named(user, "Address is 12 Elm Street")
    say(memory, "I moved out", at="2026-06-01")
    user.forget(fact.id)
    user.restore(fact.id)
    assert user.get(fact.id) is None
    assert fact.id in [hit.id for hit in user.search("address", as_of="2026-03-01")]


def test_a_key_that_was_put_again_keeps_its_new_value(memory):
    """The restored text becomes its history."""
    user = memory.for_user("u")
    memory.store.put(("memories", "u"), "home", {"text": "Lives in Oslo"})
    user.forget("home")
    memory.store.put(("memories", "u"), "home", {"text": "Lives in Bergen"})
    assert texts(user.restore("home")) == ["Lives in Oslo"]
    assert texts(user.list()) == ["Lives in Bergen"]


def test_a_message_that_was_hidden_before_it_was_read_still_gives_its_facts(open_memory):
    """It is queued again when it is restored."""
    memory = open_memory(extractor=extractor(SCRIPT), background=False)
    user = memory.for_user("u")
    (message,) = user.add_messages([("user", "I live at 12 Elm Street")], thread_id="t")
    user.forget(message.id)
    assert (memory.flush(), facts(memory)) == ([], [])
    user.restore(message.id)
    assert (memory.flush(), facts(memory)) == ([], ["Address is 12 Elm Street", "Likes jazz"])


def test_a_restored_turn_is_in_its_threads_prompt_again(open_memory):
    """And the audit log counts both steps."""
    chat = Chat(open_memory, ["Tartu is lovely.", "OK."])
    chat.say("I live in Tartu.")
    hidden = chat.user.forget(chat.user.list()[-1].id)
    chat.user.restore(hidden[0].id)
    assert [entry[2:] for entry in chat.memory.audit(limit=2)] == [
        (action, "memories.u", hidden[0].id, 2) for action in ("restore", "forget")
    ]
    chat.say("Hello")
    assert "Tartu is lovely." in chat.prompt


def test_a_teammates_reply_is_hidden_and_restored_but_never_returned(open_memory):
    """It is part of their private thread."""
    chat = Chat(open_memory, ["The vault is in Tartu, and your rash will pass."])
    author = chat.memory.for_user("ana", team_ids=["ops"])
    note = author.add("The vault is in Tartu")
    author.share(note.id)
    chat.say("Where is the vault?", team_ids=["ops"])
    before = stored(chat.memory)
    assert texts(author.forget(note.id)) == [note.text] * 2
    assert stored(chat.memory) == ["Where is the vault?"]
    assert texts(author.restore(note.id)) == [note.text] * 2
    assert stored(chat.memory) == before


@pytest.mark.parametrize("withdraw", ["forget", "unshare"])
def test_only_its_author_restores_a_withdrawn_copy(memory, withdraw):
    """Neither the team's handle nor a teammate can publish it again."""
    author = memory.for_user("ana", team_ids=["ops"])
    copy = author.share((note := author.add("Is leaving in May")).id)
    getattr(author, withdraw)(note.id)
    for other in (memory.for_team("ops"), memory.for_user("bo", team_ids=["ops"])):
        with pytest.raises(AccessError):
            other.restore(copy.id)
        assert other.forgotten() == []
    assert copy.id in [record.id for record in author.forgotten()]
    author.restore(copy.id)
    assert (author.get(note.id).text, texts(memory.for_team("ops").list())) == (note.text, [note.text])


def test_what_was_erased_or_has_expired_cannot_be_restored(open_memory, monkeypatch):
    """Nor can a reply that repeated it, or another user's memory."""
    chat = Chat(open_memory, ["Noted.", "Your code is 4471."])
    chat.say("My door code is 4471", "a")
    chat.say("What is my door code?", "b")
    reply = chat.user.list()[0]
    brief = chat.user.add("Is in Tartu today", ttl=timedelta(minutes=1))
    chat.user.forget(brief.id)
    with pytest.raises(NotFoundError):
        chat.memory.for_user("eve").restore(brief.id)
    chat.memory.for_user("u", thread_id="a").erase()
    monkeypatch.setattr(clock, "now", lambda now=clock.now: now() + 120 * clock.SECOND)
    chat.memory.flush()
    for record in (reply, brief):
        with pytest.raises(UsageError, match="cannot be restored"):
            chat.user.restore(record.id)
    assert chat.user.forgotten() == []


SAID = [
    "HIV",
    "No.",
    "42",
    "はい",
    "猫",
    "Will",
    "I live in Oslo",
    "My PIN hint is swordfish",
    "ok",
    "Bonjour Léa",
    "👍",
]


@pytest.mark.slow
@settings(max_examples=25)
@given(
    said=st.lists(
        st.tuples(st.sampled_from(SAID), st.sampled_from("ab")), min_size=1, max_size=5, unique_by=lambda t: t[0]
    ),
    data=st.data(),
    resends_history=st.booleans(),
)
def test_no_forgotten_message_comes_back_as_a_line(tmp_path_factory, said, data, resends_history):
    """However short it is, in any thread, with or without a checkpointer. A restore gives back just what was there."""
    model = ScriptedChatModel(replies=["Right."])
    with Memory(
        tmp_path_factory.mktemp("store"), model=model, embeddings=HashEmbeddings(), consolidate=False
    ) as memory:
        graph = chain(memory.recall, memory.respond, memory.remember) if resends_history else memory.graph()
        histories = {"a": [], "b": [], "new": []}

        def turn(text, thread):
            earlier = histories[thread] if resends_history else []
            graph.invoke({"messages": [*earlier, ("user", text)]}, config(thread))
            histories[thread] += [("user", text), ("assistant", "Right.")]
            return [line for message in model.prompts[-1] for line in message.text.splitlines()]

        for text, thread in said:
            turn(text, thread)
        user, secret = memory.for_user("u"), data.draw(st.sampled_from([text for text, _ in said]))
        before = user.list()
        user.restore(user.forget(named(user, secret).id)[0].id)
        assert user.list() == before

        user.forget(named(user, secret).id)
        for thread in histories:
            lines = turn(f"Did I say {secret} before?", thread)
            assert secret not in lines
            assert f"user: {secret}" not in lines
        assert secret not in stored(memory)
        turn(secret, "new")
        assert secret in turn("Go on.", "new")
