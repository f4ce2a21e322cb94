"""Detects the format of a source, and picks the function that reads it."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from langgraph_memory.errors import UsageError
from langgraph_memory.transfer import history
from langgraph_memory.transfer.archives import ChatExport, find_chat_export
from langgraph_memory.transfer.entries import Entry, Stream
from langgraph_memory.transfer.files import File, check_text_file
from langgraph_memory.transfer.formats import (
    base_store,
    chatgpt,
    checkpointer,
    claude,
    cosmos,
    csv_table,
    discovery_engine,
    json_table,
    letta,
    markdown,
    mcp_memory,
    mem0,
    memory_bank,
    openai_messages,
    sqlite_table,
)
from langgraph_memory.transfer.json_stream import first_records, read_records, starts_like_json
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.ownership import with_owned_replies
from langgraph_memory.transfer.report import Problem

_READERS: dict[str, Callable[[Path, Options], Stream[Entry]]] = {
    "jsonl": json_table.read,
    "json": json_table.read,
    "csv": csv_table.read,
    "sqlite": sqlite_table.read,
    "markdown": markdown.read,
    "discovery-engine": discovery_engine.read,
    "mem0": mem0.read,
    "memory-bank": memory_bank.read,
    "cosmos": cosmos.read,
}
_HISTORIES: dict[str, type[history.HistoryFormat]] = {
    "chatgpt": chatgpt.ChatGPT,
    "claude": claude.Claude,
    "openai-messages": openai_messages.OpenAIMessages,
    "mcp-memory": mcp_memory.MCPMemory,
    "letta": letta.Letta,
}
_FORMAT_NAMES = ", ".join([*_READERS, *_HISTORIES])
_HISTORY_RECOGNISERS = {name: reader.recognises for name, reader in _HISTORIES.items()}
_EXPORT_RECOGNISERS = {name: _HISTORY_RECOGNISERS[name] for name in ("chatgpt", "claude")}
_JSON_RECOGNISERS = {
    "discovery-engine": discovery_engine.recognises,
    "memory-bank": memory_bank.recognises,
    "mem0": mem0.recognises,
    "cosmos": cosmos.recognises,
}
_CHAT_LOG_FORMATS = ("jsonl", "json", "csv", "sqlite", "openai-messages")
"""In these, each message names its own user, and a reply often names none."""
_SQLITE_SIGNATURE = b"SQLite format 3\0"
_ZIP_SIGNATURE = b"PK\x03\x04"
_WORKBOOK_SIGNATURES = (_ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")  # These begin .xlsx files and .xls files.
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".af")
_SAMPLE_RECORDS = 50


class Source(NamedTuple):
    """Something to import, whose format is known."""

    format: str
    name: str
    """The name keeps this source's ids apart from the same ids in another source."""
    read: Callable[[], Stream[Entry]]
    """Each call reads the source from its start."""
    is_partial: bool = False
    """Whether it is only a part of what has that name, as one Markdown file is of its folder."""
    is_history: bool = False
    """Whether it is what a person said to another assistant, and what that one remembered."""


def open_source(source: Any, format: str | None, options: Options, *, has_target: bool) -> Source:
    """Check a path, store or checkpointer, and detect its format unless one is given."""
    if isinstance(source, BaseStore):
        return Source("store", "", partial(base_store.read, source, options, has_target=has_target))
    if isinstance(source, BaseCheckpointSaver):
        return Source("checkpointer", "", partial(checkpointer.read, source, options))
    if not isinstance(source, (str, os.PathLike)):
        raise UsageError(f"Import from a path, a BaseStore or a checkpointer, not from {type(source).__name__}.")
    if format is not None and format not in (*_READERS, *_HISTORIES):
        raise UsageError(f"{format!r} is not a format to import. Use one of: {_FORMAT_NAMES}.")
    path = Path(source).expanduser().resolve()
    if not (path.is_dir() or path.is_file()):
        raise UsageError(f"There is no file {source}.")
    opened = _open_path(path, format, options)
    if opened.format in _CHAT_LOG_FORMATS:
        return opened._replace(read=partial(with_owned_replies, opened.read))
    return opened


def _open_path(path: Path, format: str | None, options: Options) -> Source:
    if path.is_dir():
        if format != "markdown" and (opened := _open_chat_export(path, format, options)):
            return opened
        if format not in (None, "markdown"):
            raise UsageError(f"{path} is a folder that holds no chat export, so it can only be read as Markdown.")
        return Source("markdown", str(path), partial(markdown.read, path, options))
    with path.open("rb") as file:
        signature = file.read(len(_SQLITE_SIGNATURE))
    is_zip = signature.startswith(_ZIP_SIGNATURE) and path.suffix.lower() != ".xlsx"
    if is_zip and format != "markdown" and (opened := _open_chat_export(path, format, options)):
        return opened
    if is_zip and format in (None, "markdown") and markdown.recognises_zip(path):
        return Source("markdown", str(path), partial(markdown.read_zip, path, options))
    if signature.startswith(_WORKBOOK_SIGNATURES):
        raise UsageError(
            f"{path.name} is a workbook, or an archive with no chat export or notes in it. "
            "Save it as 'CSV UTF-8', or unpack it."
        )
    if signature == _SQLITE_SIGNATURE or format == "sqlite":
        return _open_database(path, format, options)
    return _open_text_file(path, format, options)


def _open_chat_export(path: Path, format: str | None, options: Options) -> Source | None:
    """Open a folder or a zip as ChatGPT's or Claude's export, or return `None` if it is neither."""
    export = find_chat_export(path)
    if not export.files:
        return None
    for file in export.files:
        check_text_file(file, options.encoding)
    whole = replace(options, table=None)
    found = {name for file in export.files if (name := _recognise(file, whole, _EXPORT_RECOGNISERS))}
    if len(found) > 1:
        raise UsageError(f"{path.name} holds files of {' and '.join(sorted(found))}. Import them one by one.")
    if not found and format not in _HISTORIES:
        _check_syntax(export.files[0], options)
        return None
    if format is not None and format not in _HISTORIES:
        raise UsageError(f"{path.name} is an export of {found.pop()}, not {format}. Leave out --format.")
    return _open_history(format or found.pop(), export, options)


def _check_syntax(file: File, options: Options) -> None:
    """Refuse an export that was not recognised because its JSON is broken, and say where."""
    with closing(read_records(file, options)) as records:
        first = next(records, None)
    if isinstance(first, Problem):
        raise UsageError(f"{file.name}, {first} (For a folder of Markdown, give --format markdown.)")


def _open_history(format: str, export: ChatExport, options: Options) -> Source:
    if options.query or options.history:
        raise UsageError(f"The source is {format}. A query is for SQLite, and a history for mem0's JSON.")
    if options.columns.keys() - {"user_id"}:
        raise UsageError(
            f"The source is {format}, and is read without --column. To read a JSON file as a table of notes, "
            "with no speakers, give both --format json and --column text=NAME."
        )
    if options.table and _detect_history(export.files[0], replace(options, table=None)):
        # Reading only one of its lists would lose the speakers or the threads.
        options.remark(f"--table is not needed for {format}, so the whole source was read.")
        options = replace(options, table=None)
    return Source(format, format, partial(history.read, _HISTORIES[format], export, options), is_history=True)


def _open_database(path: Path, format: str | None, options: Options) -> Source:
    may_detect = format is None and not (options.table or options.query)
    if format == "mem0" or (may_detect and mem0.recognises_database(path)):
        return Source("mem0", "", partial(mem0.read_database, path, options))
    if format not in (None, "sqlite"):
        raise UsageError(f"{path.name} is a SQLite database, not {format}.")
    selection = options.query or sqlite_table.choose_table(path, options)
    return Source("sqlite", f"{path}#{selection}", partial(sqlite_table.read, path, options))


def _open_text_file(path: Path, format: str | None, options: Options) -> Source:
    check_text_file(path, options.encoding)
    # A history that is read as a table has no speakers, so that takes both the format and a column for the text.
    if format in ("json", "jsonl") and not options.columns.get("text"):
        format = _detect_history(path, options) or format
    format = format or _detect_text_format(path, options)
    if format in _HISTORIES:
        return _open_history(format, ChatExport([path]), options)
    if options.query or (options.history and format != "mem0"):
        raise UsageError(f"{path.name} is {format}. A query is for SQLite, and a history for mem0's JSON.")
    read = partial(_READERS[format], path, options)
    if format == "markdown":
        return Source(format, str(path.parent), read, is_partial=True)
    return Source(format, f"{path}#{options.table or ''}", read)


def _detect_text_format(path: Path, options: Options) -> str:
    suffix = path.suffix.lower()
    if suffix in markdown.SUFFIXES:
        return "markdown"
    if suffix in (".csv", ".tsv"):
        return "csv"
    if suffix not in _JSON_SUFFIXES and not starts_like_json(path, options):
        raise UsageError(f"Name the format of {path.name} with --format. It is one of: {_FORMAT_NAMES}.")
    format = _detect_history(path, options) or _recognise(path, options, _JSON_RECOGNISERS)
    return format or ("json" if suffix == ".json" else "jsonl")


def _detect_history(file: File, options: Options) -> str | None:
    """The file as a whole is looked at first, since `table` may name a list inside a conversation."""
    format = _recognise(file, replace(options, table=None), _HISTORY_RECOGNISERS)
    if format is None and options.table:
        return _recognise(file, options, _HISTORY_RECOGNISERS)
    return format


def _recognise(file: File, options: Options, recognisers: Mapping[str, Callable[[dict[str, Any]], bool]]) -> str | None:
    """A service's format is assumed if at least half of the first records have its shape."""
    sample = first_records(file, options, _SAMPLE_RECORDS)
    needed = max(1, len(sample) / 2)
    formats = [name for name, recognises in recognisers.items() if sum(map(recognises, sample)) >= needed]
    if len(formats) > 1:
        raise UsageError(f"{file.name} could be {' or '.join(formats)}. Name its format with --format.")
    return formats[0] if formats else None
