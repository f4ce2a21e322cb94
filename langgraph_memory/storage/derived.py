"""The ledger's side of deriving rows again: which version made them, reading batches, and storing the result."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select, update

from langgraph_memory.storage.ledger import Ledger, Reader, Transaction
from langgraph_memory.storage.rows import Draft, Passage, Row
from langgraph_memory.storage.schema import passages, records

_META_KEY = "derivation"
_NEXT_PASSAGES = (
    select(passages.c.record_pk, passages.c.id)
    .where(passages.c.space_id == bindparam("space"), passages.c.id > bindparam("after"))
    .order_by(passages.c.id)
    .limit(bindparam("limit"))
)
_PASSAGES = (
    select(passages.c.record_pk, passages.c.id, passages.c.start, passages.c.stop, passages.c.terms)
    .where(passages.c.record_pk.in_(bindparam("pks", expanding=True)))
    .order_by(passages.c.id)
)
_PKS_WITH_PASSAGES = select(passages.c.record_pk).where(passages.c.record_pk.in_(bindparam("pks", expanding=True)))
_SET_TERMS = update(passages).where(passages.c.id == bindparam("passage"))


class StoredDraft(NamedTuple):
    """A stored row with all its passages by id. Their vectors are not read."""

    row: Row
    passages: dict[int, Passage]


def has_version(reader: Reader, version: int) -> bool:
    """Whether every row was derived by this version of the code, or is queued for it."""
    return reader.meta(_META_KEY) == str(version)


def adopt_version(ledger: Ledger, version: int) -> None:
    """Queue every space to be derived again, unless the store has this version already."""
    if has_version(ledger, version):
        return
    with ledger.write() as transaction:
        transaction.set_meta(_META_KEY, "", replace=False)  # This lock lets only one of several processes queue it.
        if not has_version(transaction, version):
            transaction.set_meta(_META_KEY, str(version))
            ledger.jobs.restart_in_all_spaces(transaction.connection, "derive")


def read_batch(reader: Reader, space_id: int, after: int, limit: int) -> tuple[list[StoredDraft], int | None]:
    """The rows of a space's next `limit` passages `after` an id, and the id to go on from if there may be more."""
    found = reader.fetch(_NEXT_PASSAGES, space=space_id, after=after, limit=limit)
    pks = list({pk for pk, _ in found})
    by_pk: dict[int, dict[int, Passage]] = defaultdict(dict)
    for pk, passage_id, start, stop, terms in reader.fetch(_PASSAGES, pks=pks):
        by_pk[pk][passage_id] = Passage(start, stop, terms)
    batch = [StoredDraft(row, by_pk[row.pk]) for row in reader.rows(records.c.pk.in_(list(by_pk)))]
    if len(found) < limit:
        return batch, None
    # A row's passages follow each other, and the last row was read to its end.
    last_pk, last_id = found[-1]
    return batch, max(by_pk[last_pk], default=last_id)


def store_changes(transaction: Transaction, pairs: Sequence[tuple[StoredDraft, Draft]]) -> None:
    """Write each column and each passage's terms in which a new draft differs from the stored one.

    The rows' space must be opened. A row that has lost its passages since it was read has been emptied or deleted, and
    nothing that was derived from its text is put back.
    """
    remaining = {pk for (pk,) in transaction.fetch(_PKS_WITH_PASSAGES, pks=[old.row.pk for old, _ in pairs])}
    all_terms = []
    for old, new in pairs:
        fields = zip(Row._fields, old.row, new.row, strict=True)
        columns = {name: value for name, old_value, value in fields if value != old_value}
        terms = [
            {"passage": passage_id, "terms": passage.terms}
            for passage_id, passage in zip(old.passages, new.passages, strict=True)
            if passage.terms != old.passages[passage_id].terms
        ]
        if old.row.pk in remaining and (columns or terms):
            transaction.amend(old.row.space_id, [old.row.pk], **columns)
            all_terms += terms
    if all_terms:
        transaction.connection.execute(_SET_TERMS, all_terms)
