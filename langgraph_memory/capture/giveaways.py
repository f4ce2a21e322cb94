"""Judges whether a text that a model wrote gives away a private turn which the model could see.

A reply that is not stored costs little, and a secret that is stored costs much, so every doubt counts against the text.
"""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property

from langgraph_memory.errors import ModelError
from langgraph_memory.language.statements import content_words, is_acknowledgement, sentences, words_in
from langgraph_memory.search.probes import Probe

logger = logging.getLogger(__name__)

_REPLY_WORD_SHARE = 0.3
"""A word that only the assistant used in a private turn counts for this share of one that the user did."""
_TELLING_WEIGHT = 0.5
"""The weight of one fairly rare word, or of several common ones."""
_RELATED = 0.1
"""The similarity, from 0 for unrelated sentences to 1, at which a sentence is taken to be about a private one."""
_MOST_COMPARED = 100
"""The most texts that are embedded for one judgement. Where more would be needed, the text counts as a giveaway."""


class Secrets:
    """What a thread's private turns said.

    Args:
        told: The private messages of the user's, those turns' tool results, and what remains of trimmed ones.
        replies: The assistant's replies in those turns.
        stored: The thread's stored messages. A word from one of them, or from the question, gives nothing away.
        question: The user's newest message.
    """

    def __init__(
        self, probe: Probe, *, told: Sequence[str], replies: Sequence[str], stored: Iterable[str], question: str
    ) -> None:
        self._probe = probe
        self._told = [text for text in told if text.strip()]
        self._replies = [text for text in replies if text.strip()]
        self._on_record = [question, *stored]
        self._question = question

    def are_given_away_by(self, text: str) -> bool:
        if not (self._told or self._replies) or not text.strip() or is_acknowledgement(text):
            return False
        return self._share_words_with(text) or self._share_meaning_with(text)

    @cached_property
    def _weights(self) -> dict[str, float]:
        """The content words of the private turns, each with how telling it is."""
        weights: dict[str, float] = {}
        for texts, share in ((self._replies, _REPLY_WORD_SHARE), (self._told, 1.0)):
            for text in texts:
                weights |= {word: share * weight for word, weight in content_words(text).items()}
        return weights

    def _share_words_with(self, text: str) -> bool:
        shared = filter(words_in(text).has, self._weights)
        only_private = (word for word in shared if not any(words_in(said).has(word) for said in self._on_record))
        return sum(self._weights[word] for word in only_private) >= _TELLING_WEIGHT

    def _share_meaning_with(self, text: str) -> bool:
        """Whether a sentence is closer to a private message than the question explains. This finds paraphrases."""
        written, private = sentences(text), [*self._told, *self._replies]
        try:
            compare = self._probe.comparer()
            if compare is None:
                return False
            if len(written) + len(private) > _MOST_COMPARED:
                return True
            similarities = compare([self._question, *written], [self._question, *private])
        except ModelError as error:
            logger.warning("A text is not stored, because it could not be compared with a private turn. %s", error)
            return True
        # A sentence that answers the question is near a private message just as far as the question is.
        explained = similarities[1:, :1] * similarities[:1, 1:]
        return bool((similarities[1:, 1:] - explained).max() >= _RELATED)
