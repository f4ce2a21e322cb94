"""Evens out the ways in which one word can be written.

`normalize` and `fold` take out what no pattern or word list needs: invisible characters, and the reading aids that most
text leaves out. `unaccented` goes further, for keywords. A mark that makes another letter or word always stays, such as
a Japanese dakuten, an Indic vowel sign, a Thai tone mark or the breve of the Cyrillic short i.
"""

import re
import unicodedata

NON_JOINER = "\u200c"
"""Persian writes this between the parts of a word, or a space, or nothing. `normalize` keeps it only there."""

_ARABIC = "\u0620-\u06d5"
_CYRILLIC = "\u0400-\u052f"
_ACCENTS = "\u0300-\u036f"

# These are Unicode's default ignorable characters: the soft hyphen, zero-width characters, marks of writing direction,
# fillers, variation selectors and tags.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b\u200d-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]"
    f"|{NON_JOINER}(?<![{_ARABIC}]{NON_JOINER})|{NON_JOINER}(?![{_ARABIC}])"
)
_HEBREW_POINTS = "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\ufb1e"
_ARABIC_POINTS = "\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed\u08ca-\u08ff"
_SYRIAC_POINTS = "\u0730-\u074a"
_TATWEEL = "\u0640"
_STRESS_MARKS = "\u0300\u0301"
_READING_AIDS = re.compile(
    f"[{_HEBREW_POINTS}{_ARABIC_POINTS}{_SYRIAC_POINTS}{_TATWEEL}]|[{_STRESS_MARKS}](?<=[{_CYRILLIC}].)"
)
_OPTIONAL_SPELLINGS = {
    "i\u0307": "i",  # Case folding turns the Turkish İ into an i with a second dot.
    "ё": "е",
    "ѐ": "е",
    "ѝ": "и",
}

_HAMZA_AND_MADDA = "\u0653-\u0655"
_NUKTAS = "\u093c\u0a3c\u0abc"  # Devanagari, Gurmukhi and Gujarati may leave theirs out. Bengali and Odia may not.
_DIACRITICS = re.compile(f"(?<![{_CYRILLIC}])[{_ACCENTS}]|[{_HAMZA_AND_MADDA}{_NUKTAS}]")
_DIGIT_ZEROS = (0x0660, 0x06F0, 0x0966)  # Arabic, Persian and Devanagari
_PLAIN_LETTERS = str.maketrans(
    {
        # Unicode does not take these Latin letters apart into a base and a mark.
        **{"đ": "d", "ð": "d", "ħ": "h", "ı": "i", "ł": "l", "ø": "o", "ŧ": "t", "æ": "ae", "œ": "oe", "þ": "th"},
        "\u02bb": "",  # The Hawaiian okina is often left out.
        "\u0671": "\u0627",  # Alef wasla becomes alef.
        "\u0649": "\u064a",  # Alef maksura becomes yeh.
        "\u06cc": "\u064a",  # The Persian yeh becomes the Arabic one.
        "\u06a9": "\u0643",  # The Persian kaf becomes the Arabic one.
        "\u0629": "\u0647",  # Teh marbuta becomes heh.
        "\u06d5": "\u0647",  # This is what is left of the Persian heh with a hamza.
        "\u0901": "\u0902",  # The Devanagari candrabindu becomes an anusvara.
        **{chr(zero + digit): str(digit) for zero in _DIGIT_ZEROS for digit in range(10)},
    }
)


def normalize(text: str) -> str:
    """Normalise character width, and remove invisible characters, vowel points and stress marks. Case is kept."""
    if text.isascii():
        return text
    # Invisible characters go first, because one that stands between a letter and its mark keeps them from joining.
    composed = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return _READING_AIDS.sub("", composed)


def fold(text: str) -> str:
    """Normalise a text and its case, so that all spellings of a word compare equal, apart from their accents."""
    if text.isascii():
        return text.lower()
    folded = normalize(text).casefold()
    for spelling, usual in _OPTIONAL_SPELLINGS.items():
        folded = folded.replace(spelling, usual)
    return folded


def unaccented(word: str) -> str:
    """A folded word as it is typed in a hurry, or on a keyboard that lacks its accents and special letters."""
    if word.isascii():
        return word
    bare = _DIACRITICS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare.translate(_PLAIN_LETTERS))
