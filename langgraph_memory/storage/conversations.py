"""The ledger queries that read a user's threads back: their messages, and what was recalled for each turn."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import orjson
from sqlalchemy import func, select

from langgraph_memory.records import MESSAGE
from langgraph_memory.scopes import Scope
from langgraph_memory.storage.ledger import Condition, Reader, Transaction, batches, is_live, under
from langgraph_memory.storage.rows import Row, Space
from langgraph_memory.storage.schema import recalls, records
from langgraph_memory.support import clock

_LONGEST_TURN = 200
"""At most this many messages are read as the replies of one turn."""
_INSERT_RECALL = recalls.insert()


class RecallEntry(NamedTuple):
    """One memory that was recalled for a message. It points at the memory, and holds none of its text."""

    space: str
    """The path of a shared space, or "" for the user's own."""
    id: str
    revision: int
    score: float | None
    reasons: dict[str, float]


class ThreadTotals(NamedTuple):
    """How many live messages a thread has, and when the last was said."""

    first_message: Row
    messages: int
    last_at: int


def _messages_in(space: Space, scope: Scope) -> list[Condition]:
    """The conditions for the live messages of a scope, with those of its agents."""
    # Adding '' to the namespace stops SQLite from choosing its index; the thread index is faster here.
    is_within = records.c.subscope.in_(scope.visible_subscopes) | under(records.c.namespace + "", scope.path)
    is_message = (records.c.thread_id.is_not(None), records.c.form + "" == MESSAGE)
    return [records.c.space_id == space.id, *is_message, is_within, is_live(clock.now())]


def thread_totals(reader: Reader, scope: Scope, *, id_part: str, limit: int | None) -> list[ThreadTotals]:
    """The threads of a scope whose id holds `id_part`, last used first."""
    space = reader.space(scope.space)
    if space is None:
        return []
    last_at, first_pk = func.max(records.c.created_at), func.min(records.c.pk)
    has_id_part = records.c.thread_id.icontains(id_part, autoescape=True)
    totals = select(first_pk, func.count(), last_at).where(*_messages_in(space, scope), has_id_part)
    found = reader.fetch(totals.group_by(records.c.thread_id).order_by(last_at.desc(), first_pk.desc()).limit(limit))
    first = {row.pk: row for some in batches(pk for pk, *_ in found) for row in reader.rows(records.c.pk.in_(some))}
    return [ThreadTotals(first[pk], count, at) for pk, count, at in found if pk in first]


def messages_of(reader: Reader, scope: Scope, thread_id: str, limit: int | None) -> list[Row]:
    """A thread's live messages, in order."""
    space = reader.space(scope.space)
    if space is None:
        return []
    in_thread = records.c.thread_id == thread_id
    return reader.rows(*_messages_in(space, scope), in_thread, order=(records.c.seq, records.c.pk), limit=limit)


def replies_to(reader: Reader, message: Row) -> list[Row]:
    """The messages that follow one in its thread, up to the user's next."""
    if message.seq is None:
        return []
    later = (records.c.space_id == message.space_id, records.c.thread_id == message.thread_id)
    following = reader.rows(*later, records.c.seq > message.seq, order=(records.c.seq,), limit=_LONGEST_TURN)
    return list(takewhile(lambda row: row.role != "user", following))


def save_recall(transaction: Transaction, message: Row, entries: Sequence[RecallEntry]) -> None:
    as_json = orjson.dumps([tuple(entry) for entry in entries]).decode()
    transaction.connection.execute(_INSERT_RECALL, {"record_pk": message.pk, "entries": as_json})


def read_recall(reader: Reader, message: Row) -> list[RecallEntry] | None:
    """What was last recalled for any revision of a message, or `None` if nothing was recorded."""
    revisions = select(records.c.pk).where(records.c.space_id == message.space_id, records.c.id == message.id)
    newest = select(recalls.c.entries).where(recalls.c.record_pk.in_(revisions)).order_by(recalls.c.id.desc())
    found = reader.fetch(newest.limit(1))
    return [RecallEntry(*entry) for entry in orjson.loads(found[0][0])] if found else None
