"""A memory's history, which is read off its revisions."""

from collections.abc import Iterable, Iterator

from langgraph_memory.clock import to_datetime
from langgraph_memory.records import Event
from langgraph_memory.storage.rows import Row


def events(revisions: Iterable[Row]) -> Iterator[Event]:
    existed = False
    for row in revisions:
        validity = to_datetime(row.valid_from), None if row.valid_to is None else to_datetime(row.valid_to)
        yield Event(
            "update" if existed else "add", row.text, to_datetime(row.updated_at), row.cause, row.source_ids, *validity
        )
        existed = row.ended_at is None
        if row.ended_at is not None:
            ended = to_datetime(row.ended_at)
            yield Event(
                "forget" if row.state == "forgotten" else "delete", row.text, ended, str(row.end_cause), [], *validity
            )
