"""The reads by which a search gets rows and their passages out of the ledger."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BindParameter, Select, bindparam, or_, select

from langgraph_memory.records import FACTS
from langgraph_memory.storage.ledger import Condition, Ledger, Reader, batches, bound_for_row, dated_between
from langgraph_memory.storage.postings import UNSEALED
from langgraph_memory.storage.rows import POSTING, Part, Row, Slice, Space
from langgraph_memory.storage.schema import passages, postings, records
from langgraph_memory.support.clock import Bound

LINKABLE = ("relation", "lesson")
"""The forms that can come along with a good hit that they are linked to."""
_OPENING_CHARACTERS = 1000
"""Of a row that is not wanted for a match in some passage, only the passages that start before this are read."""
_ALL_CHARACTERS = 2**31 - 1
_NEIGHBOUR_DISTANCE = 2


class RowConditions(NamedTuple):
    """The conditions on the rows that a search may see. Forgotten and expired rows never meet them."""

    now: int
    subscopes: Collection[str] | None
    """`None` allows every subscope, and plain store items too."""
    kinds: Collection[str] | None = None
    as_of: Bound | None = None
    """If set, a row must have been true at this time. Otherwise it must be current."""
    since: Bound | None = None
    until: Bound | None = None


_IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_IN_SPACE = records.c.space_id == bindparam("space")
_PARTS = select(*(passages.c[name] for name in Part._fields))
_ROWS_BY_PK = select(records).where(records.c.pk.in_(_IDS))
_PARTS_BY_ID = _PARTS.where(passages.c.id.in_(_IDS))
_PARTS_BY_PK = _PARTS.where(passages.c.record_pk.in_(_IDS), passages.c.start < bindparam("before"))
_POSTINGS = select(postings.c.term, postings.c.data).where(
    postings.c.space_id == bindparam("space"), postings.c.term.in_(_IDS), postings.c.segment <= bindparam("sealed")
)

_anchor = records.alias()  # This is the message whose neighbours are looked for.
_SAME_THREAD = (records.c.space_id == _anchor.c.space_id) & (records.c.thread_id == _anchor.c.thread_id)
_NEAR_ANCHOR = records.c.seq.between(_anchor.c.seq - _NEIGHBOUR_DISTANCE, _anchor.c.seq + _NEIGHBOUR_DISTANCE)
_AROUND = (
    select(records.c.pk)
    .join(_anchor, _SAME_THREAD & _NEAR_ANCHOR)
    .where(_anchor.c.pk.in_(select(passages.c.record_pk).where(passages.c.id.in_(_IDS))))
)
_BEFORE = (
    select(_anchor.c.pk, records)
    .join(_anchor, _SAME_THREAD & (records.c.seq == _anchor.c.seq - 1))
    .where(_anchor.c.pk.in_(_IDS), records.c.state == "current")
)
_CURRENT_PKS = select(records.c.pk).where(
    _IN_SPACE, records.c.state == "current", records.c.subscope.in_(bindparam("subscopes", expanding=True))
)
_BY_TRAITS = (
    _CURRENT_PKS.where(records.c.form == bindparam("form"))
    .where(records.c.traits.between(bindparam("low"), bindparam("high")))
    .order_by(records.c.traits.desc(), records.c.pk.desc())
    .limit(bindparam("limit"))
)
_BY_CREATION = (
    _CURRENT_PKS.where(records.c.created_at.between(bindparam("low"), bindparam("high")))
    .order_by(records.c.created_at)
    .limit(bindparam("limit"))
)

# This is Fibonacci hashing. The multiplier is the modulus divided by the golden ratio, so the ids whose hash is below a
# cutoff are spread evenly over any run of ids, and the sample is the same each time.
_HASH_MULTIPLIER = 40503
_HASH_MODULUS = 65521
_SAMPLE = select(passages.c.id).where(
    passages.c.space_id == bindparam("space"),
    passages.c.id * _HASH_MULTIPLIER % _HASH_MODULUS <= bindparam("cutoff"),
)


def gather(
    ledger: Ledger, space: Space, passage_ids: Iterable[int], pks: Iterable[int] = (), *, whole: bool = False
) -> Slice:
    """These passages with their rows, and the rows `pks` with their first few passages, or with all if `whole`."""
    with ledger.db.read() as connection:

        def read(statement: Select[Any], keys: Iterable[int], **params: int) -> list[Any]:
            found: list[Any] = []
            for batch in batches(keys):
                found += connection.execute(statement, {"ids": batch, **params}).all()
            return found

        parts = read(_PARTS_BY_PK, set(pks), before=_ALL_CHARACTERS if whole else _OPENING_CHARACTERS)
        already_read = {passage_id for _, passage_id, _, _, _, _ in parts}
        parts += read(_PARTS_BY_ID, set(passage_ids) - already_read)
        rows = map(Row._make, read(_ROWS_BY_PK, {record_pk for record_pk, _, _, _, _, _ in parts}))
        # The ids may come from Chroma, which is not trusted to keep spaces apart.
        return Slice([row for row in rows if row.space_id == space.id], parts)


def sample(ledger: Ledger, space: Space, count: int) -> Slice:
    """About `count` passages from all over a space, or all of them if it has no more."""
    cutoff = _HASH_MODULUS * min(count, space.size) // max(1, space.size)
    found = ledger.fetch(_SAMPLE, space=space.id, cutoff=cutoff)
    return gather(ledger, space, [passage_id for (passage_id,) in found])


def messages_around(reader: Reader, passage_ids: Iterable[int]) -> list[int]:
    """The primary keys of the messages that these passages belong to, and of two messages on either side of each."""
    pks = []
    for batch in batches(passage_ids):
        pks += [pk for (pk,) in reader.fetch(_AROUND, ids=batch)]
    return pks


def messages_before(reader: Reader, pks: Iterable[int]) -> dict[int, Row]:
    """For each of these rows, the message before it in its thread, if there is one."""
    before = {}
    for batch in batches(set(pks)):
        for pk, *columns in reader.fetch(_BEFORE, ids=batch):
            before[pk] = Row(*columns)
    return before


def scan_visible(ledger: Ledger, space: Space, conditions: RowConditions) -> Iterator[Row]:
    """All rows of a space that meet the conditions, newest first. They are read as they are needed."""
    return ledger.scan(records.c.space_id == space.id, *_to_sql(conditions))


def linkable_rows(reader: Reader, passage_ids: Collection[int], conditions: RowConditions) -> list[Row]:
    """The relations and lessons that have one of these passages and meet the conditions."""
    if not passage_ids:
        return []
    pks = select(passages.c.record_pk).where(passages.c.id.in_(passage_ids))
    return reader.rows(records.c.pk.in_(pks), records.c.form.in_(LINKABLE), *_to_sql(conditions))


def newest_facts(
    reader: Reader, space: Space, conditions: RowConditions, *, least_traits: int, limit: int
) -> list[Row]:
    """The newest facts that meet the conditions and whose trait bits, read as a number, reach `least_traits`."""
    return reader.rows(
        records.c.space_id == space.id,
        records.c.form.in_(FACTS),
        records.c.traits >= least_traits,
        *_to_sql(conditions),
        order=(records.c.valid_from.desc(), records.c.pk.desc()),
        limit=limit,
    )


def _to_sql(conditions: RowConditions) -> list[Condition]:
    column = records.c
    is_current = column.state == "current"
    clauses = [or_(column.expires_at.is_(None), column.expires_at > conditions.now)]
    if conditions.as_of is None:
        clauses.append(is_current)
    else:
        clauses.append(column.state != "forgotten")
        clauses.append(column.valid_from <= bound_for_row(conditions.as_of))
        clauses.append(or_(is_current, column.valid_to > bound_for_row(conditions.as_of)))
    clauses += dated_between(conditions.since, conditions.until)
    if conditions.subscopes is not None:
        clauses.append(column.subscope.in_(conditions.subscopes))
        clauses.append(column.kind.is_not(None) if conditions.kinds is None else column.kind.in_(conditions.kinds))
    return clauses


def pks_by_traits(
    reader: Reader, space: Space, subscopes: Collection[str], form: str, traits: range, limit: int
) -> list[int]:
    """The current rows of one form whose trait bits, read as a number, are in a range. The highest come first."""
    found = reader.fetch(
        _BY_TRAITS, space=space.id, subscopes=list(subscopes), form=form, low=traits[0], high=traits[-1], limit=limit
    )
    return [pk for (pk,) in found]


def pks_created_between(
    reader: Reader, space: Space, subscopes: Collection[str], start: int, end: int, limit: int
) -> list[int]:
    """The current rows that were created between two times, oldest first."""
    found = reader.fetch(_BY_CREATION, space=space.id, subscopes=list(subscopes), low=start, high=end, limit=limit)
    return [pk for (pk,) in found]


def unsealed_terms(reader: Reader, space: Space) -> tuple[list[int], list[bytes]]:
    """The ids, and the packed terms, of the passages that the keyword index does not cover yet."""
    found = reader.fetch(UNSEALED, space=space.id, sealed=space.sealed)
    return [passage_id for passage_id, _ in found], [terms for _, terms in found]


def sealed_postings(reader: Reader, space: Space, terms: Iterable[int]) -> dict[int, NDArray[np.void]]:
    """The postings of each of these terms that the keyword index has."""
    if not space.sealed:
        return {}
    segments: dict[int, list[bytes]] = {}
    for batch in batches(terms):
        for term, data in reader.fetch(_POSTINGS, space=space.id, ids=batch, sealed=space.sealed):
            segments.setdefault(term, []).append(data)
    return {term: np.frombuffer(b"".join(data), POSTING) for term, data in segments.items()}
