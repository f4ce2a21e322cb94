"""Keeps the turns that ran with `remember=False` out of memory, also when a later turn finds them in the transcript."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from langchain_core.messages import BaseMessage

from langgraph_memory.capture.backlog import stored_messages
from langgraph_memory.capture.giveaways import Secrets
from langgraph_memory.models.messages import asked_at, role_of, spoken_text, tool_calls_of
from langgraph_memory.prompt.thread import ThreadView, message_key, text_key
from langgraph_memory.search.probes import Probe
from langgraph_memory.storage.rows import stable_id
from langgraph_memory.storage.threads import Thread, Threads, ThreadState


def mark_private(threads: Threads, view: ThreadView, questions: Sequence[BaseMessage]) -> Thread:
    """Record these messages of the user's by id, and by text for a client that sends them again under new ids."""
    keys = {key(question) for question in questions for key in (message_key, text_key)}
    thread = view.thread
    if thread is None:
        scope = replace(view.scope, thread_id=_stand_in_id(view))
        threads.adopt(scope, ())
        thread = threads.claim(scope, None)
    return threads.amend(thread, lambda state: state._replace(private=sorted({*state.private, *keys})))


class PrivateTurns:
    """The private turns before a transcript's question. A model that has seen them may repeat them.

    They may have been trimmed away since, while a summary or a reply that was withheld still tells of them.
    """

    def __init__(self, threads: Threads, view: ThreadView, probe: Probe) -> None:
        self._view = view
        self._probe = probe
        thread = view.thread or threads.find(_stand_in_id(view))
        self._keys = set((thread.state if thread else ThreadState()).private)

    @property
    def exist(self) -> bool:
        return bool(self._keys)

    def off_record(self) -> Iterator[BaseMessage]:
        """The earlier messages that are private, or may repeat a private one: tool calls, and unstored replies."""
        for message, is_private in self._earlier():
            if is_private or (self.exist and (tool_calls_of(message) or self._is_unstored(message))):
                yield message

    def are_given_away_by(self, text: str) -> bool:
        """Whether a text that a model wrote must not be stored.

        A sub-agent's messages are not the thread's, so its texts cannot be compared, and all count as giveaways.
        """
        return self.exist and (self._view.mode.is_delegated or self._secrets.are_given_away_by(text))

    @cached_property
    def _secrets(self) -> Secrets:
        told: list[str] = []
        replies: list[str] = []
        has_seen_private = False
        for message, is_private in self._earlier():
            has_seen_private = has_seen_private or is_private
            if is_private:
                (replies if role_of(message) == "assistant" else told).append(spoken_text(message))
            elif not has_seen_private and self._is_unstored(message):  # It stands in for a turn that is out of sight.
                told.append(spoken_text(message))
        question = self._view.question_text
        return Secrets(self._probe, told=told, replies=replies, stored=self._stored, question=question)

    def _is_unstored(self, message: BaseMessage) -> bool:
        """Whether a model or a tool wrote a message, and its text is not stored."""
        if role_of(message) == "system" or self._view.is_from_user(message):
            return False
        text = spoken_text(message)
        return bool(text.strip()) and text not in self._stored

    @cached_property
    def _stored(self) -> set[str]:
        return {row.text for row in stored_messages(self._view) if row.state == "current"}

    def _earlier(self) -> Iterator[tuple[BaseMessage, bool]]:
        """Each message before the question, with whether its turn is private."""
        view, is_private = self._view, False
        for message in view.messages[: view.question_index]:
            if view.is_from_user(message):
                was_resent = self.exist and not asked_at(message) and text_key(message) in self._keys
                is_private = was_resent or view.is_private(message)
            yield message, is_private


def _stand_in_id(view: ThreadView) -> str:
    """Runs without a thread id have no row in the threads table, so one is made for all such runs of a user.

    Nothing tells their conversations apart for sure, since a client may send only the last few messages of one.
    """
    return f"untitled-{stable_id(view.scope.space)}"
