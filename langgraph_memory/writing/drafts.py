"""Derives from a memory's text all that is stored beside it, apart from its vectors."""

from collections.abc import Sequence
from functools import lru_cache
from struct import pack
from typing import Any

import orjson

from langgraph_memory.language.terms import PASSAGE, fold, split_passages, split_words, terms_of
from langgraph_memory.language.traits import CORE, IDENTITY, STANDING, personal_traits, traits_of
from langgraph_memory.records import FACTS
from langgraph_memory.storage.rows import Draft, Passage, Row

DERIVATION_VERSION = 2
"""Raise this when a release changes what `draft` gives for any row. Each store then derives its rows again."""

_PERSONAL_PASSAGES = 2
"""Only a text's first passages can say who the user is. Further on, a long text is more likely pasted than said."""
_HEADING_KEYS = ("title", "topic", "tags", "task")
"""The metadata whose words are indexed with every passage of a memory."""


def draft(row: Row, spans: Sequence[tuple[int, int]] | None = None) -> Draft:
    """Derive what search needs from a row's text: its traits, and its passages with their keyword terms.

    A stored row passes the `spans` of the passages that it has, because its vectors were made from those.
    """
    if row.form == "plan":  # A plan is never searched.
        return Draft(row, [])
    metadata = orjson.loads(row.metadata)
    heading_terms = _terms_of_heading(_heading(metadata))
    is_about_user = row.role == "user" or (row.form == "note" and row.kind == "factual")
    passages, traits = [], 0
    for number, (start, stop) in enumerate(spans or split_passages(row.text)):
        text = row.text[start:stop]
        folded = fold(text)
        words, pieces = split_words(folded)
        terms = terms_of(words, pieces) + heading_terms
        passages.append(Passage(start, stop, pack(f"<{len(terms)}i", *terms)))
        if number == 0:
            traits = traits_of(text, folded, words)
        if is_about_user and number < _PERSONAL_PASSAGES:
            traits |= personal_traits(text, folded, words)
    if row.kind == "factual" and row.form in FACTS and metadata.get("core", traits & (IDENTITY | STANDING)):
        traits |= CORE
    return Draft(row._replace(traits=traits), passages)


def _heading(metadata: dict[str, Any]) -> str:
    labels: list[Any] = []
    for key in _HEADING_KEYS:
        value = metadata.get(key)
        labels += value if isinstance(value, list) else [value]
    return " ".join(label for label in labels if isinstance(label, str))[:PASSAGE]


@lru_cache(maxsize=256)
def _terms_of_heading(heading: str) -> list[int]:
    return terms_of(*split_words(fold(heading)))
