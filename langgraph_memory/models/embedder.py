"""Chooses the embedder, and makes any LangChain `Embeddings` safe to depend on."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Protocol

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from langgraph_memory.errors import ModelError, UsageError
from langgraph_memory.models import gemini
from langgraph_memory.models.failures import may_be_too_large, model_error
from langgraph_memory.models.gemini_embeddings import TEXTS_PER_REQUEST, GeminiEmbeddings
from langgraph_memory.models.local import LocalEmbeddings
from langgraph_memory.models.masking import mask_secrets
from langgraph_memory.support.threads import within

logger = logging.getLogger(__name__)

_TEXTS_PER_BATCH = 500
_TIMEOUTS_PER_BATCH = 3
_TEXTS_PER_EXTRA_TIMEOUT = 25
_SHORT_WAIT_SECONDS = 3.0
"""A rate limit that ends within this time is waited out. A longer one is the caller's to handle."""
_MAX_SAVED_VECTORS = 10_000
_SMALLEST_NORM = 1e-300
"""Dividing by this in place of zero leaves a vector of zeros as it is."""
_PROVIDER_PREFIX = re.compile(r"[\w-]+:")
"""Only a name that starts like this can be turned into an embedder. A user's own object is named `Class(model)`."""
_GEMINI_MODEL = re.compile(r"(?P<model>[^:]*)(?::(?P<dimensions>\d+))?")


class Pace(Protocol):
    """Holds bulk work to a share of the embedder's quota."""

    def admit(self, texts: Sequence[str]) -> int:
        """Return how many of the first texts may be sent now, or raise a `ModelError` that says how long to wait."""

    def record(self, texts: Sequence[str]) -> None:
        """Count a batch that the embedder has accepted."""

    def learn(self, error: ModelError) -> None:
        """Take note of a refusal."""


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="surrogatepass")).digest()


class Embedder:
    """Wraps embeddings to mask what is sent, bound the wait, check the answer, and raise only `ModelError`.

    A query may take `timeout` seconds. A batch of documents gets three timeouts, and one more for every 25 texts.
    A batch that is refused is halved, because embedders do not say how many texts they take in a call.
    """

    def __init__(
        self,
        embeddings: Embeddings,
        *,
        timeout: float,
        mask: Callable[[str], str] = mask_secrets,
        name: str | None = None,
    ) -> None:
        self.embeddings = embeddings
        self.name = name or _name_of(embeddings)
        """Vectors are comparable only if their embedders have the same name. It holds no secret."""
        self.builtin = isinstance(embeddings, (LocalEmbeddings, GeminiEmbeddings))
        self.is_local = isinstance(embeddings, LocalEmbeddings)
        self.name_tells_model = self.builtin or name is not None
        """A user's own object can stand for any model, whatever its class and attributes are called."""
        self._batch_size = TEXTS_PER_REQUEST if isinstance(embeddings, GeminiEmbeddings) else _TEXTS_PER_BATCH
        self._largest_accepted = 0
        self._saved: dict[bytes, NDArray[np.float32]] = {}
        """The vectors that calls had got before they failed, by their text's digest, for the next attempt."""
        self._timeout = timeout
        self._mask = mask

    def __repr__(self) -> str:
        return f"Embedder({self.name!r})"

    def documents(self, texts: Sequence[str], pace: Pace | None = None) -> NDArray[np.float32]:
        """Return one row for each text. A row has length 1, unless the embedder gave all zeros.

        If this fails partway, another call for the same texts sends only the rest.
        """
        if not texts:
            return np.zeros((0, 0), dtype=np.float32)
        rows = [self._saved.pop(_digest(text), None) if self._saved else None for text in texts]
        missing = [index for index, row in enumerate(rows) if row is None]
        embedded = self._embed_in_batches([texts[index] for index in missing], None if self.is_local else pace)
        try:
            for index, vector in zip(missing, embedded, strict=True):
                rows[index] = vector
        except ModelError:
            if len(self._saved) > _MAX_SAVED_VECTORS:
                self._saved = {}
            self._saved |= {_digest(text): row for text, row in zip(texts, rows, strict=True) if row is not None}
            raise
        vectors = [row for row in rows if row is not None]
        if len(set(map(len, vectors))) > 1:
            raise ModelError(f"The embedder {self.name} gave vectors of different sizes.")
        return np.stack(vectors)

    def query(self, text: str) -> NDArray[np.float32]:
        """Return the vector of a query. It has length 1, unless the embedder gave all zeros."""
        masked = self._mask(text)
        answer = self._call(lambda: [self.embeddings.embed_query(masked)], self._timeout)
        vector: NDArray[np.float32] = self._unit_vectors(answer, count=1)[0]
        return vector

    def _embed_in_batches(self, texts: Sequence[str], pace: Pace | None) -> Iterator[NDArray[np.float32]]:
        """Yield each text's vector, in order."""
        size = self._batch_size
        done = 0
        has_waited = False
        while done < len(texts):
            batch = texts[done : done + size]
            try:
                if pace:
                    batch = batch[: pace.admit(batch)]
                vectors = self._embed_batch(batch)
            except ModelError as error:
                if pace:
                    pace.learn(error)
                if error.retry_after is not None and error.retry_after <= _SHORT_WAIT_SECONDS and not has_waited:
                    time.sleep(max(0.0, error.retry_after))
                    has_waited = True
                elif len(batch) > 1 and not self.is_local and may_be_too_large(error):
                    size = len(batch) // 2
                else:
                    raise
                continue
            yield from vectors
            if pace:
                pace.record(batch)
            self._largest_accepted = max(self._largest_accepted, len(batch))
            done += len(batch)
            has_waited = False
        # Only a call that succeeded shows that the size was at fault, and not one of the texts.
        self._batch_size = max(size, self._largest_accepted)

    def _embed_batch(self, texts: Sequence[str]) -> NDArray[np.float32]:
        masked = [self._mask(text) for text in texts]
        seconds = self._timeout * (_TIMEOUTS_PER_BATCH + len(texts) / _TEXTS_PER_EXTRA_TIMEOUT)
        answer = self._call(lambda: self.embeddings.embed_documents(masked), seconds)
        return self._unit_vectors(answer, count=len(texts))

    def _call(self, embed: Callable[[], list[list[float]]], seconds: float) -> list[list[float]]:
        try:
            if self.is_local:
                return embed()  # The local model cannot hang, and its first download may take minutes.
            return within(seconds, embed)
        except ModelError:
            raise
        except Exception as error:
            raise model_error(error, f"The embedder {self.name}") from error

    def _unit_vectors(self, answer: list[list[float]], count: int) -> NDArray[np.float32]:
        try:
            vectors = np.array(answer, dtype=np.float64)
        except (TypeError, ValueError):
            raise ModelError(f"The embedder {self.name} did not give vectors of numbers, all of one size.") from None
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
            raise ModelError(
                f"The embedder {self.name} must give one vector per text, "
                f"but answered {count} with an array of shape {vectors.shape}."
            )
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        if not np.isfinite(norms.max()):
            raise ModelError(f"The embedder {self.name} gave a vector that holds NaN or infinity.")
        vectors /= np.maximum(norms, _SMALLEST_NORM)[:, None]
        return vectors.astype(np.float32)


def choose_embedder(
    given: Embeddings | str | None, remembered: str | None, *, timeout: float, mask: Callable[[str], str]
) -> Embedder | None:
    """Return the embedder that was given, else the one a store `remembered`, else Gemini if configured, else local.

    The result is `None` if the remembered embedder cannot be made from its name. A local embedder that names no model
    stands for the store's own local model, so that a new default does not lock anyone out of their store.
    """
    is_any_local = given == "local" or (isinstance(given, LocalEmbeddings) and given.is_default)
    if is_any_local and remembered and remembered.startswith("local:"):
        given = remembered
    if given is not None and not isinstance(given, str):
        return Embedder(given, timeout=timeout, mask=mask)
    if given:
        return _from_name(given, timeout, mask)
    if not remembered:
        return _from_name("gemini" if gemini.gemini_configured() else "local", timeout, mask)
    if not _PROVIDER_PREFIX.match(remembered):
        return None
    try:
        return _from_name(remembered, timeout, mask)
    except UsageError as error:
        logger.warning("%s", error)
        return None


def _from_name(name: str, timeout: float, mask: Callable[[str], str]) -> Embedder:
    provider, _, model = name.partition(":")
    if provider == "local":
        return Embedder(LocalEmbeddings(model) if model else LocalEmbeddings(), timeout=timeout, mask=mask)
    if provider == "gemini" and (parts := _GEMINI_MODEL.fullmatch(model)):
        embeddings = GeminiEmbeddings(
            parts["model"] or gemini.EMBEDDING_MODEL,
            dimensions=int(parts["dimensions"] or gemini.EMBEDDING_DIMENSIONS),
            timeout=timeout,
        )
        return Embedder(embeddings, timeout=timeout, mask=mask)
    if provider == "gemini" or not _PROVIDER_PREFIX.match(name):
        raise UsageError(f"{name!r} names no embedder. Use 'local', 'gemini[:MODEL[:DIMENSIONS]]' or 'PROVIDER:MODEL'.")

    from langchain.embeddings import init_embeddings

    try:
        return Embedder(init_embeddings(name), timeout=timeout, mask=mask, name=name)
    except Exception as error:
        raise UsageError(f"The embedder {name!r} could not be set up: {error}") from error


def _name_of(embeddings: Embeddings) -> str:
    if isinstance(embeddings, LocalEmbeddings):
        return f"local:{embeddings.model}"
    if isinstance(embeddings, GeminiEmbeddings):
        return f"gemini:{embeddings.model}:{embeddings.dimensions}"
    class_name = type(embeddings).__name__
    for attribute in ("model", "model_name", "model_id"):
        model = getattr(embeddings, attribute, None)
        if model and isinstance(model, str):
            return f"{class_name}({mask_secrets(model)})"
    return class_name
