"""Marks the surface features of a text. They are bits, which are stored with its row and add a little to its rank."""

import re

from langgraph_memory.language.terms import quarters

TIMED = 1 << 1
"""The text says when something happened."""
ASKS = 1 << 2
NAMES = 1 << 4
"""The text names a person, a place or a title."""
PREFERENCE = 1 << 5
CORE = 1 << 8
"""The row is a fact that is marked as part of the profile. It is the highest bit, so the ledger's index finds it."""

_TIMED = frozenset(
    """yesterday today tonight tomorrow ago last next recently since week weekend weeks month months year years monday
    tuesday wednesday thursday friday saturday sunday january february march april june july august september october
    november december""".split()  # noqa: SIM905
)
_TIMED_UNSPACED = re.compile(r"[昨今明先来去毎][日週月年天]|\d[日月年時]|曜|最近|週末")
_QUESTION_AT_END = re.compile(r"(?:\?|[すたん]か|っけ|教えて(?:ください)?)\W*$")
_ENDING_CHARACTERS = 12
_QUESTION_AT_START = re.compile(
    r"(?:(?:what|where|who|how)'?s|(?:what|where|when|who|how) (?:is|are|was|do|did)"
    r"|(?:tell|remind) me)\b[^.!]*\W*$"
)
# A name shows as a capital in mid-sentence (unless it follows a greeting), as a quotation, or as a word in katakana.
_NAME = re.compile(r' (?<=[a-z] )(?<!Hey )(?<!Hi )(?<!Thanks )[A-Z][\w]|"\w|[ァ-ー]{3}|「')
_SENTENCE_BREAK = re.compile(r"[.!] |[。！\n].")
_LONGEST_BARE_QUESTION = 100
"""A longer question, in quarters of a token, probably tells something as well."""
_PREFERENCE = frozenset(
    "prefer prefers preference rather favorite favourite hate hates dislike dislikes avoid avoids".split()  # noqa: SIM905
)
_PREFERENCE_UNSPACED = re.compile("好き|好み|嫌い|苦手|いつも|派です|喜欢|讨厌")
_SET_OFF = re.compile(r"[:：]\s*\D{10}|[\"“„«「『].{8}|(?<!\w)['‘].{12,}['’](?!\w)|\n")


def traits_of(text: str, folded: str, words: list[str]) -> int:
    """The traits of a text, given with its folded form and its words."""
    traits = 0
    is_ascii = folded.isascii()
    if not _TIMED.isdisjoint(words) or (not is_ascii and _TIMED_UNSPACED.search(folded)):
        traits |= TIMED
    if _QUESTION_AT_END.search(folded[-_ENDING_CHARACTERS:]) or _QUESTION_AT_START.match(folded):
        traits |= ASKS
    if _NAME.search(text):
        traits |= NAMES
    if not _PREFERENCE.isdisjoint(words) or (not is_ascii and _PREFERENCE_UNSPACED.search(folded)):
        traits |= PREFERENCE
    return traits


def may_quote(text: str) -> bool:
    """Whether a part of a text is set off from the rest by a colon, quotation marks or a line break."""
    return bool(_SET_OFF.search(text))


def only_asks(text: str, traits: int) -> bool:
    """Whether a text with these traits is one short question, and so tells nothing."""
    return bool(traits & ASKS) and quarters(text) <= _LONGEST_BARE_QUESTION and not _SENTENCE_BREAK.search(text)
