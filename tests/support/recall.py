"""Embedders and made-up memories for the tests of retrieval."""

import zlib
from itertools import islice, product

import numpy as np
from langchain_core.embeddings import Embeddings

from langgraph_memory.models.local import LocalEmbeddings
from langgraph_memory.writing.writer import new_row


class Remembering(Embeddings):
    """A local model that embeds each text once in a test run."""

    def __init__(self, model):
        self._model, self._known = LocalEmbeddings(model), {}

    def embed_documents(self, texts):
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, self._model.embed_documents(new), strict=True))
        return [self._known[text] for text in texts]

    def embed_query(self, text):
        return self._model.embed_query(text)


REAL = Remembering("multilingual")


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
    for start in range(0, len(texts), 10):
        say(user, *texts[start : start + 10], thread=f"{user.scope.path}-{start}")


def write(memory, user, *texts, **fields):
    """Stores rows in one transaction, with fields that only the extractor sets."""
    engine = memory._engine
    drafts = engine.writer.prepare([new_row(user.scope, text, **fields) for text in texts], embed=True)
    with engine.ledger.write() as transaction:
        return engine.writer.save(transaction, drafts)


def texts(records):
    return [record.text for record in records]
