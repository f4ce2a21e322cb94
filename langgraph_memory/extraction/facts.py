"""Adds, revises, confirms and ends facts for the extractor, in the order in which things were said."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson

from langgraph_memory.forgetting.echoes import Echoes
from langgraph_memory.records import DATES, EXTRACTION, LEFT_BRANCH, Form
from langgraph_memory.scopes import Kind
from langgraph_memory.storage.extraction import PAST_VALUE_MARK, facts_with_text, timeline_of
from langgraph_memory.storage.ledger import Transaction
from langgraph_memory.storage.rows import Row
from langgraph_memory.writing.writer import Writer, mark_outdated, new_row, revised

_FULL_STOPS = ("", ".", "。")


class Statement(NamedTuple):
    """A fact that is about to be written."""

    text: str
    metadata: dict[str, Any]
    sources: Sequence[Row]
    """The user's messages that say it."""
    kind: Kind = "factual"
    form: Form = "note"


def as_sources(ids: Iterable[str]) -> str:
    return orjson.dumps(list(dict.fromkeys(ids))).decode()


def newest(sources: Sequence[Row]) -> Row:
    return max(sources, key=lambda message: message.valid_from)


def said_at(sources: Sequence[Row]) -> int:
    return newest(sources).valid_from


def is_newer(transaction: Transaction, target: Row, at: int) -> bool:
    """Whether a memory was said after a time. A fact has its date from a message, which may have been dated ahead."""
    if target.valid_from <= at:
        return False
    sources = transaction.latest(target.space_id, target.source_ids).values()
    dated_by = [message for message in sources if message.valid_from == target.valid_from]
    return not any(row.precedes(at, transaction.now) for row in (target, *dated_by))


def _has_other_dates(statement: Statement, fact: Row) -> bool:
    """The same words about other days tell of another event."""
    new, old = statement.metadata.get(DATES), orjson.loads(fact.metadata).get(DATES)
    return bool(new and old and new != old)


class FactWriter:
    """Writes to one space, which the transaction has opened."""

    def __init__(self, transaction: Transaction, writer: Writer, space_id: int) -> None:
        self._transaction = transaction
        self._writer = writer
        self._space_id = space_id

    def add(self, statement: Statement) -> Row | None:
        """Add a fact or, if it is known, confirm it. Returns `None` if it is out of date."""
        same = self.same_facts(statement)
        if live := next((fact for fact in same if fact.live(self._transaction.now)), None):
            return self.confirm(live, statement.sources)
        return self.add_unless_ended(statement, same)

    def add_unless_ended(self, statement: Statement, same: Sequence[Row], key: str | None = None) -> Row | None:
        """Add a fact, unless it was said before the `same` fact was forgotten or superseded, and so is no news."""
        for fact in same:
            is_withdrawn = fact.end_cause == LEFT_BRANCH or fact.valid_to == fact.valid_from
            if not is_withdrawn and said_at(statement.sources) <= (fact.ended_at or fact.valid_to or 0):
                return None
        return self.save(self._new_fact(statement, key=key))

    def confirm(self, fact: Row, sources: Sequence[Row]) -> Row:
        """Link a fact to more messages that say it, so that forgetting the fact reaches those too."""
        all_sources = as_sources([*fact.source_ids, *(message.id for message in sources)])
        self._transaction.amend(self._space_id, [fact.pk], sources=all_sources)
        return fact._replace(sources=all_sources)

    def update(self, fact: Row, statement: Statement) -> Row | None:
        """Give a fact its next revision. Returns `None` if the statement is older, and only adds to the history."""
        if statement.text == fact.text and not _has_other_dates(statement, fact):
            return self.confirm(fact, statement.sources)
        at = said_at(statement.sources)
        if is_newer(self._transaction, fact, at):
            self._add_past_value(statement, fact)
            return None
        # A model may cite the message with the old value too. Search must not be led there from the new one.
        sources = [message for message in statement.sources if message.id not in fact.source_ids] or statement.sources
        revision = revised(
            fact,
            statement.text,
            cause=EXTRACTION,
            at=at,
            utc_offset=newest(statement.sources).utc_offset,
            form=statement.form,
            metadata=orjson.dumps(statement.metadata).decode(),
            sources=as_sources(message.id for message in sources),
            thread_id=sources[-1].thread_id,
        )
        return self.save(revision)

    def end(self, fact: Row, sources: Sequence[Row]) -> None:
        """End a fact, unless it was learned after these messages."""
        if not is_newer(self._transaction, fact, said_at(sources)):
            self._writer.end(self._transaction, fact, said_at(sources), EXTRACTION)

    def save(self, row: Row) -> Row:
        return self._writer.save_rows(self._transaction, [row])[0]

    def same_facts(self, statement: Statement) -> list[Row]:
        """Every revision, in any state, of the facts that have the statement's text and no other dates."""
        bare_text = statement.text.rstrip("".join(_FULL_STOPS))
        spellings = [bare_text + stop for stop in _FULL_STOPS]
        facts = facts_with_text(self._transaction, self._space_id, statement.sources[-1].scope, spellings)
        return [fact for fact in facts if not _has_other_dates(statement, fact)]

    def _new_fact(self, statement: Statement, **columns: Any) -> Row:
        sources = statement.sources
        return new_row(
            sources[-1].scope,
            statement.text,
            kind=statement.kind,
            metadata=statement.metadata,
            at=said_at(sources),
            utc_offset=newest(sources).utc_offset,
            form=statement.form,
            sources=as_sources(message.id for message in sources),
            thread_id=sources[-1].thread_id,
            cause=EXTRACTION,
            **columns,
        )

    def _add_past_value(self, statement: Statement, newer: Row) -> None:
        """A conversation that is older than a fact tells what was true before it, and overrides nothing."""
        transaction, at = self._transaction, said_at(statement.sources)
        timeline = timeline_of(transaction, newer)
        until = min(row.valid_from for row in timeline if row.valid_from > at)
        true_at_that_time = [row.pk for row in timeline if row.valid_to and row.valid_from <= at < row.valid_to]
        transaction.amend(self._space_id, true_at_that_time, valid_to=at)
        key = f"{newer.id}{PAST_VALUE_MARK}{len(timeline)}"
        past = self.save(self._new_fact(statement, key=key, state="superseded", valid_to=until))
        mark_outdated(transaction, Echoes(transaction, self._space_id).of([past], still_true=newer.text), until)
