"""Which rows of a space one search may return."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from langgraph_memory.storage.rows import Row
from langgraph_memory.support.clock import Bound


class Visibility(NamedTuple):
    """The conditions that a row must meet to be found. Forgotten and expired rows never do.

    `Pool.visible` applies them in RAM, and `storage.candidates` applies them in SQL. Neither applies `where`.
    """

    now: int
    subscopes: Collection[str] | None
    """`None` allows every subscope, and plain store items too."""
    kinds: Collection[str] | None = None
    as_of: Bound | None = None
    """If set, the search sees the revisions that were true at this time, and not the current ones."""
    where: Callable[[Row], bool] | None = None
    """The caller's own filter. It is slow, so it runs last, and only until enough rows have passed."""
    since: Bound | None = None
    until: Bound | None = None
    """If set, a row's `valid_from` must lie between these two, which are included."""

    def passes_filter(self, row: Row) -> bool:
        return self.where is None or self.where(row)
