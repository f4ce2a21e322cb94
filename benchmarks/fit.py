"""Fits the ranker's weights, and checks them on conversations that the fit has not seen.

    python benchmarks/fit.py FOLDER [--fit locomo beam]

It prints `FITTED` for `langgraph_memory/search/weights.py`, and then the recall of each set when every conversation
in turn is left out of the fit. The model is a softmax over a conversation's messages, fitted by Newton's method.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from conversations import Conversation, evidence_recall, load, print_table
from systems import CachedEmbeddings, Ours, holding

from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.search.visibility import Visibility
from langgraph_memory.search.weights import FITTED, WEIGHTS
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import clock

BUDGETS = (500, 1000)
RIDGE = 5e-4
MOST_STEPS = 20
SMALLEST_STEP = 0.01
ROUNDS = 2
"""Some signals are taken from a first ranking, which depends on the weights, so the fit is repeated."""
SET_BALANCE = 0.7
"""At 0 every question would count the same in the fit, and at 1 every set would."""


class Example(NamedTuple):
    """One question, with the signals of every message in its conversation."""

    conversation: str
    signals: np.ndarray
    """It has a row for each message, and a column for each fitted signal."""
    fixed: np.ndarray
    """What the signals that are not fitted add to each message's rank."""
    evidence: np.ndarray
    """Each message's share of the question's evidence."""
    importance: float


class NoIndex:
    """The fit ranks every message of a conversation, so it needs no vector index."""

    def nearest(self, *_: object) -> list[int]:
        return []


@contextmanager
def open_retriever(system: Ours, embeddings: CachedEmbeddings) -> Iterator[Retriever]:
    """A retriever on the system's ledger. Unlike a handle, it gives the signals as arrays."""

    def embed_query(text: str) -> np.ndarray:
        vector = np.array(embeddings.embed_query(text), np.float32)
        return vector / np.linalg.norm(vector)

    ledger = Ledger(system.memory.path / "ledger.sqlite3")
    try:
        yield Retriever(ledger, NoIndex(), embed_query, zones=UserZones(ledger, "UTC"), ram_bytes=2**30)
    finally:
        ledger.db.close()


def examples(retriever: Retriever, conversation: Conversation, importance: float) -> Iterator[Example]:
    reach = Reach(Scope(user_id=conversation["id"]))
    visibility = Visibility(clock.now(), reach.scope.visible_subscopes)
    texts = {message["id"]: message["text"] for message in conversation["messages"]}
    for question in conversation["questions"]:
        ranking = retriever.rank(reach, question["question"], visibility, len(texts), for_prompt=True)
        wanted = {texts[id_] for id_ in question["evidence"]}
        is_evidence = np.array([row.text in wanted for row in ranking.pools[0].rows])
        if is_evidence.any():
            absent = np.zeros(len(is_evidence))
            signals = np.array([ranking.signals.get(name, absent) for name in FITTED], np.float32).T
            fixed = ranking.ranks - signals @ [WEIGHTS[name] for name in FITTED]
            yield Example(conversation["id"], signals, fixed, is_evidence / is_evidence.sum(), importance)


def fit(data: list[Example]) -> dict[str, float]:
    """The weights under which the evidence is likeliest. The examples are stacked, so that each step is one product."""
    signals = np.vstack([example.signals for example in data])
    fixed = np.concatenate([example.fixed for example in data])
    sizes = [len(example.fixed) for example in data]
    starts = np.cumsum([0, *sizes[:-1]])
    importances = np.array([example.importance for example in data])
    importances /= importances.sum()
    row_importances = importances.repeat(sizes).astype(np.float32)
    observed = importances @ np.array([example.evidence @ example.signals for example in data])

    weights = np.array(list(FITTED.values()))
    for _ in range(MOST_STEPS):
        ranks = signals @ weights.astype(np.float32) + fixed
        odds = np.exp(ranks - np.maximum.reduceat(ranks, starts).repeat(sizes))
        probabilities = (odds / np.add.reduceat(odds, starts).repeat(sizes)).astype(np.float32)
        weighted = signals * probabilities[:, None]
        expected = np.add.reduceat(weighted, starts)
        gradient = importances @ expected - observed + RIDGE * weights
        hessian = (weighted.T * row_importances) @ signals - (expected.T * importances) @ expected
        step = np.linalg.solve(hessian + RIDGE * np.eye(len(weights)), gradient)
        largest_change = np.abs(step).max()
        weights -= step / max(1, largest_change)  # A full step can overshoot when it starts far from the optimum.
        if largest_change < SMALLEST_STEP:
            break
    return dict(zip(FITTED, weights.round(2).tolist(), strict=True))


def held_out_recall(system: Ours, conversations: list[Conversation], data: list[Example]) -> list[float]:
    """The recall for each budget, in percent. Each conversation is searched with weights fitted without it."""
    recalls: dict[int, list[float]] = {budget: [] for budget in BUDGETS}
    for conversation in conversations:
        WEIGHTS.update(fit([example for example in data if example.conversation != conversation["id"]]))
        for question in conversation["questions"]:
            for budget in BUDGETS:
                context = system.context(conversation["id"], question["question"], budget)
                recalls[budget].append(100 * evidence_recall(conversation, question, context))
    return [fmean(recalls[budget]) for budget in BUDGETS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fit", nargs="+", default=["locomo", "beam"], help="the sets to fit on; the rest only check")
    options = parser.parse_args()
    sets = load(options.folder)
    with CachedEmbeddings() as embeddings, ExitStack() as stack:
        systems = {name: stack.enter_context(holding("ours", embeddings, *sets[name])) for name in sets}
        retrievers = {name: stack.enter_context(open_retriever(systems[name], embeddings)) for name in options.fit}
        for _ in range(ROUNDS):
            data: list[Example] = []
            for name, retriever in retrievers.items():
                questions = sum(len(conversation["questions"]) for conversation in sets[name])
                for conversation in sets[name]:
                    data += examples(retriever, conversation, importance=questions**-SET_BALANCE)
            fitted = fit(data)
            WEIGHTS.update(fitted)
        print("FITTED =", json.dumps(fitted, indent=4), end="\n\n")
        rows = [[name, *held_out_recall(systems[name], sets[name], data)] for name in sets]
    print_table(["data, each conversation left out", *(f"recall in {budget}" for budget in BUDGETS)], rows)


if __name__ == "__main__":
    main()
