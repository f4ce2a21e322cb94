"""Cuts a memory into the passages that are embedded and indexed."""

import re
from functools import lru_cache
from struct import pack

import orjson

from langgraph_memory.records import FACTS
from langgraph_memory.retrieval.terms import fold, split_words, terms_of
from langgraph_memory.retrieval.tokens import quarters
from langgraph_memory.retrieval.traits import CORE, IDENTITY, STANDING, personal_traits, traits_of
from langgraph_memory.storage.rows import Draft, Passage, Row

PASSAGE = 480
"""Quarters of a token in a passage. The local model reads 128 tokens."""
_TITLE = 80
_PERSONAL_PASSAGES = 2  # further on, a long text is more likely pasted than said

# Each pattern matches up to the last break of its kind, and the best kind comes first.
_BREAKS = [re.compile(rf"(?s).*(?:{gap})") for gap in (r"\n\s*\n", r"[.!?]\s|[。！？\n]", r"[,;:]\s|[、，]", r"\s")]
_CONTENT = re.compile(r"\S")
_QUESTION = re.compile(r"[^.!?。！？\n]*(?:[?？]|か。)")


def split(text: str) -> list[tuple[int, int]]:
    """Spans that cover the text, cut at paragraphs or sentences where there are any."""
    spans, start = [], 0
    while found := _CONTENT.search(text, start):
        start = found.start()
        window = text[start : start + PASSAGE]
        while (excess := quarters(window) - PASSAGE) > 0:
            window = window[: -max(1, excess // 4)]
        stop = start + len(window)
        if stop < len(text):
            cuts = (pattern.match(text, start + len(window) // 2, stop) for pattern in _BREAKS)
            stop = next((cut.end() for cut in cuts if cut), stop)
        spans.append((start, stop))
        start = stop
    return spans if len(spans) > 1 else [(0, len(text))]


def draft(row: Row) -> Draft:
    """The row with its traits, and its passages with their terms."""
    if row.form == "plan":
        return Draft(row, [])
    metadata = orjson.loads(row.metadata)
    labels = [metadata.get(key) for key in ("title", "topic", "tags", "task")]
    flat = [item for label in labels for item in (label if isinstance(label, list) else [label])]
    heading = " ".join(item for item in flat if isinstance(item, str))[:PASSAGE]
    shared = _heading_terms(heading)
    personal = row.role == "user" or (row.form == "note" and row.kind == "factual")
    passages, traits = [], 0
    for start, stop in split(row.text):
        text = row.text[start:stop]
        folded = fold(text)
        words, pieces = split_words(folded)
        terms = terms_of(words, pieces) + shared
        passages.append(Passage(start, stop, pack(f"<{len(terms)}i", *terms)))
        if len(passages) == 1:
            traits = traits_of(text, folded, words)
        if personal and len(passages) <= _PERSONAL_PASSAGES:
            traits |= personal_traits(text, folded, words)
    if row.kind == "factual" and row.form in FACTS and metadata.get("core", traits & (IDENTITY | STANDING)):
        traits |= CORE
    return Draft(row._replace(traits=traits), passages)


@lru_cache(maxsize=256)
def _heading_terms(heading: str) -> list[int]:
    return terms_of(*split_words(fold(heading)))


def title_of(row: Row) -> str:
    title = orjson.loads(row.metadata).get("title") if '"title"' in row.metadata else None
    return title[:_TITLE] if isinstance(title, str) else ""


def embedding_text(row: Row, start: int, stop: int, previous: Row | None) -> str:
    """What is embedded for a passage: its text, with as much context as makes it stand alone."""
    text = row.text[start:stop]
    if row.form != "turn":
        return f"{title}\n{text}" if (title := title_of(row)) else text
    if len(text) < len(row.text):
        return text
    spoken = f"{row.name}: {text}" if row.name else text
    asked = previous and previous.state != "forgotten" and _QUESTION.findall(previous.text[-PASSAGE // 2 :])
    return f"{asked[-1].strip()}\n{spoken}" if asked else spoken
