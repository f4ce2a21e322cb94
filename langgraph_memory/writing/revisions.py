"""What a memory's metadata becomes when its text is changed, and which text each entry of the audit log was about."""

from collections.abc import Sequence
from typing import Any

import orjson

from langgraph_memory.errors import UsageError
from langgraph_memory.records import DATES, EXTRACTION, EXTRACTOR, TRIPLE, AuditEntry, Event
from langgraph_memory.storage.rows import Row
from langgraph_memory.support.limits import check_text, to_json


def columns_for_text(row: Row, text: str, triple: Sequence[str] | None = None) -> dict[str, Any]:
    """The form and metadata that go with a memory's new text. What only described the old text is dropped.

    So a relation becomes a note, unless `triple` gives the parts of the new text.
    """
    metadata, form = orjson.loads(row.metadata), row.form
    if text != row.text and row.cause == EXTRACTION:
        metadata.pop(DATES, None)
    if triple is not None:
        metadata |= _checked_triple(row, triple)
    elif text != row.text and form == "relation":
        metadata, form = {key: value for key, value in metadata.items() if key not in TRIPLE}, "note"
    return {"form": form, "metadata": to_json("metadata", metadata)}


def _checked_triple(row: Row, triple: Sequence[str]) -> dict[str, str]:
    if row.form != "relation":
        raise UsageError(f"Memory {row.id!r} is not a relation, so it takes no triple.")
    if isinstance(triple, str) or len(triple) != len(TRIPLE):
        raise UsageError("A triple has three parts: the subject, the relation and the object.")
    return {name: check_text(f"The {name}", part) for name, part in zip(TRIPLE, triple, strict=True)}


def texts_at(entries: Sequence[AuditEntry], history: Sequence[Event]) -> list[str]:
    """For each audit entry of one memory, oldest first, the text that the memory had once that action was done.

    The log holds no text, so entries and revisions are matched by time. A caller's revision is dated just before the
    transaction that saves it, and one of the extractor's just after its start.
    """
    revisions = [event for event in history if event.event in ("add", "update")]
    extracted = (event for event in revisions if event.cause == EXTRACTION)
    texts = []
    for entry in entries:
        revision = next((event for event in reversed(revisions) if event.at <= entry.at), revisions[0])
        if (entry.actor, entry.action) == (EXTRACTOR, "write"):
            revision = next((event for event in extracted if event.at >= entry.at), revision)
        texts.append(revision.text)
    return texts
