"""Brings a ledger to this release's format. Alembic's revision is the format version."""

import threading
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, column, inspect, select, table

from langgraph_memory.errors import FormatVersionError, StorageError
from langgraph_memory.storage.database import POSTGRES_SCHEMA, Database
from langgraph_memory.storage.schema import FORMAT_VERSION, tables

VERSION_TABLE = "ledger_format"
SCRIPTS = Path(__file__).parent
# Alembic keeps its context in a global variable, so only one thread may use it at a time.
_ALEMBIC_LOCK = threading.Lock()


def _stored_format(connection: Connection, schema: str | None) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE, schema):
        return None
    return connection.scalar(select(table(VERSION_TABLE, column("version_num"), schema=schema)))


def _is_older(version: str) -> bool:
    return version.isdigit() and int(version) < int(FORMAT_VERSION)


def migrate(db: Database) -> None:
    """Create an empty ledger, upgrade an older one in one transaction, and refuse a newer one."""
    schema = None if db.file else POSTGRES_SCHEMA
    with db.connect() as connection:
        found = _stored_format(connection, schema)
    if found == FORMAT_VERSION:
        return
    if found is not None and not _is_older(found):
        raise FormatVersionError(
            f"This store has format {found}, and this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade langgraph_memory. The store was not changed."
        )
    # Several processes may create the store at once. A file lock orders them on SQLite, an advisory lock on Postgres.
    file_lock = FileLock(db.file.with_suffix(".lock"), mode=0o600) if db.file else nullcontext()
    with _ALEMBIC_LOCK, file_lock:
        if db.file:
            with db.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with db.write() as connection:
            if schema:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock(hashtext('{schema}'))")
                _ensure_schema(connection, schema)
            _upgrade(connection, schema)


def _ensure_schema(connection: Connection, schema: str) -> None:
    """Postgres checks the right to create a schema even with IF NOT EXISTS, so this looks for the schema first."""
    if inspect(connection).has_schema(schema):
        return
    rights = "SELECT current_user, has_database_privilege(current_database(), 'CREATE')"
    role, may_create = connection.exec_driver_sql(rights).one()
    if not may_create:
        raise StorageError(
            f"The Postgres role {role} may not create the store's schema. "
            f'Have an administrator run: CREATE SCHEMA {schema} AUTHORIZATION "{role}"'
        )
    connection.exec_driver_sql(f"CREATE SCHEMA {schema}")


def _upgrade(connection: Connection, schema: str | None) -> None:
    # Alembic is slow to import, and opening a store of the current format does not need it.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table_schema": schema})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    if _stored_format(connection, schema) is None:
        tables.create_all(connection)
        command.stamp(config, FORMAT_VERSION)
    else:
        command.upgrade(config, FORMAT_VERSION)
