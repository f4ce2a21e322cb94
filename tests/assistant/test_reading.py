"""What the page reads while a reply begins or ends."""

import asyncio
import threading

import pytest

from examples.assistant.chat import Chat
from examples.assistant.notebook import Notebook
from langgraph_memory.testing import ScriptedChatModel


@pytest.fixture
def may_reply():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def chat(open_memory, may_reply):
    def reply(_prompt):
        may_reply.wait(30)
        return "Yes."

    model = ScriptedChatModel()
    model.replies = reply
    return Chat(open_memory(model=model, consolidate=False), "aiko")


async def end_of_reply(chat):
    await chat._runs["t"].ends_within(None)


@pytest.mark.parametrize("method", ["read", "progress"])
def test_a_reply_that_ends_during_a_call_is_not_shown_as_missing(chat, may_reply, monkeypatch, method):
    """The call shows the turn as it was, still running, and the next one shows the reply."""

    async def talk():
        loop, panel = asyncio.get_running_loop(), Notebook.panel

        def panel_after_the_reply(*arguments):
            may_reply.set()
            asyncio.run_coroutine_threadsafe(end_of_reply(chat), loop).result(30)
            return panel(*arguments)

        await chat.send("t", "first", "Are you there?", "UTC")
        monkeypatch.setattr(Notebook, "panel", panel_after_the_reply)
        shown = await getattr(chat, method)("t")
        return shown[-1] if method == "read" else shown, (await chat.read("t"))[-1]

    during, after = asyncio.run(talk())
    assert (during["running"], during["problem"]) == (True, None)
    assert (after["running"], after["problem"]) == (False, None)
    assert "Yes." in after["parts"][0]["html"]


def test_a_reply_that_begins_and_ends_during_a_read_is_not_shown_as_missing(chat, may_reply, monkeypatch):
    """The new turn waits for a slow read. If it did not, the read would pair early messages with a finished run."""
    messages = Chat._messages

    async def talk():
        sending = asyncio.create_task(chat.send("t", "first", "Are you there?", "UTC"))

        async def slow_messages(*arguments):
            if (await asyncio.wait([sending], timeout=0.5))[0]:
                while not (found := await messages(*arguments)):
                    await asyncio.sleep(0.01)
                may_reply.set()
                await end_of_reply(chat)
                return found
            return await messages(*arguments)

        monkeypatch.setattr(Chat, "_messages", slow_messages)
        turns = await chat.read("t")
        await sending
        may_reply.set()
        await end_of_reply(chat)
        return turns

    assert [turn["problem"] for turn in asyncio.run(talk()) if turn["problem"]] == []
