"""Loads the date words of each language from the files in `words/`.

A line of a file is `tokens: words`. A token is a kind's letter and then its value, as in `S-1 Uweek: 先週`.
`tokens` lists the kinds. Among the words, `_` is a space, a hyphen or an apostrophe, and `(a|b|)` lists alternatives.
A `;` adds one to the value, so one line holds all twelve months. A later line overrules an earlier one.
Lines that start with `@` hold settings.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

Token = tuple[str, Any]
"""A kind's letter, and a value whose type depends on the kind."""

LANGUAGES_BY_SCRIPT = {
    "latin": ("en", "es", "pt", "fr", "de", "it", "nl", "id", "tr", "pl", "sv", "vi", "hi_latn"),
    "cyrillic": ("ru", "uk"),
    "kana": ("ja",),
    "han": ("zh",),
    "hangul": ("ko",),
    "arabic": ("ar",),
    "devanagari": ("hi",),
    "thai": ("th",),
}
_UNSPACED = "\u0e00-\u0e7f\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
"""The characters of scripts in which a date word may touch the next word. Each is a piece of its own."""

PIECE = re.compile(rf"\d+(?:[-/.:]\d+|,\d{{1,3}}(?!\d))*|[\u0900-\u0963]+|[^\W\d_{_UNSPACED}]+|[^ \t]")
"""A number with its inner punctuation, a word, or any other single character."""

_DATE_KINDS = frozenset("DEHMmUWwZdky")
_BORROWED_KINDS = frozenset("DHMUWSL")
_SHORTEST_TELLING = 5
_ALTERNATIVES = re.compile(r"\(([^)]*)\)")
_ACCENTS = re.compile("(?<=[a-zеا])[\u0300-\u036f\u0653-\u0655]+")
_PLAIN_LETTERS = (("ı", "i"), ("ł", "l"), ("đ", "d"), ("’", "'"))


class Language(NamedTuple):
    """One language's words and habits."""

    phrases: dict[str, tuple[Token, ...]]
    settings: dict[str, tuple[str, ...]]


class Script(NamedTuple):
    """What tells apart the languages of one script."""

    speakers: dict[str, list[str]]
    """The languages that know each word. A long date word counts twice, as it is seldom in a text by chance."""
    cues: frozenset[str]
    """Every date that is written without digits holds one of these pieces."""


def plain(text: str) -> str:
    """The text without the accents that people often leave out when they type."""
    if text.isascii():
        return text
    for letter, replacement in _PLAIN_LETTERS:
        text = text.replace(letter, replacement)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))


@cache
def language(code: str) -> Language:
    """The words of a language, read on first use."""
    phrases: dict[str, tuple[Token, ...]] = {}
    settings = {}
    text = (Path(__file__).parent / "words" / f"{code}.txt").read_text(encoding="utf-8")
    for line in plain(text).splitlines():
        head, _, body = line.partition(": ")
        if head.startswith("@"):
            settings[head[1:]] = tuple(body.split())
            continue
        for step, words in enumerate(body.split(";")):
            tokens = tuple(_token(name, step) for name in head.split())
            for word in words.split():
                phrases.update(dict.fromkeys(_spellings(word), tokens))
    # Japanese with no kana looks like Chinese, so Chinese knows the longer Japanese date words too.
    for lender in settings.get("borrows", ()):
        phrases = _loanwords(lender, shortest=2) | phrases
    return Language(phrases, settings)


@cache
def phrases_by_first_piece(code: str) -> dict[str, list[tuple[str, tuple[Token, ...]]]]:
    """A language's phrases, longest first. English date words are among them, since people mix them in."""
    phrases = _loanwords("en", shortest=4) | language(code).phrases
    index = defaultdict(list)
    for phrase in sorted(phrases, key=len, reverse=True):
        index[_pieces(phrase)[0]].append((phrase, phrases[phrase]))
    return dict(index)


@cache
def script(name: str) -> Script:
    """The words of all languages that are written in a script."""
    speakers = defaultdict(list)
    cues = set()
    for code in LANGUAGES_BY_SCRIPT[name]:
        known, telling = set(), set()
        for phrase, tokens in language(code).phrases.items():
            if tokens[0][0] in _DATE_KINDS or tokens[-1][0] in _DATE_KINDS:
                pieces = _pieces(phrase)
                known.update(pieces)
                # The longest piece is usually the rarest, so it lets the fewest texts through.
                cues.add(max(pieces, key=len))
                if len(phrase) >= _SHORTEST_TELLING:
                    telling.add(phrase)
            elif tokens[0][0] != "q":
                known.add(phrase)
        for word in (*known, *telling):
            speakers[word].append(code)
    return Script(dict(speakers), frozenset(cues))


def _loanwords(code: str, *, shortest: int) -> dict[str, tuple[Token, ...]]:
    """The date words of a language that are long enough not to mean something else in another."""
    phrases = language(code).phrases.items()
    return {phrase: tokens for phrase, tokens in phrases if tokens[0][0] in _BORROWED_KINDS and len(phrase) >= shortest}


def _pieces(phrase: str) -> list[str]:
    return phrase.split() if phrase.isascii() and phrase.replace(" ", "").isalpha() else PIECE.findall(phrase)


def _token(name: str, step: int) -> Token:
    kind, value = name[0], name[1:]
    return kind, int(value) + step if value.lstrip("-").isdigit() else value


def _spellings(word: str) -> list[str]:
    word = word.replace("_", " ")
    if "(" not in word:
        return [word]
    choices = [part.split("|") for part in _ALTERNATIVES.split(word)]
    return ["".join(choice) for choice in product(*choices)]
