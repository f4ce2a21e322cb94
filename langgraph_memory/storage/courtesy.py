"""Keeps background work on the embedded Chroma out of the way of this process's turns and searches.

Chroma holds the GIL for the whole of a call, so no other thread runs meanwhile. A turn lets go of that
lock at each of its many statements, and would wait for one more call every time.
"""

import time

from langgraph_memory.storage.database import Database
from langgraph_memory.support.turnstile import CpuUsage

_BUSY_SECONDS = 0.25
"""The process counts as busy for this long after a turn or a search has read the ledger."""
_UNDER_WAY_SECONDS = 1.0
"""A turn that was held up may still be at work this long after it has read the ledger."""
_PAUSE_SECONDS = 0.004
"""A turn that is at work does not stop computing for this long."""
_LONGEST_WAIT_SECONDS = 0.08
"""A process that never pauses must still get its indexing done."""
_VECTORS_WHEN_BUSY = 16
_VECTORS_WHEN_IDLE = 125


def give_way(db: Database) -> None:
    """Wait for a pause between turns and searches.

    The pause is measured from now on, because a turn that the last call to Chroma held up has shown no sign of life.
    """
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while time.monotonic() < min(deadline, db.last_look_up + _UNDER_WAY_SECONDS):
        usage = CpuUsage()
        time.sleep(_PAUSE_SECONDS)
        if usage.is_idle():
            return


def vectors_per_call(db: Database) -> int:
    """How many vectors to write in the next call. Larger calls cost less in all, but stop other threads for longer."""
    return _VECTORS_WHEN_BUSY if time.monotonic() - db.last_look_up < _BUSY_SECONDS else _VECTORS_WHEN_IDLE
