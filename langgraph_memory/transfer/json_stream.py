"""Streams the records of a JSON file with their line numbers: JSON Lines, an array, or pages that wrap an array.

ijson would stream too, but it gives no line numbers for records or errors. It also stops at the NaN that pandas writes,
at a raw tab or line break in a string and at a trailing comma, all of which are read here.
"""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any, TextIO

from langgraph_memory.transfer.entries import Located, Stream
from langgraph_memory.transfer.files import File, open_text
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.pages import Pages, is_empty_page, with_inherited
from langgraph_memory.transfer.report import Problem

_CHUNK_CHARACTERS = 2**20
_MAX_RECORD_CHARACTERS = 2**26
_LOOKAHEAD_CHARACTERS = 1000
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)  # pandas writes NaN for an empty cell.
_STRAY_MARKS = "\ufeff\x1a\x1e"  # These are the byte-order mark, DOS's end of file and the record separator.
_BLANKS = re.compile(rf"[\s{_STRAY_MARKS}]*")
_START_OF_RECORD_LIST = re.compile(r"\[\s*[{\]]")
_FENCES = ("```", "~~~")
_COMMENT_MARKS = ("//", "/*", "#")
_TOO_LONG = f"A record is longer than {_MAX_RECORD_CHARACTERS:,} characters"


def read_records(path: File, options: Options) -> Stream[dict[str, Any]]:
    """Yield the objects of a file. In JSON Lines a broken line costs one record; elsewhere it ends the reading."""
    pages = Pages(options)
    with open_text(path, options.encoding) as file, closing(_outlines(path, options)) as outlines:
        is_json_lines = _is_json_lines(file, path)
        file.seek(0)
        records = _read_lines(file, pages) if is_json_lines else _Scanner(file).records(pages, outlines)
        for record in records:
            if isinstance(record, Problem) or isinstance(record.value, dict):
                yield record
            else:
                yield Problem(record.where, f"A record must be a JSON object, not {type(record.value).__name__}.")
    yield from pages.problems(path.name)


def first_records(path: File, options: Options, count: int) -> list[dict[str, Any]]:
    """The readable ones among the first records of a file."""
    with closing(read_records(path, options)) as records:
        return [record.value for record in islice(records, count) if isinstance(record, Located)]


def starts_like_json(path: File, options: Options) -> bool:
    """Whether a file of any name is JSON, or is meant to be and has a code fence or comments before it."""
    with open_text(path, options.encoding) as file:
        lines = (line.strip() for line in file.read(_LOOKAHEAD_CHARACTERS).splitlines())
        content = next((line for line in lines if line and not line.startswith((*_FENCES, "//", "/*"))), "")
    return content.startswith(("{", "["))


def _outlines(path: File, options: Options) -> Generator[dict[str, Any], None, None]:
    """Read ahead in a second opening of the file, because a page may name its owner after a list of any length."""
    with open_text(path, options.encoding) as file:
        yield from _Scanner(file).outlines()


def _describe(error: Exception, text: str, position: int) -> str:
    """Say why a text is not JSON. `position` is where reading stood, for an error that does not have its own."""
    if isinstance(error, _TooLongError):
        return _TOO_LONG
    position = getattr(error, "pos", position)
    rest = text[position : position + _LOOKAHEAD_CHARACTERS].lstrip()
    if rest.startswith(_FENCES):
        return "This is a Markdown code fence, which is not JSON. Remove it"
    if rest.startswith(_COMMENT_MARKS):
        return "This is a comment, which JSON does not allow. Remove it"
    return f"This is not valid JSON: {getattr(error, 'msg', error)}"


class _TooLongError(ValueError):
    """A record does not end within the length that may be held in RAM."""


def _is_json_lines(file: TextIO, path: File) -> bool:
    lines = [line.strip() for line in file.read(_CHUNK_CHARACTERS).split("\n") if line.strip()]
    if len(lines) < 2 or lines[0] == "{" or lines[0].startswith("["):
        return False
    starts_with_whole_objects = all(line.startswith("{") and line.endswith("}") for line in lines[:2])
    return starts_with_whole_objects or path.name.lower().endswith((".jsonl", ".ndjson"))


def _read_lines(file: TextIO, pages: Pages) -> Stream[Any]:
    for number, line in enumerate(iter(lambda: file.readline(_MAX_RECORD_CHARACTERS), ""), 1):
        if len(line) == _MAX_RECORD_CHARACTERS:
            yield Problem(f"line {number}", f"{_TOO_LONG}. Nothing after it was read.")
            return
        text = line.strip().strip(_STRAY_MARKS).removesuffix(",")
        if not text:
            continue
        try:
            value = _DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            yield Problem(f"line {number}", f"{_describe(error, text, 0)}.")
            continue
        for record in pages.records_in(value):
            yield Located(f"line {number}", record)


class _Scanner:
    """Steps through the outer brackets of a document, and leaves each record to the standard decoder."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._buffer = ""
        self._position = 0
        self._line = 1
        self._record_count = 0

    def records(self, pages: Pages, outlines: Iterator[dict[str, Any]]) -> Stream[Any]:
        """Yield the document's records. `outlines` come from another scanner of the same document."""
        try:
            while character := self._peek():
                if character == "[":
                    yield from self._read_array(pages)
                elif character == "{":
                    yield from self._read_object(pages, next(outlines, {}))
                else:
                    yield self._read_quoted_record()
        except (ValueError, RecursionError) as error:
            line = self._line + self._buffer.count("\n", self._position, getattr(error, "pos", 0))
            cause = _describe(error, self._buffer, self._position)
            yield Problem(f"line {line}", f"{cause}. Nothing after it was read.")

    def outlines(self) -> Iterator[dict[str, Any]]:
        """Yield the fields of each top-level object, with one empty record in place of each list of records."""
        fields: dict[str, Any] = {}
        try:
            while character := self._peek():
                if character != "{":
                    self._skim_value()
                    continue
                for _ in self._members("}"):
                    key = self._read_key()
                    fields[key] = self._skim_value()
                yield fields
                fields = {}
        except (ValueError, RecursionError):  # `records` reports the error, after the records that stand before it.
            yield fields

    def _skim_value(self) -> Any:
        if not self._is_at_record_list():
            return self._read_value()
        stand_in: list[Any] = []
        for _ in self._members("]"):
            self._read_value()
            stand_in = [{}]
        return stand_in

    def _read_array(self, pages: Pages) -> Iterator[Located[Any]]:
        """Read a top-level array, whose members are records or pages."""
        for _ in self._members("]"):
            line = self._line
            for record in pages.records_in(self._read_value()):
                yield self._numbered(record, line)

    def _read_object(self, pages: Pages, outline: dict[str, Any]) -> Iterator[Located[Any]]:
        """Read a top-level object, which is one record or a page. A page's list is streamed, as it may be huge."""
        line = self._line
        is_page = False
        first_record = self._record_count
        fields: dict[str, Any] = {}
        for _ in self._members("}"):
            key = self._read_key()
            if pages.holds_records(key, outline) and self._is_at_record_list():
                is_page = True
                inherited = pages.inherited({name: value for name, value in outline.items() if name != key})
                for _ in self._members("]"):
                    record = self._read_record()
                    yield Located(record.where, with_inherited(record.value, inherited))
            else:
                fields[key] = self._read_value()
        if is_page or is_empty_page(fields):
            pages.end_page(fields, self._record_count - first_record)
        else:
            yield self._numbered(fields, line)

    def _is_at_record_list(self) -> bool:
        return _START_OF_RECORD_LIST.match(self._buffer, self._position) is not None

    def _read_record(self) -> Located[Any]:
        line = self._line
        return self._numbered(self._read_value(), line)

    def _read_quoted_record(self) -> Located[Any]:
        """Read a top-level value with no brackets. Letta's server has written a whole file as one JSON string."""
        record = self._read_record()
        if isinstance(record.value, str):
            with suppress(ValueError):
                record.value = _DECODER.decode(record.value)
        return record

    def _numbered(self, record: Any, line: int) -> Located[Any]:
        self._record_count += 1
        return Located(f"line {line} (record {self._record_count})", record)

    def _members(self, closing_bracket: str) -> Iterator[None]:
        """Step over the brackets and commas of an array or object, and pause at each member for the caller to read."""
        self._advance_to(self._position + 1)
        while self._peek() != closing_bracket:
            yield
            if self._peek() != closing_bracket:
                self._expect(",")
        self._advance_to(self._position + 1)

    def _read_key(self) -> str:
        """Read a member's name and colon, and stop at the start of its value."""
        if self._peek() != '"':
            raise ValueError("Expecting a name in double quotes")
        key: str = self._read_value()
        self._expect(":")
        self._peek()
        return key

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise ValueError(f"Expecting {character!r}")
        self._advance_to(self._position + 1)

    def _read_value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                is_near_end = len(self._buffer) - error.pos < _LOOKAHEAD_CHARACTERS
                may_be_cut_off = is_near_end or error.msg.startswith("Unterminated string")
                if may_be_cut_off and len(self._buffer) - self._position >= _MAX_RECORD_CHARACTERS:
                    raise _TooLongError from None
                if not (may_be_cut_off and self._read_more()):
                    raise
            else:
                self._advance_to(end)
                return value

    def _peek(self) -> str:
        """Skip white space and return the next character, which is empty at the end of the file."""
        while True:
            if blanks := _BLANKS.match(self._buffer, self._position):
                self._advance_to(blanks.end())
            # A number that the buffer cuts off would still decode, so some text must follow the position.
            if len(self._buffer) - self._position > _LOOKAHEAD_CHARACTERS or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _advance_to(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Extend the buffer, if the file has more. It at least doubles, so that a long record needs few attempts."""
        unread = len(self._buffer) - self._position
        more = self._file.read(max(_CHUNK_CHARACTERS, unread))
        if more:
            self._buffer = self._buffer[self._position :] + more
            self._position = 0
        return bool(more)
