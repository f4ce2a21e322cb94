"""What is forgotten returns to no prompt."""

from datetime import timedelta

import pytest
from langchain_core.tools import tool

from langgraph_memory import Memory
from langgraph_memory.support import clock
from tests.support.backends import backend  # noqa: F401
from tests.support.gemini import tool_call
from tests.support.turns import Chat, calling, chain, config, extractor, stored


@tool
def weather(town: str) -> str:
    """Look up the weather."""
    return f"Rain in {town}."


@tool
def taxi(to: dict) -> str:
    """Order a taxi."""
    return "Ordered."


def is_gone(chat, word="Tartu", **ids):
    """Neither this thread's next prompt nor a new thread's has the word."""
    chat.script("I do not know.")
    asked = len(chat.model.prompts)
    for thread in ("t", "new"):
        chat.say("In which town do I live?", thread, **ids)
    return not any(word in str(prompt) for prompt in chat.model.prompts[asked:])


def test_through_its_source_turn_a_reply_and_the_summary(open_memory):
    """The rest of the thread stays in the prompt, and the transcript stays whole."""
    facts = extractor("The user lives in Tartu.", lambda text: ["Lives in Tartu"] * ("Tartu" in text))
    chat = Chat(open_memory, ["Tartu is lovely.", "OK."], extractor=facts, context_limit=600)
    chat.say("I live in Tartu.")
    chat.memory.flush()
    for number in range(5):
        chat.say(f"Remark {number} " + "word " * 120)
    chat.script("You live in Tartu.")
    chat.say("Where do I live?")
    assert "The user lives in Tartu." in chat.prompt
    chat.user.forget(chat.user.list(kinds="factual")[0].id)
    facts.replies = extractor().replies
    assert is_gone(chat)
    assert "Remark 4" in str(chat.model.prompts[-2])
    assert chat.graph.get_state(config()).values["messages"][0].content == "I live in Tartu."


@pytest.mark.parametrize("owner", ["user", "team", "erased team"])
def test_through_a_block_a_tool_call_and_its_result(open_memory, owner):
    """Also when the memory was a team's or has been edited since, and when only a call's arguments said it."""
    calls = [calling(("weather", {"town": "Tartu"})), calling(("taxi", {"to": {"towns": ["Tartu"]}}))]
    chat = Chat(open_memory, [*calls, "Take a coat in Tartu."], tools=[weather, taxi], cache_ttl="PT60S")
    handle = chat.user if owner == "user" else chat.memory.for_team("ops")
    fact = handle.add("The office is in Tartu")
    chat.say("Get me to the office.", team_ids=["ops"])
    handle.update(fact.id, "The office has closed")
    handle.erase() if owner == "erased team" else handle.forget(fact.id)
    assert is_gone(chat, team_ids=["ops"])
    assert "Get me to the office." in str(chat.model.prompts[-2])


def test_later_calls_may_use_the_word_again(open_memory):
    """What the user says anew after the forgetting is theirs to say."""
    chat = Chat(open_memory, tools=[taxi])
    fact = chat.user.add("The office is in Tartu")
    chat.say("Where is the office?")
    chat.user.forget(fact.id)
    chat.script(calling(("taxi", {"to": {"town": "Tartu"}})), "On its way.")
    chat.say("A taxi to Tartu.")
    chat.say("Thanks.")
    assert "{'town': 'Tartu'}" in chat.prompt


def test_through_a_reply_that_was_never_stored(open_memory):
    """A graph without `remember` keeps the promise too."""
    chat = Chat(open_memory, ["You live in Tartu."])
    chat.graph = chain(chat.memory.recall, chat.memory.respond, checkpointer=chat.memory.checkpointer)
    fact = chat.user.add("Lives in Tartu")
    chat.say("Where do I live?")
    chat.user.forget(fact.id)
    assert is_gone(chat)


@pytest.mark.parametrize("agent", [False, True])
def test_by_the_forget_tool(open_memory, agent):
    """The request, the search that found it and a reply that repeats it all go."""
    chat = Chat(open_memory, tools=Memory.tools, agent=agent)
    fact = chat.user.add("Lives in Tartu")
    search, forget = calling(("memory_search", {"query": "Tartu"})), calling(("memory_forget", {"id": fact.id}))
    chat.script(search, forget, "I no longer know about Tartu.")
    chat.say("Drop the bit on Tartu.")
    assert is_gone(chat)
    assert not any("Tartu" in text for text in stored(chat.memory))


def test_a_teams_forgetting_during_a_turn(open_memory):
    """It takes the reply that repeats the memory, and spares what the user said."""
    chat = Chat(open_memory)
    team = chat.memory.for_team("ops")
    fact = team.add("The office is in Tartu")
    chat.model.replies = lambda _: team.forget(fact.id) and "In Tartu."
    chat.say("Where is the office?", team_ids=["ops"])
    assert stored(chat.memory) == ["Where is the office?"]
    assert is_gone(chat, team_ids=["ops"])


def test_through_the_cache(open_memory):
    """Also when the answer had been served from it."""
    chat = Chat(open_memory, ["You live in Tartu."], cache_ttl="PT60S")
    fact = chat.user.add("Lives in the town of Tartu")
    chat.say("In which town do I live?", "first")
    assert chat.say("In which town do I live?")["report"]["cache_hit"]
    chat.user.forget(fact.id)
    assert is_gone(chat)
    assert len(chat.model.prompts) == 3


def test_through_a_history_that_the_client_sends_again(open_memory):
    """The same words under a new id are neither shown nor stored."""
    chat = Chat(open_memory)
    graph = chain(chat.memory.recall, chat.memory.respond, chat.memory.remember)
    graph.invoke({"messages": "I live in the town of Tartu."}, config())
    chat.user.forget(chat.user.list()[-1].id)
    graph.invoke({"messages": ["I live in the town of Tartu.", ("assistant", "OK."), "Hello"]}, config())
    assert "Tartu" not in chat.prompt + str(stored(chat.memory))


def test_an_expired_memory_leaves_its_block(open_memory, monkeypatch):
    """It needs no sweep."""
    chat = Chat(open_memory)
    chat.user.add("Lives in Tartu", ttl=timedelta(minutes=1))
    chat.say("Where do I live?")
    assert "Tartu" in chat.prompt
    monkeypatch.setattr(clock, "now", lambda now=clock.now: now() + 120 * clock.SECOND)
    assert is_gone(chat)


def test_gemini_accepts_a_thread_after_the_forget_tool(gemini, open_memory):
    """The search that is left out does not leave a tool call standing after the model's own text."""
    memory = open_memory(consolidate=False)
    record = memory.for_user("u").add("Allergic to peanuts", metadata={"core": True})  # So the model has read it.
    calls = [tool_call("memory_search", query="allergic to peanuts"), tool_call("memory_forget", id=record.id)]
    gemini.replies = [*calls, "Done.", "Hello."]
    graph, thread = memory.graph(memory.tools()), {"configurable": {"user_id": "u", "thread_id": "t"}}
    graph.invoke({"messages": "Drop that health note."}, thread)
    assert graph.invoke({"messages": "Hi."}, thread)["messages"][-1].text == "Hello."
    assert "peanuts" not in str(gemini.requests[-1].body["contents"])
