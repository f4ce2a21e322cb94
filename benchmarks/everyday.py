"""Evidence recall for everyday chat, taken from the prompt that the graph sends, beside the peers.

    python benchmarks/everyday.py [FILE.jsonl ...] [--systems ours InMemoryStore mem0] [--budgets 300 1000]

It needs time-machine, because each person asks their questions on a day of their own. With no file it reads the
people that were held out of all tuning. `docs/recall.md` gives the format.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any

import time_machine
from conversations import EVERYDAY, Conversation, evidence_recall, load, print_table
from systems import SYSTEMS, CachedEmbeddings, holding

from langgraph_memory.language.terms import count_tokens


def blocks(name: str, embeddings: CachedEmbeddings, people: list[Conversation], budget: int) -> Iterator[Any]:
    """Each person and question, with the memories that the system shows for it."""
    settings = {"budget": budget} if name.startswith("ours") else {}
    with holding(name, embeddings, *people, **settings) as system:
        for person in people:
            with time_machine.travel(datetime.fromisoformat(person["now"]).timestamp()):
                for question in person["questions"]:
                    yield person, question, system.in_thread(person, question, budget)


def measure(name: str, embeddings: CachedEmbeddings, people: list[Conversation], budget: int) -> dict[str, Any]:
    by_kind, by_language = defaultdict(list), defaultdict(list)
    tokens, off_topic_tokens, pasted = [], [], []
    for person, question, block in blocks(name, embeddings, people, budget):
        if question["evidence"]:
            recall = 100 * evidence_recall(person, question, block, or_facts=name == "ours-facts")
            by_kind[question["kind"]].append(recall)
            by_language[person["language"][:2]].append(recall)
            tokens.append(count_tokens(block))
        else:
            off_topic_tokens.append(count_tokens(block))
            pasted.append(100 * (evidence_recall(person, {"evidence": person["foreign"]}, block) > 0))
    return {
        "recall": fmean(recall for recalls in by_kind.values() for recall in recalls),
        "tokens": round(fmean(tokens)),
        "off-topic: tokens": round(fmean(off_topic_tokens)),
        "pasted text shown, %": round(fmean(pasted)),
        "by language": " ".join(f"{key} {fmean(values):.0f}" for key, values in sorted(by_language.items())),
        "by kind": " ".join(f"{key} {fmean(values):.0f}" for key, values in sorted(by_kind.items())),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="*", default=[EVERYDAY / "held_out.jsonl"])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["ours", "InMemoryStore", "mem0"])
    parser.add_argument("--budgets", nargs="+", type=int, default=[300, 1000])
    parser.add_argument("--embedder", default="default", help="a local model's short name or repository")
    options = parser.parse_args()
    rows = []
    with CachedEmbeddings(options.embedder) as embeddings:
        for file in options.files:
            for data, people in load(file).items():
                for name in options.systems:
                    for budget in options.budgets:
                        result = measure(name, embeddings, people, budget)
                        rows.append([data, name, budget, *result.values()])
    print_table(["data", "system", "budget", *result], rows)


if __name__ == "__main__":
    main()
