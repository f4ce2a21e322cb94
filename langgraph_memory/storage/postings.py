"""Writes the keyword index, which lists for each term of a space the passages that hold it.

The index is written in segments, and a passage that a segment covers is called sealed. Passages that came after the
last segment are searched by their own `terms` column.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, delete, func, insert, select

from langgraph_memory.storage.rows import POSTING, Space, invert
from langgraph_memory.storage.schema import passages, postings

SEAL_AFTER = 512
"""A segment is written once this many passages are unsealed. Reading that many costs a search about a millisecond."""

UNSEALED = (
    select(passages.c.id, passages.c.terms)
    .where(passages.c.space_id == bindparam("space"), passages.c.id > bindparam("sealed"))
    .order_by(passages.c.id)
)


def seal(connection: Connection, space: Space) -> int:
    """Write a segment for a space's unsealed passages, and return the id of the last of them."""
    unsealed = connection.execute(UNSEALED, {"space": space.id, "sealed": space.sealed}).all()
    if not unsealed:
        return space.sealed
    last_id = int(unsealed[-1].id)
    _write_segment(connection, space, last_id, unsealed)
    return last_id


def reseal(connection: Connection, space: Space, after: int, count: int) -> int:
    """Index about `count` sealed passages again from their terms, and return the id up to which that is now done.

    It begins at the passage `after` an id. Whole segments are replaced by one that covers the same passages, so a
    search finds each passage exactly once at all times.
    """
    in_space, segment = postings.c.space_id == space.id, postings.c.segment
    # An erasure merges a space's segments, so `after` may lie in the middle of one by now.
    start = connection.scalar(select(func.max(segment)).where(in_space, segment <= after)) or 0
    later_ids = select(passages.c.id).where(passages.c.space_id == space.id, passages.c.id > after)
    least_stop = connection.scalar(later_ids.order_by(passages.c.id).offset(count - 1).limit(1)) or space.sealed
    stop = connection.scalar(select(func.min(segment)).where(in_space, segment >= least_stop)) or space.sealed

    connection.execute(delete(postings).where(in_space, segment > start, segment <= stop))
    covered = connection.execute(UNSEALED.where(passages.c.id <= stop), {"space": space.id, "sealed": start}).all()
    if covered:
        _write_segment(connection, space, stop, covered)
    return stop


def _write_segment(connection: Connection, space: Space, segment: int, ids_and_terms: Sequence[Any]) -> None:
    ids, packed_terms = zip(*ids_and_terms, strict=True)
    terms, entries = invert(packed_terms, np.array(ids))

    # The entries are sorted by term, so the data of one term is one range of their bytes.
    data = entries.tobytes()
    distinct_terms, first_entries = np.unique(terms, return_index=True)
    starts = (first_entries * POSTING.itemsize).tolist()
    stops = [*starts[1:], len(data)]
    rows = [
        {"space_id": space.id, "term": term, "segment": segment, "data": data[start:stop]}
        for term, start, stop in zip(distinct_terms.tolist(), starts, stops, strict=False)
    ]
    if rows:
        connection.execute(insert(postings), rows)
