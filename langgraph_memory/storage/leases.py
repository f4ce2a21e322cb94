"""Names the holder of a job's lease, and tells whether that holder is still running."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

_PROCESS_TOKEN = uuid4().hex
"""This tells our holders from those of a process elsewhere that has our host name and pid."""
_running_holders: set[str] = set()


def _machine() -> str:
    """Name the processes among which a pid means one process.

    Containers can share a host name, so on Linux the kernel's boot and the pid namespace are part of the name.
    """
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    except OSError:
        return socket.gethostname()
    return f"{socket.gethostname()}/{boot}/{namespace}"


@contextmanager
def holding() -> Iterator[str]:
    """Yield a new holder name for one run of one job. The holder counts as running until the block ends."""
    holder = f"{_machine()} {os.getpid()} {_PROCESS_TOKEN}.{uuid4().hex}"
    _running_holders.add(holder)
    try:
        yield holder
    finally:
        give_up(holder)


def give_up(holder: str) -> None:
    """Count one of this process's holders as gone, so that its job can be released."""
    _running_holders.discard(holder)


def is_gone(holder: str) -> bool:
    """Whether the holder is known to have ended. One on another machine or in another container is never known to."""
    machine, pid, run = holder.rsplit(" ", 2)
    if machine != _machine():
        return False
    if int(pid) == os.getpid():
        return run.startswith(_PROCESS_TOKEN) and holder not in _running_holders
    # On POSIX, signal 0 only tests whether the process exists. On Windows, the same call would end the process.
    if os.name == "posix":
        try:
            os.kill(int(pid), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False
