"""A message keeps references to the memories that were shown with it, never their text.

So checkpoints stay small, and what is forgotten leaves every later prompt.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from langgraph_memory import clock
from langgraph_memory.retrieval.block import Line, label, render
from langgraph_memory.retrieval.tokens import count_tokens
from langgraph_memory.scopes import Reach
from langgraph_memory.storage.ledger import Ledger, batches
from langgraph_memory.storage.rows import Row, Space
from langgraph_memory.storage.schema import records

OUTSIDE = 0
"""The `space_id` of a row that another service found. It is not in the ledger, so its reference is the row itself."""

_CACHED_BLOCKS = 4096
_ROWS = select(records).where(
    records.c.space_id == bindparam("space"),
    records.c.id.in_(bindparam("ids", expanding=True)),
    records.c.revision.in_(bindparam("revisions", expanding=True)),
)


class Reference(NamedTuple):
    space: str
    """Empty for the user's own."""
    id: str
    revision: int
    start: int
    stop: int
    outdated: bool


class Shown(NamedTuple):
    """A memory that stands in a prompt."""

    space_id: int
    space: str
    id: str
    revision: int
    form: str
    label: str
    outdated: bool


class Block(NamedTuple):
    text: str = ""
    tokens: int = 0
    shown: tuple[Shown, ...] = ()
    whole: bool = True
    """Whether every reference can still be shown."""
    expires_at: float = math.inf


def refer(reach: Reach, lines: Sequence[Line]) -> list[Any]:
    """References as plain data, for a message's note."""
    return [
        {"id": row.id, "text": row.text[start:stop], "at": row.valid_from, "metadata": row.metadata}
        if row.space_id == OUTSIDE
        else [
            "" if row.scope.space == reach.scope.space else row.scope.space,
            row.id,
            row.revision,
            start,
            stop,
            outdated,
        ]
        for row, start, stop, outdated in lines
    ]


def _read(references: Any) -> tuple[tuple[Reference, ...], tuple[Line, ...]]:
    """A client can send any note, so whatever is not a reference is passed over."""
    inside, outside = [], []
    for item in references if isinstance(references, (list, tuple)) else ():
        match item:
            case [str(), str(), int(), int(), int(), bool()]:
                inside.append(Reference(*item))
            case {"id": str(id_), "text": str(text), "at": int(at), "metadata": str(metadata)}:
                outside.append(
                    Line(Row(id=id_, kind="semantic", text=text, valid_from=at, metadata=metadata), 0, len(text), False)
                )
    return tuple(inside), tuple(outside)


class Blocks:
    """Renders references as they may be shown now, within a reach."""

    def __init__(self, ledger: Ledger, *, cite: bool) -> None:
        self._ledger, self._cite = ledger, cite
        self._cache: dict[tuple[object, ...], Block] = {}

    def resolve(self, reach: Reach, spaces: Sequence[Space], references: Any) -> Block:
        if not references:
            return Block()
        key = (reach.scope.layer, *((space.id, space.retracted) for space in spaces), repr(references))
        block = self._cache.get(key)
        if block is None or block.expires_at <= clock.now():
            if len(self._cache) >= _CACHED_BLOCKS:
                self._cache.clear()
            block = self._cache[key] = self._render(reach, spaces, *_read(references))
        return block

    def _render(
        self, reach: Reach, spaces: Sequence[Space], inside: Sequence[Reference], outside: Sequence[Line]
    ) -> Block:
        now, lines = clock.now(), list(outside)
        for space in spaces:
            name = "" if space.path == reach.scope.space else space.path
            for part in batches(reference for reference in inside if reference.space == name):
                wanted = {"ids": [item.id for item in part], "revisions": list({item.revision for item in part})}
                rows = {
                    (row.id, row.revision): Row(*row) for row in self._ledger.fetch(_ROWS, space=space.id, **wanted)
                }
                for _, id_, revision, start, stop, outdated in part:
                    row = rows.get((id_, revision))
                    if (
                        row
                        and row.kind
                        and row.state != "forgotten"
                        and row.layer in reach.scope.layers
                        and not row.expired(now)
                    ):
                        lines.append(Line(row, start, stop, outdated))
        text = render(lines, cite=self._cite)
        paths = {space.id: space.path for space in spaces}
        return Block(
            text,
            count_tokens(text),
            tuple(
                Shown(row.space_id, paths.get(row.space_id, ""), row.id, row.revision, row.form, label(row), outdated)
                for row, _, _, outdated in lines
            ),
            len(lines) == len(inside) + len(outside),
            min((row.expires_at for row, *_ in lines if row.expires_at is not None), default=math.inf),
        )
