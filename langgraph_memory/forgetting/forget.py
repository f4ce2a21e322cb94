"""Forgetting: decides what is hidden with a memory, and hides it. The rows stay, so that `restore` can undo it.

All rows that one forgetting hides get the same `ended_at`, and that is how they are found again.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from langgraph_memory.forgetting.echoes import Echoes, is_by_model, nothing_stays
from langgraph_memory.forgetting.evidence import Content
from langgraph_memory.language.statements import words_in
from langgraph_memory.records import FACTS, MESSAGE
from langgraph_memory.storage.answers import delete_answers
from langgraph_memory.storage.extraction import values_learned_later
from langgraph_memory.storage.ledger import Reader, Transaction
from langgraph_memory.storage.links import copies_of, forgotten_rows, last_ended_at, readers_of
from langgraph_memory.storage.rows import Row, Space

ERASED = "erase"
"""The `end_cause` of a reply that repeated something which has been erased. It cannot be restored."""
ASKED_IN_CHAT = "asked in chat"
"""The `end_cause` of what a request in chat hid."""


class ForgettingPlan(NamedTuple):
    """What one forgetting hides."""

    targets: list[Row]
    """The memories that were asked for."""
    rows: list[Row]
    """The newest revision of all that is hidden, in whichever space, beginning with the targets."""
    past_revisions: Sequence[Row] = ()
    """Revisions that are hidden by themselves, while the newer ones of their memories stay."""


def origin_of(row: Row) -> str:
    """What a shared copy of this memory has as its `origin`."""
    return f"{row.scope.space}.{row.id}"


def is_statement(row: Row) -> bool:
    """Whether a row holds something that was told or learned, and not what a model made of it."""
    return row.role == "user" or row.form in (*FACTS, "lesson")


def group_by_space(rows: Iterable[Row]) -> dict[int, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.space_id].append(row)
    return groups


def plan_forgetting(
    reader: Reader,
    space_id: int,
    ids: Sequence[str],
    *,
    also: Sequence[Row] = (),
    other_notes: bool = False,
    spare: Collection[str] = (),
    stays: Callable[[Row], bool] = nothing_stays,
    past_revisions: Sequence[Row] = (),
) -> ForgettingPlan:
    """Work out what goes with some memories of one space. This only reads.

    `also` are echoes that are already known. `past_revisions` are forgotten without the rest of their memories. For
    the other options, see `Echoes.of`.
    """
    revisions = [row for row in reader.revisions(space_id, ids) if row.state != "forgotten"]
    if not (revisions or past_revisions):
        return ForgettingPlan([], [])
    targets = list({row.id: row for row in revisions}.values())
    finder = Echoes(reader, space_id)
    earlier = values_learned_later(reader, space_id, {row.id for row in targets if row.form in FACTS})
    echoes = earlier + finder.of([*revisions, *earlier], other_notes=other_notes, spare=spare, stays=stays)
    newest = reader.latest(space_id, {row.id for row in past_revisions})
    for past in past_revisions:
        echoes += finder.of([past], still_true=newest[past.id].text, other_notes=other_notes, spare=spare, stays=stays)
    echoes = [row for row in echoes if row.id not in newest]

    # A shared copy has its own revisions, and may still be at the text that its original has left behind.
    past_texts = {(origin_of(row), row.text) for row in past_revisions}
    copies = copies_of(reader, {origin for origin, _text in past_texts})
    copies = [copy for copy in copies if (copy.origin, copy.text) in past_texts]
    current_copies = [copy for copy in copies if copy.state == "current"]
    past_copies = [copy for copy in copies if copy.state == "superseded"]
    replies = [reply for copy in past_copies for reply in replies_to_readers(reader, copy.space_id, [copy])]
    plan = _with_other_spaces(reader, targets, [*targets, *echoes, *also, *current_copies, *replies])
    return plan._replace(past_revisions=[*past_revisions, *past_copies])


def plan_forgetting_all(
    reader: Reader, space_id: int, targets: Sequence[Row], *, stays: Callable[[Row], bool]
) -> ForgettingPlan:
    """Like `plan_forgetting`, for all that a scope holds. Only what lies outside that scope is searched for echoes."""
    replies = [row for row in Echoes(reader, space_id).replies_repeating(targets) if not stays(row)]
    return _with_other_spaces(reader, targets, [*targets, *replies])


def _with_other_spaces(reader: Reader, targets: Sequence[Row], rows: Sequence[Row]) -> ForgettingPlan:
    """Add the shared copies of the rows, and the replies that repeated a shared memory to other users."""
    copies = [copy for copy in copies_of(reader, {origin_of(row) for row in rows}) if copy.state == "current"]
    replies = []
    for space_id, shared in group_by_space([*rows, *copies]).items():
        if not shared[0].scope.user_id:
            replies += replies_to_readers(reader, space_id, reader.revisions(space_id, {row.id for row in shared}))
    hidden = {(row.space_id, row.id): row for row in (*rows, *copies, *replies) if row.state != "forgotten"}
    return ForgettingPlan(list(targets), list(hidden.values()))


def replies_to_readers(reader: Reader, shared_space_id: int, rows: Sequence[Row]) -> list[Row]:
    """What a model wrote, in any user's space, that repeats these rows of a team's or tenant's space."""
    reader_ids = readers_of(reader, shared_space_id)
    return [reply for space_id in reader_ids for reply in Echoes(reader, space_id).replies_repeating(rows)]


def hide(transaction: Transaction, plan: ForgettingPlan, cause: str, *, at: int | None = None) -> list[Row]:
    """Carry out a plan, and return the rows that it hid. With `at`, they join the forgetting of that time."""
    by_space = group_by_space([*plan.rows, *plan.past_revisions])
    past_pks = {row.pk for row in plan.past_revisions}
    if at is None:  # No two forgettings may share a time, even if the clock stands still.
        at = max(transaction.now, *(last_ended_at(transaction, space_id) + 1 for space_id in by_space), 0)
    hidden = []
    for space_id, rows in by_space.items():
        space = transaction.reopen(space_id)
        if space is None:
            continue
        past = [row for row in rows if row.pk in past_pks]
        newly_hidden = _mark_revisions(transaction, space_id, past, cause, at)
        newly_hidden += mark_forgotten(transaction, space_id, [r for r in rows if r.pk not in past_pks], cause, at)
        if newly_hidden:
            target_ids = [row.id for row in plan.targets if row.space_id == space_id]
            transaction.log("forget", space.path, target_ids or [row.id for row in newly_hidden], len(newly_hidden))
            hidden += newly_hidden
    return hidden


def mark_forgotten(transaction: Transaction, space_id: int, rows: Sequence[Row], cause: str, at: int) -> list[Row]:
    """Hide every revision of these memories of an opened space, and return those that were not hidden yet."""
    revisions = transaction.revisions(space_id, [row.id for row in rows])
    visible = [row for row in revisions if row.state != "forgotten"]
    newest = {row.id: row for row in visible}
    if newest:
        transaction.amend(space_id, [row.pk for row in visible], state="forgotten")
        _mark_revisions(transaction, space_id, list(newest.values()), cause, at)
    return [newest[row.id] for row in rows if row.id in newest]


def _mark_revisions(transaction: Transaction, space_id: int, rows: list[Row], cause: str, at: int) -> list[Row]:
    """Hide just these revisions, with the time and the cause by which `restore` finds them, and return them."""
    if rows:
        transaction.amend(space_id, [row.pk for row in rows], state="forgotten", ended_at=at, end_cause=cause)
        delete_answers(transaction, space_id)
        transaction.retract(space_id)
    return rows


def withdraw_copy(transaction: Transaction, copy: Row, cause: str) -> None:
    """Hide a shared copy. If it is hidden already, it gets this cause, and no longer returns with its original."""
    if copy.state == "current":
        forget(transaction, copy.space_id, [copy.id], cause)
    elif copy.state == "forgotten" and copy.end_cause not in (None, ERASED) and transaction.reopen(copy.space_id):
        transaction.amend(copy.space_id, [copy.pk], end_cause=cause)


def forget(transaction: Transaction, space_id: int, ids: Sequence[str], cause: str) -> list[Row]:
    """Forget memories that are addressed by key, as in a store or an import. Other notes with the same text stay."""
    if not ids or not transaction.reopen(space_id):
        return []
    return hide(transaction, plan_forgetting(transaction, space_id, ids), cause)


def forget_late_echoes(transaction: Transaction, spaces: Sequence[Space], turn: Sequence[Row], began: int) -> None:
    """Hide those of a turn's new rows that repeat something which was forgotten while the turn ran.

    They join that forgetting, and are restored with it. `spaces` are those in the user's reach, their own first.
    """
    for space in spaces:
        forgettings = defaultdict(list)
        for row in forgotten_rows(transaction, space.id, since=began) if space.retracted else ():
            forgettings[row.ended_at or 0, str(row.end_cause)].append(row)
        for (at, cause), rows in sorted(forgettings.items()):
            # What someone takes out of a shared space does not touch the user's own words.
            echoes = _echoes_in_turn(turn, rows, spare_user=space is not spaces[0])
            hide(transaction, ForgettingPlan([], echoes), cause, at=at)


def _echoes_in_turn(turn: Sequence[Row], forgotten: Sequence[Row], *, spare_user: bool) -> list[Row]:
    contents = [Content(row.text) for row in forgotten if is_statement(row)]
    forgotten_ids = {row.id for row in forgotten}
    echoes = []
    question, question_is_hidden = "", False
    for row in turn:
        if row.role == "user":
            reveals = not spare_user and any(content.is_revealed_by(row.text) for content in contents)
            question, question_is_hidden = row.text, reveals or row.id in forgotten_ids
            is_echo = reveals
        elif question_is_hidden and row.form == MESSAGE:
            is_echo = True
        else:
            other_sources = [] if question_is_hidden else [words_in(question)]
            was_shown = not forgotten_ids.isdisjoint(row.source_ids)
            is_echo = is_by_model(row) and any(
                content.evidence_in(row.text, other_sources) or (was_shown and content.is_asked_for_by(question))
                for content in contents
            )
        if is_echo and row.state == "current":
            echoes.append(row)
    return echoes
