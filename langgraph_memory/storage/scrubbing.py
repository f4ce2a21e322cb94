"""Clears what deleted rows have left in a SQLite file, in the way that holds up its other users least."""

import logging
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langgraph_memory.errors import StorageError
from langgraph_memory.storage import scrubber

logger = logging.getLogger(__name__)

SMALL_FILE = 2**20
"""Up to this many bytes in use, VACUUM takes no longer than a turn does, and it also makes the file smaller."""

_PATIENCE_SECONDS = 10
_BYTES_IN_USE = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)


def scrub(file: Path, execute: Callable[[str], list[Any]]) -> None:
    """Clear the main file. `execute` runs a statement on it. The caller must empty the journal afterwards."""
    ((bytes_in_use,),) = execute(_BYTES_IN_USE)
    if bytes_in_use <= SMALL_FILE or not _run_scrubber(file):
        execute("VACUUM")


def _run_scrubber(file: Path) -> bool:
    """Return whether the scrubber could be run."""
    # In a frozen or an embedded Python, the executable is the app itself.
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("python"):
        return False
    command = [sys.executable, "-I", "-S", scrubber.__file__, str(file), str(_PATIENCE_SECONDS)]
    try:
        ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)
        answer, problem = ended.stdout, ended.stderr.strip().rpartition("\n")[2] or f"exit code {ended.returncode}"
    except OSError as error:
        answer, problem = "", str(error)
    if answer == scrubber.BUSY:
        raise StorageError(f"A long read or write kept erased data from being cleared out of {file}. Try again.")
    if answer != scrubber.DONE:
        logger.warning("%s could not be cleared in steps (%s), so writers wait while it is rewritten.", file, problem)
    return answer == scrubber.DONE
