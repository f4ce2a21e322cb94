"""The ready-made graph: recall, respond, remember, with a loop through tools if there are any."""

from collections.abc import Sequence
from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langgraph_memory.graph.nodes import Node
from langgraph_memory.graph.state import MemoryContext


def build(
    state: type[Any], recall: Node, respond: Node, remember: Node, tools: Sequence[Any]
) -> StateGraph[Any, Any, Any, Any]:
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(state, context_schema=MemoryContext)
    builder.add_sequence([recall, respond]).add_node(remember).add_edge(START, "recall")
    if not tools:
        return builder.add_edge("respond", "remember")
    builder.add_node("tools", ToolNode(tools)).add_edge("tools", "respond")
    return builder.add_conditional_edges("respond", tools_condition, {"tools": "tools", END: "remember"})
