"""A folder of Markdown files with YAML front matter: one memory a file. Obsidian and Notion write such folders."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from langgraph_memory.errors import UsageError
from langgraph_memory.storage.rows import Row, stable_id
from langgraph_memory.support.limits import MAX_JSON, check_size
from langgraph_memory.transfer import flat
from langgraph_memory.transfer.archives import member_names, unpacked_notes
from langgraph_memory.transfer.cells import as_lines, split_tags
from langgraph_memory.transfer.column_names import is_usual
from langgraph_memory.transfer.columns import ColumnMapper
from langgraph_memory.transfer.dates import DateParser
from langgraph_memory.transfer.entries import Entry, Located, Stream, UnreadableSourceError, convert, non_empty
from langgraph_memory.transfer.files import check_text_file, create_text, open_text
from langgraph_memory.transfer.formats import csv_table, notion, obsidian
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.report import Problem

SUFFIXES = (".md", ".markdown")

_FRONT_MATTER = re.compile(r"\s*---[ \t]*(?:\r\n?|\n)(.*?)(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)", re.DOTALL)
_YAML_KEY = re.compile(r"""(?:\A|[\r\n])\s*[\w"'{][^\r\n:]*:""")
_HEADING = re.compile(r"#[ \t]+(.+)")
_PLAIN_FIELD = re.compile(r"^([^\s:#>*|-][^:\n]{0,80}):[^\S\n](.*)", re.MULTILINE)
_SAFE_FILE_NAME = re.compile(r"[a-z0-9-]{16,40}")
_EXPORTED_LABELS = ("title", "topic", "project", "tags")
_MAX_LISTED_FILES = 10
_MAX_ALIASES = 20  # Each YAML alias can double the size of the data, so a tiny file could otherwise fill the RAM.
_SCALAR_PATTERNS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]{0,14}",
    "float": r"-?(0|[1-9][0-9]{0,14})\.[0-9]{0,14}[1-9]",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    """A YAML loader that keeps as text the values that YAML 1.1 would change: no, 010, 1.10, 12:30 and dates."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in _SCALAR_PATTERNS.items()]
    }


def read(path: Path, options: Options) -> Stream[Entry]:
    """Read one file, or all of a folder. A file's path within the folder is its id, unless it names another."""
    folder = path if path.is_dir() else path.parent
    pages, tables = _find_files(path, options) if path.is_dir() else ([path], [])
    reader = _FolderReader(folder, options)
    for table in tables:
        yield from reader.add_database(table)
    yield from convert((Located(_relative_name(page, folder), page) for page in pages), reader.page_entries)
    yield from convert(reader.databases.rows_without_page(), reader.row_entries)


def recognises_zip(path: Path) -> bool:
    """Whether a zip holds Markdown, Notion's files, or only further zips, as Notion's export may."""
    names = member_names(path)
    has_notes = any(name.suffix.lower() in SUFFIXES or notion.id_of(name) for name in names)
    return has_notes or {name.suffix.lower() for name in names} - {""} == {".zip"}


def read_zip(path: Path, options: Options) -> Stream[Entry]:
    with unpacked_notes(path, options.encoding) as folder:
        yield from read(folder, options)


class _FolderReader:
    """Turns the files of one folder into entries."""

    def __init__(self, folder: Path, options: Options) -> None:
        self._folder = folder
        self._options = options
        self._is_vault = obsidian.is_in_vault(folder)
        self._mapper = ColumnMapper(options, is_note_app=self._is_vault)
        self._notion_mapper = ColumnMapper(options, is_note_app=True)
        self._dates = DateParser(options)
        self.databases = notion.Databases()

    def add_database(self, table: Path) -> Iterator[Problem]:
        """Keep the rows of a Notion database for their pages, and yield the problems with them."""
        name = _relative_name(table, self._folder)
        try:
            self._check(table)
            with csv_table.open_table(table, self._options) as (_, records):
                for record in records:
                    if isinstance(record, Problem):
                        yield Problem(f"{name}, {record.where}", record.cause)
                    else:
                        self.databases.add(table, f"{name}, {record.where}", record.value)
        except UsageError as error:
            yield Problem(name, str(error))

    def page_entries(self, file: Path) -> Iterator[Entry]:
        self._check(file)
        fields, body = _split_front_matter(_read_text(file, self._options.encoding), is_lenient=self._is_vault)
        if flat.is_exported(fields):
            yield self._mapper.entry(fields, text=body if body.strip() else None)
            return
        body = re.sub(r"\r\n?", "\n", body).strip("\x1a").strip()
        if notion.id_of(file) and not fields:
            yield self._notion_page(file, notion.without_page_links(body))
        else:
            yield self._note(file, fields, body)

    def row_entries(self, row: notion.DatabaseRow) -> Iterator[Entry]:
        """A database's row has no id without its page, so it is matched by its name."""
        if text := "\n".join([row.title, *as_lines(row.properties)]).strip():
            entry = self._notion_mapper.entry(_as_record(None, row.title, row.properties), text=text)
            yield entry._replace(match_columns=entry.match_columns._replace(name="title"))

    def _check(self, file: Path) -> None:
        if not (file.is_file() and file.resolve().is_relative_to(self._folder.resolve())):
            raise UsageError("It is not a file of this folder. Links that lead outside are not followed.")
        try:
            check_text_file(file, self._options.encoding)
        except OSError as error:
            raise UsageError(f"It cannot be read: {error.strerror}.") from error

    def _note(self, file: Path, fields: dict[str, Any], body: str) -> Entry:
        columns = self._mapper.columns_by_field(tuple(non_empty(fields)))
        if "title" not in columns:
            # Obsidian shows a note under the name of its file, whatever its first heading is.
            heading = "" if self._is_vault else _heading(body)
            fields = {name: value for name, value in fields.items() if value or not is_usual(name, "title")}
            fields["title"] = heading or _composed(file.stem)
        day = obsidian.day_in_name(file)
        if day and "created_at" not in columns:
            fields |= self._readable_dates({"date": day}, file)
        if self._is_vault and (tags := obsidian.inline_tags(body)):
            column = columns.get("tags", "tags")
            listed = split_tags(fields.get(column))
            fields[column] = listed + [tag for tag in dict.fromkeys(tags) if tag not in listed]
        return self._mapper.entry(fields, default_id=_relative_name(file, self._folder), text=body or None)

    def _notion_page(self, file: Path, text: str) -> Entry:
        """A page's text keeps its property lines, since for many rows they are all that there is to know."""
        title = _heading(text) or _composed(notion.name_of(file.stem))
        row = self.databases.take_row(file, title, text)
        if row:
            properties = row.properties
            lacking = {name: value for name, value in properties.items() if value not in text}
            text = "\n".join([text or title, *as_lines(lacking)])
        else:
            # Without a database to confirm them, these lines may be prose, and "User: Hello" must name no owner.
            block = text.removeprefix(f"# {title}").strip().partition("\n\n")[0]
            lines = _plain_fields(block) if all(map(_PLAIN_FIELD.match, block.splitlines())) else {}
            safe = {name: value for name, value in lines.items() if not is_usual(name, "user_id", "tenant_id")}
            properties = self._readable_dates(safe, file)
        return self._notion_mapper.entry(_as_record(notion.id_of(file), title, properties), text=text or title)

    def _readable_dates(self, fields: Mapping[str, str], file: Path) -> dict[str, str]:
        """Leave out what only looked like a date, and say so."""
        readable = dict(fields)
        for name, value in fields.items():
            try:
                if is_usual(name, "created_at", "updated_at", "expires_at"):
                    self._dates.read(value)
            except UsageError as error:
                self._options.remark(f"{_relative_name(file, self._folder)} was not dated by {value!r}. {error}")
                del readable[name]
        return readable


def _as_record(page_id: str | None, title: str, properties: Mapping[str, Any]) -> dict[str, Any]:
    """The id and the title come first, so that a property such as "ID" or a job's "Title" is not taken for them."""
    own = {"id": page_id, "title": title}
    return own | {name: value for name, value in properties.items() if name not in own}


def _heading(text: str) -> str:
    found = _HEADING.match(text)
    return found[1].strip() if found else ""


def _composed(name: str) -> str:
    """macOS may store the が or é of a file's name as two characters."""
    return unicodedata.normalize("NFC", name)


def _plain_fields(text: str) -> dict[str, str]:
    """Read the lines such as "Status: Done", with no regard to YAML's rules."""
    return {name.strip(): value.strip().strip("\"'") for name, value in _PLAIN_FIELD.findall(text)}


def write(rows: Iterable[Row], path: Path) -> None:
    path.mkdir(mode=0o700)
    for row in rows:
        fields = flat.to_fields(row, lambda name, _: name in _EXPORTED_LABELS)
        text = fields.pop("text", "")
        front_matter = yaml.safe_dump(fields, allow_unicode=True, sort_keys=False)
        stem = row.id if _SAFE_FILE_NAME.fullmatch(row.id) else stable_id(row.id)
        with create_text(path / f"{stem}.md", sync=False) as file:
            file.write(f"---\n{front_matter}---\n{text}")


def _relative_name(file: Path, folder: Path) -> str:
    return file.relative_to(folder).as_posix()


def _find_files(folder: Path, options: Options) -> tuple[list[Path], list[Path]]:
    """Return the Markdown files and the Notion databases under a folder, and name the other files in the report."""
    files = list(_visible_files(folder))
    pages = [file for file in files if file.suffix.lower() in SUFFIXES]
    tables = {file for file in files if file.suffix.lower() == ".csv" and notion.id_of(file)}
    read = tables.union(pages)
    others = [_relative_name(file, folder) for file in files if file not in read]
    listed = ", ".join(others[:_MAX_LISTED_FILES])
    if len(others) > _MAX_LISTED_FILES:
        listed += f" and {len(others) - _MAX_LISTED_FILES:,} more"
    if not read:
        contents = f"It holds {listed}. Import each file by itself." if others else "It is empty."
        if any(file.suffix == ".html" and notion.id_of(file) for file in files):
            contents = "It is Notion's export as HTML. Export again as 'Markdown & CSV'."
        raise UnreadableSourceError(f"A folder is read as Markdown, and {folder.name} has no .md file. {contents}")
    if others:
        options.remark(f"Not Markdown, so not read: {listed}.")
    return pages, notion.fullest_tables(tables)


def _visible_files(folder: Path) -> Iterator[Path]:
    """Hidden files and folders are skipped, because editors keep their settings and deleted files there."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _read_text(file: Path, encoding: str | None) -> str:
    try:
        check_size("The file", file.stat().st_size, MAX_JSON, "bytes")
        with open_text(file, encoding) as opened:
            return opened.read()
    except OSError as error:
        raise UsageError(f"It cannot be read: {error.strerror}.") from error


def _split_front_matter(text: str, *, is_lenient: bool) -> tuple[dict[str, Any], str]:
    """Return the fields of the front matter and the text after it.

    Obsidian keeps notes whose front matter is not valid YAML, such as a template with `date: {{date}}`. With
    `is_lenient`, such a note is kept whole, and its plain lines are still read as fields.
    """
    found = _FRONT_MATTER.match(text)
    if not found:
        return {}, text
    front_matter = found[1]
    if front_matter.strip() and not _YAML_KEY.search(front_matter):  # This is prose between two horizontal rules.
        return {}, text
    try:
        if _count_aliases(front_matter) > _MAX_ALIASES:
            raise UsageError(f"Its front matter has more than {_MAX_ALIASES} aliases.")
        fields = yaml.load(front_matter, _Loader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        if is_lenient:
            return _plain_fields(front_matter), text
        first_line = text.count("\n", 0, found.start(1)) + 1
        mark = getattr(error, "problem_mark", None)
        line = first_line + (mark.line if mark else 0)
        cause = getattr(error, "problem", None) or "it cannot be read"
        raise UsageError(f"Its front matter is not valid YAML at line {line}: {cause}. Quote the value.") from error
    if not isinstance(fields, dict):
        return {}, text
    return {str(name): value for name, value in fields.items()}, text[found.end() :]


def _count_aliases(front_matter: str) -> int:
    if "*" not in front_matter:  # Every alias starts with an asterisk, so most files need no extra parse.
        return 0
    return sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(front_matter))
