"""Derives from a memory's text all that is stored beside it, apart from its vectors."""

from collections.abc import Sequence
from datetime import tzinfo
from functools import lru_cache
from pathlib import PurePosixPath
from struct import pack
from typing import Any

import orjson

from langgraph_memory.language.dates import periods_told, stated_periods
from langgraph_memory.language.terms import PASSAGE, fold, split_passages, split_words, terms_of
from langgraph_memory.language.traits import CORE, traits_of
from langgraph_memory.records import FACTS
from langgraph_memory.storage.rows import MOST_DATES, Draft, Passage, Row
from langgraph_memory.support.clock import UTC, to_date, to_day

DERIVATION_VERSION = 2
"""Raise this when a release changes what `draft` gives for any row. Each store then derives its rows again."""

_DATED_CHARACTERS = 2000
"""Dates are looked for this far into a text. Further on, a long text is more likely pasted than said."""
_HEADING_KEYS = ("title", "aliases", "topic", "tags", "task")
"""The metadata whose words are indexed with every passage of a memory."""


def draft(row: Row, zone: tzinfo = UTC, spans: Sequence[tuple[int, int]] | None = None) -> Draft:
    """Derive what search needs from a row's text: its traits, its dates, and its passages with their keyword terms.

    `zone` is the user's. In a row that has no offset of its own, it decides which day "tomorrow" is.
    A stored row passes the `spans` of the passages that it has, because its vectors were made from those.
    """
    if row.form == "plan":  # A plan is never searched.
        return Draft(row, [])
    metadata = orjson.loads(row.metadata)
    heading_terms = _terms_of_heading(_heading(metadata))
    passages, traits = [], 0
    for number, (start, stop) in enumerate(spans or split_passages(row.text)):
        text = row.text[start:stop]
        folded = fold(text)
        words, pieces = split_words(folded)
        terms = terms_of(words, pieces) + heading_terms
        passages.append(Passage(start, stop, pack(f"<{len(terms)}i", *terms)))
        if number == 0:
            traits = traits_of(text, folded, words)
    if row.kind == "factual" and row.form in FACTS and metadata.get("core"):
        traits |= CORE
    dates = _dates_of(row, metadata, zone)
    as_json = orjson.dumps(dates).decode() if dates else None
    last_date = max((end - 1 for _, end in dates), default=None)
    return Draft(row._replace(traits=traits, dates=as_json, last_date=last_date), passages)


def _dates_of(row: Row, metadata: dict[str, Any], zone: tzinfo) -> list[tuple[int, int]]:
    """The periods that a row speaks of: those in its metadata, which the extractor sets, or else those in its text."""
    if not (row.form in FACTS or row.is_from_person):
        return []
    found = stated_periods(metadata.get("dates"))
    found = found or periods_told(fold(row.text[:_DATED_CHARACTERS]), to_date(row.day(zone)))
    shortest_first = sorted(found, key=lambda period: period[1] - period[0])
    return [(to_day(first), to_day(end)) for first, end in shortest_first[:MOST_DATES]]


def _heading(metadata: dict[str, Any]) -> str:
    labels: list[Any] = [_name_of_file(metadata)]
    for key in _HEADING_KEYS:
        value = metadata.get(key)
        labels += value if isinstance(value, list) else [value]
    return " ".join(label for label in labels if isinstance(label, str))[:PASSAGE]


def _name_of_file(metadata: dict[str, Any]) -> str | None:
    """A note that was imported from Markdown is found by its file's name too, if its title is another."""
    path = str(metadata.get("source_id", ""))
    if not path.lower().endswith((".md", ".markdown")):
        return None
    name = PurePosixPath(path).stem
    return None if name == metadata.get("title") else name


@lru_cache(maxsize=256)
def _terms_of_heading(heading: str) -> list[int]:
    return terms_of(*split_words(fold(heading)))
