"""Labelled conversations, and the share of their evidence that a context holds. `docs/recall.md` gives the format."""

import gzip
import json
from pathlib import Path
from typing import Any

Conversation = dict[str, Any]


def load(folder: Path, names: list[str] | None = None) -> dict[str, list[Conversation]]:
    """The conversations of each `NAME.jsonl.gz` in a folder."""
    sets = {}
    for file in sorted(folder.glob("*.jsonl.gz")):
        name = file.name.removesuffix(".jsonl.gz")
        if not names or name in names:
            with gzip.open(file, "rt", encoding="utf-8") as lines:
                sets[name] = [json.loads(line) for line in lines]
    if not sets:
        raise SystemExit(f"{folder} holds no such *.jsonl.gz file.")
    return sets


def evidence_recall(conversation: Conversation, question: dict[str, Any], context: str) -> float:
    """The share of a question's evidence messages that stand whole in `context`, going by letters and digits."""

    def bare(text: str) -> str:
        return "".join(character for character in text if character.isalnum())

    shown = bare(context)
    found = [bare(each["text"]) in shown for each in conversation["messages"] if each["id"] in question["evidence"]]
    return sum(found) / len(found)


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    """A Markdown table. Fractions get one decimal, or two below 10."""
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:,.{1 if cell >= 10 else 2}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
