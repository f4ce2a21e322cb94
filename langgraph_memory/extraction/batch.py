"""Gathers what the extractor is shown with one batch of messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langgraph_memory.extraction.pieces import Piece, next_piece, place_in
from langgraph_memory.language.patterns import is_small_talk
from langgraph_memory.records import FACTS
from langgraph_memory.scopes import Reach
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.storage.extraction import live_facts
from langgraph_memory.storage.ledger import Reader
from langgraph_memory.storage.links import messages_preceding
from langgraph_memory.storage.rows import Row, summary_id
from langgraph_memory.support import clock
from langgraph_memory.support.limits import QUERY_LENGTH

MAX_FACT_LENGTH = 500
"""A longer note is a document, which the extractor may not rewrite."""
_RELATED_FACTS = 24
_PROFILE_FACTS = 8
_MIN_FACTS_PER_MESSAGE = 3
_EARLIER_MESSAGES = 1
"""The summary tells of the thread so far, so only the message that the user may be answering is needed whole."""
_ROWS_BEFORE_SMALL_TALK = 2
EARLIER_MESSAGES_WITHOUT_SUMMARY = 12


@dataclass(frozen=True)
class Batch:
    """The extractor's input. The new messages and the known facts are keyed by the short ids that the model sees."""

    messages: dict[str, Row]
    pieces: dict[str, Piece]
    """What is read of each of the user's messages, masked. Only the batch's last message can have more to come."""
    facts: dict[str, Row]
    field_notes: list[Row]
    """Those of the facts that hold the typed profile."""
    earlier: list[Row]
    summary: Row | None

    @property
    def last(self) -> Row:
        return next(reversed(self.messages.values()))

    @property
    def finished(self) -> list[Row]:
        """The messages that this batch reads to their end."""
        unfinished = {id_ for id_, piece in self.pieces.items() if piece.next_start is not None}
        return [row for id_, row in self.messages.items() if id_ not in unfinished]


def is_only_small_talk(ledger: Reader, messages: Sequence[Row]) -> bool:
    """Whether the user only greets, thanks or agrees, so that a model call would find nothing."""
    earlier = _earlier_messages(ledger, messages[0], _ROWS_BEFORE_SMALL_TALK)
    previous = earlier[-1] if earlier else None
    for message in messages:
        in_reply_to = previous.text if previous and previous.role == "assistant" else ""
        if message.role == "user" and not is_small_talk(message.text, in_reply_to=in_reply_to):
            return False
        previous = message
    return True


def gather(
    ledger: Reader, retriever: Retriever, messages: Sequence[Row], field_notes: list[Row], mask: Callable[[str], str]
) -> Batch:
    """The batch of these messages. It ends early at one that needs further calls, so that all is read in order."""
    by_id: dict[str, Row] = {}
    pieces: dict[str, Piece] = {}
    for number, message in enumerate(messages, 1):
        id_ = f"t{number}"
        by_id[id_] = message
        if message.role == "user":
            # The whole text is masked before it is cut, since half a secret may not be recognised.
            pieces[id_] = next_piece(mask(message.text), place_in(message))
            if pieces[id_].next_start is not None:
                break

    first = messages[0]
    summary = ledger.current(first.space_id, summary_id(first.thread_id, first.subscope))
    if summary and summary.expired(clock.now()):
        summary = None
    related = _related_facts(ledger, retriever, first, [piece.text for piece in pieces.values()], len(field_notes))
    facts = {row.pk: row for row in (*related, *field_notes)}
    return Batch(
        messages=by_id,
        pieces=pieces,
        facts={f"m{number}": facts[pk] for number, pk in enumerate(sorted(facts), 1)},
        field_notes=field_notes,
        earlier=_earlier_messages(ledger, first, _EARLIER_MESSAGES if summary else EARLIER_MESSAGES_WITHOUT_SUMMARY),
        summary=summary,
    )


def _earlier_messages(ledger: Reader, first: Row, count: int) -> list[Row]:
    """The messages before a batch. Those that still wait for `consolidate()` must not reach the model this way."""
    now = clock.now()
    return [
        row
        for row in messages_preceding(ledger, first, count)
        if row.live(now) and row.subscope == first.subscope and row.pending is None and row.role != "tool"
    ]


def _related_facts(ledger: Reader, retriever: Retriever, first: Row, said: Sequence[str], fields: int) -> list[Row]:
    """The user's own facts that the texts may bear on. A team's or a tenant's are never among them.

    The typed profile has so many `fields`. Its notes are always shown, and so take no other fact's place.
    """
    space_id, reach = first.space_id, Reach(first.scope)

    def is_own_fact(row: Row) -> bool:
        return row.space_id == space_id and row.form in FACTS and len(row.text) <= MAX_FACT_LENGTH

    facts = live_facts(ledger, space_id, reach.scope, _RELATED_FACTS + fields + 1)
    if len(facts) > _RELATED_FACTS + fields:  # There are too many to show all.
        queries = [text[start : start + QUERY_LENGTH] for text in said for start in range(0, len(text), QUERY_LENGTH)]
        per_query = max(_MIN_FACTS_PER_MESSAGE, (_RELATED_FACTS - _PROFILE_FACTS) // max(1, len(queries)))
        facts = retriever.profile(reach, _PROFILE_FACTS + fields)
        for query in queries:
            facts += [hit.row for hit in retriever.search(reach, query, limit=per_query, where=is_own_fact).hits]
    return list(filter(is_own_fact, facts))
