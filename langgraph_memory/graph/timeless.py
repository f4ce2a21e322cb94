"""Decides whether an answer would be the same at another time, so that the cache may keep it."""

import logging
from datetime import date

from langgraph_memory.errors import ModelError
from langgraph_memory.language import time_cues
from langgraph_memory.language.time_examples import TIME_DEPENDENT, TIMELESS
from langgraph_memory.search.probes import Probe
from langgraph_memory.search.vectorizer import Vectorizer
from langgraph_memory.storage.ledger import Ledger

logger = logging.getLogger(__name__)

_MAX_MEAN_SCORE = 0.35
"""The probe scores about 0 for a timeless answer and 1 for a time-dependent one. The limit errs towards a miss."""
_MAX_SCORE_WITH_CUE = 0.3
"""Each score must be below this if the answer has a number, or the question may ask how things stand."""
_ANSWER_OPENING = 300
"""Only this many characters of an answer are embedded, since a long one would drown out its question."""
_LARGEST_DIGIT = 9


def _exchange(question: str, answer: str) -> str:
    return f"{question} {answer[:_ANSWER_OPENING]}"


class TimelessCheck:
    """Reads time dependence from meaning: a probe scores the question, both alone and with its answer.

    Words and forms only add reasons to refuse an answer.
    """

    def __init__(self, ledger: Ledger, vectorizer: Vectorizer) -> None:
        self._vectorizer = vectorizer
        self._probe = Probe(
            ledger,
            vectorizer,
            yes=[_exchange(*example) for example in TIME_DEPENDENT],
            no=[_exchange(*example) for example in TIMELESS],
        )

    def passes(self, question: str, answer: str, given_text: str, today: date) -> bool:
        """Whether the answer seems timeless. In doubt, it does not. `given_text` is the question with its memories."""
        if time_cues.has_time_word(question) or time_cues.has_time_word(answer):
            return False
        if time_cues.has_clock_time_or_price(answer) or time_cues.may_give_date(answer, today):
            return False
        try:
            # The probe was fitted to documents, and some embedders give a query another vector.
            question_vector, exchange_vector = self._vectorizer.documents([question, _exchange(question, answer)])
        except ModelError as error:
            logger.warning("An answer was not cached, because it could not be embedded. %s", error)
            return False
        question_score = self._probe.score(question_vector)
        exchange_score = self._probe.score(exchange_vector)
        if question_score is None or exchange_score is None:
            return _passes_without_probe(question, answer, given_text)
        if time_cues.numbers_in(answer) or time_cues.may_ask_about_present(question):
            return max(question_score, exchange_score) < _MAX_SCORE_WITH_CUE
        return (question_score + exchange_score) / 2 < _MAX_MEAN_SCORE


def _passes_without_probe(question: str, answer: str, given_text: str) -> bool:
    """With no sense of meaning, refuse every language that the word lists do not know, and all that looks doubtful."""
    if not time_cues.is_english_or_japanese(question) or time_cues.may_ask_about_present(question):
        return False
    new_numbers = time_cues.numbers_in(answer) - time_cues.numbers_in(given_text)
    return all(number <= _LARGEST_DIGIT for number in new_numbers)  # Single digits mostly number the steps of a list.
