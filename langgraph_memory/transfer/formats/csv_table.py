"""CSV and TSV, as spreadsheets save them. No exported cell can run as a formula."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from langgraph_memory.storage.rows import Row
from langgraph_memory.support.limits import MAX_JSON
from langgraph_memory.transfer import flat
from langgraph_memory.transfer.cells import split_tags
from langgraph_memory.transfer.column_names import normalise_name
from langgraph_memory.transfer.columns import SAMPLE_ROWS, ColumnMapper
from langgraph_memory.transfer.entries import Entry, Located, Stream, UnreadableSourceError, convert
from langgraph_memory.transfer.files import create_text, open_text
from langgraph_memory.transfer.formats import notion
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.report import Problem

_DELIMITERS = ",\t;|"
_LINES_SEARCHED_FOR_HEADER = 30
_BLANKS = "\x1a \t\u3000"
_CODE_FENCE = "```"  # This ends a table that was copied from a chat.

_LABEL_COLUMNS = ("title", "topic", "project")
_EXPORT_HEADER = tuple(dict.fromkeys(("id", "text", *_LABEL_COLUMNS, "tags", *flat.FIELDS)))
_REQUIRED_EXPORT_COLUMNS = {"id", "text", "kind", "form", "updated_at"}

# An export puts an apostrophe before whatever could start a formula, and an import takes it off again.
_FORMULA = r"""'*[ "\u3000]*[=+\-@＝＋－＠]|'*[\t\r]"""
# A spreadsheet that expects another delimiter starts a new cell in the middle of ours, so those spots are guarded too.
# There, a dash counts only if a formula's punctuation follows it, which leaves the items of a plain list alone.
_AFTER_OTHER_DELIMITER = r"(?<=[;\t\r\n])"
_INNER_FORMULA = r"""'*"*(?:[=+@＝＋＠]|-[^;\t\r\n]*[(|!])"""
_NEEDS_APOSTROPHE = re.compile(rf"\A(?={_FORMULA})|{_AFTER_OTHER_DELIMITER}(?={_INNER_FORMULA})")
_ADDED_APOSTROPHE = re.compile(rf"\A'(?={_FORMULA})|{_AFTER_OTHER_DELIMITER}'(?={_INNER_FORMULA})")


def read(path: Path, options: Options) -> Stream[Entry]:
    with open_table(path, options) as (names, records):
        name_column = notion.title_column(path, names) if names and notion.id_of(path) else None
        mapper = ColumnMapper(options, path.stem, name_column=name_column, is_note_app=bool(name_column))
        sample = list(islice(records, SAMPLE_ROWS))
        if names:
            mapper.accept_header(names, [record.value for record in sample if isinstance(record, Located)])
        yield from convert(chain(sample, records), mapper.entries)


@contextmanager
def open_table(path: Path, options: Options) -> Iterator[tuple[list[str], Stream[dict[str, Any]]]]:
    """Give the names of a file's columns, and its rows. An empty file has neither."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_JSON))
    with open_text(path, options.encoding) as file:
        # Notion writes nothing above the header, whose names are whatever its user chose.
        found = _find_header(file, ColumnMapper(options), 1 if notion.id_of(path) else _LINES_SEARCHED_FOR_HEADER)
        if found.lines_above:
            options.remark(f"The header is line {found.lines_above + 1}. The lines above it were skipped.")
        rows = _read_rows(file, found.lines_above, found.delimiter)
        header = next(rows, None) or Located[list[str]]("line 1", [])
        if isinstance(header, Problem):
            raise UnreadableSourceError(f"The header of {path.name} cannot be read, at {header}")
        names = _restore_export_names(_unique_names(header.value))
        yield names, _to_records(rows, header.value, names, found.delimiter)


def write(rows: Iterable[Row], path: Path) -> None:
    with create_text(path, encoding="utf-8-sig") as file:  # Excel garbles Japanese without the byte-order mark.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(_EXPORT_HEADER)
        writer.writerows(_cells(row) for row in rows)


class _HeaderCandidate(NamedTuple):
    """A line, split at one delimiter, that may be the header."""

    lines_above: int
    delimiter: str
    fields: dict[str, str]
    """The columns in it that we know."""
    width: int
    """How many of its cells are not empty."""

    def rank(self) -> tuple[int, ...]:
        """A text column counts most, then the number of known columns, then width if none is known, then position."""
        width_if_unknown = 0 if self.fields else self.width
        return ("text" in self.fields, len(self.fields), width_if_unknown, -self.lines_above, self.width)


def _find_header(file: TextIO, mapper: ColumnMapper, lines: int) -> _HeaderCandidate:
    """Find the header's line and the delimiter. A title may stand above the header."""
    candidates = []
    widest = dict.fromkeys(_DELIMITERS, 0)
    for index, line in enumerate(islice(file, lines)):
        for delimiter in _DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            fields = mapper.columns_by_field(tuple(cells))
            width = sum(bool(cell.strip()) for cell in cells)
            # A data row may have one cell that happens to say "note", but it is no wider than the header above it.
            if width > widest[delimiter] or len(fields) > 1:
                candidates.append(_HeaderCandidate(index, delimiter, fields, width))
            widest[delimiter] = max(widest[delimiter], width)
    file.seek(0)
    return max(candidates, key=_HeaderCandidate.rank, default=_HeaderCandidate(0, ",", {}, 0))


def _to_records(rows: Stream[list[str]], header: list[str], names: list[str], delimiter: str) -> Stream[dict[str, Any]]:
    for row in rows:
        if isinstance(row, Problem):
            yield row
        elif any(cell.strip() for cell in row.value[len(names) :]):
            cause = (
                f"It has {len(row.value)} cells, and the header {len(names)}. Quote any cell with {delimiter!r} in it."
            )
            yield Problem(row.where, cause)
        elif row.value != header:  # Files that were joined repeat their header.
            yield Located(row.where, _cleaned(dict(zip(names, row.value, strict=False))))


def _read_rows(file: TextIO, skipped_lines: int, delimiter: str) -> Stream[list[str]]:
    rows = csv.reader(islice(file, skipped_lines, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        first_line = skipped_lines + rows.line_num + 1
        try:
            cells = next(rows, None)
        except csv.Error as error:
            last_line = skipped_lines + rows.line_num
            where = f"line {first_line}" if last_line == first_line else f"lines {first_line} to {last_line}"
            yield Problem(where, f'The quotes do not pair up ({error}). Inside a quoted cell, write a quote as "".')
            continue
        if cells is None:
            return
        if "".join(cells).strip(_BLANKS) not in ("", _CODE_FENCE):
            yield Located(f"line {first_line}", cells)


def _unique_names(header: list[str]) -> list[str]:
    """Add its position to a column that has no name, or the name of an earlier one."""
    written = [name.strip().strip("\ufeff") for name in header]
    names = []
    for index, name in enumerate(written):
        is_unique = name and name not in written[:index]
        names.append(name if is_unique else f"{name or 'column'} {index + 1}")
    return names


def _restore_export_names(names: list[str]) -> list[str]:
    """If a header is that of our export, undo any respelling of it, and refuse it if columns were renamed.

    Read as a plain table, an export would lose its ids and scopes, and keep the apostrophes that we added.
    """
    export_names = {normalise_name(name): name for name in _EXPORT_HEADER}
    restored = [export_names.get(normalise_name(name), name) for name in names]
    if not flat.has_export_columns(restored):
        return names
    missing = [name for name in _EXPORT_HEADER if name not in restored]
    seems_renamed = missing and any(name not in _EXPORT_HEADER for name in restored)
    if seems_renamed or _REQUIRED_EXPORT_COLUMNS.intersection(missing):
        raise UnreadableSourceError(
            f"This export of ours lacks the columns {', '.join(missing)}. Give them their names back."
        )
    return restored


def _cleaned(record: dict[str, str]) -> dict[str, Any]:
    """Trim the cells of a plain table. Those of our export keep their white space and lose the added apostrophes."""
    if not flat.is_exported(record):
        return {name: cell.strip().replace("\r\n", "\n") for name, cell in record.items()}
    cells = {name: _ADDED_APOSTROPHE.sub("", cell) for name, cell in record.items()}
    return {**cells, "tags": split_tags(cells.get("tags"))}


def _can_be_column(name: str, value: Any) -> bool:
    """Whether a piece of metadata has a column of its own, from which it would be read back unchanged."""
    if name == "tags":
        return isinstance(value, list) and split_tags(", ".join(map(str, value))) == value
    return name in _LABEL_COLUMNS and isinstance(value, str)


def _cells(row: Row) -> Iterator[str]:
    fields = flat.to_fields(row, _can_be_column)
    fields["tags"] = ", ".join(fields.get("tags", ()))
    return (_NEEDS_APOSTROPHE.sub("'", fields.get(name, "")) for name in _EXPORT_HEADER)
