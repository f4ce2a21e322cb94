"""Works out what a query asks for, as far as its words show it."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from langgraph_memory.language.dates import periods
from langgraph_memory.language.terms import fold, language_of, split_words, term_of, terms_of, word_term
from langgraph_memory.language.traits import speaks_of_self
from langgraph_memory.language.words import DATE_CUE, FRAMING, JAPANESE_FRAMING, STOP_WORDS
from langgraph_memory.support.clock import to_datetime

_CHARACTERS_AT_EACH_END = 2000
"""Only the two ends of a long query are read, because the request stands before or after what was pasted."""
_EPOCH = date(1970, 1, 1)

_LETTERS = re.compile(r"\w+")
# These phrases have an "I" or a "me", and yet anyone might say them.
_IMPERSONAL = re.compile(r"\bhow (?:do|can|would) i\b|\b(?:tell|give|show|help|write|let) me\b")
_LOOKS_BACK = re.compile(
    r"\b(?:remember|remind|recall|last time|earlier|happened|discussed|user)\b"
    r"|覚えて|っけ|[まで]したか|ましたよね|前[に回]|以前|この前|何があった|话题|记得|上次"
    # Japanese drops the "I" and the "my". What shows them is the tense, or a word for one's own people and places.
    r"|(?:た|[てで]い?る|[てで]います)(?:の|か|かな|んですか)?(?:\?|$)|[たてで]い?る?[^ぁ-ん、。](?:の|[^ぁ-ん、。]){0,7}は\?"
    r"|[ただ](?:もの|こと|理由)"
    r"|て(?:くれ|もらっ|あげ)た|好きな|嫌いな|苦手な|うち[ので]|我が家|実家|自宅|職場|上司|同僚|家族|恋人|彼[女氏]|息子|(?<![丈工])[娘夫妻]"
    r"|(?<![酵分字])[父母](?![音国語])"
)
_ASKS_TIME = re.compile(
    r"^when\b|\bwhen (?:did|was|were|is|will|do)|how long|(?:what|which) (?:year|month|da)|いつ(?!も)|何[年月日時]"
    "|什么时候"
)
_ASKS_NUMBER = re.compile(r"how (?:many|much|old)|いくら|いくつ|何[人個回歳円]|多少")
_ASKS_IDENTITY = re.compile(
    r"who (?:am i|i am)|(?:about|know|remember|recogni[sz]e|describe) me\b|my (?:name|profile)\b|myself\?"
    r"|(?:私|わたし|僕|ぼく|俺|自分)(?:[はが]|って)?(?:誰|だれ|何者|どんな人|のこと|について|の名前|を(?:覚|知))"
    r"|我是谁|我叫什么|我的名字|关于我|记得我吗|wer bin ich|wer ich bin|qui suis-je|qui je suis|qui[eé]n soy|chi sono"
)
_ASKS_ADVICE = re.compile(
    r"\b(?:suggest|recommend|advice|ideas?|tips?|should i|help me)\b"
    r"|おすすめ|お勧め|提案|選んで|考えて|[らばが]いい|推荐|建议"
)
_ASKS_ASSISTANT = re.compile(
    r"\b(?:did you|you(?:'ve| have| had)?(?: \w+ly)? (?:said|told|gave|wrote|made|\w{3,}ed))\b"
    r"|\byour (?:\w+ )?(?:answer|reply|advice|suggestion|recommendation)|\bassistant\b"
    r"|(?:教え|勧め|すすめ|薦め|し|言っ|作っ|書い)て(?:くれた|もらった|くださった)|あなた[がの]|你(?:说|推荐|建议)"
)


class Query(NamedTuple):
    """A query's keywords, the dates that it names, and cues to the kind of answer that it wants."""

    text: str
    folded: str
    language: str
    words: dict[int, str]
    """Each term with the word that it came from. The word is empty for a code or a piece of an unspaced script."""
    length: int
    """How many terms the query would have if it were stored as a memory."""
    periods: list[tuple[int, int]]
    """The periods that it names. Each is its first day and the day after its last, in days since 1970."""
    about_user: bool
    """Whether it is about the user or their past, and is not a question that anyone might ask."""
    asks_time: bool
    asks_number: bool
    asks_identity: bool
    asks_advice: bool
    asks_assistant: bool
    """Whether it asks what the assistant said or did."""

    @classmethod
    def parse(cls, text: str, now: int, stop_words: Collection[str] = ()) -> Query:
        """Read a query that is asked when the user's clock reads `now`. The `stop_words` must be folded."""
        folded = fold(_both_ends(text))
        words, pieces = split_words(_without_phrases(folded, stop_words))
        language = language_of(words)
        content_words = [word for word in words if word not in STOP_WORDS[language]]
        topic_words = [word for word in content_words if word not in FRAMING]
        terms = {word_term(word, language): word for word in topic_words or content_words}
        terms |= dict.fromkeys(map(term_of, pieces), "")
        return cls(
            text=text,
            folded=folded,
            language=language,
            words=terms,
            length=len(terms_of(*split_words(folded))),
            periods=_periods_in_days(folded, now),
            about_user=_is_about_user(folded),
            asks_time=bool(_ASKS_TIME.search(folded)),
            asks_number=bool(_ASKS_NUMBER.search(folded)),
            asks_identity=bool(_ASKS_IDENTITY.search(folded)),
            asks_advice=bool(_ASKS_ADVICE.search(folded)),
            asks_assistant=bool(_ASKS_ASSISTANT.search(folded)),
        )

    @property
    def is_sweeping(self) -> bool:
        """Whether it asks about the user, a period or the past as a whole, and not about one topic."""
        if self.asks_identity:
            return True
        looks_back = self.about_user or self.asks_assistant
        has_no_topic = FRAMING.issuperset(self.words.values())
        return looks_back and (bool(self.periods) or has_no_topic)

    @property
    def unspaced_share(self) -> float:
        """The share of its terms that are pieces of words. Pieces match by chance more often than whole words do."""
        if self.folded.isascii():
            return 0.0
        pieces = sum(not word for word in self.words.values())
        return pieces / max(1, len(self.words))

    def mentions(self, word: str) -> bool:
        """Whether the query has a folded word. Outside ASCII there may be no spaces, so any occurrence counts."""
        return word in self.words.values() if word.isascii() else word in self.folded


def _both_ends(text: str) -> str:
    if len(text) <= 2 * _CHARACTERS_AT_EACH_END:
        return text
    return f"{text[:_CHARACTERS_AT_EACH_END]}\n{text[-_CHARACTERS_AT_EACH_END:]}"


def _without_phrases(folded: str, stop_words: Collection[str]) -> str:
    """Remove the custom stop words and the Japanese framing, which cannot be told apart once the text is split."""
    for phrase in stop_words:
        if phrase in folded:
            folded = re.sub(rf"(?<![a-z0-9]){re.escape(phrase)}(?![a-z0-9])", " ", folded)
    return folded if folded.isascii() else JAPANESE_FRAMING.sub(" ", folded)


def _periods_in_days(folded: str, now: int) -> list[tuple[int, int]]:
    if not DATE_CUE.search(folded):
        return []
    today = to_datetime(now).date()
    return [((first - _EPOCH).days, (end - _EPOCH).days) for first, end in periods(folded, today)]


def _is_about_user(folded: str) -> bool:
    personal_part = _IMPERSONAL.sub(" ", folded)
    return speaks_of_self(personal_part, _LETTERS.findall(personal_part)) or bool(_LOOKS_BACK.search(folded))
