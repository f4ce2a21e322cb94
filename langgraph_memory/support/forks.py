"""Lets objects that hold connections, locks or threads keep working after `os.fork`."""

import os
import sys
import threading
from contextlib import AbstractContextManager
from functools import cache
from itertools import count
from weakref import WeakValueDictionary


class ForkAware:
    """Hooks that run around every fork of the process, once `watch` has been given the object."""

    def before_fork(self) -> None:
        """Close what a child must not inherit, such as an open SQLite connection."""

    def after_fork(self, *, child: bool) -> None:
        """Resume work. A child has none of the parent's threads, so it needs new locks."""


_watched: WeakValueDictionary[int, ForkAware] = WeakValueDictionary()
_serial_numbers = count()
_paused: list[ForkAware] = []
_fork_lock = threading.Lock()
_inherited_modules: set[str] = set()


def inherited(module: str) -> bool:
    """Whether this process was forked from one that had loaded the module, and so lacks the module's threads."""
    return module in _inherited_modules


def watch(resource: ForkAware) -> None:
    """Run the hooks of `resource` for as long as it lives.

    Before a fork the newest object pauses first, because it may need older ones to do so. It resumes last.
    """
    _register_hooks()
    _watched[next(_serial_numbers)] = resource


class ForkSafeLock(ForkAware):
    """A lock that a fork waits for, so that the child gets it free. Take no other lock while holding it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        watch(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork(self, *, child: bool) -> None:
        self._lock.release()


def postponed() -> AbstractContextManager[bool]:
    """Make forks wait until a block has ended.

    A block that takes the locks of several watched objects needs this, or it could deadlock with a fork that takes
    them in another order.
    """
    return _fork_lock


def _pause_all() -> None:
    _fork_lock.acquire()
    for _, resource in sorted(_watched.copy().items(), reverse=True):
        resource.before_fork()
        _paused.append(resource)


def _resume_all(*, child: bool) -> None:
    try:
        if child:
            _inherited_modules.update(sys.modules)
        while _paused:
            _paused.pop().after_fork(child=child)
    finally:
        _fork_lock.release()


@cache
def _register_hooks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_pause_all,
            after_in_parent=lambda: _resume_all(child=False),
            after_in_child=lambda: _resume_all(child=True),
        )
