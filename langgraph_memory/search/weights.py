"""What each signal adds to a row's rank, in log-odds."""

from functools import lru_cache
from operator import mul
from typing import NamedTuple

FITTED = {
    "meaning": (0.55, -0.4, -0.15, 0.14),
    "meaning of the reply": (0.16, 0.0, 0.14, 0.05),
    "meaning nearby": (0.24, 0.25, -0.4, 0.01),
    "keywords nearby": (0.39, 1.5, 1.76, 0.02),
    "answers a question": (0.85, 0.36, -0.96, 0.0),
    "speaker": (1.47, 0.44, 0.0, 0.04),
    "subject": (0.5, -0.42, -0.47, 0.0),
    "bears on it": (0.33, -0.08, 0.07, 0.0),
    "lasting": (0.16, -0.27, -0.25, 0.34),
    "identity": (0.63, 0.01, -0.12, 0.0),
    "no topic": (-0.61, -0.03, 0.37, -0.17),
    "constraint": (2.29, -0.12, -0.5, 0.45),
    "standing wish": (2.05, -0.03, 1.06, 0.11),
    "preference": (2.45, -0.69, -0.02, 0.55),
    "plan": (0.36, 0.1, -0.1, -0.14),
    "event": (0.33, -0.02, -0.04, 0.08),
    "quoted": (-1.49, 0.77, 1.71, -0.42),
    "tells a time": (1.03, 0.78, -0.39, 0.0),
    "said then": (1.89, -0.65, 0.01, -0.03),
    "speaks of that date": (0.43, -0.11, -0.05, -0.05),
    "planned for that date": (1.2, -0.72, 0.0, 0.37),
    "upcoming": (0.81, 0.0, 0.0, 0.12),
    "meaning of earlier turns": (1.34, 0.0, 0.0, 0.05),
    "assistant": (-3.02, 0.0, -1.8, -0.61),
    "assistant asked for": (3.56, 0.0, -0.27, 0.13),
    "long turn": (-1.6, 0.0, 0.44, -0.08),
    "substance": (1.85, -1.6, -2.97, 0.07),
    "news": (0.17, 0.11, 0.02, -0.02),
    "names something": (-0.02, 0.41, 0.26, -0.04),
    "opens a thread": (0.15, 0.61, -0.19, 0.01),
    "only asks": (-1.3, -0.08, -0.23, -0.11),
    "thread": (-0.11, 0.51, 0.82, 0.01),
    "like the best": (0.14, 0.15, 0.11, 0.03),
    "newer on that subject": (0.65, -0.41, -1.0, 0.0),
    "its facts": (0.47, 0.14, 0.0, 0.0),
    "note": (0.35, 0.1, 0.0, 0.0),
}
"""`benchmarks/fit.py` fits these. Each signal has four numbers:

1. its weight in a chat with an assistant;
2. what is added in a conversation among people, where a message's neighbours say more about it;
3. what is added in a chat with long replies, as in work on one project, where words tell messages apart best;
4. what is added with a calibrated classifier, which knows no subjects, or with none.
"""

CHOSEN = {
    "exact": 4.0,
    "keywords": 0.4,
    "keywords of earlier turns": 0.3,
    "stands out": 1.0,
    "said again": -3.0,
    "same question": -5.0,
    "document": -0.2,
    "summary": -4.0,
    "tool": -4.0,
}
"""These are not fitted, because the conversations of the fit have too few such cases.

"keywords" is set so that a message with the query's words always ranks above the neighbours that it lends them to.
"""

WITHOUT_CLASSIFIER = {"keywords": 2.5, "meaning": 0.4, "meaning nearby": 0.05, "like the best": 0.05}
"""These replace the weights above if the embedder is down or has failed its calibration. Words then count for more."""


class Conditions(NamedTuple):
    """What the weights of one search depend on. The shares are rounded to tenths."""

    among_people: float
    """The share of people's messages that follow another person's. In a chat with an assistant it is 0."""
    long_replies: float
    """The share of people's messages that get a reply of about 500 tokens or more."""
    has_subjects: bool
    has_classifier: bool

    @property
    def factors(self) -> tuple[float, ...]:
        """How far each of a fitted weight's numbers applies."""
        return 1, self.among_people, self.long_replies, not self.has_subjects


@lru_cache(maxsize=1024)
def weights_for(conditions: Conditions) -> dict[str, float]:
    fitted = {name: sum(map(mul, numbers, conditions.factors)) for name, numbers in FITTED.items()}
    return fitted | CHOSEN | ({} if conditions.has_classifier else WITHOUT_CLASSIFIER)
