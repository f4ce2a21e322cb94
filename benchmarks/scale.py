"""Search time and resident memory of one process with a very large user, and with very many users.

    python benchmarks/scale.py FOLDER [--memories 100000] [--users 2000]

The memories are sentences of the conversations, paired at random. Each gets the sum of its two sentences' vectors,
so that filling a store takes no model. Each case runs in a process of its own, which fills the store and searches it.
"""

import argparse
import random
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from conversations import load, print_table
from langchain_core.embeddings import Embeddings
from speed import milliseconds
from systems import CachedEmbeddings, Ours

SEARCHES = 4000
THREAD = 100


class PairEmbeddings(Embeddings):
    def __init__(self, vectors: dict[str, np.ndarray]) -> None:
        self._vectors = vectors

    def embed_query(self, text: str) -> list[float]:
        return sum(self._vectors[part] for part in text.split(" | ")).tolist()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


def measure(vectors: dict[str, np.ndarray], questions: list[str], users: int, each: int) -> list[Any]:
    pick, sentences = random.Random(0).choice, sorted(vectors.keys() - set(questions))
    with tempfile.TemporaryDirectory() as folder:
        system, start = Ours(Path(folder), PairEmbeddings(vectors)), perf_counter()
        for user in range(users):
            for thread in range(each // THREAD):
                said = [("user", f"{pick(sentences)} | {pick(sentences)}") for _ in range(THREAD)]
                system.memory.for_user(str(user)).add_messages(said, thread_id=f"{user}/{thread}")
        system.settle()
        filling = perf_counter() - start
        count = min(SEARCHES, max(300, 2 * users))
        times = [milliseconds(system.search, str(number % users), pick(questions)) for number in range(count)]
        system.close()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return [f"{users:,}", f"{each:,}", filling, *map(float, np.percentile(times, [50, 95])), max(times), peak]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", default="locomo")
    parser.add_argument("--memories", type=int, default=100_000, help="of the one large user; 0 leaves the case out")
    parser.add_argument("--users", type=int, default=2_000, help="with 100 memories each; 0 leaves the case out")
    options = parser.parse_args()
    conversations = load(options.folder, [options.set])[options.set]
    said = (part for each in conversations for message in each["messages"] for part in message["text"].split(". "))
    sentences = sorted({part for part in said if 20 < len(part) < 200 and not {"?", "|"} & set(part)})
    questions = [question["question"] for each in conversations for question in each["questions"]]
    with CachedEmbeddings() as embeddings:
        texts = sentences + questions
        vectors = dict(zip(texts, np.array(embeddings.embed_documents(texts), np.float32), strict=True))
    rows = []
    for users, each in ((1, options.memories), (options.users, THREAD)):
        if users and each:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rows.append(process.submit(measure, vectors, questions, users, each).result())
    print_table(["users", "memories each", "filling, s", "search p50, ms", "p95", "slowest", "peak resident, MB"], rows)


if __name__ == "__main__":
    main()
