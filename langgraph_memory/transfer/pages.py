"""Takes the records out of JSON objects that wrap them, such as `{"user_id": "mio", "results": [...]}`."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph_memory.transfer.column_names import is_usual, normalise_name
from langgraph_memory.transfer.entries import non_empty
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.report import Problem

_USUAL_LISTS = (
    *("results", "memories", "retrievedmemories", "documents"),
    *("notes", "items", "data", "records", "rows", "entries", "value"),
)
_RECORD_KEYS = ("id", "text", "content", "body", "memory", "fact", "answer")
_NEXT_PAGE_KEYS = (
    "next",
    "nextpagetoken",
    "nexttoken",
    "nextcursor",
    "hasmore",
    "continuationtoken",
    "@odata.nextlink",
)
_TOTAL_KEYS = ("total", "totalcount", "totalsize", "count")
_OTHER_PAGE_KEYS = ("previous", "relations", "rid")
_INHERITED_FIELDS = ("user_id", "tenant_id", "conversation")
_DATE_FIELD = "created_at"


def is_record(fields: Mapping[str, Any]) -> bool:
    """An object that has an id or a text is a record itself, even if it also holds a list."""
    return any(normalise_name(key) in _RECORD_KEYS and not is_record_list(value) for key, value in fields.items())


def is_record_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def is_empty_page(fields: Mapping[str, Any]) -> bool:
    """Google's services leave the list out of a page that has no records."""
    return all(normalise_name(key) in (*_NEXT_PAGE_KEYS, *_TOTAL_KEYS, *_OTHER_PAGE_KEYS) for key in fields)


class Pages:
    """Unwraps the pages of one file, and notices when they are only a part of an export."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._total = 0
        self._count = 0
        self._has_next = False
        self._missing = 0

    def holds_records(self, key: str, fields: Mapping[str, Any]) -> bool:
        """Whether a list under this key holds the records of an object that has these fields."""
        if self._options.table:
            return key == self._options.table
        return normalise_name(key) in _USUAL_LISTS and not is_record(fields)

    def records_in(self, value: Any) -> list[Any]:
        """The records of a list or a page, or else the value itself as the only record."""
        if not isinstance(value, dict):
            return value if isinstance(value, list) else [value]
        lists = [key for key, item in value.items() if item == [] or is_record_list(item)]
        keys = [key for key in lists if self.holds_records(key, value)]
        if not keys and not (value and is_empty_page(value)):
            return [value]
        fields = {key: item for key, item in value.items() if key not in keys}
        inherited = self.inherited(fields)
        records = [with_inherited(record, inherited) for key in keys for record in value[key]]
        self.end_page(fields, len(records))
        return records

    def inherited(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """What a page says of all its records: whose they are and, for a conversation, its id and date.

        The date of any other page is more likely that of the export.
        """
        wanted = list(_INHERITED_FIELDS)
        if any(is_usual(key, "conversation") for key in fields):
            wanted.append(_DATE_FIELD)
        mapped = {normalise_name(name) for name in self._options.columns.values()}
        return {
            key: value
            for key, value in non_empty(fields).items()
            if key == "scope" or is_usual(key, *wanted) or normalise_name(key) in mapped
        }

    def end_page(self, fields: Mapping[str, Any], count: int) -> None:
        """Take note of a page that had `count` records beside these fields."""
        inherited = self.inherited(fields)
        for key, value in non_empty(fields).items():
            if is_record_list(value):
                self._options.remark(f"The list {key!r} was not read.")
            elif is_usual(key, _DATE_FIELD) and key not in inherited:
                self._options.remark(
                    f"The {key!r} beside the list may be the export's own date, so it dates no record. "
                    f"If it is theirs, give --column {_DATE_FIELD}={key}."
                )
        values = {normalise_name(key): value for key, value in fields.items()}
        total = next((values[key] for key in _TOTAL_KEYS if type(values.get(key)) is int), 0)
        # A file may hold several listings, such as one for each user. Each has its own total.
        if total != self._total or self._count >= self._total:
            self._missing += max(0, self._total - self._count)
            self._total, self._count = total, 0
        self._count += count
        self._has_next = any(values.get(key) for key in _NEXT_PAGE_KEYS)

    def problems(self, where: str) -> Iterator[Problem]:
        """Say what the file lacks. Call it after the last page."""
        missing = self._missing + max(0, self._total - self._count)
        if missing or self._has_next:
            cause = (
                f"its pages count {missing:,} more records than it has"
                if missing
                else "its last page names a next page"
            )
            yield Problem(where, f"More records exist than this file holds: {cause}. Fetch every page into it.")


def with_inherited(record: Any, inherited: Mapping[str, Any]) -> Any:
    """Give a record what its page says of it, unless it says otherwise itself."""
    if not inherited or not isinstance(record, dict):
        return record
    own = non_empty(record)
    stated = [field for field in (*_INHERITED_FIELDS, _DATE_FIELD) if any(is_usual(key, field) for key in own)]
    return record | {key: value for key, value in inherited.items() if key not in own and not is_usual(key, *stated)}
