"""What each signal adds to a row's rank, in log-odds."""

FITTED = {
    "meaning": 0.45,
    "meaning of the reply": 0.15,
    "meaning before": 0.1,
    "keywords nearby": 1.75,
    "answers a question": 0.8,
    "speaker": 1.1,
    "only speaker": 1.3,
    "date": 1.0,
    "tells a time": 1.7,
    "tells a number": 0.8,
    "long turn": -1.8,
    "substance": 0.6,
    "first person": 0.5,
    "names something": 0.5,
    "opens a thread": 0.8,
    "standing wish": 2.3,
    "preference": 0.8,
    "thread": 0.6,
    "like the best": 0.38,
}
"""By `benchmarks/fit.py`, on conversations from LoCoMo (Maharana et al., 2024) and BEAM (Tavakoli et al.)."""

CHOSEN = {
    "keywords": 0.5,
    "assistant": -3.0,
    "note": 3.0,
    "document": -0.2,
    "tool": -3.5,
    "stands out": 1.0,
    "exact": 4.0,
    "identity": 6.0,
    "assistant asked for": 4.5,
}
"""For what those conversations do not hold. A note starts level with a turn that says something of substance."""

WEIGHTS = FITTED | CHOSEN
