"""This process's connection to Chroma: opened when needed, and never trusted after an unclean end."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, cast
from uuid import uuid4

from sqlalchemy import select, update

from langgraph_memory import forks
from langgraph_memory.errors import LangGraphMemoryError, StorageError
from langgraph_memory.storage.chroma import ChromaFolder, ChromaHome
from langgraph_memory.storage.gate import Gate
from langgraph_memory.storage.ledger import Condition, Ledger, Transaction
from langgraph_memory.storage.rows import INDEXED, UNINDEXED
from langgraph_memory.storage.schema import passages

if TYPE_CHECKING:
    from chromadb.api import ClientAPI

logger = logging.getLogger(__name__)

GENERATION = "index_generation"
"""In the ledger's meta table: the start of every collection's name. A new one disowns all that Chroma holds."""
_FINGERPRINT = "index_fingerprint"
_RECONNECT_SECONDS = 5.0


def requeue(transaction: Transaction, *where: Condition) -> None:
    """Have these passages written to Chroma again, from the vectors in the ledger."""
    transaction.connection.execute(update(passages).where(passages.c.stage == INDEXED, *where).values(stage=UNINDEXED))
    waiting = select(passages.c.space_id).where(passages.c.stage == UNINDEXED, *where).distinct()
    for (space_id,) in transaction.fetch(waiting):
        transaction.enqueue("index", space_id, at_once=True)


def disown(transaction: Transaction) -> None:
    """Start the index afresh. Whoever has Chroma drops the old collections."""
    store = (transaction.meta(GENERATION) or f"memory-{uuid4().hex[:12]}-").rpartition("-")[0]
    transaction.set_meta(GENERATION, f"{store}-{uuid4().hex[:8]}")
    requeue(transaction)


class ChromaSession(forks.ForkAware):
    def __init__(self, ledger: Ledger, home: ChromaHome) -> None:
        self._ledger = ledger
        self._home = home
        self.folder = home if isinstance(home, ChromaFolder) else None
        self.collections: dict[str, Any] = {}
        self._client: ClientAPI | None = None
        self._gate = Gate()
        self._tried = -_RECONNECT_SECONDS
        self._closed = False
        forks.watch(self)

    @property
    def connected(self) -> bool:
        return self._client is not None

    def available(self) -> bool:
        """Whether this process may use Chroma. It takes an embedded one that nobody has."""
        with self._gate:
            return not self._closed and self._home.acquire()

    def connect_soon(self) -> None:
        """Connect in the background, so that no search waits for Chroma to load."""

        def connect() -> None:
            with suppress(LangGraphMemoryError), self.client():
                pass

        if time.monotonic() - self._tried > _RECONNECT_SECONDS and self.available():
            self._tried = time.monotonic()
            threading.Thread(target=connect, name="memory-chroma", daemon=True).start()

    @contextmanager
    def client(self) -> Iterator[ClientAPI]:
        """The client. If Chroma fails, an embedded one is rebuilt and a server is connected to anew."""
        try:
            while True:
                with self._gate:
                    if self._client is not None:
                        yield self._client
                        return
                with self._gate.alone():
                    self._connect()
        except LangGraphMemoryError:
            raise
        except BaseException as error:
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # from Chroma's Rust core
                raise
            with self._gate.alone():
                self._disconnect(clean=False)
            logger.warning("Chroma failed (%s). Searches use the ledger's vectors until it is back.", error)
            raise StorageError(f"Chroma failed: {type(error).__name__}: {error}") from error

    def _connect(self) -> None:
        if self._client is not None:
            return
        if not self.available():
            raise StorageError("Another process has the embedded Chroma.")
        with self._ledger.write() as transaction:
            transaction.set_meta(GENERATION, "", replace=False)  # on Postgres, this makes other starters wait
            damaged = self.folder is not None and self.folder.fingerprint() != transaction.meta(_FINGERPRINT)
            if damaged or not transaction.meta(GENERATION):
                disown(transaction)
            transaction.set_meta(_FINGERPRINT, "")
        if self.folder and damaged:
            self.folder.wipe()
        self._client = self._home.connect()

    def _disconnect(self, *, clean: bool = True, scrub: bool = False) -> None:
        client, self._client, self.collections = self._client, None, {}
        if client is None:
            return
        cast(Any, client).close()
        if self.folder and clean:
            if scrub:
                self.folder.scrub()
            self.folder.protect()
            with self._ledger.write() as transaction:
                transaction.set_meta(_FINGERPRINT, self.folder.fingerprint())

    @contextmanager
    def scrubbing(self) -> Iterator[ClientAPI]:
        """The client, with searches kept out. Afterwards an embedded Chroma's files hold nothing that was dropped."""
        with self._gate.alone(), self.client() as client:
            yield client
            self._disconnect(scrub=True)

    def close(self) -> None:
        self._closed = True
        self.before_fork()
        self._gate.open()

    def before_fork(self) -> None:
        """A client that is open during a fork hangs in the child."""
        self._gate.shut()
        with suppress(StorageError, OSError):  # without its fingerprint the folder is rebuilt
            self._disconnect()
        self._home.release()

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._gate = Gate()
        else:
            self._gate.open()
