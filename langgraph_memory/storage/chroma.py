"""The two ways to run Chroma: embedded in one process at a time, or on a server."""

from __future__ import annotations

import hashlib
import os
import shutil
import sqlite3
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any, ClassVar, cast
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from langgraph_memory.errors import StorageError, UsageError
from langgraph_memory.support import forks
from langgraph_memory.support.private_apis import close_chroma_connections, set_chroma_timeout

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from chromadb.api.models.Collection import Collection
    from chromadb.config import Settings

SERVER_TIMEOUT = 5.0
"""How many seconds a call to a Chroma server may take."""

_CATALOGUE = "chroma.sqlite3"
_COLLECTIONS_OF_INDEXES = """
    SELECT segments.id, collections.name FROM segments JOIN collections ON collections.id = segments.collection
    WHERE segments.scope = 'VECTOR'
"""
_LOADING_SUFFIX = ".loading"
_COLLECTIONS_PER_PAGE = 100
_LISTING_ATTEMPTS = 5
_PATH_SUFFIX_COUNTS = cycle(range(32))
_PREALLOCATED_FILES = ("data_level0.bin", "length.bin")
_GROUP_AND_OTHER_BITS = 0o077
_OWNER_BITS = 0o700

_Listing = dict[str, os.stat_result]
"""Every file and folder inside Chroma's folder, by path."""
Inventory = dict[str, str]
"""The catalogue and each saved index, by name, with a hash that stays the same until Chroma saves that index again."""


def _client_settings() -> Settings:
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False, _env_file=None)  # type: ignore[call-arg]


def all_collections(client: ClientAPI) -> list[Collection]:
    """List every collection, a page at a time, since Chroma Cloud cuts off a longer list without saying so."""
    for _ in range(_LISTING_ATTEMPTS):
        expected = client.count_collections()
        found: dict[str, Collection] = {}
        offset = 0
        while page := client.list_collections(limit=_COLLECTIONS_PER_PAGE, offset=offset):
            found |= {collection.name: collection for collection in page}
            offset += len(page)
        # If another process deletes a collection meanwhile, the later ones move up, and one can fall between two pages.
        if len(found) >= expected:
            return list(found.values())
    raise StorageError("Chroma's collections kept changing while they were listed.")


def _parent(path: str) -> str:
    return path.rpartition(os.sep)[0]


def _saved_indexes(paths: Iterable[str]) -> set[str]:
    """Return the folders of the indexes that Chroma has saved. It rebuilds the others from its log at each load."""
    return {_parent(path) for path in paths if path.endswith("index_metadata.pickle")}


def _signatures(listing: _Listing) -> dict[str, tuple[int, ...]]:
    """Return for each file the attributes that only a write changes.

    Even a read makes Chroma rewrite its catalogue and the files of unsaved indexes, so only their inodes count.
    """
    saved = _saved_indexes(listing)
    signatures: dict[str, tuple[int, ...]] = {}
    for path, stat in listing.items():
        if path.endswith("-journal"):
            continue
        is_saved = _parent(path) in saved
        signatures[path] = (stat.st_ino, stat.st_size, stat.st_mtime_ns) if is_saved else (stat.st_ino,)
    return signatures


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _make_private(listing: _Listing) -> None:
    for path, stat in listing.items():
        if stat.st_mode & _GROUP_AND_OTHER_BITS:
            with suppress(FileNotFoundError):
                Path(path).chmod(stat.st_mode & _OWNER_BITS)


def _zero_unsaved_indexes(listing: _Listing) -> None:
    """Overwrite the files of unsaved indexes. Chroma fills them with freed memory, which may hold a user's text."""
    saved = _saved_indexes(listing)
    for path, stat in listing.items():
        parent, _, name = path.rpartition(os.sep)
        already_zeroed = stat.st_mtime_ns == 0
        if name in _PREALLOCATED_FILES and parent not in saved and not already_zeroed:
            with Path(path).open("r+b") as file:
                file.write(bytes(stat.st_size))
            # With a modification time of 0, any later write shows, even one within the same tick of the clock.
            os.utime(path, ns=(0, 0))


class ChromaBackend(ABC):
    """Where Chroma runs, and how this process gets a client for it."""

    shards: int
    """How many collections the small spaces share. A filtered query slows down as its collection grows."""
    max_results = sys.maxsize
    """How many results one query may ask for."""
    shard_options: ClassVar[dict[str, int]] = {}
    """Further settings of a shard's index."""

    @abstractmethod
    def acquire(self) -> bool:
        """Take any lock that Chroma needs, and return whether this process may use it. This does not load Chroma."""

    @abstractmethod
    def connect(self) -> ClientAPI:
        """Open a new client."""

    def disconnect(self, client: ClientAPI) -> None:
        """Close a client."""
        cast(Any, client).close()  # Every client has `close`, but Chroma's abstract type leaves it out.

    def release(self) -> None:  # noqa: B027
        """Let another process have Chroma."""


class ChromaFolder(ChromaBackend):
    """An embedded Chroma. Two processes in one folder would lose vectors, so a file lock gives it to one of them."""

    # Each collection keeps four files open, and some systems allow a process only 256.
    shards = 16
    # Loading a shard adds its unsaved vectors again, and stops all threads meanwhile. The default allows 1,000.
    shard_options: ClassVar[dict[str, int]] = {"sync_threshold": 250}

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock_file = path.with_suffix(".lock")
        self._lock: FileLock | None = None
        self._locked_inode: int | None = None
        self._known_signatures: dict[str, tuple[int, ...]] = {}

    @property
    def held(self) -> bool:
        """Whether this process has the folder's lock."""
        return self._lock is not None

    @property
    def unusable_after_fork(self) -> bool:
        """Whether this is the child of a process that used Chroma. Its core would hang here for lack of threads."""
        return forks.inherited("chromadb.api.rust")

    def acquire(self) -> bool:
        if self.unusable_after_fork or not self._take_lock():
            return False
        # If the store was deleted and made anew, the lock that this process holds is on a file that is gone.
        return self._lock_file_inode() == self._locked_inode

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def is_free(self) -> bool:
        """Whether no other process has the folder. It leaves the lock released, so do not call it while connected."""
        free = self._take_lock()
        self.release()
        return free

    def connect(self) -> ClientAPI:
        import chromadb

        self.path.mkdir(mode=0o700, exist_ok=True)
        # Chroma shares its state between clients whose paths are spelled alike, even if the folder was deleted in
        # between. Adding "/." a different number of times gives each client a state of its own.
        suffix = f"{os.sep}." * next(_PATH_SUFFIX_COUNTS)
        client = chromadb.PersistentClient(f"{self.path}{suffix}", settings=_client_settings())
        self.after_write()
        return client

    def fingerprint(self) -> str:
        """Return a hash that changes when any file does.

        Opening a damaged folder can crash the process, so a folder is trusted only if this is as it was at closing.
        """
        files = [
            (os.path.relpath(path, self.path), stat.st_size, stat.st_mtime_ns)
            for path, stat in self._listing().items()
            if not S_ISDIR(stat.st_mode)
        ]
        return _digest(sorted(files))

    def after_write(self) -> None:
        """Make the files that Chroma has written private and clean, and remember them for `changed_externally`."""
        listing = self._listing()
        _make_private(listing)
        self._known_signatures = _signatures(listing)
        _zero_unsaved_indexes(listing)

    def inventory(self) -> Inventory:
        """Describe the folder as of `after_write`, in a way that reading and logging new vectors do not change."""
        return self._inventory(self._known_signatures)

    def sync(self, index: str) -> None:
        """Wait until a saved index is on the disk, which Chroma itself does not do."""
        if index != _CATALOGUE:  # SQLite syncs this, and would lose its locks if the file were closed.
            for path in (self.path / index).iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())

    @contextmanager
    def loading(self, collection: str) -> Iterator[None]:
        """Leave a mark if the process ends in this block, so that an index that crashes it is not loaded again."""
        mark = self._lock_file.with_name(f"{collection}{_LOADING_SUFFIX}")
        mark.touch(mode=0o600)
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)

    def damaged_since(self, recorded: Inventory) -> dict[str, str] | None:
        """For a folder that was not closed: the indexes not to trust, each with the name of its collection.

        Those are the ones that were being saved or loaded. `None` means that the whole folder is in doubt.
        """
        current = self._inventory(_signatures(self._listing()))
        if _CATALOGUE not in recorded or current.get(_CATALOGUE) != recorded[_CATALOGUE]:
            return None
        try:
            with closing(sqlite3.connect(self.path / _CATALOGUE)) as catalogue:
                if catalogue.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                    return None
                collections = dict(catalogue.execute(_COLLECTIONS_OF_INDEXES))
        except sqlite3.Error:
            return None
        were_loading = {mark.stem for mark in self._loading_marks()}
        return {
            index: collection
            for index, collection in collections.items()
            if current.get(index) != recorded.get(index) or collection in were_loading
        }

    def delete_index(self, index: str) -> None:
        if (self.path / index).exists():
            shutil.rmtree(self.path / index)

    def clear_loading_marks(self) -> None:
        for mark in self._loading_marks():
            mark.unlink()

    def changed_externally(self) -> bool:
        """Whether something has removed or changed a file since `after_write`. New files do not count."""
        current = _signatures(self._listing())
        all_unchanged = self._known_signatures.items() <= current.items()
        return not current or not all_unchanged

    def delete(self) -> None:
        if self.path.exists():
            shutil.rmtree(self.path)

    def scrub(self) -> None:
        """Remove what Chroma leaves on disk of deleted collections. No client may be open."""
        with closing(sqlite3.connect(self.path / _CATALOGUE)) as catalogue:
            live_segments = {segment for (segment,) in catalogue.execute("SELECT id FROM segments")}
            catalogue.execute("VACUUM")
        for path in self.path.iterdir():
            if path.is_dir() and path.name not in live_segments:
                shutil.rmtree(path)

    def _inventory(self, signatures: dict[str, tuple[int, ...]]) -> Inventory:
        parts = {f"{self.path}{os.sep}{_CATALOGUE}", *_saved_indexes(signatures)}
        files = defaultdict(list)
        for path, signature in sorted(signatures.items()):
            for part in parts.intersection((path, _parent(path))):
                files[part.rpartition(os.sep)[2]].append(signature)
        return {name: _digest(each) for name, each in files.items()}

    def _loading_marks(self) -> list[Path]:
        return list(self._lock_file.parent.glob(f"*{_LOADING_SUFFIX}"))

    def _take_lock(self) -> bool:
        if self._lock is None:
            lock = FileLock(self._lock_file, mode=0o600, thread_local=False)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return False
            self._locked_inode = self._lock_file_inode()
            self._lock = lock
        return True

    def _lock_file_inode(self) -> int | None:
        try:
            return self._lock_file.stat().st_ino
        except FileNotFoundError:
            return None

    def _listing(self) -> _Listing:
        # This runs around every write to Chroma, so it uses plain strings, which are faster than `Path`.
        listing = {}
        for parent, folders, files in os.walk(self.path):
            for name in (*folders, *files):
                path = f"{parent}{os.sep}{name}"
                with suppress(FileNotFoundError):  # SQLite's journal may have been deleted since the walk saw it.
                    listing[path] = os.stat(path)  # noqa: PTH116
        return listing


class ChromaServer(ChromaBackend):
    """A Chroma server at an http(s) URL, or "cloud" for Chroma Cloud, which reads its own CHROMA_* variables."""

    shards = 128
    max_results = 300  # This is Chroma Cloud's quota. A search that needs more goes on in the ledger.

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        is_http_url = self._url.scheme in ("http", "https") and self._url.hostname
        if url != "cloud" and not is_http_url:
            raise UsageError("chroma_url must look like http://host:8000, or be 'cloud' for Chroma Cloud.")

    def acquire(self) -> bool:
        return True

    def connect(self) -> ClientAPI:
        import chromadb
        import httpx

        if self._url.hostname:
            address = self._url.geturl().rstrip("/")
            # The client's constructor calls the server with no timeout, so this first checks that the server answers.
            httpx.get(f"{address}/api/v2/heartbeat", timeout=SERVER_TIMEOUT)
            secure = self._url.scheme == "https"
            port = self._url.port or (443 if secure else 80)
            client = chromadb.HttpClient(address, port, ssl=secure, settings=_client_settings())
        else:
            client = chromadb.CloudClient(settings=_client_settings())
        set_chroma_timeout(client, SERVER_TIMEOUT)
        return client

    def disconnect(self, client: ClientAPI) -> None:
        close_chroma_connections(client)
        super().disconnect(client)
