"""What each signal adds to a row's rank, in log-odds."""

from functools import lru_cache

FITTED = {
    "meaning": (0.56, -0.42, 0.17),
    "meaning of the reply": (0.16, 0.0, 0.08),
    "meaning nearby": (0.25, 0.24, -0.01),
    "keywords nearby": (0.33, 1.42, 0.02),
    "answers a question": (0.99, 0.27, -0.02),
    "speaker": (1.49, 0.45, 0.04),
    "subject": (0.5, -0.42, 0.0),
    "bears on it": (0.34, -0.09, 0.0),
    "lasting": (0.13, -0.23, 0.39),
    "identity": (0.63, 0.0, 0.02),
    "no topic": (-0.61, -0.01, -0.18),
    "constraint": (2.4, -0.14, 0.5),
    "standing wish": (0.83, -0.02, 0.09),
    "preference": (2.5, -0.81, 0.52),
    "plan": (0.33, 0.09, -0.17),
    "event": (0.37, 0.0, 0.08),
    "quoted": (-1.62, 1.17, -0.52),
    "tells a time": (1.08, 0.78, 0.01),
    "said then": (0.01, -0.1, -0.05),
    "said soon after": (1.88, -0.62, 0.03),
    "speaks of that date": (0.44, -0.11, -0.06),
    "planned for that date": (1.16, -0.75, 0.4),
    "upcoming": (0.86, 0.0, 0.13),
    "meaning of earlier turns": (1.32, 0.0, 0.07),
    "assistant": (-2.95, 0.0, -0.71),
    "assistant asked for": (3.79, 0.0, 0.14),
    "long turn": (-2.14, 0.0, -0.16),
    "substance": (1.92, -1.67, 0.13),
    "news": (0.15, 0.13, -0.02),
    "names something": (0.0, 0.42, -0.04),
    "opens a thread": (0.14, 0.6, 0.01),
    "only asks": (-1.29, -0.09, -0.1),
    "thread": (-0.06, 0.48, 0.02),
    "like the best": (0.12, 0.17, 0.01),
    "newer on that subject": (0.67, -0.39, 0.0),
    "its facts": (0.41, 0.12, 0.0),
    "note": (0.36, 0.11, 0.0),
}
"""`benchmarks/fit.py` fits these. Each signal has three numbers:

1. its weight in a chat with an assistant;
2. what is added in a conversation among people, where a message's neighbours say more about it;
3. what is added with a calibrated classifier, which knows no subjects, or with none.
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


@lru_cache
def weights_for(among_people: float, *, has_classifier: bool, has_subjects: bool) -> dict[str, float]:
    """The weights for one search. `among_people` is the share of people's messages that follow another person's."""
    fitted = {
        name: base + among_people * for_people + (0 if has_subjects else without_subjects)
        for name, (base, for_people, without_subjects) in FITTED.items()
    }
    return fitted | CHOSEN | ({} if has_classifier else WITHOUT_CLASSIFIER)
