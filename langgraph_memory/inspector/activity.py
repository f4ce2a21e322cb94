"""Turns a scope's audit log into the rows of the Activity tab."""

from collections.abc import Iterable
from functools import cache
from itertools import islice

from langgraph_memory.handle import Handle
from langgraph_memory.inspector.shapes import Json, clip
from langgraph_memory.records import STORE, AuditEntry
from langgraph_memory.writing.revisions import texts_at


def activity_rows(handle: Handle, entries: Iterable[AuditEntry], limit: int) -> list[Json]:
    """The first entries that are about the handle's memories, each with the text that its memory had at the time."""
    history = cache(handle.history)

    def is_shown(entry: AuditEntry) -> bool:
        if entry.scope != handle.scope.space:  # A tenant's log also has the entries of its users and teams.
            return False
        is_plain_item = entry.actor == STORE and entry.record_id and not history(entry.record_id)
        return not is_plain_item

    shown = list(islice(filter(is_shown, entries), limit))
    texts: dict[str | None, list[str]] = {}
    for id in {entry.record_id for entry in shown}:
        if id and history(id):
            oldest_first = [entry for entry in reversed(shown) if entry.record_id == id]
            texts[id] = [clip(text) for text in texts_at(oldest_first, history(id))]
    # The entries are newest first, and so is `pop`.
    return [entry._asdict() | {"text": texts.get(entry.record_id, [None]).pop()} for entry in shown]
