"""Fits the ranker's weights, and prints them as `FITTED` for `langgraph_memory/search/weights.py`.

    python benchmarks/fit.py FOLDER_OR_FILE ...

The everyday people in `data/everyday/tuning.jsonl` always take part. The model is a softmax over a conversation's
memories, fitted by Newton's method. Each set is searched with the default embedder, with the `multilingual` one, with
that one calibrated as if it had no trained classifier and, if the set has `facts`, with those stored as well.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from conversations import EVERYDAY, Conversation, load
from systems import CachedEmbeddings, holding

from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.search import weights, working_sets
from langgraph_memory.search.classifier import SENTENCES, Classifier, calibrate, trained_for
from langgraph_memory.search.ranking import Ranking
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.search.visibility import Visibility
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import clock

NAMES = list(weights.FITTED)
RIDGES = np.repeat([3e-4, 1e-3, 5e-4, 2e-3], len(NAMES))
"""The later numbers of a weight are held closer to zero than the first."""
MOST_STEPS = 20
SMALLEST_STEP = 0.01
ROUNDS = 2
"""Some signals are taken from a first ranking, which depends on the weights, so the fit is repeated."""
SET_BALANCE = 0.7
"""At 0 every question would count the same in the fit, and at 1 every set would."""
ROWS_KEPT = 150
"""Rows further down hold too little of the probability to move the fit."""
CHANGES_OF_TOPIC = 0.3
"""This share of the questions is asked after turns about something else, so that the fit learns to ignore those."""
FACT_SIGNALS = ("its facts",)


class Example(NamedTuple):
    """One question, with the signals of the memories in its conversation."""

    group: str
    signals: np.ndarray
    """It has a row for each memory, and a column for each fitted signal."""
    conditions: np.ndarray
    """How much each of a weight's numbers applies."""
    fixed: np.ndarray
    """What the signals that are not fitted add to each memory's rank."""
    evidence: np.ndarray


class Searcher:
    """A retriever on a system's ledger. Unlike a handle, it gives the signals as arrays."""

    def __init__(self, system: Any, embeddings: CachedEmbeddings, classifier: Classifier | None) -> None:
        ledger = Ledger(system.memory.path / "ledger.sqlite3")
        self._retriever = Retriever(
            ledger,
            None,  # Every conversation fits in RAM, so no vector index is needed.
            lambda text: np.array(embeddings.embed_query(text), np.float32),
            classifier=lambda: classifier,
            zones=UserZones(ledger, "UTC"),
            ram_bytes=2**31,
        )

    def rankings(self, conversation: Conversation) -> Iterator[tuple[dict[str, Any], Ranking]]:
        reach = Reach(Scope(user_id=conversation["id"]))
        now = clock.to_stamp(datetime.fromisoformat(conversation["now"])) if "now" in conversation else clock.now()
        visibility = Visibility(now, reach.scope.visible_subscopes)
        chance = Random(0)
        all_turns = [question["before"] for question in conversation["questions"] if question.get("before")]
        for question in conversation["questions"]:
            turns = question.get("before") or []
            if all_turns and not turns and chance.random() < CHANGES_OF_TOPIC:
                turns = chance.choice(all_turns)
            earlier = "\n".join(turn["text"] for turn in turns)
            options = {"for_prompt": True, "earlier_turns": earlier}
            yield question, self._retriever.rank(reach, question["question"], visibility, 0, **options)


def example(group: str, ranking: Ranking, among: np.ndarray, evidence: np.ndarray, without: Any = ()) -> Example:
    """The example in which only the rows `among` compete, and the signals `without` are left out."""
    absent = np.zeros(len(evidence), np.float32)
    signals = np.array([ranking.signals.get(name, absent) for name in NAMES], np.float32).T
    fixed = ranking.ranks - signals @ [ranking.weights[name] for name in NAMES]
    signals[:, [NAMES.index(name) for name in without]] = 0
    best = np.argsort(np.where(among, -ranking.ranks, np.inf))[:ROWS_KEPT]
    kept = np.union1d(best[among[best]], (evidence & among).nonzero()[0])
    conditions = np.array(ranking.conditions.factors, np.float32)
    return Example(group, signals[kept], conditions, fixed[kept], evidence[kept])


def examples(group: str, searcher: Searcher, conversation: Conversation) -> Iterator[Example]:
    texts = {message["id"]: message["text"] for message in conversation["messages"]}
    for question, ranking in searcher.rankings(conversation):
        wanted = {texts[id_] for id_ in question["evidence"]}
        is_message = ranking.visible & (ranking.signals["note"] == 0)
        evidence = is_message & [row.text in wanted for row in ranking.pools[0].rows]
        if not evidence.any():
            continue
        yield example(group, ranking, is_message, evidence)

        # To weigh notes against messages, every other thread is told by its facts in place of their messages.
        facts, messages = ranking.fact_links
        is_swapped = (ranking.pools[0].threads[messages] % 2 == 1) & ranking.visible[facts]
        facts, messages = facts[is_swapped], messages[is_swapped]
        if len(facts):
            among, told = is_message.copy(), evidence.copy()
            among[messages], among[facts] = False, True
            for message in np.unique(messages[evidence[messages]]):
                own_facts = facts[messages == message]
                told[own_facts[ranking.signals["meaning"][own_facts].argmax()]] = True
            yield example(group, ranking, among, told, without=FACT_SIGNALS)


def fit(data: list[Example]) -> np.ndarray:
    """The weights under which the evidence is likeliest, with a row for each signal."""
    sizes = Counter(each.group for each in data)
    importances = np.array([sizes[each.group] ** -SET_BALANCE for each in data])
    importances /= importances.sum()
    current = np.array(list(weights.FITTED.values()), float).T
    for _ in range(MOST_STEPS):
        gradient = RIDGES * current.ravel()
        hessians: dict[tuple[float, ...], np.ndarray] = {}
        for each, importance in zip(data, importances, strict=True):
            ranks = each.signals @ (each.conditions @ current) + each.fixed
            probabilities = np.exp(ranks - ranks.max())
            probabilities /= probabilities.sum()
            centred = each.signals - probabilities @ each.signals
            gradient -= importance * np.kron(each.conditions, centred[each.evidence].mean(axis=0))
            key = tuple(each.conditions)
            hessians[key] = hessians.get(key, 0) + importance * (centred.T * probabilities) @ centred
        hessian = np.diag(RIDGES) + sum(np.kron(np.outer(key, key), part) for key, part in hessians.items())
        step = np.linalg.solve(hessian, gradient).reshape(current.shape)
        largest_change = np.abs(step).max()
        current -= step / max(1, largest_change)  # A full step can overshoot when it starts far from the optimum.
        if largest_change < SMALLEST_STEP:
            break
    return current.T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+")
    working_sets.SMALL_SPACE = sys.maxsize  # Each conversation is then read into RAM at its first search.
    sets = {}
    for path in [*parser.parse_args().paths, EVERYDAY / "tuning.jsonl"]:
        sets |= load(path)
    with CachedEmbeddings() as default, CachedEmbeddings("multilingual") as other, ExitStack() as stack:
        sentences = np.array(other.embed_documents(SENTENCES), np.float32)
        ways = [
            ("ours", default, trained_for(f"local:{default.model}")),
            ("ours-facts", default, trained_for(f"local:{default.model}")),
            ("ours", other, trained_for(f"local:{other.model}")),
            ("ours", other, calibrate(sentences, 0 * sentences[0])),
        ]
        groups = []
        for name, conversations in sets.items():
            for system, embeddings, classifier in ways:
                if chosen := [each for each in conversations if system == "ours" or "facts" in each]:
                    held = stack.enter_context(holding(system, embeddings, *chosen))
                    groups.append((f"{name} {len(groups)}", Searcher(held, embeddings, classifier), chosen))
        for _ in range(ROUNDS):
            data = [
                each
                for group, searcher, conversations in groups
                for conversation in conversations
                for each in examples(group, searcher, conversation)
            ]
            weights.FITTED.update(zip(NAMES, map(tuple, (fit(data).round(2) + 0).tolist()), strict=True))
            weights.weights_for.cache_clear()
    print("FITTED = {", *(f'    "{name}": {numbers},' for name, numbers in weights.FITTED.items()), "}", sep="\n")


if __name__ == "__main__":
    main()
