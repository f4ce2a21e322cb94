"""The vector index. Chroma holds passage ids, vectors and space ids, but never text. Jobs write it after the ledger.

Small spaces share collections, which are called shards. A large space gets a dedicated collection, where a query
needs no filter.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, and_, bindparam, delete, exists, func, select, update

from langgraph_memory.errors import StorageError
from langgraph_memory.storage import courtesy
from langgraph_memory.storage.chroma import ChromaBackend, all_collections
from langgraph_memory.storage.jobs import WHOLE_STORE, Job
from langgraph_memory.storage.ledger import Ledger, Transaction, batches
from langgraph_memory.storage.rows import INDEXED, LARGE_SPACE, UNINDEXED, Space, Vectors, unpack_vectors
from langgraph_memory.storage.schema import jobs, passages, spaces
from langgraph_memory.storage.session import GENERATION, ChromaSession, requeue, store_prefix

if TYPE_CHECKING:
    from chromadb.api import ClientAPI

_VECTORS_PER_CALL = 300
"""Chroma Cloud accepts at most 300 records in one call."""
_VECTORS_PER_READ = 900
_MOST_NEIGHBOURS = 50
_SECONDS_TO_COLLECT = 120.0
"""How long a small space's vectors wait for others, if writing them means unloading other embedded collections."""
_ATTEMPTS_BEFORE_REPLACING = 3

_AT_STAGE = and_(passages.c.space_id == bindparam("space"), passages.c.stage == bindparam("at"))
_VECTOR_PAGE = (
    select(passages.c.id, passages.c.vector)
    .where(_AT_STAGE, passages.c.id > bindparam("after"))
    .order_by(passages.c.id)
    .limit(_VECTORS_PER_READ)
)
_LOCK_SPACE = select(spaces.c.dedicated).where(spaces.c.id == bindparam("space")).with_for_update()
_MARK_INDEXED = (
    update(passages).where(_AT_STAGE, passages.c.id.in_(bindparam("ids", expanding=True))).values(stage=INDEXED)
)
_UNINDEXED_COUNT = select(func.count()).where(passages.c.space_id == jobs.c.space_id, passages.c.stage == UNINDEXED)
_IS_SMALL = exists().where(spaces.c.id == jobs.c.space_id, ~spaces.c.dedicated, spaces.c.size < LARGE_SPACE)
_WAITING_IN_SHARD = (
    select(jobs.c.id, _UNINDEXED_COUNT.scalar_subquery())
    .where(jobs.c.kind == "index", jobs.c.key == "", jobs.c.holder.is_(None), jobs.c.error.is_(None))
    .where(jobs.c.space_id % bindparam("shards") == bindparam("shard"), _IS_SMALL)
    .order_by(jobs.c.due_at)
    .limit(_MOST_NEIGHBOURS)
)
_IDLE_JOBS_OF_ERASED_SPACES = select(jobs.c.id, jobs.c.space_id).where(
    jobs.c.kind == "index",
    jobs.c.holder.is_(None),
    jobs.c.space_id != WHOLE_STORE,
    ~exists().where(spaces.c.id == jobs.c.space_id),
)


class _Unindexed(NamedTuple):
    """A packed vector that waits to be written to Chroma."""

    space_id: int
    passage_id: int
    vector: bytes


def _chroma_id(space_id: int, passage_id: int | str) -> str:
    """The id in Chroma includes the space, because a passage keeps its own id when erasure moves it to a new space."""
    return f"{space_id}.{passage_id}"


def _chroma_ids(space_id: int, passage_ids: Iterable[int | str]) -> list[str]:
    return [_chroma_id(space_id, passage_id) for passage_id in passage_ids]


def _passage_id(chroma_id: str) -> int:
    return int(chroma_id.partition(".")[2])


def _vector_pages(connection: Connection, space: Space, stage: int) -> Iterator[tuple[list[int], list[bytes]]]:
    """Yield the ids and the packed vectors of a space's passages at one stage, a page at a time."""
    after = 0
    while page := connection.execute(_VECTOR_PAGE, {"space": space.id, "at": stage, "after": after}).all():
        ids = [passage_id for passage_id, _ in page]
        yield ids, [vector for _, vector in page]
        after = ids[-1]


class VectorIndex:
    """Finds the passages nearest to a vector, and runs the jobs that keep Chroma in step with the ledger."""

    def __init__(self, ledger: Ledger, backend: ChromaBackend) -> None:
        self._ledger = ledger
        self._shard_count = backend.shards
        self._shard_options = backend.shard_options
        self._max_results = backend.max_results
        self.session = ChromaSession(ledger, backend, self._requeue_collection)

    def close(self) -> None:
        self.session.close()

    def nearest(self, space: Space, vector: Vectors, limit: int) -> list[int]:
        """Return the ids of passages near `vector`: up to `limit` from Chroma, and as many that it lacks so far.

        While Chroma cannot answer, all the passages are scored from the ledger's vectors.
        """
        with suppress(StorageError), self.session.reading() as client:
            collection = self._find_or_requeue(client, space)
            if collection is not None:
                # The ledger is read first, so that a passage which is indexed in between is in one of the results.
                unindexed = self._nearest_in_ledger(space, vector, limit, [UNINDEXED])
                where = None if space.dedicated else {"space": space.id}
                count = max(1, min(limit, space.size, self._max_results))
                result = collection.query([vector], n_results=count, where=where, include=[])
                self.session.after_query(collection.name)
                indexed = map(_passage_id, result["ids"][0])
                return list(dict.fromkeys([*indexed, *unindexed]))
        return self._nearest_in_ledger(space, vector, limit, [UNINDEXED, INDEXED])

    def run(self, job: Job) -> bool:
        """Run one batch of an index job, and return whether there is more to do."""
        try:
            return self._run_batch(job)
        except StorageError as error:
            if self.session.folder:
                # After a failure the embedded Chroma is rebuilt, so a second attempt has a good chance.
                return self._run_batch(job)
            is_server_fault = type(error.__cause__).__name__ == "InternalError"
            if is_server_fault and job.attempts >= _ATTEMPTS_BEFORE_REPLACING:
                self._replace_collection(job.space_id)
            raise

    def count_missing(self, space: Space) -> int:
        """Count the passages that the ledger has marked as indexed but that Chroma does not have."""
        with self.session.writing() as client:
            indexed: list[int] = []
            with self._ledger.db.connect() as connection:
                for ids, _ in _vector_pages(connection, space, INDEXED):
                    indexed += ids
            collection = self._find_or_requeue(client, space)
            if collection is None:
                return len(indexed)
            present = 0
            for batch in batches(_chroma_ids(space.id, indexed), _VECTORS_PER_CALL):
                present += len(collection.get(batch, include=[])["ids"])
            return len(indexed) - present

    def _nearest_in_ledger(self, space: Space, vector: Vectors, limit: int, stages: Iterable[int]) -> list[int]:
        all_ids: list[int] = []
        scores = [np.empty(0, np.float32)]
        with self._ledger.db.read() as connection:
            for stage in stages:
                for ids, vectors in _vector_pages(connection, space, stage):
                    all_ids += ids
                    scores.append(unpack_vectors(vectors) @ vector)
        best_first = np.argsort(-np.concatenate(scores), kind="stable")
        return [all_ids[position] for position in best_first[:limit]]

    def _collection_name(self, generation: str | None, space_id: int, *, dedicated: bool) -> str:
        if dedicated:
            return f"{generation}-space{space_id}"
        return f"{generation}-shard{space_id % self._shard_count}"

    def _current_collection_name(self, space_id: int, *, dedicated: bool) -> str:
        return self._collection_name(self._ledger.meta(GENERATION), space_id, dedicated=dedicated)

    def _indexed_spaces(self, collection_name: str) -> list[int]:
        """The ids of the spaces that the ledger believes to have vectors in a collection."""
        generation, _, label = collection_name.rpartition("-")
        if generation != self._ledger.meta(GENERATION):
            return []
        if label.startswith("space"):
            members = and_(spaces.c.id == int(label.removeprefix("space")), spaces.c.dedicated)
        else:
            members = and_(spaces.c.id % self._shard_count == int(label.removeprefix("shard")), ~spaces.c.dedicated)
        any_indexed = exists().where(passages.c.space_id == spaces.c.id, passages.c.stage == INDEXED)
        return [space_id for (space_id,) in self._ledger.fetch(select(spaces.c.id).where(members, any_indexed))]

    def _requeue_collection(self, name: str) -> None:
        """Queue all that a collection holds to be written again, in one transaction."""
        if space_ids := self._indexed_spaces(name):
            with self._ledger.write() as transaction:
                for batch in batches(space_ids):
                    requeue(transaction, passages.c.space_id.in_(batch))

    def _find_or_requeue(self, client: ClientAPI, space: Space) -> Any:
        """Return the space's collection. If there is none, requeue its passages and return `None`."""
        from chromadb.errors import NotFoundError

        name = self._current_collection_name(space.id, dedicated=space.dedicated)
        if name not in self.session.collections:
            try:
                self.session.open_collection(client, name)
            except NotFoundError:
                self._requeue_collection(name)
        return self.session.collections.get(name)

    def _find_or_create(self, client: ClientAPI, space: Space) -> Any:
        name = self._current_collection_name(space.id, dedicated=space.dedicated)
        collection = self._find_or_requeue(client, space)
        if collection is not None:
            return collection
        # The vectors have unit length, so their inner product ("ip") is their cosine.
        options: Any = {"space": "ip", **({} if space.dedicated else self._shard_options)}
        return client.get_or_create_collection(name, embedding_function=None, configuration={"hnsw": options})

    def _run_batch(self, job: Job) -> bool:
        space = self._ledger.space_by_id(job.space_id)
        if space is None:
            self._purge(job.space_id)
            return False
        if self.session.lacks_room_for(self._current_collection_name(space.id, dedicated=space.dedicated)):
            if space.size < LARGE_SPACE and job.may_wait(_SECONDS_TO_COLLECT):
                self._ledger.jobs.put_back(job, _SECONDS_TO_COLLECT)
                return False
            self.session.unload()
        self._give_way()
        with self.session.writing() as client:
            collection = self._find_or_create(client, space)
            if job.key:  # The key lists the ids of passages that were deleted.
                collection.delete(ids=_chroma_ids(space.id, job.key.split(",")))
                return False
            if space.size >= LARGE_SPACE and not space.dedicated:
                self._move_out_of_shard(collection, space)
                return True
            return self._write_unindexed(collection, space, job)

    def _give_way(self) -> None:
        if self.session.folder:
            courtesy.give_way(self._ledger.db)

    def _write_unindexed(self, collection: Any, space: Space, job: Job) -> bool:
        """Write one page of a space's new vectors to Chroma, and return whether there may be more.

        A call costs Chroma as much as a hundred vectors do, so the jobs of other spaces in the shard are done too.
        """
        queue = self._ledger.jobs
        page = self._unindexed(space.id)
        others = [] if space.dedicated else self._claim_neighbours(job, _VECTORS_PER_READ - len(page))
        try:
            other_pages = {other: self._unindexed(other.space_id) for other in others}
            self._upsert(collection, [*page, *chain.from_iterable(other_pages.values())])
            for other, other_page in other_pages.items():
                self._give_way()
                with self._ledger.write() as transaction:
                    more = self._mark_indexed(transaction, collection.name, other.space_id, other_page)
                    queue.finish_in(transaction.connection, other, more=more)
        except BaseException:
            for other in others:
                queue.put_back(other)
            raise
        self._give_way()
        with self._ledger.write() as transaction:
            return self._mark_indexed(transaction, collection.name, space.id, page)

    def _mark_indexed(self, transaction: Transaction, written_to: str, space_id: int, page: list[_Unindexed]) -> bool:
        """Record that a page of a space's vectors is in a collection, and return whether the space has more to do."""
        # Every writer locks the space before its passages. Another order could deadlock on Postgres.
        locked = transaction.fetch(_LOCK_SPACE, space=space_id)
        if not locked:
            return True  # The space was erased meanwhile, so its job now has to remove these vectors again.
        if written_to != self._collection_name(transaction.meta(GENERATION), space_id, dedicated=locked[0].dedicated):
            return True  # The space has got a new collection meanwhile, so the vectors must be written again.
        written = [each.passage_id for each in page]
        transaction.connection.execute(_MARK_INDEXED, {"space": space_id, "at": UNINDEXED, "ids": written})
        return len(page) == _VECTORS_PER_READ

    def _unindexed(self, space_id: int) -> list[_Unindexed]:
        page = self._ledger.fetch(_VECTOR_PAGE, space=space_id, at=UNINDEXED, after=0)
        return [_Unindexed(space_id, passage_id, vector) for passage_id, vector in page]

    def _claim_neighbours(self, job: Job, room: int) -> list[Job]:
        """Lease the jobs of other spaces in the shard, as far as their vectors fit into `room`."""
        shards = self._shard_count
        waiting = self._ledger.fetch(_WAITING_IN_SHARD, shards=shards, shard=job.space_id % shards) if room else []
        totals = accumulate(count for _, count in waiting)
        fitting = [job_id for (job_id, _), total in zip(waiting, totals, strict=True) if total <= room]
        return self._ledger.jobs.claim_with(job, fitting)

    def _upsert(self, collection: Any, unindexed: list[_Unindexed]) -> None:
        if not unindexed:
            return
        ids = [_chroma_id(each.space_id, each.passage_id) for each in unindexed]
        vectors = unpack_vectors([each.vector for each in unindexed])
        metadata = [{"space": each.space_id} for each in unindexed]
        start = 0
        while start < len(ids):
            self._give_way()
            stop = start + (courtesy.vectors_per_call(self._ledger.db) if self.session.folder else _VECTORS_PER_CALL)
            collection.upsert(ids[start:stop], vectors[start:stop], metadata[start:stop])
            start = stop
        self.session.after_upsert(collection, vectors.shape[1])

    def _move_out_of_shard(self, shard: Any, space: Space) -> None:
        with self._ledger.write() as transaction:
            if transaction.reopen(space.id):
                transaction.set_space(space.id, dedicated=True)
                requeue(transaction, passages.c.space_id == space.id)
        shard.delete(where={"space": space.id})

    def _replace_collection(self, space_id: int) -> None:
        """Drop a collection and requeue its passages. A server that was killed can keep one that it cannot read."""
        space = self._ledger.space_by_id(space_id)
        name = self._current_collection_name(space_id, dedicated=space is not None and space.dedicated)
        with self.session.writing() as client:
            client.delete_collection(name)
        self._requeue_collection(name)

    def _purge(self, space_id: int) -> None:
        """Remove the vectors of an erased space, and the collections of earlier generations.

        Scrubbing is slow, so this also does and deletes the waiting jobs of all other erased spaces.
        """
        other_jobs = self._ledger.fetch(_IDLE_JOBS_OF_ERASED_SPACES)
        erased = {space_id, *(job.space_id for job in other_jobs)} - {WHOLE_STORE}
        if self._ledger.meta(GENERATION):  # Without a generation, nothing was ever written to Chroma.
            if self.session.folder:
                self._requeue_shards(erased)
            self._give_way()
            with self.session.scrubbing() as client:
                self._delete_vectors(client, erased)
        with self._ledger.db.write() as connection:
            for job_ids in batches(job.id for job in other_jobs):
                connection.execute(delete(jobs).where(jobs.c.id.in_(job_ids)))

    def _requeue_shards(self, erased: set[int]) -> None:
        """Requeue the neighbours of erased spaces one by one, so that no writer waits for a whole shard."""
        for name in {self._current_collection_name(space_id, dedicated=False) for space_id in erased}:
            for space_id in self._indexed_spaces(name):
                self._give_way()
                with self._ledger.write() as transaction:
                    requeue(transaction, passages.c.space_id == space_id)

    def _delete_vectors(self, client: ClientAPI, erased: set[int]) -> None:
        # The collections are listed before the generation is read. The other way round, a generation that began in
        # between would look like an old one, and its collections would be dropped.
        collections = all_collections(client)
        generation = str(self._ledger.meta(GENERATION))

        dedicated_names = {self._collection_name(generation, space_id, dedicated=True) for space_id in erased}
        erased_by_shard: dict[str, list[int]] = defaultdict(list)
        for space_id in erased:
            erased_by_shard[self._collection_name(generation, space_id, dedicated=False)].append(space_id)

        for collection in collections:
            name = collection.name
            is_outdated = name.startswith(store_prefix(generation)) and not name.startswith(generation)
            if is_outdated or name in dedicated_names:
                client.delete_collection(name)
            elif name in erased_by_shard:
                self._delete_from_shard(client, collection, erased_by_shard[name])

    def _delete_from_shard(self, client: ClientAPI, shard: Any, space_ids: list[int]) -> None:
        if self.session.folder:
            # A deleted vector would stay in Chroma's files, so the shard is dropped and written again without it.
            self._requeue_collection(shard.name)
            client.delete_collection(shard.name)
        else:
            for space_id in space_ids:
                shard.delete(where={"space": space_id})
