"""Forgetting: a memory and its echoes are never recalled or shown again, and their history stays."""

from collections.abc import Sequence
from itertools import groupby

from sqlalchemy import delete, select

from langgraph_memory.retrieval.retriever import Retriever
from langgraph_memory.scopes import Reach
from langgraph_memory.storage.ledger import Transaction, batches
from langgraph_memory.storage.rows import Row
from langgraph_memory.storage.schema import answers, readers, records
from langgraph_memory.writing.echoes import Echoes, repeats

_CANDIDATES = 200
_QUERY_LENGTH = 2000


def origin_of(row: Row) -> str:
    """What a shared copy of this memory has as its `origin`."""
    return f"{row.scope.space}.{row.id}"


def find_repeats(retriever: Retriever, rows: Sequence[Row]) -> list[Row]:
    """Turns and summaries that say the same as these rows. It searches, so call it before the transaction."""
    return [
        hit.row
        for row in rows
        if row.form not in ("summary", "plan")
        for hit in retriever.search(Reach(row.scope), row.text[:_QUERY_LENGTH], limit=_CANDIDATES, kinds=["episodic"])
        if hit.row.space_id == row.space_id and repeats(hit.row, row)
    ]


def forget(transaction: Transaction, space_id: int, ids: Sequence[str], cause: str, also: Sequence[Row] = ()) -> None:
    """Forget memories of one space, their echoes in it, and the copies that were shared of any of them."""
    if not (space := transaction.reopen(space_id)) or not (originals := transaction.revisions(space_id, ids)):
        return
    said = [row for row in originals if row.form != "summary"]
    hidden = _hide(transaction, space_id, [*originals, *Echoes(transaction, space_id).of(said, also)], cause)
    hide_from_readers(transaction, space_id, said, cause)
    for part in batches({origin_of(row) for row in hidden}):
        for copy in transaction.rows(records.c.origin.in_(part), records.c.state == "current"):
            forget(transaction, copy.space_id, [copy.id], cause)
    transaction.log("forget", space.path, ids)


def hide_from_readers(transaction: Transaction, space_id: int, rows: Sequence[Row], cause: str) -> None:
    """Forget the replies that repeated these shared memories to the users who were shown them."""
    for (reader_id,) in transaction.fetch(select(readers.c.reader_id).where(readers.c.space_id == space_id)):
        if transaction.reopen(reader_id):
            _hide(transaction, reader_id, Echoes(transaction, reader_id).of(rows), cause)


def _hide(transaction: Transaction, space_id: int, rows: Sequence[Row], cause: str) -> list[Row]:
    revisions = [row for row in transaction.revisions(space_id, {row.id for row in rows}) if row.state != "forgotten"]
    latest = {row.id: row for row in revisions}
    transaction.amend(space_id, [row.pk for row in revisions], state="forgotten")
    transaction.amend(space_id, [row.pk for row in latest.values()], ended_at=transaction.now, end_cause=cause)
    transaction.connection.execute(delete(answers).where(answers.c.space_id == space_id))
    transaction.retract(space_id)
    return list(latest.values())


def restore(transaction: Transaction, cause: str, space_id: int) -> None:
    """Undo a forgetting that began in this space, as when a request to forget proves to have meant something else."""
    ended = (records.c.ended_at.is_not(None), records.c.end_cause == cause)
    held = transaction.rows(records.c.space_id == space_id, *ended)
    for part in batches({origin_of(row) for row in held}):
        held += transaction.rows(records.c.origin.in_(part), *ended)
    for held_in, rows in groupby(held, lambda row: row.space_id):
        if not transaction.reopen(held_in):
            continue
        for last in rows:
            earlier = [row for row in transaction.revisions(held_in, [last.id]) if row.revision < last.revision]
            # What had been forgotten before that stays forgotten.
            floor = max((row.revision for row in earlier if row.ended_at), default=0)
            transaction.amend(held_in, [row.pk for row in earlier if row.revision > floor], state="superseded")
            newest = transaction.latest(held_in, [last.id])[last.id].pk == last.pk
            true = newest and (last.valid_to is None or last.form in ("turn", "summary"))
            transaction.amend(
                held_in, [last.pk], state="current" if true else "superseded", ended_at=None, end_cause=None
            )
        transaction.retract(held_in)
