"""Loads Postgres and a Chroma server from two app processes and two workers, crashes each part midway, and recalls.

    python benchmarks/load.py --users 10000 --each 100

The texts are made-up words and the embedder is a table of random vectors, so the times are those of storage and
retrieval alone. The apps store each user's messages, and the workers embed and index them.
"""

import argparse
import logging
import multiprocessing
import random
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from zlib import crc32

import numpy as np
from cluster import Chroma, Postgres
from langchain_core.embeddings import Embeddings
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from langgraph_memory import Memory
from langgraph_memory.errors import StorageError

APPS = WORKERS = 2
SYLLABLES = [first + second for first in "bdgklmnprtvz" for second in "aeiou"]
WORDS = [first + second + "n" for first in SYLLABLES for second in SYLLABLES]
PROCESSES = multiprocessing.get_context("spawn")
RETRY_IN_OUTAGE = Retrying(
    retry=retry_if_exception_type(StorageError), wait=wait_fixed(0.5), stop=stop_after_delay(900), reraise=True
)


class TableEmbeddings(Embeddings):
    """Embeds a text as the sum of a fixed random vector for each of its words."""

    def __init__(self, size):
        self._table = np.random.default_rng(0).standard_normal((8192, size), np.float32)

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return self._table[[crc32(word.encode()) % len(self._table) for word in text.split()]].sum(0)


def texts_of(user, each):
    rng = random.Random(user)
    return [" ".join(rng.choices(WORDS, k=12)) for _ in range(each)]


def open_memory(options, **settings):
    logging.disable(logging.WARNING)  # The outages are deliberate, so their warnings are noise.
    embeddings = TableEmbeddings(options.dimensions)
    return RETRY_IN_OUTAGE(Memory, embeddings=embeddings, consolidate=False, **options.urls, **settings)


def write(options, app, acknowledged):
    """Store the messages of this app's users. A call that fails is repeated, as a real app would repeat it."""
    with open_memory(options, background=False) as memory:
        for user in range(app, options.users, APPS):
            texts = enumerate(texts_of(user, options.each))
            messages = [{"id": str(number), "role": "user", "content": text} for number, text in texts]
            RETRY_IN_OUTAGE(memory.for_user(f"u{user}").add_messages, messages, thread_id=f"t{user}")
            with acknowledged.get_lock():
                acknowledged.value += 1


def work(options):
    with open_memory(options):
        threading.Event().wait()


def check(options, app):
    """Count the users whose stored memories differ from those that were acknowledged."""
    with open_memory(options, background=False) as memory:
        return sum(
            sorted(record.text for record in memory.for_user(f"u{user}").list()) != sorted(texts_of(user, options.each))
            for user in range(app, options.users, APPS)
        )


def recall(options, app, settings):
    """Return the seconds of each user's first and second recall, and whether it found its memory.

    The first reads a small space whole. The second finds it in RAM or, with `ram_mb=0`, asks Chroma.
    """
    rng = random.Random(app)
    results = {"first": [], "second": []}
    users = range(app, options.users, APPS)
    with open_memory(options, background=False, **settings) as memory:
        memory.for_user("u0").context("warming up")
        time.sleep(5)  # Chroma's client loads in the background.
        for user in rng.sample(users, min(options.queries, len(users))):
            for recalls in results.values():
                wanted = rng.choice(texts_of(user, options.each))
                began = time.perf_counter()
                block = memory.for_user(f"u{user}").context(" ".join(wanted.split()[:6]))
                recalls.append((time.perf_counter() - began, wanted in block))
    return results


def spawn(stack, target, *arguments):
    process = PROCESSES.Process(target=target, args=arguments)
    process.start()
    stack.callback(process.kill)
    return process


def load(options, postgres, chroma, say):
    """Store every user's messages, and wait until all are in Chroma."""
    with ExitStack() as stack, open_memory(options, background=False) as memory:
        acknowledged = PROCESSES.Value("i", 0)
        workers = [spawn(stack, work, options) for _ in range(WORKERS)]
        apps = [spawn(stack, write, options, app, acknowledged) for app in range(APPS)]
        # A part crashes when this many tenths of the users have been written. Each has a name, a stop and a start.
        crashes = {
            3: ("a worker", workers[0].kill, lambda: spawn(stack, work, options)),
            5: ("Chroma", chroma.stop, chroma.start),
            7: ("Postgres", lambda: postgres.stop("immediate"), postgres.start),
        }
        while not acknowledged.value and not any(app.exitcode for app in apps):
            time.sleep(0.05)
        began = time.monotonic()  # The time that the processes need to start is left out.
        for tenth in range(1, 11):
            while acknowledged.value < options.users * tenth // 10:
                if any(app.exitcode for app in apps):
                    raise SystemExit("An app process failed.")
                time.sleep(0.05)
            say(f"{acknowledged.value * options.each:,} memories acknowledged")
            if tenth in crashes and options.crashes:
                name, stop, start = crashes[tenth]
                stop()
                time.sleep(2)
                start()
                say(f"{name} was killed and started again")
        until_acknowledged = time.monotonic() - began
        say(f"waiting for the workers: {memory.status().pending}")
        while (status := memory.status()).pending or status.failed:
            time.sleep(until_acknowledged / 100)  # The ratio is then at most 0.01 too high.
        until_indexed = time.monotonic() - began
        ratio = until_indexed / until_acknowledged
        say(f"acknowledged in {until_acknowledged:.0f} s, and in Chroma in {until_indexed:.0f} s: {ratio:.2f} times")


def measure(options, say):
    """Time recalls and check the store. Returns whether anything is wrong."""
    with ProcessPoolExecutor(APPS, PROCESSES) as apps:
        for label, settings in (("default settings", {}), ("ram_mb=0", {"ram_mb": 0})):
            runs = [apps.submit(recall, options, app, settings) for app in range(APPS)]
            for which in ("first", "second"):
                seconds, found = zip(*(result for run in runs for result in run.result()[which]), strict=True)
                p50, p95 = np.percentile(seconds, [50, 95]) * 1000
                say(f"{which} recall, {label}: p50 {p50:.0f}, p95 {p95:.0f} ms; found {sum(found)} of {len(found)}")
        wrong = sum(apps.map(check, [options] * APPS, range(APPS)))
    say(f"users with a lost or doubled memory: {wrong}")
    with open_memory(options, background=False) as memory:
        problems = memory.doctor()
    say(f"doctor found {len(problems)} problems {problems[:3]}")
    return bool(wrong or problems)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--each", type=int, default=100, help="memories a user")
    parser.add_argument("--dimensions", type=int, default=128)
    parser.add_argument("--queries", type=int, default=500, help="recalls an app process")
    parser.add_argument("--no-crashes", dest="crashes", action="store_false", help="let every part run undisturbed")
    parser.add_argument("--keep", type=Path, help="a folder for the servers' data; if it exists, it is only measured")
    options = parser.parse_args()
    began = time.monotonic()

    def say(line):
        print(f"{time.monotonic() - began:6.0f} s  {line}", flush=True)

    with ExitStack() as stack:
        loaded = options.keep and options.keep.exists()
        folder = (options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        folder.mkdir(exist_ok=True)
        folder.chmod(0o711)
        postgres = Postgres(folder / "postgres")
        chroma = Chroma(folder / "chroma")
        for server in (postgres, chroma):
            server.start()
            stack.callback(server.stop)
        options.urls = {"postgres_url": postgres.url, "chroma_url": chroma.url}
        if not loaded:
            load(options, postgres, chroma, say)
        raise SystemExit(measure(options, say))


if __name__ == "__main__":
    main()
