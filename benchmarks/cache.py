"""Measures the semantic cache's hits and false hits, beside a plain similarity threshold.

    python benchmarks/cache.py

The pairs in data/cache_pairs.tsv are model-written and model-labelled. Each is asked in two new threads of one user.
"""

import csv
import tempfile
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import numpy as np
from conversations import print_table
from systems import CachedEmbeddings

from langgraph_memory import Memory
from langgraph_memory.testing import ScriptedChatModel

THRESHOLD = 0.9

if __name__ == "__main__":
    with (Path(__file__).parent / "data" / "cache_pairs.tsv").open(encoding="utf-8") as file:
        pairs = list(csv.DictReader(file, delimiter="\t"))
    settings = {"model": ScriptedChatModel(), "consolidate": False, "cache_ttl": timedelta(hours=1)}
    with (
        CachedEmbeddings() as embeddings,
        tempfile.TemporaryDirectory() as folder,
        Memory(folder, embeddings=embeddings, **settings) as memory,
    ):
        graph, rows = memory.graph(), []

        def served(user: int, pair: dict[str, str]) -> bool:
            for which in ("first", "second"):
                config = {"configurable": {"user_id": user, "thread_id": f"{user}-{which}"}}
                report = graph.invoke({"messages": pair[which]}, config)["report"]
            return "cache_hit" in report

        def similar(pair: dict[str, str]) -> bool:
            first, second = (np.array(embeddings.embed_query(pair[which])) for which in ("first", "second"))
            return bool(first @ second >= THRESHOLD * np.linalg.norm(first) * np.linalg.norm(second))

        for (half, same), group in groupby(enumerate(pairs), lambda item: (item[1]["half"], item[1]["same"])):
            outcomes = [(served(user, pair), similar(pair)) for user, pair in group]
            kind = "rewordings (should hit)" if same == "yes" else "near misses (must not)"
            rows.append([half, kind, len(outcomes), *map(sum, zip(*outcomes, strict=True))])
    print_table(["half", "pairs", "count", "served by the cache", f"served at cosine {THRESHOLD}"], rows)
