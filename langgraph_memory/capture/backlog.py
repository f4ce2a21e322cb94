"""Finds the earlier messages to store, when a failure has left some out or a client sends its own history.

Such a client may give the same messages new ids with each turn. They are then known by their words and their order.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from difflib import SequenceMatcher

from langchain_core.messages import BaseMessage

from langgraph_memory.models.messages import asked_at, role_of, spoken_text
from langgraph_memory.prompt.thread import ThreadView
from langgraph_memory.records import MESSAGE
from langgraph_memory.storage.links import thread_rows
from langgraph_memory.storage.rows import Row
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_TEXT


def stored_messages(view: ThreadView) -> list[Row]:
    """The newest revision of each of the thread's stored messages, in any state, by position."""
    rows = thread_rows(view.ledger, view.space.id, view.thread_id) if view.space else []
    return sorted({row.id: row for row in rows if row.form == MESSAGE}.values(), key=lambda row: row.seq or 0)


def counterparts(
    view: ThreadView, messages: Sequence[BaseMessage], rows: Sequence[Row], mask: Callable[[str], str], *, by_text: bool
) -> dict[int, Row]:
    """For the index of each message that is among the rows, that row.

    Ids decide as far as they match. With `by_text`, what follows is aligned with the later rows by role and text.
    The question is left out of that, since a user may well say the same thing again.
    """
    by_id = {row.id: row for row in rows}
    found = {index: by_id[id_] for index, id_ in enumerate(map(view.record_id, messages)) if id_ in by_id}
    last_index = max(found, default=-1)
    last_seq = (found[last_index].seq or 0) if found else 0
    stop = next((index for index, message in enumerate(messages) if message is view.question), len(messages))
    # Both are read backwards, so that of two equally good alignments the later one is taken.
    indexes = range(stop - 1, last_index, -1)
    later_rows = [row for row in reversed(rows) if (row.seq or 0) > last_seq]
    if later_rows and by_text:
        said = [(role_of(messages[index]), mask(spoken_text(messages[index])[:MAX_TEXT])) for index in indexes]
        matcher = SequenceMatcher(None, said, [(row.role, row.text) for row in later_rows], autojunk=False)
        for said_at, row_at, size in matcher.get_matching_blocks():
            found.update(zip(indexes[said_at : said_at + size], later_rows[row_at : row_at + size], strict=True))
    return found


def missed_messages(
    view: ThreadView, first: int, start: int, stop: int, mask: Callable[[str], str], off_record: Iterable[BaseMessage]
) -> list[BaseMessage]:
    """The messages from `start` to `stop` that are not stored, forgotten or `off_record`, each with its question.

    None before `first` is looked at.
    """
    turn_start = start
    while turn_start > first and not view.is_from_user(view.messages[turn_start]):
        turn_start -= 1
    # Whether a reply repeats something forgotten depends on what its question was shown, so its whole turn is read.
    left_out = set(map(id, off_record))
    messages = [message for message in view.messages[turn_start:stop] if id(message) not in left_out]
    allowed_ids = {id(message) for step in view.steps(messages) for message in step.messages}
    earlier_ids = set(map(id, view.messages[turn_start:start]))
    stored = counterparts(view, messages, [row for row in stored_messages(view) if row.seq], mask, by_text=True)

    def is_wanted(index: int, message: BaseMessage) -> bool:
        if id(message) not in allowed_ids:
            return False
        return stored[index].id == view.record_id(message) if index in stored else id(message) not in earlier_ids

    return [message for index, message in enumerate(messages) if is_wanted(index, message)]


def first_unexpired(view: ThreadView, start: int, stop: int, kept_for: timedelta) -> int:
    """The index of the first message known to be within the retention period, or `stop` if there is none.

    Retention may have deleted older ones, which would otherwise look unstored and be stored again.
    """
    oldest_kept = clock.now() - clock.span(kept_for)
    return next((index for index in range(start, stop) if (asked_at(view.messages[index]) or 0) > oldest_kept), stop)
