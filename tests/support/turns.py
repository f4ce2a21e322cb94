"""Helpers for tests that hold conversations."""

import asyncio
import json
from itertools import count

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_memory.testing import ScriptedChatModel

WAYS = ("invoke", "ainvoke")
_call_ids = count()


def config(thread="t", user="u", **more):
    return {"configurable": {"user_id": user, "thread_id": thread, **more}}


def run(graph, given, options, way="invoke", **more):
    return (
        graph.invoke(given, options, **more) if way == "invoke" else asyncio.run(graph.ainvoke(given, options, **more))
    )


def chain(*nodes, state=MessagesState, checkpointer=None):
    builder = StateGraph(state).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile(checkpointer=checkpointer)


def calling(*calls):
    """A reply that calls tools, each given as (name, arguments)."""
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"c{next(_call_ids)}"} for name, args in calls])


def as_text(prompt):
    """All that a model can read in a prompt."""
    calls = [[(call["name"], call["args"]) for call in getattr(message, "tool_calls", ())] for message in prompt]
    return "".join(f"<{m.type}>{m.content}{made or ''}</>" for m, made in zip(prompt, calls, strict=True))


def stored(memory, user="u", form="turn"):
    """The texts of a user's records of one form, oldest first."""
    return [record.text for record in reversed(memory.for_user(user).list(forms=[form], nested=True))]


def extractor(summary="", facts=lambda text: ()):
    """An extractor that always gives this summary, and the `facts` of each of the user's messages."""

    def reply(prompt):
        said = [message for message in json.loads(prompt[-1].content)["messages"] if message["role"] == "user"]
        ops = [{"op": "add", "text": fact, "sources": [m["id"]]} for m in said for fact in facts(m["text"])]
        return json.dumps({"ops": ops, "summary": summary})

    return ScriptedChatModel(replies=reply)


class Chat:
    """A memory, a scripted model and a graph of the two: the three nodes, or an agent with the middleware."""

    def __init__(self, open_memory, replies=("OK.",), *, tools=(), agent=False, way="invoke", **settings):
        self.model, self.way = ScriptedChatModel(replies=replies), way
        self.memory = memory = open_memory(model=self.model, consolidate="extractor" in settings, **settings)
        self.user = memory.for_user("u")
        tools = [*tools(memory)] if callable(tools) else tools
        if agent:
            middleware = [memory.middleware()]
            self.graph = create_agent(self.model, tools, middleware=middleware, checkpointer=memory.checkpointer)
        else:
            self.graph = memory.graph(tools)

    def say(self, text, thread="t", user="u", **ids):
        return run(self.graph, {"messages": [("user", text)]}, config(thread, user, **ids), self.way)

    def script(self, *replies):
        """What the model says from now on; the last repeats."""
        left = list(replies)
        self.model.replies = lambda _: left.pop(0) if len(left) > 1 else left[0]

    @property
    def prompt(self):
        return as_text(self.model.prompts[-1])
