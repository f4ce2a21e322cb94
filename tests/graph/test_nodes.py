"""The three nodes in users' own graphs."""

import asyncio
import operator
import sys
import time
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

from langgraph_memory import MemoryState, MissingUserError, ModelError, UsageError
from langgraph_memory.support import clock
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from tests.support.turns import WAYS, Chat, as_text, calling, chain, config, extractor, run, stored


class PydanticState(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages]
    topic: str = ""


def three(memory):
    return memory.recall, memory.respond, memory.remember


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("state", [MessagesState, MemoryState, PydanticState])
def test_remembers_across_threads(open_memory, state, way):
    """What a user said in one thread is in the prompt of their next, and in nobody else's."""
    chat = Chat(open_memory)
    graph = chain(*three(chat.memory), state=state, checkpointer=chat.memory.checkpointer)
    run(graph, {"messages": [HumanMessage("I keep bees in Tartu.")]}, config("a"), way)
    result = run(graph, {"messages": [HumanMessage("Where do I keep bees?")]}, config("b"), way)
    assert "Tartu" in chat.prompt
    assert [message.content for message in result["messages"]] == ["Where do I keep bees?", "OK."]
    run(graph, {"messages": [HumanMessage("Where do I keep bees?")]}, config("c", "other"), way)
    assert "Tartu" not in chat.prompt


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("agent", [False, True])
def test_stream_carries_only_the_reply(open_memory, agent, way):
    """On turns that recall, compact and are summarised, the token stream is the reply and nothing else."""
    chat = Chat(open_memory, ["one two three"], agent=agent, context_limit=500, extractor=extractor("SUMMARY"))

    async def collect(*given):
        return [item async for item in chat.graph.astream(*given, stream_mode="messages")]

    for number in range(6):
        given = {"messages": [("user", f"Bees {number} " + "hum " * 120)]}, config()
        items = chat.graph.stream(*given, stream_mode="messages") if way == "invoke" else asyncio.run(collect(*given))
        tokens = [chunk.content for chunk, _ in items]
        assert "".join(tokens) == "one two three"
        assert len(tokens) == 3 or (way == "ainvoke" and agent and sys.version_info < (3, 11))  # LangChain's own limit
        chat.memory.flush()
    assert "SUMMARY" in chat.prompt


@pytest.mark.parametrize("way", WAYS)
def test_a_turn_is_visible_on_a_plain_state(open_memory, way):
    """The custom stream says what was recalled and why, the tokens by part, and what was remembered."""
    usage = {"input_tokens": 90, "output_tokens": 2, "total_tokens": 92, "input_token_details": {"cache_read": 64}}
    chat = Chat(open_memory, [AIMessage("In Tartu.", usage_metadata=usage)])
    fact = chat.user.add("Keeps bees in Tartu")
    events = run(chain(*three(chat.memory)), {"messages": "Where are my bees?"}, config(), way, stream_mode="custom")
    recalled, report, remembered = (next(iter(event["langgraph_memory"].values())) for event in events)
    assert [(hit["id"], bool(hit["why"])) for hit in recalled] == [(fact.id, True)]
    assert report["cached_tokens"] == 64
    assert report["tokens"]["memories"] > 0
    assert [turn["text"] for turn in remembered] == ["Where are my bees?", "In Tartu."]
    assert {"latency_ms", "input_tokens", "output_tokens", "tokens"} <= chat.user.get(
        remembered[1]["id"]
    ).metadata.keys()


@pytest.mark.parametrize("way", WAYS)
def test_own_model_node(memory, way):
    """`prompt` gives a node of one's own the memories, and `remember` stores its reply."""
    model = ScriptedChatModel(replies=["In Tartu."])
    memory.for_user("u").add("Keeps bees in Tartu")

    def answer(state, config):
        return {"messages": [model.invoke(memory.prompt(state, config, system="Be brief."))]}

    run(chain(memory.recall, answer, memory.remember), {"messages": "Where are my bees?"}, config(), way)
    assert model.prompts[0][0].content.startswith("Be brief.")
    assert "Tartu" in model.prompts[0][1].content
    assert stored(memory) == ["Where are my bees?", "In Tartu."]


@pytest.mark.parametrize("state", [MessagesState, MemoryState])
def test_each_node_alone(open_memory, state):
    """No node needs another."""
    chat = Chat(open_memory)
    memory, said = chat.memory, {"messages": [("user", "I keep bees."), ("assistant", "Sweet.")]}
    assert chain(memory.respond, state=state).invoke({"messages": "Hi"}, config())["messages"][-1].content == "OK."
    assert stored(memory) == ["Hi"]
    chain(memory.remember, state=state).invoke(said, config("b"))
    assert stored(memory) == ["Hi", "I keep bees.", "Sweet."]
    result = chain(memory.recall, state=state).invoke({"messages": "What of my bees?"}, config("c"))
    assert "I keep bees." in as_text(memory.prompt(result, config("c")))


def test_nodes_outside_a_graph(memory):
    """Called by hand, `recall` gives back the whole list, ready for `prompt`."""
    memory.for_user("u").add("Keeps bees in Tartu")
    state = memory.recall({"messages": [("user", "Hi"), ("assistant", "Hello"), ("user", "My bees?")]}, config())
    assert len(state["messages"]) == 3
    assert "Tartu" in as_text(memory.prompt(state, config()))


@pytest.mark.parametrize("thread", [None, "t"])
def test_a_client_that_sends_its_whole_history(open_memory, thread):
    """With no checkpointer, and with or without a thread id, each message is stored once."""
    chat = Chat(open_memory, ["First reply.", "Second reply.", "Third reply."])
    graph, history = chain(*three(chat.memory)), []
    for text in ("I keep bees.", "My bees sting.", "My bees swarm."):
        result = graph.invoke({"messages": [*history, ("user", text)]}, config(thread))
        history = [(message.type, message.content) for message in result["messages"]]
    assert stored(chat.memory) == [text for _, text in history]
    assert chat.prompt.count("I keep bees.") == 1


def test_the_same_words_twice_are_two_turns(open_memory):
    """A user may repeat themselves."""
    chat = Chat(open_memory)
    chat.say("Yes please.")
    chat.say("Yes please.")
    assert stored(chat.memory) == ["Yes please.", "OK."] * 2


@pytest.mark.parametrize("own_saver", [True, False])
def test_exactly_once_under_retries_resumes_and_replays(open_memory, own_saver):
    """However often the nodes rerun, the turn is stored once."""
    chat = Chat(open_memory, ["Sweet."])
    memory, attempts = chat.memory, []

    def flaky(state, config):
        attempts.append(memory.remember(state, config))
        if len(attempts) == 1:
            raise ConnectionError
        interrupt("Go on?")

    builder = StateGraph(MemoryState).add_sequence([memory.recall, memory.respond]).add_edge(START, "recall")
    builder.add_node(flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False)).add_edge("respond", "flaky")
    builder.add_node(memory.remember).add_edge("flaky", "remember")
    graph = builder.compile(checkpointer=memory.checkpointer if own_saver else InMemorySaver())
    graph.invoke({"messages": "I keep bees."}, config())
    graph.invoke(Command(resume=True), config())
    for snapshot in list(graph.get_state_history(config())):
        graph.invoke(None, config(**snapshot.config["configurable"]))
    assert len(attempts) > 4
    assert stored(memory) == ["I keep bees.", "Sweet."]


def test_an_edited_message_replaces_its_turn(open_memory):
    """An edit under the same id is recalled for anew, and its old text is no longer current."""
    chat = Chat(open_memory)
    chat.user.add("Owns a kayak named Pike")
    asked = chat.say("I keep bees.")["messages"][0]
    before_recall = next(s for s in chat.graph.get_state_history(config()) if s.next == ("recall",))
    edited = asked.model_copy(update={"content": "What is my kayak named?"})
    fork = chat.graph.update_state(before_recall.config, {"messages": [edited]})
    chat.graph.invoke(None, config(**fork["configurable"]))
    assert "Pike" in chat.prompt
    assert "bees" not in chat.prompt
    assert sorted(stored(chat.memory)) == ["OK.", "What is my kayak named?"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("agent", [False, True])
def test_tool_calls_and_an_interrupt(open_memory, agent, way):
    """A turn that waits for approval of a tool call is stored once, with the tool's result."""

    @tool
    def book(place: str) -> str:
        """Book a table."""
        return f"Booked {place}."

    chat = Chat(open_memory, [calling(("book", {"place": "Orsa"})), "Done."], tools=[book], agent=agent, way=way)
    run(chat.graph, {"messages": "Book a table."}, config(), way, interrupt_before=["tools"])
    run(chat.graph, None, config(), way)
    assert stored(chat.memory) == ["Book a table.", "Booked Orsa.", "Done."]
    assert chat.prompt.startswith(as_text(chat.model.prompts[0]))


def test_multi_part_content(open_memory):
    """Text parts are recalled by and stored, the model still gets the image, and an image alone is a turn too."""
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 30}}
    parts = [{"type": "text", "text": "My kayak"}, image, {"type": "text", "text": "and my bees"}]
    chat = Chat(open_memory, [AIMessage([{"type": "text", "text": "Nice"}, {"type": "text", "text": "boat"}])])
    chat.user.add("The kayak is named Pike")
    chat.user.add("The bees live in Tartu")
    chat.say(parts)
    assert image in chat.model.prompts[0][-1].content
    assert "Pike" in chat.prompt
    assert "Tartu" in chat.prompt
    assert len(chat.say([image])["messages"]) == 4
    assert stored(chat.memory) == ["My kayak\nand my bees", "Nice\nboat", "Nice\nboat"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("failure", [ConnectionError("down"), AIMessage("")])
def test_a_failing_model_loses_no_turn(open_memory, failure, way):
    """The model's own error goes on, the message is stored, and resuming stores it no second time."""
    chat = Chat(open_memory, [failure, "Sweet."], way=way)
    with pytest.raises(ModelError if isinstance(failure, AIMessage) else ConnectionError):
        chat.say("I keep bees.")
    assert stored(chat.memory) == ["I keep bees."]
    run(chat.graph, None, config(), way)
    assert stored(chat.memory) == ["I keep bees.", "Sweet."]


def test_a_failing_embedder(open_memory, caplog):
    """Turns are still stored, and recall goes by keywords with a warning."""

    class Down(HashEmbeddings):
        def _embed(self, text):
            raise ConnectionError

    chat = Chat(open_memory, embeddings=Down(), background=False)
    chat.say("I keep bees in Tartu.", "a")
    chat.say("Where are my bees?", "b")
    assert "Tartu" in chat.prompt
    assert "keywords only" in caplog.text


def test_no_model_quotes_what_it_recalls(memory):
    """The reply says that no model is set, in the user's language, and is neither stored nor shown later."""
    memory.for_user("u").add("青葉システムで働いています。")
    state = memory.graph().invoke({"messages": "どこで働いていますか？"}, config())
    assert "未設定" in state["messages"][-1].content
    assert "青葉システム" in state["messages"][-1].content
    assert stored(memory) == ["どこで働いていますか？"]
    assert "未設定" not in as_text(memory.prompt(state, config()))


def test_no_model_quotes_again_what_the_thread_has_shown_or_said(memory):
    """With no model to look back at earlier turns, each reply has to stand alone. It never quotes its own question."""
    memory.for_user("u").add("Expense reports are due on the 25th.")
    graph = memory.graph()
    graph.invoke({"messages": "My cat is called Mochi."}, config())
    for question, quote in [("When are expense reports due?", "25th"), ("What is my cat called?", "Mochi")] * 2:
        state = graph.invoke({"messages": question}, config())
        assert quote in state["messages"][-1].content
        assert question not in state["messages"][-1].content
        assert any(quote in each["text"] for each in state["report"]["quotes"])
    state = graph.invoke({"messages": "What is my cat called?"}, config(), context={"recall": False})
    assert "Mochi" not in state["messages"][-1].content


@pytest.mark.parametrize("agent", [False, True])
@pytest.mark.parametrize("user", [None, "", " "])
def test_no_user_is_an_error(open_memory, user, agent):
    """It says how to pass one, and no model is called."""
    chat = Chat(open_memory, agent=agent)
    with pytest.raises(MissingUserError, match="user_id"):
        chat.say("Hi", user=user)
    assert chat.model.prompts == []


def test_a_state_that_only_appends(open_memory):
    """With `operator.add` as its reducer, no message is doubled."""
    chat, state = Chat(open_memory), TypedDict("State", {"messages": Annotated[list, operator.add]})
    chat.user.add("Keeps bees in Tartu")
    chat.graph = chain(*three(chat.memory), state=state, checkpointer=chat.memory.checkpointer)
    chat.say("My bees?")
    assert [message.content for message in chat.say("Sure?")["messages"]] == stored(chat.memory)
    assert stored(chat.memory) == ["My bees?", "OK.", "Sure?", "OK."]
    assert "Tartu" in chat.model.prompts[-1][1].content


def test_a_state_with_no_reducer(memory):
    """It is refused with the fix, instead of having its history replaced."""
    with pytest.raises(UsageError, match="add_messages"):
        chain(*three(memory), state=TypedDict("State", {"messages": list})).invoke({"messages": ["Hi"]}, config())


def test_the_event_loop_stays_free(open_memory):
    """A task keeps ticking while a turn waits for a slow embedder."""

    class Slow(HashEmbeddings):
        def embed_query(self, text):
            seen = len(ticks)
            time.sleep(0.3)
            during.append(len(ticks) - seen)
            return super().embed_query(text)

    async def turn(chat, thread):
        task = asyncio.ensure_future(chat.graph.ainvoke({"messages": "My bees?"}, config(thread)))
        while not task.done():
            ticks.append(await asyncio.sleep(0.01))
        return task.result()

    ticks, during = [], []
    for agent in (False, True):
        chat = Chat(open_memory, embeddings=Slow(), agent=agent, cache_ttl="PT60S")
        chat.user.add("Keeps bees")
        asyncio.run(turn(chat, str(agent)))
    assert len(during) >= 2
    assert min(during) > 0


def size_of(memory):
    return sum(file.stat().st_size for file in memory.path.glob("checkpoints.sqlite3*"))


@pytest.mark.slow
def test_checkpoints_stay_small(open_memory):
    """A hundred turns of 500 characters, each with recalled memories, take at most 2 MB."""
    chat = Chat(open_memory, ["Noted. " * 35])
    notes = [("user", f"Hive{number % 100} gave {number} jars.") for number in range(800)]
    chat.user.add_messages(notes, thread_id="earlier")
    recalled = [len(chat.say(f"How many jars did hive{n} give? ".ljust(255, "-"))["recalled"]) for n in range(100)]
    assert sum(recalled) > 300
    assert size_of(chat.memory) <= 2_000_000


@pytest.mark.slow
def test_capped_history_and_pruning(open_memory):
    """With history capped at ten messages, pruning shrinks one thread, keeps it going, and spares another."""
    chat = Chat(open_memory)

    def cap(state):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-10]]}

    graph = chain(*three(chat.memory), cap, state=MemoryState, checkpointer=chat.memory.checkpointer)
    for thread, turns in (("long", 200), ("short", 3)):
        for number in range(turns):
            state = graph.invoke({"messages": f"Turn {number} of {thread}"}, config(thread))
            assert len(state["messages"]) <= 10
    before, short = size_of(chat.memory), list(graph.get_state_history(config("short")))
    chat.memory.checkpointer.prune(["long"])
    assert size_of(chat.memory) < before / 2
    assert list(graph.get_state_history(config("short"))) == short
    assert graph.invoke({"messages": "More"}, config("long"))["messages"][-4].content == "Turn 199 of long"
    assert len(stored(chat.memory)) == 2 * 204


def test_a_turn_that_retention_removed_is_not_stored_again(open_memory, monkeypatch):
    """Its thread still has it, and goes on."""
    memory = open_memory(retention={"episodic": "P1D"})
    graph, now = memory.graph(), clock.now
    graph.invoke({"messages": "I have diabetes."}, config())
    monkeypatch.setattr(clock, "now", lambda: now() + 2 * clock.DAY)
    memory.flush()
    graph.invoke({"messages": "Hello again."}, config())
    assert stored(memory) == ["Hello again."]


def test_a_blank_tenant_is_refused(memory):
    """It would put the users of several tenants together."""
    with pytest.raises(UsageError, match="tenant_id is empty"):
        memory.graph().invoke({"messages": "Hi"}, {"configurable": {"user_id": "u", "thread_id": "t", "tenant_id": ""}})
