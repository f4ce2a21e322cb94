"""A floor on the quality of the ranking as a whole, with local models on the chats in `chats/`."""

import re
from datetime import date
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import pytest

from tests.support.recall import DEFAULT, REAL, texts

MESSAGE = re.compile(r"(?P<speaker>\w+): (?:\[(?P<tag>\w+)\] )?(?P<text>.+)")
BUDGET = 150
"""A block of this many tokens holds about a tenth of a chat, so the ranking decides what is in it."""


class Chat(NamedTuple):
    threads: dict[str, list[dict]]
    evidence: dict[str, list[str]]
    """For each question, the texts of the messages that answer it."""


def read_chat(language):
    chat, tagged = Chat({}, {}), {}
    for line in (Path(__file__).parent / "chats" / f"{language}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("? "):
            question, tags = line.removeprefix("? ").split(" => ")
            chat.evidence[question] = [tagged[tag] for tag in tags.split()]
        elif line[:1].isdigit():
            day = str(date.fromisoformat(line))
            chat.threads[day] = []
        elif message := MESSAGE.fullmatch(line):
            speaker = message["speaker"]
            who = {"role": speaker} if speaker in ("user", "assistant") else {"role": "user", "name": speaker}
            chat.threads[day].append({**who, "content": message["text"], "created_at": day})
            tagged[message["tag"]] = message["text"]
    return chat


@pytest.mark.parametrize(
    ("embeddings", "language", "least_mrr", "least_recall"),
    [
        (REAL, "english", 0.56, 0.76),
        (REAL, "japanese", 0.71, 0.92),
        pytest.param(DEFAULT, "english", 0.53, 0.88, marks=pytest.mark.slow),
        pytest.param(DEFAULT, "japanese", 0.79, 0.92, marks=pytest.mark.slow),
    ],
)
def test_evidence_comes_first(open_memory, embeddings, language, least_mrr, least_recall):
    """The mean reciprocal rank of the evidence, and the share of it that a small block holds, stay above a floor."""
    chat, memory = read_chat(language), open_memory(embeddings=embeddings)
    user = memory.for_user("u")
    for thread, messages in chat.threads.items():
        user.add_messages(messages, thread_id=thread)
    memory.flush()

    reciprocal_ranks, recalls = [], []
    for question, evidence in chat.evidence.items():
        found = texts(user.search(question, limit=200))
        reciprocal_ranks.append(1 / (1 + min(map(found.index, evidence))))
        block = user.context(question, budget=BUDGET)
        recalls.append(fmean(text in block for text in evidence))
    assert fmean(reciprocal_ranks) >= least_mrr
    assert fmean(recalls) >= least_recall
