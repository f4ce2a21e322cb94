"""This process's connection to Chroma, and the generations by which an index that is not trusted is replaced.

The name of every collection starts with the store's current generation, "memory-<store id>-<random part>". After a
new generation has begun, no old collection is read, and every passage is indexed again from the ledger.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import orjson
from sqlalchemy import select, update

from langgraph_memory.errors import LangGraphMemoryError, StorageError
from langgraph_memory.storage.chroma import ChromaBackend, ChromaFolder, Inventory
from langgraph_memory.storage.database import SharedLock
from langgraph_memory.storage.jobs import RELEASE_LEASES, WHOLE_STORE
from langgraph_memory.storage.ledger import Condition, Ledger, Transaction
from langgraph_memory.storage.rows import INDEXED, UNINDEXED
from langgraph_memory.storage.schema import passages
from langgraph_memory.support import forks, heap

if TYPE_CHECKING:
    from chromadb.api import ClientAPI

logger = logging.getLogger(__name__)

GENERATION = "index_generation"
"""The key of the current generation in the ledger's meta table."""
_FINGERPRINT = "index_fingerprint"
"""The key of the embedded Chroma's fingerprint at its last clean close. The value is empty while Chroma is open."""
_INVENTORY = "index_inventory"
"""The key of the embedded Chroma's inventory after its last write. The value is empty while Chroma is closed."""
_RECONNECT_SECONDS = 5.0
_START_UP_SECONDS = 15.0
_MOST_LOADED_BYTES = 64 * 2**20
"""An embedded Chroma keeps each collection that it has written in RAM. Past this much, it is made to let them go."""
_BYTES_BESIDE_VECTOR = 1000
_BYTES_PER_DIMENSION = 4
_QUERIED_LATELY_SECONDS = 60.0


def store_prefix(generation: str) -> str:
    """Return the start of a generation's name, which all generations of one store share."""
    return generation.rpartition("-")[0]


def requeue(transaction: Transaction, *where: Condition) -> None:
    """Queue these passages to be written to Chroma again, from the vectors in the ledger."""
    transaction.connection.execute(update(passages).where(passages.c.stage == INDEXED, *where).values(stage=UNINDEXED))
    affected_spaces = select(passages.c.space_id).where(passages.c.stage == UNINDEXED, *where).distinct()
    for (space_id,) in transaction.fetch(affected_spaces):
        transaction.enqueue("index", space_id, at_once=True)


def _begin_generation(transaction: Transaction, previous: str | None) -> None:
    prefix = store_prefix(previous) if previous else f"memory-{uuid4().hex[:12]}"
    transaction.set_meta(GENERATION, f"{prefix}-{uuid4().hex[:8]}")
    requeue(transaction)


def disown(transaction: Transaction) -> None:
    """Give up all that Chroma holds and rebuild the index. A background job drops the old collections."""
    _begin_generation(transaction, transaction.meta(GENERATION))
    transaction.enqueue("index", WHOLE_STORE, at_once=True)


def detach(transaction: Transaction) -> None:
    """Make a copied ledger a store of its own, which shares no collection and no running job with the original."""
    transaction.connection.execute(RELEASE_LEASES)
    _record_folder(transaction)
    _begin_generation(transaction, previous=None)


def _record_folder(transaction: Transaction, *, fingerprint: str = "", inventory: Inventory | None = None) -> None:
    """Say how the next process can recognise the embedded Chroma's folder. With neither, it will rebuild it."""
    transaction.set_meta(_FINGERPRINT, fingerprint)
    transaction.set_meta(_INVENTORY, orjson.dumps(inventory).decode() if inventory else "")


def _is_failure(error: BaseException) -> bool:
    """Tell a failure from an interrupt. A panic in Chroma's Rust core is a failure, though it is not an `Exception`."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


class ChromaSession(forks.ForkAware):
    """Lends out the Chroma client. It connects on first use, and raises Chroma's errors as `StorageError`.

    An embedded Chroma whose files were changed from outside is deleted and rebuilt. One that was not closed loses only
    the collections that it was saving or loading. `requeue_collection` is given the name of each before it is dropped.
    """

    def __init__(self, ledger: Ledger, backend: ChromaBackend, requeue_collection: Callable[[str], None]) -> None:
        self._requeue_collection = requeue_collection
        self._ledger = ledger
        self._backend = backend
        self.folder = backend if isinstance(backend, ChromaFolder) else None
        """The embedded Chroma's folder, or `None` for a server."""
        self.collections: dict[str, Any] = {}
        """The collections that the current client has opened, by name."""
        self._client: ClientAPI | None = None
        self._queried_collections: set[str] = set()
        self._created_at = time.monotonic()
        self._last_query = -math.inf
        self._loaded_bytes: dict[str, int] = {}
        """About how much RAM each collection takes that the current client has written to, if it is embedded."""
        self._recorded_inventory: Inventory = {}
        self._has_failed = False
        """Whether this process has given up on the embedded Chroma's folder, and has not rebuilt it yet."""
        # Every use of the client shares this lock. Connecting, disconnecting and forking hold it exclusively.
        self._in_use = SharedLock()
        self._write_lock = threading.Lock()
        self._last_background_connect = -math.inf
        self._paused_until = -math.inf
        self._last_failure = ""
        self._closed = False
        forks.watch(self)

    @property
    def connected(self) -> bool:
        return self._client is not None

    def is_past_start_up(self) -> bool:
        """Whether leftover index jobs may load Chroma. That takes a second, which a first turn should not share."""
        is_in_use = self.connected or (self.folder is not None and self.folder.held)
        return is_in_use or time.monotonic() - self._created_at > _START_UP_SECONDS

    def available(self) -> bool:
        """Whether this process may use Chroma. If nobody has the embedded Chroma's lock, this takes it."""
        with self._in_use:
            return not self._closed and self._backend.acquire()

    def check_for_damage(self) -> bool:
        """Whether this process has an embedded Chroma that must be mended. If so, it is disconnected."""
        if not (self.folder and self._ledger.meta(GENERATION) and self.available()):
            return False
        with self._in_use, self._write_lock:
            if self._client is None:
                return self.folder.fingerprint() != self._ledger.meta(_FINGERPRINT)
            if self._folder_is_intact(self._client):
                return False
        with self._in_use.exclusive():
            self._disconnect(trusted=False)
        return True

    @contextmanager
    def reading(self) -> Iterator[ClientAPI]:
        """Lend the client if it is ready. Otherwise connect in the background and raise, so that no search waits."""
        with self._handling_failures(), self._in_use.try_shared() as acquired:
            if acquired and self._client is not None:
                yield self._client
                return
        if time.monotonic() - self._last_background_connect > _RECONNECT_SECONDS and not self._closed:
            self._last_background_connect = time.monotonic()
            threading.Thread(target=self._try_to_connect, name="memory-chroma", daemon=True).start()
        raise StorageError("Chroma is not ready.")

    def after_query(self, collection_name: str) -> None:
        """Tend the files that an embedded collection writes at its first query. Call this inside `reading`."""
        self._last_query = time.monotonic()
        if not self.folder or collection_name in self._queried_collections:
            return
        if not self._write_lock.acquire(blocking=False):
            return  # A writer is active, and it tends all the files when it is done.
        try:
            self._queried_collections.add(collection_name)
            if not self.folder.changed_externally():
                self.folder.after_write()
        finally:
            self._write_lock.release()

    def open_collection(self, client: ClientAPI, name: str) -> None:
        """Add a collection to `collections`. If there is none of that name, Chroma raises its `NotFoundError`."""
        collection = client.get_collection(name, embedding_function=None)
        if self.folder:
            with self.folder.loading(name):
                collection.count()  # The first call loads the index.
        self.collections[name] = collection

    def after_upsert(self, collection: Any, dimensions: int) -> None:
        """Note how much RAM an embedded collection takes. Call this inside `writing`."""
        if self.folder:
            vector_bytes = dimensions * _BYTES_PER_DIMENSION + _BYTES_BESIDE_VECTOR
            self._loaded_bytes[collection.name] = collection.count() * vector_bytes

    def lacks_room_for(self, collection_name: str) -> bool:
        """Whether the other collections should be unloaded before this one is written. Never soon after a search."""
        others = sum(size for name, size in self._loaded_bytes.items() if name != collection_name)
        return others > _MOST_LOADED_BYTES and time.monotonic() - self._last_query > _QUERIED_LATELY_SECONDS

    def unload(self) -> None:
        """Free the RAM of an embedded Chroma's collections, which only closing the client does."""
        with self._in_use.exclusive(), self._handling_failures():
            self._disconnect()
        heap.release_freed_memory()

    @contextmanager
    def writing(self) -> Iterator[ClientAPI]:
        """Lend the client to one thread at a time, and connect first if that is needed."""
        if time.monotonic() < self._paused_until:
            raise StorageError(self._last_failure)
        with self._handling_failures():
            # This is a loop because another thread may disconnect between the two locks.
            while True:
                with self._in_use, self._write_lock:
                    if self._client is not None and not self._folder_changed():
                        try:
                            yield self._client
                        finally:
                            if self.folder:
                                self.folder.after_write()
                        self._record_inventory()
                        return
                with self._in_use.exclusive():
                    self._connect()

    @contextmanager
    def scrubbing(self) -> Iterator[ClientAPI]:
        """Like `writing`. Afterwards, an embedded Chroma's files hold nothing of the collections that were dropped."""
        if self.folder is None:
            with self.writing() as client:
                yield client
            return
        with self._in_use.exclusive(), self._handling_failures():
            with self.writing() as client:
                yield client
            self._disconnect(scrub=True)

    def close(self) -> None:
        self._closed = True
        with self._in_use.exclusive():
            self._release_chroma()

    def before_fork(self) -> None:
        """Disconnect, because a child must inherit neither the client nor the folder's lock."""
        self._in_use.acquire_exclusive()
        self._release_chroma()

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._in_use = SharedLock()
        else:
            self._in_use.release_exclusive()

    def _folder_changed(self) -> bool:
        return self.folder is not None and self.folder.changed_externally()

    def _folder_is_intact(self, client: ClientAPI) -> bool:
        """Whether the embedded Chroma's files are as it left them, and it can still read its catalogue."""
        try:
            if self.folder is None or self.folder.changed_externally():
                return False
            client.count_collections()
        except Exception:
            return False
        return True

    @contextmanager
    def _handling_failures(self) -> Iterator[None]:
        """Disconnect if Chroma fails. The next use then rebuilds an embedded Chroma, or reconnects to a server."""
        began = time.monotonic()
        try:
            yield
        except LangGraphMemoryError:
            raise
        except BaseException as error:
            if not _is_failure(error):
                raise
            self._last_failure = f"Chroma failed: {type(error).__name__}: {error}"
            if "Timeout" in type(error).__name__:
                # For as long again, writes fail at once. Otherwise every queued job would wait for its own timeout.
                waited = time.monotonic() - began
                self._paused_until = time.monotonic() + waited
            with self._in_use.exclusive():
                self._disconnect(trusted=False)
            # Chroma cannot load while the program is ending, and that is not worth a warning.
            if threading.main_thread().is_alive():
                logger.warning("%s. Searches use the ledger's vectors meanwhile.", self._last_failure)
            raise StorageError(self._last_failure) from error

    def _try_to_connect(self) -> None:
        # A failure of Chroma has been logged already, and a later search tries again.
        with suppress(LangGraphMemoryError), self.writing():
            pass

    def _connect(self) -> None:
        if self._client is not None:
            if not self._folder_changed():
                return
            self._disconnect(trusted=False)
        if not self.available():
            raise StorageError("Another process has the embedded Chroma.")
        # The process that has the embedded Chroma must index for all, even if it only searches itself.
        self._ledger.jobs.mark_used()
        damaged = self._damaged_indexes()
        with self._ledger.write() as transaction:
            # This locks the row on Postgres, so that processes which start together agree on one generation.
            transaction.set_meta(GENERATION, "", replace=False)
            generation = transaction.meta(GENERATION)
            if damaged is None or not generation:
                _begin_generation(transaction, generation)
            _record_folder(transaction)  # If the process ends before Chroma is up, the next one rebuilds it.
        self._recorded_inventory = {}
        self._has_failed = False
        self._client = self._connect_without(self.folder, damaged) if self.folder else self._backend.connect()

    def _damaged_indexes(self) -> dict[str, str] | None:
        """The embedded indexes that cannot be trusted, with their collections' names. `None` stands for all."""
        if self.folder is None or self.folder.fingerprint() == self._ledger.meta(_FINGERPRINT):
            return {}
        recorded = None if self._has_failed else self._ledger.meta(_INVENTORY)
        return self.folder.damaged_since(orjson.loads(recorded)) if recorded else None

    def _connect_without(self, folder: ChromaFolder, damaged: dict[str, str] | None) -> ClientAPI:
        """Drop the damaged indexes and their collections, or the whole folder if `damaged` is `None`, and connect."""
        if damaged is None:
            folder.delete()
            damaged = {}
        for index, collection_name in damaged.items():
            self._requeue_collection(collection_name)
            folder.delete_index(index)
        folder.clear_loading_marks()
        client = folder.connect()
        with ExitStack() as after_failure:
            after_failure.callback(folder.disconnect, client)
            for collection_name in damaged.values():
                client.delete_collection(collection_name)
            after_failure.pop_all()
        return client

    def _record_inventory(self) -> None:
        """Let the next process keep the embedded Chroma's indexes, even if this one is killed."""
        if self.folder is None or (inventory := self.folder.inventory()) == self._recorded_inventory:
            return
        for index, _ in inventory.items() - self._recorded_inventory.items():
            self.folder.sync(index)
        with self._ledger.write() as transaction:
            _record_folder(transaction, inventory=inventory)
        self._recorded_inventory = inventory

    def _disconnect(self, *, trusted: bool = True, scrub: bool = False) -> None:
        """Close the client. Only a folder that is trusted and intact gets a fingerprint; any other is rebuilt."""
        client = self._client
        self._client = None
        self.collections = {}
        self._queried_collections = set()
        self._loaded_bytes = {}
        if client is None:
            return
        trusted = trusted and self._folder_is_intact(client)
        self._backend.disconnect(client)
        if self.folder and trusted:
            if scrub:
                self.folder.scrub()
            self.folder.after_write()
            with self._ledger.write() as transaction:
                _record_folder(transaction, fingerprint=self.folder.fingerprint())
        elif self.folder:
            self._has_failed = True
            with suppress(StorageError), self._ledger.write() as transaction:  # The cause may be a full disk.
                _record_folder(transaction)

    def _release_chroma(self) -> None:
        # If the fingerprint cannot be saved, nothing is lost: the next process checks the folder.
        with suppress(StorageError, OSError):
            self._disconnect()
        self._backend.release()
