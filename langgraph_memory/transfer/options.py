"""How a source is to be imported."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Literal

from langgraph_memory.scopes import Kind

DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class Options:
    """The arguments of `Memory.import_from`, which describes them."""

    format: str | None = None
    dry_run: bool = False
    replace: bool = False
    users: Mapping[str, str] = field(default_factory=dict)
    keep_users: bool = False
    source_name: str | None = None
    kind: Kind | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    table: str | None = None
    query: str | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    timezone: str | None = None
    history: str | PathLike[str] | None = None
    namespace: str | None = None
    threads: Collection[str] | None = None
    remark: Callable[[str], None] = lambda _: None
    """A format calls this to add a sentence to the report about how it read the source."""
