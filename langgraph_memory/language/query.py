"""Works out what a query asks for, as far as its words show it."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from langgraph_memory.language.dates import periods
from langgraph_memory.language.terms import fold, language_of, split_words, term_of, terms_of, word_term
from langgraph_memory.language.words import FRAMING, JAPANESE_FRAMING, STOP_WORDS
from langgraph_memory.support.clock import to_date, to_day

_CHARACTERS_AT_EACH_END = 2000
"""Only the two ends of a long query are read, because the request stands before or after what was pasted."""

_FIRST_PERSON = re.compile(r"\b(?:i|me|my|mine|we|our|ich|mein|je|mon|mi|meu)\b|[私僕俺我]|わたし|っけ")
_ASKS_TIME = re.compile(
    r"^when\b|\bwhen (?:did|was|were|is|will|do)|how long|(?:what|which) (?:year|month|da)|いつ(?!も)|何[年月日時]"
    "|什么时候"
)
_ASKS_ASSISTANT = re.compile(
    r"\b(?:did you|you(?:'ve| have| had)?(?: \w+ly)? (?:said|told|gave|wrote|made|\w{3,}ed))\b"
    r"|\byour (?:\w+ )?(?:answer|reply|advice|suggestion|recommendation)|\bassistant\b"
    r"|(?:教え|勧め|すすめ|薦め|し|言っ|作っ|書い)て(?:くれた|もらった|くださった)|あなた[がの]|你(?:说|推荐|建议)"
)


class Query(NamedTuple):
    """A query's keywords, the dates that it names, and cues to the kind of answer that it wants."""

    text: str
    folded: str
    language: str
    words: dict[int, str]
    """Each term with the word that it came from. The word is empty for a code or a piece of an unspaced script."""
    length: int
    """How many terms the query would have if it were stored as a memory."""
    periods: list[tuple[int, int]]
    """The periods that it names. Each is its first day and the day after its last, in days since 1970."""
    today: int
    asks_time: bool
    asks_assistant: bool
    """Whether it asks what the assistant said or did."""

    @classmethod
    def parse(cls, text: str, today: int, stop_words: Collection[str] = ()) -> Query:
        """Read a query that is asked on the user's day `today`. The `stop_words` must be folded."""
        folded = fold(_both_ends(text))
        words, pieces = split_words(_without_phrases(folded, stop_words))
        language = language_of(words)
        content_words = [word for word in words if word not in STOP_WORDS[language]]
        topic_words = [word for word in content_words if word not in FRAMING]
        terms = {word_term(word, language): word for word in topic_words or content_words}
        terms |= dict.fromkeys(map(term_of, pieces), "")
        return cls(
            text=text,
            folded=folded,
            language=language,
            words=terms,
            length=len(terms_of(*split_words(folded))),
            periods=[(to_day(first), to_day(end)) for first, end in periods(folded, to_date(today))],
            today=today,
            asks_time=bool(_ASKS_TIME.search(folded)),
            asks_assistant=bool(_ASKS_ASSISTANT.search(folded)),
        )

    @property
    def is_first_person(self) -> bool:
        """Whether it has an "I" or a "my". That stands in for a classifier, where the embedder has none."""
        return bool(_FIRST_PERSON.search(self.folded))

    def mentions(self, word: str) -> bool:
        """Whether the query has a folded word. Outside ASCII there may be no spaces, so any occurrence counts."""
        return word in self.words.values() if word.isascii() else word in self.folded


def _both_ends(text: str) -> str:
    if len(text) <= 2 * _CHARACTERS_AT_EACH_END:
        return text
    return f"{text[:_CHARACTERS_AT_EACH_END]}\n{text[-_CHARACTERS_AT_EACH_END:]}"


def _without_phrases(folded: str, stop_words: Collection[str]) -> str:
    """Remove the custom stop words and the Japanese framing, which cannot be told apart once the text is split."""
    for phrase in stop_words:
        if phrase in folded:
            folded = re.sub(rf"(?<![a-z0-9]){re.escape(phrase)}(?![a-z0-9])", " ", folded)
    return folded if folded.isascii() else JAPANESE_FRAMING.sub(" ", folded)
