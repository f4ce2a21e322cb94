"""Looks behind the API: into a store's files, its Chroma, and other processes."""

import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.faults import PROCESSES
from langgraph_memory.storage.session import GENERATION


def files_holding(folder, *needles):
    wanted = [needle.encode() if isinstance(needle, str) else needle for needle in needles]
    contents = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    return sorted(file.name for file, data in contents.items() if any(needle in data for needle in wanted))


def collections(memory, client):
    """This store's collections, of whichever generation."""
    store = memory._engine.ledger.meta(GENERATION).rpartition("-")[0]
    return [collection for collection in client.list_collections() if collection.name.startswith(store)]


def in_chroma(memory):
    """The vector, metadata and document of everything that Chroma has of this store."""
    with memory._engine.index.session.writing() as client:
        pages = [each.get(include=["embeddings", "metadatas", "documents"]) for each in collections(memory, client)]
    return [row for page in pages for row in zip(page["embeddings"], page["metadatas"], page["documents"], strict=True)]


def processes(count=1):
    return ProcessPoolExecutor(count, PROCESSES)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return result


def texts(found):
    return sorted(record.text for record in found)


def turns(*said):
    return [{"role": "user", "content": text} for text in said]


def thread(user, name, **scope):
    return {"configurable": {"user_id": user, "thread_id": name, **scope}}


def transcript(memory, name):
    state = memory.graph().get_state({"configurable": {"thread_id": name}})
    return [message.text for message in state.values.get("messages", ())]
