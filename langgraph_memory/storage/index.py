"""The vector index. Chroma holds passage ids, vectors and space ids, never text, and is written behind the ledger."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import bindparam, select, update

from langgraph_memory.errors import StorageError
from langgraph_memory.storage.chroma import ChromaHome
from langgraph_memory.storage.jobs import Job
from langgraph_memory.storage.ledger import Condition, Ledger, batches
from langgraph_memory.storage.rows import INDEXED, UNINDEXED, Space, Vectors, unpack_vectors
from langgraph_memory.storage.schema import passages, spaces
from langgraph_memory.storage.session import GENERATION, ChromaSession, requeue

if TYPE_CHECKING:
    from chromadb.api import ClientAPI

SHARDS = 16
DEDICATED_FROM = 5_000
"""Passages from which a space gets a collection to itself, where a query needs no filter."""
_PAGE = 250  # Chroma Cloud takes 300 records a call
_BATCH = 1_000

_VECTORS = (
    select(passages.c.id, passages.c.vector)
    .where(passages.c.space_id == bindparam("space"), passages.c.stage == bindparam("stage"))
    .where(passages.c.id > bindparam("after"))
    .order_by(passages.c.id)
    .limit(_BATCH)
)


def _shard(space_id: int) -> str:
    return f"shard{space_id % SHARDS}"


def _own(space_id: int) -> str:
    return f"space{space_id}"


def _members(space_id: int, *, dedicated: bool) -> Condition:
    """The passages that belong in the same collection as this space's."""
    if dedicated:
        return passages.c.space_id == space_id
    neighbours = select(spaces.c.id).where(spaces.c.id % SHARDS == space_id % SHARDS, ~spaces.c.dedicated)
    return passages.c.space_id.in_(neighbours)


class VectorIndex:
    def __init__(self, ledger: Ledger, home: ChromaHome) -> None:
        self._ledger = ledger
        self.session = ChromaSession(ledger, home)

    def nearest(self, space: Space, vector: Vectors, limit: int) -> list[int]:
        """Ids of passages near `vector`. What Chroma does not have, or cannot answer now, is scored from the ledger."""
        if self.session.connected:
            with suppress(StorageError), self.session.client() as client:
                collection = self._collection(client, space)
                waiting = self._scan(space, vector, limit, UNINDEXED)
                where = None if space.dedicated else {"space": space.id}
                found = collection.query([vector], n_results=max(1, min(limit, space.size)), where=where, include=[])
                return list(dict.fromkeys([*map(int, found["ids"][0]), *waiting]))
        self.session.connect_soon()
        return self._scan(space, vector, limit, UNINDEXED, INDEXED)

    def _scan(self, space: Space, vector: Vectors, limit: int, *stages: int) -> list[int]:
        ids: list[int] = []
        scores = [np.empty(0, np.float32)]
        with self._ledger.db.read() as connection:
            for stage in stages:
                at = {"space": space.id, "stage": stage, "after": 0}
                while page := connection.execute(_VECTORS, at).all():
                    ids += [passage for passage, _ in page]
                    scores.append(unpack_vectors([packed for _, packed in page]) @ vector)
                    at["after"] = ids[-1]
        return [ids[at] for at in np.argsort(-np.concatenate(scores), kind="stable")[:limit]]

    def _name(self, space: Space) -> str:
        return f"{self._ledger.meta(GENERATION)}-{(_own if space.dedicated else _shard)(space.id)}"

    def _collection(self, client: ClientAPI, space: Space) -> Any:
        from chromadb.errors import NotFoundError

        name = self._name(space)
        if name not in self.session.collections:
            try:
                collection = client.get_collection(name, embedding_function=None)
            except NotFoundError:  # new, or lost with the server's data
                with self._ledger.write() as transaction:
                    requeue(transaction, _members(space.id, dedicated=space.dedicated))
                collection = client.get_or_create_collection(
                    name, embedding_function=None, configuration={"hnsw": {"space": "ip"}}
                )
            self.session.collections[name] = collection
        return self.session.collections[name]

    def run(self, job: Job) -> bool:
        """Bring Chroma one batch nearer to the ledger, and say whether there is more to do."""
        space = self._ledger.space_by_id(job.space_id)
        if space is None:
            if not job.key:
                self._purge(job.space_id)
            return False
        with self.session.client() as client:
            if job.key:
                self._collection(client, space).delete(ids=job.key.split(","))
                return False
            if space.size >= DEDICATED_FROM and not space.dedicated:
                self._dedicate(client, space)
                return True
            collection = self._collection(client, space)
            waiting = self._ledger.fetch(_VECTORS, space=space.id, stage=UNINDEXED, after=0)
            for page in batches(waiting, _PAGE):
                vectors = unpack_vectors([packed for _, packed in page])
                collection.upsert([str(id_) for id_, _ in page], vectors, [{"space": space.id}] * len(page))
            with self._ledger.write() as transaction:
                if not collection.name.startswith(f"{transaction.meta(GENERATION)}-"):
                    return True
                written = passages.c.id.in_([id_ for id_, _ in waiting])
                mine = (written, passages.c.space_id == space.id, passages.c.stage == UNINDEXED)
                transaction.connection.execute(update(passages).where(*mine).values(stage=INDEXED))
        return len(waiting) == _BATCH

    def _dedicate(self, client: ClientAPI, space: Space) -> None:
        shard = self._collection(client, space)
        with self._ledger.write() as transaction:
            if transaction.reopen(space.id):
                transaction.set_space(space.id, dedicated=True)
                requeue(transaction, passages.c.space_id == space.id)
        shard.delete(where={"space": space.id})

    def _purge(self, space_id: int) -> None:
        """Remove the vectors of an erased space, and the collections of earlier generations."""
        folder = self.session.folder
        if folder and not folder.folder.exists():
            return
        with self.session.scrubbing() as client:
            generation = str(self._ledger.meta(GENERATION))
            store = generation.rpartition("-")[0]
            for collection in client.list_collections():
                name = collection.name
                if name == f"{generation}-{_shard(space_id)}":
                    if folder:  # a deleted vector stays in Chroma's files; `_collection` has the shard written anew
                        client.delete_collection(name)
                    else:
                        collection.delete(where={"space": space_id})
                elif name == f"{generation}-{_own(space_id)}" or (
                    name.startswith(store) and not name.startswith(generation)
                ):
                    client.delete_collection(name)
            if folder:
                with self._ledger.write() as transaction:
                    requeue(transaction, _members(space_id, dedicated=False))

    def missing(self, space: Space) -> int:
        """How many passages the ledger takes for indexed that Chroma does not have."""
        count, after = 0, 0
        with self.session.client() as client:
            collection = self._collection(client, space)
            while page := self._ledger.fetch(_VECTORS, space=space.id, stage=INDEXED, after=after):
                for ids in batches((str(id_) for id_, _ in page), _PAGE):
                    count += len(ids) - len(collection.get(ids, include=[])["ids"])
                after = page[-1].id
        return count
