"""Writes the extractor's changes to the typed profile into its notes."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import orjson

from langgraph_memory.extraction.facts import FactWriter, Statement
from langgraph_memory.extraction.field_notes import POSITION, field_id, field_of, note_metadata, note_text, position_of
from langgraph_memory.extraction.profile import TypedProfile
from langgraph_memory.storage.ledger import Transaction
from langgraph_memory.storage.rows import Row


class NewValue(NamedTuple):
    """What the extractor gave for a field. It has not been checked yet."""

    field: str
    value: Any
    sources: Sequence[Row]


def _when_said(new: NewValue) -> tuple[int, int]:
    return max((message.valid_from, message.pk) for message in new.sources)


class ProfileWriter:
    """Serves one transaction."""

    def __init__(self, transaction: Transaction, facts: FactWriter, profile: TypedProfile) -> None:
        self._transaction = transaction
        self._facts = facts
        self._profile = profile

    def apply(self, given: Sequence[NewValue]) -> list[Row]:
        """Apply the valid values, message by message, and return the notes that were written or confirmed."""
        written: list[Row | None] = []
        for _, group in groupby(sorted(given, key=_when_said), _when_said):
            together = list(group)
            notes = self._profile.notes(self._transaction, together[0].sources[-1].scope)
            current = self._profile.values(notes)
            changes = self._profile.valid_changes(current, [(new.field, new.value) for new in together])
            for field, value in changes.items():
                sources = next(new.sources for new in reversed(together) if self._profile.covers(new.field, field))
                own = [note for note in notes if field_of(note) == field]
                if self._profile.is_list(field) and value:
                    written += self._set_items(field, value, own, sources)
                else:
                    written.append(self._set_whole(field, value, own, sources))
        return [note for note in written if note]

    def _set_whole(self, field: str, value: Any, notes: Sequence[Row], sources: Sequence[Row]) -> Row | None:
        whole_notes = [note for note in notes if position_of(note) is None]
        kept = whole_notes[-1] if whole_notes and value is not None else None
        for note in notes:
            if note is not kept:
                self._facts.end(note, sources)
        if value is None:
            return None
        statement = Statement(note_text(field, value), note_metadata(field, value), sources)
        if kept:
            return self._facts.update(kept, statement)
        # An old conversation brings back neither this value if it was forgotten, nor a field that has ended since.
        id_ = field_id(field, sources[-1].subscope)
        past = [*self._facts.same_facts(statement), *self._transaction.latest(sources[-1].space_id, [id_]).values()]
        return self._facts.add_unless_ended(statement, past, key=id_)

    def _set_items(
        self, field: str, items: Sequence[Any], notes: Sequence[Row], sources: Sequence[Row]
    ) -> list[Row | None]:
        """Each item has a note of its own, so that it keeps its own sources, and can be forgotten alone."""
        unmatched = list(notes)
        written = []
        for position, item in enumerate(items):
            statement = Statement(note_text(field, item), note_metadata(field, item, position), sources)
            known = next((note for note in unmatched if note.text == statement.text), None)
            if known is None:
                written.append(self._facts.add_unless_ended(statement, self._facts.same_facts(statement)))
                continue
            unmatched.remove(known)
            if position_of(known) != position:
                metadata = orjson.loads(known.metadata) | {POSITION: position}
                self._transaction.amend(known.space_id, [known.pk], metadata=orjson.dumps(metadata).decode())
        for note in unmatched:
            self._facts.end(note, sources)
        return written
