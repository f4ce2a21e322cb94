"""Names the holder of a job's lease, and tells whether it is still at work."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

_at_work: set[str] = set()


@contextmanager
def holding() -> Iterator[str]:
    """A name for one run of one job. A container's next process may have the same pid, so the pid is not enough."""
    _at_work.add(holder := f"{socket.gethostname()} {os.getpid()} {uuid4().hex}")
    try:
        yield holder
    finally:
        give_up(holder)


def give_up(holder: str) -> None:
    _at_work.discard(holder)


def is_gone(holder: str) -> bool:
    """Whether a run on this machine has ended. One elsewhere is trusted until its lease ends."""
    host, pid, _ = holder.rsplit(" ", 2)
    if host != socket.gethostname():
        return False
    if int(pid) == os.getpid():
        return holder not in _at_work
    if os.name == "posix":  # elsewhere, `kill` does what it says
        try:
            os.kill(int(pid), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False
