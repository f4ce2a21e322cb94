"""One user's chat: its conversations, and all that the page can do with them.

A conversation is a LangGraph thread, so the checkpointer holds its messages.
"""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any
from zoneinfo import available_timezones

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from pydantic import StringConstraints

from examples.assistant.build import build
from examples.assistant.display import describe_turn, into_turns
from examples.assistant.notebook import Notebook
from examples.assistant.run import Run, RunSnapshot
from langgraph_memory import Handle, Memory, MemoryContext, UsageError

TEAM = "example-team"
HANDBOOK = {
    "expenses": "Expense reports are due on the 25th of each month. Anything over ¥30,000 needs a manager's approval.",
    "meetings": "The team meets on Tuesdays at 10:00. Fridays are kept free of meetings.",
    "leave": "有給休暇は、取得する3営業日前までに申請してください。",
}
TITLE_LENGTH = 80
PROGRESS_SECONDS = 0.1
LEARNING_SECONDS = 20

Id = Annotated[str, StringConstraints(pattern=r"^[\w-]{1,64}$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]
Json = dict[str, Any]


class Chat:
    """The page calls the public methods. A reply is written in a task of its own, so it goes on through a reload."""

    def __init__(self, memory: Memory, user_id: str) -> None:
        self._memory = memory
        self._user_id = user_id
        self._user = memory.for_user(user_id)
        self._team = memory.for_team(TEAM)
        self._graph = build(memory, memory.checkpointer, memory.store)
        self._notebook = Notebook(memory.store, self._user, self._team)
        self._timezones = available_timezones()
        self._runs: dict[str, Run] = {}
        """The latest run of each conversation since the server started."""
        self._runs_lock = asyncio.Lock()
        """Held to begin a run, and to read a conversation so that no run begins in the middle of the read."""
        for key, text in HANDBOOK.items():
            if not self._team.history(key):  # Each entry is stored only once, so that an edit survives a restart.
                memory.store.put(self._team.namespace("semantic"), key, {"text": text})

    # Reading

    async def overview(self) -> Json:
        """Whose chat this is, and their conversations, last used first."""
        conversations = []
        for thread_id in await self._notebook.thread_ids():
            if messages := await self._messages(thread_id):  # An erased thread has none.
                conversations.append({"id": thread_id, "title": messages[0].text[:TITLE_LENGTH]})
        has_model = self._memory.model is not None
        return {"user": self._user_id, "team": TEAM, "has_model": has_model, "conversations": conversations}

    async def read(self, thread_id: Id) -> list[Json]:
        """A conversation's turns, each with its memories as they stand now."""
        async with self._runs_lock:
            run = self._runs[thread_id].snapshot() if thread_id in self._runs else None
            messages = run.messages if run and run.is_active else await self._messages(thread_id)
        turns = into_turns(messages)
        await asyncio.to_thread(self._notebook.note_facts, thread_id, [str(turn[0].id) for turn in turns])
        return [await self._describe(thread_id, turn, run) for turn in turns]

    async def progress(self, thread_id: Id) -> Json | None:
        """Wait a moment, and return the turn that is being answered, or `None` once there is none."""
        run = self._runs.get(thread_id)
        if run is None or await run.ends_within(PROGRESS_SECONDS):
            return None
        snapshot = run.snapshot()
        return await self._describe(thread_id, into_turns(snapshot.messages)[-1], snapshot)

    # Talking

    async def send(self, thread_id: Id, turn_id: Id, text: Text, timezone: str, replaces: Id | None = None) -> None:
        """Begin a reply, and return once the thread has the message.

        The page chooses `turn_id`, the message's id, so a request that is repeated adds no second message. Sending a
        turn again retries or regenerates it. An edit is a new turn that `replaces` an old one.
        """
        context: MemoryContext = {"user_id": self._user_id, "team_ids": [TEAM]}
        if timezone in self._timezones:  # A browser that cannot tell its zone says "Etc/Unknown".
            context["timezone"] = timezone
        async with self._runs_lock:
            run = self._runs.get(thread_id)
            if run and run.is_active:
                if run.turn_id == turn_id:
                    return
                raise UsageError("A reply is still being written. Wait for it, or stop it.")
            input, config = await self._starting_point(thread_id, turn_id, text, replaces)
            config["metadata"] = {"turn_id": turn_id}  # LangGraph copies this into the run's checkpoints.
            stream = self._graph.astream(input, config, context=context, stream_mode=Run.STREAM_MODES, version="v2")
            run = Run(stream, self._notebook, thread_id, turn_id)
            await run.begun
            self._runs[thread_id] = run

    async def stop(self, thread_id: Id) -> None:
        if run := self._runs.get(thread_id):
            await run.stop()

    # Remembering and forgetting

    async def learn(self) -> str | None:
        """Have the extractor read the latest turns now, and return its error if it fails.

        By itself it waits, so as to read several turns in one call.
        """
        failures = await self._memory.aflush(timeout=LEARNING_SECONDS)
        own = (each for each in failures if each.job == "extract" and each.scope == self._user.scope.space)
        return next((failure.error for failure in own), None)

    async def forget(self, id: str, shared: bool, dry_run: bool = False) -> list[str]:
        """Return the texts of all that is hidden with a memory, or that would be."""
        return [record.text for record in await self._owner(shared).aforget(id, dry_run=dry_run)]

    async def restore(self, id: str, shared: bool) -> list[str]:
        """Return the texts of all that came back with a memory."""
        return [record.text for record in await self._owner(shared).arestore(id)]

    def _owner(self, shared: bool) -> Handle:
        """This example lets its user change the team's memories. A real app would check that they may."""
        return self._team if shared else self._user

    def _config(self, thread_id: str) -> RunnableConfig:
        """With the user's id in it, the checkpointer refuses to read someone else's thread."""
        return {"configurable": {"thread_id": thread_id, "user_id": self._user_id}}

    async def _messages(self, thread_id: str) -> list[BaseMessage]:
        state = await self._graph.aget_state(self._config(thread_id))
        return list(state.values.get("messages", ()))

    async def _starting_point(
        self, thread_id: str, turn_id: str, text: str, replaces: str | None
    ) -> tuple[Json | None, RunnableConfig]:
        """The input for a run, and the checkpoint from which it starts."""
        config = self._config(thread_id)
        state = await self._graph.aget_state(config)
        turn_ids = [turn[0].id for turn in into_turns(state.values.get("messages", ()))]
        if turn_id in turn_ids[:-1]:  # Answering it anew would drop turns that this page has not shown.
            raise UsageError("This conversation has gone on in another tab. Reload the page.")
        if turn_id in turn_ids and await asyncio.to_thread(self._notebook.is_forgotten, thread_id, turn_id):
            raise UsageError("This message is forgotten. Restore it first, or edit it to say it anew.")
        if state.next and turn_ids[-1:] == [turn_id]:
            return None, config  # A retry resumes, so that the tools which have run do not run again.

        input = {"messages": [HumanMessage(text, id=turn_id)]}
        redone_id = turn_id if turn_id in turn_ids else replaces
        if redone_id not in turn_ids:
            return input, config

        # Fork the thread where that turn began. Memory then drops what it learned from the branch that is left.
        began = {"turn_id": redone_id, "source": "input"}
        async for snapshot in self._graph.aget_state_history(config, filter=began, limit=1):
            return input, snapshot.config
        raise UsageError("This conversation's history has been pruned, so this turn cannot be changed.")

    async def _describe(self, thread_id: str, turn: Sequence[BaseMessage], run: RunSnapshot | None) -> Json:
        turn_id = str(turn[0].id)
        panel = await asyncio.to_thread(self._notebook.panel, thread_id, turn_id)
        return describe_turn(turn, panel, run if run and run.turn_id == turn_id else None)
