"""The `extract` job: one model call for a batch of one thread's messages."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from langchain_core.language_models import BaseChatModel

from langgraph_memory.errors import ModelError
from langgraph_memory.extraction.batch import Batch, gather, is_only_small_talk
from langgraph_memory.extraction.pieces import PIECE_TOKENS, place_in
from langgraph_memory.extraction.profile import TypedProfile
from langgraph_memory.extraction.prompt import clipped, instructions, request
from langgraph_memory.extraction.reconcile import Reconciler
from langgraph_memory.extraction.reply import Reply, read_reply, reply_schema
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.models.chat import complete_json
from langgraph_memory.models.structured import JsonSchema
from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.settings import Settings
from langgraph_memory.storage.extraction import count_waiting, next_pending, still_pending
from langgraph_memory.storage.jobs import Job
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import QUEUED, SET_ASIDE, WAITING, Row
from langgraph_memory.storage.usage import add_usage
from langgraph_memory.storage.worker import isolate
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.writing.writer import Writer

Turn = list[Row]
"""A user's message and the replies to it."""

_BACKLOG_KEY = "backlog"
"""The key of the job that works through messages which were stored with no model."""
_BATCH_MESSAGES = 20
_BATCH_TOKENS = 3000
_ATTEMPTS = 3
"""How often the model is asked about one batch when what it was shown keeps changing during the call."""


def queue_backlog(ledger: Ledger, scope: Scope | None) -> int:
    """Queue the messages that were stored with no model, and return how many there are."""
    waiting = count_waiting(ledger, scope)
    with ledger.write() as transaction:
        for space_id in waiting:
            transaction.enqueue("extract", space_id, _BACKLOG_KEY, at_once=True)
    return sum(waiting.values())


def _first_turns(messages: Sequence[Row]) -> list[Turn]:
    """As many whole turns from the start as make one batch."""
    turns: list[Turn] = []
    tokens = 0
    for count, message in enumerate(messages):
        if message.role == "user" or not turns:
            if tokens >= _BATCH_TOKENS or count >= _BATCH_MESSAGES:
                break
            turns.append([])
        turns[-1].append(message)
        unread = message.text[place_in(message) :] if message.role == "user" else clipped(message.text, message.role)
        size = count_tokens(unread)
        tokens += _BATCH_TOKENS if size > PIECE_TOKENS else size  # A message that is read in pieces ends its batch.
    return turns


class ExtractionJob:
    """Sends pending messages to the extractor a batch at a time, and has its reply applied."""

    def __init__(
        self,
        settings: Settings,
        get_model: Callable[[], BaseChatModel],
        *,
        ledger: Ledger,
        retriever: Retriever,
        writer: Writer,
        mask: Callable[[str], str],
        profile: TypedProfile | None,
        zones: UserZones,
    ) -> None:
        self._settings = settings
        self._get_model = get_model
        self._ledger = ledger
        self._retriever = retriever
        self._writer = writer
        self._mask = mask
        self._profile = profile
        self._zones = zones
        self._next_backlog_call = 0.0

    def run(self, job: Job) -> bool:
        """A job's key is empty for new messages, "backlog", or the primary keys of a turn that was set aside."""
        status = {"": QUEUED, _BACKLOG_KEY: WAITING}.get(job.key, SET_ASIDE)
        pks = [int(pk) for pk in job.key.split(",")] if status == SET_ASIDE else []
        turns = _first_turns(next_pending(self._ledger, job.space_id, status, 2 * _BATCH_MESSAGES, pks))
        if not turns:
            return False
        if status == SET_ASIDE:
            self._extract(turns)
        else:
            isolate(turns, self._extract, self._set_aside)
        return bool(next_pending(self._ledger, job.space_id, status, 1, pks))

    def _extract(self, turns: Sequence[Turn]) -> None:
        space_id = turns[0][0].space_id
        pks = [message.pk for turn in turns for message in turn]
        for _ in range(_ATTEMPTS):
            messages = still_pending(self._ledger, space_id, pks)
            if not messages:
                return
            if is_only_small_talk(self._ledger, messages):
                self._mark_read(space_id, messages)
                return
            if messages[0].pending == WAITING:
                self._wait_for_backlog_rate()
            field_notes = self._profile.notes(self._ledger, messages[0].scope) if self._profile else []
            batch = gather(self._ledger, self._retriever, messages, field_notes, self._mask)
            if Reconciler(self._ledger, self._writer, self._mask, batch, self._ask(batch), self._profile).commit():
                return
        raise ModelError("The user's memories kept changing while the extractor was reading them.")

    def _ask(self, batch: Batch) -> Reply:
        text = complete_json(
            self._get_model(),
            self._instructions,
            request(batch, self._mask, self._zones.read(Reach(batch.last.scope)), self._profile),
            self._reply_schema,
            timeout=self._settings.model_timeout,
            about=batch.last.scope_with_thread,
            on_usage=partial(add_usage, self._ledger, batch.last.space_id),
        )
        return read_reply(text)

    @cached_property
    def _instructions(self) -> str:
        return instructions(self._settings.extraction_instructions, self._profile)

    @cached_property
    def _reply_schema(self) -> JsonSchema:
        return reply_schema(self._profile.value_schema() if self._profile else None)

    def _wait_for_backlog_rate(self) -> None:
        time.sleep(max(0.0, self._next_backlog_call - time.monotonic()))
        self._next_backlog_call = time.monotonic() + 60 / self._settings.backlog_per_minute

    def _mark_read(self, space_id: int, messages: Sequence[Row]) -> None:
        with self._ledger.write() as transaction:
            if transaction.reopen(space_id):
                transaction.amend(space_id, [message.pk for message in messages], pending=None)

    def _set_aside(self, turn: Turn, error: Exception) -> None:
        """Give a turn on which the model fails a job of its own, so that it holds up no other."""
        space_id, pks = turn[0].space_id, [message.pk for message in turn]
        with self._ledger.write() as transaction:
            if transaction.reopen(space_id):
                transaction.amend(space_id, pks, pending=SET_ASIDE)
                transaction.enqueue("extract", space_id, ",".join(map(str, pks)), failed=error)
