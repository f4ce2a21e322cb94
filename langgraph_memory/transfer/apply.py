"""Writes what an import has planned for one space."""

from collections.abc import Sequence
from typing import Any

from langgraph_memory.forgetting.forget import forget
from langgraph_memory.records import MESSAGE
from langgraph_memory.storage.ledger import Transaction
from langgraph_memory.storage.rows import Draft, Row
from langgraph_memory.transfer.entries import IMPORTED, REPLACED
from langgraph_memory.transfer.plan import Decision, adds_history, same_content
from langgraph_memory.writing.writer import Writer


def apply_plan(writer: Writer, transaction: Transaction, path: str, plan: Sequence[Decision]) -> None:
    """Write the records that a plan adds or updates."""
    space_id = transaction.open(path).id
    to_insert: list[Draft] = []  # These are written as they are, with their own ids and revision numbers.
    to_save: list[Draft] = []  # The writer gives these their ids and revision numbers.
    for decision in plan:
        if decision.outcome == "added" and decision.needs_id:
            to_save.append(decision.incoming.drafts[-1])
        elif decision.outcome == "added":
            to_insert += decision.incoming.drafts

    updates = []
    for decision in plan:
        if decision.outcome == "updated" and adds_history(decision.incoming, decision.stored):
            # Earlier revisions cannot be put before stored ones, so the whole memory is written again.
            transaction.remove(space_id, [row.pk for row in decision.stored])
            address = _address_of(decision.stored[-1])
            to_insert += [Draft(row._replace(**address), passages) for row, passages in decision.incoming.drafts]
        elif decision.outcome == "updated":
            updates.append(decision)
    _insert(writer, transaction, path, space_id, to_insert)

    to_forget = []
    for decision in updates:
        ours = decision.stored[-1]
        theirs = decision.incoming.latest
        is_back_in_source = ours.end_cause == REPLACED and theirs.state == "current"
        if is_back_in_source or not same_content(ours, theirs):
            *intermediate, newest = _new_revisions(decision.incoming.drafts, ours, transaction.now)
            for revision in intermediate:  # One call saves only one revision of a memory.
                writer.save(transaction, [revision], action=IMPORTED)
            to_save.append(newest)
        elif theirs.state == "superseded":
            writer.end(transaction, ours, theirs.valid_to or transaction.now, IMPORTED)
        if theirs.state == "forgotten":
            to_forget.append(ours.id)
    writer.save(transaction, to_save, action=IMPORTED)
    if to_forget:
        forget(transaction, space_id, to_forget, IMPORTED)


def end_missing(writer: Writer, transaction: Transaction, path: str, rows: Sequence[Row]) -> None:
    """End memories of one space that their source no longer has, unless they were ended or erased meanwhile."""
    space_id = rows[0].space_id
    if not transaction.reopen(space_id):
        return
    latest = transaction.latest(space_id, [row.id for row in rows])
    current = [row for row in latest.values() if row.state == "current"]
    for row in current:
        writer.end(transaction, row, transaction.now, REPLACED)
    transaction.log(REPLACED, path, [row.id for row in current])


def _insert(writer: Writer, transaction: Transaction, path: str, space_id: int, drafts: Sequence[Draft]) -> None:
    written = writer.insert(transaction, space_id, [draft for draft in drafts if not _needs_position(draft.row)])
    if written:
        transaction.log(IMPORTED, path, list({row.id for row in written}))
    messages = [draft for draft in drafts if _needs_position(draft.row)]
    if messages:
        writer.save_messages(transaction, path, messages)


def _needs_position(row: Row) -> bool:
    """Whether a row is a message that the writer has yet to number within its thread."""
    return row.form == MESSAGE and row.seq is None and row.cause == IMPORTED


def _address_of(row: Row) -> dict[str, Any]:
    """The fields that say where a stored memory is. An import never moves one."""
    return {"namespace": row.namespace, "key": row.key, "kind": row.kind, "subscope": row.subscope, "seq": row.seq}


def _new_revisions(drafts: Sequence[Draft], stored: Row, now: int) -> list[Draft]:
    """The source's revisions that the store lacks, adjusted so that they follow the stored one."""
    *earlier, newest = drafts
    lacking = [draft for draft in earlier if draft.row.updated_at > stored.updated_at]
    revisions = []
    for row, passages in (*lacking, newest):
        changes = _address_of(stored)
        changes["origin"] = row.origin or stored.origin
        changes["valid_from"] = _valid_from(row, stored, now)
        if changes["valid_from"] != row.valid_from:  # An offset belongs to the time that it came with.
            changes["utc_offset"] = stored.utc_offset if changes["valid_from"] == stored.valid_from else None
        if row.state == "forgotten" or row.revision < newest.row.revision:
            # The row is saved as current. The next revision then supersedes it, or `apply_plan` forgets it.
            changes |= {"state": "current", "ended_at": None, "end_cause": None}
        revisions.append(Draft(row._replace(**changes), passages))
    return revisions


def _valid_from(row: Row, stored: Row, now: int) -> int:
    """When a new revision became true. Many sources give only the date on which the memory was first written."""
    if row.valid_from > stored.valid_from:
        return row.valid_from
    if row.text == stored.text and stored.state == "current":  # The statement itself has not changed.
        return stored.valid_from
    return row.updated_at if row.updated_at > stored.valid_from else now
