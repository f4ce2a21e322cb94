"""What a running store's users wait for: another user's erasure, an overwritten item, and a restart after SIGTERM.

    python benchmarks/upkeep.py [--users 1000] [--cases erasure overwrite restart]

Each user has 100 messages of made-up words. The embedder is a table of random vectors, and the model is instant.
"""

import argparse
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from statistics import median

from conversations import print_table
from load import PROCESSES, TableEmbeddings, texts_of
from speed import milliseconds
from turns import instant_model, sentence

from langgraph_memory import Memory

DIMENSIONS = 384
MESSAGES_PER_USER = 100
USERS_PER_THREAD = 10
SECONDS_BETWEEN_TURNS = 0.02
TURNS_PER_THREAD = 10
ITEMS = 2000
ROUNDS = 5


def open_memory(folder, **settings):
    return Memory(folder, model=instant_model(), embeddings=TableEmbeddings(DIMENSIONS), consolidate=False, **settings)


def turn(graph, user, thread, text):
    graph.invoke({"messages": text}, {"configurable": {"user_id": user, "thread_id": thread}})


def add_user(memory, user):
    said = [("user", f"{text} said{user}z") for text in texts_of(user, MESSAGES_PER_USER)]
    memory.for_user(user).add_messages(said, thread_id=f"{user}/earlier")


def fill(folder, users):
    with open_memory(folder) as memory:
        graph = memory.graph()
        for number in range(users):
            add_user(memory, f"u{number}")
            if number % USERS_PER_THREAD == 0:
                turn(graph, f"u{number}", f"u{number}/chat", sentence())
        memory.flush()


def files_of(folder):
    return [file for file in folder.rglob("*") if file.is_file()]


def erasure(folder):
    """One user takes turns while another is erased, and then a third takes as many with nothing else going on.

    The erasure lasts until all its jobs are done. The ratio is that of the slowest turns of the two series. Each has a
    new user, because turns get slower as their user's memories grow.
    """
    numbers, run = count(), time.time_ns()
    rows = []
    with open_memory(folder) as memory, ThreadPoolExecutor(1) as background:
        graph = memory.graph()

        def new_user(name):
            user = f"{name}{run}n{next(numbers)}"
            add_user(memory, user)
            turn(graph, user, user, f"{sentence()} said{user}z")
            memory.flush()
            return user

        def timed_turn(user):
            time.sleep(SECONDS_BETWEEN_TURNS)
            return milliseconds(turn, graph, user, f"{user}/{next(numbers) // TURNS_PER_THREAD}", sentence())

        def erase(user):
            return milliseconds(memory.for_user(user).erase), milliseconds(memory.flush) / 1000

        for _ in range(ROUNDS):
            doomed, bystander, undisturbed = map(new_user, ("gone", "stays", "stays"))
            erasing = background.submit(erase, doomed)
            during = [timed_turn(bystander)]
            while not erasing.done():
                during.append(timed_turn(bystander))
            memory.flush()
            usual = [timed_turn(undisturbed) for _ in during]
            turns = [median(usual), median(during), max(usual), max(during)]
            rows.append([*erasing.result(), *turns, max(during) / max(usual)])
    left = [file.name for file in files_of(folder) if f"saidgone{run}".encode() in file.read_bytes()]
    assert not left, f"erased text is left in {left}"
    header = ["erase(), ms", "flush(), s", "usual turn, ms", "in erasure", "slowest usual", "in erasure", "ratio"]
    rounds = [[number, *row] for number, row in enumerate(rows, 1)]
    print_table(["round", *header], [*rounds, ["median", *map(median, zip(*rows, strict=True))]])


def overwrite(folder):
    """The first search of a namespace after each kind of write."""
    namespace, texts = ("catalogue",), texts_of("catalogue", ITEMS)
    with open_memory(folder) as memory:
        store = memory.store
        for number, text in enumerate(texts):
            store.put(namespace, str(number), {"text": text})
        memory.flush()
        writes = {
            "nothing": lambda number: None,
            "a new item": lambda number: store.put(namespace, f"new {number}", {"text": sentence()}),
            "an overwrite": lambda number: store.put(namespace, str(number), {"text": sentence()}),
            "a deletion": lambda number: store.delete(namespace, f"new {number}"),
        }
        rows = []
        for name, write in writes.items():
            times = []
            for number in range(4 * ROUNDS):
                write(number)
                times.append(milliseconds(lambda query: store.search(namespace, query=query), texts[number]))
            rows.append([name, median(times)])
    print_table([f"first search of {ITEMS:,} items after", "ms"], rows)


def serve(folder, ready):
    """An app that has written and searched, and has no handler for SIGTERM."""
    memory = open_memory(folder, ram_mb=0)
    memory.for_user("u2").add(sentence())
    memory.flush()
    for _ in range(2):
        memory.for_user("u3").search(sentence())
    ready.set()
    threading.Event().wait()


def restart(folder):
    """How long the next process needs to store a memory and have Chroma whole, after an app was ended."""
    ready = PROCESSES.Event()
    app = PROCESSES.Process(target=serve, args=(folder, ready))
    app.start()
    while app.is_alive() and not ready.wait(0.1):
        pass
    app.terminate()
    app.join()

    import chromadb  # noqa: F401  # Both rows leave out the time to import it.

    rows = []
    for ending in ("SIGTERM", "close()"):
        used = time.process_time()
        with open_memory(folder) as memory:
            first_search = milliseconds(memory.for_user("u2").search, sentence())
            memory.for_user("u2").add(sentence())
            rows.append([ending, first_search, milliseconds(memory.flush) / 1000, time.process_time() - used])
    print_table(["the last process ended by", "first search, ms", "until Chroma is whole, s", "CPU, s"], rows)


CASES = {case.__name__: case for case in (erasure, overwrite, restart)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--users", type=int, default=1000, help="1,000 make a store of about 300 MB")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--keep", type=Path, help="a folder for the store; if it exists, it is not filled again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch, "store")
        if not folder.exists():
            fill(folder, options.users)
        megabytes = sum(file.stat().st_size for file in files_of(folder)) / 2**20
        ledger_megabytes = (folder / "ledger.sqlite3").stat().st_size / 2**20
        print(f"The store has {megabytes:,.0f} MB, of which {ledger_megabytes:,.0f} MB are the ledger.\n")
        for name in options.cases:
            CASES[name](folder)


if __name__ == "__main__":
    main()
