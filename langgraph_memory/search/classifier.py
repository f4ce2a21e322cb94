"""Reads off a text's embedding what kind of text it is, and what part of a person's life it bears on.

A classifier is linear, so it costs one small matrix product, and works in every language that the embedder knows. The
built-in local models have trained ones, which `benchmarks/train.py` makes. Any other embedder is calibrated on the
hundred sentences in `language/kinds.py`, which is enough for kinds but not for subjects.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from langgraph_memory.language.kinds import EXAMPLES, KINDS, PARAPHRASES, PROFILE
from langgraph_memory.search.probes import PerEmbedder, fit_ridge
from langgraph_memory.search.vectorizer import Vectorizer
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import Vectors

TRAINED = Path(__file__).with_name("classifiers")
SENTENCES = [sentence for group in (*EXAMPLES.values(), *PARAPHRASES) for sentence in group]
_KIND_OF_EXAMPLE = np.array([number for number, kind in enumerate(KINDS) for _ in EXAMPLES[kind]])
_LEAST_PAIRS_MATCHED = len(PARAPHRASES) - 1
_TEMPERATURES = np.geomspace(1, 40, 20)
_SENTENCES_AS_QUERIES = 2
_SAME_MODEL_COSINE = 0.98


class Reading(NamedTuple):
    """What a classifier says of one text, or of many. The last axis of each array is the one described."""

    kinds: Vectors
    """The probability of each of `KINDS`."""
    subjects: Vectors
    """The probability of each subject, such as home or diet, that a memory tells of or that a query needs."""
    association: Vectors
    """Coordinates in which a request lies near the statements that would change its answer."""

    def chance(self, *kinds: str) -> Any:
        """The probability that the text is of one of these kinds."""
        return self.kinds @ _selector(kinds)


class Classifier(NamedTuple):
    """Two matrices with one row for each number of a `Reading`. The last column is the row's constant term."""

    for_memories: Vectors
    for_queries: Vectors
    subjects: int
    mean: Vectors
    """The mean vector of the examples, which is what the embedder gives to any text."""

    def read_memories(self, vectors: Vectors) -> Vectors:
        """One row of numbers for each vector, which `split` turns into a `Reading`. A zero vector says nothing."""
        weights = self.for_memories
        # Unlike a matrix product, `vecdot` starts no threads, which cost more than they save on a busy machine.
        scores = np.vecdot(vectors[:, None], weights[:, :-1]) + weights[:, -1]
        return self._to_probabilities(scores * vectors.any(axis=1, keepdims=True))

    def read_query(self, vector: Vectors) -> Reading:
        weights = self.for_queries
        return self.split(self._to_probabilities(np.vecdot(weights[:, :-1], vector) + weights[:, -1]))

    def split(self, numbers: Vectors) -> Reading:
        end_of_subjects = len(KINDS) + self.subjects
        return Reading(
            numbers[..., : len(KINDS)], numbers[..., len(KINDS) : end_of_subjects], numbers[..., end_of_subjects:]
        )

    @property
    def profile_directions(self) -> list[Vectors]:
        """For each kind in `PROFILE`, a vector whose nearest neighbours are the memories likeliest to be of it."""
        weights = self.for_memories[: len(KINDS), :-1]
        return [weights[KINDS.index(kind)] for kind in PROFILE]

    def direction_for(self, query: Reading) -> Vectors:
        """A vector whose nearest neighbours are the memories that share a query's subject, or that bear on it."""
        direction: Vectors = np.concatenate([query.subjects, query.association]) @ self.for_memories[len(KINDS) :, :-1]
        return direction

    def _to_probabilities(self, scores: Vectors) -> Vectors:
        kinds, subjects, _ = self.split(scores)
        kinds[:] = softmax(kinds)
        if self.subjects:
            subjects[:] = softmax(subjects)
        return scores


def softmax(scores: Vectors) -> Vectors:
    odds: Vectors = np.exp(scores - scores.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


@cache
def _selector(kinds: tuple[str, ...]) -> Vectors:
    """1 in the place of each of these kinds, and 0 elsewhere."""
    selector = np.zeros(len(KINDS), np.float32)
    selector[[KINDS.index(kind) for kind in kinds]] = 1
    return selector


class _Trained(NamedTuple):
    """A classifier that comes with the package."""

    embedder: str
    fingerprint: Vectors
    """Its model's vector for the first of `SENTENCES`, by which the model is known under any other name."""
    classifier: Classifier


@cache
def _trained() -> list[_Trained]:
    found = []
    for path in sorted(TRAINED.glob("*.npz")):
        with np.load(path) as file:
            classifier = _from_fields([file[name] for name in Classifier._fields])
            found.append(_Trained(str(file["embedder"]), file["fingerprint"], classifier))
    return found


def trained_for(embedder: str | None) -> Classifier | None:
    """The classifier that comes with the package for the embedder of this name, if there is one."""
    return next((trained.classifier for trained in _trained() if trained.embedder == embedder), None)


def _from_fields(fields: Sequence[Any]) -> Classifier:
    for_memories, for_queries, subjects, mean = (np.array(field, np.float32) for field in fields)
    return Classifier(for_memories, for_queries, int(subjects), mean)


def calibrate(vectors: Vectors, query_shift: Vectors) -> Classifier | None:
    """Fit a classifier of kinds to the vectors of `SENTENCES`, or return `None` if they hold no meaning.

    `query_shift` is how a text's vector as a query differs from its vector as a document.
    """
    if not _reads_meaning(vectors):
        return None
    examples = vectors[: len(_KIND_OF_EXAMPLE)]
    labels = np.eye(len(KINDS))[_KIND_OF_EXAMPLE]
    fit = fit_ridge(examples, labels)

    # The scores are scaled until they are as sure of the left-out sentences as they have reason to be.
    def likelihood(temperature: float) -> float:
        return float(np.log((softmax(temperature * fit.left_out) * labels).sum(axis=1)).sum())

    for_memories = max(_TEMPERATURES, key=likelihood) * np.column_stack([fit.weights.T, fit.offset])
    for_queries = for_memories.copy()
    for_queries[:, -1] -= for_queries[:, :-1] @ query_shift
    return _from_fields([for_memories, for_queries, 0, examples.mean(axis=0)])


def _reads_meaning(vectors: Vectors) -> bool:
    """Whether, going by the vectors of `SENTENCES`, nearly every paraphrase is nearest to its own partner."""
    pairs = vectors[len(_KIND_OF_EXAMPLE) :] - vectors.mean(axis=0)
    nearest = (pairs[0::2] @ pairs[1::2].T).argmax(axis=1)
    return bool((nearest == np.arange(len(nearest))).sum() >= _LEAST_PAIRS_MATCHED)


class Classifiers:
    """Provides the classifier for the store's embedder."""

    def __init__(self, ledger: Ledger, vectorizer: Vectorizer) -> None:
        self._vectorizer = vectorizer
        self._calibrated = PerEmbedder(ledger, vectorizer, SENTENCES, fit=self._fit, load=_from_fields)

    def current(self) -> Classifier | None:
        """`None` while the embedder cannot be reached, and for one that fails its calibration, as test doubles do."""
        return trained_for(self._vectorizer.embedder_name()) or self._calibrated.get()

    def _fit(self, vectors: Vectors) -> Classifier | None:
        for _, fingerprint, classifier in _trained():
            if len(fingerprint) == len(vectors[0]) and fingerprint @ vectors[0] >= _SAME_MODEL_COSINE:
                return classifier
        if not _reads_meaning(vectors):
            return None
        as_queries = np.array([self._vectorizer.query(sentence) for sentence in SENTENCES[:_SENTENCES_AS_QUERIES]])
        return calibrate(vectors, (as_queries - vectors[:_SENTENCES_AS_QUERIES]).mean(axis=0))
