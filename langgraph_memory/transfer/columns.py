"""Makes a memory of a record with named fields: a table's row, a JSON object or a file's front matter.

Here a *column* is a name in the source, and a *field* is what we take it for, such as `text` or `created_at`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from langgraph_memory.errors import UsageError
from langgraph_memory.models.messages import role_named, text_of
from langgraph_memory.scopes import KINDS
from langgraph_memory.storage.rows import stable_id
from langgraph_memory.support.limits import MAX_ID, check_text
from langgraph_memory.transfer import column_names, flat
from langgraph_memory.transfer.cells import (
    as_lines,
    date_as_metadata,
    has_value,
    id_as_text,
    number_as_text,
    split_tags,
)
from langgraph_memory.transfer.column_names import normalise_name
from langgraph_memory.transfer.dates import RANGE_ARROW, DateParser, NotADateError, stamp_of
from langgraph_memory.transfer.entries import (
    SOURCE_ID,
    Entry,
    KeyType,
    MatchColumns,
    Owner,
    UnreadableSourceError,
    as_object,
    imported_row,
    is_uuid,
    key_of,
    message_entries,
    owner_of,
)
from langgraph_memory.transfer.options import Options

SAMPLE_ROWS = 200
"""How many of a table's first rows `accept_header` should be shown."""

_LABEL_FIELDS = ("title", "topic", "project", "author")
_DATE_FIELDS = ("created_at", "updated_at", "expires_at")
_OWNER_FIELDS = ("tenant_id", "team_id", "user_id")
_MESSAGE_FIELDS = ("namespace", "kind", "form", "thread_id", "role", "name", "pending")
_MAX_LISTED_COLUMNS = 30
_MAX_LISTED_LENGTH = 40


class ColumnMapper:
    """Works out which column of a record holds which field, and builds the record's entry.

    Args:
        source: The name of the source, after which a chat log with no conversation column names its thread.
        name_column: The column that holds each row's name, if the format says which it is.
        is_note_app: Whether the columns are properties in a note app, which people name and fill as they like.
    """

    def __init__(
        self, options: Options, source: str = "", *, name_column: str | None = None, is_note_app: bool = False
    ) -> None:
        unknown = sorted(options.columns.keys() - column_names.USUAL.keys())
        if unknown:
            known = ", ".join(column_names.USUAL)
            raise UsageError(f"{unknown[0]!r} is not a field to map a column to. Use one of: {known}.")
        self._options = options
        self._name_column = name_column
        self._is_note_app = is_note_app
        self._mapped = {"title": name_column, **options.columns} if name_column else dict(options.columns)
        self._default_thread = f"import-{source}"[:MAX_ID]
        self._dates = DateParser(options)
        # Most records of a source have the same columns, so each set of names is looked at once.
        self.columns_by_field = lru_cache(maxsize=256)(self._find_columns_by_field)
        self._match_columns = lru_cache(maxsize=256)(self._find_match_columns)

    def has_column_for(self, field: str, names: Iterable[str]) -> bool:
        return field in self.columns_by_field(tuple(names))

    def accept_header(self, names: Iterable[str], sample: Sequence[Mapping[str, Any]]) -> None:
        """Settle how a table is read, from its header and first rows, and report it. Stop if it cannot be read."""
        names = tuple(names)
        if flat.has_export_columns(names):
            return
        if "role" not in self._mapped and (speaker := _speaker_column(names, sample)):
            self._mapped["role"] = speaker
            self.columns_by_field.cache_clear()
        columns = self.columns_by_field(names)
        for field, name in self._options.columns.items():
            if name and field not in columns and field not in self._fields_in_metadata(sample, columns):
                raise UnreadableSourceError(f"There is no column {name!r}. The columns are: {_listed(names)}.")
        # Rows that have a name can do without a text, unless their real content may be nested in them.
        is_list_of_names = _is_named(columns) and not any(_has_nested_objects(record) for record in sample)
        if "text" not in columns and not is_list_of_names:
            raise UnreadableSourceError(
                f"Name the column that holds the text, as --column text=NAME. The columns are: {_listed(names)}."
            )
        self._report_mapping(names, sample)

    def entries(self, record: Mapping[str, Any], *, default_id: Any = None) -> Iterator[Entry]:
        """Yield the entry for a table's row. A chat log's row is a message, and yields nothing if that is not kept."""
        columns = self.columns_by_field(tuple(record))
        if not self._mapped.get("role") or flat.is_exported(record):
            yield self.entry(record, default_id=default_id)
            return
        text_column = columns.get("text", "")
        content = record.get(text_column)
        text = text_of(content) if isinstance(content, list) else content
        role = record.get(columns.get("role", ""))
        if text in (None, "") or role_named(role) == "system":  # A message that only calls a tool has no text.
            self._options.remark("System messages and messages with no text were skipped.")
            return
        entry = self.entry({**record, text_column: text}, default_id=default_id)
        (note,) = entry.rows
        thread = id_as_text(record.get(columns.get("conversation", "")) or self._default_thread)
        name = next((value for key, value in record.items() if normalise_name(key) in column_names.NAMES), None)
        for message in message_entries(Owner(), thread, note.key, role, note.text, name=name):
            (row,) = message.rows
            # The row keeps the key and the values that it has as a table's row, so that it is matched like one.
            spoken = {field: getattr(row, field) for field in _MESSAGE_FIELDS}
            yield entry._replace(rows=[note._replace(**spoken)])

    def entry(self, record: Mapping[str, Any], *, default_id: Any = None, text: str | None = None) -> Entry:
        """Build the note for a record. If `text` is given, a column that looks like the text becomes metadata."""
        if flat.is_exported(record):
            return flat.from_fields(record if text is None else {**record, "text": text}, self._dates)
        names = tuple(record)
        columns = self.columns_by_field(names)
        metadata = {
            name: value
            for name, value in record.items()
            if value not in (None, "") and name not in column_names.VECTORS
        }
        fields = {field: metadata[name] for field, name in columns.items() if name in metadata}
        if text is None:
            text = _text_of_record(metadata, fields, columns)
        else:
            columns = {field: name for field, name in columns.items() if field != "text"}

        # The values that are taken for a field move out of the metadata.
        for field, name in columns.items():
            if field not in ("role", "conversation") and normalise_name(name) not in column_names.ALSO_METADATA:
                metadata.pop(name, None)
        metadata |= _metadata_from_fields(fields, columns)
        stamps = self._read_dates(fields, columns, metadata)
        self._fill_from_metadata(metadata, fields, stamps)

        source_id = fields.get("id", default_id)
        key_type: KeyType
        if has_value(source_id):
            source_id = id_as_text(source_id)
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
        ids = {field: id_as_text(fields[field]) for field in _OWNER_FIELDS if field in fields}
        return Entry(owner_of(**ids), [row], key_type, match_columns=self._match_columns(names))

    def _read_dates(
        self, fields: Mapping[str, Any], columns: Mapping[str, str], metadata: dict[str, Any]
    ) -> dict[str, int]:
        """Return the time of each date field, and put it into the metadata in a form that filters can compare."""
        stamps = {}
        for field in _DATE_FIELDS:
            written = fields.get(field)
            if not has_value(written):
                continue
            column = columns[field]
            try:
                moment = self._dates.read(written)
            except UsageError as error:
                if self._is_note_app and isinstance(error, NotADateError):
                    self._remark_on_text_date(column)
                    metadata[column] = written
                    continue
                raise UsageError(f"{error} To keep {column!r} as text, give --column {field}=.") from error
            stamps[field] = stamp_of(moment)
            metadata[column] = date_as_metadata(written, moment)
            if end := str(written).partition(RANGE_ARROW)[2].strip():
                metadata[f"{column} end"] = end
        return stamps

    def _fill_from_metadata(self, metadata: dict[str, Any], fields: dict[str, Any], stamps: dict[str, int]) -> None:
        """Take an owner or a date that a record lacks from a second column for it, or from inside its `metadata`."""
        for field, name in self.columns_by_field(tuple(metadata)).items():
            value = metadata[name]
            if field in _OWNER_FIELDS and field not in fields and value not in (None, ""):
                fields[field] = value
            elif field == "author" and field in self._mapped:
                metadata.setdefault(field, value)
            elif field in ("created_at", "updated_at") and field not in stamps and has_value(value):
                try:
                    stamps[field] = stamp_of(self._dates.read(value))
                    fields[field] = value
                except UsageError:  # Metadata is free in form, so a "timestamp" there may be a place in a video.
                    self._remark_on_text_date(name)

    def _remark_on_text_date(self, column: str) -> None:
        self._options.remark(f"Some values of {column!r} are no dates, or ambiguous. They were kept as text.")

    def _fields_in_metadata(self, sample: Sequence[Mapping[str, Any]], columns: Mapping[str, str]) -> set[str]:
        """The fields that `_fill_from_metadata` will find in the `metadata` of these records."""
        objects = [record.get(columns.get("metadata", "")) for record in sample]
        names = {name: None for value in objects if isinstance(value, dict) for name in value}
        return self.columns_by_field(tuple(names)).keys() & {*_OWNER_FIELDS, "author", "created_at", "updated_at"}

    def _report_mapping(self, names: tuple[str, ...], sample: Sequence[Mapping[str, Any]]) -> None:
        columns = self.columns_by_field(names)
        sentences = ["Read " + ", ".join(f"{name!r} as {field}" for field, name in columns.items()) + "."]
        if "text" not in columns:
            sentences.append("Each row's text is its name and its other values, unless you give --column text=NAME.")
        others = [name for name in names if name not in (*columns.values(), *column_names.VECTORS)]
        if others:
            sentences.append(f"Kept as metadata: {_listed(others)}.")
        settled = {*columns, *self._mapped, *self._fields_in_metadata(sample, columns)}
        possible_by_field = {"role": [name for name in others if _holds_only_roles(name, sample)]}
        for field, pattern in column_names.POSSIBLE.items():
            possible_by_field[field] = [name for name in others if pattern.fullmatch(normalise_name(name))]
        for field, possible in possible_by_field.items():
            if possible and field not in settled:
                sentences.append(
                    f"No column was read as {field}. If it is {_listed(possible)}, give --column {field}=NAME."
                )
        self._options.remark(" ".join(sentences))

    def _find_columns_by_field(self, names: tuple[str, ...]) -> dict[str, str]:
        """Find the column of each field. The caller's mapping comes first, and an empty name in it maps nothing."""
        # The names are reversed so that the first of two that normalise alike is the one that stays.
        available = {normalise_name(name): name for name in reversed(names)}
        columns = {}
        for field, wanted in self._mapped.items():
            if wanted:
                # The name of a field stands for its usual columns too, so author=user_id finds a column "User".
                spellings = [normalise_name(wanted), *column_names.USUAL.get(wanted, "").split()]
                if name := _first_available(spellings, available):
                    columns[field] = name
        if "role" in columns:  # In a chat log, a name is the speaker's.
            available = {spelling: name for spelling, name in available.items() if spelling not in column_names.NAMES}
        if self._is_note_app and "user_id" not in self._mapped and column_names.VAGUE_OWNER in available:
            name = available.pop(column_names.VAGUE_OWNER)
            self._options.remark(f"The property {name!r} names no owner, unless you give --column user_id={name}.")
        for field, usual in column_names.USUAL.items():
            if field in self._mapped or (field == "conversation" and "role" not in columns):
                continue
            unused = {spelling: name for spelling, name in available.items() if name not in columns.values()}
            if name := _first_available(usual.split(), unused):
                columns[field] = name
        return columns

    def _find_match_columns(self, names: tuple[str, ...]) -> MatchColumns:
        columns = self.columns_by_field(names)
        # A running number only helps with matching. It is no id, since inserting a row changes those below it.
        unused = [name for name in names if name not in columns.values()]
        numbers = [name for name in unused if normalise_name(name) in column_names.NUMBERS]
        title = columns.get("title", "")
        is_unique = normalise_name(title) in (*column_names.QUESTIONS, *column_names.NAMES)
        return MatchColumns(
            number=numbers[0] if numbers and "id" not in self._mapped else "",
            date=columns.get("created_at", ""),
            name=title if is_unique or title == self._name_column or "text" not in columns else "",
        )


def _speaker_column(names: Sequence[str], sample: Sequence[Mapping[str, Any]]) -> str | None:
    """The column that makes a table a chat log: the assistant speaks in it, and its other values are roles too."""
    for name in names:
        if normalise_name(name) in column_names.SPEAKERS:
            values = [str(record[name]).lower() for record in sample if record.get(name)]
            roles = [role_named(value) for value in values]
            # Words such as "agent" are also jobs, so it takes a plainer one to outweigh a value that is no role.
            is_mostly_chat = roles.count("user") + roles.count("assistant") > len(roles) / 2
            if ("assistant" in roles and all(roles)) or (is_mostly_chat and not {"assistant", "ai"}.isdisjoint(values)):
                return name
    return None


def _holds_only_roles(name: str, sample: Sequence[Mapping[str, Any]]) -> bool:
    roles = [role_named(record[name]) for record in sample if record.get(name)]
    return normalise_name(name) in column_names.SPEAKERS and "user" in roles and all(roles)


def _is_named(columns: Mapping[str, str]) -> bool:
    """Whether a row says something without a text. A question does not, since it lacks its answer."""
    return "title" in columns and normalise_name(columns["title"]) not in column_names.QUESTIONS


def _has_nested_objects(record: Mapping[str, Any]) -> bool:
    values = [value for name, value in record.items() if not column_names.is_usual(name, "metadata", "id")]
    return any(isinstance(value[0] if value and isinstance(value, list) else value, dict) for value in values)


def _text_of_record(values: Mapping[str, Any], fields: Mapping[str, Any], columns: Mapping[str, str]) -> Any:
    """The value of a record's text column or, if it has none, its name with its other values."""
    if "text" in fields or not ("title" in fields and _is_named(columns)):
        return number_as_text(fields.get("text", ""))
    left_out = [columns.get(field) for field in ("title", "id", "kind", "metadata", *_OWNER_FIELDS)]
    # A running number is left out too, or else inserting a row would change the text of those below it.
    others = {
        name: value
        for name, value in values.items()
        if name not in left_out and normalise_name(name) not in column_names.NUMBERS
    }
    return "\n".join([str(fields["title"]).strip(), *as_lines(others)])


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
    if "aliases" in fields and fields["aliases"] != []:
        metadata["aliases"] = fields["aliases"]
    if "kind" in fields and fields["kind"] not in KINDS:
        metadata[columns["kind"]] = fields["kind"]
    return metadata
