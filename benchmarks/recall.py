"""Evidence recall within a token budget, for this library and its peers in one run.

python benchmarks/recall.py FOLDER [--systems ours mem0] [--budgets 500 1000] [--plot FILE.svg]
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from conversations import Conversation, evidence_recall, load, print_table
from langchain_core.embeddings import Embeddings
from systems import SYSTEMS, CachedEmbeddings, holding

from langgraph_memory.language.terms import count_tokens

Curve = list[tuple[float, float]]
"""For each budget, the recall in percent and the mean tokens used."""


def measure(
    name: str, embeddings: Embeddings, conversations: list[Conversation], budgets: list[int], *, or_facts: bool
) -> Curve:
    recalls = defaultdict(list)
    tokens = defaultdict(list)
    for conversation in conversations:
        with holding(name, embeddings, conversation) as system:
            for question in conversation["questions"]:
                for budget in budgets:
                    context = system.context(conversation["id"], question["question"], budget)
                    tokens[budget].append(count_tokens(context))
                    recalls[budget].append(100 * evidence_recall(conversation, question, context, or_facts=or_facts))
    if any(max(tokens[budget]) > budget for budget in budgets):
        raise RuntimeError(f"{name} went over its budget.")
    return [(fmean(recalls[budget]), fmean(tokens[budget])) for budget in budgets]


def plot(curves: dict[str, dict[str, Curve]], budgets: list[int], file: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(curves), figsize=(3.6 * len(curves), 3.4), sharey=True, squeeze=False)
    for panel, (data, systems) in zip(panels[0], curves.items(), strict=True):
        for name, curve in systems.items():
            panel.plot(budgets, [recall for recall, _ in curve], marker="o", markersize=4, label=name)
        panel.set(title=data, xlabel="budget in tokens", xscale="log", ylim=(20, 100))
        panel.set_xticks(budgets, map(str, budgets))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0][0].set_ylabel("evidence recall, %")
    panels[0][-1].legend(loc="lower right")
    figure.savefig(file, bbox_inches="tight")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", help="file names without .jsonl.gz; the default is all")
    parser.add_argument(
        "--systems", nargs="+", choices=SYSTEMS, default=["ours", "ours-ram-off", "InMemoryStore", "mem0"]
    )
    parser.add_argument("--budgets", nargs="+", type=int, default=[500, 1000])
    parser.add_argument("--embedder", default="default", help="a local model's short name or repository")
    parser.add_argument("--or-facts", action="store_true", help="a message also counts if a fact from it is shown")
    parser.add_argument("--plot", type=Path, help="needs matplotlib")
    options = parser.parse_args()
    curves: dict[str, dict[str, Curve]] = defaultdict(dict)
    rows = []
    with CachedEmbeddings(options.embedder) as embeddings:
        for data, conversations in load(options.folder, options.sets).items():
            for name in options.systems:
                curve = measure(name, embeddings, conversations, options.budgets, or_facts=options.or_facts)
                curves[data][name] = curve
                rows.append([data, name, *(f"{recall:.1f} ({tokens:.0f})" for recall, tokens in curve)])
    print_table(["data", "system", *(f"recall in {budget} (tokens used)" for budget in options.budgets)], rows)
    if options.plot:
        plot(curves, options.budgets, options.plot)


if __name__ == "__main__":
    main()
