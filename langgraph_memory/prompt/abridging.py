"""Shortens a paste or a tool result that is too large for the prompt, and says in it what was cut."""

from collections.abc import Sequence

from cachetools import LRUCache, cached
from langchain_core.messages import BaseMessage

from langgraph_memory.language.terms import count_tokens, keywords, split_passages
from langgraph_memory.models.messages import TOKENS_PER_MEDIA_PART, is_media, text_of
from langgraph_memory.support.forks import ForkSafeLock

Span = tuple[int, int]

_NOTE_TOKENS = 50
"""The room that is left for the note on what was cut."""
_CACHED_CHOICES = 4096
"""Each model call shortens the same texts again. A tool loop has a few dozen in its prompt, and many run at once."""


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The size to which the largest items have to be cut for all to fit. The smaller ones stay whole."""
    ascending = sorted(sizes)
    for index, size in enumerate(ascending):
        share = room // (len(ascending) - index)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


def abridge(message: BaseMessage, question: str, tokens: int, memory_id: str | None) -> BaseMessage:
    """A copy within `tokens`. Images and files may take half of that, or all that the text does not need."""
    text = text_of(message.content)
    media = [] if isinstance(message.content, str) else list(filter(is_media, message.content))
    room = max(0, tokens - _NOTE_TOKENS)
    kept_media = media[: max(room // 2, room - count_tokens(text)) // TOKENS_PER_MEDIA_PART]
    room -= len(kept_media) * TOKENS_PER_MEDIA_PART

    notes = []
    if count_tokens(text) > room:
        excerpt = _join_with_ellipses(text, _spans_to_keep(text, question, room))
        notes.append(f"Shortened from {len(text):,} characters to {len(excerpt):,}; “…” marks what was cut.")
        if memory_id:
            notes.append(f"The whole is stored as memory {memory_id}.")
        text = excerpt
    if len(kept_media) < len(media):
        notes.append(f"Left out: the last {len(media) - len(kept_media)} of {len(media)} images or files.")
    if notes:
        text = f"{text}\n[{' '.join(notes)}]"
    content = [{"type": "text", "text": text}, *kept_media] if kept_media else text
    return message.model_copy(update={"content": content})


def _key_without_text(text: str, question: str, tokens: int) -> tuple[int, ...]:
    return hash(text), len(text), hash(question), tokens


@cached(LRUCache(_CACHED_CHOICES), _key_without_text, ForkSafeLock())
def _spans_to_keep(text: str, question: str, tokens: int) -> list[Span]:
    """The start and the end of `text`, and the passages that best match the question."""
    question_words = keywords(question)

    def shared_words(span: Span) -> int:
        return len(question_words & keywords(text[span[0] : span[1]]))

    first, *rest = split_passages(text)
    middle = sorted(rest[:-1], key=shared_words, reverse=True) if question_words else rest[:-1]
    kept: list[Span] = []
    for start, stop in [first, *rest[-1:], *middle]:  # A paste often ends with the request, and a log with the error.
        tokens -= count_tokens(text[start:stop]) + 1
        if tokens < 0:
            break
        kept.append((start, stop))
    return [*sorted(kept), (len(text), len(text))]


def _join_with_ellipses(text: str, spans: Sequence[Span]) -> str:
    pieces, end = [], 0
    for start, stop in spans:
        gap = text[end:start]
        pieces += [" … " if gap.strip() else gap[:2], text[start:stop]]
        end = stop
    return "".join(pieces)
