"""One thread as one caller may see it at this moment."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_memory.context.references import Block, Blocks
from langgraph_memory.engine import Engine
from langgraph_memory.errors import AccessError
from langgraph_memory.messages import note_on, role_of, text_of
from langgraph_memory.retrieval.tokens import count_tokens
from langgraph_memory.scopes import Reach
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import Row
from langgraph_memory.storage.schema import records
from langgraph_memory.storage.threads import AFRESH
from langgraph_memory.writing.ids import stable_id, turn_id

_TELLING_TOKENS = 4
"""A shorter text, such as "OK.", says nothing about which message it was."""


class ThreadViews:
    """Opens views, and keeps what can be used again from turn to turn."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.blocks = Blocks(engine.ledger, cite=engine.settings.grounded)
        ledger = engine.ledger
        self.forgotten = lru_cache(maxsize=1024)(lambda space_id, retracted: _forgotten(ledger, space_id))

    def open(self, reach: Reach, messages: Sequence[BaseMessage]) -> "ThreadView":
        return ThreadView(self, reach, messages)


def _forgotten(ledger: Ledger, space_id: int) -> tuple[frozenset[str], frozenset[int]]:
    """The ids of a space's forgotten turns, and hashes of their texts."""
    ended = (records.c.space_id == space_id, records.c.ended_at.is_not(None))
    rows = [row for row in ledger.rows(*ended, order=()) if row.state == "forgotten" and row.form == "turn"]
    return frozenset(row.id for row in rows), frozenset(
        hash(row.text) for row in rows if count_tokens(row.text) >= _TELLING_TOKENS
    )


class ThreadView:
    """Opening one claims a new thread for the caller, and refuses another user's."""

    def __init__(self, views: ThreadViews, reach: Reach, messages: Sequence[BaseMessage]) -> None:
        self._views, self.engine, self.reach, self.scope = views, views.engine, reach, reach.scope
        self.messages = messages
        self.newest = next((at for at in range(len(messages) - 1, -1, -1) if role_of(messages[at]) == "user"), None)
        """The position of the user's newest message."""
        self.question = None if self.newest is None else messages[self.newest]
        try:
            self._thread = self.engine.threads.enter(self.scope)
        except AccessError:
            self._mark_refused()
            raise
        self.notes: dict[str, Any] = self._thread.read_notes() if self._thread else {}
        self.spaces = self.engine.ledger.spaces(reach.spaces)
        self.space = next((space for space in self.spaces if space.path == self.scope.space), None)
        if AFRESH in self.notes and "floor" not in self.notes and self.question is not None:
            if note_on(self.question).get("at", self.notes[AFRESH]) < self.notes[AFRESH]:
                raise AccessError(f"Thread {self.scope.thread_id!r} was erased during this turn. Send a new message.")
            self.note(floor=self.question.id)

    def _mark_refused(self) -> None:
        """Another checkpointer than ours has already written the stranger's message into the thread."""
        thread = self.engine.threads.find(str(self.scope.thread_id))
        if thread and self.question is not None and not note_on(self.question):
            notes = thread.read_notes()
            if self.newest == len(self.messages) - 1:
                self.engine.threads.keep_notes(
                    thread, notes | {"refused": [*notes.get("refused", ()), self.question.id]}
                )

    def note(self, **notes: Any) -> None:
        """Keep something for this thread's later prompts. A run without a thread keeps it for this view only."""
        self.notes |= notes
        if self._thread:
            self._thread = self.engine.threads.keep_notes(self._thread, self.notes)

    @cached_property
    def thread_id(self) -> str:
        """A run without a thread id is told from others by how it began."""
        first = next((message for message in self.messages if role_of(message) == "user"), None)
        return self.scope.thread_id or f"untitled-{stable_id(text_of(first.content if first else None))}"

    def record_id(self, message: BaseMessage) -> str:
        return turn_id(self.thread_id, message.id or f"{role_of(message)}:{text_of(message.content)}")

    def position(self, *ids: str | None) -> int | None:
        """Where the last of these messages stands. It looks from the end, so a long thread costs no more."""
        wanted = set(ids) - {None}
        return (
            next((at for at in range(len(self.messages) - 1, -1, -1) if self.messages[at].id in wanted), None)
            if wanted
            else None
        )

    def since(self, start: int) -> list[BaseMessage]:
        """The owner's messages from a position on."""
        refused = set(self.notes.get("refused", ()))
        return [message for message in self.messages[start:] if message.id not in refused]

    def block(self, references: Any) -> Block:
        return self._views.blocks.resolve(self.reach, self.spaces, references)

    def current(self, *ids: str) -> dict[str, Row]:
        rows = self.engine.ledger.latest(self.space.id, ids) if self.space else {}
        return {id_: row for id_, row in rows.items() if row.state == "current"}

    def is_forgotten(self, message: BaseMessage) -> bool:
        if self.space is None or not self.space.retracted:
            return False
        ids, texts = self._views.forgotten(self.space.id, self.space.retracted)
        if not ids or self.record_id(message) in ids:
            return bool(ids)
        # A copied thread, or a client that sends its history anew each turn, has the same words under another id.
        return hash(self.engine.mask(text_of(message.content))) in texts and not self.current(self.record_id(message))
