"""The example assistant and its tools."""

import pytest
from langchain_core.messages import AIMessage

from examples.assistant.build import build
from examples.assistant.tools import calculate, calendar
from langgraph_memory.testing import ScriptedChatModel


def test_each_user_has_their_own_todos(open_memory):
    """A task is kept across threads for its user alone, can be finished, and goes with `erase()`."""
    model = ScriptedChatModel()
    memory = open_memory(model=model, consolidate=False)
    graph, threads = build(memory, memory.checkpointer, memory.store), iter(range(99))

    def use(user_id, name, **args):
        asked = AIMessage("", tool_calls=[{"name": name, "args": args, "id": "call"}])
        model.replies = lambda prompt: "Done." if any(message.type == "tool" for message in prompt) else asked
        config = {"configurable": {"thread_id": f"t{next(threads)}"}}
        return graph.invoke({"messages": "Please."}, config, context={"user_id": user_id})["messages"][-2].text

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
        (calculate, {"left": 0.1, "operator": "+", "right": 0.2}, "0.3"),
        (calculate, {"left": 1200, "operator": "*", "right": 25}, "30000"),
        (calculate, {"left": 1, "operator": "/", "right": 0}, "Division by zero has no result."),
        (calendar, {"start": "2028-02-28", "days": 2}, "2028-03-01, Wednesday"),
        (calendar, {"days": 10**12}, "That is outside the years 1 to 9999."),
    ],
)
def test_sums_and_dates(tool, args, result):
    """The tools give exact results, or say why there is none."""
    assert tool.invoke(args) == result
