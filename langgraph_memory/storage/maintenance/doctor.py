"""Checks the ledger against itself, and the index against the ledger."""

from sqlalchemy import delete, exists, func, select

from langgraph_memory.errors import StorageError
from langgraph_memory.storage.index import VectorIndex
from langgraph_memory.storage.jobs import BACKLOG, JobKind
from langgraph_memory.storage.ledger import Condition, Ledger, Reader
from langgraph_memory.storage.rows import UNEMBEDDED, UNINDEXED
from langgraph_memory.storage.schema import jobs, passages, records, spaces
from langgraph_memory.storage.session import disown
from langgraph_memory.storage.worker import Worker

_IN_SPACE = passages.c.space_id == spaces.c.id
_IS_ORPHAN = ~exists().where(records.c.pk == passages.c.record_pk, records.c.space_id == passages.c.space_id)
_HAS_WRONG_SIZE = spaces.c.size != select(func.count()).where(_IN_SPACE).scalar_subquery()
_WAITING_STAGES: dict[JobKind, int] = {"embed": UNEMBEDDED, "index": UNINDEXED}
"""For each kind of job that works on passages, the stage at which a passage waits for it."""


def examine(ledger: Ledger, index: VectorIndex, worker: Worker, *, repair: bool) -> list[str]:
    """Return the problems found. With `repair`, also mend them, and wait for the jobs that this needs.

    Only a backup can mend a damaged ledger file, so nothing is written to one.
    """
    damage = _file_damage(ledger)
    if damage:
        return [f"The ledger's file is damaged ({damage}). Restore a backup."]
    problems = [
        *_check_orphans(ledger, repair),
        *_check_sizes(ledger, repair),
        *_check_jobs(ledger, repair),
        *_check_index(ledger, index, repair),
    ]
    if repair and problems:
        kinds = list(_WAITING_STAGES)
        ledger.jobs.retry(kinds)
        worker.drain(kinds)
    return problems


def _file_damage(ledger: Ledger) -> str | None:
    """Return the first fault that SQLite finds in the ledger's file, if there is one."""
    if ledger.db.file is None:
        return None
    try:
        with ledger.db.connect() as connection:
            verdict = str(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar())
    except StorageError as error:
        return str(error)
    return None if verdict == "ok" else verdict.splitlines()[-1]


def _count_passages(reader: Reader, where: Condition) -> int:
    ((count,),) = reader.fetch(select(func.count()).select_from(passages).where(where))
    return int(count)


def _check_orphans(ledger: Ledger, repair: bool) -> list[str]:
    orphans = _count_passages(ledger, _IS_ORPHAN)
    if not orphans:
        return []
    if repair:
        with ledger.db.write() as connection:
            connection.execute(delete(passages).where(_IS_ORPHAN))
    return [f"{orphans} passages belong to no memory."]


def _check_sizes(ledger: Ledger, repair: bool) -> list[str]:
    problems = []
    for space in ledger.spaces_where(_HAS_WRONG_SIZE):
        problems.append(f"{space.path}: its count of passages is wrong.")
        if repair:
            with ledger.write() as transaction:
                if transaction.reopen(space.id):
                    size = _count_passages(transaction, passages.c.space_id == space.id)
                    transaction.set_space(space.id, size=size)
    return problems


def _check_jobs(ledger: Ledger, repair: bool) -> list[str]:
    problems = []
    for kind, stage in _WAITING_STAGES.items():
        has_work = exists().where(_IN_SPACE, passages.c.stage == stage)
        has_job = exists().where(jobs.c.space_id == spaces.c.id, jobs.c.kind == kind, jobs.c.key.in_(("", BACKLOG)))
        for space in ledger.spaces_where(has_work, ~has_job):
            problems.append(f"{space.path}: passages wait for an {kind} job, and none is queued.")
            if repair:
                with ledger.write() as transaction:
                    # The backlog's job embeds every passage that waits, whether or not it was imported.
                    transaction.enqueue(kind, space.id, BACKLOG if kind == "embed" else "", at_once=True)
    return problems


def _check_index(ledger: Ledger, index: VectorIndex, repair: bool) -> list[str]:
    if not index.session.available():
        return ["The index was not checked, as the embedded Chroma is another process's. Stop that, and check again."]
    problems = []
    try:
        for space in ledger.spaces_where(spaces.c.size > 0):
            missing = index.count_missing(space)
            if missing:
                problems.append(f"{space.path}: Chroma lacks {missing} of its vectors.")
    except StorageError as error:
        problems = [str(error)]
    if problems and repair:
        with ledger.write() as transaction:
            disown(transaction)
    return problems
