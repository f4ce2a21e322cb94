"""Times a whole turn with an instant model against a bare three-node graph on LangGraph's SQLite saver.

    python benchmarks/turns.py

The systems take their turns in rotation, so that noise falls on all alike. The user has 1,000 memories.
The embedder hashes words, so a real one adds its time for one query.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from typing import Any

from conversations import print_table
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_memory import Memory, MemoryState
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel

RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("abcdefghijklmnopqrstuvwxyz", k=RANDOM.randint(3, 8))) for _ in range(3000)]
MEMORIES = 1000
SAMPLE = 20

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


def timed(graph: Any, *, sync: bool) -> Turn:
    async def turn(thread: str) -> float:
        given = {"messages": [("user", sentence())]}, {"configurable": {"user_id": "u", "thread_id": thread}}
        started = clock()
        graph.invoke(*given) if sync else await graph.ainvoke(*given)
        return 1000 * (clock() - started)

    return turn


def filled(folder: Path) -> Memory:
    memory = Memory(folder, model=instant_model(), embeddings=HashEmbeddings(), consolidate=False)
    memory.for_user("u").add_messages([("user", sentence()) for _ in range(MEMORIES)], thread_id="earlier")
    memory.flush()
    return memory


async def against_bare(folder: Path) -> None:
    async with AsyncExitStack() as stack:
        memory = stack.enter_context(filled(folder / "memory"))
        stock = bare(stack.enter_context(SqliteSaver.from_conn_string(str(folder / "sync.db"))))
        astock = bare(await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(str(folder / "async.db"))))
        agent = create_agent(instant_model(), middleware=[memory.middleware()], checkpointer=memory.checkpointer)
        rows = []
        for name, graphs, sync in (
            ("nodes, `invoke`", (stock, memory.graph()), True),
            ("nodes, `ainvoke`", (astock, memory.graph()), False),
            ("middleware, `invoke`", (stock, agent), True),
        ):
            pair = [timed(graph, sync=sync) for graph in graphs]
            first = [[await turn(f"{name} {number}") for turn in pair] for number in range(2 * SAMPLE)]
            later = [[await turn(name) for turn in pair] for _ in range(60)]
            for at, times in ((1, first), (10, later[5:15]), (50, later[40:])):
                theirs, ours = (median(column) for column in zip(*times, strict=True))
                rows.append([name, at, theirs, ours, ours / theirs])
    print_table(["way in", "turn", "bare graph, ms", "with memory, ms", "ratio"], rows)


async def against_itself(folder: Path, longest: int) -> None:
    """The rest of a whole turn is LangGraph's, which reads the thread's every message from its checkpoints."""
    in_nodes = [0.0]

    def clocked(node: Any) -> tuple[str, Callable[..., Any]]:
        def run(state: MemoryState) -> Any:
            started = clock()
            update = node(state)
            in_nodes[0] += 1000 * (clock() - started)
            return update

        return node.name, run

    async def measure(thread: str) -> tuple[float, float]:
        in_nodes[0] = 0.0
        return await turn(thread), in_nodes[0]

    with filled(folder / "long") as memory:
        builder = StateGraph(MemoryState).add_sequence(
            [*map(clocked, (memory.recall, memory.respond, memory.remember))]
        )
        turn = timed(builder.add_edge(START, "recall").compile(checkpointer=memory.checkpointer), sync=True)
        for thread, length in (("longest", longest), ("short", 50)):
            for _ in range(length - SAMPLE // 2):
                await turn(thread)
        times = [(*await measure("short"), *await measure("longest")) for _ in range(SAMPLE)]
    whole, own, whole_long, own_long = (median(column) for column in zip(*times, strict=True))
    rows = [
        ["the three nodes", own, own_long, own_long / own],
        ["the whole turn", whole, whole_long, whole_long / whole],
    ]
    print_table(["", "turn 50, ms", f"turn {longest:,}, ms", "ratio"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--longest", type=int, default=1000, help="turns in the longest thread")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, background work too: for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(against_bare(Path(scratch)))
        asyncio.run(against_itself(Path(scratch), options.longest))
