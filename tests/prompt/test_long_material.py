"""The newest tool results and a recent paste reach the model whole, and a prompt says what it has cut."""

import json
import re
from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from langgraph_memory.models.messages import tokens_in
from langgraph_memory.testing import ScriptedChatModel
from tests.support.turns import Chat, as_text, calling, config
from tests.support.well_formed import check_well_formed

ORDERS = json.dumps(
    [{"order": number, "customer": f"Customer {number}", "total": 100 + number} for number in range(250)]
)
IMAGE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}


@tool
def orders() -> list:
    """List the orders, with a chart."""
    return [{"type": "text", "text": ORDERS}, IMAGE]


def text_of_size(tokens, word="word"):
    return f"{word:<7} " * (tokens // 2)


def tool_step(*results):
    reply = calling(*[("read", {})] * len(results))
    pairs = zip(results, reply.tool_calls, strict=True)
    return [reply, *(ToolMessage(result, tool_call_id=call["id"]) for result, call in pairs)]


def size(prompt):
    return sum(map(tokens_in, prompt))


@pytest.fixture
def prompt_for(open_memory):
    """The prompt for a history that grows in place, in one thread."""
    memory = open_memory(consolidate=False, background=False)

    def prompt(history, model=None):
        for number, message in enumerate(history):
            message.id = f"m{number}"
        messages = memory.prompt(history, config(), model=model)
        check_well_formed(messages)
        return messages

    return prompt


@pytest.mark.parametrize("agent", [False, True])
def test_a_result_arrives_whole_and_stays_until_a_compaction(open_memory, agent):
    """All the orders and the chart are there, also for the questions that follow."""
    chat = Chat(open_memory, [calling(("orders", {})), "Summed."], tools=[orders], agent=agent, background=False)
    for text in ("Sum the orders.", "And the mean?", "Thanks.", "Bye."):
        chat.say(text)
        assert chat.model.prompts[-1][3].content == [{"type": "text", "text": ORDERS}, IMAGE]


@pytest.mark.parametrize("agent", [False, True])
def test_a_paste_stays_for_the_next_message(open_memory, agent):
    """After that it shrinks, and the talk before it stays."""
    chat = Chat(open_memory, agent=agent, background=False)
    chat.say("Call me Captain.")
    chat.say(paste := "A clause of the contract. " * 1600)
    chat.say("Summarise it.")
    assert paste in chat.prompt
    chat.say("Thanks.")
    assert size(chat.model.prompts[-1]) < 2500
    assert "]\n\nCall me Captain.</>" in chat.prompt
    assert "Shortened from 41,600 characters" in chat.prompt
    assert not re.search(r"memory_fetch|stored as|\bid \w", chat.prompt)


def test_parallel_results_share_the_room_by_need(prompt_for):
    """A small one stays whole beside one that is too large, which keeps its image and says that it was cut."""
    small, large = text_of_size(9000, "small"), text_of_size(30_000, "large")
    prompt = prompt_for([HumanMessage("Read."), *tool_step(small, [{"type": "text", "text": large}, IMAGE])])
    assert prompt[-2].content == small
    assert "Shortened from 120,000 characters" in prompt[-1].text
    assert IMAGE in prompt[-1].content
    assert 31_000 < size(prompt[-2:]) <= 32_000


def test_a_paste_and_a_result_are_both_whole(prompt_for):
    """Neither takes the other's room, and a long reply between them stays too."""
    paste, reply, result = text_of_size(31_000, "paste"), text_of_size(9000, "reply"), text_of_size(31_000, "result")
    prompt = prompt_for([HumanMessage(paste), AIMessage(reply), HumanMessage("Check it."), *tool_step(result)])
    assert all(text in as_text(prompt) for text in (paste, reply, result))


@pytest.mark.parametrize(("window", "tokens", "most"), [(None, 3000, 41_000), (8000, 500, 6800)])
def test_a_long_tool_loop_is_compacted_rarely(prompt_for, window, tokens, most):
    """It keeps within its bound or the model's window, and always has the question and the newest result whole."""
    model = ScriptedChatModel(profile={"max_input_tokens": window}) if window else None
    history, prompts = [HumanMessage("Read all the files.")], []
    for number in range(26):
        history += tool_step(result := text_of_size(tokens, f"f{number}"))
        prompts.append(prompt := prompt_for(history, model))
        assert prompt[-1].content == result
        assert prompt[1].text.endswith("Read all the files.")
        assert size(prompt) <= most
    assert 1 <= sum(not as_text(after).startswith(as_text(before)) for before, after in pairwise(prompts)) <= 5


def test_only_an_id_that_can_be_fetched_is_named(open_memory):
    """That holds for a result that repeats an earlier one too."""

    @tool
    def dump() -> str:
        """Dump the table."""
        return text_of_size(3000)

    replies = [calling(("dump", {})), calling(("dump", {})), "Done."]
    chat = Chat(open_memory, replies, tools=lambda memory: [dump, *memory.tools()], agent=True, background=False)
    chat.model.profile = {"max_input_tokens": 3500}
    chat.say("Dump it twice.")
    named = {id_ for prompt in chat.model.prompts for id_ in re.findall(r"stored as memory (\w+)", as_text(prompt))}
    assert named
    assert all(chat.user.get(id_).text == text_of_size(3000) for id_ in named)


@pytest.mark.parametrize("can_fetch", [False, True])
def test_an_excerpt_names_its_id_only_to_a_model_that_can_fetch(open_memory, can_fetch):
    """Without the tool, the id would invite a call that cannot be made."""
    chat = Chat(open_memory, tools=lambda memory: memory.tools() if can_fetch else [], background=False)
    manual = chat.user.add("Routine filler sentence. " * 400 + "The valve serial is VX81.", kind="semantic")
    chat.say("What is the valve serial?")
    assert "VX81" in chat.prompt
    assert (manual.id in chat.prompt) == can_fetch
