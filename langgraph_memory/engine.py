"""The parts that a store and the handles share, wired together, with one lifetime."""

import math
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from langgraph_memory.errors import LangGraphMemoryError, StorageError, UsageError
from langgraph_memory.models.local import LocalReranker
from langgraph_memory.models.masking import mask_personal, mask_secrets
from langgraph_memory.records import Failure
from langgraph_memory.retrieval.retriever import Retriever
from langgraph_memory.settings import Settings
from langgraph_memory.storage.chroma import ChromaFolder, ChromaServer
from langgraph_memory.storage.index import VectorIndex
from langgraph_memory.storage.jobs import DELAYS
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.threads import Threads
from langgraph_memory.storage.worker import Handler, Worker
from langgraph_memory.writing.erasure import Eraser
from langgraph_memory.writing.turns import TurnWriter
from langgraph_memory.writing.vectors import Vectorizer
from langgraph_memory.writing.writer import Writer

LEDGER_FILE = "ledger.sqlite3"
_EXIT_SECONDS = 3.0
_MASKS: dict[str, Callable[[str], str]] = {"secrets": mask_secrets, "personal": mask_personal, "off": str}


def _ledger_file(folder: Path) -> Path:
    """The ledger's file, made readable by its owner only. SQLite gives its journal the same mode."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (file := folder / LEDGER_FILE).exists():
            file.touch(mode=0o600)
    except OSError as error:
        raise StorageError(
            f"{folder} cannot hold a store: {error.strerror}. Pass a folder that you may write to."
        ) from error
    return file


def _reranker(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    provider, _, model = given.partition(":")
    if provider != "local":
        raise UsageError(f"{given!r} names no reranker. Use 'local', 'local:REPOSITORY' or a document compressor.")
    return LocalReranker(model=model) if model else LocalReranker()


class Engine:
    def __init__(self, settings: Settings, *, sweep_seconds: float | None = None) -> None:
        self.settings = settings
        self.folder = settings.path.expanduser().absolute()
        self.mask = _MASKS[settings.mask]
        home = ChromaServer(settings.chroma_url) if settings.chroma_url else ChromaFolder(self.folder / "chroma")
        self.ledger = Ledger(
            settings.postgres_url.get_secret_value() if settings.postgres_url else _ledger_file(self.folder)
        )
        self.index = VectorIndex(self.ledger, home)
        self.threads = Threads(self.ledger)
        self.vectorizer = Vectorizer(self.ledger, settings, self.mask)
        self.retriever = Retriever(
            self.ledger,
            self.index,
            self.vectorizer.try_query,
            ram_bytes=settings.ram_mb * 2**20,
            stop_words=settings.stop_words,
            reranker=_reranker(settings.reranker),
        )
        self.writer = Writer(self.vectorizer)
        self.turns = TurnWriter(self.ledger, self.writer, self.mask)
        self.eraser = Eraser(self.ledger, settings.retention)
        self.worker = Worker(self.ledger, self.eraser.sweep, chore_seconds=sweep_seconds)
        self.worker.handlers["embed"] = Handler(self.vectorizer.run, self.vectorizer.ready)
        self.worker.handlers["index"] = Handler(self.index.run, self.index.session.available)
        self.resources = ExitStack()
        """Closed last to first; one failure does not stop the rest."""
        self.resources.callback(self.ledger.db.close)
        self.resources.callback(self.index.session.close)
        self._finish = weakref.finalize(self, _finish, self.worker, self.resources, settings.background)

    def start(self) -> None:
        """Start the background threads. Whoever has the embedded Chroma indexes for all, whatever the settings."""
        session = self.index.session
        if self.settings.background:
            self.worker.start(DELAYS)
        elif session.folder:
            self.worker.start(["index"], only_if=lambda: session.connected)

    def flush(self, timeout: float | None = None) -> list[Failure]:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self.eraser.sweep()
        kinds = [kind for kind in DELAYS if kind != "embed" or self.vectorizer.ready()]
        if not self.worker.drain(kinds, deadline):
            return [
                *self.ledger.jobs.failures(),
                Failure("flush", "", f"Work was still due after {timeout} s.", 0, False),
            ]
        return self.ledger.jobs.failures()

    def close(self, timeout: float = 60.0) -> list[Failure]:
        """Finish the work that this process queued, for at most `timeout` seconds, and let everything go."""
        if not self._finish.alive:
            return []
        try:
            if self.settings.background and self.worker.touched:
                # Loading Chroma takes a second, which a short run spends only if it has erased something.
                index = self.index.session.connected or 0 in self.worker.touched
                kinds = [
                    kind
                    for kind in DELAYS
                    if (kind != "index" or index) and (kind != "embed" or self.vectorizer.ready())
                ]
                self.worker.drain(kinds, time.monotonic() + timeout, self.worker.touched, join_in=False)
            return self.ledger.jobs.failures()
        finally:
            self.worker.touched.clear()
            self._finish()


def _finish(worker: Worker, resources: ExitStack, background: bool) -> None:
    """Runs at `close`, or else at exit: the last turns get a moment to be embedded, and the rest stays queued."""
    with resources:
        if background and worker.touched:
            with suppress(LangGraphMemoryError):
                worker.drain(["embed"], time.monotonic() + _EXIT_SECONDS, worker.touched, join_in=False)
        worker.stop(_EXIT_SECONDS)
