"""What each signal adds to a row's rank, in log-odds."""

from functools import lru_cache

FITTED = {
    "meaning": (0.8, -0.5, 0.2),
    "meaning of the reply": (0.1, 0, 0),
    "meaning nearby": (0.2, 0.2, 0),
    "keywords": (0.5, 0, 0),
    "keywords nearby": (0.6, 1.3, 0),
    "answers a question": (0.6, 0.2, 0),
    "speaker": (1.5, 0.5, 0),
    "subject": (0.6, -0.5, 0),
    "bears on it": (0.4, -0.1, 0),
    "lasting": (0.2, -0.1, 0),
    "identity": (0.8, 0, 0),
    "no topic": (-0.6, 0, 0),
    "constraint": (2.5, 0, 0),
    "standing wish": (1, 0, 0),
    "preference": (1.3, -1, 0),
    "plan": (0.8, 0, 0),
    "event": (0.5, 0, 0),
    "quoted": (-1.4, 1, 0),
    "tells a time": (1.4, 0.5, 0),
    "said then": (0.9, 0, 0),
    "said soon after": (0.3, 0, 0),
    "speaks of that date": (0.5, 0, 0),
    "planned for that date": (0.5, 0, 0),
    "upcoming": (1, 0, 0),
    "meaning of earlier turns": (1, 0, 0),
    "keywords of earlier turns": (0.5, 0, 0),
    "assistant": (-2.6, 0, 0),
    "assistant asked for": (3, 0, 0),
    "long turn": (-2, 0, 0),
    "substance": (1.5, -1.2, 0),
    "news": (0, 0.3, 0),
    "names something": (0, 0.4, 0),
    "opens a thread": (0.1, 0.4, 0),
    "only asks": (-1.3, 0, 0),
    "thread": (0, 0.5, 0),
    "like the best": (0.1, 0.2, 0),
    "newer on that subject": (0.6, -0.5, 0),
    "has facts": (0.5, 0, 0),
    "its facts": (0.5, 0, 0),
    "note": (1, 0, 0),
    "meaning of a note": (0.2, 0, 0),
    "keywords of a note": (0.5, 0, 0),
}
"""`benchmarks/fit.py` fits these. Each signal has three numbers:

1. its weight in a chat with an assistant;
2. what is added in a conversation among people, where a message's neighbours say more about it;
3. what is added where the classifier knows no subjects, or there is none.
"""

CHOSEN = {
    "exact": 4.0,
    "stands out": 1.0,
    "said again": -3.0,
    "same question": -5.0,
    "document": -0.2,
    "summary": -1.0,
    "tool": -4.0,
}
"""These are not fitted, because the conversations of the fit have too few such cases."""


def weights_for(among_people: float, *, has_subjects: bool) -> dict[str, float]:
    """The weights for one search. `among_people` is the share of people's messages that follow another person's."""
    return blend(round(among_people, 1), has_subjects)


@lru_cache
def blend(among_people: float, has_subjects: bool) -> dict[str, float]:
    """Add up each signal's numbers, as far as they apply."""
    fitted = {
        name: base + among_people * for_people + (0 if has_subjects else without_subjects)
        for name, (base, for_people, without_subjects) in FITTED.items()
    }
    return fitted | CHOSEN
