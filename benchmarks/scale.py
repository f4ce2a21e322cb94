"""Search time and resident memory of one process with a very large user, and with very many users.

    python benchmarks/scale.py FOLDER [--memories 100000] [--users 2000] [--random-vectors]

The memories are sentences of the conversations, paired at random. Each gets the sum of its two sentences' vectors,
so that filling a store takes no model. Each case runs in a process of its own, which fills the store and searches it.
With `--random-vectors` the sentences are not embedded either, which is enough to measure the memory.
"""

import argparse
import random
import re
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any
from zlib import crc32

import numpy as np
from conversations import Conversation, load, print_table
from langchain_core.embeddings import Embeddings
from speed import milliseconds
from systems import CachedEmbeddings, Ours

LEAST_SEARCHES = 300
MOST_SEARCHES = 4000
MESSAGES_PER_THREAD = 100
DIMENSIONS = 384


def random_vector(text: str) -> np.ndarray:
    return np.random.default_rng(crc32(text.encode())).standard_normal(DIMENSIONS, np.float32)


def peak_megabytes() -> float:
    """The most memory that this process has had resident."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # Linux's `getrusage` would include the peak of the parent process, which may have loaded the model.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**10


class PairEmbeddings(Embeddings):
    """Embeds "one sentence | another" as the sum of the two sentences' vectors. An unknown text gets a random one."""

    def __init__(self, vectors: dict[str, np.ndarray]) -> None:
        self._vectors = vectors

    def embed_query(self, text: str) -> list[float]:
        parts = text.split(" | ")
        return sum(self._vectors[part] if part in self._vectors else random_vector(part) for part in parts).tolist()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


def statements(conversations: list[Conversation]) -> list[str]:
    """The distinct sentences of middling length that ask nothing, and lack the bar that joins a pair."""
    sentences = set()
    for conversation in conversations:
        for message in conversation["messages"]:
            sentences.update(message["text"].split(". "))
    return sorted(text for text in sentences if 20 < len(text) < 200 and "?" not in text and "|" not in text)


def measure(vectors: dict[str, np.ndarray], questions: list[str], users: int, each: int) -> list[Any]:
    """Fill a store with `each` memories for each user and search it. The result is one row of the table."""
    pick = random.Random(0).choice
    sentences = sorted(vectors.keys() - set(questions))
    with tempfile.TemporaryDirectory() as folder:
        system = Ours(Path(folder), PairEmbeddings(vectors))
        start = perf_counter()
        for user in range(users):
            for thread in range(each // MESSAGES_PER_THREAD):
                said = [("user", f"{pick(sentences)} | {pick(sentences)}") for _ in range(MESSAGES_PER_THREAD)]
                system.memory.for_user(str(user)).add_messages(said, thread_id=f"{user}/{thread}")
        system.settle()
        filling = perf_counter() - start
        count = min(MOST_SEARCHES, max(LEAST_SEARCHES, 2 * users))
        times = [milliseconds(system.search, str(number % users), pick(questions)) for number in range(count)]
        system.close()
    peak = peak_megabytes()
    return [f"{users:,}", f"{each:,}", filling, *map(float, np.percentile(times, [50, 95])), max(times), peak]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", default="locomo")
    parser.add_argument("--memories", type=int, default=100_000, help="of the one large user; 0 leaves the case out")
    parser.add_argument("--users", type=int, default=2_000, help="with 100 memories each; 0 leaves the case out")
    parser.add_argument("--random-vectors", action="store_true")
    options = parser.parse_args()
    conversations = load(options.folder, [options.set])[options.set]
    sentences = statements(conversations)
    questions = [question["question"] for each in conversations for question in each["questions"]]
    texts = sentences + questions
    if options.random_vectors:
        vectors = {text: random_vector(text) for text in texts}
    else:
        with CachedEmbeddings() as embeddings:
            vectors = dict(zip(texts, np.array(embeddings.embed_documents(texts), np.float32), strict=True))
    rows = []
    for users, each in ((1, options.memories), (options.users, MESSAGES_PER_THREAD)):
        if users and each:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rows.append(process.submit(measure, vectors, questions, users, each).result())
    print_table(["users", "memories each", "filling, s", "search p50, ms", "p95", "slowest", "peak resident, MB"], rows)


if __name__ == "__main__":
    main()
