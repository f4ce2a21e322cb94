"""Fills an index without an engine: after a move, and as a program for a process that cannot use Chroma itself."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from langgraph_memory.records import Failure
from langgraph_memory.storage.chroma import ChromaFolder, ChromaHome
from langgraph_memory.storage.index import VectorIndex
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.worker import Handler, Worker


def fill(ledger: Ledger, home: ChromaHome, report: Callable[[int], None] = lambda left: None) -> list[Failure]:
    """Run the queued index jobs, and return what could not be waited for. The ledger must have no other worker."""
    index, worker = VectorIndex(ledger, home), Worker(ledger)
    worker.handlers["index"] = Handler(index.run, index.session.available)
    with closing(index.session):
        try:
            return worker.drain(["index"], report=report)
        finally:
            worker.stop()


def fill_in_new_process(ledger_file: Path, folder: ChromaFolder, timeout: float | None) -> None:
    """What it leaves undone stays queued."""
    with suppress(subprocess.TimeoutExpired, OSError):
        command = [sys.executable, "-m", __name__, str(ledger_file), str(folder.folder)]
        subprocess.run(command, timeout=timeout, cwd=Path(__file__).parents[2], check=False)


if __name__ == "__main__":
    with closing((_ledger := Ledger(Path(sys.argv[1]))).db):
        fill(_ledger, ChromaFolder(Path(sys.argv[2])))
