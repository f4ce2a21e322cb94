"""Embedders, made-up memories and a stand-alone retriever for the tests of search."""

import json
import zlib
from contextlib import contextmanager
from datetime import datetime, timezone
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
from langchain_core.embeddings import Embeddings

from langgraph_memory.models.local import LocalEmbeddings
from langgraph_memory.scopes import Reach
from langgraph_memory.search.classifier import SENTENCES, calibrate, trained_for
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import unpack_vectors
from langgraph_memory.storage.zones import UserZones


class Cached(Embeddings):
    """A local model that embeds each text once in a test run."""

    def __init__(self, model):
        self._model = LocalEmbeddings(model)
        self.model = self._model.model
        self._documents = {}
        self._queries = {}

    def embed_documents(self, texts):
        if new := [text for text in texts if text not in self._documents]:
            self._documents.update(zip(new, self._model.embed_documents(new), strict=True))
        return [self._documents[text] for text in texts]

    def embed_query(self, text):
        if text not in self._queries:
            self._queries[text] = self._model.embed_query(text)
        return self._queries[text]


REAL = Cached("multilingual")


class Meaningless(Embeddings):
    """Random vectors, so that only keywords can tell memories apart."""

    def __init__(self, size=64):
        self.size = size

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return np.random.default_rng(zlib.crc32(text.encode())).normal(size=self.size).tolist()


def unrelated(count, *, japanese=False):
    """Everyday remarks that say nothing about who the speaker is."""
    if japanese:
        things = (
            "自転車 掃除機 本棚 冷蔵庫 カメラ 腕時計 傘 テント ギター 洗濯機 椅子 カーテン 財布 鍵 机 靴 鏡 電球 枕 鍋"
        )
        deeds = "を修理しました を磨きました を注文しました を友人に貸しました を片付けました"
        whens, line = "朝 夕方 休憩中 雨の中 帰り道", "{when}に{thing}{deed}。"
    else:
        things = "bicycle printer bookshelf fridge camera watch umbrella tent guitar ladder chair curtain wallet"
        things += " radio desk boots mirror lamp pillow kettle"
        deeds, whens = "repaired polished ordered borrowed painted", "Monday Tuesday Thursday Friday Sunday"
        line = "I {deed} the {thing} on {when}."
    lines = product(whens.split(), deeds.split(), things.split())
    return [line.format(when=when, deed=deed, thing=thing) for when, deed, thing in islice(lines, count)]


def say(user, *texts, thread="chat", at=None):
    """Stores the user's words, and gives their records."""
    return user.add_messages([{"role": "user", "content": text, "created_at": at} for text in texts], thread_id=thread)


def chatter(user, texts):
    """Stores the user's words in threads of ten messages."""
    for start in range(0, len(texts), 10):
        say(user, *texts[start : start + 10], thread=f"{user.scope.path}-{start}")


def write(memory, user, *texts, kind="factual", **fields):
    """Stores and embeds records in one go, and returns their ids. An import can set fields that `add` cannot."""
    now = datetime.now(timezone.utc).isoformat()
    shared = {"langgraph_memory": 1, "scope": user.scope.ids(), "kind": kind, **fields}
    shared |= {"created_at": now, "updated_at": now, "valid_from": now}
    records = [{**shared, "id": uuid4().hex, "text": text} for text in texts]
    with TemporaryDirectory() as folder:
        file = Path(folder) / "memories.jsonl"
        file.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        assert memory.import_from(file).added == len(records)
    memory.flush()
    return [record["id"] for record in records]


@contextmanager
def open_ledger(memory):
    """A second connection to a store's ledger."""
    url = memory.settings.postgres_url
    ledger = Ledger(url.get_secret_value() if url else memory.path / "ledger.sqlite3")
    try:
        yield ledger
    finally:
        ledger.db.close()


def space_of(memory, user):
    with open_ledger(memory) as ledger:
        return ledger.space(user.scope.space)


class ExactIndex:
    """Stands in for Chroma, which only the `Memory` that owns the folder may open."""

    def __init__(self, ledger):
        self._ledger = ledger

    def nearest(self, space, vector, limit):
        embedded = [part for part in self._ledger.contents(space).parts if part.vector]
        if not embedded:
            return []
        cosines = unpack_vectors([part.vector for part in embedded]) @ vector
        return [embedded[index].id for index in np.argsort(-cosines)[:limit]]


def classifier_for(embeddings):
    """The classifier that a store with this embedder gets. A test double has none."""
    if not isinstance(embeddings, Cached):
        return None
    vectors = np.array(embeddings.embed_documents(SENTENCES), np.float32)
    as_query = np.array(embeddings.embed_query(SENTENCES[0]), np.float32)
    return trained_for(f"local:{embeddings.model}") or calibrate(vectors, as_query - vectors[0])


@contextmanager
def open_retriever(memory):
    """A retriever on a store's ledger, for the options of `recall` that a handle does not offer."""

    def embed_query(text):
        vector = np.array(memory.settings.embeddings.embed_query(text), np.float32)
        return vector / np.linalg.norm(vector)

    classifier = classifier_for(memory.settings.embeddings)
    with open_ledger(memory) as ledger:
        yield Retriever(
            ledger,
            ExactIndex(ledger),
            embed_query,
            classifier=lambda: classifier,
            zones=UserZones(ledger, "UTC"),
            ram_bytes=memory.settings.ram_mb * 2**20,
        )


def recall_with(retriever, user, query, *, budget=1000, **options):
    return retriever.recall(Reach(user.scope), query, budget=budget, **options)


def texts(records):
    return [record.text for record in records]
