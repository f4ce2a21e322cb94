"""Whatever happens to a thread, memory holds what was said on its surviving branch, and every prompt is well formed."""

import random
from contextlib import suppress
from itertools import count

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.support.turns import Chat, calling, config
from tests.support.well_formed import check_well_formed

TURNS = ("plain", "plain", "tools", "delegate", "stop", "interrupt", "abandon", "private")
CHANGES = ("fork", "fork", "regenerate", "edit", "trim")


class Stopped(BaseException):
    """Like a closed tab, this is no error that anything handles."""


class Conversation:
    """Plays a thread. `said` is what its current branch has, and `ends` is that for each point that it has been at."""

    def __init__(self, open_memory, way_in, seed):
        self.random, self.numbers = random.Random(seed), count()
        self.durability = self.random.choice(["async", "exit"])
        self.said, self.ends, self.last_turn = [], [], None

        @tool
        def look_up() -> str:
            """Look something up."""
            return "A long result. " * 50

        @tool
        def confirm() -> str:
            """Ask for confirmation."""
            return interrupt("Sure?")

        @tool
        def delegate() -> str:
            """Hand the work on."""
            return worker.invoke({"messages": "A task from the supervisor"})["messages"][-1].content

        tools = [look_up, confirm, delegate]
        self.chat = chat = Chat(open_memory, tools=tools, agent=way_in == "middleware", context_limit=1500)
        worker = create_agent(chat.model, middleware=[chat.memory.middleware()])
        self.graph = chat.graph
        if seed % 2:
            self.graph = self.graph.builder.compile(checkpointer=InMemorySaver())

    def text(self, word):
        return f"{word} {next(self.numbers)}"

    def invoke(self, given, at=None, **more):
        with suppress(Stopped):
            self.graph.invoke(given, config(**(at or {}), **more), durability=self.durability)

    def turn(self, kind, at=None):
        question, reply = self.text("Question"), self.text("Reply")
        script = {
            "tools": [calling(("look_up", {}), ("look_up", {})), calling(("look_up", {}))],
            "delegate": [calling(("delegate", {})), "The worker's answer"],
            "stop": [Stopped()],
            "interrupt": [calling(("confirm", {}))],
            "abandon": [calling(("confirm", {}))],
        }
        self.chat.script(*script.get(kind, ()), reply)
        self.invoke({"messages": [("user", question)]}, at, remember=kind != "private")
        if kind == "interrupt":
            self.invoke(Command(resume="Yes"))
        if kind != "private":
            self.said = [*self.said, question, *([] if kind in ("stop", "abandon") else [reply])]
        self.last_turn = kind
        if kind not in ("stop", "abandon"):
            self.mark_end()

    def mark_end(self):
        self.ends.append((self.graph.get_state(config()).config["configurable"], self.said))

    def fork(self):
        at, self.said = self.random.choice(self.ends)
        self.turn("plain", at)

    def regenerate(self):
        """Replay the last step before the reply. With exit durability there is none, so the reply is removed."""
        if self.last_turn != "plain":
            return
        reply = self.text("Reply")
        self.chat.script(reply)
        if self.durability == "exit":
            self.invoke({"messages": [RemoveMessage(self.messages()[-1].id)]})
        else:
            history = self.graph.get_state_history(config())
            asked = next(each for each in history if each.values["messages"][-1].type == "human")
            self.graph.invoke(None, asked.config)
        self.said = [*self.said[:-1], reply]
        self.mark_end()

    def messages(self):
        return self.graph.get_state(config()).values["messages"]

    def edit(self):
        own = [message for message in self.messages() if message.type == "human" and message.content in self.said]
        if own:
            old = self.random.choice(own)
            new = f"{old.content} edited"
            self.said = [new if text == old.content else text for text in self.said]
            self.update([HumanMessage(new, id=old.id)])

    def trim(self):
        messages = self.messages()
        self.update([RemoveMessage(message.id) for message in messages[: self.random.randint(1, len(messages))]])

    def update(self, messages):
        last_node = "remember" if "remember" in self.graph.nodes else "LangGraphMemory.after_agent"
        self.graph.update_state(config(), {"messages": messages}, as_node=last_node)
        self.turn("plain")

    def check(self):
        """A trimmed message keeps the wording that it last had on any branch, so only the others' is compared."""
        in_state = {message.content for message in self.messages()}
        records = [record for record in self.chat.user.list(limit=1000) if record.role != "tool"]
        assert sorted(record.text.replace(" edited", "") for record in records) == sorted(
            text.replace(" edited", "") for text in self.said
        )
        assert in_state.intersection(self.said) <= {record.text for record in records}
        while self.chat.model.prompts:
            check_well_formed(self.chat.model.prompts.pop())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("way_in", ["nodes", "middleware"])
def test_memory_equals_the_surviving_branch(open_memory, way_in, seed):
    conversation = Conversation(open_memory, way_in, seed)
    conversation.turn("plain")
    for _ in range(20):
        action = conversation.random.choice(TURNS + CHANGES)
        if action in TURNS:
            conversation.turn(action)
        else:
            getattr(conversation, action)()
        conversation.check()
