"""Embeddings and reranking on this machine, with no key and no PyTorch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings

from langgraph_memory.models.bert import shared_bert

if TYPE_CHECKING:
    from langchain_core.callbacks import Callbacks

_SHORT_NAMES = {
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "english": "sentence-transformers/all-MiniLM-L6-v2",
}


def _locate(model: str | Path) -> str:
    """A repository's name, or a folder's absolute path."""
    if model in _SHORT_NAMES:
        return _SHORT_NAMES[str(model)]
    folder = Path(model).expanduser()
    return str(folder.resolve()) if isinstance(model, Path) or folder.is_dir() else model


class LocalEmbeddings(Embeddings):
    """A BERT sentence model: "multilingual", "english", a Hugging Face repository or a folder.

    The first use downloads and converts the model. Text past the model's length is not read.
    """

    def __init__(self, model: str | Path = "multilingual") -> None:
        self.model = _locate(model)
        is_e5 = re.search(r"\be5\b", Path(self.model).name)
        self._query_prefix, self._document_prefix = ("query: ", "passage: ") if is_e5 else ("", "")

    def __repr__(self) -> str:
        return f"LocalEmbeddings({self.model!r})"

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        vectors = shared_bert(self.model).embed([self._document_prefix + text for text in texts])
        return cast("list[list[float]]", vectors.tolist())

    def embed_query(self, text: str) -> list[float]:
        return cast("list[float]", shared_bert(self.model).embed([self._query_prefix + text])[0].tolist())


class LocalReranker(BaseDocumentCompressor):
    """Orders documents with a BERT cross-encoder, and sets `metadata["relevance_score"]` between 0 and 1."""

    model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """A Hugging Face repository or a folder. The default reads English only."""

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        scores = shared_bert(_locate(self.model)).score(query, [document.page_content for document in documents])
        ranked = sorted(zip(scores, documents, strict=True), key=lambda pair: -pair[0])
        return [
            document.model_copy(update={"metadata": {**document.metadata, "relevance_score": score}})
            for score, document in ranked
        ]
