"""Keeps background work on the embedded Chroma out of the way of this process's turns and searches.

Chroma holds the GIL for the whole of a call, so no other thread runs meanwhile. A turn lets go of that
lock at each of its many statements, and would wait for one more call every time.
"""

import time

from langgraph_memory.storage.database import Database

_BUSY_SECONDS = 0.25
"""The process counts as busy for this long after a turn or a search has read the ledger."""
_PAUSE_SECONDS = 0.008
"""A turn reads the ledger more often than this while it is at work."""
_LONGEST_WAIT_SECONDS = 0.08
"""A process that never pauses must still get its indexing done."""
_VECTORS_WHEN_BUSY = 16
_VECTORS_WHEN_IDLE = 125


def give_way(db: Database) -> None:
    """Wait for a pause between turns and searches."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while (wait := min(db.last_look_up + _PAUSE_SECONDS, deadline) - time.monotonic()) > 0:
        time.sleep(wait)


def vectors_per_call(db: Database) -> int:
    """How many vectors to write in the next call. Larger calls cost less in all, but stop other threads for longer."""
    return _VECTORS_WHEN_BUSY if time.monotonic() - db.last_look_up < _BUSY_SECONDS else _VECTORS_WHEN_IDLE
