"""A dry run of consolidation: what is copied to a scratch store for it, and what the extractor then changed there."""

from collections.abc import Iterator, Sequence

from langgraph_memory.errors import MissingUserError, NotFoundError
from langgraph_memory.extraction.batch import EARLIER_MESSAGES_WITHOUT_SUMMARY, MAX_FACT_LENGTH
from langgraph_memory.extraction.field_notes import field_of
from langgraph_memory.extraction.job import queue_backlog
from langgraph_memory.extraction.pieces import metadata_with_place
from langgraph_memory.records import MESSAGE, Change, Preview, Usage
from langgraph_memory.scopes import Scope
from langgraph_memory.storage.extraction import count_waiting, drawn_rows, waiting_messages
from langgraph_memory.storage.ledger import Ledger, Reader
from langgraph_memory.storage.links import messages_preceding, thread_rows
from langgraph_memory.storage.rows import WAITING, Row
from langgraph_memory.storage.usage import read_usage
from langgraph_memory.storage.worker import Worker
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import clock
from langgraph_memory.writing.writer import Writer


def known_facts(reader: Reader, scope: Scope) -> list[Row]:
    """The facts that a new conversation of this user would be compared with."""
    space = reader.space(scope.space)
    return [row for row in _drawn(reader, space.id) if row.form != "summary"] if space else []


def stored_input(reader: Reader, scope: Scope | None, thread_id: str | None) -> list[list[Row]]:
    """The rows to copy, space by space, for a dry run of one stored thread or else of the waiting messages."""
    if thread_id is None:
        return list(_backlog(reader, scope))
    if scope is None:
        raise MissingUserError("Say whose thread it is, as in memory.for_user('u1').scope.")
    return [_thread_as_unread(reader, scope, thread_id)]


def _thread_as_unread(reader: Reader, scope: Scope, thread_id: str) -> list[Row]:
    """A stored thread as if it had never been consolidated, with the facts that were learned elsewhere."""
    space, now = reader.space(scope.space), clock.now()
    rows = thread_rows(reader, space.id, thread_id) if space else []
    messages = [
        row._replace(pending=WAITING, metadata=metadata_with_place(row, None))
        for row in sorted(rows, key=lambda row: row.seq or 0)
        if row.form == MESSAGE and row.live(now) and row.role != "tool"
    ]
    if not messages:
        raise NotFoundError(f"This user has no stored messages in thread {thread_id!r}.")
    ids = {row.id for row in messages}
    facts = [row for row in known_facts(reader, scope) if not (row.source_ids and ids.issuperset(row.source_ids))]
    return [*facts, *messages]


def _backlog(reader: Reader, scope: Scope | None) -> Iterator[list[Row]]:
    """For each space, the messages that wait for `consolidate()`, and all that the extractor is shown with them."""
    for space_id in count_waiting(reader, scope):
        waiting = waiting_messages(reader, space_id)
        firsts = {row.thread_id: row for row in reversed(waiting)}.values()
        earlier = [
            row for first in firsts for row in messages_preceding(reader, first, EARLIER_MESSAGES_WITHOUT_SUMMARY)
        ]
        read_earlier = [row for row in earlier if row.state == "current" and row.pending is None]
        yield [*_drawn(reader, space_id), *read_earlier, *waiting]


def _drawn(reader: Reader, space_id: int) -> list[Row]:
    """The live facts and summaries, without documents."""
    now = clock.now()
    live = [row for row in drawn_rows(reader, space_id) if row.live(now)]
    return [row for row in live if len(row.text) <= MAX_FACT_LENGTH or row.form == "summary" or field_of(row)]


def copy_rows(scratch: Ledger, writer: Writer, zones: UserZones, rows: Sequence[Row]) -> list[Row]:
    """Write rows of one space to the scratch store, and return them as they stand there."""
    if not rows:
        return []
    path = rows[0].scope.space
    drafts = writer.prepare(rows, zones.read_at(path), embed=False)
    with scratch.write() as transaction:
        return writer.insert(transaction, transaction.open(path).id, drafts)


def copy_zones(reader: Reader, scratch: Ledger, scopes: Sequence[Scope]) -> None:
    """Give these users their time zones in the scratch store, so that the extractor is told the same days."""
    with scratch.write() as transaction:
        for scope in scopes:
            if space := reader.space(scope.space):
                transaction.set_timezone(transaction.open(space.path).id, space.timezone)


def run(scratch: Ledger, worker: Worker, zones: UserZones, copied: Sequence[Row]) -> Preview:
    """Have the extractor read the messages that wait in the scratch store."""
    queue_backlog(scratch, None)
    unfinished = worker.drain(["extract"])
    usage = sum(read_usage(scratch), Usage())
    return Preview(list(_changes_in(scratch, zones, copied)), usage, [*scratch.jobs.failures(), *unfinished])


def _changes_in(scratch: Reader, zones: UserZones, copied: Sequence[Row]) -> Iterator[Change]:
    """What has happened to the facts and summaries of the scratch store. Of a summary, only the last text counts."""
    copied_pks = {row.pk for row in copied}
    for space in scratch.spaces_where():
        previous: dict[str, Row] = {}
        for row in drawn_rows(scratch, space.id):
            old = previous.get(row.id)
            previous[row.id] = row
            record = row.record(zones.of_space(space))
            is_passing_summary = row.form == "summary" and row.state != "current"
            if row.pk not in copied_pks and not is_passing_summary:
                replaces = old is not None and old.ended_at is None and row.form != "summary"
                yield Change("update" if replaces else "add", record, old.text if old and replaces else None)
            if row.ended_at is not None and row.form != "summary":
                yield Change("forget" if row.state == "forgotten" else "delete", record, None)
