"""Format 2 adds time zones, dates in texts, the state of jobs, the extractor's usage, recalls and removals."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, Text, column, false, table, text

revision = "2"
down_revision = "1"

_DAY = 86_400_000_000


def upgrade() -> None:
    schema = op.get_context().version_table_schema
    counters = ("calls", "input_tokens", "output_tokens", "cached_tokens", "estimated_calls")
    op.create_table(
        "extractor_usage",
        Column("space", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in counters),
        schema=schema,
    )
    op.add_column("jobs", Column("rate_limited", Boolean, nullable=False, server_default=false()), schema=schema)
    op.create_table(
        "recalls",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("record_pk", BigInteger, nullable=False),
        Column("entries", Text, nullable=False),
        schema=schema,
        sqlite_autoincrement=True,
    )
    op.create_index("recalls_by_record", "recalls", ["record_pk"], schema=schema)
    op.add_column("spaces", Column("timezone", Text), schema=schema)
    op.add_column("spaces", Column("removed", BigInteger, nullable=False, server_default="0"), schema=schema)
    op.create_table(
        "removals",
        Column("space_id", BigInteger, primary_key=True, autoincrement=False),
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        Column("record_pk", BigInteger, nullable=False),
        sqlite_with_rowid=False,
        schema=schema,
    )
    op.add_column("records", Column("utc_offset", Integer), schema=schema)
    # Format 1 stored a bare date as midnight in UTC. Without an offset of 0, it would be a day early in the Americas.
    records = table("records", column("valid_from", BigInteger), column("utc_offset", Integer), schema=schema)
    op.execute(records.update().where(records.c.valid_from % _DAY == 0).values(utc_offset=0))
    op.add_column("records", Column("dates", Text), schema=schema)
    op.add_column("records", Column("last_date", Integer), schema=schema)
    is_dated = text("last_date IS NOT NULL")
    op.create_index(
        "records_by_last_date",
        "records",
        ["space_id", "last_date"],
        schema=schema,
        sqlite_where=is_dated,
        postgresql_where=is_dated,
    )
    op.add_column("passages", Column("backlog_order", BigInteger, nullable=False, server_default="0"), schema=schema)
    is_unembedded = text("stage = 0")
    op.create_index(
        "passages_to_embed",
        "passages",
        ["space_id", "stage", "backlog_order", "id"],
        schema=schema,
        sqlite_where=is_unembedded,
        postgresql_where=is_unembedded,
    )
