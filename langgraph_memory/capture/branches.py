"""Keeps memory on the branch of a thread that goes on, after a regenerate, a fork or an edit.

A message on a branch that was left is superseded, and loses its position (`seq`) in the thread. What rests only on it
ends too, and all of that is undone if the thread returns to that branch.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import takewhile

import orjson
from langchain_core.messages import BaseMessage

from langgraph_memory.capture.backlog import counterparts, stored_messages
from langgraph_memory.models.messages import role_of, spoken_text
from langgraph_memory.prompt.thread import ThreadView
from langgraph_memory.records import FACTS, LEFT_BRANCH, MESSAGE
from langgraph_memory.storage.ledger import Transaction
from langgraph_memory.storage.links import outdated_at, source_links
from langgraph_memory.storage.rows import QUEUED, Row
from langgraph_memory.storage.threads import Threads
from langgraph_memory.support.limits import MAX_TEXT
from langgraph_memory.writing.writer import Writer, revised

IsOnBranch = Callable[[str], bool | None]
"""Tells whether the step that began at a checkpoint led to the run at hand, or `None` if that is not known."""

_REJECTED_AT = "rejected_at"
"""In a reply's metadata: the checkpoints at which it had been removed from the state in order to ask again."""
_MASK_LABEL = re.compile(r"\[[a-z ]+\]")
_MAX_MESSAGES_READ_AGAIN = 20
"""When a summary is rolled back, the still-current messages that its dropped revisions covered are extracted again,
unless there are more than this many.
"""


class Branches:
    """Compares a transcript with the stored thread, and brings memory into line with it.

    `pending` is the status that has the extractor read a message.
    """

    def __init__(self, threads: Threads, writer: Writer, mask: Callable[[str], str], pending: int) -> None:
        self._threads = threads
        self._writer = writer
        self._mask = mask
        self._pending = pending

    def follow(self, view: ThreadView, is_on_branch: IsOnBranch | None, *, sees_whole_thread: bool) -> bool:
        """Return whether anything changed. `is_on_branch` is `None` for a run without a checkpointer."""
        stored = stored_messages(view)
        placed, left_before = [row for row in stored if row.seq], [row for row in stored if _is_left(row)]
        matches = counterparts(view, view.messages, placed, self._mask, by_text=is_on_branch is None)
        left = _left_behind(view, placed, matches, is_on_branch, sees_whole_thread=sees_whole_thread)
        since = _checkpoint_of(matches[max(matches)]) if matches else ""
        returned = _returned(view, stored, is_on_branch, since)
        edits = self._edits(view, [*(row for row in stored if row.state == "current"), *returned])
        if not (left or returned or edits):
            return False
        # These replies were removed in order to ask again, but their checkpoints may still be ancestors of this run.
        # They are marked with `_REJECTED_AT` below, or later runs would take them for merely trimmed.
        rejected = [row for row in left if is_on_branch and _is_in_past(row, is_on_branch) is not False]
        gone_ids = {row.id for row in (*left_before, *left)} - {row.id for row in returned}
        with self._threads.write_unless_erased(view.scope, view.thread) as transaction:
            space_id = transaction.open(view.scope.space).id
            _leave(transaction, space_id, left)
            for row in rejected:
                metadata = orjson.loads(row.metadata)
                metadata.setdefault(_REJECTED_AT, []).append(view.mode.checkpoint_id)
                transaction.amend(space_id, [row.pk], metadata=orjson.dumps(metadata).decode())
            self._withdraw(transaction, space_id, [*left, *edits], gone_ids)
            self._return_to(transaction, space_id, returned, {row.id for row in edits})
            self._save_edits(transaction, space_id, edits)
            if self._pending == QUEUED:
                transaction.enqueue("extract", space_id)
        if view.thread:  # The summary that a compaction put into the prompt may tell of the other branch.
            self._threads.amend(view.thread, lambda state: state._replace(summary=None))
        return True

    def edited_messages(self, view: ThreadView) -> list[BaseMessage]:
        ids = {row.id for row in self._edits(view, stored_messages(view))}
        return [message for message in view.messages if view.record_id(message) in ids]

    def _edits(self, view: ThreadView, rows: Sequence[Row]) -> list[Row]:
        """The next revision of each stored message whose words have changed in the transcript."""
        by_id = {row.id: row for row in rows if row.cause == "said" and row.text}
        edits = []
        for message in view.messages:
            row = by_id.get(view.record_id(message))
            if row is None or role_of(message) == "tool" or not view.is_speech(message) or view.is_private(message):
                continue
            text = spoken_text(message)[:MAX_TEXT]
            masked = text if text == row.text else self._mask(text)[:MAX_TEXT]
            if masked != row.text and text.strip() and not _was_masked_otherwise(row.text, masked):
                edits.append(revised(row, masked, cause=row.cause, at=row.valid_from, sources=row.sources))
        return edits

    def _withdraw(
        self, transaction: Transaction, space_id: int, messages: Sequence[Row], gone_ids: Collection[str]
    ) -> None:
        """Undo what was learned from these messages. `gone_ids` are all messages on branches that were left."""
        ids = {row.id for row in messages}
        _undo_endings(transaction, space_id, {row.valid_from for row in messages if row.role == "user"})

        def rests_on_them(row: Row) -> bool:
            if row.form == "summary":
                return not ids.isdisjoint(row.source_ids)
            sources = row.source_ids[:1] if row.form == "handoff" else row.source_ids
            return bool(sources) and all(id_ in ids or id_ in gone_ids for id_ in sources)

        for row in _drawn_from(transaction, space_id, ids):
            if row.state != "current":
                continue
            revisions = transaction.revisions(space_id, [row.id])
            if row.form == "summary":  # Each revision builds on the one before.
                kept = list(takewhile(lambda each: not rests_on_them(each), revisions))
                self._read_again(transaction, space_id, revisions[len(kept) :])
            else:
                kept = revisions[: len(revisions) - len(list(takewhile(rests_on_them, reversed(revisions))))]
            if len(kept) < len(revisions):
                self._set_back(transaction, row, kept[-1] if kept else None)

    def _set_back(self, transaction: Transaction, row: Row, earlier: Row | None) -> None:
        """Make an earlier revision of a memory hold again, or end the memory if there is none that may."""
        if earlier is None or earlier.state == "forgotten" or earlier.ended_at is not None:
            _end(transaction, row.space_id, [row])
        else:
            again = revised(earlier, earlier.text, cause=LEFT_BRANCH, at=row.valid_from, sources=earlier.sources)
            self._writer.save_rows(transaction, [again._replace(state="current")])

    def _read_again(self, transaction: Transaction, space_id: int, summaries: Sequence[Row]) -> None:
        sources = transaction.latest(space_id, {id_ for summary in summaries for id_ in summary.source_ids})
        surviving = [row.pk for row in sources.values() if row.state == "current"]
        if len(surviving) <= _MAX_MESSAGES_READ_AGAIN:
            transaction.amend(space_id, surviving, pending=self._pending)

    def _return_to(
        self, transaction: Transaction, space_id: int, returned: Sequence[Row], edited_ids: set[str]
    ) -> None:
        latest = transaction.latest(space_id, [row.id for row in returned])
        returned = [row for row in returned if row.id in latest and latest[row.id].state == "superseded"]
        for row in returned:
            seq = transaction.last_seq(space_id, row.thread_id) + 1
            transaction.amend(space_id, [row.pk], seq=seq, pending=None if row.role == "tool" else self._pending)
        drawn = _drawn_from(transaction, space_id, {row.id for row in returned} - edited_ids)
        ended = [row for row in drawn if row.state == "superseded" and row.end_cause == LEFT_BRANCH]
        _reopen(transaction, space_id, [*returned, *(row for row in ended if row.form != "summary")])

    def _save_edits(self, transaction: Transaction, space_id: int, edits: Sequence[Row]) -> None:
        latest = transaction.latest(space_id, [row.id for row in edits])
        rows = [
            row._replace(state="current", ended_at=None, end_cause=None, seq=now.seq, pending=self._pending)
            for row in edits
            if (now := latest.get(row.id)) and now.state == "current"
        ]
        self._writer.save_rows(transaction, rows)


def _was_masked_otherwise(stored: str, text: str) -> bool:
    """Whether a stored text is this one with more of it masked, as under another setting or an earlier release."""
    first, *pieces = _MASK_LABEL.split(stored)
    if len(pieces) <= len(_MASK_LABEL.findall(text)) or not (text.startswith(first) and text.endswith(pieces[-1])):
        return False
    position = len(first)
    for piece in pieces:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return True


def _is_left(row: Row) -> bool:
    return not row.seq and row.state != "current"


def _checkpoint_of(row: Row) -> str:
    """The checkpoint from which the step that stored a message began, or "" if it came from no checkpointed run."""
    return str(orjson.loads(row.metadata).get("checkpoint", ""))


def _is_in_past(row: Row, is_on_branch: IsOnBranch) -> bool | None:
    """Whether a message was stored on the way to this run and not rejected on it, or `None` if that is not known."""
    if any(map(is_on_branch, orjson.loads(row.metadata).get(_REJECTED_AT, ()))):
        return False
    return is_on_branch(_checkpoint_of(row)) if _checkpoint_of(row) else None


def _left_behind(
    view: ThreadView,
    placed: Sequence[Row],
    matches: Mapping[int, Row],
    is_on_branch: IsOnBranch | None,
    *,
    sees_whole_thread: bool,
) -> list[Row]:
    """The last stored messages that the transcript lacks, unless they have only been trimmed from it."""
    last_index = max(matches, default=-1)
    last = matches.get(last_index)
    missing = [row for row in placed if last is None or (row.seq or 0) > (last.seq or 0)]
    ends_at_question = last_index == view.question_index == len(view.messages) - 1
    if ends_at_question and sees_whole_thread and all(row.role != "user" for row in missing):
        return missing  # The replies were removed in order to ask again.
    if is_on_branch:
        from_runs = filter(_checkpoint_of, reversed(missing))
        return list(takewhile(lambda row: _is_in_past(row, is_on_branch) is False, from_runs))
    # With no checkpointer, the client sends the history, and may open every conversation with the same examples. So a
    # match shows that it went back only if the last matched message is a reply from this graph, or the question.
    is_own_reply = last is not None and "latency_ms" in orjson.loads(last.metadata)
    went_back = sees_whole_thread and view.scope.thread_id and (is_own_reply or ends_at_question)
    return missing if went_back else []


def _returned(view: ThreadView, stored: Sequence[Row], is_on_branch: IsOnBranch | None, since: str) -> list[Row]:
    """The messages that had been left behind and are part of the thread again, without those that are forgotten.

    They are in the transcript, or are turns that have been trimmed from it and were stored after checkpoint `since`.
    """
    left = [row for row in stored if _is_left(row) and row.state == "superseded"]
    ids = set(map(view.record_id, view.messages)) if left else set()
    present = [row for row in left if row.id in ids]
    if present:
        allowed_ids = {view.record_id(message) for step in view.steps(view.messages) for message in step.messages}
        present = [row for row in present if row.id in allowed_ids]
    absent = [row for row in left if row.id not in ids and _checkpoint_of(row) > since]
    if is_on_branch and (present or any(row.role == "user" for row in absent)):
        # A subgraph that was replayed has stored two replies from one checkpoint, and only one of them holds.
        answered = {_checkpoint_of(row) for row in stored if row.role == "assistant" and (row.seq or row.id in ids)}
        absent = [row for row in absent if row.role == "user" or _checkpoint_of(row) not in answered]
        present += [row for row in absent if _is_in_past(row, is_on_branch)]
    return sorted(present, key=lambda row: (row.created_at, row.pk))


def _leave(transaction: Transaction, space_id: int, left: Sequence[Row]) -> None:
    revisions = transaction.revisions(space_id, [row.id for row in left])
    transaction.amend(space_id, [row.pk for row in revisions], seq=None)
    transaction.amend(space_id, [row.pk for row in left], valid_to=transaction.now)
    _end(transaction, space_id, [row for row in revisions if row.state == "current"])


def _drawn_from(transaction: Transaction, space_id: int, message_ids: Collection[str]) -> list[Row]:
    links = source_links(transaction, space_id) if message_ids else {}
    linked = transaction.latest(space_id, {id_ for source in message_ids for id_ in links.get(source, ())})
    return [row for row in linked.values() if row.form != MESSAGE]


def _undo_endings(transaction: Transaction, space_id: int, times: Collection[int]) -> None:
    """Reopen the memories that the messages sent at these `times` ended or made outdated.

    Such a memory's `valid_to` equals the time of the message, which is how it is found.
    """
    rows = outdated_at(transaction, space_id, times)
    newest_pks = {row.pk for row in transaction.latest(space_id, {row.id for row in rows}).values()}
    ended_facts = [row for row in rows if row.form in FACTS and row.state == "superseded" and row.pk in newest_pks]
    outdated = [row for row in rows if row.state == "current"]
    _reopen(transaction, space_id, [*outdated, *(row for row in ended_facts if row.end_cause == "extraction")])


def _end(transaction: Transaction, space_id: int, rows: Sequence[Row]) -> None:
    ended = {"valid_to": transaction.now, "ended_at": transaction.now, "end_cause": LEFT_BRANCH}
    transaction.amend(space_id, [row.pk for row in rows], state="superseded", pending=None, **ended)


def _reopen(transaction: Transaction, space_id: int, rows: Sequence[Row]) -> None:
    transaction.amend(space_id, [row.pk for row in rows], state="current", valid_to=None, ended_at=None, end_cause=None)
