"""Builds the parts of an open store, each once, and hands each what it needs.

Only `Memory` and `ChromaStore` see the result. They take it apart at once; no other part is given the whole.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langchain_core.language_models import BaseChatModel
from typing_extensions import Self

from langgraph_memory.errors import UsageError
from langgraph_memory.extraction.job import ExtractionJob
from langgraph_memory.extraction.profile import TypedProfile
from langgraph_memory.forgetting.candidates import Candidates
from langgraph_memory.forgetting.erasure import Eraser
from langgraph_memory.forgetting.judge import Judge
from langgraph_memory.forgetting.requests import ForgetRequests
from langgraph_memory.forgetting.savers import SeenSavers
from langgraph_memory.language.requests import OTHER_MESSAGES, REQUESTS
from langgraph_memory.models.local import LocalReranker
from langgraph_memory.models.masking import mask_personal, mask_secrets
from langgraph_memory.records import Failure
from langgraph_memory.search.classifier import Classifiers
from langgraph_memory.search.probes import Probe
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.search.vectorizer import Vectorizer
from langgraph_memory.settings import Settings
from langgraph_memory.storage.checkpoints import CheckpointDatabase
from langgraph_memory.storage.chroma import ChromaFolder, ChromaServer
from langgraph_memory.storage.folder import CHROMA_FOLDER, create_ledger_file
from langgraph_memory.storage.index import VectorIndex
from langgraph_memory.storage.jobs import JobKind
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.lifetime import Lifetime
from langgraph_memory.storage.threads import Threads
from langgraph_memory.storage.usage import add_usage
from langgraph_memory.storage.worker import Handler, Worker
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support.twins import twin
from langgraph_memory.writing.derivation import DerivationJob
from langgraph_memory.writing.editor import Editor
from langgraph_memory.writing.writer import Writer

_MASKS: dict[str, Callable[[str], str]] = {"secrets": mask_secrets, "personal": mask_personal, "off": str}
_BYTES_PER_MB = 2**20


@dataclass(frozen=True)
class StoreParts:
    """The parts of one open store."""

    folder: Path
    mask: Callable[[str], str]
    ledger: Ledger
    index: VectorIndex
    threads: Threads
    zones: UserZones
    vectorizer: Vectorizer
    probe: Probe
    retriever: Retriever
    writer: Writer
    editor: Editor
    requests: ForgetRequests
    eraser: Eraser
    worker: Worker
    lifetime: Lifetime
    profile: TypedProfile | None


def store_folder(settings: Settings) -> Path:
    return settings.path.expanduser().absolute()


def open_store(
    settings: Settings,
    *,
    checkpoints: CheckpointDatabase | None = None,
    extractor: Callable[[], BaseChatModel] | None = None,
    seen_savers: SeenSavers | None = None,
    sweep_seconds: float | None = None,
) -> StoreParts:
    """Open a store and start its background work. The store closes `checkpoints` when it closes."""
    folder, mask = store_folder(settings), _MASKS[settings.mask]
    reranker = _reranker(settings.reranker)
    profile = TypedProfile(settings.profile_schema, mask) if settings.profile_schema else None
    chroma = ChromaServer(settings.chroma_url) if settings.chroma_url else ChromaFolder(folder / CHROMA_FOLDER)
    ledger = Ledger(settings.postgres_url.get_secret_value() if settings.postgres_url else create_ledger_file(folder))
    index = VectorIndex(ledger, chroma)
    resources = ExitStack()  # It closes them last to first, and one failure does not stop the rest.
    resources.callback(ledger.close)
    resources.callback(index.close)

    threads = Threads(ledger)
    zones = UserZones(ledger, settings.timezone)
    vectorizer = Vectorizer(ledger, settings.embeddings, timeout=settings.embed_timeout, mask=mask)
    classifiers = Classifiers(ledger, vectorizer)
    retriever = Retriever(
        ledger,
        index,
        vectorizer.try_query,
        classifier=classifiers.current,
        zones=zones,
        ram_bytes=settings.ram_mb * _BYTES_PER_MB,
        stop_words=settings.stop_words,
        reranker=reranker,
    )
    probe = Probe(ledger, vectorizer, yes=REQUESTS, no=OTHER_MESSAGES)
    writer = Writer(ledger, vectorizer, zones)
    editor = Editor(ledger, writer, probe, zones)
    candidates_for = partial(Candidates, ledger, retriever, vectorizer.try_query)
    judge = Judge(mask, partial(add_usage, ledger), timeout=settings.model_timeout, zones=zones)
    requests = ForgetRequests(ledger, candidates_for, judge, probe)
    seen_savers = SeenSavers() if seen_savers is None else seen_savers
    eraser = Eraser(ledger, threads, retriever, checkpoints, seen_savers, settings.retention)

    derivation = DerivationJob(ledger, zones)
    derivation.queue_if_outdated()

    handlers: dict[JobKind, Handler] = {
        "derive": Handler(derivation.run, derivation.ready),
        "embed": Handler(vectorizer.run, vectorizer.ready),
        "index": Handler(index.run, index.session.available, index.session.is_past_start_up),
    }
    if checkpoints:
        resources.callback(checkpoints.close)
        handlers["purge"] = Handler(eraser.purge)
    if extractor:
        extraction = ExtractionJob(
            settings,
            extractor,
            ledger=ledger,
            retriever=retriever,
            writer=writer,
            mask=mask,
            profile=profile,
            zones=zones,
        )
        handlers["extract"] = Handler(extraction.run)
        handlers["forget"] = Handler(partial(requests.run, get_model=extractor))
    worker = Worker(ledger, handlers, eraser.sweep, chore_seconds=sweep_seconds)
    lifetime = Lifetime(
        ledger,
        index,
        worker,
        resources,
        background=settings.background,
        sweep=eraser.sweep,
        embedder_problem=vectorizer.problem,
    )
    lifetime.start()
    return StoreParts(
        folder,
        mask,
        ledger,
        index,
        threads,
        zones,
        vectorizer,
        probe,
        retriever,
        writer,
        editor,
        requests,
        eraser,
        worker,
        lifetime,
        profile,
    )


@contextmanager
def scratch_store(settings: Settings, extractor: Callable[[], BaseChatModel]) -> Iterator[StoreParts]:
    """A store with the same rules, in a temporary folder. It loads no embedder, and does no work unasked."""
    from langgraph_memory.testing import HashEmbeddings

    local = {"postgres_url": None, "chroma_url": None, "embeddings": HashEmbeddings(), "reranker": None}
    with TemporaryDirectory() as folder:
        scratch = settings.model_copy(update={"path": Path(folder), "background": False, **local})
        parts = open_store(scratch, extractor=extractor)
        try:
            yield parts
        finally:
            parts.lifetime.close(0)


def _reranker(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    provider, _, model = given.partition(":")
    if provider != "local":
        raise UsageError(f"{given!r} names no reranker. Use 'local', 'local:REPOSITORY' or a document compressor.")
    return LocalReranker(model=model) if model else LocalReranker()


class Closeable:
    """`flush`, `close` and `with`, which are the same for a `Memory` and for a `ChromaStore`."""

    _lifetime: Lifetime

    def flush(self, timeout: float | None = None) -> list[Failure]:
        """Wait for the background work that is due, and return what has failed. A failed job keeps its backoff."""
        return self._lifetime.flush(timeout)

    def close(self, timeout: float = 60.0) -> list[Failure]:
        """Finish this process's background work, close the store, and return what has failed.

        Work that is not done after `timeout` seconds stays queued for the next time the store is opened.
        """
        return self._lifetime.close(timeout)

    aflush = twin(flush)
    aclose = twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
