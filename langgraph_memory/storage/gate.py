"""A lock that many may hold at once, or one alone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    """`with gate:` shares it. `shut` waits until all have left, and keeps others out until `open`. Both nest."""

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._inside: dict[int, int] = {}
        self._shut_by: list[int] = []

    def __enter__(self) -> None:
        self._enter(wait=True)

    def _enter(self, *, wait: bool) -> bool:
        me = threading.get_ident()
        with self._changed:
            while self._shut_by and me not in self._shut_by and me not in self._inside:
                if not wait:
                    return False
                self._changed.wait()
            self._inside[me] = self._inside.get(me, 0) + 1
            return True

    def __exit__(self, *exception: object) -> None:
        me = threading.get_ident()
        with self._changed:
            if depth := self._inside.pop(me, 1) - 1:
                self._inside[me] = depth
            elif self._shut_by:
                self._changed.notify_all()

    @contextmanager
    def if_open(self) -> Iterator[bool]:
        """Share it if that needs no wait, and say whether it did."""
        entered = self._enter(wait=False)
        try:
            yield entered
        finally:
            if entered:
                self.__exit__()

    def shut(self) -> None:
        me = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._shut_by or me in self._shut_by)
            self._shut_by.append(me)
            self._changed.wait_for(lambda: self._inside.keys() <= {me})

    def open(self) -> None:
        with self._changed:
            self._shut_by.pop()
            self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        self.shut()
        try:
            yield
        finally:
            self.open()
