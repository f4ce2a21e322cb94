"""Reads a yes-or-no property off a text's embedding, in any language and under any embedder.

A probe is a ridge regression on a few dozen built-in examples. It is fitted once for each store's embedder and kept in
the ledger. An embedder that cannot tell the examples apart, such as a test double, gets no probe.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

from langgraph_memory.errors import ModelError, StorageError
from langgraph_memory.search.vectorizer import Vectorizer
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import Vectors
from langgraph_memory.storage.vectors import calibration_key

logger = logging.getLogger(__name__)

Fitted = TypeVar("Fitted", bound=tuple[Any, ...])

_MIN_ACCURACY = 0.8
"""The share of the examples that the probe must get right when each is left out of the fit."""
_RETRY_SECONDS = 60.0


class Calibration(NamedTuple):
    """What a probe has learned of one embedder."""

    direction: Vectors
    offset: float
    """`direction @ vector + offset` is about 0 for a typical "no" and 1 for a typical "yes"."""
    unrelated_cosine: float
    """The usual cosine between two sentences that have nothing to do with each other."""


class RidgeFit(NamedTuple):
    """A linear fit, `vectors @ weights + offset`."""

    weights: Vectors
    offset: Vectors
    left_out: Vectors
    """What each example would score if it were left out of the fit."""


def fit_ridge(examples: Vectors, labels: NDArray[np.float64]) -> RidgeFit:
    """Fit the labels, which have a row for each example and a column for each property."""
    vectors = examples.astype(np.float64)
    mean, mean_label = vectors.mean(axis=0), labels.mean(axis=0)
    centred = vectors - mean
    gram = centred @ centred.T
    penalty = max(float(np.trace(gram)) / len(gram), 1e-9)  # This makes the fit independent of the embedder's scale.
    inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
    weights = centred.T @ inverse @ (labels - mean_label)

    # For a linear fit, what each example would score if it were left out follows from its residual and its leverage.
    residuals = labels - (centred @ weights + mean_label)
    leverages = np.diag(gram @ inverse) + 1 / len(gram)
    return RidgeFit(weights, mean_label - mean @ weights, labels - residuals / (1 - leverages[:, None]))


def calibrate(yes: Vectors, no: Vectors) -> Calibration | None:
    """Fit a probe to the examples' vectors, or return `None` if they do not separate."""
    labels = np.concatenate([np.ones(len(yes)), np.zeros(len(no))])
    fit = fit_ridge(np.concatenate([yes, no]), labels[:, None])
    left_out = fit.left_out[:, 0]
    typical_yes, typical_no = left_out[: len(yes)].mean(), left_out[len(yes) :].mean()
    accuracy = np.mean((left_out > (typical_yes + typical_no) / 2) == labels)
    if typical_yes <= typical_no or accuracy < _MIN_ACCURACY:
        return None

    scale = typical_yes - typical_no
    offset = (fit.offset[0] - typical_no) / scale
    unrelated_cosine = (no @ no.T)[np.triu_indices(len(no), 1)].mean()
    return Calibration((fit.weights[:, 0] / scale).astype(np.float32), float(offset), float(unrelated_cosine))


class PerEmbedder(Generic[Fitted]):
    """Something that is fitted to the vectors of built-in sentences, once for each embedder, and kept in the ledger.

    `fit` returns a tuple of arrays and numbers, or `None` if the embedder will not do. `load` makes that tuple again
    from its fields as JSON has them.
    """

    def __init__(
        self,
        ledger: Ledger,
        vectorizer: Vectorizer,
        sentences: Sequence[str],
        *,
        fit: Callable[[Vectors], Fitted | None],
        load: Callable[[list[Any]], Fitted],
    ) -> None:
        self._ledger = ledger
        self._vectorizer = vectorizer
        self._sentences = sentences
        self._fit = fit
        self._load = load
        self._known: dict[tuple[str | None, int], Fitted | None] = {}
        self._retry_at = 0.0

    def get(self) -> Fitted | None:
        """What was fitted for the store's embedder. It is also `None` while that is down, or a slow one is at work."""
        try:
            return self._fitted(self._vectorizer.examples if time.monotonic() >= self._retry_at else None)
        except ModelError as error:
            if error.retry_after is None:
                logger.warning("The embedder could not be calibrated, and will be tried again. %s", error)
            delay = _RETRY_SECONDS if error.retry_after is None else min(error.retry_after, _RETRY_SECONDS)
            self._retry_at = time.monotonic() + delay
            return None

    def wait_for(self) -> Fitted | None:
        """Like `get`, but it waits for a slow embedder, and raises `ModelError` for one that is down."""
        return self._fitted(self._vectorizer.documents)

    def _fitted(self, embed: Callable[[Sequence[str]], Vectors] | None) -> Fitted | None:
        """Without `embed`, this only looks at what the process knows already."""
        embedder = self._vectorizer.embedder_name()
        key = embedder, self._vectorizer.switches
        if embedder and embed and key not in self._known:
            self._known[key] = self._load_or_fit(embedder, embed)
        return self._known.get(key)

    def _load_or_fit(self, embedder: str, embed: Callable[[Sequence[str]], Vectors]) -> Fitted | None:
        key = calibration_key(embedder, self._sentences)  # Other sentences in a later release make a new fit.
        if stored := self._ledger.meta(key):
            fields = orjson.loads(stored)
            return self._load(fields) if fields else None
        fitted = self._fit(embed(self._sentences))
        as_json = orjson.dumps(list(fitted or ()), default=np.ndarray.tolist)
        # On a full disk the search still goes on, and the next process makes the fit again.
        with suppress(StorageError), self._ledger.write() as transaction:
            transaction.set_meta(key, as_json.decode())
        return fitted


class Probe:
    """Scores texts by how much more they are like the `yes` examples than like the `no` examples."""

    def __init__(self, ledger: Ledger, vectorizer: Vectorizer, *, yes: Sequence[str], no: Sequence[str]) -> None:
        self._vectorizer = vectorizer
        self._calibration = PerEmbedder(
            ledger,
            vectorizer,
            [*yes, *no],
            fit=lambda vectors: calibrate(vectors[: len(yes)], vectors[len(yes) :]),
            load=lambda fields: Calibration(np.array(fields[0], np.float32), *fields[1:]),
        )

    def score(self, vector: Vectors | None) -> float | None:
        """About 0 for a typical "no" and 1 for a typical "yes". `None` if there is no vector or no probe."""
        calibration = None if vector is None else self._calibration.get()
        if vector is None or calibration is None or len(vector) != len(calibration.direction):
            return None
        return float(calibration.direction @ vector) + calibration.offset

    def comparer(self) -> Callable[[Sequence[str], Sequence[str]], Vectors] | None:
        """A function that says how alike each of some texts is to each of others: 0 for unrelated, 1 for the same.

        It is `None` if the embedder has no probe. This call and the function raise `ModelError` if it is down.
        """
        calibration = self._calibration.wait_for()
        return calibration and partial(self._similarities, calibration.unrelated_cosine)

    def _similarities(self, unrelated_cosine: float, texts: Sequence[str], others: Sequence[str]) -> Vectors:
        vectors = self._vectorizer.documents([*texts, *others])
        cosines = vectors[: len(texts)] @ vectors[len(texts) :].T
        return np.asarray((cosines - unrelated_cosine) / (1 - unrelated_cosine), np.float32)
