"""Applies the extractor's reply to the ledger, as far as it holds up."""

import logging
from collections.abc import Sequence
from typing import Any

import orjson
from sqlalchemy import func

from langgraph_memory.consolidation.batch import FACTS, LONGEST_FACT, Batch
from langgraph_memory.consolidation.prompt import Op, Reply
from langgraph_memory.consolidation.requests import HELD
from langgraph_memory.engine import Engine
from langgraph_memory.messages import text_of
from langgraph_memory.retrieval.passages import draft
from langgraph_memory.retrieval.tokens import count_tokens
from langgraph_memory.storage.ledger import Transaction
from langgraph_memory.storage.rows import Row
from langgraph_memory.storage.schema import records
from langgraph_memory.writing.forgetting import find_repeats, forget, restore
from langgraph_memory.writing.ids import summary_id
from langgraph_memory.writing.writer import mark_outdated, new_row, revised

logger = logging.getLogger(__name__)

CAUSE = "extraction"
_LONGEST_SUMMARY = 1500
_FACTS_LISTED = 200


def _ids(rows: Sequence[Row], *more: str) -> str:
    return orjson.dumps(list(dict.fromkeys([*more, *(row.id for row in rows)]))).decode()


class Reconciler:
    def __init__(self, engine: Engine, batch: Batch, reply: Reply) -> None:
        self._engine, self._batch, self._reply = engine, batch, reply
        self._space_id = batch.space.id
        self._shown = batch.memories | batch.turns

    def commit(self) -> None:
        """Apply the reply in one transaction, unless what the model saw has changed: then the turns stay queued."""
        ops = [op for op in self._reply.ops if op.op == "add" or op.id in self._shown]
        if unknown := [str(op.id)[:40] for op in self._reply.ops if op not in ops and op.op != "noop"]:
            logger.warning("The extractor named ids that it was not shown, which were ignored: %s", unknown)
        ops = [op for op in ops if self._sources(op)]
        doomed = [self._shown[str(op.id)] for op in ops if op.op == "forget"]
        repeats = find_repeats(self._engine.retriever, doomed)
        self._engine.vectorizer.ready()
        with self._engine.ledger.write("extractor") as transaction:
            if not self._unchanged(transaction):
                return
            turns = list(self._batch.turns.values())
            for turn in turns:
                if turn.end_cause == f"{HELD}{turn.id}":
                    restore(transaction, turn.end_cause, self._space_id)
            transaction.amend(self._space_id, [turn.pk for turn in turns], pending=None)
            kept = [row for op in ops if op.op != "forget" and (row := self._apply(transaction, op))]
            self._summarise(transaction, kept)
            if doomed:
                asked = [turn for op in ops if op.op == "forget" for turn in self._sources(op)]
                forget(transaction, self._space_id, [row.id for row in doomed], "asked in chat", [*repeats, *asked])

    def _unchanged(self, transaction: Transaction) -> bool:
        if not transaction.reopen(self._space_id):
            return False
        seen = [*self._shown.values(), *self._batch.earlier, *filter(None, [self._batch.summary])]
        now = transaction.latest(self._space_id, {row.id for row in seen})
        return all(
            (new := now.get(row.id))
            and (new.pk, new.state, new.end_cause, new.pending) == (row.pk, row.state, row.end_cause, row.pending)
            for row in seen
        )

    def _sources(self, op: Op) -> list[Row]:
        """The user's messages that an op rests on. One that rests on the assistant's words alone has none."""
        turns = self._batch.turns
        cited = [turns[id_] for id_ in op.sources or () if id_ in turns]
        return [turn for turn in cited or turns.values() if turn.role == "user"]

    def _apply(self, transaction: Transaction, op: Op) -> Row | None:
        sources = self._sources(op)
        if any(
            row.state != "current" for row in transaction.latest(self._space_id, {row.id for row in sources}).values()
        ):
            return None  # a later request holds its message back
        at = max(turn.valid_from for turn in sources)
        if op.op == "add":
            return self._add(transaction, op, sources, at)
        shown = self._shown[str(op.id)]
        target = transaction.latest(self._space_id, [shown.id])[shown.id]
        if target.form not in FACTS:
            return None
        if target.pk != shown.pk or target.state != "current":  # an earlier op of this reply has dealt with it
            return self._add(transaction, op, sources, at) if op.op == "update" else None
        if op.op == "noop" or (op.op == "update" and self._text(op) == target.text):
            return self._confirm(transaction, target, sources)
        if op.op == "delete":
            if at >= target.valid_from:
                self._engine.writer.end(transaction, target, at, CAUSE)
            return None
        if at < target.valid_from:
            self._add_past(transaction, op, sources, at, target)
            return None
        metadata = orjson.loads(target.metadata)
        for part in ("subject", "relation", "object") if target.form == "relation" else ():
            metadata.pop(part, None)
        form, metadata = self._details(op, metadata)
        changes = {
            "form": form,
            "metadata": orjson.dumps(metadata).decode(),
            "sources": _ids(sources),
            "thread_id": sources[-1].thread_id,
        }
        return self._save(transaction, revised(target, self._text(op), cause=CAUSE, at=at, **changes))

    def _text(self, op: Op) -> str:
        return self._engine.mask(text_of(op.text)).strip()[:LONGEST_FACT]

    def _details(self, op: Op, metadata: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        metadata = metadata if op.core is None else metadata | {"core": op.core}
        if op.triple and len(op.triple) == 3 and all(op.triple):
            return "relation", metadata | dict(
                zip(("subject", "relation", "object"), map(self._engine.mask, op.triple), strict=True)
            )
        return "note", metadata

    def _new(self, op: Op, sources: Sequence[Row], at: int, **fields: Any) -> Row:
        form, metadata = self._details(op, {})
        kind = op.kind or ("semantic" if form == "relation" else "factual")
        fields |= {"form": form, "sources": _ids(sources), "thread_id": sources[-1].thread_id, "cause": CAUSE}
        return new_row(sources[-1].scope, self._text(op), kind=kind, metadata=metadata, at=at, **fields)

    def _add(self, transaction: Transaction, op: Op, sources: Sequence[Row], at: int) -> Row | None:
        bare = self._text(op).rstrip(".。")
        same = func.lower(records.c.text).in_([func.lower(bare + stop) for stop in ("", ".", "。")])
        own = (
            records.c.space_id == self._space_id,
            records.c.form.in_(FACTS),
            records.c.layer.in_(sources[-1].scope.layers),
        )
        for twin in transaction.rows(*own, records.c.kind.is_not(None), same, order=()):
            if twin.live(transaction.now):
                return self._confirm(transaction, twin, sources)
            if at <= (twin.ended_at or twin.valid_to or 0):  # said before it was forgotten or superseded
                return None
        return self._save(transaction, self._new(op, sources, at))

    def _confirm(self, transaction: Transaction, fact: Row, sources: Sequence[Row]) -> Row:
        """Link a fact to one more message that says it, so that forgetting the fact reaches that message too."""
        transaction.amend(self._space_id, [fact.pk], sources=_ids(sources, *fact.source_ids))
        return fact

    def _add_past(self, transaction: Transaction, op: Op, sources: Sequence[Row], at: int, newer: Row) -> None:
        """An older conversation tells what was true before, and overrides nothing."""
        until = min(row.valid_from for row in transaction.revisions(self._space_id, [newer.id]) if row.valid_from > at)
        past = self._save(transaction, self._new(op, sources, at, state="superseded", valid_to=until))
        mark_outdated(transaction, self._space_id, [(past, until)])

    def _summarise(self, transaction: Transaction, facts: Sequence[Row]) -> None:
        batch, text = self._batch, self._engine.mask(text_of(self._reply.summary)).strip()[:_LONGEST_SUMMARY]
        turns = list(transaction.latest(self._space_id, {turn.id for turn in batch.turns.values()}).values())
        if not text or any(turn.state != "current" for turn in turns):
            return
        old = orjson.loads(batch.summary.metadata) if batch.summary else {}
        metadata = {
            "facts": orjson.loads(_ids(facts, *old.get("facts", ())))[-_FACTS_LISTED:],
            "token_count": old.get("token_count", 0) + sum(count_tokens(turn.text) for turn in turns),
        }
        last = batch.last
        at = max(last.valid_from, batch.summary.valid_from if batch.summary else last.valid_from)
        fields = {"form": "summary", "thread_id": last.thread_id, "sources": _ids(turns), "cause": CAUSE}
        key = summary_id(last.thread_id, last.layer)
        self._save(transaction, new_row(last.scope, text, kind="episodic", key=key, metadata=metadata, at=at, **fields))

    def _save(self, transaction: Transaction, row: Row) -> Row:
        return self._engine.writer.save(transaction, [draft(row)])[0]
