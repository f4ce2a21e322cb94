"""A table, a view or a query of a SQLite database, which is opened read-only."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from langgraph_memory.errors import UsageError
from langgraph_memory.transfer.columns import SAMPLE_ROWS, ColumnMapper
from langgraph_memory.transfer.entries import Entry, Located, Stream, UnreadableSourceError, convert
from langgraph_memory.transfer.options import Options

# This leaves out SQLite's own tables, and the helper tables of a virtual table such as a full-text index.
# A virtual table has no root page, and the names of its helper tables begin with its own.
_TABLES = r"""
SELECT name FROM sqlite_master AS listed WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
AND NOT EXISTS (
    SELECT 1 FROM sqlite_master WHERE rootpage = 0 AND type = 'table' AND instr(listed.name, name || '_') = 1
)
ORDER BY name
"""
_VIRTUAL_TABLES = "SELECT name FROM sqlite_master WHERE rootpage = 0"
_PRIMARY_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk"
_UUID_BYTES = 16


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a user's database read-only. An error of SQLite within the block stops the import."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.set_authorizer(_deny_attach)
            yield database
    except sqlite3.Error as error:
        raise UnreadableSourceError(f"SQLite could not read {path.name}: {error}.") from error


def _deny_attach(action: int, *_: object) -> int:
    """ATTACH and VACUUM INTO would create files, even from a read-only database."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def column_names(database: sqlite3.Connection, table: str) -> list[str]:
    """The columns of a table. A table that does not exist has none."""
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])]


def choose_table(path: Path, options: Options) -> str:
    """The table that was named, or else the only one, or the only one with a text column."""
    with connect(path) as database:
        if options.table and column_names(database, options.table):
            return options.table
        mapper = ColumnMapper(options)
        tables: list[str] = [name for (name,) in database.execute(_TABLES)]
        virtual = {name for (name,) in database.execute(_VIRTUAL_TABLES)}
        with_text = [table for table in tables if mapper.has_column_for("text", column_names(database, table))]
    candidates = with_text or tables
    # A full-text index has the same columns as the table that it indexes, so ordinary tables are preferred.
    candidates = [table for table in candidates if table not in virtual] or candidates
    if options.table or len(candidates) != 1:
        raise UsageError(f"Name a table of {path.name} with --table, or give --query. It has: {', '.join(tables)}.")
    return candidates[0]


def read(path: Path, options: Options) -> Stream[Entry]:
    if options.table and options.query:
        raise UsageError("Give either a table or a query.")
    mapper = ColumnMapper(options, path.stem)
    table = "" if options.query else choose_table(path, options)
    with connect(path) as database:
        database.text_factory = bytes  # We decode each cell ourselves, so that a row in another encoding fails alone.
        key_columns = [name.decode() for (name,) in database.execute(_PRIMARY_KEY, [table])]
        escaped_table = table.replace('"', '""')
        cursor = database.execute(options.query or f'SELECT * FROM "{escaped_table}"')
        names = [name for name, *_ in cursor.description or ()]
        first_rows = cursor.fetchmany(SAMPLE_ROWS)

        def to_record(values: tuple[Any, ...], required: Collection[str] = ()) -> dict[str, Any]:
            pairs = zip(names, values, strict=True)
            return {name: _decode(name, value, options.encoding, required=name in required) for name, value in pairs}

        mapper.accept_header(names, [to_record(values) for values in first_rows])
        for name in names:
            if names.count(name) > 1:
                raise UsageError(f"The query gives two columns the name {name!r}. Rename one with AS.")
        required = {*mapper.columns_by_field(tuple(names)).values(), *key_columns}
        key_is_id = bool(key_columns) and "id" not in options.columns

        def to_entries(values: tuple[Any, ...]) -> Iterator[Entry]:
            record = to_record(values, required)
            primary_key = "/".join(str(record[name]) for name in key_columns)
            yield from mapper.entries(record, default_id=primary_key if key_is_id else None)

        numbered = enumerate(chain(first_rows, cursor), 1)
        yield from convert((Located(f"row {number}", values) for number, values in numbered), to_entries)


def _decode(column: str, value: Any, encoding: str | None, *, required: bool) -> Any:
    """Decode a cell. Bytes that are not text, such as an image or a vector, give `None` unless they are required."""
    if not isinstance(value, bytes):
        return value
    try:
        text = value.decode(encoding or "utf-8")
    except LookupError as error:
        raise UnreadableSourceError(f"{encoding!r} is not an encoding.") from error
    except UnicodeError as error:
        if not required:
            return None
        if len(value) == _UUID_BYTES and column.lower().endswith("id"):
            return value.hex()
        raise UsageError(f"Column {column!r} is not {encoding or 'UTF-8'} text. Give --encoding.") from error
    return text if required or "\0" not in text else None
