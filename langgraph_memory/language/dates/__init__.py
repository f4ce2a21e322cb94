"""Finds the periods that a chat text speaks of, in many languages.

`lexicon` loads each language's words, and `tokens` turns a text into tokens that are the same in all languages.
`grammar` groups the tokens into mentions, and `resolve` places each mention in the calendar.
"""

from contextlib import suppress
from datetime import date

from langgraph_memory.language.dates.grammar import mentions
from langgraph_memory.language.dates.resolve import Resolver
from langgraph_memory.language.dates.spans import Period
from langgraph_memory.language.dates.tokens import tokenize

__all__ = ["Period", "periods", "periods_told"]


def periods(folded: str, today: date) -> list[Period]:
    """The periods that a folded query names, with the likeliest reading of each mention first.

    A month with no year also stands for that month in earlier years, because a question may be about any of them.
    """
    return _find(folded, today, is_query=True)


def periods_told(folded: str, day_said: date) -> list[Period]:
    """The periods that a folded message or fact speaks of, with the likeliest reading of each mention first.

    A date with no year is the coming one, unless it has just passed or its sentence is about the past.
    """
    return _find(folded, day_said, is_query=False)


def _find(folded: str, today: date, *, is_query: bool) -> list[Period]:
    found: list[Period] = []
    for tokens in tokenize(folded):
        for mention in mentions(tokens):
            with suppress(ValueError, OverflowError):  # The calendar has no such day, as with 30 February.
                found += Resolver(today, mention.tense, is_query).periods(mention)
    return list(dict.fromkeys(found))
