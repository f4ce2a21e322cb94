"""What each signal adds to a row's rank, in log-odds."""

FITTED = {
    "meaning": 0.29,
    "meaning of the reply": 0.08,
    "meaning nearby": 0.2,
    "keywords in the thread": 0.91,
    "wish that applies": 0.33,
    "keywords nearby": 1.46,
    "answers a question": 1.05,
    "speaker": 1.0,
    "only speaker": 1.36,
    "date": 1.22,
    "tells a time": 1.44,
    "tells a number": 1.03,
    "long turn": -2.11,
    "substance": 0.41,
    "first person": 0.79,
    "names something": 0.46,
    "opens a thread": 0.63,
    "standing wish": 1.69,
    "preference": 0.62,
    "thread": 0.26,
    "like the best": 0.4,
}
"""By `benchmarks/fit.py`, on conversations from LoCoMo (Maharana et al., 2024) and BEAM (Tavakoli et al.)."""

CHOSEN = {
    "keywords": 0.5,
    "assistant": -3.0,
    "note": 2.5,
    "meaning of a note": 0.4,
    "keywords of a note": 1.5,
    "document": -0.2,
    "tool": -3.5,
    "stands out": 1.0,
    "exact": 4.0,
    "identity": 6.0,
    "assistant asked for": 4.5,
}
"""For what those conversations do not hold. A note starts level with a turn that says something of substance."""

WEIGHTS = FITTED | CHOSEN
