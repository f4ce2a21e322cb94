"""Measures what memory adds to a turn, with an instant model, an embedder that hashes words, and 1,000 memories.

    python benchmarks/turns.py bare      a turn against three nodes without memory, on LangGraph's SQLite saver
    python benchmarks/turns.py long      turn 2,000 against turn 50, and the size of the checkpoints
    python benchmarks/turns.py tools     one turn that calls a tool up to 200 times, for 15 KB each
    python benchmarks/turns.py crowd     100 async turns at once, with an embedder that takes half a second
    python benchmarks/turns.py server    the checkpoint reads of turn 91 under `langgraph dev`

Whatever is compared takes its turns in rotation, so that noise falls on all alike.
"""

import argparse
import asyncio
import gc
import random
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import mean, median
from typing import Any

from conversations import print_table
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_sdk import get_sync_client

from langgraph_memory import Memory, MemoryState
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.dev_server import DevServer

RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("abcdefghijklmnopqrstuvwxyz", k=RANDOM.randint(3, 8))) for _ in range(3000)]
MEMORIES = 1000
SAMPLE = 20
TOOL_STEPS = (25, 50, 100, 200)
SENTENCES_PER_RESULT = 92
CROWD = 100
EMBEDDER_SECONDS = 0.5
TICK_SECONDS = 0.005
TURNS_BEFORE_SERVER = 90

Turn = Callable[[str], Awaitable[float]]


def sentence() -> str:
    return " ".join(RANDOM.choices(WORDS, k=25))


def instant_model() -> ScriptedChatModel:
    def reply(_: object) -> str:
        model.prompts.clear()
        return sentence()

    model = ScriptedChatModel(replies=reply)
    return model


def bare(saver: Any) -> Any:
    model, builder = instant_model(), StateGraph(MessagesState)
    builder.add_sequence(
        [
            ("recall", lambda state: {}),
            ("respond", lambda state: {"messages": [model.invoke(state["messages"])]}),
            ("remember", lambda state: {}),
        ]
    )
    return builder.add_edge(START, "recall").compile(checkpointer=saver)


def question(thread: str, user: str = "u") -> tuple[Any, Any]:
    return {"messages": [("user", sentence())]}, {"configurable": {"user_id": user, "thread_id": thread}}


def timed(graph: Any, *, sync: bool) -> Turn:
    async def turn(thread: str) -> float:
        given = question(thread)
        started = clock()
        graph.invoke(*given) if sync else await graph.ainvoke(*given)
        return 1000 * (clock() - started)

    return turn


def filled(folder: Path, **settings: Any) -> Memory:
    memory = Memory(folder, **{"model": instant_model(), "embeddings": HashEmbeddings(), **settings}, consolidate=False)
    memory.for_user("u").add_messages([("user", sentence()) for _ in range(MEMORIES)], thread_id="earlier")
    memory.flush()
    return memory


def agent_with(memory: Memory, model: Any, tools: Sequence[Any] = (), **options: Any) -> Any:
    return create_agent(model, tools, middleware=[memory.middleware()], checkpointer=memory.checkpointer, **options)


async def against_bare(folder: Path) -> None:
    async with AsyncExitStack() as stack:
        memory = stack.enter_context(filled(folder / "memory"))
        saver = stack.enter_context(SqliteSaver.from_conn_string(str(folder / "sync.db")))
        asaver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(str(folder / "async.db")))
        agent = agent_with(memory, instant_model())
        rows = []
        for name, graphs, sync in (
            ("nodes, `invoke`", (bare(saver), memory.graph()), True),
            ("nodes, `ainvoke`", (bare(asaver), memory.graph()), False),
            ("middleware, `invoke`", (bare(saver), agent), True),
        ):
            pair = [timed(graph, sync=sync) for graph in graphs]
            first = [[await turn(f"{name} {number}") for turn in pair] for number in range(2 * SAMPLE)]
            later = [[await turn(name) for turn in pair] for _ in range(60)]
            for at, times in ((1, first), (10, later[5:15]), (50, later[40:])):
                theirs, ours = (median(column) for column in zip(*times, strict=True))
                rows.append([name, at, theirs, ours, ours / theirs])
    print_table(["way in", "turn", "bare graph, ms", "with memory, ms", "ratio"], rows)


async def long_thread(folder: Path) -> None:
    """Each length has a store of its own. A sample is the CPU time of ten turns and of all the work that they queue."""

    async def sample(memory: Memory, turn: Turn) -> float:
        started = time.process_time()
        for _ in range(SAMPLE // 2):
            await turn("t")
        memory.flush()
        return 1000 * (time.process_time() - started) / (SAMPLE // 2)

    with filled(folder / "short") as short, filled(folder / "long") as long:
        short_turn, long_turn = (timed(memory.graph(), sync=True) for memory in (short, long))
        sizes = []
        for number in range(1, options.longest - SAMPLE + 1):
            await long_turn("t")
            if number in (options.longest // 8, options.longest // 4, options.longest // 2, options.longest - SAMPLE):
                size = sum(file.stat().st_size for file in (folder / "long").glob("checkpoints*"))
                sizes.append([number, size / 1e6, size / 1e3 / number])
        for _ in range(50 - SAMPLE):
            await short_turn("t")
        short.flush()
        long.flush()
        samples = [[await sample(short, short_turn), await sample(long, long_turn)] for _ in range(4)]
    early, late = (mean(column) for column in zip(*samples, strict=True))
    print_table(["turn 50, CPU ms", f"turn {options.longest:,}, CPU ms", "ratio"], [[early, late, late / early]])
    print_table(["turns", "checkpoints, MB", "KB a turn"], sizes)


async def tool_loop(folder: Path) -> None:
    """No two results are alike. The CPU time is the calling thread's, and so leaves out the background work."""
    pages: list[str] = []

    @tool
    def read_page() -> str:
        """Read the next page."""
        return pages.pop()

    def reply(_: object) -> AIMessage:
        model.prompts.clear()
        call = {"name": "read_page", "args": {}, "id": str(len(pages))}
        return AIMessage("", tool_calls=[call]) if pages else AIMessage(sentence())

    def seconds(steps: int, *, as_agent: bool) -> list[float]:
        memory = filled(folder / uuid.uuid4().hex, model=model)
        agent = agent_with(memory, model, [read_page], state_schema=MemoryState)
        graph = agent if as_agent else memory.graph([read_page])
        graph.invoke(*question("warm-up"))
        pages.extend(". ".join(sentence() for _ in range(SENTENCES_PER_RESULT)) for _ in range(steps))
        given, config = question("loop")
        started, used = time.perf_counter(), time.thread_time()
        graph.invoke(given, config | {"recursion_limit": 10 * steps})
        times = [time.perf_counter() - started, time.thread_time() - used]
        memory.close(timeout=0)
        return times

    model = ScriptedChatModel(replies=reply)
    lengths = [steps for steps in TOOL_STEPS if steps <= options.steps]
    rows = [[steps, *seconds(steps, as_agent=False), *seconds(steps, as_agent=True)] for steps in lengths]
    print_table(["steps", "nodes, s", "CPU s", "middleware, s", "CPU s"], rows)


class HostedEmbeddings(HashEmbeddings):
    """Once `seconds` is set, a query takes that long. It counts how many are in flight."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds = 0.0
        self.in_flight: set[int] = set()
        self.most_in_flight = 0

    def embed_query(self, text: str) -> list[float]:
        self.in_flight.add(threading.get_ident())
        self.most_in_flight = max(self.most_in_flight, len(self.in_flight))
        time.sleep(self.seconds)
        self.in_flight.remove(threading.get_ident())
        return super().embed_query(text)


class AsyncChatModel(ScriptedChatModel):
    """Like a provider's model, and unlike its base class, it needs no thread under `ainvoke`."""

    async def _agenerate(self, messages: Any, *_: Any, **__: Any) -> Any:
        return self._generate(messages)


def bare_async(model: AsyncChatModel, saver: Any) -> Any:
    """Three async nodes without memory, of which the first waits as long as the embedder does."""

    async def recall(_: MessagesState) -> None:
        await asyncio.sleep(EMBEDDER_SECONDS)

    async def respond(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    async def remember(_: MessagesState) -> None:
        pass

    builder = StateGraph(MessagesState).add_sequence([recall, respond, remember])
    return builder.add_edge(START, "recall").compile(checkpointer=saver)


async def crowd(folder: Path) -> None:
    """Each turn is another user's. Meanwhile the app sleeps and calls `to_thread`, and notes its longest waits.

    The bare graph shows how long LangGraph's own work on so many turns holds up the loop. A full garbage collection
    stops all threads while it visits every imported class and function, unless the app has called `gc.freeze()`.
    """
    collections: list[float] = []

    def time_collection(phase: str, _: object) -> None:
        """Note when a collection starts, and replace that with its milliseconds when it stops."""
        now = time.perf_counter()
        collections.append(now if phase == "start" else 1000 * (now - collections.pop()))

    async def all_turns(graph: Any, name: str) -> None:
        await asyncio.gather(*(graph.ainvoke(*question(f"{name}{user}", str(user))) for user in range(CROWD)))

    async def longest_wait(turns: asyncio.Future[Any], wait: Callable[[], Awaitable[Any]]) -> float:
        longest = 0.0
        while not turns.done():
            started = time.perf_counter()
            await wait()
            longest = max(longest, time.perf_counter() - started - TICK_SECONDS)
        return 1000 * longest

    embeddings, model, rows = HostedEmbeddings(), AsyncChatModel(replies=lambda _: sentence()), []
    async with AsyncExitStack() as stack:
        memory = stack.enter_context(filled(folder / "memory", model=model, embeddings=embeddings))
        saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(str(folder / "bare.db")))
        for user in range(CROWD):
            memory.for_user(str(user)).add_messages([("user", sentence()) for _ in range(SAMPLE)], thread_id=f"e{user}")
        graphs = {"bare": bare_async(model, saver), "nodes": memory.graph(), "middleware": agent_with(memory, model)}
        gc.callbacks.append(time_collection)
        stack.callback(gc.callbacks.remove, time_collection)
        for name, graph in graphs.items():
            embeddings.seconds = 0
            await graph.ainvoke(*question(name))
            memory.flush()
            if options.freeze:
                gc.freeze()
            collections[:] = [0.0]
            embeddings.seconds, embeddings.most_in_flight, started = EMBEDDER_SECONDS, 0, time.perf_counter()
            turns = asyncio.create_task(all_turns(graph, name))  # They start after the waits below have begun.
            waits = await asyncio.gather(
                longest_wait(turns, lambda: asyncio.sleep(TICK_SECONDS)),
                longest_wait(turns, lambda: asyncio.to_thread(time.sleep, TICK_SECONDS)),
            )
            await turns
            rows.append([name, embeddings.most_in_flight, time.perf_counter() - started, *waits, max(collections)])
    longest = ["loop stall, ms", "app's `to_thread`, ms", "garbage collection, ms"]
    print_table(["way in", "embeddings in flight", "all done, s", *longest], rows)


async def under_server(folder: Path) -> None:
    """The thread is filled in this process, so the server's first turn finds nothing in RAM."""
    thread, rows = str(uuid.uuid4()), []
    (folder / "project").mkdir()
    server = DevServer(folder / "project", reload=False, LANGGRAPH_MEMORY_CONSOLIDATE="false")
    server.count_checkpoint_reads()
    with filled(server.store) as memory:
        graph = memory.builder().compile(checkpointer=memory.checkpointer)
        for _ in range(TURNS_BEFORE_SERVER):
            graph.invoke(*question(thread))
    with server, get_sync_client(url=server.url, api_key=None) as client:
        client.threads.create(thread_id=thread)
        for number in range(TURNS_BEFORE_SERVER + 1, TURNS_BEFORE_SERVER + 4):
            before = server.checkpoint_reads
            client.runs.wait(thread, "chat", input={"messages": sentence()}, context={"user_id": "u"})
            rows.append([number, server.checkpoint_reads - before])
    print_table(["turn", "checkpoint reads"], rows)


CASES = {"bare": against_bare, "long": long_thread, "tools": tool_loop, "crowd": crowd, "server": under_server}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--longest", type=int, default=2000, help="turns in the longest thread")
    parser.add_argument("--steps", type=int, default=max(TOOL_STEPS), help="steps in the longest tool loop")
    parser.add_argument("--cpu", action="store_true", help="for `bare` on a busy machine: count CPU time")
    parser.add_argument("--freeze", action="store_true", help="for `crowd`: call `gc.freeze()` after start-up")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(CASES[options.case](Path(scratch)))
