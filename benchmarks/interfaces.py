"""Times each way in, with the `local:multilingual` embedder, on a small and a large store.

    python benchmarks/interfaces.py FOLDER [--sizes 100 20000]

The memories and the queries are messages and questions of the conversations. Every time includes the embedder's.
"""

import argparse
import asyncio
import itertools
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from statistics import median
from time import perf_counter
from uuid import uuid4

import httpx
import mcp
from conversations import load, print_table
from langgraph_sdk import get_sync_client

from langgraph_memory import Memory
from langgraph_memory.inspector.api import Inspector
from langgraph_memory.testing import ScriptedChatModel

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.dev_server import DevServer

COMMAND = [sys.executable, "-m", "langgraph_memory"]


async def timed(call, queries, runs=30):
    """The median milliseconds of `call(query)`, which may be async, after one run to warm up."""
    times = []
    for query in itertools.islice(queries, runs + 1):
        started = perf_counter()
        if asyncio.iscoroutine(result := call(query)):
            await result
        times.append(1000 * (perf_counter() - started))
    return median(times[1:])


async def in_process(memory, queries):
    user, graph = memory.for_user("u"), memory.graph()

    def turn(query):
        return {"messages": query}, {"configurable": {"user_id": "u", "thread_id": str(uuid4())}}

    calls = {
        "`search`": user.search,
        "`asearch`": user.asearch,
        "`context`": user.context,
        "`store.search`": lambda query: memory.store.search(("memories", "u"), query=query),
        "`list(limit=50)`": lambda _: user.list(limit=50),
        "`add`": user.add,
        "`add`, then `update`": lambda query: user.update(user.add(query).id, "Changed"),
        "`add`, then `forget`": lambda query: user.forget(user.add(f"Locker {uuid4()}").id),
        "a thread's first turn, `invoke`": lambda query: graph.invoke(*turn(query)),
        "a thread's first turn, `ainvoke`": lambda query: graph.ainvoke(*turn(query)),
    }
    return {name: await timed(call, queries) for name, call in calls.items()}


async def inspector(memory, queries):
    server = Inspector(memory).server()
    (thread := threading.Thread(target=server.run)).start()
    url, _, secret = server.link.partition("#secret=")
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {secret}"}) as client:
        ask = {"viewer": {"user_id": "u"}}
        time = await timed(
            lambda query: client.post("api/search", json=ask | {"query": query}).raise_for_status(), queries
        )
    server.stop()
    thread.join()
    return {"inspector, search for 50 with explanations": time}


async def other_processes(store, queries):
    where = ["--path", str(store), "--user", "u"]

    def command(*words):
        subprocess.run([*COMMAND, *words], check=True, capture_output=True)

    times = {
        "command, `--help`": await timed(lambda _: command("--help"), queries, 3),
        "command, `list`": await timed(lambda _: command("list", *where), queries, 3),
        "command, `search`": await timed(lambda query: command("search", query, *where), queries, 3),
    }
    started = perf_counter()
    async with mcp.Client(mcp.StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp", *where])) as client:
        times["MCP, start to `initialize`"] = 1000 * (perf_counter() - started)
        search = "long_term_memory_search"
        times["MCP, search"] = await timed(lambda query: client.call_tool(search, {"query": query}), queries)
    with tempfile.TemporaryDirectory() as folder:
        (project := Path(folder, "project")).mkdir()
        with DevServer(project, LANGGRAPH_MEMORY_PATH=str(store)) as server:
            sdk = get_sync_client(url=server.url, api_key=None)
            times["`langgraph dev`, store search"] = await timed(
                lambda query: sdk.store.search_items(["memories", "u"], query=query), queries
            )
            times["`langgraph dev`, a turn"] = await timed(
                lambda query: sdk.runs.wait(None, "chat", input={"messages": query}, context={"user_id": "u"}),
                queries,
                5,
            )
    return times


async def measure(texts, questions):
    queries = itertools.cycle(questions)
    with tempfile.TemporaryDirectory() as store:
        with Memory(store, model=ScriptedChatModel(), embeddings="local:multilingual", consolidate=False) as memory:
            for start in range(0, len(texts), 50):
                said = zip(itertools.cycle(("user", "assistant")), texts[start : start + 50])
                memory.for_user("u").add_messages(list(said), thread_id=str(start))
            memory.flush()
            times = await in_process(memory, queries) | await inspector(memory, queries)
        return times | await other_processes(store, queries)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", default="locomo")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 20_000])
    options = parser.parse_args()
    conversations = load(options.data, [options.set])[options.set]
    messages = itertools.cycle(message["text"] for each in conversations for message in each["messages"])
    asked = [question["question"] for each in conversations for question in each["questions"]]
    columns = [asyncio.run(measure([f"{next(messages)} ({n})" for n in range(size)], asked)) for size in options.sizes]
    header = ["median ms", *(f"{size:,} memories" for size in options.sizes)]
    print_table(header, [[name, *(column[name] for column in columns)] for name in columns[0]])
