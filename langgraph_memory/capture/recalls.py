"""The record of what was recalled for each of a user's messages, and why. It is stored with the message."""

from collections.abc import Sequence
from datetime import tzinfo

from langgraph_memory.language.traits import CORE
from langgraph_memory.prompt.recall import is_ranked
from langgraph_memory.prompt.references import EXTERNAL
from langgraph_memory.records import Recall, RecalledMemory
from langgraph_memory.scopes import Reach
from langgraph_memory.search.ranking import Hit
from langgraph_memory.search.reasons import reasons_of
from langgraph_memory.storage.conversations import RecallEntry, read_recall, replies_to
from langgraph_memory.storage.ledger import Reader
from langgraph_memory.storage.rows import Row
from langgraph_memory.support import clock
from langgraph_memory.writing.editor import may_look_back_at, may_read


def entries_of(reach: Reach, hits: Sequence[Hit], *, opens_thread: bool) -> list[RecallEntry]:
    """What is recorded of a turn's hits."""
    entries = []
    for hit in hits:
        row, why = hit.row, hit.why or {}
        if row.space_id == EXTERNAL:  # The ledger does not hold another service's results. The reply names them.
            continue
        space = "" if row.scope.space == reach.scope.space else row.scope.space
        score = round(float(hit.score), 2) if is_ranked(hit) else None
        is_pinned = opens_thread and row.traits & CORE and not space
        reasons = ({"profile": 1.0} if is_pinned else {}) | reasons_of(why)
        entries.append(RecallEntry(space, row.id, row.revision, score, reasons))
    return entries


def recall_of(reader: Reader, reach: Reach, message: Row, zone: tzinfo) -> Recall:
    """What the model was shown for a message, as far as the caller may still read it."""
    space_ids = {space.path: space.id for space in reader.spaces(reach.spaces)} | {"": message.space_id}
    entries = read_recall(reader, message)
    memories = []
    for entry in entries or ():
        wanted = (entry.id, entry.revision)
        space_id = space_ids.get(entry.space)
        row = reader.numbered_revisions(space_id, [wanted]).get(wanted) if space_id else None
        if row and _is_readable(reach, row):
            memories.append(RecalledMemory(row.record(zone, entry.score), entry.reasons, row.state == "forgotten"))

    # A reply links to all that its model saw. That includes what tools fetched, and turns that have no record.
    recorded_ids = {entry.id for entry in entries or ()}
    replies = replies_to(reader, message)
    others = {id_: reply for reply in replies for id_ in reply.source_ids if id_ not in recorded_ids}
    for id_, reply in others.items():
        revisions = next(filter(None, (reader.revisions(space_id, [id_]) for space_id in space_ids.values())), [])
        row = _revision_at(revisions, reply.created_at)
        if row and _is_readable(reach, row):
            memories.append(RecalledMemory(row.record(zone), {}, row.state == "forgotten"))

    unreadable = len(recorded_ids) + len(others) - len({memory.record.id for memory in memories})
    return Recall(memories, unreadable, is_recorded=entries is not None)


def _is_readable(reach: Reach, row: Row) -> bool:
    return bool(row.text) and may_read(reach, row) and may_look_back_at(reach, row, clock.now())


def _revision_at(revisions: Sequence[Row], at: int) -> Row | None:
    """The revision that had been written last at a time."""
    return next((row for row in reversed(revisions) if row.updated_at <= at), revisions[0] if revisions else None)
