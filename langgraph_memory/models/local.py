"""Embeds and reranks with a model on this machine's CPU, with no key and no PyTorch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings

from langgraph_memory.models.encoder import shared_encoder

if TYPE_CHECKING:
    from langchain_core.callbacks import Callbacks

DEFAULT_EMBEDDER = "ibm-granite/granite-embedding-311m-multilingual-r2"
_EMBEDDERS = {
    "small": "ibm-granite/granite-embedding-97m-multilingual-r2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "english": "sentence-transformers/all-MiniLM-L6-v2",
}
_KEPT_DIMENSIONS = {DEFAULT_EMBEDDER: 384}
"""This model was trained so that the first half of a vector serves about as well as the whole."""
_RERANKERS = {
    "multilingual": "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    "english": "cross-encoder/ms-marco-MiniLM-L6-v2",
}


class LocalEmbeddings(Embeddings):
    """A sentence model: "small", "multilingual", "english", a Hugging Face repository or a folder.

    The first use downloads and converts the model. Text past the model's length is not read. With no `model` it is the
    default one, except in a store that was made with another local model, which keeps its own.
    """

    def __init__(self, model: str | Path | None = None) -> None:
        self.is_default = model is None
        self.model = _full_name(model or DEFAULT_EMBEDDER, _EMBEDDERS)
        is_e5 = re.search(r"\be5\b", Path(self.model).name)
        self._query_prefix = "query: " if is_e5 else ""
        self._document_prefix = "passage: " if is_e5 else ""

    def __repr__(self) -> str:
        return f"LocalEmbeddings({self.model!r})"

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embed([self._document_prefix + text for text in texts])

    def embed_query(self, text: str) -> list[float]:
        return self._embed([self._query_prefix + text])[0]

    def _embed(self, texts: list[str]) -> list[list[float]]:
        kept = [vector[: _KEPT_DIMENSIONS.get(self.model)] for vector in shared_encoder(self.model).embed(texts)]
        return [(vector / np.linalg.norm(vector)).tolist() for vector in kept]


class LocalReranker(BaseDocumentCompressor):
    """Orders documents with a cross-encoder, and sets `metadata["relevance_score"]` between 0 and 1."""

    model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """It is "multilingual", "english", a Hugging Face repository or a folder. The default reads English only."""

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        texts = [document.page_content for document in documents]
        scores = shared_encoder(_full_name(self.model, _RERANKERS)).score(query, texts)
        scored = [
            document.model_copy(update={"metadata": {**document.metadata, "relevance_score": score}})
            for document, score in zip(documents, scores, strict=True)
        ]
        return sorted(scored, key=lambda document: document.metadata["relevance_score"], reverse=True)


def _full_name(model: str | Path, short_names: dict[str, str]) -> str:
    """Return the model's repository name, or the absolute path of its folder."""
    if model in short_names:
        return short_names[str(model)]
    folder = Path(model).expanduser()
    return str(folder.resolve()) if isinstance(model, Path) or folder.is_dir() else model
