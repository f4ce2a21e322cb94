"""Finds the words that a text is about, and weighs each by how rare it is.

A rare word is *telling*: a reply that has it probably took it from the memory. A common word may be there by chance.
"""

import math
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from langgraph_memory.language import spelling
from langgraph_memory.language.terms import fold, language_of, split_words, stem, term_of, word_term
from langgraph_memory.language.words import FRAMING, HAN_GRAMMAR, HIRAGANA_GRAMMAR, JAPANESE_FRAMING, MONTHS, STOP_WORDS

_LANGUAGE_CODES = {
    "english": "en",
    "german": "de",
    "french": "fr",
    "spanish": "es",
    "italian": "it",
    "portuguese": "pt",
    "dutch": "nl",
    "swedish": "sv",
    "russian": "ru",
}
# Word frequencies are on the Zipf scale, where 6 is once in a thousand words and 3 is once in a million.
_COMMON_ZIPF = 5.8
"""A word as frequent as "part" or "time" gets the least weight."""
_RARE_ZIPF = 4.6
"""A word as rare as "diet" or "nurse" gets the full weight of 1."""
_MAX_NAME_ZIPF = 5.5
_LEAST_WEIGHT = 0.1
_FRAGMENT_WEIGHT = 0.35
"""The weight of a small number, a word for a time, a lone verb stem, or a pair of characters that is no word."""
_SHORTEST_PREFIX = 6
"""Two rare words count as forms of one, like "diabetes" and "diabetic", only if they share this many letters."""

USER_NOUNS = dict.fromkeys(_LANGUAGE_CODES, frozenset({"user"})) | {
    "german": frozenset({"user", "nutzer", "nutzerin", "benutzer", "benutzerin"}),
    "french": frozenset({"user", "utilisateur", "utilisatrice"}),
    "spanish": frozenset({"user", "usuario", "usuaria"}),
    "italian": frozenset({"user", "utente"}),
    "portuguese": frozenset({"user", "usuário", "usuária"}),
    "dutch": frozenset({"user", "gebruiker"}),
}
"""What a note calls the user, in each language."""
_OTHER_MONTHS = """
    januar februar märz mai juni juli oktober dezember
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
"""
_DAYS = """
    monday tuesday wednesday thursday friday saturday sunday weekend daily weekly monthly yesterday tomorrow
    montag dienstag mittwoch donnerstag freitag samstag sonntag wochenende täglich
    lunes martes miércoles jueves viernes sábado domingo lundi mardi mercredi jeudi vendredi samedi dimanche
"""
_TIME_WORDS = frozenset([*MONTHS, *_OTHER_MONTHS.split(), *_DAYS.split()])
"""Words for days and months. Any reply may have one, so they are never names, and never rare."""
_MONTH = f"(?P<month>{'|'.join([*MONTHS, *_OTHER_MONTHS.split()])})"
_DATES = (
    re.compile(rf"\b(?P<day>\d\d?)(?:st|nd|rd|th|\.)? (?:of |de )?{_MONTH}\b"),
    re.compile(rf"\b{_MONTH} (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?\b"),
    re.compile(r"(?P<month>\d\d?月)(?P<day>\d\d?)[日号]"),
)
_UNSPACED_TIME = re.compile(
    "[毎每今先来昨去][朝晩晚日天週周月年]|[月火水木金土日]曜日?|(?:星期|周)[一二三四五六日]|[週周]末|[上下]个月"
    "|[월화수목금토일]요일|매[일주달년]|작년|주말"
)

# fmt: off
_LIGHT_WORDS = frozenset({
    "like", "love", "prefer", "enjoy", "favourit", "favorit", "live", "work", "use", "want", "need", "know", "think",
    "name", "call", "thing", "usual", "alway", "current", "recent",
    "wohn", "wohnt", "lebt", "heisst", "viv", "llam", "gust",
    "好", "住", "働", "使", "持", "思", "言", "申", "名前", "喜欢",
})
"""Stems that get the least weight, as many statements about a person have them. "I like tea" is about tea."""
_SELF_AND_FILLER = frozenset({
    "i", "im", "ive", "m", "ve", "s", "re", "me", "my", "you", "your", "user", "users", "the", "an", "am", "is", "are",
    "have", "has", "so", "ok", "okay", "also", "now", "just", "actually", "btw", "oh", "well", "currently",
    "ich", "mein", "meine", "nutzers", "benutzers", "je", "j", "mon", "ma", "mes", "yo", "mi", "mis",
    "io", "mio", "mia", "eu", "meu", "minha", "ik", "mijn", "jag", "я", "мой", "моя",
})
"""Pronouns for the user, and fillers. They are never among the words that a text is about."""
# fmt: on
_UNSPACED_SELF = re.compile("ユーザー[はがの]?|(?:私|わたし|僕|俺|あなた)[はがの]?|用户|사용자[는가의]?|[저나]는")
_FIRST_PERSON_QUESTION = re.compile(
    r"\b(?:i|my|mine|our|ich|meine?[mnrs]?|je|mon|ma|mes|mis?|mi[oa]|meu|minha|ik|mijn|я|мо[йяеи])\b|[^\x00-\u2e7f]"
)
"""Chinese, Japanese and Korean leave the "I" out, so any question in them may be about its speaker."""
_ASKS = re.compile(r"\?|か[。\s]*$|っけ|教えて|\b(?:tell|remind|recap|what|whats|where|when|who|which)\b")
_ACKNOWLEDGEMENT = re.compile(r"(?:ok|okay|noted|got it|sure|fine|了解です|承知しました|わかりました)\W*")

_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3})|(?<=[1-9]\d)\.(?=\d00\b(?!\.\d))")
_THOUSANDS_AS_K = re.compile(r"\b(\d{2,3})[kK]\b")
_VALUE = re.compile(r"(?!(?:19|20)\d\d$|\d00$|1000$)(?:\D*\d){3}")
"""Three or more digits, other than a year or a round number."""
_NAME = re.compile(r"(?<=[a-zà-öø-ÿа-я0-9] )[A-ZÀ-ÖØ-ÞА-Я]\w+")
_GERMAN_NAME = re.compile(r"\b(?:in|aus|nach|bei|heißt|heiße|namens) ([A-ZÄÖÜ]\w+)")
"""German capitalises every noun, but one that follows these words without an article is usually a name."""
_UNSPACED_HOME = re.compile(
    "([\u3400-\u9fff]{2})[市県都府]?に住|住在([\u3400-\u9fff]{2})|([가-힣]{2})(?:에서?)? [살산삽]"
)
"""These scripts have no capitals, but the place where someone lives is a name."""
_AFTER_YOUR = re.compile(r"\b(?:your|deine?[mnrs]?|tus?|votre) (\w+)")
_KANA_AND_KANJI = re.compile("(?=([ぁ-ん]{2}[\u3400-\u9fff]))")
_KOREAN_VERB = re.compile(r"(?<![가-힣])[가-힣](?:다|아|어|요)(?![가-힣])")
_HAN_RUN = re.compile(r"([\u3005\u3400-\u9fff]+)([ぁ-ん]?)")
_NOUN_ENDINGS = ("", *"はがをにでとのもへだ")
_KATAKANA_WORD = re.compile("[ァ-ヺー]{2,}")
_HIRAGANA_RUN = re.compile("(?<![\u3400-\u9fffぁ-ん])[ぁ-ん]{3,}|(?<=[はがをにでとのもへ])[ぁ-ん]{3,}")
_HANGUL_STEM = re.compile(r"(?<![가-힣])[가-힣]{2}")
_KANA = re.compile("[ぁ-ヺ]")
_UNSPACED = re.compile("[\u3005\u3040-\u9fff\uac00-\ud7af]")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


class Words(NamedTuple):
    """A text, prepared for looking up another text's content words in it."""

    folded: str
    stems: frozenset[str]
    names: frozenset[str]
    """The stems that are written as names, which in most languages means with a capital in mid-sentence."""
    lowercase: frozenset[str]
    """The stems that are written without a capital, and so are not meant as names."""
    after_your: frozenset[str]
    """The stems that follow "your", and so are said of the user."""

    def has(self, word: str) -> bool:
        return word in self.stems or bool(_UNSPACED.match(word) and word in self.folded)

    def has_derivative(self, word: str) -> bool:
        """Whether the text has a word that begins like this stem, as "pregnancy" does for "pregnant"."""
        prefix = word[: max(_SHORTEST_PREFIX, len(word) - 1)]
        return len(prefix) >= _SHORTEST_PREFIX and word.isalpha() and any(s.startswith(prefix) for s in self.stems)


def normalize(text: str) -> str:
    """Normalise the spelling, and write "87,000", "87.000" and "87k" as "87000"."""
    return _THOUSANDS_AS_K.sub(r"\g<1>000", _THOUSANDS_SEPARATOR.sub("", spelling.normalize(text)))


def _dates_in(folded: str) -> set[str]:
    """Each day of a month that a text names, as one word. "14 March" is telling, although neither of its parts is."""
    return {f"{date['day']} {date['month']}" for pattern in _DATES for date in pattern.finditer(folded)}


@lru_cache(maxsize=4096)
def guess_language(text: str) -> str:
    """The language of a text's spaced words. Where stop words leave a doubt, word frequencies settle it.

    The keyword index takes "El usuario trabaja de noche" for English, in which "noche" would be a rare word.
    """
    words = set(split_words(fold(text))[0])
    counts = {name: len(words & STOP_WORDS[name]) + len(words & USER_NOUNS[name]) for name in _LANGUAGE_CODES}
    most = max(counts.values())
    if not most or (counts["english"] == most and all(word.isascii() for word in words)):
        return "english"
    likely = [name for name, count in counts.items() if count == most or name == "english"]
    return max(likely, key=lambda name: sum(_zipf(_LANGUAGE_CODES[name], word) for word in words))


@lru_cache(maxsize=4096)
def words_in(text: str) -> Words:
    language = guess_language(text)
    text = normalize(text)
    folded = fold(text)
    words, codes = split_words(folded)

    def stems_of(some: Iterable[str]) -> frozenset[str]:
        # A text may be too short to show its language, and its words are then stemmed as English.
        return frozenset(stem(word, each) for word in some for each in {language, "english"})

    capitalised = map(fold, (_GERMAN_NAME if language == "german" else _NAME).findall(text))
    homes = {place for places in _UNSPACED_HOME.findall(folded) for place in places if place}
    return Words(
        folded,
        stems=stems_of(words).union(filter(str.isascii, codes), _dates_in(folded)),
        names=stems_of(name for name in capitalised if name not in _TIME_WORDS) | homes,
        lowercase=stems_of(filter(str.islower, split_words(text)[0])),
        after_your=stems_of(_AFTER_YOUR.findall(folded)),
    )


@cache
def _frequencies(language_code: str) -> dict[str, float]:
    from wordfreq import get_frequency_dict  # It takes a tenth of a second to import, and only forgetting needs it.

    frequencies: dict[str, float] = get_frequency_dict(language_code, "small")
    return frequencies


def _zipf(language_code: str, *spellings: str) -> float:
    """How common the commonest of these spellings is. A word that is too rare to be listed has 0."""
    frequencies = _frequencies(language_code)
    return 9 + math.log10(max(frequencies.get(word, 1e-9) for word in spellings))


def _weight(zipf: float) -> float:
    return min(1.0, max(_LEAST_WEIGHT, (_COMMON_ZIPF - zipf) / (_COMMON_ZIPF - _RARE_ZIPF)))


def is_value(word: str) -> bool:
    """Whether a word is a figure or a code that is unlikely to turn up by chance."""
    return bool(_VALUE.match(word))


def may_be_name(weight: float) -> bool:
    """Whether a word of this weight is rare enough that a capital letter makes it a name, and not just a heading."""
    return weight >= _weight(_MAX_NAME_ZIPF)


def content_words(text: str) -> dict[str, float]:
    """The stems that a text is about, each with how telling it is: from 0.1 for "time" to 1 for "nurse" or "4821"."""
    folded = _UNSPACED_SELF.sub(" ", fold(normalize(text)))
    words, codes = split_words(folded)
    language = guess_language(text)
    weights = dict.fromkeys((code for code in codes if code.isascii() and is_value(code)), 1.0)
    weights |= dict.fromkeys(_dates_in(folded), 1.0)
    for word in words:
        if word in STOP_WORDS[language] or word in _SELF_AND_FILLER or word in USER_NOUNS[language]:
            continue
        root = stem(word, language)
        if any(character.isdigit() for character in word):
            weights[root] = 1.0 if is_value(word) or not word.isdigit() else _FRAGMENT_WEIGHT
        else:
            # An English stem is the word's base form. In other languages it is often an unrelated word.
            spellings = (word, root) if language == "english" else (word,)
            weight = _weight(_zipf(_LANGUAGE_CODES[language], *spellings))
            is_time = word in _TIME_WORDS or word.removesuffix("s") in _TIME_WORDS
            weights[root] = min(weight, _FRAGMENT_WEIGHT) if is_time else weight
    if not folded.isascii():
        weights |= _unspaced_content_words(folded)
    return {word: _LEAST_WEIGHT if word in _LIGHT_WORDS else weight for word, weight in weights.items()}


def _unspaced_content_words(folded: str) -> dict[str, float]:
    """The same for Chinese, Japanese and Korean, whose words are found by script and in the frequency lists."""
    language_code = "ja" if _KANA.search(folded) else "zh"
    weights = dict.fromkeys(_UNSPACED_TIME.findall(folded), _FRAGMENT_WEIGHT)
    folded = _UNSPACED_TIME.sub(" ", folded)
    weights |= {word: _weight(_zipf("ja", word)) for word in _KATAKANA_WORD.findall(folded)}
    weights |= {word: _weight(zipf) for word in _KANA_AND_KANJI.findall(folded) if (zipf := _zipf("ja", word))}
    weights |= {word: _weight(_zipf("ko", word)) for word in _HANGUL_STEM.findall(folded)}
    weights |= dict.fromkeys(_KOREAN_VERB.findall(folded), _FRAGMENT_WEIGHT)
    for run in _HIRAGANA_RUN.findall(folded):
        weights |= {word: _weight(_zipf("ja", word)) for word in HIRAGANA_GRAMMAR.split(run) if len(word) >= 3}
    for run, following_kana in _HAN_RUN.findall(folded):
        if len(run) == 1 and run not in HAN_GRAMMAR:
            is_noun = following_kana in _NOUN_ENDINGS
            weights[run] = _weight(_zipf(language_code, run)) if is_noun else _FRAGMENT_WEIGHT
        for pair in (run[index : index + 2] for index in range(len(run) - 1)):
            zipf = _zipf(language_code, pair)
            if zipf:
                weights[pair] = _weight(zipf)
            elif HAN_GRAMMAR.isdisjoint(pair):
                weights[pair] = _FRAGMENT_WEIGHT
    return weights


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_BREAK.split(text) if sentence.strip()]


def index_terms(text: str) -> set[int]:
    """The terms under which the keyword index has a text's words, apart from pronouns and fillers."""
    words, pieces = split_words(_UNSPACED_SELF.sub(" ", fold(text)))
    language = language_of(words)
    # Figures are left out where there are other words, because "85,000" and "85000" are indexed differently.
    content = [word for word in words if word not in _SELF_AND_FILLER and word not in STOP_WORDS[language]]
    spelt_out = [word for word in content if not word.isdigit()]
    return {word_term(word, language) for word in spelt_out or content} | set(map(term_of, pieces))


def topic_of_question(text: str) -> set[str]:
    """The stems that a user's question about themselves asks for, such as "birthday". Other texts have none."""
    folded = fold(text)
    if not (_ASKS.search(folded) and _FIRST_PERSON_QUESTION.search(folded)):
        return set()
    return content_words(JAPANESE_FRAMING.sub(" ", folded)).keys() - _framing_stems()


@cache
def _framing_stems() -> set[str]:
    return {stem(word, "english") for word in FRAMING}


def means_the_user(name: str) -> bool:
    """Whether a name is just a word for the user, such as "user", "Nutzerin" or "ユーザー"."""
    folded = fold(name).strip()
    return any(folded in nouns for nouns in USER_NOUNS.values()) or bool(_UNSPACED_SELF.fullmatch(folded))


def is_acknowledgement(text: str) -> bool:
    """Whether a reply says no more than "OK"."""
    return bool(_ACKNOWLEDGEMENT.fullmatch(fold(text).strip()))


def written_language(text: str) -> str:
    """A text's language, including those written without spaces. Words cannot be compared across two languages."""
    folded = fold(text)
    if _KANA.search(folded):
        return "japanese"
    if _HANGUL_STEM.search(folded):
        return "korean"
    return "chinese" if _HAN_RUN.search(folded) else language_of(split_words(folded)[0])
