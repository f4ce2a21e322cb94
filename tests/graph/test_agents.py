"""The middleware and the tools."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import SystemMessage
from langchain_core.tools import ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from langgraph_memory import Memory, MemoryState, MissingUserError
from tests.support.turns import WAYS, Chat, as_text, calling, config, stored


@pytest.fixture(params=[(agent, way) for agent in (False, True) for way in WAYS], ids=str)
def chat(request, open_memory):
    agent, way = request.param
    return Chat(open_memory, tools=Memory.tools, agent=agent, way=way)


def use(chat, name, asking="Please do it.", **args):
    """Have the model call one tool, and return the result."""
    chat.script(calling((name, args)), "Done.")
    return chat.say(asking)["messages"][-2]


def test_save_search_update_and_forget(chat):
    """The tools work on the run's user, and what they show is not stored again."""
    use(chat, "memory_save", "Note my hives.", text="Keeps bees in Tartu")
    (fact,) = chat.user.list(kinds="factual")
    assert fact.id in use(chat, "memory_search", query="bees").content
    use(chat, "memory_update", "They moved.", id=fact.id, text="Keeps bees in Ghent")
    assert "Ghent" in use(chat, "memory_fetch", id=fact.id).content
    assert not any("Keeps bees" in text for text in stored(chat.memory))
    use(chat, "memory_forget", id=fact.id)
    assert chat.user.get(fact.id) is None
    chat.say("Anything else?")
    assert "Tartu" not in chat.prompt
    assert "Ghent" not in chat.prompt


def test_the_model_cannot_choose_the_user(chat):
    """No tool has such an argument, one that is made up is ignored, and another user's id names nothing."""
    schemas = json.dumps([convert_to_openai_tool(each)["function"]["parameters"] for each in chat.memory.tools()])
    assert not any(word in schemas for word in ("user_id", "tenant", "runtime", "config", "namespace"))
    theirs = chat.memory.for_user("eve").add("Keeps wasps")
    forged = {"user_id": "eve", "runtime": {"config": config(user="eve")}, "config": config(user="eve")}
    assert "Keeps wasps" not in use(chat, "memory_search", query="wasps", **forged).content
    use(chat, "memory_save", text="Owns a kayak", **forged)
    for name, args in (("memory_fetch", {}), ("memory_forget", {}), ("memory_update", {"text": "x"})):
        assert use(chat, name, id=theirs.id, **args).status == "error"
    assert chat.memory.for_user("eve").list() == [theirs]
    assert stored(chat.memory, form="lesson") == []


def test_the_plan_ends_each_step(chat):
    """The current plan is last in every prompt, by appending, until it is ended."""
    plans = [calling(("memory_set_plan", {"plan": plan})) for plan in ("1. dig", "1. dig (done) 2. sow")]
    chat.script(*plans, "Working.")
    chat.say("Make a garden.")
    chat.say("Go on.")
    prompts = [as_text(prompt) for prompt in chat.model.prompts]
    assert prompts[1].endswith("1. dig\n</plan></>")
    assert all(prompt.endswith("2. sow\n</plan></>") for prompt in prompts[2:])
    assert all(map(str.startswith, prompts[1:], prompts))
    use(chat, "memory_set_plan", plan="")
    assert not chat.prompt.endswith("</plan></>")
    chat.say("Hello", "another")
    assert "<plan>" not in chat.prompt


def test_lessons_by_api_by_tool_and_from_failures(open_memory):
    """A similar task later is shown what failed and what worked."""

    @tool
    def deploy(region: str) -> str:
        """Deploy the site."""
        if region == "mars":
            raise ToolException("No such region")
        return "Live."

    deploy.handle_tool_error = True
    chat = Chat(open_memory, tools=lambda memory: [deploy, *memory.tools()])
    chat.script(calling(("deploy", {"region": "mars"})), calling(("deploy", {"region": "oslo"})), "Done.")
    chat.say("Deploy the billing site.", "first")
    use(chat, "memory_record_lesson", task="Deploy the billing site", lesson="Warm the cache first", worked=True)
    chat.user.add_lesson("Deploy the billing site", "Skipping migrations", worked=False)
    chat.say("Deploy the billing site again.", "later")
    lines = chat.prompt.splitlines()
    for outcome, words in [("failed", "mars"), ("worked", "oslo"), ("worked", "Warm"), ("failed", "Skipping")]:
        assert any(outcome in line and words in line for line in lines)


def test_the_agents_own_system_prompt_stays(open_memory):
    """Its blocks keep their cache markers, and it is the one system message."""
    chat, block = Chat(open_memory), {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    agent = create_agent(chat.model, system_prompt=SystemMessage([block]), middleware=[chat.memory.middleware()])
    agent.invoke({"messages": "Hi"}, context={"user_id": "u"})
    assert [message.type for message in chat.model.prompts[0]] == ["system", "human"]
    assert chat.model.prompts[0][0].content[0] == block
    assert stored(chat.memory) == ["Hi", "OK."]


def test_structured_output_passes_through(open_memory):
    """The middleware leaves a structured response as it is."""

    class Town(BaseModel):
        name: str

    chat = Chat(open_memory, [calling(("Town", {"name": "Tartu"}))])
    agent = create_agent(chat.model, response_format=Town, middleware=[chat.memory.middleware()])
    assert agent.invoke({"messages": "Where?"}, config())["structured_response"] == Town(name="Tartu")


@pytest.mark.parametrize("way", WAYS)
def test_an_agents_failing_model_loses_no_turn(open_memory, way):
    """Its error goes on unchanged, for other middleware to handle."""
    chat = Chat(open_memory, [ConnectionError()], agent=True, way=way)
    with pytest.raises(ConnectionError):
        chat.say("I keep bees.")
    assert stored(chat.memory) == ["I keep bees."]


def test_a_replayed_save_is_stored_once(chat):
    """Time travel reruns the tool, and finds its earlier work."""
    use(chat, "memory_save", text="Keeps bees")
    before_tools = next(s for s in chat.graph.get_state_history(config()) if s.next == ("tools",))
    chat.graph.invoke(None, config(**before_tools.config["configurable"]))
    assert stored(chat.memory, form="note") == ["Keeps bees"]


def test_tools_alone_need_a_user(open_memory):
    """Without one the run fails, instead of the model being told."""
    chat = Chat(open_memory, [calling(("memory_search", {"query": "bees"})), "Done."])
    with pytest.raises(MissingUserError):
        create_agent(chat.model, chat.memory.tools()).invoke({"messages": "Hi"})


def test_an_agent_on_memory_state(open_memory):
    """Its checkpoints hold what each step added, and not the conversation."""
    chat = Chat(open_memory)
    saver = chat.memory.checkpointer
    chat.graph = create_agent(
        chat.model, middleware=[chat.memory.middleware()], state_schema=MemoryState, checkpointer=saver
    )
    chat.say("I keep bees.")
    assert len(chat.say("They swarm.")["messages"]) == len(stored(chat.memory)) == 4
    assert "I keep bees." not in str(saver.get_tuple(config()).checkpoint)
