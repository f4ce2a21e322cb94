"""Kills a process at random moments of its work, and checks the store that it leaves.

    python benchmarks/faults.py --kills 200

The victim reports each call as it begins and once it has returned. What returned must be there exactly once, what
had only begun at most once, and of an erased user no byte. The extractor is scripted.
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

from langgraph_memory import Memory
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel

KILLS_A_STORE = 10
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["langgraph_memory.memory", "langgraph.graph", "chromadb", "alembic.command"])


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
    """Does one thing for user after user, until it is killed."""
    numbers = count()

    def note(*entry):
        with journal.open("a") as lines:
            lines.write(json.dumps(entry) + "\n")

    @contextmanager
    def call(action, user, texts):
        note(action, user, texts, False)
        yield texts
        note(action, user, texts, True)

    memory = open_memory(settings, activity is consolidating)
    for user in (f"{name}u{number}" for number in count()):
        activity(memory, user, call, lambda n, user=user: [f"said{user}w{next(numbers)}z" for _ in range(n)])


def kill_midway(settings, activity, name, journal, chance):
    """The calls that the victim began, each with whether it returned.

    A machine may be slow or busy, so the moment is a share of the time that the victim took for its last user.
    """
    process = PROCESSES.Process(target=victim, args=(settings, activity, name, journal))
    process.start()
    begun = [time.monotonic()]
    for user in range(chance.choice([1, 3, 3, 3])):  # with the first, the store is still recovering from the last kill
        while process.is_alive() and not (journal.exists() and f'"{name}u{user}"' in journal.read_text()):
            time.sleep(0.002)
        begun.append(time.monotonic())
    time.sleep(chance.uniform(0, begun[-1] - begun[-2]))
    alive = process.is_alive()
    process.kill()
    process.join()
    assert alive, f"{activity.__name__} failed by itself"
    entries = map(json.loads, journal.read_text().split("\n")[:-1])
    return {(action, user, tuple(texts)): returned for action, user, texts, returned in entries}


def check_user(memory, user, calls):
    handle, erasures = memory.for_user(user), [done for (action, _, _), done in calls.items() if action == "erase"]
    held = Counter(record.text for record in handle.list())
    if erasures and (erasures[0] or not held):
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
    """Open the store as its app would, and hold it to the calls."""
    with open_memory(settings, True) as memory:
        for (action, user, texts), returned in calls.items():
            if action == "import" and not returned:
                import_notes(memory, user, texts)
                calls[action, user, texts] = True
        assert memory.flush() == []
        for user in {user for _, user, _ in calls}:
            check_user(memory, user, {call: returned for call, returned in calls.items() if call[1] == user})
        assert (memory.status().pending, memory.status().unembedded, memory.doctor()) == ({}, 0, [])


def run(folder, kills, seed, **servers):
    """Kill victims on one store, and say how many of their calls returned. Some start on an unchecked store."""
    chance, settings, calls = random.Random(seed), {"path": folder / "store", **servers}, {}
    for number in range(kills):
        activity, journal = ACTIVITIES[number % len(ACTIVITIES)], folder / f"journal{number}"
        calls |= (latest := kill_midway(settings, activity, f"k{number}", journal, chance))
        if number == kills - 1 or chance.random() < 0.5:
            check(settings, calls if number == kills - 1 else latest)
    return sum(calls.values())


def time_erasure(folder, users):
    with Memory(folder, embeddings=HashEmbeddings(384), consolidate=False) as memory:
        for user in range(users):
            said = as_messages(f"said{user}w{number} and a few more words of chat" for number in range(100))
            memory.for_user(user).add_messages(said, thread_id=f"t{user}")
        memory.flush()
        for name, step in (("erase()", memory.for_user(0).erase), ("flush()", memory.flush)):
            began, used = time.monotonic(), time.process_time()
            step()
            print(f"{name}: {time.monotonic() - began:.2f} s, {time.process_time() - used:.2f} s of CPU")
        check_user(memory, "0", {("erase", "0", ()): True})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--erase-among", type=int, metavar="USERS", help="instead, time erasing one user of 100 turns")
    options, returned = parser.parse_args(), 0
    if options.erase_among:
        with tempfile.TemporaryDirectory() as folder:
            time_erasure(Path(folder), options.erase_among)
        return
    kills = options.kills
    for done in range(0, kills, KILLS_A_STORE):
        with tempfile.TemporaryDirectory() as folder:
            returned += run(Path(folder), now := min(KILLS_A_STORE, kills - done), seed=done)
        print(f"{done + now} kills, {returned} acknowledged calls: none lost, doubled or left on disk", flush=True)


if __name__ == "__main__":
    main()
