"""Clearing a SQLite file that is too large to rewrite while its users wait."""

import random
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import Engine, event

from langgraph_memory.errors import StorageError
from langgraph_memory.storage import scrubbing
from tests.support.trust import files_holding, texts, turns


def connect(file, *pragmas):
    connection = sqlite3.connect(file, timeout=60, check_same_thread=False)
    for pragma in (*pragmas, "secure_delete=ON", "journal_mode=WAL", "synchronous=OFF"):
        connection.execute(f"PRAGMA {pragma}").fetchall()
    return connection


def churn(connection, rng, owners, count):
    """Rows that grow, shrink and go, in random order, so that SQLite moves them between pages."""
    with connection:
        for _ in range(count):
            key, owner = rng.randrange(12_000), rng.choice(owners)
            body = owner * rng.choice([3, 10, 30, 30, 90, 700])
            connection.execute("REPLACE INTO notes VALUES (?, ?, ?)", (key, f"{rng.random()} {owner}", body))
            if rng.random() < 0.2:
                connection.execute("DELETE FROM notes WHERE key = ?", (rng.randrange(12_000),))


def scrub(file):
    """Clear the file and its journal, and return the statements that this process ran for it."""
    statements = []
    with closing(connect(file)) as connection:
        connection.set_trace_callback(statements.append)
        scrubbing.scrub(file, lambda sql: connection.execute(sql).fetchall())
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return statements


def copies_of_walnut(file):
    return file.read_bytes().count(b"walnut")


@pytest.fixture(params=["auto_vacuum=NONE", "auto_vacuum=FULL"])
def database(request, tmp_path):
    """A file that still holds bytes of deleted rows, and a connection that has its pages in the cache."""
    file = tmp_path / "odd ?#% name.sqlite3"
    with closing(connect(file, request.param, "cache_size=-64000")) as connection:
        connection.execute("CREATE TABLE notes (key INTEGER PRIMARY KEY, title TEXT UNIQUE, body TEXT)")
        churn(connection, random.Random(0), ["walnut", "almond", "almond"], 12_000)
        with connection:
            connection.execute("DELETE FROM notes WHERE title LIKE '%walnut'")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        assert copies_of_walnut(file)
        yield file, connection


def test_only_the_leftovers_go(database):
    """No row changes, the file is not rewritten, and a connection's cached pages do not bring the bytes back."""
    file, connection = database
    rows = connection.execute("SELECT * FROM notes").fetchall()
    assert "VACUUM" not in scrub(file)
    assert connection.execute("SELECT * FROM notes").fetchall() == rows
    with connection:
        connection.execute("UPDATE notes SET body = upper(body)")
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    assert not copies_of_walnut(file)
    assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.slow
def test_a_writer_goes_on_meanwhile(database):
    """It ends with the rows that it would have had alone, and none of the pages that it moved keeps a deleted row."""
    file, connection = database
    done = threading.Event()

    def write():
        rng, commits = random.Random(1), 0
        while not done.wait(0.002):
            churn(connection, rng, ["almond"], 10)
            commits += 1
        return commits

    with closing(sqlite3.connect(":memory:")) as alone, ThreadPoolExecutor(1) as thread:
        connection.backup(alone)
        writing = thread.submit(write)
        try:
            assert "VACUUM" not in scrub(file)
        finally:
            done.set()
        churn(alone, random.Random(1), ["almond"], 10 * writing.result())
        assert connection.execute("SELECT * FROM notes").fetchall() == alone.execute("SELECT * FROM notes").fetchall()
    assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert files_holding(file.parent, "walnut") == []


def test_a_long_read_is_reported(database, monkeypatch):
    """The work is left for another try, and writers are not made to wait for the reader."""
    file, connection = database
    monkeypatch.setattr(scrubbing, "_PATIENCE_SECONDS", 0.1)
    with closing(connect(file)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM notes").fetchone()
        churn(connection, random.Random(1), ["almond"], 1)
        with pytest.raises(StorageError, match="Try again"):
            scrub(file)


@pytest.mark.parametrize("executable", ["uwsgi", "python-that-is-gone"])
def test_without_an_interpreter_the_file_is_rewritten(database, monkeypatch, tmp_path, executable):
    """The bytes go all the same."""
    file, _ = database
    monkeypatch.setattr(sys, "executable", str(tmp_path / executable))
    assert "VACUUM" in scrub(file) and not copies_of_walnut(file)


def test_an_erasure_does_not_rewrite_a_large_ledger(open_memory, monkeypatch):
    """The text is gone from every file, and the neighbour's is whole."""
    monkeypatch.setattr(scrubbing, "SMALL_FILE", 0)
    memory = open_memory(background=False)
    for part in range(4):
        for user in ("walnut", "almond"):
            said = (f"{user} {part} {number} " * 20 for number in range(20))
            memory.for_user(user[0]).add_messages(turns(*said), thread_id=user[0])
    kept = texts(memory.for_user("a").list())
    memory.for_user("w").erase()
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        memory.close()
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert "PRAGMA wal_checkpoint(TRUNCATE)" in statements and "VACUUM" not in statements
    assert files_holding(memory.path, "walnut") == []
    assert texts(open_memory(background=False).for_user("a").list()) == kept
