"""Search and write speed beside the peers, with the embedder's own time left out, or included.

    python benchmarks/speed.py FOLDER [--set locomo] [--conversations 2] [--with-embedders]

`--with-embedders` gives the times that a user feels. This library then runs its default local model, and mem0 the
default of its local provider, which needs `pip install sentence-transformers`. `InMemoryStore` has no default, and gets
mem0's.

Each question is asked once, so no cache of queries can help. A first search is the one that finds its user's
memories on disk only: it is timed in a store that has just served another user.
"""

import argparse
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from conversations import Conversation, load, print_table
from langchain_core.embeddings import Embeddings
from systems import SYSTEMS, CachedEmbeddings, Mem0Embeddings, holding

from langgraph_memory.models.local import LocalEmbeddings


def milliseconds(call: Any, *arguments: Any) -> float:
    start = perf_counter()
    call(*arguments)
    return 1000 * (perf_counter() - start)


def measure(name: str, embeddings: Embeddings, conversations: list[Conversation]) -> list[float]:
    """One system's row of the table: its write rates, and then its search times in milliseconds."""
    adding = settling = 0.0
    first, searches, contexts = [], [], []
    for conversation in conversations:
        user = conversation["id"]
        questions = [question["question"] for question in conversation["questions"]]
        with holding(name, embeddings, {"id": "another", "messages": conversation["messages"][:3]}) as system:
            system.search("another", questions[0])
            adding += milliseconds(system.add, user, conversation["messages"])
            settling += milliseconds(system.settle)
            first.append(milliseconds(system.search, user, questions[0]))
            searches += [milliseconds(system.search, user, question) for question in questions[1::2]]
            contexts += [milliseconds(system.context, user, question, 1000) for question in questions[2::2]]
    messages = sum(len(conversation["messages"]) for conversation in conversations)
    rates = [1000 * messages / adding, 1000 * messages / (adding + settling)]
    times = [np.median(first), *np.percentile(searches, [50, 95]), np.median(contexts)]
    return [*rates, *map(float, times)]


def without_embedder(names: list[str], conversations: list[Conversation]) -> list[list[Any]]:
    with CachedEmbeddings() as embeddings:
        # This fills the cache of embeddings. The peers embed a message in another form than we do, so both must run.
        for conversation in conversations:
            for name in ("ours", "InMemoryStore"):
                with holding(name, embeddings, conversation):
                    pass
            for question in conversation["questions"]:
                embeddings.embed_query(question["question"])
        return [[name, *measure(name, embeddings, conversations)] for name in names]


def with_embedders(names: list[str], conversations: list[Conversation], our_model: str | None) -> list[list[Any]]:
    rows = []
    for name in names:
        embeddings = LocalEmbeddings(our_model) if name.startswith("ours") else Mem0Embeddings()
        rows.append([f"{name}, with {Path(embeddings.model).name}", *measure(name, embeddings, conversations)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", default="locomo")
    parser.add_argument("--conversations", type=int, default=2)
    parser.add_argument(
        "--systems", nargs="+", choices=SYSTEMS, default=["ours", "ours-ram-off", "InMemoryStore", "mem0"]
    )
    parser.add_argument("--with-embedders", action="store_true", help="each system runs its own local embedder")
    parser.add_argument("--embedder", help="with that, another local model for this library, such as english")
    options = parser.parse_args()
    conversations = load(options.folder, [options.set])[options.set][: options.conversations]
    if options.with_embedders:
        rows = with_embedders(options.systems, conversations, options.embedder)
    else:
        rows = without_embedder(options.systems, conversations)
    header = ["messages/s", "with indexing", "first search, ms", "search p50", "search p95", "context p50"]
    print_table(["system", *header], rows)


if __name__ == "__main__":
    main()
