"""Sums the many signals behind a rank into a handful of reasons that people can read."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple


class Reason(NamedTuple):
    """A group of signals, and what to say when together they raise a rank or lower it."""

    raises: str
    lowers: str
    signals: tuple[str, ...]


REASONS = {
    "words": Reason(
        "Has words of the question",
        "Lacks the question's words",
        ("keywords", "exact", "stands out"),
    ),
    "meaning": Reason(
        "Is close in meaning",
        "Is far in meaning",
        ("meaning", "subject", "bears on it", "no topic"),
    ),
    "context": Reason(
        "Is tied to other matches",
        "Is unlike the other matches",
        (
            "meaning of the reply",
            "meaning nearby",
            "keywords nearby",
            "answers a question",
            "thread",
            "like the best",
            "its facts",
            "linked",
        ),
    ),
    "conversation": Reason(
        "Fits what was said just before",
        "Does not fit what was said just before",
        ("meaning of earlier turns", "keywords of earlier turns"),
    ),
    "time": Reason(
        "Has a date that fits",
        "Has a date that does not fit",
        (
            "tells a time",
            "said then",
            "speaks of that date",
            "planned for that date",
            "upcoming",
        ),
    ),
    "newer": Reason("Is newer than another match on its subject", "Is not the newest word", ("newer on that subject",)),
    "kind": Reason(
        "Is the kind of thing asked for",
        "Is not the kind of thing asked for",
        ("speaker", "lasting", "identity", "constraint", "standing wish", "preference", "plan", "event"),
    ),
    "substance": Reason(
        "States something directly",
        "Says little, or only second-hand",
        (
            "note",
            "document",
            "summary",
            "assistant",
            "assistant asked for",
            "tool",
            "quoted",
            "long turn",
            "substance",
            "news",
            "names something",
            "opens a thread",
            "only asks",
            "said again",
            "same question",
        ),
    ),
    "reranker": Reason("Was moved up by the reranker", "Was moved down by the reranker", ("reranker",)),
    # These two put a memory into a prompt whatever its rank, so they never lower one.
    "profile": Reason("Is in the profile, which opens every thread", "", ("profile",)),
    "correction": Reason("Corrects a memory shown earlier in the thread", "", ("correction",)),
}
"""The keys are stored with each turn's recall, so they must not be renamed."""

_REASON_OF = {signal: name for name, reason in REASONS.items() for signal in reason.signals}
_LEAST_PART = 0.1
"""A reason that moves a rank by less than this is not worth naming."""


def reasons_of(why: Mapping[str, float]) -> dict[str, float]:
    """What each reason added to a rank or took from it, largest gain first. `why` has the part of each signal."""
    sums: dict[str, float] = defaultdict(float)
    for signal, part in why.items():
        if signal in _REASON_OF:
            sums[_REASON_OF[signal]] += part
    largest_first = sorted(sums, key=sums.__getitem__, reverse=True)
    return {name: round(sums[name], 1) for name in largest_first if abs(sums[name]) >= _LEAST_PART}


def in_words(name: str, part: float) -> str:
    """The sentence for a reason that added this much."""
    return REASONS[name].raises if part > 0 else REASONS[name].lowers
