"""What is particular to Notion's "Markdown & CSV" export. `markdown` and `csv_table` read its files.

The name of each file ends with an id. A database is a CSV file, often with a twin that ends in `_all`, beside a folder
with a page for each row. A page begins with its title, and under that has a line for each of its properties.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from langgraph_memory.transfer import column_names
from langgraph_memory.transfer.entries import Located

_ID = re.compile(r"(?:^|\s)([0-9a-f]{32})(?:_all)?$")
# A folder may have its database's whole id, no id, or the id's two ends if another folder has the same name.
_ANY_ID = re.compile(r"\s*(?:[0-9a-f]{32}|[0-9a-f]{4}-[0-9a-f]{4})(?:_all)?$")
_ALL_ROWS = "_all"
_LINK_TO_PAGE = re.compile(r"\[([^\]\n]{0,500})\]\([^\s\[]*?[0-9a-f]{32}(?:_all)?\.(?:md|csv)\)")
_RELATION = re.compile(r" \((?:\S*?[0-9a-f]{32}\.md|https://www\.notion\.so/\S*?[0-9a-f]{32}(?:\?pvs=\d+)?)\)")


class DatabaseRow(NamedTuple):
    """A row of a database, whose title is apart from its other properties."""

    title: str
    properties: dict[str, Any]


def id_of(file: PurePath) -> str | None:
    """The id at the end of a file's name, or `None` if Notion did not name the file."""
    found = _ID.search(file.stem)
    return found[1] if found else None


def name_of(stem: str) -> str:
    """The name of a file or folder without its id. Notion cuts it short, so it may be only the start of the title."""
    return _ANY_ID.sub("", stem)


def fullest_tables(tables: Collection[Path]) -> list[Path]:
    """One CSV file for each database. The twin without `_all` holds only the rows and columns of one view."""
    return [table for table in sorted(tables) if table.with_name(f"{table.stem}{_ALL_ROWS}.csv") not in tables]


def title_column(table: Path, names: Sequence[str]) -> str:
    """The title may have any name, and comes first unless a view has moved it."""
    usual = (name for name in names if column_names.normalise_name(name) in column_names.NAMES)
    return names[0] if table.stem.endswith(_ALL_ROWS) else next(usual, names[0])


def without_page_links(text: str) -> str:
    """Keep only the title of each link to another page, since its target is a long path of ids."""
    return _RELATION.sub("", _LINK_TO_PAGE.sub(r"\1", text))


class Databases:
    """Pairs the rows of an export's databases with their pages, so that each is imported once."""

    def __init__(self) -> None:
        self._rows: dict[tuple[Path, str], list[Located[DatabaseRow]]] = defaultdict(list)

    def add(self, table: Path, where: str, record: Mapping[str, Any]) -> None:
        properties = {name: without_page_links(value) for name, value in record.items() if value}
        title = properties.pop(title_column(table, list(record)), "")
        row = DatabaseRow(title, properties)
        self._rows[table.parent / name_of(table.stem), _comparable(title)].append(Located(where, row))

    def take_row(self, page: Path, title: str, text: str) -> DatabaseRow | None:
        """The row that a page belongs to. Of rows with one title, it is the one whose values the page repeats."""
        folder = page.parent.parent / name_of(page.parent.name)
        rows = self._rows.get((folder, _comparable(title)))
        if not rows:
            return None
        best = max(rows, key=lambda row: sum(value in text for value in row.value.properties.values()))
        rows.remove(best)
        return best.value

    def rows_without_page(self) -> Iterator[Located[DatabaseRow]]:
        for rows in self._rows.values():
            yield from rows


def _comparable(title: str) -> str:
    """A page's heading has Markdown's marks where the cell has none, and a placeholder where the cell is empty."""
    words = re.sub(r"[\s*_`~\\]+", "", title)
    return "" if words in ("Untitled", "無題") else words
