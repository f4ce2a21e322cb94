"""The keyword index: for each term of a space, the passages that hold it.

It is written in segments. The passages after the last segment are searched by their own `terms` column.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, insert, select

from langgraph_memory.storage.rows import Space
from langgraph_memory.storage.schema import passages, postings

SEAL_AFTER = 512
"""Passages that wait before a segment is written. Reading that many costs a search about a millisecond."""

POSTING = np.dtype([("passage", "<i8"), ("count", "<u2"), ("length", "<u2")])

UNSEALED = (
    select(passages.c.id, passages.c.terms)
    .where(passages.c.space_id == bindparam("space"), passages.c.id > bindparam("sealed"))
    .order_by(passages.c.id)
)


def invert(packed: Sequence[bytes], ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    """The postings of passages with these terms and ids, and the term of each posting, in the order of the terms."""
    lengths = np.fromiter(map(len, packed), np.int64, len(packed)) // 4
    terms = np.frombuffer(b"".join(packed), "<i4").astype(np.int64)
    pairs, counts = np.unique(terms << 32 | np.repeat(np.arange(len(packed)), lengths), return_counts=True)
    places, entries = pairs & 0xFFFFFFFF, np.empty(len(pairs), POSTING)
    entries["passage"], entries["count"], entries["length"] = ids[places], counts, lengths[places]
    return pairs >> 32, entries


def seal(connection: Connection, space: Space) -> int:
    """Write a segment for the passages that have none, and return the id of the last of them."""
    tail = connection.execute(UNSEALED, {"space": space.id, "sealed": space.sealed}).all()
    if not tail:
        return space.sealed
    ids, packed = zip(*tail, strict=True)
    terms, entries = invert(packed, np.array(ids))
    distinct, firsts = np.unique(terms, return_index=True)
    data, edges, segment = entries.tobytes(), [*(firsts * POSTING.itemsize).tolist(), None], int(ids[-1])
    if rows := [
        {"space_id": space.id, "term": term, "segment": segment, "data": data[start:stop]}
        for term, start, stop in zip(distinct.tolist(), edges, edges[1:], strict=False)
    ]:
        connection.execute(insert(postings), rows)
    return segment
