"""Recall, respond, remember. Run it with: python examples/three_nodes.py

With GOOGLE_API_KEY set, Gemini answers. With no key, the reply says so and quotes what was recalled.
"""

from uuid import uuid4

from langgraph.graph import START, StateGraph

from langgraph_memory import Memory, MemoryState

with Memory("./memory") as memory:
    builder = StateGraph(MemoryState)
    builder.add_sequence([memory.recall, memory.respond, memory.remember])
    builder.add_edge(START, "recall")
    graph = builder.compile(checkpointer=memory.checkpointer, store=memory.store)

    for message in ["高橋と申します。", "私の名前を覚えていますか？"]:
        config = {"configurable": {"user_id": "takahashi", "thread_id": str(uuid4())}}  # a new thread each time
        state = graph.invoke({"messages": message}, config)
        print(f"> {message}\n{state['messages'][-1].text}\n")
