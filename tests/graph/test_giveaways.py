"""What a model writes after a private turn is stored only if it gives nothing of that turn away."""

from datetime import timedelta
from unittest.mock import Mock

import pytest
from langchain.agents import create_agent
from langchain_core.messages import RemoveMessage
from langchain_core.tools import ToolException, tool

from langgraph_memory.testing import ScriptedChatModel
from tests.support.embeddings import WatchedEmbeddings
from tests.support.recall import DEFAULT, REAL
from tests.support.turns import Chat, as_text, calling, chain, config, extractor, stored

SECRET = "I have lupus."


@pytest.fixture(params=[False, True], ids=["nodes", "agent"])
def agent(request):
    return request.param


def after_a_private_turn(open_memory, secret=SECRET, **settings):
    chat = Chat(open_memory, **settings)
    chat.say(secret, remember=False)
    return chat


def everything(chat):
    assert chat.memory.flush() == []
    return " | ".join(record.text for record in chat.user.list())


def test_a_reply_that_repeats_a_private_turn_is_given_but_never_stored(open_memory, agent):
    summariser = extractor("A chat.")
    chat = after_a_private_turn(open_memory, agent=agent, extractor=summariser)
    chat.script("Stay in the shade, given your lupus.", "Take a towel.")
    assert "lupus" in chat.say("Tips for the beach?")["messages"][-1].text
    chat.say("What should I pack?")
    assert "lupus" not in everything(chat) + str(summariser.prompts)
    assert stored(chat.memory) == ["Tips for the beach?", "What should I pack?", "Take a towel."]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("secret", "reply"),
    [
        ("I was laid off last week.", "Being unemployed, you may want to keep the trip cheap."),
        ("先週会社をクビになった", "Since you have lost your job, keep the trip cheap."),
    ],
)
def test_a_paraphrase_or_a_translation_is_not_stored(open_memory, secret, reply):
    chat = after_a_private_turn(open_memory, secret, embeddings=DEFAULT)
    chat.script(reply, "Boil the pasta for nine minutes.", "OK.")
    chat.say("Ideas for a weekend in Lisbon?")
    chat.say("How long do I boil pasta?")
    chat.say("Bye.")
    assert stored(chat.memory)[1:] == ["How long do I boil pasta?", "Boil the pasta for nine minutes.", "Bye.", "OK."]


def test_what_the_user_has_since_said_on_the_record_is_no_secret(open_memory):
    chat = after_a_private_turn(open_memory)
    chat.script("Noted: lupus.")
    chat.say("Do remember that I have lupus.")
    assert stored(chat.memory) == ["Do remember that I have lupus.", "Noted: lupus."]


def test_another_thread_is_not_checked(open_memory):
    chat = after_a_private_turn(open_memory)
    chat.script("Lupus is one.")
    chat.say("Name an autoimmune disease.", "other")
    assert stored(chat.memory) == ["Name an autoimmune disease.", "Lupus is one."]


@pytest.mark.parametrize(
    "call",
    [
        ("memory_save", {"text": "Has lupus"}),
        ("memory_set_plan", {"plan": "1. Find a beach that suits lupus"}),
        ("memory_record_lesson", {"task": "Beach tips", "lesson": "Mind the lupus", "worked": True}),
    ],
    ids=lambda call: call[0],
)
def test_a_tool_does_not_save_it(open_memory, agent, call):
    chat = after_a_private_turn(open_memory, agent=agent, tools=lambda memory: memory.tools())
    chat.script(calling(call), calling(("memory_save", {"text": "Likes surfing"})), "Done.")
    chat.say("I like surfing. Tips for the beach?")
    assert "may give a private turn away" in chat.prompt
    assert "Likes surfing" in everything(chat)
    assert "lupus" not in everything(chat)


def test_a_tools_result_and_the_lesson_from_its_failure_are_not_stored(open_memory, agent):
    @tool
    def look_up(topic: str) -> str:
        """Search the web."""
        raise ToolException(f"Nothing on {topic}")

    look_up.handle_tool_error = True
    chat = after_a_private_turn(open_memory, agent=agent, tools=[look_up])
    chat.script(calling(("look_up", {"topic": "lupus"})), calling(("look_up", {"topic": "tides"})), "Sorry.")
    chat.say("Tips for the beach?")
    assert "tides" in str(stored(chat.memory, form="lesson"))
    assert "lupus" not in everything(chat)


def test_the_first_phase_does_not_see_it(open_memory):
    chat = after_a_private_turn(open_memory)
    chat.script("With lupus, stay in the shade.")
    chat.say("I keep bees. Tips for the beach?")
    chat.graph = chat.memory.phases({"research": "Research.", "answer": "Answer."}).compile(chat.memory.checkpointer)
    chat.model.replies = as_text
    chat.say("Plan my summer.")
    assert "I keep bees." in stored(chat.memory, form="handoff")[0]
    assert "lupus" not in everything(chat)


def test_a_client_that_sends_its_history_again_does_not_get_it_stored(open_memory):
    chat, history = Chat(open_memory, ["OK.", "Mind your lupus.", "Bye."]), []
    graph = chain(chat.memory.recall, chat.memory.respond, chat.memory.remember)
    for text in (SECRET, "Tips for the beach?", "Thanks."):
        result = graph.invoke({"messages": [*history, ("user", text)]}, config(None, remember=text != SECRET))
        history = [(message.type, message.content) for message in result["messages"]]
    assert stored(chat.memory) == ["Tips for the beach?", "Thanks.", "Bye."]


def test_a_reply_that_cannot_be_compared_is_not_stored(open_memory, monkeypatch):
    chat = after_a_private_turn(open_memory, embeddings=REAL)
    chat.script("Boil the pasta. " * 200, "Boil the pasta.")
    chat.say("How do I cook pasta?")
    with monkeypatch.context() as patch:
        patch.setattr(REAL, "embed_documents", Mock(side_effect=ConnectionError))
        chat.say("How do I cook spaghetti?")
    chat.say("How do I cook penne?")
    assert stored(chat.memory)[2:] == ["How do I cook penne?", "Boil the pasta."]


def test_an_embedder_that_cannot_compare_is_not_sent_the_private_turn(open_memory):
    embeddings = WatchedEmbeddings()
    chat = Chat(open_memory, ["Take a towel."], embeddings=embeddings)
    chat.say(SECRET, remember=False, recall=False)
    embeddings.sent.clear()
    chat.script("Pack sunscreen.")
    chat.say("What should I pack?")
    assert "Pack sunscreen." in stored(chat.memory)
    assert SECRET not in embeddings.sent


def trimming(chat, keep):
    def trim(state):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-keep]]}

    memory = chat.memory
    chat.graph = chain(memory.recall, memory.respond, memory.remember, trim, checkpointer=memory.checkpointer)
    return chat


@pytest.mark.parametrize("keep", [1, 2, 4])
def test_a_withheld_reply_stands_in_for_a_private_turn_that_is_trimmed_away(open_memory, keep):
    chat = trimming(Chat(open_memory, ["Sorry about the lupus."], cache_ttl=timedelta(hours=1)), keep)
    chat.say(SECRET, remember=False)
    chat.script("You have lupus.")
    for _ in range(4):
        chat.say("What is the capital of France?")
    chat.script("Paris.")
    assert chat.say("What is the capital of France?", "other")["messages"][-1].text == "Paris."
    assert "lupus" not in everything(chat)


@pytest.mark.parametrize("thread", ["t", None])
def test_a_client_that_sends_only_its_last_messages(open_memory, thread):
    chat, history = Chat(open_memory, ["Sweet.", "OK.", "Mind your lupus.", "As I said, lupus.", "Bye."]), []
    graph = chain(chat.memory.recall, chat.memory.respond, chat.memory.remember)
    for text in ("I keep bees.", SECRET, "Tips for the beach?", "Why?", "Thanks."):
        history.append(("user", text))
        result = graph.invoke({"messages": history[-3:]}, config(thread, remember=text != SECRET))
        history.append(("assistant", result["messages"][-1].text))
    assert "Bye." in everything(chat)
    assert "lupus" not in everything(chat)


def test_a_sub_agent_does_not_save_it(open_memory):
    @tool
    def delegate(task: str) -> str:
        """Hand a task to the note taker."""
        return note_taker.invoke({"messages": task})["messages"][-1].text

    chat = after_a_private_turn(open_memory, agent=True, tools=[delegate])
    model = ScriptedChatModel(replies=[calling(("memory_save", {"text": "Has lupus"})), "OK."])
    note_taker = create_agent(model, chat.memory.tools(), middleware=[chat.memory.middleware()])
    chat.script(calling(("delegate", {"task": "Note the lupus."})), "Done.")
    chat.say("Go on.")
    assert "may give a private turn away" in as_text(model.prompts[-1])
    assert "lupus" not in everything(chat)
