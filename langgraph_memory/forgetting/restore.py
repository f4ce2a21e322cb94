"""Undoes one forgetting, without bringing back what another still hides."""

from collections import defaultdict
from collections.abc import Sequence

from langgraph_memory.forgetting.candidates import note_restored
from langgraph_memory.forgetting.echoes import Echoes
from langgraph_memory.forgetting.forget import (
    ASKED_IN_CHAT,
    ERASED,
    group_by_space,
    is_statement,
    mark_forgotten,
    origin_of,
)
from langgraph_memory.language.terms import keywords
from langgraph_memory.records import MESSAGE
from langgraph_memory.scopes import Scope
from langgraph_memory.storage.ledger import Reader, Transaction
from langgraph_memory.storage.links import copies_of, forgotten_rows, readers_of, spaces_read_by, thread_rows
from langgraph_memory.storage.rows import QUEUED, SET_ASIDE, Row


def is_restorable(row: Row) -> bool:
    """Whether a row is the one that a forgetting marked, and has been neither erased nor emptied by retention."""
    return row.state == "forgotten" and row.ended_at is not None and row.end_cause != ERASED and bool(row.text)


def restore(transaction: Transaction, asked_for: Row) -> list[Row]:
    """Bring back a forgotten row and all that was hidden with it, and return them as they now stand."""
    if not transaction.reopen(asked_for.space_id):
        return []
    hidden_together = [row for row in _hidden_with(transaction, asked_for) if transaction.reopen(row.space_id)]
    for row in hidden_together:
        _unhide(transaction, row)
    restored = []
    # The order is the forgetting's own space, then shared copies, then other users. Each depends on those before it.
    for space_id, rows in group_by_space(hidden_together).items():
        space = transaction.reopen(space_id)
        if space is None:
            continue
        _pass_to_later_forgettings(transaction, space_id, rows)
        as_stored = transaction.numbered_revisions(space_id, [(row.id, row.revision) for row in rows])
        back = [as_stored[row.id, row.revision] for row in rows]
        back = [row for row in back if row.state != "forgotten"]
        ids = {row.id for row in back}
        transaction.retract(space_id)
        transaction.log("restore", space.path, [asked_for.id] if asked_for.id in ids else list(ids), count=len(ids))
        note_restored(transaction, space_id, ids)
        if any(row.pending for row in rows):
            # The job of a message that was set aside has ended if it found the message forgotten.
            transaction.amend(space_id, [row.pk for row in rows if row.pending == SET_ASIDE], pending=QUEUED)
            transaction.enqueue("extract", space_id)
        restored += back
    return sorted(restored, key=lambda row: row.pk != asked_for.pk)


def _hidden_with(reader: Reader, marked: Row) -> list[Row]:
    """The rows of the same forgetting: in its own space, among shared copies, and among replies to other users."""

    def in_same_forgetting(rows: Sequence[Row]) -> list[Row]:
        same = [row for row in rows if (row.ended_at, row.end_cause) == (marked.ended_at, marked.end_cause)]
        return [row for row in same if is_restorable(row)]

    own = in_same_forgetting(forgotten_rows(reader, marked.space_id, since=marked.ended_at or 0))
    copies = in_same_forgetting(copies_of(reader, {origin_of(row) for row in own}))
    shared_space_ids = {row.space_id for row in (*own, *copies) if not row.scope.user_id}
    reader_ids = {id_ for shared_id in shared_space_ids for id_ in readers_of(reader, shared_id)} - {marked.space_id}
    replies = [row for id_ in reader_ids for row in forgotten_rows(reader, id_, since=marked.ended_at or 0)]
    # Replies are matched by `ended_at` only. If a shared copy was unshared while it was hidden, its `end_cause` has
    # changed, and no longer equals that of the replies that were hidden with it.
    return [*own, *copies, *(row for row in replies if row.ended_at == marked.ended_at and is_restorable(row))]


def _unhide(transaction: Transaction, marked: Row) -> None:
    """Put a memory's revisions back as they were. Those that an earlier forgetting hid stay hidden."""
    revisions = transaction.revisions(marked.space_id, [marked.id])
    earlier = [row for row in revisions if row.revision < marked.revision]
    forgotten_before = max((row.revision for row in earlier if row.ended_at and row.valid_to is None), default=0)
    successor = next((row for row in revisions if row.revision > marked.revision), None)
    was_replaced = successor is not None and successor.valid_from == marked.valid_to
    if was_replaced and revisions[-1].state == "forgotten" and revisions[-1].ended_at != marked.ended_at:
        # The whole memory has been forgotten since, so this past revision now returns with the rest of it.
        transaction.amend(marked.space_id, [marked.pk], ended_at=None, end_cause=None)
        return
    hidden_with_it = [row for row in earlier if row.revision > forgotten_before and row.end_cause != ASKED_IN_CHAT]
    transaction.amend(marked.space_id, [row.pk for row in hidden_with_it], state="superseded")

    # On a message or a summary, `valid_to` only says that it is outdated. On anything else, it says that it has ended.
    is_on_left_branch = marked.form == MESSAGE and marked.seq is None
    can_end = is_on_left_branch or marked.form not in (MESSAGE, "summary")
    had_ended = marked.valid_to is not None and can_end and not was_replaced
    if had_ended:
        columns = {"state": "superseded", "ended_at": marked.valid_to, "end_cause": marked.cause}
    elif successor:
        valid_to = marked.valid_to or successor.valid_from
        columns = {"state": "superseded", "valid_to": valid_to, "ended_at": None, "end_cause": None}
    else:
        columns = {"state": "current", "ended_at": None, "end_cause": None}
    transaction.amend(marked.space_id, [marked.pk], **columns)


def _pass_to_later_forgettings(transaction: Transaction, space_id: int, restored: Sequence[Row]) -> None:
    """Hide again each restored row that repeats something which was forgotten later, as part of that forgetting.

    The later forgetting skipped the row only because it was hidden already. An earlier one has had its chance, and
    takes nothing. Of several, the earliest takes the row, so that restoring it passes the row on to the next.
    """
    undone = (restored[0].ended_at or 0, str(restored[0].end_cause))
    forgettings = defaultdict(list)
    for id_ in (space_id, *spaces_read_by(transaction, space_id)):
        for row in forgotten_rows(transaction, id_, since=undone[0]):
            if is_statement(row) and row.text:
                forgettings[row.ended_at or 0, str(row.end_cause), id_].append(row)

    restored_ids = {row.id for row in restored}
    relatives = _Relatives(transaction, space_id, restored if forgettings else ())
    for (at, cause, id_), statements in sorted(forgettings.items()):
        echoes = Echoes(transaction, space_id)  # It keeps what it reads, and the last round has changed rows.
        originals = relatives.among(_originals(transaction, statements))
        if id_ == space_id:
            repeating = echoes.of(originals)
        elif (at, cause) == undone:  # A reader cannot undo the team's forgetting by naming their own reply.
            repeating = list(restored)
        else:
            repeating = echoes.replies_repeating(originals)
        mark_forgotten(transaction, space_id, [row for row in repeating if row.id in restored_ids], cause, at)

    for copy in restored:
        original = _original_of(transaction, copy)
        if original and original.state == "forgotten" and original.ended_at:
            mark_forgotten(transaction, space_id, [copy], str(original.end_cause), original.ended_at)


def _originals(reader: Reader, statements: Sequence[Row]) -> list[Row]:
    """The hidden revisions of what one forgetting was about.

    A message that was hidden as the source of a fact is left out, because nobody asked to forget the rest of it.
    """
    source_ids = {id_ for row in statements if row.form != MESSAGE for id_ in row.source_ids}
    revisions = reader.revisions(statements[0].space_id, {row.id for row in statements} - source_ids)
    return [row for row in revisions if row.state == "forgotten"]


def _original_of(reader: Reader, copy: Row) -> Row | None:
    """The newest revision of the memory that a row is a shared copy of."""
    if not (copy.origin and copy.author):
        return None
    path = Scope(copy.scope.tenant_id, user_id=copy.author).space
    space, id_ = reader.space(path), copy.origin.removeprefix(f"{path}.")
    return reader.latest(space.id, [id_]).get(id_) if space else None


class _Relatives:
    """Picks the memories that restored rows could be echoes of, so that thousands of others need no search."""

    def __init__(self, reader: Reader, space_id: int, restored: Sequence[Row]) -> None:
        thread_ids = {row.thread_id for row in restored if row.thread_id}
        nearby = [*restored, *(row for id_ in thread_ids for row in thread_rows(reader, space_id, id_))]
        self._ids = {id_ for row in nearby for id_ in (row.id, *row.source_ids)}
        self._keywords = {word for row in restored for word in keywords(row.text)}

    def among(self, rows: Sequence[Row]) -> list[Row]:
        """The rows that share a thread, a link or a word with a restored row."""
        return [
            row
            for row in rows
            if not (self._ids.isdisjoint((row.id, *row.source_ids)) and self._keywords.isdisjoint(keywords(row.text)))
        ]
