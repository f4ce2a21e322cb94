"""What each signal adds to a row's rank, in log-odds."""

from functools import lru_cache
from operator import mul
from typing import NamedTuple

FITTED = {
    "meaning": (0.55, -0.4, -0.17, 0.14),
    "meaning of the reply": (0.16, 0.0, 0.12, 0.05),
    "meaning nearby": (0.25, 0.24, -0.33, -0.01),
    "keywords nearby": (0.38, 1.48, 1.69, 0.01),
    "answers a question": (0.87, 0.37, -0.96, -0.03),
    "speaker": (1.47, 0.44, 0.0, 0.04),
    "subject": (0.5, -0.43, -0.51, 0.0),
    "bears on it": (0.33, -0.08, 0.16, 0.0),
    "lasting": (0.15, -0.26, -0.18, 0.35),
    "identity": (0.62, -0.01, -0.13, 0.0),
    "no topic": (-0.61, 0.0, 0.17, -0.17),
    "constraint": (2.3, -0.14, -0.09, 0.47),
    "standing wish": (2.08, -0.03, 1.05, 0.12),
    "preference": (2.46, -0.7, 0.2, 0.56),
    "plan": (0.35, 0.09, 0.01, -0.15),
    "event": (0.35, 0.0, -0.05, 0.08),
    "quoted": (-1.58, 0.89, 1.14, -0.36),
    "tells a time": (1.04, 0.79, -0.36, -0.02),
    "said then": (1.89, -0.64, 0.0, -0.05),
    "speaks of that date": (0.42, -0.1, -0.05, -0.05),
    "planned for that date": (1.2, -0.73, 0.0, 0.36),
    "upcoming": (0.8, 0.0, 0.0, 0.12),
    "meaning of earlier turns": (1.33, 0.0, 0.0, 0.05),
    "assistant": (-2.97, 0.0, -1.58, -0.68),
    "assistant asked for": (3.62, 0.0, -0.22, 0.13),
    "long turn": (-1.63, 0.0, 0.44, -0.07),
    "substance": (1.87, -1.6, -2.87, 0.05),
    "news": (0.17, 0.11, -0.02, -0.01),
    "names something": (-0.01, 0.41, 0.25, -0.04),
    "opens a thread": (0.15, 0.62, -0.25, 0.01),
    "only asks": (-1.29, -0.09, -0.18, -0.11),
    "thread": (-0.1, 0.49, 0.77, 0.02),
    "like the best": (0.14, 0.16, 0.13, 0.03),
    "newer on that subject": (0.65, -0.38, -0.91, 0.0),
    "its facts": (0.47, 0.14, 0.0, 0.0),
    "note": (0.33, 0.1, 0.0, 0.0),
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
