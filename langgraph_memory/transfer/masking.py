"""Masks the secrets in imported conversations, as capture does in new ones. Notes and documents stay as they are."""

from collections.abc import Callable
from functools import lru_cache

import orjson

from langgraph_memory.records import MESSAGE
from langgraph_memory.storage.rows import Row
from langgraph_memory.support.limits import MAX_TEXT
from langgraph_memory.transfer.entries import Entry

_CONVERSATION_FORMS = (MESSAGE, "summary")
_TEXT_KEYS = ("title", "topic", "subject", "relation", "object")
"""The metadata of a history that an assistant wrote from what was said, and that may therefore repeat a secret."""


def masked(entry: Entry, mask: Callable[[str], str], *, is_history: bool) -> Entry:
    """Mask an entry that is part of a conversation. In a history, every entry was drawn from one."""
    if not is_history and entry.rows[-1].form not in _CONVERSATION_FORMS:
        return entry
    return entry._replace(rows=[_masked_row(row, mask, with_metadata=is_history) for row in entry.rows])


def _masked_row(row: Row, mask: Callable[[str], str], *, with_metadata: bool) -> Row:
    metadata = _masked_metadata(row.metadata, mask) if with_metadata else row.metadata
    return row._replace(text=mask(row.text)[:MAX_TEXT], metadata=metadata)


@lru_cache(maxsize=1)  # The messages of a conversation follow each other, and have the same metadata.
def _masked_metadata(metadata: str, mask: Callable[[str], str]) -> str:
    fields = orjson.loads(metadata)
    fields |= {key: mask(fields[key]) for key in _TEXT_KEYS if isinstance(fields.get(key), str)}
    return orjson.dumps(fields).decode()
