"""The example assistant and its tools."""

import asyncio
from itertools import count

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from examples.assistant.build import build
from examples.assistant.chat import TEAM, Chat
from langgraph_memory import AccessError, UsageError
from langgraph_memory.testing import ScriptedChatModel
from tests.support.extractor import add, change, extractor


@pytest.fixture
def memory(open_memory):
    return open_memory(model=ScriptedChatModel(), consolidate=False)


@pytest.fixture
def use(memory):
    """Has the agent call one tool in a new thread, and gives the result."""
    graph, threads = build(memory, memory.checkpointer, memory.store), count()

    def use_(user_id, name, **args):
        asked = AIMessage("", tool_calls=[{"name": name, "args": args, "id": "call"}])
        memory.model.replies = lambda prompt: "Done." if any(message.type == "tool" for message in prompt) else asked
        config = {"configurable": {"thread_id": f"t{next(threads)}"}}
        return graph.invoke({"messages": "Please."}, config, context={"user_id": user_id})["messages"][-2].text

    return use_


def test_each_user_has_their_own_todos(memory, use):
    """A task is kept once, across threads and for its user alone. It can be finished, and goes with `erase()`."""
    use("aiko", "add_todo", task="牛乳を買う", due="2027-01-05")
    use("aiko", "add_todo", task="牛乳を買う", due="2027-01-05")
    key, task = use("aiko", "list_todos").split(": ", 1)
    assert task == "牛乳を買う (due: 2027-01-05)"
    assert use("ben", "list_todos") == "The list is empty."
    assert use("ben", "finish_todo", id=key) == "There is no task with this id."
    assert use("aiko", "finish_todo", id=key) == "Done."
    use("aiko", "add_todo", task="Call Kenji")
    memory.for_user("aiko").erase()
    assert use("aiko", "list_todos") == "The list is empty."


@pytest.mark.parametrize(
    ("tool", "args", "result"),
    [
        ("calculate", {"left": 0.1, "operator": "+", "right": 0.2}, "0.3"),
        ("calculate", {"left": 1200, "operator": "*", "right": 25}, "30000"),
        ("calculate", {"left": 1, "operator": "/", "right": 0}, "Division by zero has no result."),
        ("calendar", {"start": "2028-02-28", "days": 2}, "2028-03-01, Wednesday"),
        ("calendar", {"days": 10**12}, "That is outside the years 1 to 9999."),
    ],
)
def test_sums_and_dates(use, tool, args, result):
    """The tools give exact results, or say why there is none."""
    assert use("aiko", tool, **args) == result


def test_starting_again_adds_no_team_memory(memory):
    """The handbook is stored once."""
    Chat(memory, "aiko")
    before = memory.for_team(TEAM).list()
    Chat(memory, "aiko")
    assert memory.for_team(TEAM).list() == before


async def answered(chat, *arguments):
    await chat.send(*arguments)
    while await chat.progress(arguments[0]):
        pass


def test_a_conversation_is_its_users_alone(memory):
    """Another user of the store cannot list, read or continue it."""

    async def check():
        await answered(Chat(memory, "aiko"), "thread", "1", "I keep bees.", "Etc/Unknown")
        ben = Chat(memory, "ben")
        assert (await ben.overview())["conversations"] == []
        with pytest.raises(AccessError):
            await ben.read("thread")
        with pytest.raises(AccessError):
            await ben.send("thread", "2", "Hello.", "UTC")

    asyncio.run(check())


def test_a_pruned_turn_is_not_regenerated(memory):
    """The error says why, and the conversation stays as it is."""

    async def check():
        chat = Chat(memory, "aiko")
        await answered(chat, "thread", "1", "I keep bees.", "UTC")
        before = await chat.read("thread")
        memory.prune()
        with pytest.raises(UsageError, match="pruned"):
            await chat.send("thread", "1", "I keep bees.", "UTC")
        assert await chat.read("thread") == before

    asyncio.run(check())


def test_a_stale_page_cannot_regenerate_an_earlier_turn(memory):
    """That would drop the later turns, which it does not show."""

    async def check():
        chat = Chat(memory, "aiko")
        await answered(chat, "thread", "1", "I keep bees.", "UTC")
        await answered(chat, "thread", "2", "And hens.", "UTC")
        with pytest.raises(UsageError, match="another tab"):
            await chat.send("thread", "1", "I keep bees.", "UTC")
        assert [turn["text"] for turn in await chat.read("thread")] == ["I keep bees.", "And hens."]

    asyncio.run(check())


def test_a_turn_keeps_its_facts_after_they_change_or_end(open_memory):
    """Each turn lists the text that was drawn from it."""
    script = {
        "live in": [add("Lives in Osaka"), add("Sings in a choir")],
        "moved": [change("update", "Lives in Osaka", "Lives in Kyoto"), change("delete", "Sings in a choir")],
    }
    chat = Chat(open_memory(model=ScriptedChatModel(), extractor=extractor(script, summary="")), "aiko")

    async def facts_after(turn_id, text):
        await answered(chat, "thread", turn_id, text, "UTC")
        await chat.learn()
        lists = [turn["memories"]["remembered"] for turn in await chat.read("thread")]
        return [{each["text"]: each["state"] for each in listed if not each["speaker"]} for listed in lists]

    async def check():
        await facts_after("1", "I live in Osaka, and have a hobby.")
        assert await facts_after("2", "I moved to Kyoto and quit singing in a choir.") == [
            {"Lives in Osaka": "outdated", "Sings in a choir": "outdated"},
            {"Lives in Kyoto": "current"},
        ]

    asyncio.run(check())


class StallingModel(ScriptedChatModel):
    async def _astream(self, *_, **__):
        yield ChatGenerationChunk(message=AIMessageChunk("Once **upon**"))
        await asyncio.Event().wait()


def test_a_reply_shows_as_it_is_written(open_memory):
    """No other message is taken meanwhile. After a stop, the words so far stay, and only the question is stored."""

    async def check():
        chat = Chat(open_memory(model=StallingModel(), consolidate=False), "aiko")
        await chat.send("thread", "1", "Tell me a story.", "UTC")
        while not (running := await chat.progress("thread"))["parts"]:
            pass
        with pytest.raises(UsageError, match="still being written"):
            await chat.send("thread", "2", "Hello?", "UTC")
        await chat.stop("thread")
        [stopped] = await chat.read("thread")
        assert running["parts"] == stopped["parts"] == [{"html": "<p>Once <strong>upon</strong></p>\n"}]
        assert [memory["text"] for memory in stopped["memories"]["remembered"]] == ["Tell me a story."]

    asyncio.run(check())
