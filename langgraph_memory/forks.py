"""Lets objects that hold connections, locks or threads live through `os.fork`."""

import os
from functools import cache
from weakref import WeakSet


class ForkAware:
    """Hooks that run around every fork of the process, once `watch` has been given the object."""

    def before_fork(self) -> None:
        """Put down what a child must not inherit, such as an open SQLite connection."""

    def after_fork(self, *, child: bool) -> None:
        """Resume. A child has none of the parent's threads, so it needs new locks."""


_watched: WeakSet[ForkAware] = WeakSet()
_paused: list[ForkAware] = []


def watch(resource: ForkAware) -> None:
    """Run the hooks of `resource` for as long as it lives."""
    _install()
    _watched.add(resource)


def _before() -> None:
    for resource in list(_watched):
        resource.before_fork()
        _paused.append(resource)


def _after(*, child: bool) -> None:
    while _paused:
        _paused.pop().after_fork(child=child)


@cache
def _install() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before, after_in_parent=lambda: _after(child=False), after_in_child=lambda: _after(child=True)
        )
