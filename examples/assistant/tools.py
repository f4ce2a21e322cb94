"""The assistant's own tools: a to-do list for each user, a calculator and a calendar."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from hashlib import sha256
from operator import add, mul, sub, truediv
from typing import Literal

from langchain.tools import BaseTool, ToolRuntime, tool

from langgraph_memory import Handle, Memory, MemoryContext

Runtime = ToolRuntime[MemoryContext]


def own_namespace(user: Handle, name: str) -> tuple[str, ...]:
    """A namespace for the app's own data. It lies beside the user's memories, so `erase()` clears it too."""
    *prefix, _kind = user.scope.owner.namespace("factual")
    return (*prefix, name)


def todo_tools(memory: Memory) -> list[BaseTool]:
    def todos(runtime: Runtime) -> tuple[str, ...]:
        # The user comes from the run, so the model cannot ask for someone else's list.
        return own_namespace(memory.for_run(runtime.config), "todos")

    @tool
    def add_todo(task: str, runtime: Runtime, due: date | None = None) -> str:
        """Put a task on the user's to-do list."""
        key = sha256(f"{task} {due}".encode()).hexdigest()[:8]  # A regenerated reply adds the same task only once.
        memory.store.put(todos(runtime), key, {"task": task, "due": due and due.isoformat()}, index=False)
        return f"Added as {key}."

    @tool
    def list_todos(runtime: Runtime) -> str:
        """List the user's open tasks, with their ids."""
        items = memory.store.search(todos(runtime), limit=1000)
        lines = [f"{item.key}: {item.value['task']} (due: {item.value['due'] or 'any time'})" for item in items]
        return "\n".join(lines) or "The list is empty."

    @tool
    def finish_todo(id: str, runtime: Runtime) -> str:
        """Take a task off the list, by its id from list_todos."""
        if memory.store.get(todos(runtime), id) is None:
            return "There is no task with this id."
        memory.store.delete(todos(runtime), id)
        return "Done."

    return [add_todo, list_todos, finish_todo]


@tool
def calculate(left: float, operator: Literal["+", "-", "*", "/"], right: float) -> str:
    """Do one step of decimal arithmetic."""
    if operator == "/" and right == 0:
        return "Division by zero has no result."
    operation = {"+": add, "-": sub, "*": mul, "/": truediv}[operator]
    return f"{operation(Decimal(str(left)), Decimal(str(right))).normalize():f}"


def calendar_tool(memory: Memory) -> BaseTool:
    @tool
    def calendar(runtime: Runtime, days: int = 0, start: date | None = None) -> str:
        """The date and weekday some days after (or, if negative, before) start. With no arguments: today."""
        today = datetime.now(memory.for_run(runtime.config).timezone).date()
        try:
            return f"{(start or today) + timedelta(days=days):%Y-%m-%d, %A}"
        except OverflowError:
            return "That is outside the years 1 to 9999."

    return calendar
