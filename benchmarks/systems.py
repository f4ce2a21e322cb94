"""This library and its peers behind one interface, all on the same cached embedder.

The peers need `pip install mem0ai fastembed spacy`. No system is given a chat model.
"""

import json
import os
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

import numpy as np
from conversations import Conversation
from langchain_core.embeddings import Embeddings
from platformdirs import user_cache_path

from langgraph_memory import Memory
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.models.local import DEFAULT_EMBEDDER, LocalEmbeddings
from langgraph_memory.testing import ScriptedChatModel

Messages = list[dict[str, Any]]


class CachedEmbeddings(LocalEmbeddings):
    """A local model whose answers are kept on disk, so that timings can leave it out and reruns are quick."""

    def __init__(self, model: str = "default") -> None:
        super().__init__(DEFAULT_EMBEDDER if model == "default" else model)
        self._file = user_cache_path("langgraph-memory-benchmarks", ensure_exists=True) / model.replace("/", "--")
        self._known: dict[tuple[str, str], Any] = pickle.loads(self._file.read_bytes()) if self._file.exists() else {}
        self._saved = len(self._known)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if new := [text for text in dict.fromkeys(texts) if ("document", text) not in self._known]:
            vectors = np.array(super().embed_documents(new), np.float32)
            self._known.update(zip((("document", text) for text in new), vectors, strict=True))
        return [self._known["document", text].tolist() for text in texts]

    def embed_query(self, text: str) -> list[float]:
        if ("query", text) not in self._known:
            self._known["query", text] = np.array(super().embed_query(text), np.float32)
        return self._known["query", text].tolist()

    def __enter__(self) -> "CachedEmbeddings":
        return self

    def __exit__(self, *_: object) -> None:
        if len(self._known) > self._saved:
            draft = self._file.with_name(f"{self._file.name}.{os.getpid()}")  # Another run may be reading the file.
            draft.write_bytes(pickle.dumps(self._known))
            draft.replace(self._file)


class Mem0Embeddings(Embeddings):
    """mem0's own local embedder with its default model, which Sentence Transformers runs in PyTorch."""

    def __init__(self) -> None:
        os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(Path(tempfile.gettempdir(), "mem0-benchmark"))}
        from mem0.embeddings.huggingface import HuggingFaceEmbedding

        self._embedder = HuggingFaceEmbedding()
        self.model: str = self._embedder.config.model

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embedder.embed_batch(texts)

    def embed_query(self, text: str) -> list[float]:
        return self._embedder.embed(text)


class System(Protocol):
    """What the benchmarks ask of a memory system. `settle` waits for its background work."""

    def add(self, user: str, messages: Messages) -> None: ...
    def hold(self, conversation: Conversation) -> None: ...
    def settle(self) -> None: ...
    def search(self, user: str, query: str) -> object: ...
    def context(self, user: str, query: str, budget: int) -> str: ...
    def in_thread(self, person: Conversation, question: dict[str, Any], budget: int) -> str: ...
    def close(self) -> None: ...


class Ours:
    """This library, with no extractor."""

    def __init__(self, folder: Path, embeddings: Embeddings, **settings: Any) -> None:
        self._model = ScriptedChatModel()
        self.memory = Memory(folder, embeddings=embeddings, model=self._model, **{"consolidate": False, **settings})

    def hold(self, conversation: Conversation) -> None:
        self.add(conversation["id"], conversation["messages"])

    def add(self, user: str, messages: Messages) -> None:
        for thread, group in groupby(messages, lambda message: message["thread"]):
            said = [
                {"role": each["role"], "name": each["name"], "content": each["text"], "created_at": each["time"]}
                for each in group
            ]
            self.memory.for_user(user).add_messages(said, thread_id=f"{user}/{thread}")

    def settle(self) -> None:
        if failures := self.memory.flush():
            raise RuntimeError(failures)

    def search(self, user: str, query: str) -> object:
        return self.memory.for_user(user).search(query)

    def context(self, user: str, query: str, budget: int) -> str:
        return self.memory.for_user(user).context(query, budget=budget)

    def in_thread(self, person: Conversation, question: dict[str, Any], budget: int) -> str:
        """The block in the graph's prompt, after the question's earlier turns. The thread is not remembered."""
        ids = {"user_id": person["id"], "thread_id": uuid4().hex, "timezone": person["timezone"], "remember": False}
        turns = [(turn["role"], turn["text"]) for turn in question["before"]]
        self.memory.graph().invoke({"messages": [*turns, ("user", question["question"])]}, {"configurable": ids})
        block = re.search("<memories>.*</memories>", self._model.prompts[-1][-1].text, re.DOTALL)
        return block[0] if block else ""

    def close(self) -> None:
        self.memory.close()


class OursWithFacts(Ours):
    """This library with consolidation on. The extractor replays the conversation's own `facts` and `summaries`."""

    def __init__(self, folder: Path, embeddings: Embeddings, **settings: Any) -> None:
        extractor = ScriptedChatModel(replies=self._replay)
        super().__init__(folder, embeddings, consolidate=True, extractor=extractor, **settings)

    def hold(self, conversation: Conversation) -> None:
        """The extractor reads only users' messages, so in a conversation among people all are stored as such."""
        self._conversation = conversation
        messages = [each | {"role": "user"} if each["name"] else each for each in conversation["messages"]]
        self.add(conversation["id"], messages)
        self.settle()

    def _replay(self, prompt: list[Any]) -> str:
        conversation = self._conversation
        originals = {message["text"]: message for message in conversation["messages"]}
        ops, summary = [], None
        for sent in json.loads(prompt[-1].text)["messages"]:
            if original := originals.get(sent["text"]):
                facts = [fact for fact in conversation["facts"] if fact["sources"][0] == original["id"]]
                ops += [{"op": "add", "kind": "factual", **fact, "sources": [sent["id"]]} for fact in facts]
                summary = conversation.get("summaries", {}).get(original["thread"])
        return json.dumps({"ops": ops, "summary": summary})


class Peer:
    """A system that returns a ranked list, which this class cuts to the budget.

    The context has a dated line for each hit, best first. A line that is too long to fit is passed over.
    """

    _last_search: tuple[str, str] | None = None
    _last_hits: list[tuple[str, str]]

    def ranked(self, user: str, query: str, limit: int) -> list[tuple[str, str]]:
        """The day and the text of each hit, best first."""
        raise NotImplementedError

    def search(self, user: str, query: str) -> object:
        return self.ranked(user, query, 10)

    def context(self, user: str, query: str, budget: int) -> str:
        if self._last_search != (user, query):  # One ranking serves every budget.
            self._last_search = (user, query)
            self._last_hits = self.ranked(user, query, 100)
        block = ""
        for day, text in self._last_hits:
            longer = f"{block}[{day}] {text}\n"
            if count_tokens(longer) <= budget:
                block = longer
        return block

    def in_thread(self, person: Conversation, question: dict[str, Any], budget: int) -> str:
        return self.context(person["id"], question["question"], budget)

    def hold(self, conversation: Conversation) -> None:
        self.add(conversation["id"], conversation["messages"])

    def settle(self) -> None:
        pass

    def close(self) -> None:
        pass


def _line(message: dict[str, Any]) -> str:
    return f"{message['name'] or message['role']}: {message['text']}"


class InMemory(Peer):
    """LangGraph's `InMemoryStore`, which LangMem searches."""

    def __init__(self, folder: Path, embeddings: Embeddings) -> None:
        from langgraph.store.memory import InMemoryStore

        size = len(embeddings.embed_query("size"))
        self._store = InMemoryStore(index={"embed": embeddings, "dims": size, "fields": ["line"]})

    def add(self, user: str, messages: Messages) -> None:
        for message in messages:
            self._store.put((user,), message["id"], {"line": _line(message), "day": message["time"][:10]})

    def ranked(self, user: str, query: str, limit: int) -> list[tuple[str, str]]:
        return [(hit.value["day"], hit.value["line"]) for hit in self._store.search((user,), query=query, limit=limit)]


class Mem0(Peer):
    """mem0 on embedded Qdrant with its hybrid search, storing messages as they are (`infer=False`)."""

    def __init__(self, folder: Path, embeddings: Embeddings) -> None:
        os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(folder)}
        import mem0
        from fastembed import SparseTextEmbedding
        from spacy.lang.en import STOP_WORDS

        size = len(embeddings.embed_query("size"))
        qdrant = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": size}
        self._memory = mem0.Memory.from_config(
            {
                "embedder": {"provider": "langchain", "config": {"model": embeddings}},
                "llm": {"provider": "openai", "config": {"api_key": "never called"}},
                "vector_store": {"provider": "qdrant", "config": qdrant},
                "history_db_path": str(folder / "history.db"),
            }
        )
        # mem0's BM25 model would download nothing but a list of stop words, so a local list lets it run offline.
        (folder / "english.txt").write_text("\n".join(STOP_WORDS), encoding="utf-8")
        self._memory.vector_store._bm25_encoder = SparseTextEmbedding("Qdrant/bm25", specific_model_path=str(folder))

    def add(self, user: str, messages: Messages) -> None:
        for message in messages:
            said = {"role": message["role"], "content": _line(message)}
            self._memory.add([said], user_id=user, infer=False, metadata={"day": message["time"][:10]})

    def ranked(self, user: str, query: str, limit: int) -> list[tuple[str, str]]:
        found = self._memory.search(query, top_k=limit, threshold=0, filters={"user_id": user})
        return [(hit["metadata"]["day"], hit["memory"]) for hit in found["results"]]

    def close(self) -> None:
        self._memory.vector_store.client.close()


SYSTEMS: dict[str, Callable[..., System]] = {
    "ours": Ours,
    "ours-facts": OursWithFacts,
    "ours-ram-off": partial(Ours, ram_mb=0),
    "ours-reranked": partial(Ours, reranker="local"),
    "InMemoryStore": InMemory,
    "mem0": Mem0,
}


@contextmanager
def holding(name: str, embeddings: Embeddings, *conversations: Conversation, **settings: Any) -> Iterator[Any]:
    """A new system in a temporary folder, with each conversation stored for the user of its id."""
    with tempfile.TemporaryDirectory() as folder:
        system = SYSTEMS[name](Path(folder), embeddings, **settings)
        try:
            for conversation in conversations:
                system.hold(conversation)
            system.settle()
            yield system
        finally:
            system.close()
