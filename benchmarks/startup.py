"""The CPU time and the memory of a new process, from its start to the end of its first turn.

    python benchmarks/startup.py

The model is instant. Each case runs once to make its store and to convert the local model, and then five times for
the figures, which are medians. The first row is what LangGraph needs by itself.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from statistics import median

from conversations import print_table

BARE = """
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
import sqlite3

model = FakeListChatModel(responses=["OK."])
builder = StateGraph(MessagesState).add_node("respond", lambda state: {"messages": model.invoke(state["messages"])})
saver = SqliteSaver(sqlite3.connect("threads.sqlite3", check_same_thread=False))
graph = builder.add_edge(START, "respond").compile(saver)
"""
WITH_MEMORY = """
from langgraph_memory import Memory
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel

graph = Memory("store", model=ScriptedChatModel(), embeddings={}, consolidate=False).graph()
"""
FIRST_TURN = """
import resource, sys, time, uuid

ids = {"user_id": "u", "thread_id": uuid.uuid4().hex}
graph.invoke({"messages": "I moved to Lisbon last week. What should I cook tonight?"}, {"configurable": ids})
units_per_mb = 2**20 if sys.platform == "darwin" else 2**10
print([time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_mb])
"""
CASES = {
    "a bare graph on LangGraph's SQLite saver": BARE,
    "memory, with an embedder that loads nothing": WITH_MEMORY.format("HashEmbeddings()"),
    "memory, with the default local embedder": WITH_MEMORY.format("'local'"),
}


def measure(script: str, runs: int) -> list[float]:
    # An installed package has its byte code.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", script + FIRST_TURN]
    with tempfile.TemporaryDirectory() as folder:
        _, *outputs = [subprocess.check_output(command, cwd=folder, env=environment) for _ in range(1 + runs)]
    return [median(column) for column in zip(*map(json.loads, outputs), strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    rows = [[name, *measure(script, runs)] for name, script in CASES.items()]
    print_table(["a new process, to the end of its first turn", "CPU, s", "peak resident, MB"], rows)
