"""Cuts text into the units that the rest of the library counts: keyword terms, tokens and passages.

It works in any script and needs no dictionary. Scripts with spaces are cut into *words*, which are stemmed. Unspaced
scripts, such as Japanese, are cut into *pieces* of one or two characters. A *term* is the number that stands for a
stem or a piece in the keyword index. Terms are stored, so a change here needs a new `DERIVATION_VERSION`.
"""

import re
import threading
from collections.abc import Iterable
from functools import lru_cache
from string import ascii_lowercase
from zlib import crc32

import Stemmer  # type: ignore[import-not-found]

from langgraph_memory.language.spelling import NON_JOINER, unaccented
from langgraph_memory.language.spelling import fold as fold
from langgraph_memory.language.words import HAN_GRAMMAR, HIRAGANA_GRAMMAR, IRREGULAR, LANGUAGE_MARKERS, STOP_WORDS

_HAN = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_HIRAGANA = "\u3041-\u3096"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_OTHER_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\uac00-\ud7a3"  # Thai, Lao, Burmese, Khmer and Hangul
_UNSPACED = re.compile(f"([{_HAN}]+)|([{_HIRAGANA}]+)|([{_KATAKANA}]+|[{_OTHER_UNSPACED}]+)")
_WORD = re.compile("[\\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff]+")  # `\w` lacks the vowel signs of Indic scripts.
_WORD_IN_PARTS = re.compile(rf"\b\w+(?:{NON_JOINER}\w+)+")
_PUNCTUATION_TO_SPACE = {code: code if chr(code).isalnum() else " " for code in range(128)}
_CODE = re.compile(r"(?<![a-z0-9])[a-z0-9]{1,32}(?:[-_./:@#][a-z0-9]{1,32})+")
"""Letters and digits joined by punctuation. With a digit or an @ it is a code, such as ZX-9981 or an address."""
_CODE_SIGN = re.compile(r"[\d@]")
_KATAKANA_TO_HIRAGANA = {code: code - 0x60 for code in range(0x30A1, 0x30F7)}
_LONGEST_WORD = 64
_RESPELT_LENGTHS = range(5, 21)

_stemmers = threading.local()  # A Snowball stemmer keeps state while it works, so each thread needs its own.


def split_words(folded: str) -> tuple[list[str], list[str]]:
    """The words of a folded text, and its pieces. A whole code, without its punctuation, counts as a piece too."""
    pieces = []
    if _CODE_SIGN.search(folded):
        codes = filter(_CODE_SIGN.search, _CODE.findall(folded))
        pieces = [code.translate(_PUNCTUATION_TO_SPACE).replace(" ", "") for code in codes]
    if folded.isascii():
        return folded.translate(_PUNCTUATION_TO_SPACE).split(), pieces
    for han, hiragana, other in _UNSPACED.findall(folded):
        pieces += _pieces_of_run(han, hiragana, other)
    spaced = _UNSPACED.sub(" ", folded).replace("_", " ")
    words = _WORD.findall(spaced)
    if NON_JOINER in spaced:  # Others write such a word with a space or with nothing, so it counts in both forms.
        words += [word.replace(NON_JOINER, "") for word in _WORD_IN_PARTS.findall(spaced)]
    return words, pieces


@lru_cache(maxsize=8192)
def _pieces_of_run(han: str, hiragana: str, other: str) -> list[str]:
    """The pieces of a run of characters in one script. Two of the three arguments are empty."""
    if han:  # A single Han character has a meaning, so it is a piece as well.
        return [piece for piece in (*han, *_pairs(han)) if not HAN_GRAMMAR.issuperset(piece)]
    if hiragana:
        return [pair for word in HIRAGANA_GRAMMAR.split(hiragana) for pair in _pairs(word)]
    return _pairs(other.translate(_KATAKANA_TO_HIRAGANA)) or [other]


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def language_of(words: list[str]) -> str:
    """The language whose stop words a text uses most. In doubt it is English."""
    markers = LANGUAGE_MARKERS.keys() & words
    if not markers:
        return "english"
    candidates = ["english"]
    for marker in sorted(markers):  # The order settles ties, so it must be the same in every process.
        candidates += LANGUAGE_MARKERS[marker]
    return max(dict.fromkeys(candidates), key=lambda language: len(STOP_WORDS[language].intersection(words)))


def _stemmer(language: str) -> Stemmer.Stemmer:
    of_this_thread = vars(_stemmers)
    if language not in of_this_thread:
        of_this_thread[language] = Stemmer.Stemmer(language, maxCacheSize=0)
    return of_this_thread[language]


def stem(word: str, language: str) -> str:
    """The stem of a folded word, without accents."""
    base = IRREGULAR.get(word, word) if language == "english" else word
    root: str = _stemmer(language).stemWord(base[:_LONGEST_WORD])
    return unaccented(root)


def _stems(word: str, language: str) -> list[str]:
    """The stem of a word without its accents and then, if that is another, its stem with them.

    A stemmer reads accents. Only the first stem joins "résumés" to "resumes", and only the second joins "informação"
    to "informações".
    """
    spellings = dict.fromkeys((unaccented(word), word))
    return list(dict.fromkeys(stem(spelling, language) for spelling in spellings))


@lru_cache(maxsize=1 << 15)
def term_of(piece: str) -> int:
    """The number that stands for a stem or a piece in the index. It fits a signed 32-bit column."""
    return crc32(piece.encode(errors="replace")) >> 1


@lru_cache(maxsize=1 << 16)
def _word_terms(word: str, language: str) -> tuple[int, ...]:
    return tuple(map(term_of, _stems(word, language)))


def word_term(word: str, language: str) -> int:
    """The term by which to look a word up. It is the same with the word's accents and without them."""
    return _word_terms(word, language)[0]


def terms_of(words: list[str], pieces: Iterable[str]) -> list[int]:
    """The terms to index for what `split_words` gave, repeats included."""
    language = language_of(words)
    stop_words = STOP_WORDS[language]
    terms: list[int] = []
    for word in words:
        if word not in stop_words:
            terms += _word_terms(word[:_LONGEST_WORD], language)
    terms += map(term_of, pieces)
    return terms


_keyword_stems = lru_cache(maxsize=1 << 14)(_stems)


def keywords(text: str) -> set[str]:
    """The distinctive content words of a text: stems, codes, and the pairs of characters in unspaced scripts."""
    words, pieces = split_words(fold(text))
    language = language_of(words)
    stems = {root for word in set(words) - STOP_WORDS[language] for root in _keyword_stems(word, language)}
    longer_pieces = {piece for piece in pieces if len(piece) > 1}
    lone_characters = set(pieces) - longer_pieces - set("".join(longer_pieces))
    return stems | longer_pieces | lone_characters


@lru_cache(maxsize=1024)
def other_stems(word: str) -> tuple[int, ...]:
    """The word's terms in every language. A short text may have been indexed under the wrong one."""
    return tuple({term_of(root) for language in STOP_WORDS for root in _stems(word, language)})


@lru_cache(maxsize=256)
def respellings(word: str, language: str) -> tuple[int, ...]:
    """The terms of every word that is one typo away. Short words and codes have none, since they must be exact."""
    if not (len(word) in _RESPELT_LENGTHS and word.isalpha() and word.isascii()):
        return ()
    cuts = [(word[:position], word[position:]) for position in range(1, len(word) + 1)]  # The first letter is trusted.
    deleted = [head + tail[1:] for head, tail in cuts]
    swapped = [head + tail[1:2] + tail[:1] + tail[2:] for head, tail in cuts]
    inserted_or_replaced = []
    for head, tail in cuts:
        for rest in (tail, tail[1:]):
            inserted_or_replaced += [f"{head}{letter}{rest}" for letter in ascii_lowercase]
    stems = _stemmer(language).stemWords(deleted + swapped + inserted_or_replaced)
    # This is `term_of` without its cache, which these hundreds of non-words would flush.
    return tuple({crc32(root.encode()) >> 1 for root in stems})


QUARTERS_PER_TOKEN = 4
_NARROW = re.compile("[\x00-\u2e7f]+")


def quarters(text: str) -> int:
    """The size of `text` in quarters of a token. Unlike whole tokens, quarters add up without rounding.

    A narrow character is one quarter. A wide one, such as a CJK character or an emoji, is a whole token.
    """
    if text.isascii():
        return len(text)
    wide = len(_NARROW.sub("", text))
    return len(text) - wide + QUARTERS_PER_TOKEN * wide


def count_tokens(text: str) -> int:
    """An estimate of the tokens in `text`, rounded up."""
    return (quarters(text) + QUARTERS_PER_TOKEN - 1) // QUARTERS_PER_TOKEN


PASSAGE = 480
"""The size of the longest passage, in quarters of a token. The MiniLM embedder reads only 128 tokens."""

# A passage ends at a paragraph if it can, else at a sentence, a clause or a word. Each pattern finds the last of these.
_BREAKS = [re.compile(rf"(?s).*(?:{gap})") for gap in (r"\n\s*\n", r"[.!?]\s|[。！？\n]", r"[,;:]\s|[、，]", r"\s")]
_NOT_SPACE = re.compile(r"\S")


def split_passages(text: str) -> list[tuple[int, int]]:
    """The start and stop of each passage of a text. Together they cover all of it but some white space."""
    spans = []
    stop = 0
    while content := _NOT_SPACE.search(text, stop):
        start = content.start()
        stop = _end_of_passage(text, start)
        spans.append((start, stop))
    return spans if len(spans) > 1 else [(0, len(text))]


def _end_of_passage(text: str, start: int) -> int:
    longest = text[start : start + PASSAGE]
    while (excess := quarters(longest) - PASSAGE) > 0:
        longest = longest[: -max(1, excess // QUARTERS_PER_TOKEN)]
    limit = start + len(longest)
    if limit < len(text):
        halfway = start + len(longest) // 2  # An earlier break would leave the passage too short.
        for pattern in _BREAKS:
            if up_to_break := pattern.match(text, halfway, limit):
                return up_to_break.end()
    return limit
