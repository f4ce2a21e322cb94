"""`recall=False` and `remember=False` for a run, the middleware's switches, and what traces show."""

from datetime import timedelta

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from langgraph_memory import MemoryState, UsageError
from tests.support.turns import WAYS, Chat, calling, chain, config, extractor, run, stored


@pytest.fixture(params=[False, True], ids=["nodes", "agent"])
def agent(request):
    return request.param


@pytest.mark.parametrize("source", ["configurable", "context"])
def test_a_private_turn_is_never_stored(open_memory, agent, source):
    summariser = extractor("A chat.")
    chat = Chat(open_memory, ["Sweet.", "Sorry about the lupus.", "None."], agent=agent, extractor=summariser)
    chat.say("I keep bees.", "earlier")
    options = {"context": {"remember": False}} if source == "context" else {}
    chat.graph.invoke({"messages": "I have lupus. And my bees?"}, config(remember=bool(options)), **options)
    assert "I keep bees." in chat.prompt
    chat.say("Any news?")
    assert "I have lupus" in chat.prompt
    chat.memory.flush()
    assert stored(chat.memory) == ["I keep bees.", "Sweet.", "Any news?", "None."]
    assert "lupus" not in str(summariser.prompts)


@pytest.mark.parametrize("thread", ["t", None])
def test_a_private_turn_in_a_history_that_a_client_sends_again(open_memory, thread):
    memory = Chat(open_memory).memory
    graph, history = chain(memory.recall, memory.respond, memory.remember), []
    for text, remember in (("I keep bees.", True), ("I have lupus.", False), ("Any news?", True), ("Bye.", True)):
        result = graph.invoke({"messages": [*history, ("user", text)]}, config(thread, remember=remember))
        history = [(message.type, message.content) for message in result["messages"]]
    assert stored(memory) == ["I keep bees.", "OK.", "Any news?", "OK.", "Bye.", "OK."]


def test_a_private_turn_stays_private_when_it_is_resumed(open_memory, agent):
    @tool
    def confirm() -> str:
        """Ask for confirmation."""
        return interrupt("Sure?")

    replies = [calling(("confirm", {})), calling(("memory_save", {"text": "Has lupus"})), "Noted."]
    chat = Chat(open_memory, replies, agent=agent, tools=lambda memory: [confirm, *memory.tools()])
    chat.say("I have lupus.", remember=False)
    chat.graph.invoke(Command(resume="Yes"), config())
    assert "Nothing is saved in this turn" in chat.prompt
    chat.say("Any news?")
    assert [record.text for record in chat.user.list()] == ["Noted.", "Any news?"]


@pytest.mark.parametrize("source", ["configurable", "context"])
def test_a_private_turn_that_passed_no_memory_node(open_memory, source):
    chat = Chat(open_memory)
    chat.say("I keep bees.")
    canned = ("canned", lambda _: {"messages": [("assistant", "See a doctor.")]})
    other_route = chain(canned, state=MemoryState, checkpointer=chat.memory.checkpointer)
    options = {"context": {"remember": False}} if source == "context" else {}
    other_route.invoke({"messages": "I have lupus."}, config(remember=bool(options)), **options)
    chat.say("Any news?")
    assert stored(chat.memory) == ["I keep bees.", "OK.", "Any news?", "OK."]


def test_an_edit_in_a_private_run(open_memory, agent):
    chat = Chat(open_memory, agent=agent)
    first = chat.say("I keep bees.")["messages"][0]
    edited = first.model_copy(update={"content": "I have lupus."})
    chat.graph.invoke({"messages": [edited, ("user", "So?")]}, config(remember=False))
    chat.say("Any news?")
    assert "lupus" not in str(stored(chat.memory))


def test_a_private_turn_that_a_compaction_drops(open_memory, agent):
    chat = Chat(open_memory, agent=agent, context_limit=1000)
    chat.say("I have lupus.", remember=False)
    for number in range(8):
        chat.say(f"Tell me of number {number}. " + "And go on about it. " * 40)
    assert "lupus" not in chat.prompt + str(stored(chat.memory))


def test_a_private_answer_is_not_cached(open_memory, agent):
    chat = Chat(open_memory, agent=agent, cache_ttl=timedelta(hours=1))
    chat.say("What is the capital of France?", "a", remember=False)
    assert "cache_hit" not in chat.say("What is the capital of France?", "b")["report"]


def test_a_run_without_recall_is_shown_no_memories(open_memory, agent):
    chat = Chat(open_memory, agent=agent, tools=lambda memory: memory.tools())
    chat.user.add("Keeps bees in Tartu")
    chat.say("Where are my bees?")
    chat.script(calling(("memory_search", {"query": "bees"})), "No idea.")
    assert chat.say("Where are the bees now?", recall=False)["recalled"] == []
    assert "Tartu" not in chat.prompt
    assert "Where are the bees now?" in stored(chat.memory)
    chat.say("And now?")
    assert "Tartu" in chat.prompt


def test_a_switch_is_true_or_false(open_memory, agent):
    chat = Chat(open_memory, agent=agent)
    with pytest.raises(UsageError, match="'remember' must be True or False"):
        chat.say("I have lupus.", remember="false")
    assert stored(chat.memory) == []


@pytest.mark.parametrize("remember", [True, False])
@pytest.mark.parametrize("recall", [True, False])
def test_the_middlewares_switches(open_memory, recall, remember):
    chat = Chat(open_memory)
    chat.user.add("Keeps bees in Tartu")
    middleware = chat.memory.middleware(recall=recall, remember=remember)
    create_agent(chat.model, middleware=[middleware]).invoke({"messages": "Where are my bees?"}, config())
    assert ("Tartu" in chat.prompt) == recall
    assert stored(chat.memory) == ["Where are my bees?", "OK."] * remember


def test_an_agent_that_manages_its_own_context(open_memory):
    chat = Chat(open_memory, context_limit=1000)
    chat.user.add("Keeps bees in Tartu")
    middleware = chat.memory.middleware(manage_context=False)
    agent = create_agent(chat.model, middleware=[middleware], checkpointer=InMemorySaver(), system_prompt="Be brief.")
    for text in ("Where are my bees?", *(f"Number {number}. " + "Go on about it. " * 100 for number in range(6))):
        messages = agent.invoke({"messages": text}, config())["messages"]
    system, *sent = chat.model.prompts[-1]
    assert system.content.startswith("Be brief.")
    assert "Tartu" in sent[0].content
    assert [message.content.rpartition("day]\n\n")[2] for message in sent] == [m.content for m in messages[:-1]]


class Trace(BaseCallbackHandler):
    def __init__(self):
        self.queries, self.documents, self.metadata = [], [], []

    def on_retriever_start(self, serialized, query, *, parent_run_id, **_):
        assert parent_run_id
        self.queries.append(query)

    def on_retriever_end(self, documents, **_):
        self.documents += documents

    def on_chat_model_start(self, serialized, messages, *, metadata, **_):
        self.metadata.append(metadata)


@pytest.mark.parametrize("way", WAYS)
def test_recall_is_a_retriever_run(open_memory, agent, way):
    chat, trace = Chat(open_memory, agent=agent), Trace()
    note = chat.user.add("Keeps bees in Tartu")
    run(chat.graph, {"messages": "Where are my bees?"}, config() | {"callbacks": [trace]}, way)
    assert trace.queries == ["Where are my bees?"]
    assert [(each.id, each.page_content, each.metadata["kind"]) for each in trace.documents] == [
        (note.id, "Keeps bees in Tartu", "factual")
    ]


def test_background_calls_say_whose_they_are(open_memory):
    trace, model = Trace(), extractor()
    model.callbacks = [trace]
    chat = Chat(open_memory, extractor=model)
    chat.say("I keep bees.", tenant_id="acme")
    chat.memory.flush()
    chat.say("Please forget what I told you about bees.", tenant_id="acme")
    ids = [(each["user_id"], each["tenant_id"], each["thread_id"]) for each in trace.metadata]
    assert ids == [("u", "acme", "t")] * 2
