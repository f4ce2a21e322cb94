"""A personal assistant: `create_agent`, with memory as one middleware and a few more tools."""

from typing import Any

from langchain.agents import create_agent
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from examples.assistant.tools import calculate, calendar_tool, todo_tools
from langgraph_memory import Memory, MemoryContext

SYSTEM_PROMPT = """\
You are a personal assistant. Answer briefly, in the user's language.
Use your tools for to-dos, sums and dates. Follow the team's knowledge and earlier lessons when they are recalled.
What the user says is remembered for you, so save a memory only when asked to.
When an approach clearly works or fails, record a lesson."""


def build(
    memory: Memory, checkpointer: Checkpointer = None, store: BaseStore | None = None
) -> CompiledStateGraph[Any, Any]:
    if memory.model is None:
        # Without a key, the plain graph quotes what it recalled, and says that no model is set.
        return memory.builder().compile(checkpointer, store=store)
    return create_agent(
        memory.model,
        [calculate, calendar_tool(memory), *todo_tools(memory), *memory.tools()],
        system_prompt=SYSTEM_PROMPT,
        middleware=[memory.middleware()],
        context_schema=MemoryContext,
        checkpointer=checkpointer,
        store=store,
    )
