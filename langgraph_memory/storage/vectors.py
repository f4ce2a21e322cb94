"""The ledger's side of embedding: which passages lack a vector, storing vectors, and which embedder made them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import bindparam, delete, literal_column, or_, select, update

from langgraph_memory.storage.jobs import BACKLOG
from langgraph_memory.storage.ledger import Reader, Transaction
from langgraph_memory.storage.rows import UNEMBEDDABLE, UNEMBEDDED, UNINDEXED, Row, stable_id
from langgraph_memory.storage.schema import answers, meta, passages, records, spaces
from langgraph_memory.storage.session import disown

_META_KEY = "embedder"
_CALIBRATION_PREFIX = "probe "
_REFERENCE_PASSAGES = 3
_PASSAGES = select(passages.c.id, passages.c.start, passages.c.stop, passages.c.vector, records).join(
    records, records.c.pk == passages.c.record_pk
)
# The stage is written into the statement, because a planner uses a partial index only if it can see the value.
_UNEMBEDDED = (
    _PASSAGES.where(passages.c.space_id == bindparam("space"), passages.c.stage == literal_column(str(UNEMBEDDED)))
    .order_by(passages.c.backlog_order, passages.c.id)
    .limit(bindparam("limit"))
)
_UNEMBEDDED_OUTSIDE_BACKLOG = _UNEMBEDDED.where(passages.c.backlog_order == 0)
_SET_VECTOR = update(passages).where(passages.c.id == bindparam("passage")).values(stage=UNINDEXED)


class VectorSpace(NamedTuple):
    """The embedder that a store's vectors come from, and their size. The size is 0 until there is a vector."""

    embedder: str = ""
    size: int = 0


class RowPassage(NamedTuple):
    """A stored passage, with the row whose text it is part of."""

    id: int
    start: int
    stop: int
    vector: bytes | None
    row: Row


def read_vector_space(reader: Reader) -> VectorSpace:
    return VectorSpace(*orjson.loads(reader.meta(_META_KEY) or "[]"))


def write_vector_space(transaction: Transaction, vector_space: VectorSpace) -> None:
    transaction.set_meta(_META_KEY, orjson.dumps(tuple(vector_space)).decode())


def _read(found: Sequence[Any]) -> list[RowPassage]:
    return [RowPassage(id_, start, stop, vector, Row(*row)) for id_, start, stop, vector, *row in found]


def unembedded_passages(reader: Reader, space_id: int, limit: int, *, with_backlog: bool) -> list[RowPassage]:
    """The next passages of a space that wait for the embedder: the oldest first, and then the backlog in its order."""
    statement = _UNEMBEDDED if with_backlog else _UNEMBEDDED_OUTSIDE_BACKLOG
    return _read(reader.fetch(statement, space=space_id, limit=limit))


def passage_if_unembedded(reader: Reader, passage_id: int) -> list[RowPassage]:
    return _read(reader.fetch(_PASSAGES.where(passages.c.id == passage_id, passages.c.vector.is_(None))))


def reference_passages(reader: Reader) -> list[RowPassage]:
    """A few passages whose vectors can be made again exactly.

    A message is embedded with the question before it, which may have been forgotten since, so only a memory with no
    message before it will do.
    """
    stands_alone = or_(records.c.seq.is_(None), records.c.seq == 1)
    usable = _PASSAGES.where(passages.c.vector.is_not(None), stands_alone, records.c.state != "forgotten")
    return _read(reader.fetch(usable.limit(_REFERENCE_PASSAGES)))


def store_vectors(transaction: Transaction, embedded: Sequence[RowPassage], vectors: Sequence[bytes]) -> None:
    """Give passages of one opened space their vectors, and queue them for Chroma."""
    space_id = embedded[0].row.space_id
    values = [{"passage": passage.id, "vector": vector} for passage, vector in zip(embedded, vectors, strict=True)]
    transaction.connection.execute(_SET_VECTOR, values)
    transaction.amend(space_id, {passage.row.pk for passage in embedded})  # Copies in RAM then read the rows again.
    transaction.enqueue("index", space_id)


def mark_unembeddable(transaction: Transaction, passage_id: int) -> None:
    transaction.connection.execute(update(passages).where(passages.c.id == passage_id).values(stage=UNEMBEDDABLE))


def calibration_key(embedder: str, sentences: Sequence[str]) -> str:
    """The setting under which to keep what an embedder's vectors of built-in sentences gave. A reindex drops it."""
    return _CALIBRATION_PREFIX + stable_id(embedder, sentences)


def drop_all_vectors(transaction: Transaction) -> None:
    """Discard every vector, in the ledger, the answer cache and Chroma, and queue every passage for the embedder."""
    execute = transaction.connection.execute
    execute(update(spaces).values(version=spaces.c.version + 1, reset=spaces.c.version + 1))
    execute(update(passages).values(vector=None, stage=UNEMBEDDED))
    execute(delete(answers))
    execute(delete(meta).where(meta.c.key.startswith(_CALIBRATION_PREFIX)))
    disown(transaction)
    for space in transaction.spaces_where(spaces.c.size > 0):
        transaction.enqueue("embed", space.id, BACKLOG)
