"""The vector index. Chroma holds passage ids, vectors and space ids, never text, and is written behind the ledger."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import bindparam, delete, exists, select, update

from langgraph_memory.errors import StorageError
from langgraph_memory.storage.chroma import ChromaHome
from langgraph_memory.storage.jobs import WHOLE_STORE, Job
from langgraph_memory.storage.ledger import Condition, Ledger, batches
from langgraph_memory.storage.rows import INDEXED, UNINDEXED, Space, Vectors, unpack_vectors
from langgraph_memory.storage.schema import jobs, passages, spaces
from langgraph_memory.storage.session import GENERATION, ChromaSession, requeue

if TYPE_CHECKING:
    from chromadb.api import ClientAPI

DEDICATED_FROM = 5_000
"""Passages from which a space gets a collection to itself, where a query needs no filter."""
_PAGE = 250  # Chroma Cloud takes 300 records a call
_BATCH = 1_000
_STRIKES = 3

_AT_STAGE = (passages.c.space_id == bindparam("space"), passages.c.stage == bindparam("at"))
_VECTORS = (
    select(passages.c.id, passages.c.vector)
    .where(*_AT_STAGE, passages.c.id > bindparam("after"))
    .order_by(passages.c.id)
    .limit(_BATCH)
)
_LOCK = select(spaces.c.id).where(spaces.c.id == bindparam("space")).with_for_update()
_MARK = update(passages).where(*_AT_STAGE, passages.c.id.in_(bindparam("ids", expanding=True))).values(stage=INDEXED)
_ENDED = select(jobs.c.id, jobs.c.space_id).where(
    jobs.c.kind == "index",
    jobs.c.holder.is_(None),
    jobs.c.space_id != WHOLE_STORE,
    ~exists().where(spaces.c.id == jobs.c.space_id),
)


def _chroma_ids(space_id: int, ids: list[Any]) -> list[str]:
    """Passages keep their ids when erasure moves them to a new space, so the space is part of the name."""
    return [f"{space_id}.{id_}" for id_ in ids]


class VectorIndex:
    def __init__(self, ledger: Ledger, home: ChromaHome) -> None:
        self._ledger, self._shards = ledger, home.shards
        self.session = ChromaSession(ledger, home)

    def nearest(self, space: Space, vector: Vectors, limit: int) -> list[int]:
        """Ids of passages near `vector`. What Chroma does not have, or cannot answer now, is scored from the ledger."""
        with suppress(StorageError), self.session.reading() as client:
            if (collection := self._find(client, space)) is not None:
                waiting = self._scan(space, vector, limit, UNINDEXED)
                where = None if space.dedicated else {"space": space.id}
                found = collection.query([vector], n_results=max(1, min(limit, space.size)), where=where, include=[])
                self.session.loaded(collection.name)
                return list(dict.fromkeys([*(int(id_.partition(".")[2]) for id_ in found["ids"][0]), *waiting]))
        return self._scan(space, vector, limit, UNINDEXED, INDEXED)

    def _scan(self, space: Space, vector: Vectors, limit: int, *stages: int) -> list[int]:
        ids: list[int] = []
        scores = [np.empty(0, np.float32)]
        with self._ledger.db.read() as connection:
            for stage in stages:
                at = {"space": space.id, "at": stage, "after": 0}
                while page := connection.execute(_VECTORS, at).all():
                    ids += [passage for passage, _ in page]
                    scores.append(unpack_vectors([packed for _, packed in page]) @ vector)
                    at["after"] = ids[-1]
        return [ids[at] for at in np.argsort(-np.concatenate(scores), kind="stable")[:limit]]

    def _name(self, generation: str | None, space_id: int, dedicated: bool) -> str:
        return f"{generation}-space{space_id}" if dedicated else f"{generation}-shard{space_id % self._shards}"

    def _members(self, space_id: int, dedicated: bool) -> Condition:
        """The passages that belong in the same collection as this space's."""
        if dedicated:
            return passages.c.space_id == space_id
        same_shard = spaces.c.id % self._shards == space_id % self._shards
        return passages.c.space_id.in_(select(spaces.c.id).where(same_shard, ~spaces.c.dedicated))

    def _find(self, client: ClientAPI, space: Space) -> Any:
        """The space's collection. If there is none, whatever the ledger takes to be in it is queued again."""
        from chromadb.errors import NotFoundError

        name = self._name(self._ledger.meta(GENERATION), space.id, space.dedicated)
        if name not in self.session.collections:
            try:
                self.session.collections[name] = client.get_collection(name, embedding_function=None)
            except NotFoundError:
                members = self._members(space.id, space.dedicated)
                if self._ledger.fetch(select(passages.c.id).where(members, passages.c.stage == INDEXED).limit(1)):
                    with self._ledger.write() as transaction:
                        requeue(transaction, members)
        return self.session.collections.get(name)

    def _collection(self, client: ClientAPI, space: Space) -> Any:
        name = self._name(self._ledger.meta(GENERATION), space.id, space.dedicated)
        return self._find(client, space) or client.get_or_create_collection(
            name, embedding_function=None, configuration={"hnsw": {"space": "ip"}}
        )

    def run(self, job: Job) -> bool:
        """Bring Chroma one batch nearer to the ledger, and say whether there is more to do."""
        try:
            return self._run(job)
        except StorageError as error:
            if self.session.folder:  # the failure has made it start afresh
                return self._run(job)
            if type(error.__cause__).__name__ == "InternalError" and job.attempts >= _STRIKES:
                self._give_up_collection(job.space_id)
            raise

    def _run(self, job: Job) -> bool:
        if (space := self._ledger.space_by_id(job.space_id)) is None:
            self._purge(job.space_id)
            return False
        with self.session.writing() as client:
            collection = self._collection(client, space)
            if job.key:
                collection.delete(ids=_chroma_ids(space.id, job.key.split(",")))
                return False
            if space.size >= DEDICATED_FROM and not space.dedicated:
                self._dedicate(collection, space)
                return True
            return self._write(collection, space)

    def _write(self, collection: Any, space: Space) -> bool:
        at = {"space": space.id, "at": UNINDEXED}
        waiting = self._ledger.fetch(_VECTORS, **at, after=0)
        for page in batches(waiting, _PAGE):
            ids, vectors = _chroma_ids(space.id, [id_ for id_, _ in page]), [packed for _, packed in page]
            collection.upsert(ids, unpack_vectors(vectors), [{"space": space.id}] * len(page))
        with self._ledger.write() as transaction:
            transaction.fetch(_LOCK, space=space.id)  # the space before its passages, as every writer takes them
            if not collection.name.startswith(f"{transaction.meta(GENERATION)}-"):
                return True
            transaction.connection.execute(_MARK, {**at, "ids": [id_ for id_, _ in waiting]})
        return len(waiting) == _BATCH

    def _dedicate(self, shard: Any, space: Space) -> None:
        with self._ledger.write() as transaction:
            if transaction.reopen(space.id):
                transaction.set_space(space.id, dedicated=True)
                requeue(transaction, passages.c.space_id == space.id)
        shard.delete(where={"space": space.id})

    def _give_up_collection(self, space_id: int) -> None:
        """A server that was killed can keep a collection that it cannot read. Once dropped, it is written anew."""
        space = self._ledger.space_by_id(space_id)
        dedicated = space is not None and space.dedicated
        with self.session.writing() as client:
            client.delete_collection(self._name(self._ledger.meta(GENERATION), space_id, dedicated))
        with self._ledger.write() as transaction:
            requeue(transaction, self._members(space_id, dedicated))

    def _purge(self, space_id: int) -> None:
        """Remove the vectors of every erased space, this one among them, and the collections of earlier generations."""
        others = self._ledger.fetch(_ENDED)
        if self._ledger.meta(GENERATION):
            with self.session.scrubbing() as client:
                self._drop(client, {space_id, *(job.space_id for job in others)} - {WHOLE_STORE})
        with self._ledger.db.write() as connection:
            for ids in batches(job.id for job in others):
                connection.execute(delete(jobs).where(jobs.c.id.in_(ids)))

    def _drop(self, client: ClientAPI, ended: set[int]) -> None:
        collections = [*client.list_collections()]  # before the generation is read, so that no later one is dropped
        generation = str(self._ledger.meta(GENERATION))
        own = {self._name(generation, space_id, True) for space_id in ended}
        shards: dict[str, list[int]] = {}
        for space_id in ended:
            shards.setdefault(self._name(generation, space_id, False), []).append(space_id)
        for collection in collections:
            name = collection.name
            if name in own or (name.startswith(generation.rpartition("-")[0]) and not name.startswith(generation)):
                client.delete_collection(name)
            elif name in shards and self.session.folder:  # a deleted vector stays in Chroma's files
                with self._ledger.write() as transaction:
                    requeue(transaction, self._members(shards[name][0], False))
                client.delete_collection(name)
            elif name in shards:
                for space_id in shards[name]:
                    collection.delete(where={"space": space_id})

    def missing(self, space: Space) -> int:
        """How many passages the ledger takes for indexed that Chroma does not have."""
        count, after = 0, 0
        with self.session.writing() as client:
            indexed = []
            while page := self._ledger.fetch(_VECTORS, space=space.id, at=INDEXED, after=after):
                indexed += [id_ for id_, _ in page]
                after = indexed[-1]
            if (collection := self._find(client, space)) is None:
                return len(indexed)
            for ids in batches(_chroma_ids(space.id, indexed), _PAGE):
                count += len(ids) - len(collection.get(ids, include=[])["ids"])
        return count
