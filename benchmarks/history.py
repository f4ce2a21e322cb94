"""Speed and peak memory of importing a generated ChatGPT export, with embedding left out.

    python benchmarks/history.py [--megabytes 500] [--keep FOLDER]

The export is one zipped conversations.json. The import runs in a process of its own, so its peak memory is its own.
"""

import argparse
import json
import random
import string
import uuid
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from transfer import step

EXCHANGES = 6
WORDS_BY_ROLE = {"user": 30, "assistant": 250}
FIRST_TIME = 1_700_000_000


def conversations():
    """Yield invented conversations without end. Their words are as unevenly frequent as those of a language."""
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 8))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length):
        return " ".join(generator.choices(words, cum_weights=weights, k=length))

    def new_id():
        return str(uuid.UUID(int=generator.getrandbits(128)))

    at = FIRST_TIME
    while True:
        last = new_id()
        mapping = {last: {"id": last, "parent": None, "message": None}}
        for role, length in list(WORDS_BY_ROLE.items()) * EXCHANGES:
            at += 60
            parent, last = last, new_id()
            message = {
                "id": last,
                "author": {"role": role, "name": None, "metadata": {}},
                "create_time": at,
                "update_time": None,
                "content": {"content_type": "text", "parts": [text(length)]},
                "status": "finished_successfully",
                "end_turn": True,
                "weight": 1.0,
                "metadata": {"request_id": new_id(), "parent_id": parent, "citations": [], "model_slug": "model"},
                "recipient": "all",
                "channel": None,
            }
            mapping[parent]["children"] = [last]
            mapping[last] = {"id": last, "parent": parent, "children": [], "message": message}
        yield {"id": new_id(), "title": text(4), "create_time": at, "mapping": mapping, "current_node": last}


def write_export(path, size):
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive, archive.open("conversations.json", "w") as file:
        written = 0
        for conversation in conversations():
            written += file.write(f"{',' if written else '['}{json.dumps(conversation)}".encode())
            if written >= size:
                break
        file.write(b"]")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500, help="The size of conversations.json.")
    parser.add_argument("--keep", type=Path, help="A folder in which to leave the export and the store.")
    given = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = given.keep or Path(name)
        folder.mkdir(exist_ok=True)
        write_export(folder / "export.zip", given.megabytes * 10**6)
        step(f"import {given.megabytes} MB", folder / "store", folder / "export.zip")


if __name__ == "__main__":
    main()
