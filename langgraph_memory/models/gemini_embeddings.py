"""Gemini embeddings, through google-genai.

LangChain's `GoogleGenerativeAIEmbeddings` is not used: it sends no task prefixes, so its vectors would not match the
stored ones. It also has no retries or timeout per request, and needs the SDK and a key as soon as it is made.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from langchain_core.embeddings import Embeddings
from langchain_core.utils.iter import batch_iterate
from tenacity import Retrying, retry_if_exception

from langgraph_memory.errors import ModelError, UsageError
from langgraph_memory.models import gemini
from langgraph_memory.models.failures import exhausted_quota, model_error
from langgraph_memory.support.forks import ForkAware, watch

if TYPE_CHECKING:
    from google.genai import Client

TEXTS_PER_REQUEST = 100
_DIMENSIONS = range(128, 3072 + 1)
_TASK_PREFIXES = {"RETRIEVAL_QUERY": "task: search result | query: ", "RETRIEVAL_DOCUMENT": "title: none | text: "}
_OLDER_MODELS = ("gemini-embedding-001", "text-")
"""These are told the task in a field of the request. Newer models read it from a prefix of the text."""
_DOCUMENT_ATTEMPTS = 4
_TIMEOUTS_PER_DOCUMENT_BATCH = 3
_QUERY_ATTEMPTS = 2
_QUERY_RETRY_SECONDS = 1.0


def _states_no_quota(error: BaseException) -> bool:
    quota = exhausted_quota(error)
    return quota is None or quota.limit is None


class GeminiEmbeddings(Embeddings, ForkAware):
    """Gets one vector per text from the Gemini API or Vertex AI, whichever the environment names.

    A query gets `timeout` seconds and one quick retry, so that recall can soon fall back on keywords.
    A batch of documents gets three times as long, and waits out a short rate limit. A refusal that states a quota is
    raised at once, so that the caller can keep within it.
    """

    def __init__(
        self,
        model: str = gemini.EMBEDDING_MODEL,
        *,
        dimensions: int = gemini.EMBEDDING_DIMENSIONS,
        timeout: float = 10.0,
    ) -> None:
        if dimensions not in _DIMENSIONS:
            raise UsageError(f"Gemini embeddings have 128 to 3072 dimensions, not {dimensions}.")
        self.model = model.removeprefix("models/")
        self.dimensions = dimensions
        self.timeout = timeout
        self._is_older_model = self.model.startswith(_OLDER_MODELS)
        self._client: Client | None = None

    def __repr__(self) -> str:
        return f"GeminiEmbeddings({self.model!r}, dimensions={self.dimensions})"

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        timeout = _TIMEOUTS_PER_DOCUMENT_BATCH * self.timeout
        policy = gemini.retry_policy(attempts=_DOCUMENT_ATTEMPTS, max_seconds=timeout)
        policy["retry"] &= retry_if_exception(_states_no_quota)
        retrying = Retrying(**policy)
        vectors = []
        for batch in batch_iterate(self._batch_size(), texts):
            vectors += self._embed(batch, "RETRIEVAL_DOCUMENT", timeout, retrying)
        return vectors

    def embed_query(self, text: str) -> list[float]:
        max_seconds = min(_QUERY_RETRY_SECONDS, self.timeout)
        retrying = Retrying(**gemini.retry_policy(attempts=_QUERY_ATTEMPTS, max_seconds=max_seconds))
        return self._embed([text], "RETRIEVAL_QUERY", self.timeout, retrying)[0]

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._client = None  # If parent and child shared a connection, one could read the other's answers.

    def _batch_size(self) -> int:
        """On Vertex AI, the last google-genai for Python 3.10 can send the newer models only one text at a time."""
        from google.genai.types import EmbeddingApiType

        sdk_can_batch = self._is_older_model or hasattr(EmbeddingApiType, "BATCH_EMBED_CONTENTS")
        return 1 if gemini.uses_vertex() and not sdk_can_batch else TEXTS_PER_REQUEST

    def _connect(self) -> Client:
        from google.genai import Client

        if not gemini.gemini_configured():
            raise ModelError(gemini.NOT_CONFIGURED)
        if self._client is None:
            watch(self)
            self._client = Client(vertexai=True) if gemini.uses_vertex() else Client(api_key=gemini.api_key())
        return self._client

    def _embed(self, texts: list[str], task: str, timeout: float, retrying: Retrying) -> list[list[float]]:
        from google.genai import types

        prefix = "" if self._is_older_model else _TASK_PREFIXES[task]
        # Each text is its own `Content`, because the SDK would join bare strings into one and get a single vector.
        contents = [types.Content(parts=[types.Part(text=prefix + text)]) for text in texts]
        config = types.EmbedContentConfig(
            output_dimensionality=self.dimensions,
            task_type=task if self._is_older_model else None,
            http_options=types.HttpOptions(timeout=round(timeout * 1000), headers=gemini.deadline_header(timeout)),
        )
        try:
            client = self._connect()
            answer = retrying(client.models.embed_content, model=self.model, contents=contents, config=config)
        except ModelError:
            raise
        except Exception as error:
            raise model_error(error, f"The embedder {self.model}") from error
        vectors = [embedding.values for embedding in answer.embeddings or () if embedding.values]
        if len(vectors) != len(texts):
            raise ModelError(f"The embedder {self.model} gave {len(vectors)} vectors for {len(texts)} texts.")
        return vectors
