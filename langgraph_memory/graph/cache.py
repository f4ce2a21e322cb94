"""The semantic cache: a user's earlier answer, served again for the same question on the same memories.

A false hit is far worse than a miss. Only the message that opens a thread is served, as any later one may depend on
what came before. A thread that asks for that answer a second time wants a new one, which replaces the cached one.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

import orjson
from langchain_core.messages import AIMessage, BaseMessage

from langgraph_memory.graph.timeless import TimelessCheck
from langgraph_memory.language.patterns import may_be_objection
from langgraph_memory.language.questions import normalize_question
from langgraph_memory.language.terms import keywords
from langgraph_memory.models.masking import mask_secrets
from langgraph_memory.models.messages import annotation_of, asked_at, finish_reason, is_ours, role_of, text_of
from langgraph_memory.prompt.references import EXTERNAL
from langgraph_memory.prompt.thread import ThreadView
from langgraph_memory.prompt.window import Prompt
from langgraph_memory.search.vectorizer import Vectorizer
from langgraph_memory.storage import answers
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.links import thread_rows
from langgraph_memory.storage.rows import Row, Vectors, pack_vector, stable_id, unpack_vectors
from langgraph_memory.storage.threads import Threads
from langgraph_memory.support import clock

_RULES_VERSION = 2
"""This is part of every key, so that an answer which an earlier release kept under other rules is never read."""
_MAX_QUESTION_LENGTH = 1000
_MAX_THREAD_IDS = 50
_MIN_COSINE = 0.5
"""Two questions with the same normalized wording must also be at least this close in meaning."""
_MAX_CHANGES = 500
"""With this many changed memories, asking the model again is simpler than reading them all."""
_TEXT_PARTS = ("text", "thinking", "reasoning")
_COMPLETE_REPLY = ("", "STOP", "END_TURN")


class CachedAnswer(NamedTuple):
    """An answer, with what is needed to tell whether it still holds."""

    answer: str
    citations: list[str]
    shown_ids: list[str]
    """The ids of the memories that the model saw."""
    versions: dict[str, list[int]]
    """See `space_versions`. They are taken before recall, so that no write can slip in unnoticed."""
    thread_ids: list[str]
    """The last threads that were given this answer. The ledger knows them too, but only once they are remembered."""

    def to_json(self) -> str:
        return orjson.dumps(tuple(self)).decode()


def space_versions(view: ThreadView) -> dict[str, list[int]]:
    """For each space in reach: its id, its version, and the primary key of its newest row."""
    return {space.path: [space.id, space.version, answers.newest_pk(view.ledger, space.id)] for space in view.spaces}


class AnswerCache:
    """What the cache needs in every turn. `for_call` gives the part that belongs to one model call."""

    def __init__(
        self, ledger: Ledger, threads: Threads, vectorizer: Vectorizer, mask: Callable[[str], str], ttl: timedelta
    ) -> None:
        self._parts = threads, vectorizer, TimelessCheck(ledger, vectorizer), mask, ttl

    def for_call(self, view: ThreadView, prompt: Prompt, model_setup: str) -> "CacheSlot":
        return CacheSlot(view, prompt, model_setup, *self._parts)


class CacheSlot:
    """The cache entry for one model call. `model_setup` names the model and its tools."""

    def __init__(
        self,
        view: ThreadView,
        prompt: Prompt,
        model_setup: str,
        threads: Threads,
        vectorizer: Vectorizer,
        timeless: TimelessCheck,
        mask: Callable[[str], str],
        ttl: timedelta,
    ) -> None:
        self._view = view
        self._prompt = prompt
        self._model_setup = model_setup
        self._threads = threads
        self._vectorizer = vectorizer
        self._timeless = timeless
        self._mask = mask
        self._ttl = ttl
        self._question = view.question_text

    def find(self) -> CachedAnswer | None:
        """The answer to serve, if there is one. It is recorded that this thread has had it."""
        if self._entry is None or self._is_regeneration or self._has_own_context:
            return None
        cached, packed_vector = self._entry
        if not self._still_holds(cached) or self._vector is None:
            return None
        if self._vector @ unpack_vectors([packed_vector])[0] < _MIN_COSINE:
            return None
        self._record_served(cached)
        return cached

    def save(self, reply: AIMessage, citations: list[str]) -> None:
        """Store the reply if it may be served again. A regenerated reply ends the cached one in either case."""
        view = self._view
        if self._key is None:
            return
        vector = self._vector if self._may_keep(reply) else None
        if vector is None:
            if self._entry is not None and self._is_regeneration:
                with self._threads.write_unless_erased(view.scope, view.thread) as transaction:
                    answers.delete_answer(transaction, transaction.open(view.scope.space).id, self._key)
            return

        shown_ids = [item.id for item in self._prompt.shown if item.space_id != EXTERNAL]
        opener = self._user_messages[0]
        versions = annotation_of(opener).get("versions", {}) if asked_at(opener) else space_versions(view)
        thread_ids = [view.scope.thread_id] if view.scope.thread_id else []
        entry = CachedAnswer(text_of(reply.content), citations, shown_ids, versions, thread_ids).to_json()
        memories_expire_at = min(view.block_of(message).expires_at for message in self._user_messages)
        expires_at = int(min(clock.now() + clock.span(self._ttl), memories_expire_at))
        with self._threads.write_unless_erased(view.scope, view.thread) as transaction:
            space = transaction.open(view.scope.space)
            before = {(each.id, each.retracted) for each in view.spaces}
            after = {(each.id, each.retracted) for each in transaction.spaces(view.reach.spaces)}
            if before <= after:  # Nothing was forgotten or erased while the model wrote.
                answers.save_answer(transaction, space.id, self._key, entry, pack_vector(vector), expires_at)

    def _record_served(self, cached: CachedAnswer) -> None:
        view = self._view
        if view.scope.thread_id is None or self._key is None:
            return
        thread_ids = [*cached.thread_ids, view.scope.thread_id]
        served = cached._replace(thread_ids=thread_ids[-_MAX_THREAD_IDS:])
        with self._threads.write_unless_erased(view.scope, view.thread) as transaction:
            space = transaction.open(view.scope.space)
            answers.amend_answer(transaction, space.id, self._key, cached.to_json(), served.to_json())

    @cached_property
    def _opens_thread(self) -> bool:
        """Whether the model sees only the system prompt and the question."""
        return len(self._prompt.messages) == 2 and not self._prompt.tokens["summary"]

    @cached_property
    def _user_messages(self) -> list[BaseMessage]:
        """The user's messages, from the one that opens the thread to the question."""
        view = self._view
        if self._opens_thread and view.question is not None:
            return [view.question]
        first = view.index_of(view.state.first_message_id) or 0
        return [message for message in view.messages[first:] if role_of(message) == "user"]

    @cached_property
    def _wording(self) -> tuple[str, ...]:
        return normalize_question(self._question) if len(self._question) <= _MAX_QUESTION_LENGTH else ()

    def _is_same_question(self, text: str) -> bool:
        return len(text) <= _MAX_QUESTION_LENGTH and normalize_question(text) == self._wording

    @cached_property
    def _key(self) -> str | None:
        """A hash of all that must be equal for an answer to be served again.

        It is `None` unless this is the first call for a question that opens its thread, or repeats the one that did.
        """
        view, question = self._view, self._view.question
        if question is None or is_ours(question) or role_of(self._prompt.messages[-1]) != "user":
            return None
        if not self._wording or not self._user_messages:
            return None
        opener = self._user_messages[0]
        if not self._is_same_question(text_of(opener.content)) or not self._is_plain_text(question.content):
            return None
        references = annotation_of(opener).get("memories") or ()
        external_texts = [item.get("text") for item in references if isinstance(item, dict)]
        caller = (sorted(view.reach.spaces), view.scope.agent_id, question.name)
        system_prompt = self._prompt.messages[0].content
        return stable_id(_RULES_VERSION, caller, self._model_setup, system_prompt, self._wording, external_texts)

    @cached_property
    def _entry(self) -> tuple[CachedAnswer, bytes] | None:
        """The unexpired answer under this call's key, with the packed vector of its question."""
        view = self._view
        if self._key is None or view.space is None:
            return None
        for entry, packed_vector in answers.find_answers(view.ledger, view.space.id, self._key):
            return CachedAnswer(*orjson.loads(entry)), packed_vector
        return None

    @cached_property
    def _is_regeneration(self) -> bool:
        """Whether this thread has had an answer before. After a replay or a fork, its transcript does not show that."""
        view, thread_id = self._view, self._view.scope.thread_id
        if not self._opens_thread:
            return True
        if thread_id is None or view.space is None:
            return False
        if self._entry is not None and thread_id in self._entry[0].thread_ids:
            return True
        return any(row.role == "assistant" for row in thread_rows(view.ledger, view.space.id, thread_id))

    @cached_property
    def _has_own_context(self) -> bool:
        """Whether the prompt holds anything of this thread's own but the question and earlier answers to it."""
        prompt = self._prompt
        outside_thread = self._view.scope.across_threads.visible_subscopes
        if prompt.tokens["plan"] or prompt.tokens["summary"]:
            return True
        if any(item.subscope not in outside_thread for item in prompt.shown):
            return True
        if any(role_of(message) == "tool" for message in prompt.messages):
            return True
        opening_role = role_of(prompt.messages[1])
        return opening_role != "user" or not all(
            self._is_plain_text(message.content) and self._is_same_question(text_of(message.content))
            for message in self._user_messages
        )

    def _may_keep(self, reply: AIMessage) -> bool:
        used_tools = reply.tool_calls or reply.response_metadata.get("grounding_metadata")
        if used_tools or finish_reason(reply) not in _COMPLETE_REPLY:
            return False
        if self._has_own_context or not self._is_plain_text(reply.content):
            return False
        # Our date line is left out, and so is the system prompt, where an application puts its own live values.
        view = self._view
        given = [f"{view.block_of(message).text}\n{text_of(message.content)}" for message in self._user_messages]
        return self._timeless.passes(
            self._question, text_of(reply.content), "\n".join(given), clock.to_date(view.today)
        )

    @cached_property
    def _vector(self) -> Vectors | None:
        return self._vectorizer.try_query(self._question)

    def _is_plain_text(self, content: str | list[Any]) -> bool:
        """Whether content is plain text that holds no secret."""
        parts = () if isinstance(content, str) else content
        if any(isinstance(part, dict) and part.get("type") not in _TEXT_PARTS for part in parts):
            return False
        text = text_of(content)
        return mask_secrets(self._mask(text)) == text

    def _still_holds(self, cached: CachedAnswer) -> bool:
        """Whether nothing that the answer rests on, or would rest on now, has changed."""
        view = self._view
        if not cached.versions.keys() <= {space.path for space in view.spaces}:
            return False
        new_rows: list[Row] = []
        for space in view.spaces:
            space_id, version, newest_pk = cached.versions.get(space.path, (space.id, 0, 0))
            if space.id != space_id or space.retracted > version:
                return False
            # A row also counts as changed when it is only embedded or read by the extractor, so each is looked at.
            changed = answers.rows_changed_since(view.ledger, space.id, version, _MAX_CHANGES)
            ended_ids = {row.id for row in changed if row.state != "current" or row.valid_to is not None}
            if len(changed) == _MAX_CHANGES or not ended_ids.isdisjoint(cached.shown_ids):
                return False
            visible = (row for row in changed if row.kind and row.subscope in view.scope.visible_subscopes)
            new_rows += [row for row in visible if row.pk > newest_pk]
        return not self._any_bears_on_question(new_rows, cached)

    def _any_bears_on_question(self, new_rows: Sequence[Row], cached: CachedAnswer) -> bool:
        """Earlier askings of this very question are stored too. They, their answers and summaries do not count."""
        question_words = keywords(self._question)
        recalled_ids = {item.id for item in self._prompt.shown}
        askings = {row.pk for row in new_rows if row.role == "user" and self._is_same_question(row.text)}
        threads_that_asked = {(row.space_id, row.thread_id) for row in new_rows if row.pk in askings and row.seq == 1}
        if own_space := self._view.space:
            threads_that_asked |= {(own_space.id, thread_id) for thread_id in cached.thread_ids}
        threads_that_moved_on = set()
        for row in sorted(new_rows, key=lambda row: row.pk):
            thread = (row.space_id, row.thread_id)
            if thread in threads_that_asked:
                is_answer = row.role == "assistant" and thread not in threads_that_moved_on
                if row.form == "summary" or row.pk in askings or is_answer:
                    continue
                if row.role == "user" and may_be_objection(row.text):
                    return True
                if row.role:
                    threads_that_moved_on.add(thread)
            if row.id in recalled_ids or not question_words.isdisjoint(keywords(row.text)):
                return True
        return False
