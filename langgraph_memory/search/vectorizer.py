"""Embeds passages and queries, and keeps all of a store's vectors in one vector space."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from langgraph_memory.errors import EmbedderMismatchError, ModelError
from langgraph_memory.language.patterns import QUESTION_SENTENCE
from langgraph_memory.language.terms import PASSAGE
from langgraph_memory.models.embedder import Embedder, choose_embedder
from langgraph_memory.records import MESSAGE
from langgraph_memory.search.examples import ExampleVectors
from langgraph_memory.search.pacing import Pacer, is_bulk
from langgraph_memory.storage import vectors as stored
from langgraph_memory.storage.candidates import messages_before
from langgraph_memory.storage.jobs import BACKLOG, Job
from langgraph_memory.storage.ledger import Ledger, Transaction
from langgraph_memory.storage.rows import Draft, Row, Vectors, pack_vector, title_of, unpack_vectors
from langgraph_memory.storage.vectors import RowPassage, VectorSpace
from langgraph_memory.storage.worker import isolate
from langgraph_memory.support import forks

logger = logging.getLogger(__name__)

_PASSAGES_PER_JOB = 100
_LOCAL_BACKLOG_PASSAGES_PER_JOB = 24
"""The local model needs about a second for this many, which is the most that a new memory or an exit has to wait."""
_RECHECK_SECONDS = 1.0
"""How long the choice of embedder is trusted. Another process may reindex the store at any time."""
_SLOW_FAILURE_SECONDS = 2.0
_PAUSE_SECONDS = 15.0
"""After a slow failure, queries skip the embedder for this long, so that not every turn waits for a timeout."""
_SAME_VECTOR_COSINE = 0.98
_BYTES_PER_DIMENSION = 2
_HOW_TO_REINDEX = "Open it with its own embedder, or switch with memory.reindex() or `langgraph-memory reindex`."


def embedding_text(row: Row, start: int, stop: int, previous: Row | None) -> str:
    """What is embedded for a passage: its text, with enough context to stand alone.

    A document gets its title. A short message gets its speaker, and the question in the `previous` message.
    """
    text = row.text[start:stop]
    if row.form != MESSAGE:
        title = title_of(row)
        return f"{title}\n{text}" if title else text
    if len(text) < len(row.text):
        return text
    spoken = f"{row.name}: {text}" if row.name else text
    if previous is None or previous.state == "forgotten":
        return spoken
    questions = QUESTION_SENTENCE.findall(previous.text[-PASSAGE // 2 :])
    return f"{questions[-1].strip()}\n{spoken}" if questions else spoken


def _are_alike(old: Vectors, new: Vectors) -> bool:
    return bool(old @ new >= _SAME_VECTOR_COSINE * (old @ old))


class _Choice(NamedTuple):
    """The store's vector space, and this process's embedder for it, if it has one."""

    vector_space: VectorSpace
    embedder: Embedder | None


class _PackedVector(bytes):
    """A packed vector that knows its embedder, so that one made just before a reindex can be refused."""

    embedder: Embedder


class Vectorizer(forks.ForkAware):
    """Gives queries and passages their vectors, and refuses an embedder that does not match the store's."""

    def __init__(self, ledger: Ledger, embeddings: Any, *, timeout: float, mask: Callable[[str], str]) -> None:
        self._ledger = ledger
        self._embeddings = embeddings
        self._choose_embedder = partial(choose_embedder, timeout=timeout, mask=mask)
        self._choice: _Choice | None = None
        self._chosen_at = -math.inf
        self._verified: VectorSpace | None = None
        """The vector space that the chosen embedder has been seen to match."""
        self.switches = 0
        """How often this process has reindexed. The new embedder may have had the name of the old one."""
        self._paused_until = 0.0
        self._pacer = Pacer(ledger)
        self._examples = ExampleVectors(ledger, self._embed_examples)
        self._choosing = threading.Lock()
        forks.watch(self)

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._choosing = threading.Lock()

    def _current(self) -> _Choice:
        if self._choice is not None and time.monotonic() - self._chosen_at <= _RECHECK_SECONDS:
            return self._choice
        vector_space = stored.read_vector_space(self._ledger)
        with self._choosing:  # Threads that begin together must end up with the same embedder.
            embedder = self._choice.embedder if self._choice else None
            unchanged = self._choice is not None and self._choice.vector_space == vector_space
            is_new_store = embedder is not None and not vector_space.embedder
            if not (unchanged or is_new_store or (embedder and embedder.name == vector_space.embedder)):
                embedder = self._choose_embedder(self._embeddings, vector_space.embedder or None)
            self._choice = _Choice(vector_space, embedder)
            self._chosen_at = time.monotonic()
            return self._choice

    def ready(self) -> bool:
        """Choose the embedder if that is due, and say whether this process has one."""
        return self.problem() is None

    def problem(self) -> str | None:
        """Why this process cannot embed, or `None` if it can. A user's own embedder cannot be made from its name."""
        vector_space, embedder = self._current()
        if embedder is None:
            return f"This store's embedder is {vector_space.embedder}. Pass it as `embeddings`, or set its key."
        return None

    def _embed(self, call: Callable[[Embedder], Vectors]) -> tuple[Vectors, Embedder]:
        vector_space, embedder = self._current()
        if embedder is None:
            raise ModelError(str(self.problem()))
        vectors = call(embedder)
        size = vectors.shape[-1]
        if vector_space.size and vector_space != self._verified:
            self._verify(embedder, size, vector_space)
        elif vector_space.size not in (0, size):
            raise ModelError(f"{embedder.name} gave a vector of size {size} instead of {vector_space.size}.")
        return vectors, embedder

    def _verify(self, embedder: Embedder, size: int, vector_space: VectorSpace) -> None:
        if size != vector_space.size or not self._is_same_model(embedder, vector_space):
            raise EmbedderMismatchError(
                f"This store holds vectors of size {vector_space.size} from {vector_space.embedder}, "
                f"but {embedder.name} gives different ones, of size {size}. {_HOW_TO_REINDEX}"
            )
        self._verified = vector_space

    def _is_same_model(self, embedder: Embedder, vector_space: VectorSpace) -> bool:
        """Whether the embedder gives the store's vectors. Unless its name settles that, it embeds stored passages.

        A caching wrapper has another name and the same vectors. Another model behind one class has the same name.
        """
        same_name = embedder.name == vector_space.embedder
        if same_name and embedder.name_tells_model:
            return True
        passages = stored.reference_passages(self._ledger)
        if not passages:
            return True
        texts = self._texts(passages)
        old = unpack_vectors([passage.vector or b"" for passage in passages])
        for text, old_vector in zip(texts, old, strict=True):  # One match is enough, as new masking alters some texts.
            new_vector = embedder.documents([text])[0]
            if _are_alike(old_vector, new_vector):
                return True
        # An embedder that does not even repeat itself, such as a random test double, has only its name to go by.
        return same_name and not _are_alike(new_vector, embedder.documents(texts[-1:])[0])

    def query(self, text: str) -> Vectors:
        return self._embed(lambda embedder: embedder.query(text))[0]

    def try_query(self, text: str) -> Vectors | None:
        """The query's vector, or `None` while the embedder is down."""
        started = time.monotonic()
        if started < self._paused_until:
            return None
        try:
            return self.query(text)
        except ModelError as error:
            logger.warning("Recall is using keywords only. %s", error)
            if time.monotonic() - started > _SLOW_FAILURE_SECONDS:
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
            return None

    def embedder_name(self) -> str | None:
        """The name of the store's vector space, or of the embedder that a new store will get."""
        vector_space, embedder = self._current()
        return (vector_space.embedder or embedder.name) if embedder else None

    def hosted_embedder(self) -> str | None:
        """The name of the embedder that the store's texts are sent to, or `None` if that is a local model of ours."""
        vector_space, embedder = self._current()
        name = embedder.name if embedder else vector_space.embedder
        return None if name.startswith("local:") else name

    def documents(self, texts: Sequence[str]) -> Vectors:
        """Embed texts that are not going to be stored."""
        return self._embed(lambda embedder: embedder.documents(texts))[0]

    def examples(self, texts: Sequence[str]) -> Vectors:
        """Embed built-in sentences. With a hosted embedder this is bulk work, and the caller waits a second at most.

        While the vectors are not there yet, it raises a `ModelError` whose `retry_after` says when to ask again.
        """
        embedder = self._current().embedder
        if embedder is None or embedder.is_local:
            return self.documents(texts)
        return self._examples.get(embedder.name, texts)

    def _embed_examples(self, texts: Sequence[str]) -> tuple[str, Vectors]:
        vectors, embedder = self._embed(lambda embedder: embedder.documents(texts, self._pacer))
        return embedder.name, vectors

    def reset_quota(self) -> None:
        """Try the embedder's quota anew, as it may have been raised."""
        self._pacer.reset()

    def _packed(self, texts: list[str], pacer: Pacer | None) -> list[bytes]:
        vectors, embedder = self._embed(lambda embedder: embedder.documents(texts, pacer))
        packed = [_PackedVector(pack_vector(vector)) for vector in vectors]
        for vector in packed:
            vector.embedder = embedder
        return [*packed]

    def with_vectors(self, drafts: Sequence[Draft]) -> list[Draft]:
        """Embed the drafts now. A message is embedded with the one before it among these drafts.

        If a long write meets a rate limit, its drafts get no vectors, and the `embed` job goes on where this stopped.
        """
        texts: list[str] = []
        last_messages: dict[tuple[str, str | None], Row] = {}
        for row, passages in drafts:
            thread = (row.namespace, row.thread_id)
            texts += [embedding_text(row, each.start, each.stop, last_messages.get(thread)) for each in passages]
            if row.form == MESSAGE:
                last_messages[thread] = row
        pacer = self._pacer if is_bulk(texts) else None
        try:
            vectors = iter(self._packed(texts, pacer) if texts else ())
        except ModelError as error:
            if pacer is None or error.retry_after is None:
                raise
            logger.warning("A long write will be embedded in the background. %s", error)
            return list(drafts)
        return [Draft(row, [each._replace(vector=next(vectors)) for each in passages]) for row, passages in drafts]

    def register_write(self, transaction: Transaction, vector: bytes | None) -> None:
        """Record the embedder at a store's first write, and refuse a vector that was made before a reindex."""
        known, embedder = self._choice or (VectorSpace(), None)
        if embedder is None or (known.embedder and vector is None):
            return
        if isinstance(vector, _PackedVector) and vector.embedder is not embedder:
            raise EmbedderMismatchError("The store was given another embedder during this write. Try it again.")
        ours = VectorSpace(embedder.name, len(vector or b"") // _BYTES_PER_DIMENSION)
        actual = stored.read_vector_space(transaction)
        if not actual.size:
            stored.write_vector_space(transaction, ours)
            self._verified = ours
            self._chosen_at = -math.inf
        elif vector is not None and (actual not in (ours, self._verified) or actual.size != ours.size):
            self._chosen_at = -math.inf
            raise EmbedderMismatchError(
                f"The store's embedder is now {actual.embedder} (size {actual.size}). {_HOW_TO_REINDEX}"
            )

    def run(self, job: Job) -> bool:
        """The `embed` job: embed a batch of a space's waiting passages, or the one passage that its key names."""
        is_backlog = job.key == BACKLOG
        if job.key and not is_backlog:
            if passages := stored.passage_if_unembedded(self._ledger, int(job.key)):
                self._embed_and_store(passages)
            return False
        # The calibration sentences go first, as a long backlog would leave no quota for them.
        with suppress(ModelError):
            self._examples.embed_waiting()
        limit = _LOCAL_BACKLOG_PASSAGES_PER_JOB if is_backlog and not self.hosted_embedder() else _PASSAGES_PER_JOB
        limit = min(limit, self._pacer.batch_size())
        passages = stored.unembedded_passages(self._ledger, job.space_id, limit, with_backlog=is_backlog)
        if passages:
            isolate(passages, self._embed_and_store, self._set_aside)
        return len(passages) == limit

    def _texts(self, passages: Sequence[RowPassage]) -> list[str]:
        """The text to embed for each passage. The ledger is asked only for previous messages that are not at hand."""
        rows = [passage.row for passage in passages]
        at_hand = {(row.thread_id, row.seq): row for row in rows if row.seq and row.state == "current"}
        previous = {row.pk: at_hand.get((row.thread_id, row.seq - 1)) for row in rows if row.seq and row.seq > 1}
        previous |= messages_before(self._ledger, [pk for pk, message in previous.items() if message is None])
        return [embedding_text(each.row, each.start, each.stop, previous.get(each.row.pk)) for each in passages]

    def _embed_and_store(self, passages: Sequence[RowPassage]) -> None:
        vectors = self._packed(self._texts(passages), self._pacer)
        with self._ledger.write() as transaction:
            if transaction.reopen(passages[0].row.space_id):
                self.register_write(transaction, vectors[0])
                stored.store_vectors(transaction, passages, vectors)

    def _set_aside(self, passage: RowPassage, error: Exception) -> None:
        """Give a passage on which the embedder fails a job of its own, so that it holds up no other."""
        with self._ledger.write() as transaction:
            if transaction.reopen(passage.row.space_id):
                stored.mark_unembeddable(transaction, passage.id)
                transaction.enqueue("embed", passage.row.space_id, str(passage.id), failed=error)

    def switch(self, embeddings: Any = None) -> None:
        """Drop every vector and queue all passages again, for the given embedder or else the default one."""
        embeddings = embeddings or self._embeddings
        embedder = self._choose_embedder(embeddings, None)
        assert embedder is not None
        trial = embedder.documents(["A trial, before any vector is dropped."])
        vector_space = VectorSpace(embedder.name, trial.shape[1])
        with self._ledger.write() as transaction:
            stored.drop_all_vectors(transaction)
            stored.write_vector_space(transaction, vector_space)
            transaction.log("reindex", "")
        self._pacer.reset()
        self.switches += 1
        self._embeddings = embeddings
        self._choice = _Choice(vector_space, embedder)
        self._verified = vector_space
