"""A format 1 store becomes just what a new store is, on SQLite and on Postgres."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import Boolean, inspect

from langgraph_memory.storage.database import POSTGRES_SCHEMA
from langgraph_memory.storage.folder import LEDGER_FILE
from langgraph_memory.storage.schema import tables
from langgraph_memory.testing import HashEmbeddings
from tests.formats.freeze import USER
from tests.search.test_spellings import found_by_keywords
from tests.storage.test_derivation import assert_up_to_date
from tests.support.backends import backend  # noqa: F401
from tests.support.trust import open_ledger

FROZEN = Path(__file__).with_name("1")
OPTIONS = {"embeddings": HashEmbeddings(64), "background": False}


def copy_to_postgres(ledger_file, url):
    """Create format 1's tables, and fill them with the rows of a format 1 file."""
    import psycopg

    with psycopg.connect(url) as target, closing(sqlite3.connect(ledger_file)) as source:
        target.execute(FROZEN.with_name("1-postgres.sql").read_text())
        old_names = {name for (name,) in source.execute("SELECT name FROM sqlite_master")}
        for name, table in tables.tables.items():
            if name not in old_names:
                continue
            rows = source.execute(f"SELECT * FROM {name}")
            is_flag = [isinstance(column.type, Boolean) for column in table.columns][: len(rows.description)]
            values = [[bool(cell) if flag else cell for cell, flag in zip(row, is_flag, strict=True)] for row in rows]
            marks = ", ".join(["%s"] * len(is_flag))
            target.cursor().executemany(f"INSERT INTO {POSTGRES_SCHEMA}.{name} VALUES ({marks})", values)
        for name, last_id in source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
            (key,) = tables.tables[name].primary_key
            sequence = [f"{POSTGRES_SCHEMA}.{name}", key.name, last_id]
            target.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", sequence)


@pytest.fixture
def upgraded(open_memory, tmp_path, backend):  # noqa: F811
    shutil.copytree(FROZEN, tmp_path / "store")
    if backend:
        copy_to_postgres(tmp_path / "store" / LEDGER_FILE, backend["postgres_url"])
    return open_memory(**OPTIONS)


def schema_of(memory):
    """The columns in their order, the keys and the indexes of every table."""
    with open_ledger(memory) as ledger, ledger.db.connect() as connection:
        inspector, schema = inspect(connection), None if ledger.db.file else POSTGRES_SCHEMA
        found = {}
        for name in inspector.get_table_names(schema):
            indexes = inspector.get_indexes(name, schema)
            for index in indexes:
                index["dialect_options"] = {key: str(value) for key, value in index.get("dialect_options", {}).items()}
            found[name] = (
                [{**column, "type": repr(column["type"])} for column in inspector.get_columns(name, schema)],
                inspector.get_pk_constraint(name, schema),
                inspector.get_unique_constraints(name, schema),
                indexes,
            )
        return found


def assert_whole(memory):
    assert (memory.flush(), memory.doctor()) == ([], [])
    assert "derive" not in memory.status().pending
    assert_up_to_date(memory)
    assert found_by_keywords(memory.for_user(**USER), "permits") == {"Parking permit 4821"}


def test_the_migration_gives_the_schema_of_a_new_store(upgraded, open_memory, tmp_path):
    """No column, key or index differs."""
    migrated = schema_of(upgraded)
    if upgraded.settings.postgres_url:
        with open_ledger(upgraded) as ledger, ledger.db.write() as connection:
            connection.exec_driver_sql(f"DROP SCHEMA {POSTGRES_SCHEMA} CASCADE")
    assert migrated.keys() > tables.tables.keys()
    assert migrated == schema_of(open_memory(path=tmp_path / "new", **OPTIONS))


@pytest.mark.slow
def test_its_rows_are_derived_again(upgraded):
    """Opening queues the work, the doctor finds no fault in that, and `flush` waits for it."""
    assert upgraded.status().pending["derive"] == 4
    assert found_by_keywords(upgraded.for_user(**USER), "permits") == {"Parking permit 4821"}
    assert upgraded.doctor() == []
    assert_whole(upgraded)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["embedded"], indirect=True)
def test_a_backup_takes_the_queued_work_along(upgraded, open_memory, tmp_path):
    """The copy of a store that has only just been upgraded finishes the work itself."""
    upgraded.backup(tmp_path / "copy")
    copy = open_memory(path=tmp_path / "copy", **OPTIONS)
    assert copy.status().pending["derive"] == 4
    assert_whole(copy)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["embedded"], indirect=True)
def test_a_move_takes_the_queued_work_along(servers, upgraded, open_memory):
    """So does its copy on the servers."""
    upgraded.move_to(**servers)
    moved = open_memory(**OPTIONS, **servers)
    assert moved.status().pending["derive"] == 4
    assert_whole(moved)
