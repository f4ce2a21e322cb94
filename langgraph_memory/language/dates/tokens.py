"""Turns a text into tokens whose kinds are the same in every language.

Each kind is one letter, so that `grammar` can match the kinds of a text with a regular expression.

    D  a day counted from today      H  a holiday                Z  a season
    E  a day so far before or after today, as Hindi has one word for "yesterday" and "tomorrow"
    M  a month                       W  a weekday                m w  the same, but also an ordinary word
    U  a unit, such as "week"        y k d  the marks after a year, month or day, as in 2026年5月4日
    N  a number in digits            n  a number word            a  "a", as in "a week ago"
    O  an ordinal in digits          r  an ordinal word          Y  a number that could be a year
    C  a date in digits              c  the same, but it could be a fraction, a score or a decimal
    S  "this", "next" or "previous"  s  the same, and it may follow its noun
    L  "last": previous or final     l  the same, and it may follow its noun
    V  a shift that counts weeks before a weekday, as in 下周三
    B A  "ago", before or after      I F  "from now", before or after
    P  start, middle or end          T  "to", in a range         &  "and"
    p  a preposition of time         u  a postposition of time   e  a word before a day's number
    t  "the"                         b  "between"                g  "every", or a word before a name
    o  "of", and other glue          j  a part of the day        q  what a number counts or measures
    < >  a sign of past or future    f  another common word      x  any other word      .  a sentence's end
    =  "for", which hides the tense  h  "every", after its noun  ,  a comma or a bracket
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from langgraph_memory.language.dates import lexicon
from langgraph_memory.language.dates.lexicon import PIECE, Token

# These are compiled on first use, because wide ranges of characters are slow to compile.
_SCRIPTS = (
    ("kana", "[\u3041-\u30fa]"),
    ("hangul", "[가-힣]"),
    ("han", "[\u3400-\u9fff]"),
    ("cyrillic", "[а-я]"),
    ("arabic", "[\u0621-\u064a]"),
    ("devanagari", "[\u0900-\u0963]"),
    ("thai", "[\u0e01-\u0e5b]"),
)
_LATIN_WORD = re.compile("[a-z]+")
_DIGIT = re.compile(r"\d")
_SEPARATOR = re.compile(r"([-/.:,])")
_LINK = re.compile(r"https?://\S+")
_MARKS = {
    **dict.fromkeys(".!?;。\n", "."),
    **dict.fromkeys("-–—~〜", "T"),
    **dict.fromkeys(",、()", ","),
    **dict.fromkeys("%$€£¥₩#°+*=×/", "q"),
    "&": "&",
}
_HAN_DIGITS = {**{digit: value for value, digit in enumerate("一二三四五六七八九", 1)}, "两": 2, "兩": 2}
_HAN_NUMBER = re.compile("([一二三四五六七八九])?(十)([一二三四五六七八九])?")
_YEARS = range(1900, 2100)
_LONGEST_NUMBER = len("28.12.2026-03.01.2027")
_LONGEST_COUNT = 3
_SHORTEST_INFLECTED = 5
_TWO_DIGIT_PIVOT = 50
_DENOMINATORS = (2, 3, 4, 8, 10)
_UNKNOWN: tuple[Token, ...] = (("x", ""),)


class Digits(NamedTuple):
    """A date in digits, such as 9/2."""

    readings: tuple[tuple[int, int], ...]
    """Each month and day that it may mean, in the order that its language prefers."""
    year: int | None = None
    needs_cue: bool = False
    """Whether it is more often something else, as 3/4 and 2.9 are."""


class Tokens(NamedTuple):
    """A text's tokens: one letter for each kind, and the values in the same order."""

    kinds: str
    values: tuple[Any, ...]


def tokenize(folded: str) -> Iterator[Tokens]:
    """The tokens of a folded text, once for each script that it is written in. A quick look rules out most texts."""
    text = lexicon.plain(_LINK.sub(" ", folded))
    pieces = PIECE.findall(text)
    for script_name in _scripts(text):
        script = lexicon.script(script_name)
        if script.cues.isdisjoint(pieces) and not _DIGIT.search(text):
            continue
        votes = Counter(code for piece in pieces for code in script.speakers.get(piece, ()))
        code = max(lexicon.LANGUAGES_BY_SCRIPT[script_name], key=lambda code: votes.get(code, 0))
        kinds, values = zip(*_Scanner(text, code).scan(pieces), (".", ""), strict=True)
        yield Tokens("".join(kinds), values)


def _scripts(text: str) -> list[str]:
    """The scripts to read a text in. One foreign name must not hide the dates of a text in Latin letters."""
    if text.isascii():
        return ["latin"]
    for name, sign in _SCRIPTS:
        if re.search(sign, text):
            is_mostly_latin = len(_LATIN_WORD.findall(text)) > len(re.findall(sign, text))
            return ["latin", name] if is_mostly_latin else [name]
    return ["latin"]


class _Scanner:
    """Reads one text from left to right, and takes the longest known phrase at each place."""

    def __init__(self, text: str, code: str) -> None:
        self._text = text
        self._spaced = text.replace("-", " ").replace("'", " ")
        self._phrases = lexicon.phrases_by_first_piece(code)
        self._settings = lexicon.language(code).settings
        self._past_endings = self._settings.get("past", ())
        self._future_endings = self._settings.get("future", ())

    def scan(self, pieces: list[str]) -> list[Token]:
        tokens: list[Token] = []
        piece_end = read_to = 0
        for piece in pieces:
            start = self._text.find(piece, piece_end)
            piece_end = start + len(piece)
            if start < read_to:
                continue
            found, read_to = self._phrase(piece, start) or self._other(piece, start, tokens)
            tokens += found
        return tokens

    def _phrase(self, piece: str, start: int) -> tuple[tuple[Token, ...], int] | None:
        for phrase, tokens in self._phrases.get(piece, ()):
            end = start + len(phrase)
            if phrase == piece or (self._spaced.startswith(phrase, start) and self._ends_word(end)):
                # The full stop of "Feb. 9" ends no sentence.
                is_abbreviation = tokens[0][0] in "mw" and self._text.startswith(".", end)
                return tokens, end + is_abbreviation
        return None

    def _ends_word(self, end: int) -> bool:
        piece = PIECE.match(self._text, end - 1)
        return piece is not None and piece.end() == end

    def _other(self, piece: str, start: int, earlier: list[Token]) -> tuple[tuple[Token, ...], int]:
        end = start + len(piece)
        if piece[0].isdecimal():
            return self._number(piece, start, end)
        if piece in _MARKS:
            neighbours = self._text[start - 1 : start] + self._text[end : end + 1]
            joins_words = piece == "-" and neighbours.isalpha()
            if joins_words and earlier and earlier[-1][0] not in "MmWw":
                return (), end
            return ((_MARKS[piece], ""),), end
        if piece == "'":
            return (), end
        if piece in _HAN_DIGITS or piece == "十":
            if tens := _HAN_NUMBER.match(self._text, start):
                return (("n", _HAN_DIGITS.get(tens[1], 1) * 10 + _HAN_DIGITS.get(tens[3], 0)),), tens.end()
            return (("n", _HAN_DIGITS[piece]),), end
        if len(piece) >= _SHORTEST_INFLECTED:
            if piece.endswith(self._past_endings):
                return (("<", ""),), end
            if piece.endswith(self._future_endings):
                return ((">", ""),), end
        return _UNKNOWN, end

    def _number(self, piece: str, start: int, end: int) -> tuple[tuple[Token, ...], int]:
        before = self._text[start - 1 : start]
        if len(piece) > _LONGEST_NUMBER or (before.isascii() and before.isalpha()) or before in ("$", "€", "£", "#"):
            return _UNKNOWN, end
        if len(piece) <= 2 and piece.isdecimal():
            for ending in self._settings.get("ordinal", ()):
                if self._text.startswith(ending, end) and (ending == "." or self._ends_word(end + len(ending))):
                    return (("O", int(piece)),), end + len(ending)
        if piece.count(".") == 1 and self._text.startswith(".", end) and "dotted" in self._settings:
            return self._digits(piece, has_final_dot=True), end + 1
        return self._digits(piece), end

    def _digits(self, piece: str, *, has_final_dot: bool = False) -> tuple[Token, ...]:
        """The tokens of a number, of a date in digits, or of a range of either."""
        if piece.isdecimal():
            if len(piece) <= _LONGEST_COUNT:
                return (("N", int(piece)),)
            return (("Y", int(piece)),) if int(piece) in _YEARS else _UNKNOWN
        parts = _SEPARATOR.split(piece)
        separators = set(parts[1::2])
        if separators & {":", ","}:
            # A time of day may stand between two parts of one date.
            return (("j", ""),) if ":" in separators else _UNKNOWN
        if piece.count("-") == 1 and (len(separators) > 1 or len(parts[0]) == len(parts[2]) or len(parts[0]) <= 2):
            first, last = piece.split("-")
            return (*self._digits(first), ("T", ""), *self._digits(last, has_final_dot=has_final_dot))
        if len(separators) > 1:
            return _UNKNOWN
        return self._date(parts[::2], parts[1], has_final_dot)

    def _date(self, parts: list[str], separator: str, has_final_dot: bool) -> tuple[Token, ...]:
        numbers = [int(part) for part in parts]
        match numbers:
            case [year, month] if year in _YEARS and 1 <= month <= 12 and separator != ".":
                return ("Y", year), ("M", month)
            case [month, year] if year in _YEARS and 1 <= month <= 12:
                return ("M", month), ("Y", year)
            case [year, month, day] if year in _YEARS:
                return (("C", Digits(((month, day),), year)),)
            case [first, second, year] if year in _YEARS:
                return (("C", Digits(self._readings(first, second, separator), year)),)
            case [first, second, year] if len(parts[2]) == 2 and (separator == "/" or len(parts[1]) == 2):
                year += 2000 if year < _TWO_DIGIT_PIVOT else 1900
                return (("C", Digits(self._readings(first, second, separator), year)),)
            case [first, second] if separator == "/" or "dotted" in self._settings:
                is_padded = parts[0].startswith("0") or parts[1].startswith("0")
                is_fraction = (first <= second and second in _DENOMINATORS) or first == second or numbers == [24, 7]
                needs_cue = not is_padded and (is_fraction or separator == ".")
                digits = Digits(self._readings(first, second, separator), None, needs_cue)
                return (("C" if has_final_dot else "c", digits),)
        return _UNKNOWN

    def _readings(self, first: int, second: int, separator: str) -> tuple[tuple[int, int], ...]:
        by_order = {"md": (first, second), "dm": (second, first)}
        orders = self._settings.get("order", ("dm",))
        if separator == "." and "dm" in orders:
            orders = ("dm",)
        readings = [by_order[order] for order in orders]
        return tuple((month, day) for month, day in readings if 1 <= month <= 12 and 1 <= day <= 31)
