"""Every provider takes every prompt. The real clients talk to loopback fakes that enforce the documented rules."""

import json
import os
import random

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.tools import tool
from pydantic import BaseModel

from langgraph_memory import ModelError
from langgraph_memory.testing import ScriptedChatModel
from tests.support.providers import Call, FakeBedrock, FakeClaude, FakeOllama, FakeOpenAI, Stop
from tests.support.turns import WAYS, Chat, as_text, calling, chain, config, stored
from tests.support.well_formed import check_well_formed

FAKES = {"claude": FakeClaude, "bedrock": FakeBedrock, "openai": FakeOpenAI, "ollama": FakeOllama}
IMAGE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}
MARKED = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}


@tool
def look(words: int = 1) -> str:
    """Look something up."""
    return "datum " * words


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "ANTHROPIC_", "OPENAI_", "OLLAMA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


@pytest.fixture
def fake(request):
    with FAKES[request.param]() as server:
        yield server


def on(*names):
    return pytest.mark.parametrize("fake", names, indirect=True)


def agent_of(memory, model, *inner, tools=(look,), **options):
    middleware = [memory.middleware(), *inner]
    return create_agent(model, tools, middleware=middleware, checkpointer=memory.checkpointer, **options)


def call(id_):
    return {"name": "look", "args": {}, "id": id_}


def odd_passages():
    """Runs of messages that at least one provider refuses."""
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "b2xk"}
    claude = {"response_metadata": {"model_provider": "anthropic"}}
    raw = {"tool_calls": [{"id": "raw", "type": "function", "function": {"name": "look", "arguments": "{"}}]}
    foreign_id = "functions.look:" + "0" * 60
    return [
        [AIMessage("Welcome!")],
        [HumanMessage("")],
        [HumanMessage([{"type": "text", "text": " "}]), AIMessage(" \n"), AIMessage([])],
        [HumanMessage("Hello", name="Ann Lee"), AIMessage("One."), AIMessageChunk("Two.")],
        [ChatMessage("Hi", role="user"), ChatMessage("Hello", role="assistant"), ChatMessage("Weak.", role="critic")],
        [SystemMessage("The user is on a phone."), FunctionMessage("42", name="look")],
        [AIMessage("", tool_calls=[call("unanswered")])],
        [ToolMessage("Stray", tool_call_id="stray")],
        [AIMessage("", additional_kwargs=raw)],
        [AIMessage("", invalid_tool_calls=[{"name": None, "args": "{", "id": None, "error": None}])],
        [AIMessage("", tool_calls=[call(None), call("same")]), ToolMessage("", tool_call_id="same", status="error")],
        [AIMessage("", tool_calls=[call("same")]), HumanMessage("Wait."), ToolMessage("Late", tool_call_id="same")],
        [AIMessage("", tool_calls=[call(foreign_id)]), ToolMessage([IMAGE], tool_call_id=foreign_id)],
        [AIMessage([thought], **claude), AIMessage([thought, {"type": "text", "text": "Yes."}], **claude)],
        [AIMessage([{"type": "tool_use", "id": "cut", "name": "look", "input": {}}], **claude)],
    ]


def odd_histories():
    everything = [message for passage in odd_passages() for message in passage]
    return [everything, [HumanMessage("")], [SystemMessage("Begin.")]]


@pytest.mark.slow
@on(*FAKES)
def test_a_provider_takes_any_history(fake, open_memory):
    """The fake refuses a bad history as it stands, and none that went through memory. Nothing said is lost."""
    model = fake.client()
    refused = [HumanMessage("word " * 4000), AIMessage("", tool_calls=[call("unanswered")]), HumanMessage("Well?")]
    with pytest.raises(Exception, match=r"[Ee]ach tool call|truncated"):
        model.bind_tools([look]).invoke(refused)
    graph = open_memory(model=model, consolidate=False, background=False).graph([look])
    for number, history in enumerate(odd_histories()):
        assert graph.invoke({"messages": history}, config(str(number)))["messages"][-1].text == "OK."
        if number == 0:
            assert all(text in fake.sent for text in ("Welcome!", "Weak.", "phone", "Late", "Yes.", IMAGE["base64"]))


def test_gemini_takes_any_history(gemini, open_memory):
    """An empty message, a last word by the assistant and a ChatMessage are all among these."""
    graph = open_memory(consolidate=False, background=False).graph([look])
    for number, history in enumerate(odd_histories()):
        assert graph.invoke({"messages": history}, config(str(number)))["messages"][-1].text == "OK."


def test_random_histories_give_well_formed_prompts(open_memory):
    """Whatever is shuffled together, and wherever it is cut, the prompt is valid and has the newest question."""
    memory = open_memory(consolidate=False, background=False, context_limit=500)
    small = ScriptedChatModel(profile={"max_input_tokens": 3000})
    for seed in range(40):
        rng, history = random.Random(seed), []
        for _ in range(rng.randint(1, 25)):
            reply, long = calling(("look", {})), "word " * rng.choice([1, 80, 900])
            result = ToolMessage(long, tool_call_id=reply.tool_calls[0]["id"])
            history += rng.choice([*odd_passages(), *[[HumanMessage(long)], [AIMessage(long)], [reply, result]] * 4])
        history.insert(rng.randint(max(0, len(history) - 1), len(history)), HumanMessage("The question"))
        prompt = memory.prompt(history, config(None), model=rng.choice([None, small]))
        check_well_formed(prompt)
        assert "The question" in as_text(prompt), seed


@pytest.mark.parametrize(
    ("fake", "way"), [("claude", "nodes"), ("claude", "own node"), ("bedrock", "middleware")], indirect=["fake"]
)
def test_thinking_survives_until_what_came_before_it_changes(fake, open_memory, way):
    """The fake refuses stale thinking. The thread goes on past a forget and a compaction, and keeps what is valid."""
    model = fake.client()
    memory = open_memory(model=model, consolidate=False, background=False, context_limit=500)
    fact = memory.for_user("u").add("Keeps bees in Tartu")

    def own(state, config):
        return {"messages": model.invoke(memory.prompt(state, config))}

    if way == "own node":
        graph = chain(memory.recall, own, memory.remember, checkpointer=memory.checkpointer)
    else:
        graph = memory.graph([look]) if way == "nodes" else agent_of(memory, model)
        fake.replies = [Call("look", {})]

    def thoughts_sent_with(text):
        graph.invoke({"messages": text}, config())
        return fake.sent.count('"signature"')

    in_tool_loop = thoughts_sent_with("Where are my bees?")
    assert in_tool_loop == (way != "own node")
    assert thoughts_sent_with("Thanks.") == in_tool_loop + 1
    memory.for_user("u").forget(fact.id)
    assert [thoughts_sent_with("And?"), thoughts_sent_with("So?")] == [0, 1]
    counts = [thoughts_sent_with(f"Remark {number}: " + "word " * 150) for number in range(5)]
    assert "Earlier messages" in fake.sent
    assert 0 in counts


@on("claude", "bedrock")
def test_the_prompt_cache_is_switched_on(fake, open_memory):
    """Both `respond` and the middleware ask for it."""
    memory = open_memory(model=(model := fake.client()), consolidate=False, background=False)
    for graph in (memory.graph(), agent_of(memory, model)):
        graph.invoke({"messages": "Hello"}, config())
        assert "cache_control" in fake.requests[-1] or "cachePoint" in fake.sent


@on("bedrock")
def test_a_model_that_cannot_cache_is_not_asked_to(fake, open_memory):
    """Bedrock refuses cache points for most models."""
    graph = open_memory(model=fake.client("meta.llama3-70b-instruct-v1:0"), consolidate=False, background=False).graph()
    graph.invoke({"messages": "Hello"}, config())
    assert "cachePoint" not in fake.sent


@on("claude")
def test_the_users_cache_markers_are_kept(fake, open_memory):
    """They survive each way to give a system message, and ours never makes a fifth or replaces their lifetime."""
    hour = {"type": "ephemeral", "ttl": "1h"}
    memory = open_memory(model=(model := fake.client()).bind(cache_control=hour), consolidate=False, background=False)
    assert memory.prompt([("user", "Hi")], config(), system=SystemMessage([MARKED]))[0].content[0] == MARKED
    memory.graph().invoke({"messages": [SystemMessage([MARKED]), ("user", "Hi")]}, config("nodes"))
    assert MARKED in fake.requests[-1]["system"]
    assert fake.requests[-1]["cache_control"] == hour
    agent_of(memory, model, system_prompt=SystemMessage([MARKED] * 4)).invoke({"messages": "Hi"}, config("agent"))
    assert fake.requests[-1]["system"][:4] == [MARKED] * 4


@on("claude")
def test_a_later_middleware_may_swap_the_model(fake, open_memory):
    """Claude's cache setting does not reach the other provider."""
    with FakeOpenAI() as other:
        swap = wrap_model_call(lambda request, handler: handler(request.override(model=other.client())))
        agent_of(open_memory(background=False), fake.client(), swap).invoke({"messages": "Hi"}, config())
        assert len(other.requests) == 1


@on("ollama")
def test_ollama_gets_a_prompt_that_fits(fake, open_memory, monkeypatch):
    """A named model gets a window for a paste of 120 KB, and a small window of the user's own is kept to."""
    monkeypatch.setenv("OLLAMA_HOST", fake.url)
    paste = "Filler sentence here. " * 5500
    open_memory(model="ollama:llama3.2", consolidate=False, background=False).graph().invoke(
        {"messages": paste}, config()
    )
    assert paste in fake.sent
    small = open_memory(model=fake.client(num_ctx=2048), consolidate=False, background=False)
    small.graph().invoke({"messages": paste[:20_000] + "What is this?"}, config("small"))
    assert "Shortened from" in fake.sent
    assert "What is this?" in fake.sent


@pytest.mark.parametrize(
    ("fake", "reason", "cause"),
    [
        ("claude", "refusal", "blocked"),
        ("claude", "max_tokens", "cut off"),
        ("bedrock", "content_filtered", "blocked"),
        ("openai", "content_filter", "blocked"),
        ("ollama", "stop", "empty"),
    ],
    indirect=["fake"],
)
def test_an_unusable_reply_is_an_error_through_the_middleware(fake, open_memory, reason, cause):
    """It names the cause, and the user's message is kept."""
    memory, fake.replies = open_memory(background=False), [Stop(reason)]
    with pytest.raises(ModelError, match=cause):
        agent_of(memory, fake.client()).invoke({"messages": "Hello"}, config())
    assert stored(memory) == ["Hello"]


@pytest.mark.parametrize("way", WAYS)
def test_an_agent_may_end_in_silence_after_a_tool(open_memory, way):
    """That works without memory too. A reply that was blocked at that point is still an error."""
    chat = Chat(open_memory, [calling(("look", {})), ""], tools=[look], agent=True, way=way)
    assert chat.say("Look.")["messages"][-1].content == ""
    chat.script(calling(("look", {})), AIMessage("", response_metadata={"finish_reason": "SAFETY"}))
    with pytest.raises(ModelError, match="blocked"):
        chat.say("Again.")


def test_structured_output_needs_no_text(memory):
    """The reply is only a call of the schema's tool."""

    class Count(BaseModel):
        hives: int

    model = ScriptedChatModel(replies=[calling(("Count", {"hives": 3}))])
    state = agent_of(memory, model, response_format=Count).invoke({"messages": "How many?"}, config())
    assert state["structured_response"] == Count(hives=3)


@on("claude")
def test_a_refused_request_does_not_blame_the_key(fake, open_memory, monkeypatch):
    """The error points at the provider's own reason."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
    graph = open_memory(model="anthropic:claude-sonnet-5-5", consolidate=False, background=False).graph()
    with pytest.raises(ModelError, match="The provider refused") as caught:
        graph.invoke({"messages": [SystemMessage([MARKED] * 5), ("user", "Hi")]}, config())
    assert "At most 4" in json.dumps(caught.value.__cause__.body)
