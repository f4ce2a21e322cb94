"""Runs a converted transformer encoder on this machine's CPU, in ONNX Runtime."""

from __future__ import annotations

import atexit
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from threading import Lock, Semaphore, current_thread, main_thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langgraph_memory.errors import ModelError
from langgraph_memory.models.conversion import ensure_converted
from langgraph_memory.models.runtime import open_session, signed_weights_overflow
from langgraph_memory.models.tokenizing import Tokens, load_tokenizer
from langgraph_memory.support.forks import ForkAware, watch
from langgraph_memory.support.limits import UNSTORABLE
from langgraph_memory.support.threads import in_parallel

_CORES_FOR_BATCHES = max(1, min(8, (os.cpu_count() or 1) - 1))
"""One core is left free, so that a query does not have to wait behind a batch of documents."""
_PARALLEL_RUNS = _CORES_FOR_BATCHES + 1
_TOKENS_PER_BATCH = 256
_MAX_CHARACTERS_PER_TOKEN = 32
"""No real token is this long, so a text can be cut by characters before the slower tokenizer reads it."""
_SECONDS_BETWEEN_LOADS = 30
"""Without this pause after a failed load, a machine that is offline would wait for the hub on every turn."""

Floats = NDArray[np.float32]


@cache
def shared_encoder(model: str) -> Encoder:
    """Return the process's one copy of a model, however many stores use it."""
    return Encoder(model)


class Encoder(ForkAware):
    """A model that loads on first use. The runtime gets no threads of its own, so it works in a forked child too."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._loading = Lock()
        self._session: Any = None
        self._load_error: Exception | None = None
        self._failed_at = 0.0
        self._slots = Semaphore(_PARALLEL_RUNS)
        self._exiting = False
        watch(self)
        atexit.register(self._wait_for_running_calls)

    def embed(self, texts: Sequence[str]) -> list[Floats]:
        """Return a vector for each text."""
        self._ensure_loaded()
        pool = _first_token if self._about["first_token"] else _mean_of_tokens
        return self._encode([self._tokenize(self._clip(text)) for text in texts], pool)

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return, for each text, a cross-encoder's probability that it answers the query."""
        self._ensure_loaded()
        arrays = self._arrays
        if not arrays.keys() >= {"pooler", "classifier"}:
            raise ModelError(f"{self.model} is not a BERT or XLM-RoBERTa cross-encoder, so it cannot rerank.")
        query = self._clip(query)
        probabilities = []
        for vector in self._encode([self._tokenize((query, self._clip(text))) for text in texts], _first_token):
            pooled = np.tanh(arrays["pooler"] @ vector + arrays["pooler_bias"])
            logit = arrays["classifier"][-1] @ pooled + arrays["classifier_bias"][-1]
            probabilities.append(float(1 / (1 + np.exp(-logit))))
        return probabilities

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._loading = Lock()
            self._slots = Semaphore(_PARALLEL_RUNS)

    def _clip(self, text: str) -> str:
        return UNSTORABLE.sub(" ", text[: self._about["max_tokens"] * _MAX_CHARACTERS_PER_TOKEN])

    def _encode(self, encodings: list[Tokens], pool: Callable[[Floats], Floats]) -> list[Floats]:
        """One vector for each encoding, which `pool` makes from the vectors of its tokens."""
        vectors: dict[int, Floats] = {}

        def run(batch: list[int]) -> None:
            lengths = np.array([len(encodings[index].ids) for index in batch], np.int32)
            tokens = np.zeros((len(batch), lengths.max(), self._arrays["words"].shape[1]), np.float32)
            for row, index in enumerate(batch):
                tokens[row, : lengths[row]] = self._look_up(encodings[index])
            with self._slot():
                (states,) = self._session.run(None, {"tokens": tokens, "lengths": lengths})
            for row, index in enumerate(batch):
                vectors[index] = pool(states[row, : lengths[row]])

        in_parallel(run, list(_batches_by_length(encodings)), _CORES_FOR_BATCHES)
        return [vectors[index] for index in range(len(encodings))]

    def _look_up(self, encoding: Tokens) -> Floats:
        """The vectors with which a text's tokens enter the model."""
        arrays, ids = self._arrays, np.array(encoding.ids, np.intp)
        vectors: Floats = arrays["words"][ids] * arrays["word_scales"][ids, None]
        if "positions" in arrays:
            types = np.array(encoding.type_ids, np.intp).clip(max=len(arrays["types"]) - 1)
            vectors += arrays["positions"][: len(ids)] + arrays["types"][types]
        return vectors

    @contextmanager
    def _slot(self) -> Iterator[None]:
        """Every call into the runtime holds a slot, so that the exit can wait for the calls that are running."""
        with self._slots:
            if self._exiting and current_thread() is not main_thread():
                raise SystemExit  # This ends a daemon thread quietly, so its job is not recorded as failed.
            yield

    def _wait_for_running_calls(self) -> None:
        """The process would abort if a daemon thread were inside the runtime when the interpreter ends."""
        self._exiting = True
        for _ in range(_PARALLEL_RUNS):
            self._slots.acquire()
        self._slots.release(_PARALLEL_RUNS)

    def _ensure_loaded(self) -> None:
        with self._loading:
            if self._session is not None:
                return
            if self._load_error is None or time.monotonic() - self._failed_at > _SECONDS_BETWEEN_LOADS:
                try:
                    self._load()
                    return
                except ModelError:
                    raise
                except Exception as error:
                    self._load_error = error
                    self._failed_at = time.monotonic()
            cause = self._load_error
            raise ModelError(
                f"The local model {self.model} could not be loaded ({type(cause).__name__}: {cause}). "
                "Its first use needs huggingface.co and a cache folder that can be written."
            ) from cause

    def _load(self) -> None:
        folder = ensure_converted(self.model)
        self._about: dict[str, Any] = json.loads((folder / "about.json").read_bytes())
        self._tokenize = load_tokenizer(folder, self._about["max_tokens"])
        # The arrays are mapped, so only the words that are used take up RAM.
        self._arrays = {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in folder.glob("*.npy")}
        with self._slot():
            # The model may have been converted on another machine, so this one is tried again.
            overflows = signed_weights_overflow(folder / "trial.onnx")
            self._session = open_session(folder / "encoder.onnx", make_unsigned=overflows)


def _first_token(states: Floats) -> Floats:
    return states[0].copy()  # type: ignore[no-any-return]


def _mean_of_tokens(states: Floats) -> Floats:
    return states.mean(axis=0)  # type: ignore[no-any-return]


def _batches_by_length(encodings: list[Tokens]) -> Iterator[list[int]]:
    """Group the encodings' indexes, longest first. Texts of similar length share a batch, which saves padding."""
    order = sorted(range(len(encodings)), key=lambda index: len(encodings[index].ids), reverse=True)
    start = 0
    while start < len(order):
        longest = len(encodings[order[start]].ids)
        size = max(1, _TOKENS_PER_BATCH // longest)
        yield order[start : start + size]
        start += size
