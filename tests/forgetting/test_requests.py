"""Requests to forget in chat: a model decides, before the reply, and nothing is hidden on a guess."""

import json
import shlex

import pytest
from click.testing import CliRunner
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from langgraph_memory.cli import main
from langgraph_memory.testing import ScriptedChatModel
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, change, extractor, facts
from tests.support.judge import Judging, forgetting
from tests.support.recall import REAL, unrelated
from tests.support.turns import WAYS, calling, chain, config, run, stored

ADDRESS, BUDGET = "I live at 12 Elm Street", "I need to address the budget"


def tell(memory, *texts, thread="earlier", **scope):
    return memory.for_user("u", **scope).add_messages([("user", text) for text in texts], thread_id=thread)


def say(graph, text, thread="t", **ids):
    return graph.invoke({"messages": [("user", text)]}, config(thread, **ids))


def failing(asked):
    raise TimeoutError


@pytest.fixture
def judge():
    return Judging()


@pytest.fixture
def memory(open_memory, judge):
    return open_memory(model=judge.model, consolidate=False)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ("My diet is strictly gluten free, as I am coeliac", "Forget about my diet, what's the best pizza?"),
        ("The model is a 7B on my GPU", "Can you remove the model from memory?"),
        ("My order is 4471, two lamps", "Forget my order, I just want a refund"),
        ("毎朝薬を飲んでいる", "昨日、薬を忘れてね、大変だった"),
    ],
)
@pytest.mark.parametrize("with_model", [True, False])
def test_what_only_sounds_like_a_request_hides_nothing(open_memory, known, message, with_model):
    """Neither the memory nor a team's copy of it."""
    memory = open_memory(model=Judging().model if with_model else None, consolidate=False)
    user = memory.for_user("u", team_ids=["ops"])
    copy = user.share((note := user.add(known)).id)
    assert "forgotten" not in say(memory.graph(), message, team_ids=["ops"])["report"]
    assert (user.get(note.id).text, user.get(copy.id).text, user.forgotten()) == (known, known, [])


@pytest.mark.parametrize(("agent", "way"), list(zip((False, True), WAYS, strict=True)))
def test_the_answering_model_decides_before_the_reply(open_memory, judge, agent, way):
    """What was meant goes and its namesake stays. The prompt and the report say so."""
    memory = open_memory(model=None if agent else judge.model, consolidate=False)
    middleware = [memory.middleware()]
    graph = create_agent(judge.model, [], middleware=middleware) if agent else memory.graph()
    address, _ = tell(memory, ADDRESS, BUDGET)
    judge.decide = forgetting("Elm")
    state = run(graph, {"messages": "Forget my address"}, config(), way)
    assert stored(memory) == [BUDGET, "Forget my address", "OK."]
    assert "Elm" not in judge.last_prompt
    assert "has been removed" in judge.last_prompt
    assert state["report"]["forgotten"] == [{"id": address.id, "text": ADDRESS, "kind": "episodic", "speaker": "user"}]
    assert len(judge.pages) == 1
    assert memory.status().pending.get("forget") is None


def test_the_extractor_decides_if_there_is_one(open_memory, judge):
    """The model that answers is not asked, and recall already leaves the memory out."""
    script = {"Elm": [add("Address is 12 Elm Street"), add("Likes jazz")], "orget": [change("forget", "Address is")]}
    memory = open_memory(model=judge.model, extractor=extractor(script))
    tell(memory, "I live at 12 Elm Street and like jazz")
    memory.flush()
    state = say(memory.graph(), "Forget my address")
    assert (facts(memory), judge.pages) == (["Likes jazz"], [])
    assert "Elm" not in str(state["recalled"]) + judge.last_prompt


def test_the_extractor_does_not_undo_a_restore(open_memory):
    """It reads the request later too, for any news in it."""
    memory = open_memory(extractor=extractor({"orget": [change("forget", "Address is")]}), background=False)
    user = memory.for_user("u")
    note = user.add("Address is 12 Elm Street")
    say(memory.graph(), "Forget where I live")
    assert [record.id for record in user.restore(note.id)] == [note.id]
    assert (memory.flush(), facts(memory)) == ([], [note.text])


def test_the_other_facts_of_a_chosen_message_stay(open_memory, judge):
    """The model named both the fact and the message that it came from."""
    script = {"Elm": [add("Address is 12 Elm Street"), add("Likes jazz")]}
    with open_memory(extractor=extractor(script)) as memory:
        tell(memory, "I live at 12 Elm Street and like jazz")
    memory = open_memory(model=judge.model, consolidate=False)
    judge.decide = forgetting("Elm")
    say(memory.graph(), "Forget my address")
    assert facts(memory) == ["Likes jazz"]


def test_the_call_is_not_in_the_stream_but_its_result_is(memory, judge):
    """No token of the decision reaches the user."""
    tell(memory, ADDRESS)
    judge.decide = forgetting("Elm")
    chunks = list(
        memory.graph().stream({"messages": "Forget my address"}, config(), stream_mode=["messages", "custom"])
    )
    assert "".join(chunk[0].text for mode, chunk in chunks if mode == "messages") == "OK."
    events = [chunk["langgraph_memory"] for mode, chunk in chunks if mode == "custom"]
    assert [item["text"] for event in events for item in event.get("forgotten", ())] == [ADDRESS]


def test_no_call_is_made_for_an_ordinary_message_or_without_candidates(memory, judge):
    """Nor for a user who has no memories, whatever other users have."""
    memory.for_user("other").add(ADDRESS)
    graph = memory.graph()
    say(graph, "Hey, forget my address please")
    assert "no stored memory matched" in judge.last_prompt
    say(graph, "What should I cook tonight?")
    assert judge.pages == []


@pytest.mark.parametrize("message", ["I have HIV. Actually please forget that I said that", "Forget that I have HIV"])
def test_a_first_message_can_take_itself_back(memory, judge, message):
    """The prompt does not claim that anything else was removed."""
    judge.decide = lambda asked: json.dumps({"ops": [{"op": "forget", "id": "t1"}]})
    say(memory.graph(), message)
    assert (stored(memory), judge.pages) == ([], [[]])
    assert "nothing else was removed" in judge.last_prompt


@pytest.mark.parametrize("everything", [False, True])
def test_a_request_reaches_every_thread_of_its_agent_and_no_other_agent(memory, judge, everything):
    """The report lists the notes of the other threads too."""
    memory.for_user("u", thread_id="a").add("Has lupus")
    memory.for_user("u", agent_id="chef", thread_id="b").add("Cooks for a lupus diet")
    memory.for_user("u", agent_id="doctor").add("Takes pills for lupus")
    judge.decide = forgetting("lupus", everything=everything)
    report = say(memory.graph(), "Forget my illness", agent_id="chef")["report"]
    assert sorted(item["text"] for item in report["forgotten"]) == ["Cooks for a lupus diet", "Has lupus"]
    assert [r.text for r in memory.for_user("u").list(nested=True) if "lupus" in r.text] == ["Takes pills for lupus"]
    assert "pills" not in str(judge.pages)
    assert "your own memory" in judge.last_prompt


def test_a_past_revision_is_forgotten_without_the_current_one(memory, judge):
    """Its message and its outdated shared copy go with it, and a restore brings the history back as it was."""
    user, team = memory.for_user("u", team_ids=["ops"]), memory.for_team("ops")
    tell(memory, "I live in Oslo")
    user.share((note := user.add("User lives in Oslo")).id)
    user.update(note.id, "User lives in Bergen")
    history = user.history(note.id)
    judge.decide = forgetting("User lives in Oslo")
    say(memory.graph(), "Forget that I ever lived in Oslo")
    assert ([record.text for record in user.list()], team.list()) == (["User lives in Bergen"], [])
    assert "Oslo" not in str(user.search("Oslo", as_of=note.valid_from))
    user.restore(note.id)
    assert (user.history(note.id), len(team.list())) == (history, 1)
    assert "User lives in Oslo" in str(user.search("Oslo", as_of=note.valid_from))


def test_a_past_revision_and_its_memory_are_restored_separately(memory, judge):
    """Restoring the later forgetting leaves the earlier one in force."""
    user = memory.for_user("u")
    note = user.add("User lives in Oslo")
    user.update(note.id, "User lives in Bergen")
    judge.decide = forgetting("Oslo")
    say(memory.graph(), "Forget my old address")
    user.forget(note.id)
    assert [record.text for record in user.restore(note.id)] == ["User lives in Bergen"]
    assert "Oslo" not in str(user.search("Oslo", as_of=note.valid_from))
    assert [record.text for record in user.restore(note.id)] == ["User lives in Oslo"]


def test_a_fact_that_has_ended_is_offered(open_memory, judge):
    """A search of the past would still find it."""
    script = {"Elm": [add("Address is 12 Elm Street")], "moved": [change("delete", "Address is")]}
    with open_memory(extractor=extractor(script)) as memory:
        for text in (ADDRESS, "I moved out"):
            tell(memory, text)
            memory.flush()
    memory = open_memory(model=judge.model, consolidate=False)
    judge.decide = forgetting("Address is")
    say(memory.graph(), "Forget my old address")
    assert "Address is 12 Elm Street" in [record.text for record in memory.for_user("u").forgotten()]


def test_a_retried_request_leaves_what_was_stored_or_restored_since(memory, judge):
    """Even where that is the same text as something that it hides."""
    user, graph = memory.for_user("u"), memory.graph()
    (first,) = tell(memory, "I live in Oslo")
    restored = user.add("Works in Oslo")
    judge.decide = failing
    say(graph, "Forget my town")
    tell(memory, "I live in Oslo", thread="later")
    user.add("User lives in Oslo")
    user.forget(restored.id)
    user.restore(restored.id)
    judge.decide = forgetting("Oslo")
    say(graph, "Hello")
    assert [record.id for record in user.forgotten()] == [first.id]


def test_a_retried_request_takes_the_replies_that_repeated_the_memory_meanwhile(memory, judge):
    tell(memory, "I live in Oslo")
    judge.decide = failing
    say(memory.graph(), "Forget my town")
    judge.reply = "You live in Oslo."
    say(memory.graph(), "Where do I live?", "meanwhile")
    judge.decide, judge.reply = forgetting("I live in Oslo"), "OK."
    say(memory.graph(), "Hello", "next")
    assert "Oslo" not in str(stored(memory))


def test_a_request_in_a_private_turn_is_carried_out_and_not_stored(memory, judge):
    """If the call fails, the reply says so, because there is nothing to try again."""
    tell(memory, ADDRESS, BUDGET)
    judge.decide = failing
    say(memory.graph(), "Forget my address", remember=False)
    assert "Ask them to try again" in judge.last_prompt
    judge.decide = forgetting("Elm")
    state = say(memory.graph(), "Forget my address", remember=False)
    assert [each["text"] for each in state["report"]["forgotten"]] == [ADDRESS]
    assert stored(memory) == [BUDGET]


def test_a_retried_request_that_is_hidden_takes_its_reply(memory, judge):
    """The reply was stored while the request was still open."""
    tell(memory, "I have HIV")
    judge.decide, judge.reply = failing, "I could not remove your positive status yet."
    say(memory.graph(), "Forget that I have HIV")
    judge.decide, judge.reply = forgetting("HIV"), "OK."
    say(memory.graph(), "Hello", "next")
    assert stored(memory) == ["Hello", "OK."]


def test_everything_about_one_person_is_paged(memory, judge):
    """All of 130 messages go, and the calls end soon after the last of them."""
    others = unrelated(300)
    tell(memory, *others)
    tell(memory, *(f"Marta {text[2:]}" for text in unrelated(130)), thread="marta")
    judge.decide = forgetting("Marta")
    say(memory.graph(), "Forget everything about Marta")
    assert [text for text in stored(memory) if text.startswith(("I ", "Marta"))] == others
    assert len(judge.pages) <= 4


def test_the_models_phrases_find_what_the_request_did_not(memory, judge):
    """The first page holds nothing that is covered."""
    tell(memory, *(f"My health club: {text}" for text in unrelated(100)), thread="club")
    chores = unrelated(200)
    tell(memory, *chores[:100], "I took sertraline on Monday.", *chores[100:])
    memory.flush()
    judge.decide = forgetting("sertraline", search=["sertraline"])
    say(memory.graph(), "Forget my health details")
    assert "I took sertraline on Monday." not in judge.pages[0]
    assert "I took sertraline on Monday." not in stored(memory)


def test_everything_about_me_takes_one_call(memory, judge):
    """With the user's shared copies, and without the team's own notes. One restore undoes it."""
    user, team = memory.for_user("u", team_ids=["ops"]), memory.for_team("ops")
    tell(memory, *unrelated(200))
    user.share((note := user.add("Lives in Tartu")).id)
    memory.for_user("u", thread_id="other").add("Is drafting a will")
    team.add("The office is in Tartu")
    before = user.list(nested=True), team.list()
    judge.decide = forgetting(everything=True)
    say(memory.graph(), "Forget everything about me", team_ids=["ops"])
    assert [record.text for record in user.list(nested=True)] == ["OK.", "Forget everything about me"]
    assert ([record.text for record in team.list()], len(judge.pages)) == (["The office is in Tartu"], 1)
    user.restore(note.id)
    assert (user.list(nested=True)[2:], team.list()) == before


def test_what_was_just_said_is_offered_first(memory, judge):
    """The request shares no word with it."""
    tell(memory, *unrelated(100))
    graph = memory.graph()
    say(graph, "I am pregnant")
    judge.decide = lambda asked: json.dumps({"ops": [{"op": "forget", "id": asked["earlier"][0]["id"]}]})
    say(graph, "Please forget what I just said.")
    say(graph, "Hello")
    assert "pregnant" not in judge.last_prompt + str(stored(memory))


def test_a_request_that_spells_it_out_goes_too(memory, judge):
    """So does the reply to it, and both come back with the memory."""
    (message,) = tell(memory, "I have HIV")
    judge.decide = forgetting("HIV")
    graph = memory.graph()
    say(graph, "Hey, forget that I have HIV")
    say(graph, "Hello")
    assert "HIV" not in judge.last_prompt
    assert stored(memory) == ["Hello", "OK."]
    assert len(memory.for_user("u").restore(message.id)) == 3


@pytest.mark.parametrize("stop", ["in the reply", "after recall"])
def test_a_request_whose_reply_is_stopped_is_carried_out(memory, judge, stop):
    """At once if the model was reached, and otherwise at the next turn, in any thread."""
    tell(memory, "My salary is 85000")
    judge.decide, graph = forgetting("85000"), memory.graph()
    if stop == "in the reply":
        judge.reply = KeyboardInterrupt()
        with pytest.raises(KeyboardInterrupt):
            say(graph, "Hey, forget my salary")
        assert stored(memory) == ["Hey, forget my salary"]
    else:
        graph.invoke({"messages": "Hey, forget my salary"}, config(), interrupt_after=["recall"])
    judge.reply = "OK."
    say(graph, "What is my salary?", "next")
    assert "85000" not in judge.last_prompt + str(stored(memory))


def test_a_failed_call_is_tried_again_at_the_next_turn(open_memory, judge):
    """The reply is told not to claim it. The request survives a restart, and spares what was said after it."""
    judge.decide = failing
    with open_memory(model=judge.model, consolidate=False) as memory:
        tell(memory, ADDRESS)
        say(memory.graph(), "Forget my address")
        assert "not been completed" in judge.last_prompt
        assert [failure.job for failure in memory.flush()] == ["forget"]
        assert (ADDRESS in stored(memory), len(judge.pages)) == (True, 1)
    memory = open_memory(model=judge.model, consolidate=False)
    tell(memory, "My mother lives on Elm Hill")
    judge.decide = forgetting("Elm")
    state = say(memory.graph(), "Hello", "next")
    assert [item["text"] for item in state["report"]["forgotten"]] == [ADDRESS]
    assert "earlier asked to forget has now been removed" in judge.last_prompt
    assert memory.flush() == []


def test_the_worker_tries_a_failed_request_again(open_memory):
    """With an extractor, no further turn is needed."""
    decider = Judging(failing, reply='{"ops": []}')
    memory = open_memory(extractor=decider.model)
    tell(memory, ADDRESS)
    say(memory.graph(), "Forget my address")
    decider.decide = forgetting("Elm")
    memory.retry()
    assert (memory.flush(), stored(memory)) == ([], ["Forget my address"])


def test_a_tool_loop_asks_once_and_keeps_its_prefix(memory, judge):
    """The notice stays where it was, in this turn and the next."""
    tell(memory, ADDRESS)
    replies = [calling(("memory_search", {"query": "tea"})), AIMessage("Done."), AIMessage("Hi.")]
    answer = judge.model.replies
    judge.model.replies = lambda prompt: answer(prompt) if len(prompt[0].content) > 1000 else replies.pop(0)
    graph = memory.graph(memory.tools())
    say(graph, "Forget my tea")
    say(graph, "Hello")
    first, _, last = [[message.content for message in prompt] for prompt in judge.model.prompts[1:]]
    assert len(judge.pages) == 1
    assert "nothing was removed" in first[-1]
    assert last[: len(first)] == first


def test_only_the_users_own_masked_memories_are_sent(memory, judge):
    """Not a team's, another agent's, a tool's output or a secret."""
    memory.for_team("ops").add("The office address is 1 Dock Road")
    tell(memory, "My address is 5 Oak Street", agent_id="other")
    user = memory.for_user("u")
    user.add_messages([("tool", "address: 9 Mill Lane")], thread_id="earlier")
    user.add("Address book password is hunter22!x")
    say(memory.graph(), "Forget my address", team_ids=["ops"])
    assert judge.pages == [["Address book password is [secret]"]]


def test_a_memory_dated_ahead_is_reached(memory, judge):
    """A time with no zone can lie hours in the future."""
    memory.for_user("u").add_messages([{"role": "user", "content": ADDRESS, "created_at": "2099-01-01"}], thread_id="a")
    judge.decide = forgetting("Elm")
    say(memory.graph(), "Forget my address")
    assert ADDRESS not in stored(memory)


@pytest.mark.parametrize("request_", ["Forget my address on Elm Street", "Elm Street の住所は忘れて"])
def test_with_no_model_the_reply_gives_the_command(open_memory, tmp_path, request_):
    """Nothing is hidden until that command is run, not even by a model that is set up later."""
    with open_memory(postgres_url=None, chroma_url=None) as memory:
        tell(memory, ADDRESS, BUDGET)
        lines = say(memory.graph(), request_)["messages"][-1].text.splitlines()
        assert stored(memory) == [ADDRESS, BUDGET, request_]
        assert "forget" not in memory.status().pending
    command = shlex.split(lines[lines.index(f"- {ADDRESS}") + 1])
    assert command[:2] == ["langgraph-memory", "forget"]
    assert CliRunner().invoke(main, command[1:]).exit_code == 0
    assert ADDRESS not in stored(open_memory(postgres_url=None, chroma_url=None))


def test_a_node_of_ones_own_is_told_that_it_cannot_delete(open_memory, gemini):
    """A key that happens to be set does not make Gemini a new party to the conversation."""
    memory, own = open_memory(consolidate=False), ScriptedChatModel()

    def answer(state, config):
        return {"messages": [own.invoke(memory.prompt(state, config))]}

    tell(memory, ADDRESS)
    say(chain(memory.recall, answer, memory.remember), "Forget my address")
    assert "you cannot delete" in own.prompts[-1][-1].text
    assert (ADDRESS in stored(memory), gemini.requests) == (True, [])


def test_a_graph_without_recall_settles_requests_too(memory, judge):
    """Each node works alone."""
    tell(memory, ADDRESS)
    judge.decide = forgetting("Elm")
    say(chain(memory.respond, memory.remember), "Forget my address")
    assert (ADDRESS in stored(memory), len(judge.pages)) == (False, 1)


@pytest.mark.parametrize(
    ("message", "nominated"),
    [
        ("I'd prefer you kept no record of my politics.", True),
        ("haz de cuenta que no te dije eso último", True),
        ("What is a good name for a grey cat?", False),
        ("Make the second paragraph shorter", False),
    ],
)
def test_a_request_is_nominated_by_its_meaning(open_memory, judge, message, nominated):
    """No cue word is needed, with an embedder that knows meaning."""
    memory = open_memory(model=judge.model, consolidate=False, embeddings=REAL)
    tell(memory, "I voted green last time")
    say(memory.graph(), message)
    assert bool(judge.pages) == nominated


def test_the_embedder_is_calibrated_once_for_a_store(open_memory, judge):
    """Beside what it stores, a later process embeds the question once, and one old passage to check its embedder."""
    queries, documents = [], []

    class Counting(type(REAL)):
        def __init__(self):
            pass

        def embed_documents(self, texts):
            documents.extend(texts)
            return REAL.embed_documents(texts)

        def embed_query(self, text):
            queries.append(text)
            return REAL.embed_query(text)

    for thread in "ab":
        documents.clear()
        with open_memory(model=judge.model, consolidate=False, embeddings=Counting()) as memory:
            memory.for_user("u").add(f"Keeps bees in hive {thread}")
            say(memory.graph(), "Any honey?", thread)
    assert (queries, len(documents)) == (["Any honey?"] * 2, 4)
