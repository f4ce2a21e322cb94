"""Labelled conversations, and the share of their evidence that a context holds. `docs/recall.md` gives the format."""

import gzip
import json
from pathlib import Path
from typing import Any

Conversation = dict[str, Any]
EVERYDAY = Path(__file__).with_name("data") / "everyday"


def load(path: Path, names: list[str] | None = None) -> dict[str, list[Conversation]]:
    """The conversations of one `NAME.jsonl` or `NAME.jsonl.gz`, or of each such file in a folder."""
    sets = {}
    for file in sorted(path.glob("*.jsonl*")) if path.is_dir() else [path]:
        name = file.name.partition(".")[0]
        if not names or name in names:
            with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as lines:
                sets[name] = [json.loads(line) for line in lines]
    if not sets:
        raise SystemExit(f"{path} holds no such *.jsonl or *.jsonl.gz file.")
    return sets


def evidence_recall(
    conversation: Conversation, question: dict[str, Any], context: str, *, or_facts: bool = False
) -> float:
    """The share of a question's evidence messages that stand whole in `context`, going by letters and digits.

    With `or_facts`, a message also counts if a fact that was drawn from it stands there.
    """

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, text))

    shown = bare(context)
    evidence = set(question["evidence"])
    found = {each["id"]: bare(each["text"]) in shown for each in conversation["messages"] if each["id"] in evidence}
    for fact in conversation["facts"] if or_facts else ():
        if fact["text"] in context:
            found |= dict.fromkeys(found.keys() & fact["sources"], True)
    return sum(found.values()) / len(found)


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    """A Markdown table. Fractions get one decimal, or two below 10."""
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:,.{1 if cell >= 10 else 2}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
