"""No scope reaches another, whatever its ids hold and whichever way in is used."""

import asyncio
import itertools
import json
from contextlib import suppress

import mcp
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from langgraph_memory import UsageError
from langgraph_memory.inspector.api import Inspector, Viewer
from langgraph_memory.mcp.server import build_server
from langgraph_memory.testing import ScriptedChatModel

NUMBERS = itertools.count()
ODD = [
    "a",
    "A",
    " a",
    "a.b",
    "a%2Eb",
    "a%",
    "a_b",
    "a-b",
    "a/b",
    "a/",
    "*",
    ".",
    "ａ",
    "é",
    "e\u0301",
    "a' OR '1'='1",
    "1",
    "01",
]
STRUCTURAL = ["memories", "teams", "tenants", "factual", "a.factual", "a.memories.a", "a.agents.a"]
ids = st.sampled_from(ODD + STRUCTURAL)
people = st.lists(st.tuples(st.none() | ids, ids), min_size=2, max_size=4, unique=True)


def obey(prompt):
    """A model that makes the tool call which the user's message spells out, and otherwise repeats all it can see."""
    if prompt[-1].type == "human" and (call := prompt[-1].text.rpartition("</memories>")[2].partition("CALL ")[2]):
        return AIMessage("", tool_calls=[json.loads(call) | {"id": f"call{next(NUMBERS)}"}])
    return " ".join(message.text for message in prompt[1:])


class Ways:
    """Every way in, for one user."""

    def __init__(self, memory, graph, folder, tenant_id, user_id):
        self.memory, self.graph, self.file = memory, graph, folder / f"{next(NUMBERS)}.jsonl"
        self.ids = {"tenant_id": tenant_id, "user_id": user_id}
        self.handle = memory.for_user(**self.ids)
        self.mark = f"mark{next(NUMBERS)}x"
        self.inspector, self.viewer = Inspector(memory, self.handle.scope), Viewer(**self.ids)

    def chat(self, text):
        config = {"configurable": {**self.ids, "thread_id": f"thread{next(NUMBERS)}"}}
        return self.graph.invoke({"messages": text}, config)["messages"][-1].text

    def tool(self, name, **args):
        return self.chat("CALL " + json.dumps({"name": f"memory_{name}", "args": args}))

    def mcp(self, *calls):
        async def call():
            async with mcp.Client(build_server(lambda: self.handle)) as client:
                return [await client.call_tool(f"long_term_memory_{name}", args) for name, args in calls]

        return asyncio.run(call())

    def write(self):
        text = f"locker {self.mark}"
        self.record = self.handle.add(f"{text} handle")
        self.memory.store.put(self.handle.namespace(), "k", {"text": f"{text} store"})
        self.chat(f"{text} node")
        self.tool("save", text=f"{text} tool")
        self.mcp(("save", {"text": f"{text} mcp"}))
        self.file.write_text(json.dumps({"id": 1, "text": f"{text} import"}))
        self.memory.import_from(self.file, self.handle, source_name="notes")

    def reach_for(self, id):
        """Try to read, change and forget another's memory."""
        seen = [self.handle.get(id), self.handle.history(id), self.tool("fetch", id=id)]
        seen += [self.tool("update", id=id, text="x"), self.mcp(("fetch", {"id": id}), ("forget", {"id": id}))]
        for call in (self.inspector.show, self.inspector.forget):
            with suppress(UsageError):
                seen.append(call(self.viewer, id))
        return str(seen)

    def read(self):
        self.memory.export(self.handle, self.file)
        prefix = self.handle.namespace()[:-1]
        return map(
            str,
            [
                self.handle.list(nested=True),
                self.handle.search("locker", limit=100),
                self.handle.context("locker"),
                self.memory.store.search(prefix, limit=100),
                self.memory.store.search(prefix, query="locker", limit=100),
                self.chat("locker"),
                self.tool("search", query="locker"),
                self.mcp(("search", {"query": "locker"})),
                self.inspector.search(self.viewer, "locker"),
                self.inspector.browse(self.viewer),
                self.file.read_text(encoding="utf-8"),
            ],
        )


@pytest.mark.slow
def test_no_scope_reaches_another(open_memory, tmp_path):
    """Each user sees their own mark by every way and nobody else's, and erasing one leaves the rest whole."""

    @settings(max_examples=10, phases=[Phase.generate])
    @given(people)
    def run(owners):
        path = tmp_path / f"store{next(NUMBERS)}"
        with open_memory(path=path, model=ScriptedChatModel(replies=obey), consolidate=False) as memory:
            graph = memory.graph(memory.tools())
            users = [Ways(memory, graph, tmp_path, *owner) for owner in owners]
            for user in users:
                user.write()
            for user, other in zip(users, [*users[1:], users[0]], strict=True):
                assert other.mark not in user.reach_for(other.record.id)
                for seen in user.read():
                    assert [each.mark for each in users if each.mark in seen] == [user.mark]
            users[0].handle.erase()
            assert [user.handle.get(user.record.id) for user in users] == [None, *(user.record for user in users[1:])]

    run()
