"""Embeds the built-in sentences that calibrate a hosted embedder, without holding up the turn that asks for them."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from langgraph_memory.errors import ModelError
from langgraph_memory.storage.rows import Vectors
from langgraph_memory.support import forks
from langgraph_memory.support.threads import within

_PATIENCE_SECONDS = 1.0
"""A caller waits this long, which is about what one call to an embedder in good health takes."""

_Request = tuple[str, tuple[str, ...]]
"""An embedder's name, and the sentences."""


class ExampleVectors(forks.ForkAware):
    """The sentences that have been asked for, and their vectors until the caller comes back for them."""

    def __init__(self, embed: Callable[[Sequence[str]], tuple[str, Vectors]]) -> None:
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
                _, texts = request
                try:
                    embedder, vectors = self._embed(texts)
                except ModelError as error:
                    if error.retry_after is None:
                        del self._waiting[request]
                    raise
                self._ready[embedder, texts] = vectors
                del self._waiting[request]
