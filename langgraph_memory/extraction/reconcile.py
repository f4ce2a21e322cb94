"""Applies the extractor's reply to the ledger. Each operation is checked first, and dropped if it does not hold up."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import orjson

from langgraph_memory.extraction.batch import MAX_FACT_LENGTH, Batch
from langgraph_memory.extraction.prompt import Op, Reply
from langgraph_memory.forgetting.echoes import Echoes
from langgraph_memory.forgetting.requests import carry_out, was_carried_out
from langgraph_memory.language.terms import count_tokens, keywords
from langgraph_memory.models.messages import text_of
from langgraph_memory.records import FACTS, LEFT_BRANCH, Form
from langgraph_memory.storage.extraction import facts_with_text, timeline_of
from langgraph_memory.storage.ledger import Ledger, Transaction
from langgraph_memory.storage.rows import Row, summary_id
from langgraph_memory.writing.drafts import draft
from langgraph_memory.writing.writer import Writer, mark_outdated, new_row, revised

logger = logging.getLogger(__name__)

CAUSE = "extraction"
_MAX_SUMMARY_LENGTH = 1500
_MAX_FACTS_IN_SUMMARY = 200
_TRIPLE = ("subject", "relation", "object")
_FULL_STOPS = ("", ".", "。")


def _distinct(ids: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(ids))


def _as_sources(ids: Iterable[str]) -> str:
    return orjson.dumps(_distinct(ids)).decode()


def _newest(sources: Sequence[Row]) -> Row:
    return max(sources, key=lambda message: message.valid_from)


def _said_at(sources: Sequence[Row]) -> int:
    return _newest(sources).valid_from


def _is_newer(transaction: Transaction, target: Row, at: int) -> bool:
    """Whether a memory was said after a time. A fact has its date from a message, which may have been dated ahead."""
    if target.valid_from <= at:
        return False
    sources = transaction.latest(target.space_id, target.source_ids).values()
    dated_by = [message for message in sources if message.valid_from == target.valid_from]
    return not any(row.precedes(at, transaction.now) for row in (target, *dated_by))


class Reconciler:
    """Applies one reply of the extractor to the batch that it was given."""

    def __init__(self, ledger: Ledger, writer: Writer, mask: Callable[[str], str], batch: Batch, reply: Reply) -> None:
        self._ledger = ledger
        self._writer = writer
        self._mask = mask
        self._batch = batch
        self._reply = reply
        self._space_id = batch.last.space_id
        self._shown = batch.facts | batch.messages
        self._added: list[Row] = []

    def commit(self) -> bool:
        """Apply the reply in one transaction. If what the model saw has changed, apply nothing and return `False`."""
        ops = self._usable_ops()
        self._writer.complete([], embed=False)  # This chooses the embedder before the transaction opens.
        with self._ledger.write("extractor") as transaction:
            if not self._is_unchanged(transaction):
                return False
            transaction.amend(self._space_id, [row.pk for row in self._batch.messages.values()], pending=None)
            results = [self._apply(transaction, op) for op in ops if op.op != "forget"]
            self._save_summary(transaction, [fact for fact in results if fact])
            self._forget(transaction, [op for op in ops if op.op == "forget"])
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
            return row and (row.pk, row.state, row.end_cause, row.pending)

        return all(status(latest.get(row.id)) == status(row) for row in seen)

    def _sources(self, op: Op) -> list[Row]:
        """The user's messages that an operation rests on. One that cites only the assistant has none."""
        messages = self._batch.messages
        cited = [messages[id_] for id_ in op.sources or () if id_ in messages]
        return [message for message in cited or messages.values() if message.role == "user"]

    def _forget(self, transaction: Transaction, ops: Sequence[Op]) -> None:
        """Carry out requests that were not settled in a turn, such as those in a conversation from `add_messages`."""
        targets, requests = [], []
        for op in ops:
            target, sources = self._shown[str(op.id)], [row for row in self._sources(op) if not was_carried_out(row)]
            # A request in an old conversation does not reach what was learned after it.
            if sources and not _is_newer(transaction, target, _said_at(sources)):
                targets.append(target)
                requests += sources
        if targets:
            carry_out(transaction, requests, targets)

    def _apply(self, transaction: Transaction, op: Op) -> Row | None:
        """Apply one operation, and return the fact that it added, changed or confirmed."""
        if op.op == "add":
            return self._add(transaction, op)
        target = self._target(transaction, op)
        if target is None:
            return self._add(transaction, op) if op.op == "update" else None
        sources = self._sources(op)
        at = _said_at(sources)
        if op.op == "noop" or (op.op == "update" and self._text(op) == target.text):
            return self._confirm(transaction, target, sources)
        if op.op == "delete":
            if not _is_newer(transaction, target, at):
                self._writer.end(transaction, target, at, CAUSE)
            return None
        if _is_newer(transaction, target, at):
            self._add_past_value(transaction, op, target)
            return None

        old_metadata = orjson.loads(target.metadata)
        if target.form == "relation":
            old_metadata = {key: value for key, value in old_metadata.items() if key not in _TRIPLE}
        form, metadata = self._form_and_metadata(op, old_metadata)
        revision = revised(
            target,
            self._text(op),
            cause=CAUSE,
            at=at,
            utc_offset=_newest(sources).utc_offset,
            form=form,
            metadata=orjson.dumps(metadata).decode(),
            sources=_as_sources(message.id for message in sources),
            thread_id=sources[-1].thread_id,
        )
        return self._save(transaction, revision)

    def _target(self, transaction: Transaction, op: Op) -> Row | None:
        """The current fact that an operation names, or `None` if there is none or an earlier operation replaced it.

        The id of a message stands for the fact that this reply has drawn from that message.
        """
        named = self._shown[str(op.id)]
        if named.form not in FACTS:
            drawn = [fact for fact in self._added if named.id in fact.source_ids]
            if not drawn:
                if op.op != "noop":
                    mark_outdated(transaction, [named], _said_at(self._sources(op)))
                return None
            words = keywords(op.text or "")
            named = max(drawn, key=lambda fact: len(keywords(fact.text) & words))
        current = transaction.current(self._space_id, named.id)
        return current if current and current.pk == named.pk else None

    def _text(self, op: Op) -> str:
        return self._mask(text_of(op.text)).strip()[:MAX_FACT_LENGTH]

    def _form_and_metadata(self, op: Op, metadata: dict[str, Any]) -> tuple[Form, dict[str, Any]]:
        if op.core is not None:
            metadata = metadata | {"core": op.core}
        if op.triple and len(op.triple) == len(_TRIPLE) and all(op.triple):
            return "relation", metadata | dict(zip(_TRIPLE, map(self._mask, op.triple), strict=True))
        return "note", metadata

    def _new_fact(self, op: Op, **columns: Any) -> Row:
        sources = self._sources(op)
        form, metadata = self._form_and_metadata(op, {})
        return new_row(
            sources[-1].scope,
            self._text(op),
            kind=op.kind or ("semantic" if form == "relation" else "factual"),
            metadata=metadata,
            at=_said_at(sources),
            utc_offset=_newest(sources).utc_offset,
            form=form,
            sources=_as_sources(message.id for message in sources),
            thread_id=sources[-1].thread_id,
            cause=CAUSE,
            **columns,
        )

    def _add(self, transaction: Transaction, op: Op) -> Row | None:
        sources = self._sources(op)
        bare_text = self._text(op).rstrip("".join(_FULL_STOPS))
        spellings = [bare_text + stop for stop in _FULL_STOPS]
        for duplicate in facts_with_text(transaction, self._space_id, sources[-1].scope, spellings):
            if duplicate.live(transaction.now):
                return self._confirm(transaction, duplicate, sources)
            is_withdrawn = duplicate.end_cause == LEFT_BRANCH or duplicate.valid_to == duplicate.valid_from
            if not is_withdrawn and _said_at(sources) <= (duplicate.ended_at or duplicate.valid_to or 0):
                return None  # It was said before that fact was forgotten or superseded, so it is no news.
        fact = self._save(transaction, self._new_fact(op))
        self._added.append(fact)
        return fact

    def _confirm(self, transaction: Transaction, fact: Row, sources: Sequence[Row]) -> Row:
        """Link a fact to more messages that say it, so that forgetting the fact reaches those too."""
        all_sources = _as_sources([*fact.source_ids, *(message.id for message in sources)])
        transaction.amend(self._space_id, [fact.pk], sources=all_sources)
        return fact

    def _add_past_value(self, transaction: Transaction, op: Op, newer: Row) -> None:
        """A conversation that is older than a fact tells what was true before it, and overrides nothing."""
        at = _said_at(self._sources(op))
        timeline = timeline_of(transaction, newer)
        until = min(row.valid_from for row in timeline if row.valid_from > at)
        true_at_that_time = [row.pk for row in timeline if row.valid_to and row.valid_from <= at < row.valid_to]
        transaction.amend(self._space_id, true_at_that_time, valid_to=at)
        past = self._new_fact(op, key=f"{newer.id}~{len(timeline)}", state="superseded", valid_to=until)
        past = self._save(transaction, past)
        mark_outdated(transaction, Echoes(transaction, self._space_id).of([past], still_true=newer.text), until)

    def _save_summary(self, transaction: Transaction, facts: Sequence[Row]) -> None:
        batch, last = self._batch, self._batch.last
        text = self._mask(text_of(self._reply.summary)).strip()[:_MAX_SUMMARY_LENGTH]
        if not text:
            return
        messages = batch.messages.values()
        old = orjson.loads(batch.summary.metadata) if batch.summary else {}
        dated_by = _newest([last, batch.summary]) if batch.summary else last
        summary = new_row(
            last.scope,
            text,
            kind="episodic",
            key=summary_id(last.thread_id, last.subscope),
            metadata={
                "facts": _distinct([*old.get("facts", ()), *(fact.id for fact in facts)])[-_MAX_FACTS_IN_SUMMARY:],
                "token_count": old.get("token_count", 0) + sum(count_tokens(message.text) for message in messages),
            },
            at=dated_by.valid_from,
            utc_offset=dated_by.utc_offset,
            form="summary",
            thread_id=last.thread_id,
            sources=_as_sources(message.id for message in messages),
            cause=CAUSE,
        )
        self._save(transaction, summary)

    def _save(self, transaction: Transaction, row: Row) -> Row:
        return self._writer.save(transaction, [draft(row)])[0]
