"""Makes a memory of a record with named fields: a table's row, a JSON object or a file's front matter.

Here a *column* is a name in the source, and a *field* is what we take it for, such as `text` or `created_at`.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any

import orjson

from langgraph_memory.errors import UsageError
from langgraph_memory.scopes import KINDS
from langgraph_memory.storage.rows import stable_id
from langgraph_memory.support.limits import MAX_ID, check_text, to_json
from langgraph_memory.transfer import flat
from langgraph_memory.transfer.dates import DateParser, is_bare_day, stamp_of
from langgraph_memory.transfer.entries import (
    SOURCE_ID,
    Entry,
    KeyType,
    MatchColumns,
    UnreadableSourceError,
    as_object,
    imported_row,
    is_uuid,
    key_of,
    owner_of,
)
from langgraph_memory.transfer.options import Options

_QUESTION_COLUMNS = "question 質問 質問内容"
_NUMBER_COLUMNS = ("no", "no.", "#", "番号", "項番", "連番")
_VECTOR_COLUMNS = ("embedding", "embeddings")
_USUAL_COLUMNS = {
    "text": "text answer 回答 答え content body memory note fact markdown 本文 内容 テキスト メモ ノート notes "
    "description message",
    "id": "id uuid noteid memoryid docid",
    "title": f"title タイトル {_QUESTION_COLUMNS} subject 件名 題名",
    "topic": "topic トピック category カテゴリ カテゴリー 分類",
    "tags": "tags tag labels keywords タグ",
    "project": "project プロジェクト",
    "author": "author 作成者 著者",
    "kind": "kind",
    "created_at": "createdat created createtime createddate datecreated date timestamp 作成日時 作成日 日時 日付",
    "updated_at": "updatedat updated updatetime modified modifiedat lastmodified 更新日時 更新日",
    "expires_at": "expiresat",
    "user_id": "userid user ユーザーid",
    "team_id": "",  # A table's team is often just a label, and nothing may be shared unless the caller asks.
    "tenant_id": "tenantid",
    "metadata": "metadata",
}
"""Each field with the normalised column names that are taken for it, the likeliest first."""
_LABEL_FIELDS = ("title", "topic", "project", "author")
_DATE_FIELDS = ("created_at", "updated_at", "expires_at")
_OWNER_FIELDS = ("tenant_id", "team_id", "user_id")
_TAG_SEPARATOR = re.compile(r"[,;|、，；\n]|\s+(?=#)")
_SPELLINGS_OF_NULL = ("", "null", "none", "nan", "nat", "n/a", "na", "#n/a", "-", "\\n")
_MAX_LISTED_COLUMNS = 30
_MAX_LISTED_LENGTH = 40


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """A column's name without its case, character width, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


class ColumnMapper:
    """Works out which column of a record holds which field, and builds the record's entry."""

    def __init__(self, options: Options) -> None:
        unknown = sorted(options.columns.keys() - _USUAL_COLUMNS.keys())
        if unknown:
            known = ", ".join(_USUAL_COLUMNS)
            raise UsageError(f"{unknown[0]!r} is not a field to map a column to. Use one of: {known}.")
        self._options = options
        self._dates = DateParser(options)
        # Most records of a source have the same columns, so each set of names is looked at once.
        self.columns_by_field = lru_cache(maxsize=256)(self._find_columns_by_field)
        self._match_columns = lru_cache(maxsize=256)(self._find_match_columns)

    def has_column_for(self, field: str, names: Iterable[str]) -> bool:
        return field in self.columns_by_field(tuple(names))

    def accept_header(self, names: Iterable[str]) -> None:
        """Stop the import if the text or a column that the caller mapped is missing. Otherwise report the mapping."""
        names = tuple(names)
        columns = self.columns_by_field(names)
        for field, name in self._options.columns.items():
            if name and field not in columns:
                raise UnreadableSourceError(f"There is no column {name!r}. The columns are: {_listed(names)}.")
        if "text" not in columns:
            raise UnreadableSourceError(
                f"Name the column that holds the text, as --column text=NAME. The columns are: {_listed(names)}."
            )
        if flat.has_export_columns(names):
            return
        mapping = ", ".join(f"{name!r} as {field}" for field, name in columns.items())
        others = [name for name in names if name not in (*columns.values(), *_VECTOR_COLUMNS)]
        kept = f" Kept as metadata: {_listed(others)}." if others else ""
        self._options.remark(f"Read {mapping}.{kept}")

    def entry(self, record: Mapping[str, Any], *, default_id: Any = None, text: str | None = None) -> Entry:
        """Build the entry for a record. If `text` is given, a column that looks like the text becomes metadata."""
        if flat.is_exported(record):
            return flat.from_fields(record if text is None else {**record, "text": text}, self._dates)
        names = tuple(record)
        columns = self.columns_by_field(names)
        if text is not None:
            columns = {field: name for field, name in columns.items() if field != "text"}

        # The values that are taken for a field move out of the metadata.
        metadata = {
            name: value for name, value in record.items() if value not in (None, "") and name not in _VECTOR_COLUMNS
        }
        fields = {field: metadata.pop(name) for field, name in columns.items() if name in metadata}
        metadata |= _metadata_from_fields(fields, columns)
        stamps = {}
        for field in _DATE_FIELDS:
            if _has_value(fields.get(field)):
                moment = self._read_date(fields[field], field, columns[field])
                stamps[field] = stamp_of(moment)
                metadata[columns[field]] = _date_as_metadata(fields[field], moment)

        if text is None:
            text = _number_as_text(fields.get("text", ""))
        source_id = fields.get("id", default_id)
        key_type: KeyType
        if _has_value(source_id):
            source_id = _id_as_text(source_id)
            key = key_of(source_id)
            key_type = "global" if is_uuid(source_id) else "local"
        else:
            key = stable_id(text, stamps.get("created_at"))
            key_type = "content"
        if key_type == "local":
            metadata[SOURCE_ID] = source_id

        kind = fields.get("kind")
        author = metadata.get("author")
        row = imported_row(
            key,
            text,
            metadata,
            kind=self._options.kind or (kind if kind in KINDS else "semantic"),
            created=stamps.get("created_at"),
            utc_offset=self._dates.offset(fields["created_at"]) if "created_at" in stamps else None,
            updated=stamps.get("updated_at"),
            expires_at=stamps.get("expires_at"),
            author=check_text("The author", author, MAX_ID) if isinstance(author, str) else None,
        )
        ids = {field: _id_as_text(fields[field]) for field in _OWNER_FIELDS if field in fields}
        return Entry(owner_of(**ids), [row], key_type, match_columns=self._match_columns(names))

    def _read_date(self, value: Any, field: str, column: str) -> datetime:
        try:
            return self._dates.read(value)
        except UsageError as error:
            raise UsageError(f"{error} To keep {column!r} as text, give --column {field}=.") from error

    def _find_columns_by_field(self, names: tuple[str, ...]) -> dict[str, str]:
        """Find the column of each field. The caller's mapping comes first, and an empty name in it maps nothing."""
        mapped = self._options.columns
        # The names are reversed so that the first of two that normalise alike is the one that stays.
        available = {normalise_name(name): name for name in reversed(names)}
        columns = {}
        for field, wanted in mapped.items():
            if wanted:
                # The name of a field stands for its usual columns too, so author=user_id finds a column "User".
                spellings = [normalise_name(wanted), *_USUAL_COLUMNS.get(wanted, "").split()]
                if name := _first_available(spellings, available):
                    columns[field] = name
        available = {spelling: name for spelling, name in available.items() if name not in columns.values()}
        for field, usual in _USUAL_COLUMNS.items():
            if field not in mapped and (name := _first_available(usual.split(), available)):
                columns[field] = name
        return columns

    def _find_match_columns(self, names: tuple[str, ...]) -> MatchColumns:
        columns = self.columns_by_field(names)
        # A running number only helps with matching. It is no id, since inserting a row changes those below it.
        numbers = [name for name in names if normalise_name(name) in _NUMBER_COLUMNS and name not in columns.values()]
        title = columns.get("title", "")
        return MatchColumns(
            number=numbers[0] if numbers and "id" not in self._options.columns else "",
            date=columns.get("created_at", ""),
            question=title if normalise_name(title) in _QUESTION_COLUMNS.split() else "",
        )


def split_tags(value: Any) -> list[Any]:
    """Read tags from a list, from a list written out as JSON or Python, or from text with separators."""
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("[") and text.endswith("]"):
            with suppress(orjson.JSONDecodeError):
                return split_tags(orjson.loads(text))
            tags = [tag.strip(" '\"") for tag in text[1:-1].split(",")]
        else:
            tags = [tag.strip().removeprefix("#") for tag in _TAG_SEPARATOR.split(text)]
    else:
        tags = value if isinstance(value, list) else [value]
    return [tag if isinstance(tag, (dict, list)) else str(tag).strip() for tag in tags if tag not in (None, "")]


def _first_available(spellings: Iterable[str], available: Mapping[str, str]) -> str | None:
    return next((available[spelling] for spelling in spellings if spelling in available), None)


def _listed(names: Iterable[str]) -> str:
    shortened = [repr(name[:_MAX_LISTED_LENGTH]) for name in names]
    return ", ".join(shortened[:_MAX_LISTED_COLUMNS])


def _metadata_from_fields(fields: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    """The fields that are stored as metadata. A `metadata` or `kind` that is not valid is kept as a plain column."""
    metadata = {}
    if "metadata" in fields:
        try:
            metadata = dict(as_object("metadata", fields["metadata"]))
        except UsageError:
            metadata = {columns["metadata"]: fields["metadata"]}
    for field in _LABEL_FIELDS:
        if value := fields.get(field):
            metadata[field] = str(value).strip() if isinstance(value, (str, int, float)) else value
    if "tags" in fields:
        metadata["tags"] = split_tags(fields["tags"])
    if "kind" in fields and fields["kind"] not in KINDS:
        metadata[columns["kind"]] = fields["kind"]
    return metadata


def _date_as_metadata(written: Any, moment: datetime) -> str:
    """A day stays a day, and a time is given in UTC, so that filters can compare them as text."""
    return moment.date().isoformat() if is_bare_day(written, moment) else moment.astimezone(timezone.utc).isoformat()


def _has_value(value: Any) -> bool:
    return value is not None and str(value).strip().lower() not in _SPELLINGS_OF_NULL


def _id_as_text(value: Any) -> str:
    if isinstance(value, (dict, list)):  # MongoDB wraps an id in an object.
        return to_json("The id", {"id": value})
    if isinstance(value, float) and value.is_integer():  # A spreadsheet or pandas may have turned 7 into 7.0.
        return str(int(value))
    return str(value).strip()


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value
