"""Times the inspector in Chromium on a large store: `python -m tests.inspector.measure FOLDER`.

The store is made on the first run. Its vectors are hashed words, so a query's embedding is not in the times.
"""

import random
import shutil
import sys
import time
from statistics import median

from langgraph.store.base import PutOp
from playwright.sync_api import sync_playwright

from langgraph_memory import Memory, Scope
from langgraph_memory.inspector.api import Inspector
from langgraph_memory.testing import HashEmbeddings
from tests.inspector.browsing import FLAGS, running
from tests.inspector.sample import link
from tests.support.extractor import extractor

MEMORIES, RELATIONS, THREADS, USERS, RUNS = 20_000, 2_000, 100, 1_000, 5
UNTIL_SHOWN = """async (selector) => {
    do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
}"""  # Playwright's own waiting looks only every half second
chance = random.Random(0)


def sentence(length):
    return " ".join(f"word{int(20_000 ** chance.random())}" for _ in range(length))


def fill(memory):
    memory.for_user("big").add_messages([{"role": "user", "content": "These are my contacts."}], thread_id="t")
    for number in range(THREADS):
        messages = [{"role": role, "content": sentence(14)} for role in ("user", "assistant") * 5]
        memory.for_user("big").add_messages(messages, thread_id=f"thread{number}")
    memory.flush()
    scopes = [Scope(user_id="big")] * (MEMORIES - RELATIONS - 10 * THREADS) + [
        Scope(user_id=f"user{n}") for n in range(USERS)
    ]
    puts = [PutOp(scope.namespace("factual"), str(n), {"text": sentence(14)}) for n, scope in enumerate(scopes)]
    for start in range(0, len(puts), 1000):
        memory.store.batch(puts[start : start + 1000])
    memory.flush()


def measure(page):
    def timed(name, act, shown, undo):
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            act()
            page.evaluate(UNTIL_SHOWN, shown)
            times.append(1000 * (time.perf_counter() - start))
            undo()
            page.wait_for_selector(".card")
        print(f"{name:24} first {times[0]:6.0f} ms   then {median(times[1:]):5.0f} ms")

    def press(selector):
        return lambda: page.dispatch_event(selector, "click")

    def search():
        page.fill(".search", sentence(4))
        page.keyboard.press("Enter")

    def escape():
        page.keyboard.press("Escape")

    def clear_search():
        page.fill(".search", "")
        page.wait_for_selector(".score", state="detached")

    home = press("nav [value=Memories]")
    timed("Load the page", page.reload, ".card", home)
    timed("Open a memory", press(".card"), ".timeline", escape)
    timed("Search", search, ".score", clear_search)
    timed("List the threads", press("nav [value=Threads]"), ".card .end", home)
    timed("Draw the relations", press("nav [value=Relations]"), ".node", home)
    timed("Activity", press("nav [value=Activity]"), "table", home)
    timed("Queue", press("nav [value=Queue]"), ".tiles", home)
    timed("Open the scope list", press(".scope"), "dialog[open]", escape)


if __name__ == "__main__":
    links = [link(f"Person {n}", "knows", f"Person {chance.randrange(n + 1) // 40}") for n in range(RELATIONS)]
    with Memory(sys.argv[1], embeddings=HashEmbeddings(384), extractor=extractor({"contacts": links})) as memory:
        if not memory.scopes():
            fill(memory)
        with running(Inspector(memory).server()) as address, sync_playwright() as driver:
            page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page()
            page.goto(address)
            print(memory.status())
            measure(page)
