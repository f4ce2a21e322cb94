"""Chooses the embedder, and makes any LangChain `Embeddings` safe to depend on."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Sequence

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from langgraph_memory.errors import ModelError, UsageError
from langgraph_memory.models import gemini
from langgraph_memory.models.deadline import within
from langgraph_memory.models.failures import model_error
from langgraph_memory.models.gemini_embeddings import GeminiEmbeddings
from langgraph_memory.models.local import LocalEmbeddings
from langgraph_memory.models.masking import mask_secrets

logger = logging.getLogger(__name__)

_BATCH = 500
_RECIPE = re.compile(r"[\w-]+:")  # the name of a user's own object has no colon before its bracket


class Embedder:
    """Masks what is sent, bounds the wait, checks the answer, and raises only `ModelError`.

    A query may take `timeout` seconds. Documents get three times that, and as much again for every 25 texts.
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
        """Names the vector space. It holds no secret."""
        self.builtin = isinstance(embeddings, (LocalEmbeddings, GeminiEmbeddings))
        self._timeout, self._mask = timeout, mask

    def __repr__(self) -> str:
        return f"Embedder({self.name!r})"

    def documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row for each text, of length 1 unless the embedder gave all zeros."""
        if not texts:
            return np.zeros((0, 0), dtype=np.float32)
        batches = [self._batch(texts[start : start + _BATCH]) for start in range(0, len(texts), _BATCH)]
        if len({batch.shape[1] for batch in batches}) > 1:
            raise ModelError(f"The embedder {self.name} gave vectors of different sizes.")
        return np.concatenate(batches)

    def query(self, text: str) -> NDArray[np.float32]:
        masked = self._mask(text)
        vector: NDArray[np.float32] = self._ask(lambda: [self.embeddings.embed_query(masked)], 1, self._timeout)[0]
        return vector

    def _batch(self, texts: Sequence[str]) -> NDArray[np.float32]:
        masked = [self._mask(text) for text in texts]
        seconds = self._timeout * (3 + len(texts) / 25)
        return self._ask(lambda: self.embeddings.embed_documents(masked), len(texts), seconds)

    def _ask(self, call: Callable[[], list[list[float]]], count: int, seconds: float) -> NDArray[np.float32]:
        try:  # the local model cannot hang, and its first download takes as long as it takes
            answer = call() if isinstance(self.embeddings, LocalEmbeddings) else within(seconds, call)
        except ModelError:
            raise
        except Exception as error:
            raise model_error(error, f"The embedder {self.name}") from error
        try:
            vectors = np.array(answer, dtype=np.float64)
        except (TypeError, ValueError):
            raise ModelError(f"The embedder {self.name} did not give vectors of numbers, all of one size.") from None
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
            raise ModelError(
                f"The embedder {self.name} must give one vector per text, "
                f"but answered {count} with an array of shape {vectors.shape}."
            )
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        if not lengths.max() < np.inf:
            raise ModelError(f"The embedder {self.name} gave a vector that holds NaN or infinity.")
        vectors /= np.maximum(lengths, 1e-300)[:, None]
        return vectors.astype(np.float32)


def choose_embedder(
    given: Embeddings | str | None, remembered: str | None, *, timeout: float, mask: Callable[[str], str]
) -> Embedder | None:
    """The embedder that was given; else the one a store `remembered`; else Gemini if it is configured; else local.

    Gives `None` if the remembered embedder cannot be made from its name.
    """
    if given is not None and not isinstance(given, str):
        return Embedder(given, timeout=timeout, mask=mask)
    if given or not remembered:
        return _from_name(given or ("gemini" if gemini.gemini_configured() else "local"), timeout, mask)
    if _RECIPE.match(remembered):
        try:
            return _from_name(remembered, timeout, mask)
        except UsageError as error:
            logger.warning("%s", error)
    return None


def _from_name(name: str, timeout: float, mask: Callable[[str], str]) -> Embedder:
    provider, _, model = name.partition(":")
    if provider == "local":
        return Embedder(LocalEmbeddings(model) if model else LocalEmbeddings(), timeout=timeout, mask=mask)
    if provider == "gemini" and (parts := re.fullmatch(r"([^:]*)(?::(\d+))?", model)):
        size = {"dimensions": int(parts[2])} if parts[2] else {}
        ours = GeminiEmbeddings(parts[1] or gemini.EMBEDDING_MODEL, timeout=timeout, **size)
        return Embedder(ours, timeout=timeout, mask=mask)
    if provider == "gemini" or not _RECIPE.match(name):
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
    models = (getattr(embeddings, field, None) for field in ("model", "model_name", "model_id"))
    model = next((model for model in models if model and isinstance(model, str)), None)
    return type(embeddings).__name__ + (f"({mask_secrets(model)})" if model else "")
