"""What each signal adds to a row's rank, in log-odds."""

FITTED = {
    "meaning": 0.27,
    "meaning of the reply": 0.27,
    "meaning nearby": 0.17,
    "keywords in the thread": 0.6,
    "wish that applies": 0.25,
    "keywords nearby": 1.36,
    "answers a question": 1.05,
    "speaker": 0.98,
    "only speaker": 1.32,
    "date": 1.2,
    "tells a time": 1.47,
    "tells a number": 1.07,
    "long turn": -1.78,
    "substance": 0.19,
    "news": 0.26,
    "first person": 0.7,
    "names something": 0.43,
    "opens a thread": 0.56,
    "standing wish": 2.03,
    "preference": 0.71,
    "thread": 0.41,
    "like the best": 0.34,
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
    "same question": -6.0,
    "exact": 4.0,
    "identity": 6.0,
    "assistant asked for": 4.5,
}
"""For what those conversations do not hold. A note starts level with a turn that says something of substance."""

WEIGHTS = FITTED | CHOSEN
