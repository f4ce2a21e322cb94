"""Applies the extractor's reply to the ledger. Each operation is checked first, and dropped if it does not hold up."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import orjson

from langgraph_memory.extraction.batch import MAX_FACT_LENGTH, Batch
from langgraph_memory.extraction.facts import FactWriter, Statement, as_sources, is_newer, newest, said_at
from langgraph_memory.extraction.field_notes import field_of, position_of, value_of
from langgraph_memory.extraction.pieces import metadata_with_place, place_in
from langgraph_memory.extraction.profile import TypedProfile
from langgraph_memory.extraction.profile_writer import NewValue, ProfileWriter
from langgraph_memory.extraction.reply import FieldChange, Op, Reply
from langgraph_memory.forgetting.requests import carry_out, was_carried_out
from langgraph_memory.language.terms import count_tokens, keywords
from langgraph_memory.models.messages import text_of
from langgraph_memory.records import DATES, EXTRACTION, EXTRACTOR, FACTS, TRIPLE
from langgraph_memory.storage.ledger import Ledger, Transaction
from langgraph_memory.storage.rows import Row, summary_id
from langgraph_memory.writing.writer import Writer, mark_outdated, new_row

logger = logging.getLogger(__name__)

_MAX_SUMMARY_LENGTH = 1500
_MAX_FACTS_IN_SUMMARY = 200


class Reconciler:
    """Applies one reply of the extractor to the batch that it was given."""

    def __init__(
        self,
        ledger: Ledger,
        writer: Writer,
        mask: Callable[[str], str],
        batch: Batch,
        reply: Reply,
        profile: TypedProfile | None,
    ) -> None:
        self._ledger = ledger
        self._writer = writer
        self._mask = mask
        self._batch = batch
        self._reply = reply
        self._profile = profile
        self._space_id = batch.last.space_id
        self._shown = batch.facts | batch.messages
        self._written: dict[str, Row] = {}
        """The facts that this reply has added, changed or confirmed so far, by id."""

    def commit(self) -> bool:
        """Apply the reply in one transaction. If what the model saw has changed, apply nothing and return `False`."""
        ops = self._usable_ops()
        to_forget = [op for op in ops if op.op == "forget"]
        to_fields = [op for op in ops if op.op == "update" and self._shown[str(op.id)] in self._batch.field_notes]
        self._writer.complete([], embed=False)  # This chooses the embedder before the transaction opens.
        with self._ledger.write(EXTRACTOR) as transaction:
            if not self._is_unchanged(transaction):
                return False
            self._mark_read(transaction)
            facts = FactWriter(transaction, self._writer, self._space_id)
            for op in ops:
                if op not in (*to_forget, *to_fields) and (fact := self._apply(transaction, facts, op)):
                    self._written[fact.id] = fact
            if self._profile:
                notes = ProfileWriter(transaction, facts, self._profile).apply(self._new_values(to_fields))
                self._written.update((note.id, note) for note in notes)
            if summary := self._summary():
                facts.save(summary)
            self._forget(transaction, to_forget)
        return True

    def _usable_ops(self) -> list[Op]:
        """The operations that name only ids which the model was shown, and that rest on the user's own words."""
        known = [op for op in self._reply.ops if op.op == "add" or op.id in self._shown]
        invented = [str(op.id)[:40] for op in self._reply.ops if op not in known and op.op != "noop"]
        if invented:
            logger.warning("The extractor named ids that it was not shown, which were ignored: %s", invented)
        return [op for op in known if self._sources(op)]

    def _is_unchanged(self, transaction: Transaction) -> bool:
        if not transaction.reopen(self._space_id):
            return False
        seen = [*self._shown.values(), *self._batch.earlier]
        if self._batch.summary:
            seen.append(self._batch.summary)
        latest = transaction.latest(self._space_id, {row.id for row in seen})

        def status(row: Row | None) -> object:
            return row and (row.pk, row.state, row.end_cause, row.pending, place_in(row))

        return all(status(latest.get(row.id)) == status(row) for row in seen)

    def _mark_read(self, transaction: Transaction) -> None:
        transaction.amend(self._space_id, [row.pk for row in self._batch.finished], pending=None)
        for id_, piece in self._batch.pieces.items():
            is_long = piece.already_read or piece.next_start is not None
            # The row is read again, because a request to forget may have added to its metadata during the call.
            if is_long and (message := transaction.current(self._space_id, self._batch.messages[id_].id)):
                transaction.amend(self._space_id, [message.pk], metadata=metadata_with_place(message, piece.next_start))

    def _sources(self, change: Op | FieldChange) -> list[Row]:
        """The user's messages that a change rests on, in order. One that cites only the assistant has none."""
        messages = self._batch.messages
        cited = [message for id_, message in messages.items() if id_ in (change.sources or ())]
        return [message for message in cited or messages.values() if message.role == "user"]

    def _new_values(self, updates: Sequence[Op]) -> list[NewValue]:
        """The reply's values for the profile. An update of a field's note is one too, and gets the same checks."""
        new_values = []
        for op in updates:
            note = self._shown[str(op.id)]
            field, value = str(field_of(note)), value_of(note._replace(text=self._text(op)))
            if position_of(note) is not None:
                items = [each for each in self._batch.field_notes if field_of(each) == field]
                value = [value if each == note else value_of(each) for each in items]
            if not any(change.field == field for change in self._reply.profile):
                new_values.append(NewValue(field, value, self._sources(op)))
        new_values += [NewValue(change.field, change.value, self._sources(change)) for change in self._reply.profile]
        return [new for new in new_values if new.sources]

    def _forget(self, transaction: Transaction, ops: Sequence[Op]) -> None:
        """Carry out requests that were not settled in a turn, such as those in a conversation from `add_messages`."""
        targets, requests = [], []
        for op in ops:
            target, sources = self._shown[str(op.id)], [row for row in self._sources(op) if not was_carried_out(row)]
            # A request in an old conversation does not reach what was learned after it.
            if sources and not is_newer(transaction, target, said_at(sources)):
                targets.append(target)
                requests += sources
        if targets:
            carry_out(transaction, requests, targets)

    def _apply(self, transaction: Transaction, facts: FactWriter, op: Op) -> Row | None:
        """Apply one operation, and return the fact that it added, changed or confirmed."""
        target = None if op.op == "add" else self._target(transaction, op)
        if target is None:
            return facts.add(self._statement(op, {})) if op.op in ("add", "update") else None
        if op.op == "noop":
            return facts.confirm(target, self._sources(op))
        if op.op == "delete":
            facts.end(target, self._sources(op))
            return None
        # The old dates and the old triple were about the old text.
        outdated_keys = (DATES, *TRIPLE) if target.form == "relation" else (DATES,)
        kept = {key: value for key, value in orjson.loads(target.metadata).items() if key not in outdated_keys}
        return facts.update(target, self._statement(op, kept))

    def _target(self, transaction: Transaction, op: Op) -> Row | None:
        """The current fact that an operation names, or `None` if there is none or the same message replaced it.

        The id of a message stands for the fact that this reply has drawn from that message.
        """
        named, sources = self._shown[str(op.id)], self._sources(op)
        if named.form not in FACTS:
            drawn = [fact for fact in self._written.values() if named.id in fact.source_ids]
            if not drawn:
                if op.op != "noop":
                    mark_outdated(transaction, [named], said_at(sources))
                return None
            words = keywords(op.text or "")
            named = max(drawn, key=lambda fact: len(keywords(fact.text) & words))
        current = transaction.current(self._space_id, named.id)
        if current is None or current.pk == named.pk:
            return current
        # A second update by the same message splits a fact in two. One by a later message changes it once more.
        return None if sources[-1].id in current.source_ids else current

    def _text(self, op: Op) -> str:
        return self._mask(text_of(op.text)).strip()[:MAX_FACT_LENGTH]

    def _statement(self, op: Op, metadata: dict[str, Any]) -> Statement:
        if op.core is not None:
            metadata = metadata | {"core": op.core}
        if op.dates:
            metadata = metadata | {DATES: op.dates}
        if op.triple and len(op.triple) == len(TRIPLE) and all(op.triple):
            metadata = metadata | dict(zip(TRIPLE, map(self._mask, op.triple), strict=True))
            return Statement(self._text(op), metadata, self._sources(op), op.kind or "semantic", "relation")
        return Statement(self._text(op), metadata, self._sources(op), op.kind or "factual")

    def _summary(self) -> Row | None:
        batch, last = self._batch, self._batch.last
        text = self._mask(text_of(self._reply.summary)).strip()[:_MAX_SUMMARY_LENGTH]
        if not text:
            return None
        old = orjson.loads(batch.summary.metadata) if batch.summary else {}
        dated_by = newest([last, batch.summary]) if batch.summary else last
        return new_row(
            last.scope,
            text,
            kind="episodic",
            key=summary_id(last.thread_id, last.subscope),
            metadata={
                "facts": list(dict.fromkeys([*old.get("facts", ()), *self._written]))[-_MAX_FACTS_IN_SUMMARY:],
                "token_count": old.get("token_count", 0) + sum(count_tokens(row.text) for row in batch.finished),
            },
            at=dated_by.valid_from,
            utc_offset=dated_by.utc_offset,
            form="summary",
            thread_id=last.thread_id,
            sources=as_sources(message.id for message in batch.messages.values()),
            cause=EXTRACTION,
        )
