"""Connections and transactions on SQLite or Postgres, and the lock that keeps them apart from a fork or a close."""

import math
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Executable, Select, Table, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError
from sqlalchemy.pool import PoolProxiedConnection

from langgraph_memory.errors import MissingExtraError, StorageError, UsageError
from langgraph_memory.storage import scrubbing
from langgraph_memory.support import forks

POSTGRES_SCHEMA = "langgraph_memory"
LOCK_WAIT_SECONDS = 120
"""How long a SQLite writer waits for the writer of another process."""

_OLDEST_SQLITE = (3, 35)
"""This version added RETURNING."""
_DRIVER_ERRORS = (SQLAlchemyError, sqlite3.Error)
_SQLITE_PRAGMAS = (
    "secure_delete=ON",
    "synchronous=FULL",
    "cache_size=-8000",  # In KB. Each connection has a cache of its own, which any other's commit empties.
    "journal_size_limit=16000000",
)
_ENGINE_OPTIONS: dict[str, Any] = {
    # `Database` sends BEGIN and COMMIT itself, so that a single read needs only one round trip.
    "isolation_level": "AUTOCOMMIT",
    # Parameters hold memory text, which must stay out of error messages.
    "hide_parameters": True,
    "pool_size": 8,
    # The connection that was used last has the warmest cache.
    "pool_use_lifo": True,
}


class SharedLock:
    """A lock that many threads can share, or that one thread can hold exclusively.

    `with lock:` shares it. Both modes are reentrant, and a thread that holds it in one mode may also take the other.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._share_counts: dict[int, int] = {}
        """For each thread that shares the lock, how many times it has entered."""
        self._exclusive_holds: list[int] = []
        """The id of the thread that holds the lock exclusively, once for each time that it has acquired it."""

    def __enter__(self) -> None:
        self._acquire_shared(blocking=True)

    def __exit__(self, *exception: object) -> None:
        thread = threading.get_ident()
        with self._changed:
            remaining = self._share_counts.pop(thread, 1) - 1
            if remaining:
                self._share_counts[thread] = remaining
            elif self._exclusive_holds:
                self._changed.notify_all()

    def _acquire_shared(self, *, blocking: bool) -> bool:
        thread = threading.get_ident()
        with self._changed:
            while self._exclusive_holds and thread not in self._exclusive_holds and thread not in self._share_counts:
                if not blocking:
                    return False
                self._changed.wait()
            self._share_counts[thread] = self._share_counts.get(thread, 0) + 1
            return True

    @contextmanager
    def try_shared(self) -> Iterator[bool]:
        """Share the lock if that needs no wait, and yield whether it was acquired."""
        acquired = self._acquire_shared(blocking=False)
        try:
            yield acquired
        finally:
            if acquired:
                self.__exit__()

    def acquire_exclusive(self) -> None:
        """Keep further threads out, then wait until those that share the lock have left."""
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._exclusive_holds or thread in self._exclusive_holds)
            self._exclusive_holds.append(thread)
            self._changed.wait_for(lambda: self._share_counts.keys() <= {thread})

    def release_exclusive(self) -> None:
        with self._changed:
            self._exclusive_holds.pop()
            self._changed.notify_all()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self.acquire_exclusive()
        try:
            yield
        finally:
            self.release_exclusive()


def _sqlite_engine(file: Path) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed = ".".join(map(str, _OLDEST_SQLITE))
        raise StorageError(
            f"The store needs SQLite {needed} or later, and this Python has {sqlite3.sqlite_version}. "
            "Use a Python that brings a newer one, such as uv's or conda's, or set postgres_url."
        )
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": LOCK_WAIT_SECONDS},
        max_overflow=-1,
        **_ENGINE_OPTIONS,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise UsageError("postgres_url must look like postgresql://user:password@host:5432/database.")
    try:
        engine = create_engine(
            parsed.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10, "tcp_user_timeout": 30_000},
            execution_options={"schema_translate_map": {None: POSTGRES_SCHEMA}},
            pool_pre_ping=True,
            max_overflow=24,
            **_ENGINE_OPTIONS,
        )
    except ImportError as error:
        raise MissingExtraError("Postgres", "postgres") from error

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Every statement is written to use an index. After a bulk load the statistics are out of date, and Postgres
        # would choose to scan whole tables instead.
        for setting in ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"):
            connection.execute(f"SET {setting} = off")
        connection.commit()

    return engine


@cache
def _compile_for_sqlite(statement: Select[Any]) -> str:
    return str(statement.compile(dialect=sqlite.dialect()))


class Database(forks.ForkAware):
    """A pool of connections to a SQLite file or a Postgres URL. It raises its driver's errors as `StorageError`."""

    def __init__(self, target: Path | str) -> None:
        self.file = target if isinstance(target, Path) else None
        """The SQLite file, or `None` on Postgres."""
        self._engine = _sqlite_engine(target) if isinstance(target, Path) else _postgres_engine(target)
        # Every use of a connection shares this lock. A fork or a close holds it exclusively.
        self._in_use = SharedLock()
        # SQLite makes a waiting writer sleep and poll, whereas a lock lets the next thread go on at once.
        self._write_lock: AbstractContextManager[Any] = threading.Lock() if self.file else nullcontext()
        self.last_look_up = -math.inf
        """When `look_up` was last called, by `time.monotonic`. Every turn and every search calls it."""
        self._look_up_connections: list[PoolProxiedConnection] = []
        """`look_up` keeps an idle connection here, because the pool's lending takes longer than its read."""
        self._closed = False
        forks.watch(self)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Lend a connection on which each statement commits by itself. The pool rolls back what is left open."""
        try:
            with self._in_use:
                self._require_open()
                with self._engine.connect() as connection:
                    yield connection
        except _DRIVER_ERRORS as error:
            raise self._storage_error(error) from error

    def read(self) -> AbstractContextManager[Connection]:
        """Begin a transaction in which every read sees the same snapshot."""
        return self._transaction("BEGIN" if self.file else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Begin a transaction that commits if the block ends without an error."""
        begin = "BEGIN IMMEDIATE" if self.file else "BEGIN"
        with self._in_use, self._write_lock, self._transaction(begin) as connection:
            yield connection

    def fetch(self, statement: Executable, **params: Any) -> list[Any]:
        """Run one statement and return all its rows."""
        with self.connect() as connection:
            return list(connection.execute(statement, params).all())

    def look_up(self, statement: Select[Any], **key: str) -> list[Any]:
        """Like `fetch`, for a constant statement with one parameter. The rows may be plain tuples.

        A turn makes about twenty such reads. On SQLite, SQLAlchemy's execution would take longer than the read does,
        so the statement goes straight to the driver.
        """
        self.last_look_up = time.monotonic()
        if not self.file:
            return self.fetch(statement, **key)
        try:
            with self._in_use:
                self._require_open()
                try:
                    pooled = self._look_up_connections.pop()
                except IndexError:
                    pooled = self._engine.raw_connection()
                try:
                    driver: Any = pooled.dbapi_connection
                    return list(driver.execute(_compile_for_sqlite(statement), tuple(key.values())))
                finally:
                    if self._look_up_connections:
                        pooled.close()
                    else:
                        self._look_up_connections.append(pooled)
        except _DRIVER_ERRORS as error:
            raise self._storage_error(error) from error

    def upsert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """Build an INSERT that accepts an ON CONFLICT clause."""
        return sqlite.insert(table) if self.file else postgresql.insert(table)

    def scrub(self) -> None:
        """Remove every byte of deleted rows from the SQLite files. Postgres reclaims them by its own vacuum."""
        if not self.file:
            return
        scrubbing.scrub(self.file, self._execute_between_writes)
        if self._execute_between_writes("PRAGMA wal_checkpoint(TRUNCATE)")[0].busy:
            raise StorageError("A long read kept the ledger's journal from being emptied.")

    def _execute_between_writes(self, sql: str) -> list[Any]:
        with self._in_use, self._write_lock, self.connect() as connection:
            result = connection.exec_driver_sql(sql)
            return list(result) if result.returns_rows else []

    def close(self) -> None:
        with self._in_use.exclusive():
            self._disconnect()
            self._closed = True

    def before_fork(self) -> None:
        """Close every connection, because a connection that two processes share corrupts data."""
        self._in_use.acquire_exclusive()
        self._disconnect()

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._in_use = SharedLock()
        else:
            self._in_use.release_exclusive()

    def _disconnect(self) -> None:
        while self._look_up_connections:
            self._look_up_connections.pop().close()
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self.connect() as connection:
            connection.exec_driver_sql(begin)
            yield connection
            connection.exec_driver_sql("COMMIT")

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("This memory is closed. Open a new one, or keep its `with` block open while it is in use.")

    def _storage_error(self, error: Exception) -> StorageError:
        message = str(error.orig if isinstance(error, DBAPIError) else error)
        # Only the first line is kept, because Postgres quotes the row's values after it.
        cause = message.partition("\n")[0]
        return StorageError(f"The ledger at {self.file or self._engine.url!s} failed: {cause}")
