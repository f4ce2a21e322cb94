"""What kind of statement a text is, as bits that are stored with its row."""

import re

FIRST_PERSON, TIMED, ASKS, NUMBERED, STANDING, IDENTITY, CORE = (1 << bit for bit in range(7))
"""The last three are the highest, so that the ledger finds them by a range on its index."""

_FIRST_PERSON = frozenset("i my me we our mine ich mein meine je mon yo mi mio eu meu ik mijn jag я".split())
_FIRST_PERSON_UNSPACED = re.compile("[私僕俺我]|わたし|うちの|自分")
_TIMED = frozenset(
    """yesterday today tonight tomorrow ago last next recently since week weekend weeks month months year years monday
    tuesday wednesday thursday friday saturday sunday january february march april june july august september october
    november december""".split()
)
_TIMED_UNSPACED = re.compile(r"[昨今明先来去毎][日週月年天]|\d[日月年時]|曜|最近|週末")
_NUMBER = re.compile(r"\d")
_IDENTITY = re.compile(r"\b(?:name is|call me|i work (?:at|for|as)|i live in)\b|と申します|で働いて")
_STANDING = re.compile(r"\b(?:always|never|prefers?|allergic)\b|アレルギー")


def traits_of(folded: str, words: list[str]) -> int:
    """The traits of a folded text, given its words."""
    wide = not folded.isascii()
    return (
        FIRST_PERSON * bool(not _FIRST_PERSON.isdisjoint(words) or (wide and _FIRST_PERSON_UNSPACED.search(folded)))
        | TIMED * bool(not _TIMED.isdisjoint(words) or (wide and _TIMED_UNSPACED.search(folded)))
        | ASKS * ("?" in folded)
        | NUMBERED * bool(_NUMBER.search(folded))
        | STANDING * bool(_STANDING.search(folded))
        | IDENTITY * bool(_IDENTITY.search(folded))
    )
