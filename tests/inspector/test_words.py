"""The page's words: a reason for every signal, and Japanese for every phrase."""

import re
from collections import Counter
from importlib.resources import files

from langgraph_memory.search.reasons import REASONS, in_words, reasons_of
from langgraph_memory.search.weights import CHOSEN, FITTED

STATIC = files("langgraph_memory.inspector").joinpath("static")
ENTRY = re.compile(r'^  (?:"([^"]+)"|(\w+)):\s+"[^"]*[ぁ-龯]', re.MULTILINE)
PHRASE = re.compile(
    r'\b(?:t|hint|section|field|confirmInDialog|Error)\(\s*"([^"]+)"'  # What the functions that translate are given.
    r'|"([A-Z][^"]* [^"]*[.?:])"'  # Any other sentence.
)


def translated():
    return {quoted or bare for quoted, bare in ENTRY.findall(STATIC.joinpath("words.js").read_text(encoding="utf-8"))}


def test_every_signal_belongs_to_one_reason():
    """A new or renamed weight must be given a place in `search/reasons.py`."""
    groups = Counter(signal for reason in REASONS.values() for signal in reason.signals)
    assert [signal for signal in (*FITTED, *CHOSEN, "linked", "reranker") if groups[signal] != 1] == []


def test_a_reason_sums_its_signals():
    """The largest gain comes first, a trifle is left out, and a loss has its own sentence."""
    reasons = reasons_of({"assistant": -2.6, "keywords": 1.0, "exact": 2.0, "meaning": 0.04})
    assert [(in_words(*reason), reason[1]) for reason in reasons.items()] == [
        ("Has words of the question", 3.0),
        ("Says little, or only second-hand", -2.6),
    ]


def test_every_reason_is_in_japanese_too():
    sentences = {sentence for reason in REASONS.values() for sentence in (reason.raises, reason.lowers) if sentence}
    assert sentences - translated() == set()


def test_every_phrase_of_the_page_is_in_japanese_too():
    scripts = [file.read_text(encoding="utf-8") for file in STATIC.iterdir() if file.name.endswith(".js")]
    phrases = {given or sentence for script in scripts for given, sentence in PHRASE.findall(script)}
    assert len(phrases) > 100
    assert phrases - translated() == set()
