import shutil

import pytest
from sqlalchemy import column, inspect, table, update

from langgraph_memory import Memory
from langgraph_memory.errors import FormatVersionError, StorageError
from langgraph_memory.storage import migrations
from langgraph_memory.storage.database import POSTGRES_SCHEMA
from langgraph_memory.storage.schema import FORMAT_VERSION
from tests.support.backends import backend  # noqa: F401
from tests.support.trust import execute, open_ledger, texts

NEXT = str(int(FORMAT_VERSION) + 1)
NEXT_FORMAT = """
from alembic import context, op
from sqlalchemy import Column, Text

revision, down_revision = "{next}", "{current}"

def upgrade():
    op.add_column("records", Column("mood", Text), schema=context.config.attributes["version_table_schema"])
    {then}
"""


def schema_of(memory):
    return POSTGRES_SCHEMA if memory.settings.postgres_url else None


def columns(memory, ledger):
    with ledger.db.connect() as connection:
        return {found["name"] for found in inspect(connection).get_columns("records", schema_of(memory))}


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Makes this release one that has a migration to the next format."""

    def install(then=""):
        scripts = shutil.copytree(migrations.SCRIPTS, tmp_path / "scripts")
        (scripts / "versions" / "next.py").write_text(NEXT_FORMAT.format(then=then, next=NEXT, current=FORMAT_VERSION))
        monkeypatch.setattr(migrations, "SCRIPTS", scripts)
        monkeypatch.setattr(migrations, "FORMAT_VERSION", NEXT)

    return install


def test_newer_format_is_refused_untouched(open_memory):
    """The error names both formats, and no byte of the folder changes."""
    with open_memory(background=False) as memory:
        memory.for_user("ann").add("tea")
        versions = table(migrations.VERSION_TABLE, column("version_num"), schema=schema_of(memory))
        execute(memory, update(versions).values(version_num="99"))
    before = {file: file.read_bytes() for file in memory.path.rglob("*")}
    with pytest.raises(FormatVersionError, match=rf"format 99.*up to {FORMAT_VERSION}"):
        open_memory()
    assert {file: file.read_bytes() for file in memory.path.rglob("*")} == before


def test_older_format_is_upgraded(open_memory, next_release):
    """Opening runs the migration once, and the memories are still there."""
    memory = open_memory()
    memory.for_user("ann").add("tea")
    with open_ledger(memory) as ledger:
        next_release()
        open_memory().close()
        assert "mood" in columns(memory, ledger)
    assert texts(open_memory().for_user("ann").search("tea")) == ["tea"]


def test_failed_upgrade_changes_nothing(memory, open_memory, next_release):
    """A migration that fails halfway is rolled back."""
    with open_ledger(memory) as ledger:
        next_release(then="op.execute('SELECT nonsense')")
        with pytest.raises(StorageError):
            open_memory()
        assert "mood" not in columns(memory, ledger)


def test_old_sqlite_is_named(tmp_path, monkeypatch):
    """The error gives both versions."""
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr("sqlite3.sqlite_version", "3.31.1")
    with pytest.raises(StorageError, match=r"SQLite 3\.35 or later.*3\.31\.1"):
        Memory(tmp_path / "store")
