"""Kills a process at random moments of its work, and checks the store that it leaves.

    python benchmarks/faults.py --kills 200

The victim writes each call to a journal when it begins, and again when it has returned. What a returned call wrote must
be stored exactly once, and what an unfinished call wrote at most once. No byte of an erased user may be left. The
extractor is scripted.
"""

import argparse
import json
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from langgraph_memory import Memory
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel

KILLS_PER_STORE = 10
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["langgraph_memory.memory", "langgraph.graph", "chromadb", "alembic.command"])


class Call(NamedTuple):
    """A call that the victim began."""

    action: str
    user: str
    texts: tuple[str, ...]


def extract(prompt):
    said = [message for message in json.loads(prompt[-1].content)["messages"] if message["text"].startswith("I own")]
    ops = [
        {"op": "add", "text": message["text"].replace("I own", "Owns"), "sources": [message["id"]]} for message in said
    ]
    return json.dumps({"ops": ops, "summary": "Belongings."})


def open_memory(settings, consolidate):
    models = {"model": ScriptedChatModel(), "extractor": ScriptedChatModel(replies=extract)}
    return Memory(embeddings=HashEmbeddings(64), consolidate=consolidate, ram_mb=0, **models, **settings)


def as_messages(texts):
    return [{"role": "user", "content": text} for text in texts]


def chat(memory, user, text):
    memory.graph().invoke({"messages": text}, {"configurable": {"user_id": user, "thread_id": user}})


def import_notes(memory, user, texts):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "notes.csv")
        file.write_text("id,text\n" + "".join(f"{number},{text}\n" for number, text in enumerate(texts)))
        memory.import_from(file, memory.for_user(user), source_name=user)


def writing(memory, user, call, words):
    handle = memory.for_user(user)
    with call("write", user, words(1)) as (text,):
        handle.add(text)
    with call("write", user, words(5)) as texts:
        handle.add_messages(as_messages(texts), thread_id="notes")
    with call("write", user, words(1)) as (text,):
        memory.store.put(handle.namespace(), "key", {"text": text})
    with call("chat", user, words(1)) as (text,):
        chat(memory, user, text)


def indexing(memory, user, call, words):
    with call("write", user, words(100)) as texts:
        memory.for_user(user).add_messages(as_messages(texts), thread_id="notes")
    memory.flush()


def consolidating(memory, user, call, words):
    for number, word in enumerate(words(4)):
        with call("say", user, [f"I own {word}"]) as texts:
            memory.for_user(user).add_messages(as_messages(texts), thread_id=f"thread{number % 3}")
    memory.flush()


def importing(memory, user, call, words):
    with call("import", user, words(100)) as texts:
        import_notes(memory, user, texts)


def erasing(memory, user, call, words):
    writing(memory, user, call, words)
    memory.flush()
    with call("erase", user, []):
        memory.for_user(user).erase()
    memory.flush()


ACTIVITIES = [writing, indexing, consolidating, importing, erasing]


def victim(settings, activity, name, journal):
    """Repeat one activity for user after user, until the process is killed."""
    numbers = count()

    def record(*entry):
        with journal.open("a") as lines:
            lines.write(json.dumps(entry) + "\n")

    @contextmanager
    def call(action, user, texts):
        record(action, user, texts, False)
        yield texts
        record(action, user, texts, True)

    memory = open_memory(settings, activity is consolidating)
    for user in (f"{name}u{number}" for number in count()):
        activity(memory, user, call, lambda n, user=user: [f"said{user}w{next(numbers)}z" for _ in range(n)])


def kill_midway(settings, activity, name, journal, rng):
    """Start a victim and kill it. Returns each call that it began, with whether the call returned.

    The machine may be slow or busy, so the delay is a random share of the time that the victim's last user took.
    """
    process = PROCESSES.Process(target=victim, args=(settings, activity, name, journal))
    process.start()
    starts = [time.monotonic()]
    # A quarter of the victims die at their first user, while the store is still recovering from the last kill.
    for user in range(rng.choice([1, 3, 3, 3])):
        while process.is_alive() and not (journal.exists() and f'"{name}u{user}"' in journal.read_text()):
            time.sleep(0.002)
        starts.append(time.monotonic())
    time.sleep(rng.uniform(0, starts[-1] - starts[-2]))
    alive = process.is_alive()
    process.kill()
    process.join()
    assert alive, f"{activity.__name__} failed by itself"
    whole_lines = journal.read_text().split("\n")[:-1]
    entries = map(json.loads, whole_lines)
    return {Call(action, user, tuple(texts)): returned for action, user, texts, returned in entries}


def check_user(memory, user, calls):
    handle = memory.for_user(user)
    held = Counter(record.text for record in handle.list())
    erasure = Call("erase", user, ())
    # An erasure that did not return may or may not have been committed.
    if erasure in calls and (calls[erasure] or not held):
        files = [file for file in memory.path.rglob("*") if file.is_file()]
        traces = [file.name for file in files if f"said{user}w".encode() in file.read_bytes()]
        assert not (held or traces), f"erased {user} is still there: {traces}"
        assert memory.checkpointer.get_tuple({"configurable": {"thread_id": user}}) is None
        return
    for (action, _, texts), returned in calls.items():
        counts = {held[text] for text in texts}
        assert counts <= {1} or (counts == {0} and not returned), f"{action} for {user}: stored {counts} times"
        if action == "say":
            assert {held[texts[0].replace("I own", "Owns")]} == counts, f"{user} has a lost or doubled fact"
        if action == "chat" and returned:
            assert memory.graph().get_state({"configurable": {"thread_id": user}}).values["messages"][0].text in texts
        if counts == {1}:
            assert texts[-1] in [hit.text for hit in handle.search(texts[-1])], f"{user} is not found"


def check(settings, calls):
    """Open the store as its app would, repeat unfinished imports, and check the contents against the calls."""
    with open_memory(settings, True) as memory:
        for call, returned in calls.items():
            if call.action == "import" and not returned:
                import_notes(memory, call.user, call.texts)
                calls[call] = True
        assert memory.flush() == []
        for user in {call.user for call in calls}:
            check_user(memory, user, {call: returned for call, returned in calls.items() if call.user == user})
        assert (memory.status().pending, memory.status().unembedded, memory.doctor()) == ({}, 0, [])


def run(folder, kills, seed, **servers):
    """Kill one victim after another on one store, and return how many of their calls returned."""
    rng = random.Random(seed)
    settings = {"path": folder / "store", **servers}
    calls = {}
    for number in range(kills):
        activity = ACTIVITIES[number % len(ACTIVITIES)]
        latest = kill_midway(settings, activity, f"k{number}", folder / f"journal{number}", rng)
        calls |= latest
        if number == kills - 1:
            check(settings, calls)
        elif rng.random() < 0.5:  # The other victims start on a store that nobody has opened since the last kill.
            check(settings, latest)
    return sum(calls.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    options = parser.parse_args()
    returned = 0
    for done in range(0, options.kills, KILLS_PER_STORE):
        kills = min(KILLS_PER_STORE, options.kills - done)
        with tempfile.TemporaryDirectory() as folder:
            returned += run(Path(folder), kills, seed=done)
        print(f"{done + kills} kills, {returned} acknowledged calls: none lost, doubled or left on disk", flush=True)


if __name__ == "__main__":
    main()
