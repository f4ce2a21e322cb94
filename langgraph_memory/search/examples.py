"""Embeds the built-in sentences that calibrate a hosted embedder, without holding up the turn that asks for them."""

import threading
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from langgraph_memory.errors import ModelError, StorageError
from langgraph_memory.search.pacing import SMALLEST_BULK_TEXTS
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import Vectors, pack_vector, unpack_vectors
from langgraph_memory.storage.vectors import calibration_key
from langgraph_memory.support import forks
from langgraph_memory.support.threads import within

_PATIENCE_SECONDS = 1.0
"""A caller waits this long, which is about what one call to an embedder in good health takes."""

_Request = tuple[str, tuple[str, ...]]
"""An embedder's name, and the sentences."""


class ExampleVectors(forks.ForkAware):
    """The sentences that have been asked for, and their vectors until the caller comes back for them."""

    def __init__(self, ledger: Ledger, embed: Callable[[Sequence[str]], tuple[str, Vectors]]) -> None:
        self._ledger = ledger
        self._embed = embed
        self._waiting: dict[_Request, None] = {}
        self._ready: dict[_Request, Vectors] = {}
        self._busy = threading.Lock()
        forks.watch(self)

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._busy = threading.Lock()

    def get(self, embedder: str, texts: Sequence[str]) -> Vectors:
        """Return the vectors. While they are on their way, raise a `ModelError` that says when to ask again."""
        request = (embedder, tuple(texts))
        if request not in self._ready:
            self._waiting[request] = None
            if not self._busy.locked():
                with suppress(TimeoutError):  # The work goes on in its thread.
                    within(_PATIENCE_SECONDS, self.embed_waiting)
        vectors = self._ready.pop(request, None)
        if vectors is None:
            raise ModelError("The calibration sentences are still being embedded.", retry_after=0)
        return vectors

    def embed_waiting(self) -> None:
        """Embed what has been asked for. After a rate limit it keeps waiting; after another failure it is dropped."""
        with self._busy:
            for request in list(self._waiting):
                try:
                    self._ready[request] = self._embed_in_parts(*request)
                except ModelError as error:
                    if error.retry_after is None:
                        del self._waiting[request]
                    raise
                del self._waiting[request]

    def _embed_in_parts(self, embedder: str, texts: Sequence[str]) -> Vectors:
        """Embed as many at a time as any quota allows in a minute, and keep each part but the last in the ledger.

        Otherwise each short program, such as a command, would spend its quota on the first part and never finish.
        """
        parts = []
        for start in range(0, len(texts), SMALLEST_BULK_TEXTS):
            part = texts[start : start + SMALLEST_BULK_TEXTS]
            key = calibration_key(embedder, part)
            is_last = start + len(part) == len(texts)
            if not is_last and (stored := self._ledger.meta(key)):
                parts.append(unpack_vectors([b64decode(stored)]).reshape(len(part), -1))
                continue
            used_embedder, vectors = self._embed(part)
            if used_embedder != embedder:
                raise ModelError("The store was given another embedder meanwhile.")
            parts.append(vectors)
            if not is_last:
                with suppress(StorageError), self._ledger.write() as transaction:
                    transaction.set_meta(key, b64encode(pack_vector(vectors)).decode())
        return np.concatenate(parts)
