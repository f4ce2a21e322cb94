"""A program that zeroes the unused bytes inside the pages of a SQLite file, while other processes use the file.

`secure_delete` zeroes a deleted row and a freed page. It misses the copies that stay behind when rows move between
pages, which lie in the gap between a page's cell pointers and its cells. VACUUM removes those too, but keeps writers
out while it rewrites the whole file. This looks for such gaps with no lock, and zeroes them a few at a time.

It is a process of its own because closing a file drops all the locks that the process's SQLite has on it. It uses
only the standard library, so that it starts quickly. https://www.sqlite.org/fileformat.html gives the formats.
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from io import FileIO
from pathlib import Path

DONE, BUSY = "done", "busy"
"""What the program prints when it has finished, and when other connections stayed in its way."""

_PAGES_PER_LOCK = 400
_PAGES_PER_READ = 256
_SECONDS_BETWEEN_LOCKS = 0.03
"""A writer that met the lock sleeps between its tries, and must have had its turn before the lock is taken again."""
_POLL_SECONDS = 0.001
_POLLS_PER_LOCK = 10

_FILE_HEADER = struct.Struct(">16xH2xB31xI")
"""The page size, the bytes that are reserved at the end of each page, and a number that is 0 without auto-vacuum."""
_TREE_HEADER = struct.Struct(">B2xHH")
"""A tree page's type, its number of cells, and where the first of them begins."""
_TREE_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}
_MOST_PAGES = 2**25
"""Overflow and free-list pages begin with a page number. Below this one, its first byte is not that of a tree page."""
_LARGEST_PAGE = 65536
_POINTER_MAP_ENTRY = 5
_LOCK_BYTE_OFFSET = 2**30
_JOURNAL_HEADER = struct.Struct(">16x8s8x")
"""The salt that the journal's current frames have."""
_FRAME_HEADER = struct.Struct(">I4x8s8x")
"""The number of the page that follows, and the frame's salt."""


class _Pages:
    """The pages of the main file, which are numbered from 1."""

    def __init__(self, file: FileIO) -> None:
        self._file = file
        size, reserved, auto_vacuum = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
        self.size: int = _LARGEST_PAGE if size == 1 else size
        self._usable: int = self.size - reserved
        self._has_pointer_maps = bool(auto_vacuum)

    def with_leftovers(self) -> list[int]:
        """The pages whose gap is not all zeros. With no lock, this is unreliable for those that are in the journal."""
        found = []
        number = 0
        self._file.seek(0)
        while block := self._file.read(self.size * _PAGES_PER_READ):
            for start in range(0, len(block), self.size):
                number += 1
                if self._leftovers(number, block[start : start + self.size]):
                    found.append(number)
        return found

    def zero_gaps(self, numbers: Iterable[int]) -> None:
        """No other byte is written, so a reader sees no change, and neither does SQLite after a crash."""
        if os.fstat(self._file.fileno()).st_size >= _MOST_PAGES * self.size:
            raise OverflowError("The file has too many pages to tell their types apart.")
        for number in numbers:
            offset = (number - 1) * self.size
            self._file.seek(offset)
            if gap := self._leftovers(number, self._file.read(self.size)):
                self._file.seek(offset + gap.start)
                self._file.write(bytes(len(gap)))

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def _leftovers(self, number: int, page: bytes) -> range | None:
        """The gap of a tree page, if it is not all zeros. Page 1, which holds only the schema, is not taken for one."""
        if len(page) < self.size or page[0] not in _TREE_HEADER_SIZES or self._is_pointer_map(number):
            return None
        page_type, cells, first_cell = _TREE_HEADER.unpack_from(page)
        start, stop = _TREE_HEADER_SIZES[page_type] + 2 * cells, first_cell or _LARGEST_PAGE
        is_gap = start < stop <= self._usable
        return range(start, stop) if is_gap and page[start:stop] != bytes(stop - start) else None

    def _is_pointer_map(self, number: int) -> bool:
        """Such a page can begin like a tree page, so it is known by its place."""
        if not self._has_pointer_maps:
            return False
        period = self._usable // _POINTER_MAP_ENTRY + 1
        place = (number - 2) // period * period + 2
        lock_page = _LOCK_BYTE_OFFSET // self.size + 1
        return number == (place + 1 if place == lock_page else place)


def _pages_in_journal(file: Path, page_size: int) -> set[int]:
    numbers: set[int] = set()
    with FileIO(f"{file}-wal") as journal:
        header = journal.read(_JOURNAL_HEADER.size)
        while len(frame := journal.read(_FRAME_HEADER.size)) == _FRAME_HEADER.size:
            number, salt = _FRAME_HEADER.unpack(frame)
            if (salt,) != _JOURNAL_HEADER.unpack(header):
                break
            numbers.add(number)
            journal.seek(page_size, os.SEEK_CUR)
    return numbers


class _Scrubber:
    """One run over one file. It raises `TimeoutError` if other connections are in its way for `patience` seconds."""

    def __init__(self, file: Path, patience: float, resources: ExitStack) -> None:
        self._file = file
        self._patience = patience
        raw = resources.enter_context(FileIO(file, "r+"))  # It is opened first, so that it is closed last.
        self._writer, self._reader = (resources.enter_context(closing(self._connect())) for _ in range(2))
        if self._writer.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
            raise ValueError("The file is not in WAL mode.")
        self._writer.execute("PRAGMA synchronous=NORMAL")  # Its commits change nothing, so they need not wait.
        self._pages = _Pages(raw)

    def run(self) -> None:
        deadline = time.monotonic() + self._patience
        found = self._pages.with_leftovers()
        if len(found) > _PAGES_PER_LOCK:
            for start in range(0, len(found), _PAGES_PER_LOCK):
                while not self._try_batch(found[start : start + _PAGES_PER_LOCK]):
                    _require_time(deadline)
                deadline = time.monotonic() + self._patience
        while not self._try_all():
            _require_time(deadline)

    def _try_batch(self, numbers: list[int]) -> bool:
        self._copy_journal()  # This leaves little to copy under the lock.
        with self._write_lock():
            return self._try_to_zero(numbers)

    def _try_all(self) -> bool:
        """Leave no gap in the whole file at one moment, because a writer can move a page, gap and all."""
        self._copy_journal()
        # While this read lasts, the journal keeps every page that the search may have missed.
        self._reader.execute("BEGIN").execute("SELECT count(*) FROM sqlite_master").fetchall()
        found = self._pages.with_leftovers()
        with self._write_lock():
            changed = _pages_in_journal(self._file, self._pages.size)
            self._reader.execute("COMMIT")
            return self._try_to_zero(sorted(changed.union(found)))

    def _try_to_zero(self, numbers: list[int]) -> bool:
        """With the write lock held and the whole journal copied, SQLite has nothing that it could write to the file."""
        for _ in range(_POLLS_PER_LOCK):
            if self._copy_journal():
                self._pages.zero_gaps(numbers)
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def _copy_journal(self) -> bool:
        """Copy the journal into the main file, and return whether no older read kept a part of it back."""
        ((blocked, frames, copied),) = self._reader.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        return not blocked and frames == copied

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        self._writer.execute("BEGIN IMMEDIATE")
        yield
        # Any commit makes the other connections drop their cached pages, which they would write back with their gaps.
        ((version,),) = self._writer.execute("PRAGMA user_version").fetchall()
        self._writer.execute(f"PRAGMA user_version={version}")
        self._writer.execute("COMMIT")
        self._pages.sync()
        time.sleep(_SECONDS_BETWEEN_LOCKS)

    def _connect(self) -> sqlite3.Connection:
        existing_file = f"{self._file.as_uri()}?mode=rw"
        return sqlite3.connect(existing_file, timeout=self._patience, isolation_level=None, uri=True)


def _require_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError


def _main(file: str, patience: str) -> str:
    try:
        with ExitStack() as resources:
            _Scrubber(Path(file).resolve(), float(patience), resources).run()
    except TimeoutError:
        return BUSY
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            return BUSY
        raise
    return DONE


if __name__ == "__main__":
    sys.stdout.write(_main(*sys.argv[1:]))
