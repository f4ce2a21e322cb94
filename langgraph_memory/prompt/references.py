"""A message keeps references to the memories that were shown with it, never their text.

That keeps checkpoints small, and it means that a forgotten memory simply stops rendering in every later prompt.
"""

import math
import threading
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

import orjson
from cachetools import LRUCache

from langgraph_memory.language.terms import count_tokens
from langgraph_memory.scopes import Reach
from langgraph_memory.search.block import Line, label, render
from langgraph_memory.storage.ledger import Reader
from langgraph_memory.storage.rows import Row, Space
from langgraph_memory.support import clock

EXTERNAL = 0
"""The `space_id` of a row that another service found. It is not in the ledger, so its reference holds its text."""
_CACHED_BLOCKS = 4096
_ENDINGS = ((), (int,), (int, bool))
"""The types of the fields that a reference may leave out."""


class Reference(NamedTuple):
    """Points at the part of one revision of a memory that a prompt shows."""

    space: str
    """The path of a shared space, or "" for the user's own."""
    id: str
    revision: int
    start: int
    stop: int
    outdated: bool
    day: int | None = None
    """The day under which it was shown. A reference from before time zones has none, and was shown in UTC."""
    has_passed: bool = False


class Shown(NamedTuple):
    """A memory that stands in a prompt."""

    space_id: int
    space: str
    """The path of a shared space, or "" for the user's own."""
    id: str
    revision: int
    form: str
    subscope: str
    label: str
    outdated: bool
    excerpt_at: int | None
    """Where the part that is shown starts, or `None` if all of the memory is shown."""


class Block(NamedTuple):
    """A list of references, rendered as they may be shown now."""

    text: str = ""
    tokens: int = 0
    shown: tuple[Shown, ...] = ()
    lost_memory: bool = False
    """Whether a reference can no longer be shown, because its memory was forgotten, erased or has expired."""
    lost_unreadable_memory: bool = False
    """Whether a lost memory was erased or is out of reach, so that there is no text to compare replies with."""
    expires_at: float = math.inf


NO_BLOCK = Block()


def references_to(reach: Reach, lines: Sequence[Line], zone: tzinfo) -> list[Any]:
    """References as plain data, for a message's annotation or a thread's state."""
    references: list[Any] = []
    for line in lines:
        row, day = line.row, line.day(zone)
        if row.space_id == EXTERNAL:
            text = row.text[line.start : line.stop]
            references.append({"id": row.id, "text": text, "at": row.valid_from, "metadata": row.metadata, "day": day})
        else:
            space = "" if row.scope.space == reach.scope.space else row.scope.space
            reference = [space, row.id, row.revision, line.start, line.stop, line.outdated, day]
            references.append([*reference, True] if line.has_passed else reference)
    return references


def _parse(references: Any) -> tuple[list[Reference], list[Line]]:
    """Split references into those to the ledger and external lines. A client can send anything, so junk is skipped."""
    stored, external = [], []
    for item in references if isinstance(references, (list, tuple)) else ():
        match item:
            case [str(), str(), int(), int(), int(), bool(), *rest] if tuple(map(type, rest)) in _ENDINGS:
                stored.append(Reference(*item))
            case {"id": str(id_), "text": str(text), "at": int(at), "metadata": str(metadata)}:
                row = Row(id=id_, kind="semantic", text=text, valid_from=at, metadata=metadata)
                day = item.get("day")
                external.append(Line(row, 0, len(text), False, day if isinstance(day, int) else None))
    return stored, external


class BlockRenderer:
    """Renders references for a caller, and caches the result until something in reach is forgotten or expires."""

    def __init__(self, ledger: Reader, *, cite: bool) -> None:
        self._ledger = ledger
        self._cite = cite
        self._cache: LRUCache[tuple[object, ...], Block] = LRUCache(_CACHED_BLOCKS)
        self._lock = threading.Lock()

    def render(self, reach: Reach, spaces: Sequence[Space], references: Any) -> Block:
        """`spaces` are those in reach, as they are now."""
        if not references:
            return NO_BLOCK
        retractions = [(space.id, space.retracted) for space in spaces]
        key = (reach.scope.subscope, orjson.dumps(references, default=str), *retractions)
        with self._lock:
            block = self._cache.get(key)
        if block is None or block.expires_at <= clock.now():
            block = self._render(reach, spaces, *_parse(references))
            with self._lock:
                self._cache[key] = block
        return block

    def _render(
        self, reach: Reach, spaces: Sequence[Space], references: Sequence[Reference], external: Sequence[Line]
    ) -> Block:
        space_names = {space.id: "" if space.path == reach.scope.space else space.path for space in spaces}
        rows_by_space = {}
        for space_id, name in space_names.items():
            wanted = [(reference.id, reference.revision) for reference in references if reference.space == name]
            rows_by_space[name] = self._ledger.numbered_revisions(space_id, wanted)

        now, lines, unreadable = clock.now(), list(external), False
        for reference in references:
            row = rows_by_space.get(reference.space, {}).get((reference.id, reference.revision))
            if row is None or not row.kind:
                unreadable = True
            elif row.state != "forgotten" and row.subscope in reach.scope.visible_subscopes and not row.expired(now):
                lines.append(
                    Line(row, reference.start, reference.stop, reference.outdated, reference.day, reference.has_passed)
                )

        text = render(lines, cite=self._cite)
        expiries = (line.row.expires_at for line in lines if line.row.expires_at is not None)
        return Block(
            text=text,
            tokens=count_tokens(text),
            shown=tuple(_as_shown(line, space_names.get(line.row.space_id, "")) for line in lines),
            lost_memory=len(lines) < len(references) + len(external),
            lost_unreadable_memory=unreadable,
            expires_at=min(expiries, default=math.inf),
        )


def _as_shown(line: Line, space: str) -> Shown:
    row = line.row
    excerpt_at = line.start if line.stop - line.start < len(row.text) else None
    return Shown(
        row.space_id, space, row.id, row.revision, row.form, row.subscope, label(row), line.outdated, excerpt_at
    )
