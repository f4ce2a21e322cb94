"""Finds the periods that a chat text speaks of, in many languages.

`lexicon` loads each language's words, and `tokens` turns a text into tokens that are the same in all languages.
`grammar` groups the tokens into mentions, and `resolve` places each mention in the calendar.
"""

import re
from contextlib import suppress
from datetime import date, timedelta

from langgraph_memory.language.dates.grammar import mentions
from langgraph_memory.language.dates.resolve import Resolver
from langgraph_memory.language.dates.spans import Period
from langgraph_memory.language.dates.tokens import tokenize

__all__ = ["Period", "periods", "periods_told", "stated_periods"]

_DAY_OR_RANGE = re.compile(r"(\d{4}-\d\d-\d\d)(?:/(\d{4}-\d\d-\d\d))?", re.ASCII)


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


def stated_periods(value: object) -> list[Period]:
    """Read a list of ISO days and ranges, such as `["2027-01-08", "2027-01-09/2027-01-11"]`. The rest is skipped."""
    found = []
    for item in value if isinstance(value, list) else ():
        if isinstance(item, str) and (match := _DAY_OR_RANGE.fullmatch(item)):
            first, last = match.groups(default=item)
            with suppress(ValueError, OverflowError):
                found.append((date.fromisoformat(first), date.fromisoformat(last) + timedelta(days=1)))
    return [(first, end) for first, end in found if first < end]


def _find(folded: str, today: date, *, is_query: bool) -> list[Period]:
    found: list[Period] = []
    for tokens in tokenize(folded):
        for mention in mentions(tokens):
            with suppress(ValueError, OverflowError):  # The calendar has no such day, as with 30 February.
                found += Resolver(today, mention.tense, is_query).periods(mention)
    return list(dict.fromkeys(found))
