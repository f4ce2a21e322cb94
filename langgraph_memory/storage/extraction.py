"""The ledger queries of extraction: the messages that wait for it, and the facts that it compares them with."""

from collections.abc import Collection

from sqlalchemy import func, select

from langgraph_memory.language.traits import CORE
from langgraph_memory.records import EXTRACTION, FACTS
from langgraph_memory.scopes import Scope
from langgraph_memory.storage.ledger import Condition, Reader, is_live, under
from langgraph_memory.storage.rows import WAITING, Row
from langgraph_memory.storage.schema import records, spaces
from langgraph_memory.support import clock

PROFILE_FIELD = "profile_field"
"""The key in a note's metadata that names the field of the typed profile which it holds."""
PAST_VALUE_MARK = "~"
"""An earlier value of a fact that was learned after it has the id of the fact, then this mark, then a number."""


def _pending_as(status: int) -> list[Condition]:
    # The first condition follows from the second, but it is what lets SQLite use the partial index on `pending`.
    # A forgotten message keeps its status, so that it is still read if it is restored.
    return [records.c.pending.is_not(None), records.c.pending == status, records.c.state == "current"]


def count_waiting(reader: Reader, scope: Scope | None = None) -> dict[int, int]:
    """For each space id, how many messages were stored with no model and wait for `consolidate()`."""
    where = _pending_as(WAITING)
    if scope:
        where.append(under(records.c.namespace, scope.space))
    return dict(reader.fetch(select(records.c.space_id, func.count()).where(*where).group_by(records.c.space_id)))


def next_pending(reader: Reader, space_id: int, status: int, limit: int, pks: Collection[int] = ()) -> list[Row]:
    """The oldest message with this `pending` status, and the next such in its thread. With `pks`, only among those."""
    where = [records.c.space_id == space_id, *_pending_as(status)]
    if pks:
        where.append(records.c.pk.in_(pks))
    oldest = reader.rows(*where, limit=1)
    if not oldest or limit == 1:
        return oldest
    same_thread = (records.c.thread_id == oldest[0].thread_id, records.c.subscope == oldest[0].subscope)
    return reader.rows(*where, *same_thread, limit=limit)


def still_pending(reader: Reader, space_id: int, pks: Collection[int]) -> list[Row]:
    pending = (records.c.pending.is_not(None), records.c.state == "current")
    return reader.rows(records.c.space_id == space_id, records.c.pk.in_(pks), *pending)


def waiting_messages(reader: Reader, space_id: int) -> list[Row]:
    return reader.rows(records.c.space_id == space_id, *_pending_as(WAITING))


def drawn_rows(reader: Reader, space_id: int) -> list[Row]:
    """Every revision, in any state, of a space's facts and summaries, in the order of writing."""
    is_drawn = records.c.form.in_((*FACTS, "summary"))
    return reader.rows(records.c.space_id == space_id, records.c.kind.is_not(None), is_drawn)


def _facts_in(space_id: int, scope: Scope) -> list[Condition]:
    return [
        records.c.space_id == space_id,
        records.c.subscope.in_(scope.visible_subscopes),
        records.c.kind.is_not(None),
        records.c.form.in_(FACTS),
    ]


def live_facts(reader: Reader, space_id: int, scope: Scope, limit: int) -> list[Row]:
    return reader.rows(*_facts_in(space_id, scope), is_live(clock.now()), order=(), limit=limit)


def profile_notes(reader: Reader, scope: Scope) -> list[Row]:
    """The live notes of the typed profile that a scope can see, oldest first."""
    return reader.rows(
        records.c.space_id == select(spaces.c.id).where(spaces.c.path == scope.space).scalar_subquery(),
        records.c.form == "note",
        records.c.traits >= CORE,  # They are all core facts, which an index finds.
        records.c.subscope.in_(scope.visible_subscopes),
        records.c.metadata.contains(f'"{PROFILE_FIELD}"', autoescape=True),
        is_live(clock.now()),
        order=(records.c.valid_from, records.c.pk),
    )


def facts_with_text(reader: Reader, space_id: int, scope: Scope, texts: Collection[str]) -> list[Row]:
    """Every revision, in any state, of the facts that have one of these texts, ignoring letter case."""
    same_text = func.lower(records.c.text).in_([func.lower(text) for text in texts])
    return reader.rows(*_facts_in(space_id, scope), same_text, order=())


def values_learned_later(reader: Reader, space_id: int, fact_ids: Collection[str]) -> list[Row]:
    """The earlier values of these facts that were learned after them, and have not been forgotten."""
    if not fact_ids:
        return []
    is_past_value = (records.c.state == "superseded") & (records.c.cause == EXTRACTION)
    rows = reader.rows(records.c.space_id == space_id, is_past_value, records.c.id.contains(PAST_VALUE_MARK))
    return [row for row in rows if row.id.rpartition(PAST_VALUE_MARK)[0] in fact_ids]


def timeline_of(reader: Reader, fact: Row) -> list[Row]:
    """A fact's revisions, and the earlier values that were learned after it, in any state."""
    learned_later = records.c.id.startswith(fact.id + PAST_VALUE_MARK, autoescape=True)
    return reader.rows(records.c.space_id == fact.space_id, (records.c.id == fact.id) | learned_later)
