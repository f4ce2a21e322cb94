"""What crowds of async turns and long tool loops cost, in threads and in work. `benchmarks/turns.py` has the times."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from langchain_core.tools import tool

from langgraph_memory.support.twins import in_thread
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from langgraph_memory.writing import writer
from tests.support.turns import Chat, as_text, calling, config

CROWD = 40
"""More than asyncio's default executor has threads on any machine."""
PATIENCE_SECONDS = 60


class MeetingEmbeddings(HashEmbeddings):
    """Answers the crowd's queries only once all of them are in flight."""

    def __init__(self):
        super().__init__()
        self.meeting = threading.Barrier(CROWD, timeout=PATIENCE_SECONDS)
        self.answered = []

    def embed_query(self, text):
        if text.startswith("Crowd"):
            self.meeting.wait()
            self.answered.append(text)
        return super().embed_query(text)


class RefusingExecutor(ThreadPoolExecutor):
    def submit(self, function, /, *args, **kwargs):
        raise AssertionError(f"{function} was given to the app's executor.")


class AsyncChatModel(ScriptedChatModel):
    """Like a provider's model, it needs no thread under `ainvoke`."""

    async def _agenerate(self, messages, *args, **kwargs):
        return self._generate(messages)


def test_a_crowd_of_async_turns_embeds_all_at_once_on_threads_of_its_own(open_memory):
    """The loop's default executor is left to the app, and each user recalls their own note."""
    embeddings = MeetingEmbeddings()
    memory = open_memory(model=AsyncChatModel(), embeddings=embeddings, consolidate=False, background=False)
    graph, users = memory.graph(), [f"user{number}" for number in range(CROWD)]
    for user in users:
        memory.for_user(user).add(f"The locker of {user} is blue.")

    async def crowd():
        asyncio.get_running_loop().set_default_executor(RefusingExecutor())
        questions = {user: f"Crowd: what colour is the locker of {user}?" for user in users}
        return await asyncio.gather(
            *(graph.ainvoke({"messages": questions[user]}, config(user, user)) for user in users)
        )

    states = asyncio.run(crowd())
    assert len(embeddings.answered) == CROWD
    recalled = [[memory["text"] for memory in state["recalled"]] for state in states]
    assert recalled == [[f"The locker of {user} is blue."] for user in users]


def test_async_calls_that_wait_for_each_other_all_finish():
    """Only a few calls may compute at once, but one that blocks gives up its place."""
    meeting = threading.Barrier(8, timeout=PATIENCE_SECONDS)

    async def calls():
        return await asyncio.gather(*(in_thread(meeting.wait) for _ in range(meeting.parties)))

    assert sorted(asyncio.run(calls())) == list(range(meeting.parties))


def test_an_async_call_that_gets_no_thread_fails_and_holds_up_no_later_one(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(ThreadPoolExecutor, "submit", refuse)
        with pytest.raises(RuntimeError, match="new thread"):
            asyncio.run(in_thread(int, "1"))
    assert asyncio.run(in_thread(int, "2")) == 2


def test_cancelled_async_calls_hold_up_no_others():
    async def calls():
        tasks = [asyncio.create_task(in_thread(int, str(number))) for number in range(CROWD)]
        await asyncio.sleep(0)
        for task in tasks[::2]:
            task.cancel()
        return await asyncio.gather(*tasks[1::2])

    assert asyncio.run(calls()) == list(range(1, CROWD, 2))


@pytest.mark.parametrize("agent", [False, True])
def test_a_long_tool_loop_prepares_each_result_once_and_keeps_its_prefix(open_memory, monkeypatch, agent):
    """Each compaction stores the turn so far, and the prompt only grows at its end until the next one."""
    drafted, draft = Counter(), writer.draft
    monkeypatch.setattr(writer, "draft", lambda row, zone: (drafted.update([row.text]), draft(row, zone))[1])
    pages = [f"page{number:<3} " * 250 for number in range(60)]
    unread = iter(pages)

    @tool
    def read() -> str:
        """Read the next page."""
        return next(unread)

    replies = [*(calling(("read", {})) for _ in pages), "Done."]
    chat = Chat(open_memory, replies, tools=[read], agent=agent, background=False)
    chat.model.profile = {"max_input_tokens": 8000}
    chat.graph.invoke({"messages": "Read it all."}, config() | {"recursion_limit": 1000})
    assert [drafted[page] for page in pages] == [1] * len(pages)
    prompts = [as_text(prompt) for prompt in chat.model.prompts]
    assert 2 <= sum(not after.startswith(before) for before, after in pairwise(prompts)) <= len(pages) // 4
