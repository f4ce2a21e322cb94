"""Cuts a text into clauses, and reduces each to its subject and its words, so that statements can be compared.

"User lives in Oslo" and "btw I'm living in Oslo" are reduced to the same. Every word that is not known to be a filler
is kept, in its order, so a wish, a negation or another person makes two clauses differ.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from langgraph_memory.language.statements import USER_NOUNS, guess_language, normalize, sentences
from langgraph_memory.language.terms import fold, other_stems, split_words, stem, term_of
from langgraph_memory.language.words import HIRAGANA_GRAMMAR, STOP_WORDS


class Subject(Enum):
    """Whom or what a clause is about."""

    USER = auto()
    NAMED = auto()
    """The subject is among the clause's words, as in "my sister lives in Oslo"."""
    UNKNOWN = auto()
    """The clause opens its sentence without a pronoun or an article, as in "Lives in Oslo"."""
    OTHER = auto()
    """The clause goes on about someone else, as does the end of "My sister is a vet and lives in Oslo"."""


class Clause(NamedTuple):
    """One clause, without the words that vary between two ways of saying it."""

    subject: Subject
    words: tuple[str, ...]
    verb: str
    """"be" or "have" if the clause has that verb, which is not among its `words`. Otherwise it is empty."""
    is_asserted: bool
    """This is false in a question, and after a word such as "if" or "wish"."""


class _Grammar(NamedTuple):
    """The words of one language that are left out of a clause's `words`. Each field is separated by spaces."""

    first_person: str
    determiners: str
    """The possessives and definite articles, with which a subject other than the user begins."""
    be: str = ""
    have: str = ""
    fillers: str = ""
    second_person: str = ""
    """These mean the user when a model writes them."""


_GRAMMARS = {
    "english": _Grammar(
        first_person="i im ive",
        determiners="my the",
        be="am is are m re im",
        have="have has ve ive",
        fillers="a an s do does so ok okay also now just actually btw fyi oh well currently still really hi hey hello "
        "yeah lol anyway tbh please",
        second_person="you",
    ),
    "german": _Grammar(
        first_person="ich",
        determiners="mein meine der die das",
        be="bin bist ist sind",
        have="habe hab hast hat",
        fillers="ein eine einen des ja also auch jetzt übrigens eigentlich aktuell zurzeit derzeit halt hallo bitte",
        second_person="du",
    ),
    "spanish": _Grammar(
        first_person="yo soy estoy tengo",
        determiners="mi mis su sus el la los las",
        be="soy estoy eres estás es está",
        have="tengo tienes tiene",
        fillers="un una me se ahora actualmente también pues bueno hola oye",
        second_person="tú eres estás tienes",
    ),
    "french": _Grammar("je j", "mon ma mes le la l les", "suis est", "ai a", "un une maintenant aussi"),
    "italian": _Grammar("io ho", "mio mia il la l", "sono è", "ho ha", "un una ora anche"),
    "portuguese": _Grammar("eu sou estou tenho", "meu minha o a", "sou estou é está", "tenho tem", "um uma agora"),
    "dutch": _Grammar("ik", "mijn de het", "ben is", "heb heeft", "een nu ook"),
    "swedish": _Grammar("jag", "min mitt", "är", "har", "en ett nu"),
    "russian": _Grammar("я", "мой моя"),
}
_THIRD_PERSON_VERBS = frozenset({"is", "has", "ist", "hat", "es", "está", "tiene"})
_NUMBER_WORDS = {
    "english": "two three four five six seven eight nine ten",
    "german": "zwei drei vier fünf sechs sieben acht neun zehn",
    "spanish": "dos tres cuatro cinco seis siete ocho nueve diez",
}
_DIGITS = {word: str(number) for words in _NUMBER_WORDS.values() for number, word in enumerate(words.split(), 2)}
_ANY_STOP_WORD = frozenset[str]().union(*STOP_WORDS.values())
_SHORTEST_GERMAN_STEM = 3

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\b(do|does|did|is|are|was|has|have)n'?t\b", r"\1 not"),
        (r"\b(ive|ve|have|has) got\b", r"\1"),
        (r"\b(?:the )?user's\b", "my"),
        (r"\b(?:by the way|these days|right now|at the moment|you know|por cierto|por favor)\b", " "),
        (r"\b(?:des (?:be)?nutzers|del usuario|de la usuaria)\b", " "),
        ("実は|ちなみに|現在|今は|其实|现在|目前|사실|지금|현재|참고로", " "),
    )
]
_CLAUSE_BREAK = re.compile(r"[,;:](?!\d)|[、，]|\s(?:and|but|because|und|aber|et|mais|y|pero|porque|[-–—])\s")
_REPORTED_SPEECH = re.compile(r'(?<=\w)[,:]? ?(?:"[^"]* [^"]*"|“[^”]* [^”]*”)|「[^」]*」(?=と|って)')
_SUPPOSITION = re.compile(
    r"\b(?:if|wish|suppose|imagine|pretend|wenn|falls|wünschte|si|ojalá)\b|もし|如果|假如|要是|希望|만약"
)
_QUESTION_END = re.compile(r"(?:\?|[すの]か|[吗嗎])\W*$")
_QUESTION_START = re.compile(r"\W*(?:¿|(?:am|do|have|bin|habe?) (?:i|ich)\b|(?:is|are|does|do) (?:my|the)\b)")
_EMBEDDED_STATEMENT = re.compile(r"\b(?:that|dass|que|che) \w+\W+\w|(?:という|って)こと|다는")

_UNSPACED_RUN = re.compile(
    "([\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff])|([ァ-ヺー\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+)"
    "|([ぁ-ゖ]+)|([가-힣]+)"
)
"""One Han character, or a run of katakana or of a script such as Thai, or a run of hiragana, or one of Hangul."""
_UNSPACED_USER = re.compile(
    "(?:ユーザー|私|わたし|僕|俺)[はがのも]?|用户|我(?!们)"
    "|(?<![가-힣])(?:(?:사용자|[저나])[는가의도]?|[제내]가?|[난전])(?![가-힣])"
)
_UNSPACED_YOU = re.compile("あなた[はがの]?|[你您](?!们)")
_CHINESE_PARTICLES = frozenset("的了是在有很也都就啊呢吧呀啦哦")
_JAPANESE_FINAL_PARTICLES = re.compile(r"(?:な?ん(?:だ|です)|だ)?(?:よ|ね|けど)*\W*$")
_JAPANESE_MOODS = {
    "not": re.compile("ない|ません|なかった"),
    "wish": re.compile("たい|たら|なら|れば"),
    "past": re.compile("た$"),
}
_KOREAN_PARTICLE = re.compile("(?<=.)(?:에서|으로|[에은는이가을를로의도])$")
_KOREAN_COPULA = re.compile("(?<=.)(?:입니다|이다|이에요|예요|이야|야|[합한]니?다|해요?)$")
_KOREAN_VERB_ENDING = re.compile("(?<=.)(?:습니다|니다|는다|다|[아어]요?|요)$")
_KOREAN_PROGRESSIVE = re.compile(r"고 있[가-힣]+")
_KOREAN_ENDING_CONSONANTS = "\u11ab\u11af\u11b8"
"""The final n, l and p, by which the forms of a verb differ: 산다, 살아 and 삽니다."""


def common_language(first: str, second: str) -> str:
    """The language in which to compare two texts. One of them may be too short to show it, and pass for English."""
    language = guess_language(first)
    return guess_language(second) if language == "english" else language


@lru_cache(maxsize=1024)
def clauses_of(text: str, language: str, *, by_user: bool = False) -> tuple[Clause, ...]:
    """The clauses of a text. Those that have only fillers are left out.

    With `by_user`, the text is the user's own message, in which "you" and "is pregnant" mean someone else.
    """
    folded = fold(normalize(text)).replace("’", "'")
    for pattern, replacement in _REWRITES:
        folded = pattern.sub(replacement, folded)
    return tuple(clause for each in sentences(folded) for clause in _read_sentence(each, language, by_user=by_user))


def _read_sentence(sentence: str, language: str, *, by_user: bool) -> Iterator[Clause]:
    parts = _CLAUSE_BREAK.split(sentence)
    is_question = bool(_QUESTION_END.search(sentence))
    inherited = Subject.UNKNOWN
    is_unreal = False
    for number, part in enumerate(parts, 1):
        own_subject, words, verb = _read_clause(part, language, by_user=by_user)
        is_unreal = is_unreal or bool(_SUPPOSITION.search(part) or _QUESTION_START.match(part))
        if not words:
            continue
        # A question can open with a statement: "I am allergic to penicillin, what can I take?"
        is_asked = is_question and (number == len(parts) or own_subject is None)
        subject = own_subject or inherited
        yield Clause(subject, words, verb, is_asserted=not (is_unreal or is_asked))
        inherited = Subject.USER if subject is Subject.USER else Subject.OTHER


def _read_clause(part: str, language: str, *, by_user: bool) -> tuple[Subject | None, tuple[str, ...], str]:
    """A clause's own subject if it has one, its words, and its verb if that is "be" or "have"."""
    first_person, determiners, be, have, fillers, second_person = _word_sets(language)
    user_words = first_person | USER_NOUNS[language]
    if not by_user:
        user_words |= second_person
        determiners |= {"your", "dein", "deine", "tu", "tus"}
        part = _UNSPACED_YOU.sub("我", part)
    spaced = [word for word in split_words(part)[0] if word not in fillers]

    subject = None
    opening = next((word for word in spaced if word not in determiners), "")
    if opening in user_words or _UNSPACED_USER.match(part.strip()):
        subject = Subject.USER
    elif spaced and spaced[0] in determiners:
        subject = Subject.NAMED
    elif not first_person.isdisjoint(spaced):
        subject = Subject.USER
    elif by_user and opening in _THIRD_PERSON_VERBS:
        subject = Subject.OTHER

    verb = "have" if not have.isdisjoint(spaced) else "be" if not be.isdisjoint(spaced) else ""
    left_out = user_words | determiners | be | have
    words = [_root(word, language) for word in spaced if word not in left_out]
    if not part.isascii():
        words += _unspaced_words(part)
    return subject, tuple(words), verb


@lru_cache
def _word_sets(language: str) -> tuple[frozenset[str], ...]:
    return tuple(frozenset(words.split()) for words in _GRAMMARS[language])


def _root(word: str, language: str) -> str:
    root = _DIGITS.get(word) or stem(word, language)
    if language == "german" and len(root.rstrip("est")) >= _SHORTEST_GERMAN_STEM:
        return root.rstrip("est")  # The stemmer leaves the ending of "wohnt", and takes that of "wohne".
    return root


def _unspaced_words(part: str) -> list[str]:
    """The Chinese, Japanese and Korean of a clause, without particles and endings. Each Han character is a word."""
    part = _JAPANESE_FINAL_PARTICLES.sub("", _UNSPACED_USER.sub(" ", part))
    runs = _UNSPACED_RUN.findall(_KOREAN_PROGRESSIVE.sub("다", part))
    words = []
    for number, (han, other, hiragana, hangul) in enumerate(runs, 1):
        if hangul:
            words.append(_korean_predicate(hangul) if number == len(runs) else _KOREAN_PARTICLE.sub("", hangul))
        elif hiragana:
            words += [word for word in HIRAGANA_GRAMMAR.split(hiragana) if len(word) > 1]
        elif han not in _CHINESE_PARTICLES:
            words.append(han or other)
    return words + [mood for mood, pattern in _JAPANESE_MOODS.items() if pattern.search(part)]


def _korean_predicate(word: str) -> str:
    """The last word of a Korean clause, without the ending that shows how polite it is."""
    if _KOREAN_COPULA.search(word):
        return _KOREAN_COPULA.sub("", word)
    if not _KOREAN_VERB_ENDING.search(word):
        return word
    letters = unicodedata.normalize("NFD", _KOREAN_VERB_ENDING.sub("", word))
    return unicodedata.normalize("NFC", letters.rstrip(_KOREAN_ENDING_CONSONANTS))


def without_reported_speech(text: str) -> str:
    """A text without the sentences that it quotes, in which "I" is someone else."""
    return _REPORTED_SPEECH.sub(" ", text)


def say_the_same(text: Sequence[Clause], statement: Sequence[Clause], *, by_user: bool) -> bool:
    """Whether some clauses of a text make a statement and nothing more, wherever their commas stand."""
    if not (text and statement) or _words_of(text) != _words_of(statement):
        return False
    said, meant = text[0], statement[0]
    subjects = {said.subject, meant.subject} - {Subject.UNKNOWN}
    if len(subjects) > 1 or Subject.OTHER in subjects:
        return False
    # A user who writes "Lupus: the symptoms" names a topic, and does not say "I have lupus".
    is_only_topic = said.subject is Subject.UNKNOWN and meant.subject is Subject.USER and meant.verb and not said.verb
    if (by_user and is_only_topic) or {said.verb, meant.verb} == {"be", "have"}:
        return False
    return text[-1].is_asserted == statement[-1].is_asserted


def contains_statement(text: Sequence[Clause], statement: Sequence[Clause], *, by_user: bool) -> bool:
    """Whether one clause of a text, or several in a row, make this statement."""
    words = _words_of(statement)
    for start in range(len(text)):
        stop, count = start, 0
        while stop < len(text) and list(text[stop].words) == words[count : count + len(text[stop].words)]:
            count += len(text[stop].words)
            stop += 1
        if count == len(words) and say_the_same(text[start:stop], statement, by_user=by_user):
            return True
    return False


def _words_of(clauses: Sequence[Clause]) -> list[str]:
    return list(chain.from_iterable(clause.words for clause in clauses))


def has_several_clauses(text: str) -> bool:
    """Whether a message has more than one clause, as "Forget that I have HIV" does, and "Hey, forget it" does not."""
    return len(clauses_of(text, guess_language(text))) > 1 or bool(_EMBEDDED_STATEMENT.search(fold(text)))


def statement_terms(text: str) -> tuple[list[set[int]], int]:
    """How to look up the texts that may make the same statement in the keyword index.

    Returns the terms under which each word may be indexed, and how many of the words such a text must have.
    """
    language = guess_language(text)
    roots = set(_words_of(clauses_of(text, language)))
    words = {
        word for word in split_words(fold(text))[0] if word not in _ANY_STOP_WORD and _root(word, language) in roots
    }
    # Figures are left out where there are other words, because "85,000" and "85000" are indexed differently.
    spelt_out = {word for word in words if not _root(word, language)[:1].isdigit()}
    terms = [set(other_stems(word)) for word in spelt_out]
    own_pieces = set(split_words(fold(text))[1])
    for root in filter(_UNSPACED_RUN.match, roots):
        terms += [{term_of(piece)} for piece in split_words(root)[1][:1] if piece in own_pieces]
    terms = terms or [set(other_stems(word)) for word in words or split_words(fold(text))[0]]
    # Outside English, the index may have the verb of "I live" and that of "the user lives" under different terms.
    may_lack_verb = language != "english" or not text.isascii()
    return terms, max(1, len(terms) - may_lack_verb)
