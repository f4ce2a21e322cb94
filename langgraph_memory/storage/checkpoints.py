"""The database under the checkpointer: LangGraph's own savers, and SQL for the operations that they lack."""

from __future__ import annotations

import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from tenacity import Retrying, retry_if_exception_message, stop_after_delay, wait_random

from langgraph_memory.errors import MissingExtraError, StorageError, UsageError
from langgraph_memory.storage import scrubbing
from langgraph_memory.storage.database import LOCK_WAIT_SECONDS, POSTGRES_SCHEMA, Database
from langgraph_memory.storage.lineage import Lineage, PruningPlan
from langgraph_memory.support import forks

if TYPE_CHECKING:
    from langgraph.checkpoint.postgres import PostgresSaver

_SQLITE_PRAGMAS = (
    "auto_vacuum=FULL",  # The file shrinks when checkpoints are deleted.
    "secure_delete=ON",
    "synchronous=NORMAL",  # A commit does not wait for the disk, but still survives a killed process.
    "wal_autocheckpoint=100",
    "journal_size_limit=500000",
)
# Emptying the journal waits for other processes' reads. This process's turns wait behind it, so the wait is short.
_JOURNAL_WAIT_MS = 100
_JOURNAL_WAIT_IN_PURGE_MS = 2000

_POSTGRES_SETUP_LOCK = 0x6C676D5F636B7074
"""The key of the advisory lock under which the tables are created. It is "lgm_ckpt" in ASCII."""
_SETUP_LOCK_POLL_SECONDS = 0.05
# LangGraph's saver names no schema. Its tables are used wherever they already are. New ones go to the role's default
# schema, where other LangGraph programs look for them, or to the ledger's if the role may not create any there.
_BELONGS_IN_LEDGER_SCHEMA = f"""
    SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = '{POSTGRES_SCHEMA}' AND tablename = 'checkpoint_migrations')
        OR (has_table_privilege(to_regclass('checkpoints'), 'INSERT') IS NOT TRUE
            AND has_schema_privilege(current_schema(), 'CREATE') IS NOT TRUE)
"""

_CHECKPOINT_COLUMNS = "checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata"
_ONE_CHECKPOINT = "thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
_DELETE_UNUSED_BLOBS = """
    DELETE FROM checkpoint_blobs b WHERE b.thread_id = ? AND NOT EXISTS (
        SELECT FROM checkpoints c WHERE c.thread_id = b.thread_id AND c.checkpoint_ns = b.checkpoint_ns
        AND c.checkpoint -> 'channel_versions' ->> b.channel = b.version)
"""


class _Statement(NamedTuple):
    """SQL with a `?` for each parameter, and the rows of parameters to run it with."""

    sql: str
    rows: Sequence[Sequence[Any]]


def open_checkpoints(target: Path | str) -> CheckpointDatabase:
    """Return the checkpoint database at a Postgres URL or in a SQLite file. It connects on first use."""
    if "://" in str(target):
        return PostgresCheckpoints(str(target))
    return SqliteCheckpoints(Path(target))


class CheckpointDatabase(ABC):
    """The tables in which LangGraph saves threads. It raises its driver's errors as `StorageError`."""

    location: str
    """Where the database is, in a form that is safe to print."""
    _columns: ClassVar[Mapping[str, str]]
    """The columns of each table, apart from `thread_id`."""
    _writes_table: ClassVar[str]

    def __init__(self) -> None:
        self._deletion_listeners: list[Callable[[], None]] = []

    @abstractmethod
    def saver(self, serde: SerializerProtocol) -> AbstractContextManager[BaseCheckpointSaver[str]]:
        """Lend LangGraph's own saver, on a connection that is the caller's until the block ends."""

    @abstractmethod
    def purge(self) -> None:
        """Remove the last bytes of deleted threads from the files."""

    @abstractmethod
    def backup(self, file: Path) -> None:
        """Write a copy of the database as it stands at one moment."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _execute(self, statements: Sequence[_Statement]) -> None:
        """Run the statements in one transaction."""

    @abstractmethod
    def _fetch(self, sql: str, *parameters: Any) -> list[Any]: ...

    def thread_ids(self) -> list[str]:
        """Return the id of every thread that has a checkpoint."""
        return [thread_id for (thread_id,) in self._fetch("SELECT DISTINCT thread_id FROM checkpoints ORDER BY 1")]

    def keep_latest(self, thread_id: str, serde: SerializerProtocol) -> None:
        """Delete a thread's history, but keep its latest state and what that is rebuilt from."""
        try:
            with self.saver(serde) as saver:
                saver.prune([thread_id], strategy="keep_latest")
        except NotImplementedError:  # The SQLite saver cannot prune, nor can the Postgres saver for Python 3.10.
            plan = self._read_lineage(thread_id, serde).keep_latest()
            self._execute(self._pruning_statements(thread_id, plan))

    def newest_id(self, thread_id: str) -> str | None:
        """Return the id of the root graph's newest checkpoint in a thread, if it has any."""
        sql = "SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ''"
        newest: str | None = self._fetch(sql, thread_id)[0][0]
        return newest

    def is_empty(self) -> bool:
        return not self._fetch("SELECT 1 FROM checkpoints LIMIT 1")

    def add_deletion_listener(self, listener: Callable[[], None]) -> None:
        """Call `listener` whenever threads have been deleted, so that a cache can drop what it holds of them."""
        self._deletion_listeners.append(listener)

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's checkpoints. Its last bytes stay in the files until `purge`."""
        self.delete_threads([thread_id])

    def delete_threads(self, thread_ids: Sequence[str]) -> None:
        rows = [(thread_id,) for thread_id in thread_ids]
        self._execute([_Statement(f"DELETE FROM {table} WHERE thread_id = ?", rows) for table in self._columns])
        for listener in self._deletion_listeners:
            listener()

    def delete_runs(self, thread_id: str, run_ids: Collection[str], serde: SerializerProtocol) -> None:
        """Delete the checkpoints of some runs of a thread, except those from which a later state is rebuilt."""
        plan = self._read_lineage(thread_id, serde).without_runs(run_ids)
        self._execute(self._pruning_statements(thread_id, plan))

    def delete_after(self, thread_id: str, checkpoint_id: str | None, serde: SerializerProtocol) -> None:
        """Take a thread back to one of its checkpoints or, with `None`, to before its first."""
        if checkpoint_id is None:
            self.delete_thread(thread_id)
            return
        plan = self._read_lineage(thread_id, serde).up_to(checkpoint_id)
        # A step's writes can be saved before its checkpoint is, and the plan does not know of those.
        sql = f"DELETE FROM {self._writes_table} WHERE thread_id = ? AND checkpoint_id > ?"
        self._execute([*self._pruning_statements(thread_id, plan), _Statement(sql, [(thread_id, checkpoint_id)])])

    def copy_thread(self, source: str, target: str) -> None:
        statements = []
        for table, columns in self._columns.items():
            sql = (
                f"INSERT INTO {table} (thread_id, {columns}) SELECT ?, {columns} FROM {table} WHERE thread_id = ? "
                "ON CONFLICT DO NOTHING"
            )
            statements.append(_Statement(sql, [(target, source)]))
        self._execute(statements)

    def copy_to(self, other: CheckpointDatabase) -> int:
        """Copy every thread with its history, and return how many there are. After an interruption, call it again."""
        if other is self:
            raise UsageError("Checkpoints cannot be copied to their own database.")
        thread_ids = self.thread_ids()
        for thread_id in thread_ids:
            self._copy_writes(thread_id, other)
            self._copy_checkpoints(thread_id, other)
        return len(thread_ids)

    def _copy_writes(self, thread_id: str, other: CheckpointDatabase) -> None:
        """Copy the rows themselves, because the savers' interface hides the columns that put writes in order."""
        source_columns = self._columns[self._writes_table]
        target_columns = other._columns[other._writes_table]
        rows = self._fetch(
            f"SELECT thread_id, {source_columns} FROM {self._writes_table} WHERE thread_id = ?", thread_id
        )
        sql = (
            f"INSERT INTO {other._writes_table} (thread_id, {target_columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT DO NOTHING"
        )
        other._execute([_Statement(sql, rows)])

    def _copy_checkpoints(self, thread_id: str, other: CheckpointDatabase) -> None:
        """Copy through the savers, because SQLite and Postgres store a checkpoint's values in different ways."""
        serde = JsonPlusSerializer()
        with self.saver(serde) as source, other.saver(serde) as target:
            for saved in source.list({"configurable": {"thread_id": thread_id}}):
                # `put` takes the config of the checkpoint's parent.
                no_parent: RunnableConfig = {"configurable": {**saved.config["configurable"], "checkpoint_id": None}}
                versions = saved.checkpoint["channel_versions"]
                target.put(saved.parent_config or no_parent, saved.checkpoint, saved.metadata, versions)

    def _read_lineage(self, thread_id: str, serde: SerializerProtocol) -> Lineage:
        with self.saver(serde) as saver:
            return Lineage(saver.list({"configurable": {"thread_id": thread_id}}))

    def _pruning_statements(self, thread_id: str, plan: PruningPlan) -> list[_Statement]:
        deleted = [(thread_id, key.namespace, key.id) for key in plan.deleted]
        reparented = [(parent_id, thread_id, key.namespace, key.id) for key, parent_id in plan.new_parents.items()]
        return [
            _Statement(f"DELETE FROM checkpoints WHERE {_ONE_CHECKPOINT}", deleted),
            _Statement(f"DELETE FROM {self._writes_table} WHERE {_ONE_CHECKPOINT}", deleted),
            _Statement(f"UPDATE checkpoints SET parent_checkpoint_id = ? WHERE {_ONE_CHECKPOINT}", reparented),
        ]


class SqliteCheckpoints(CheckpointDatabase, forks.ForkAware):
    """Checkpoints in a SQLite file. There is one connection, which threads use one at a time."""

    _writes_table = "writes"
    _columns: ClassVar[Mapping[str, str]] = {
        "checkpoints": _CHECKPOINT_COLUMNS,
        "writes": "checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, value",
    }

    def __init__(self, file: Path) -> None:
        super().__init__()
        self._file = file.absolute()
        self.location = str(self._file)
        self._lock = RLock()
        self._saver: SqliteSaver | None = None
        self._closed = False
        forks.watch(self)

    @contextmanager
    def saver(self, serde: SerializerProtocol) -> Iterator[SqliteSaver]:
        with self._connected() as saver:
            saver.serde = serde
            yield saver

    def purge(self) -> None:
        scrubbing.scrub(self._file, self._fetch)
        if not self._empty_journal(_JOURNAL_WAIT_IN_PURGE_MS):
            raise StorageError(f"Another process is using {self._file}, so its journal was not emptied. Try again.")

    def backup(self, file: Path) -> None:
        with self._connected() as saver:
            if file.exists() and file.samefile(self._file):
                raise UsageError(f"{file} is the checkpoints' own file. Back them up to another path.")
            file.touch(mode=0o600)
            with closing(sqlite3.connect(file)) as copy:
                saver.conn.backup(copy)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    def before_fork(self) -> None:
        self._lock.acquire()
        self._disconnect()

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._lock = RLock()
        else:
            self._lock.release()

    def _execute(self, statements: Sequence[_Statement]) -> None:
        with self._connected() as saver:
            for sql, rows in statements:
                saver.conn.executemany(sql, rows)
        # The files shrink only once the journal has been emptied.
        self._empty_journal(_JOURNAL_WAIT_MS)

    def _fetch(self, sql: str, *parameters: Any) -> list[Any]:
        with self._connected() as saver:
            return saver.conn.execute(sql, parameters).fetchall()

    def _empty_journal(self, wait_ms: int) -> bool:
        """Move the journal into the main file, and return whether that succeeded within the wait."""
        with self._connected() as saver:
            saver.conn.execute(f"PRAGMA busy_timeout={wait_ms}")
            try:
                blocked, *_ = saver.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                return not blocked
            finally:
                saver.conn.execute(f"PRAGMA busy_timeout={LOCK_WAIT_SECONDS * 1000}")

    @contextmanager
    def _connected(self) -> Iterator[SqliteSaver]:
        try:
            with self._lock:
                if self._closed:
                    raise UsageError("This checkpointer is closed. Keep its memory open while a graph uses it.")
                if self._saver is None:
                    self._saver = self._connect_with_retries()
                with self._saver.conn:  # This commits at the end of the block, or rolls back after an error.
                    yield self._saver
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"The checkpoints at {self._file} failed: {error}") from error

    def _connect_with_retries(self) -> SqliteSaver:
        """SQLite fails at once, and does not wait, while another process is switching a new file to WAL mode."""
        retrying = Retrying(
            retry=retry_if_exception_message(match=".*locked"),
            wait=wait_random(0.005, 0.05),
            stop=stop_after_delay(LOCK_WAIT_SECONDS),
            reraise=True,
        )
        return retrying(self._connect)

    def _connect(self) -> SqliteSaver:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file.touch(mode=0o600)
        connection = sqlite3.connect(
            self._file, timeout=LOCK_WAIT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
        )
        saver = SqliteSaver(connection)
        try:
            for pragma in _SQLITE_PRAGMAS:
                connection.execute(f"PRAGMA {pragma}").close()
            saver.setup()
        except BaseException:
            connection.close()
            raise
        return saver

    def _disconnect(self) -> None:
        if self._saver is not None:
            self._saver.conn.close()
            self._saver = None


class PostgresCheckpoints(CheckpointDatabase):
    """Checkpoints in Postgres. The connections come from a pool like the ledger's, which tests each before its use."""

    location = "Postgres"
    _writes_table = "checkpoint_writes"
    _columns: ClassVar[Mapping[str, str]] = {
        "checkpoints": _CHECKPOINT_COLUMNS,
        "checkpoint_writes": "checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob",
        "checkpoint_blobs": "checkpoint_ns, channel, version, type, blob",
    }

    def __init__(self, url: str) -> None:
        try:
            from langgraph.checkpoint.postgres import PostgresSaver
        except ImportError as error:
            raise MissingExtraError("Postgres", "postgres") from error

        super().__init__()
        self._saver_class = PostgresSaver
        self._pool = Database(url)
        self._tables_exist = False

    @contextmanager
    def saver(self, serde: SerializerProtocol) -> Iterator[PostgresSaver]:
        # Each use gets a new saver, because all threads would queue for the lock inside a shared one.
        with self._connected() as connection:
            yield self._saver_class(connection, serde=serde)

    def purge(self) -> None:
        """Do nothing, because Postgres reclaims deleted rows by its own vacuum."""

    def backup(self, file: Path) -> None:
        raise UsageError("Checkpoints in Postgres are backed up with its own tools, such as pg_dump.")

    def close(self) -> None:
        self._pool.close()

    def _pruning_statements(self, thread_id: str, plan: PruningPlan) -> list[_Statement]:
        return [*super()._pruning_statements(thread_id, plan), _Statement(_DELETE_UNUSED_BLOBS, [(thread_id,)])]

    def _execute(self, statements: Sequence[_Statement]) -> None:
        with self._connected() as connection, connection.transaction(), connection.cursor() as cursor:
            for sql, rows in statements:
                cursor.executemany(sql.replace("?", "%s"), rows)

    def _fetch(self, sql: str, *parameters: Any) -> list[Any]:
        with self._connected() as connection:
            return list(connection.execute(sql.replace("?", "%s"), parameters))

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        import psycopg

        with self._pool.connect() as pooled:
            connection: Any = pooled.connection.driver_connection
            try:
                if not pooled.info.get("has_search_path"):
                    if connection.execute(_BELONGS_IN_LEDGER_SCHEMA).fetchone()[0]:
                        connection.execute(f"SET search_path = {POSTGRES_SCHEMA}")
                    pooled.info["has_search_path"] = True
                if not self._tables_exist:
                    self._create_tables(connection)
                yield connection
            except psycopg.Error as error:
                pooled.invalidate()
                # Only the first line is kept, because Postgres quotes the row's values after it.
                cause = str(error).partition("\n")[0]
                raise StorageError(f"The checkpoints in Postgres failed: {cause}") from error

    def _create_tables(self, connection: Any) -> None:
        # The lock is polled, because waiting inside the server deadlocks with its holder's CREATE INDEX CONCURRENTLY.
        while not connection.execute("SELECT pg_try_advisory_lock(%s)", [_POSTGRES_SETUP_LOCK]).fetchone()[0]:
            time.sleep(_SETUP_LOCK_POLL_SECONDS)
        try:
            if not self._is_up_to_date(connection):  # Setting up needs the right to create tables, even if they exist.
                self._saver_class(connection).setup()
        finally:
            connection.execute("SELECT pg_advisory_unlock(%s)", [_POSTGRES_SETUP_LOCK])
        self._tables_exist = True

    def _is_up_to_date(self, connection: Any) -> bool:
        if connection.execute("SELECT to_regclass('checkpoint_migrations')").fetchone()[0] is None:
            return False
        applied: int = connection.execute("SELECT count(*) FROM checkpoint_migrations").fetchone()[0]
        return applied >= len(self._saver_class.MIGRATIONS)
