"""The ledger's tables. A change here needs a migration, and raises the format version."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text, false, text

FORMAT_VERSION = "2"

tables = MetaData()

# Paths are selected by range, so Postgres must order them byte by byte, as SQLite does.
_Path = Text().with_variant(Text(collation="C"), "postgresql")


def _serial(name: str) -> Column[int]:
    return Column(name, BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _partial_index(name: str, where: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


# Settings of the whole store, such as its embedder.
meta = Table("meta", tables, Column("key", Text, primary_key=True), Column("value", Text, nullable=False))

# One row for each user, team or tenant. `rows.Space` explains the columns.
spaces = Table(
    "spaces",
    tables,
    _serial("id"),
    Column("path", _Path, nullable=False, unique=True),
    Column("version", BigInteger, nullable=False),
    Column("reset", BigInteger, nullable=False),
    Column("retracted", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sealed", BigInteger, nullable=False),
    Column("unsealed", BigInteger, nullable=False),
    Column("dedicated", Boolean, nullable=False),
    Column("timezone", Text),
    Column("removed", BigInteger, nullable=False, server_default="0"),
    sqlite_autoincrement=True,
)

# One row for each revision of a memory or store item. `rows.Row` explains the columns.
records = Table(
    "records",
    tables,
    _serial("pk"),
    Column("space_id", BigInteger, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("namespace", _Path, nullable=False),
    Column("key", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("kind", Text),
    Column("layer", Text, key="subscope", nullable=False),
    Column("form", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("metadata", Text, nullable=False),
    Column("value", Text),
    Column("sources", Text, nullable=False),
    Column("thread_id", Text),
    Column("seq", Integer),
    Column("role", Text),
    Column("name", Text),
    Column("author", Text),
    Column("origin", _Path),
    Column("traits", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("valid_from", BigInteger, nullable=False),
    Column("valid_to", BigInteger),
    Column("ttl", BigInteger),
    Column("expires_at", BigInteger),
    Column("cause", Text, nullable=False),
    Column("ended_at", BigInteger),
    Column("end_cause", Text),
    Column("pending", Integer),
    Column("utc_offset", Integer),
    Column("dates", Text),
    Column("last_date", Integer),
    Index("records_by_id", "space_id", "id", "revision", unique=True),
    Index("records_by_key", "namespace", "key"),
    Index("records_by_version", "space_id", "version"),
    Index("records_by_age", "space_id", "created_at"),
    _partial_index("records_by_thread", "thread_id IS NOT NULL", "space_id", "thread_id", "seq"),
    _partial_index("records_by_origin", "origin IS NOT NULL", "origin"),
    _partial_index("records_by_expiry", "expires_at IS NOT NULL", "expires_at"),
    _partial_index("records_by_pending", "pending IS NOT NULL", "space_id", "pending"),
    _partial_index("records_by_end", "ended_at IS NOT NULL", "space_id", "ended_at"),
    _partial_index("records_by_last_date", "last_date IS NOT NULL", "space_id", "last_date"),
    Index("records_by_traits", "space_id", "form", "traits"),
    sqlite_autoincrement=True,
)

# The rows that were last deleted from each space, by which a copy in RAM catches up. They are numbered from 1.
removals = Table(
    "removals",
    tables,
    Column("space_id", BigInteger, primary_key=True, autoincrement=False),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("record_pk", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The searchable parts of each record's text. `rows.Passage` explains the columns.
passages = Table(
    "passages",
    tables,
    _serial("id"),
    Column("record_pk", BigInteger, nullable=False),
    Column("space_id", BigInteger, nullable=False),
    Column("stage", Integer, nullable=False),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("terms", LargeBinary, nullable=False),
    Column("vector", LargeBinary),
    Column("backlog_order", BigInteger, nullable=False, server_default="0"),
    Index("passages_by_record", "record_pk"),
    Index("passages_by_space", "space_id", "id"),
    Index("passages_by_stage", "space_id", "stage", "id"),
    _partial_index("passages_to_embed", "stage = 0", "space_id", "stage", "backlog_order", "id"),
    sqlite_autoincrement=True,
)

# What was recalled for a user's message. `entries` is a JSON list of `conversations.RecallEntry`, and holds no text.
recalls = Table(
    "recalls",
    tables,
    _serial("id"),
    Column("record_pk", BigInteger, nullable=False),
    Column("entries", Text, nullable=False),
    Index("recalls_by_record", "record_pk"),
    sqlite_autoincrement=True,
)

# The keyword index. `data` holds the `rows.POSTING` entries of one term in one segment.
postings = Table(
    "postings",
    tables,
    Column("space_id", BigInteger, primary_key=True, autoincrement=False),
    Column("term", Integer, primary_key=True, autoincrement=False),
    Column("segment", BigInteger, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# Which users' spaces (`reader_id`) may repeat something from a team's or tenant's space (`space_id`).
readers = Table(
    "readers",
    tables,
    Column("space_id", BigInteger, primary_key=True, autoincrement=False),
    Column("reader_id", BigInteger, primary_key=True, autoincrement=False, index=True),
)

# Who began each thread, and the thread's state.
threads = Table(
    "threads",
    tables,
    Column("id", Text, primary_key=True),
    Column("owner", _Path, key="space", nullable=False, index=True),
    Column("layer", Text, key="subscope", nullable=False),
    Column("notes", Text, key="state", nullable=False),
    Column("used_at", BigInteger, nullable=False),
    Column("erased", Boolean, nullable=False, index=True),
)

# The cache of answers.
answers = Table(
    "answers",
    tables,
    _serial("id"),
    Column("space_id", BigInteger, nullable=False),
    Column("key", Text, nullable=False),
    Column("entry", Text, nullable=False),
    Column("vector", LargeBinary, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Index("answers_by_key", "space_id", "key"),
    Index("answers_by_expiry", "expires_at"),
    sqlite_autoincrement=True,
)

# The queue of background work. `jobs.Job` explains the columns.
jobs = Table(
    "jobs",
    tables,
    _serial("id"),
    Column("kind", Text, nullable=False),
    Column("space_id", BigInteger, nullable=False),
    Column("key", Text, nullable=False),
    Column("generation", BigInteger, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("due_at", BigInteger, nullable=False),
    Column("holder", Text),
    Column("leased_until", BigInteger, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("error", Text),
    Column("parked", Boolean, nullable=False),
    Column("rate_limited", Boolean, nullable=False, server_default=false()),
    Index("jobs_by_subject", "space_id", "kind", "key", unique=True),
    Index("jobs_by_due", "kind", "due_at"),
    _partial_index("jobs_by_holder", "holder IS NOT NULL", "holder"),
    sqlite_autoincrement=True,
)

# The extractor's calls and tokens for each user, by the path of their space. `records.Usage` explains the columns.
extractor_usage = Table(
    "extractor_usage",
    tables,
    Column("space", _Path, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("estimated_calls", BigInteger, nullable=False),
)

# Who did what to which scope. It never holds content.
audit = Table(
    "audit",
    tables,
    _serial("id"),
    Column("at", BigInteger, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("scope", _Path, nullable=False, index=True),
    Column("record_id", Text),
    Column("count", Integer, nullable=False),
    sqlite_autoincrement=True,
)
