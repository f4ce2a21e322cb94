"""JSON and JSON Lines of any shape, read by column. A record of our own export is passed to `native`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langgraph_memory.errors import UsageError
from langgraph_memory.transfer.columns import ColumnMapper
from langgraph_memory.transfer.entries import Entry, Stream, convert
from langgraph_memory.transfer.formats import native
from langgraph_memory.transfer.json_stream import first_records, read_records
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.pages import is_record, is_record_list

_SAMPLE_RECORDS = 1000


def read(path: Path, options: Options) -> Stream[Entry]:
    mapper = ColumnMapper(options, path.stem)
    _check_columns(first_records(path, options, _SAMPLE_RECORDS), mapper, options)

    def to_entries(record: dict[str, Any]) -> Iterator[Entry]:
        if native.recognises(record):
            yield native.to_entry(record)
        else:
            yield from mapper.entries(record)

    return convert(read_records(path, options), to_entries)


def _check_columns(sample: list[dict[str, Any]], mapper: ColumnMapper, options: Options) -> None:
    """JSON has no header, so the keys of the first records serve as one."""
    if all(native.recognises(record) for record in sample):
        return
    names = dict.fromkeys(name for record in sample for name in record)
    lists = _lists_of_records(sample)
    has_own_text = mapper.has_column_for("text", [name for name in names if name not in lists])
    # A lone object may wrap its records under a key that we do not know, and have a description of its own.
    may_be_wrapper = not has_own_text or (len(sample) == 1 and not is_record(sample[0]))
    if may_be_wrapper and "text" not in options.columns:
        with_text = [name for name, keys in lists.items() if mapper.has_column_for("text", keys)]
        if with_text:
            choices = " or ".join(f"--table {name}" for name in with_text)
            raise UsageError(f"Name the list that holds the records, as {choices}.")
        if lists and not has_own_text:
            raise UsageError(
                f"It has no text column, and nor have the records in its lists: {', '.join(lists)}. "
                "Name the text with --column text=NAME and, if that is in a list, the list with --table NAME."
            )
    mapper.accept_header(names, sample)


def _lists_of_records(sample: list[dict[str, Any]]) -> dict[str, list[str]]:
    """The keys that hold a list of objects, each with the keys of the first such object."""
    return {name: list(value[0]) for record in sample for name, value in record.items() if is_record_list(value)}
