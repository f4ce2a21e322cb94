"""Keeps the turns that ran with `remember=False` out of memory, also when a later turn finds them in the transcript."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage

from langgraph_memory.capture.giveaways import Secrets
from langgraph_memory.models.messages import asked_at, role_of, spoken_text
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
    """The private turns that a transcript has before its question. The model sees them, and may repeat them."""

    def __init__(self, threads: Threads, view: ThreadView) -> None:
        self._view = view
        thread = view.thread or threads.find(_stand_in_id(view))
        self._keys = set((thread.state if thread else ThreadState()).private)

    def off_record(self) -> Iterator[BaseMessage]:
        """The messages of the private turns, and whatever the assistant and its tools said after one."""
        follows_private = False
        for message, is_private in self._earlier():
            follows_private = follows_private or is_private
            if is_private or (follows_private and not self._view.is_from_user(message)):
                yield message

    def secrets(self, probe: Probe) -> Secrets:
        """What a text must not give away if it is to be stored."""
        view = self._view
        told: list[str] = []
        replies: list[str] = []
        on_record: list[str] = []
        for message, is_private in self._earlier() if self._keys else ():
            text = spoken_text(message)
            if not text.strip():
                continue
            if is_private:
                (replies if role_of(message) == "assistant" else told).append(text)
            elif view.is_from_user(message) or not (told or replies):
                on_record.append(text)
        question = view.question_text
        return Secrets(probe, told=told, replies=replies, on_record=[question, *on_record], question=question)

    def _earlier(self) -> Iterator[tuple[BaseMessage, bool]]:
        """Each message before the question, with whether its turn is private."""
        view, keys = self._view, self._keys
        is_private = bool(keys)  # A summary, or a reply whose question has been trimmed away, may be of such a turn.
        for message in view.messages[: view.question_index]:
            if view.is_from_user(message):
                was_resent = bool(keys) and not asked_at(message) and text_key(message) in keys
                is_private = was_resent or view.is_private(message)
            yield message, is_private and role_of(message) != "system"


def _stand_in_id(view: ThreadView) -> str:
    """A run without a thread id has no row in the threads table, so one is made for it, apart from other users'."""
    return f"untitled-{stable_id(view.scope.space, view.thread_id)}"
