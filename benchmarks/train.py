"""Trains the classifier that comes with a built-in local model, and prints how well it does on examples held out.

    python benchmarks/train.py [--embedders default small multilingual]

It needs SciPy. All examples are model-written and model-labelled, and are in `benchmarks/data/classifier/`.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from conversations import print_table
from scipy.optimize import minimize
from systems import CachedEmbeddings

from langgraph_memory.language.kinds import KINDS
from langgraph_memory.search.classifier import SENTENCES, TRAINED, Classifier, softmax

DATA = Path(__file__).with_name("data") / "classifier"
RIDGE = 0.1
WHITENING_RIDGE = 3
"""Directions in which the examples vary little are boosted, but only as if their variance were this many means."""
ASSOCIATION_SIZE = 32
HELD_OUT_EVERY = 8
KIND_OF_SUBJECT = {
    **dict.fromkeys(("name", "age", "home", "work"), "identity"),
    **dict.fromkeys(("allergy", "diet", "health", "mobility", "fear", "belief"), "constraint"),
    "instruction": "instruction",
}
WHO_ASKS_FOR = ("name", "home", "work")
"""The subjects that "what do you know about me?" needs first."""


class Examples(NamedTuple):
    """Texts, each with the classes that it may belong to."""

    vectors: np.ndarray
    allowed: np.ndarray


def read(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def fit_softmax(examples: Examples) -> np.ndarray:
    """Logistic regression in which an example may have several labels, of which one is right."""
    inputs = np.column_stack([examples.vectors, np.ones(len(examples.vectors))]).astype(np.float32)
    classes = examples.allowed.shape[1]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(classes, -1).astype(np.float32)
        probabilities = softmax(inputs @ weights.T)
        right = probabilities * examples.allowed + 1e-20
        total = right.sum(axis=1, keepdims=True)
        weights[:, -1] = 0  # The constant terms are not penalised.
        loss = -np.log(total).sum() + RIDGE / 2 * np.square(weights).sum()
        gradient = (probabilities - right / total).T @ inputs + RIDGE * weights
        return float(loss), gradient.ravel().astype(np.float64)

    start = np.zeros(classes * inputs.shape[1])
    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x.reshape(
        classes, -1
    )


def fit_association(queries: np.ndarray, statements: np.ndarray, everything: np.ndarray) -> list[np.ndarray]:
    """Two projections under which each query agrees with its statement: a regularised canonical correlation."""
    variances, axes = np.linalg.eigh(np.cov(everything.T))
    whitening = axes / np.sqrt(variances / variances.mean() + WHITENING_RIDGE)

    def whitened(vectors: np.ndarray) -> np.ndarray:
        result = vectors @ whitening
        result /= np.linalg.norm(result, axis=1, keepdims=True)
        return result - result.mean(axis=0)

    left, strengths, right = np.linalg.svd(whitened(queries).T @ whitened(statements))
    scale = np.sqrt(strengths[:ASSOCIATION_SIZE])
    for_queries = whitening @ left[:, :ASSOCIATION_SIZE] * scale
    for_statements = whitening @ right[:ASSOCIATION_SIZE].T * scale
    spread = ((queries @ for_queries) @ (statements @ for_statements).T).std()
    return [np.pad(matrix.T / np.sqrt(spread), ((0, 0), (0, 1))) for matrix in (for_queries, for_statements)]


def accuracy(examples: Examples) -> float:
    """In percent, on some of the examples, of a fit to the others."""
    held_out = np.arange(len(examples.vectors)) % HELD_OUT_EVERY == 0
    weights = fit_softmax(Examples(examples.vectors[~held_out], examples.allowed[~held_out]))
    guesses = (examples.vectors[held_out] @ weights[:, :-1].T + weights[:, -1]).argmax(axis=1)
    return 100 * float(examples.allowed[held_out][np.arange(len(guesses)), guesses].mean())


def kind_of(subject: str) -> str:
    return KIND_OF_SUBJECT.get(subject, "lasting")


def labelled(vectors: np.ndarray, labels: list[list[str]], classes: Sequence[str]) -> Examples:
    return Examples(vectors, np.array([[name in allowed for name in classes] for allowed in labels]))


def joined(*parts: Examples) -> Examples:
    return Examples(*map(np.vstack, zip(*parts, strict=True)))


def train(embeddings: CachedEmbeddings) -> tuple[Classifier, list[float]]:
    """The classifier, and its accuracy for kinds, for the subjects of statements and for those of queries."""
    by_kind, groups, stated = read("kinds.tsv"), read("subjects.tsv"), read("statements.tsv")
    columns = [[row["text"] for row in rows] for rows in (by_kind, stated)]
    columns += [[group[name] for group in groups] for name in ("told", "changed", "asked", "request")]
    raw = [np.array(embeddings.embed_documents(texts), np.float32) for texts in columns]
    mean = np.vstack(raw).mean(axis=0)
    length = np.linalg.norm(np.vstack(raw) - mean, axis=1).mean()
    scaled = [(vectors - mean) / length for vectors in raw]
    of_any_kind, mixed, told, changed, asked, request = scaled

    query_kinds = joined(
        labelled(of_any_kind, [row["kinds"].split() for row in by_kind], KINDS),
        *(labelled(vectors, [[kind_of(group["subject"])] for group in groups], KINDS) for vectors in (told, changed)),
        labelled(asked, [["asked"]] * len(groups), KINDS),
        labelled(request, [["request"]] * len(groups), KINDS),
    )
    # A request that tells something in passing is a request when it is asked, and a statement when it is recalled.
    memory_kinds = joined(query_kinds, labelled(mixed, [[kind_of(row["subject"])] for row in stated], KINDS))

    subjects = sorted({group["subject"] for group in groups})
    of_group = [[group["subject"]] for group in groups]
    statements = joined(
        *(labelled(vectors, of_group, subjects) for vectors in (told, changed)),
        labelled(mixed, [[row["subject"]] for row in stated], subjects),
    )
    who = of_any_kind[[row["kinds"] == "who" for row in by_kind]]
    queries = joined(
        *(labelled(vectors, of_group, subjects) for vectors in (asked, request)),
        *(labelled(who, [[subject]] * len(who), subjects) for subject in WHO_ASKS_FOR),
    )
    query_side, statement_side = fit_association(
        np.vstack([asked, asked, request, request]), np.vstack([told, changed, told, changed]), np.vstack(scaled)
    )

    def for_raw_vectors(*parts: np.ndarray) -> np.ndarray:
        weights = np.vstack(parts)
        slopes = weights[:, :-1] / length
        return np.column_stack([slopes, weights[:, -1] - slopes @ mean]).astype(np.float16)

    classifier = Classifier(
        for_raw_vectors(fit_softmax(memory_kinds), fit_softmax(statements), statement_side),
        for_raw_vectors(fit_softmax(query_kinds), fit_softmax(queries), query_side),
        len(subjects),
        mean,
    )
    return classifier, [accuracy(examples) for examples in (query_kinds, statements, queries)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--embedders", nargs="+", default=["default", "small", "multilingual"])
    rows = []
    for name in parser.parse_args().embedders:
        with CachedEmbeddings(name) as embeddings:
            classifier, accuracies = train(embeddings)
            np.savez(
                TRAINED / f"{Path(embeddings.model).name}.npz",
                embedder=f"local:{embeddings.model}",
                fingerprint=np.array(embeddings.embed_documents(SENTENCES[:1])[0], np.float32),
                **classifier._asdict(),
            )
        rows.append([name, *accuracies])
    print_table(["embedder", "kind, %", "subject of a statement, %", "subject of a query, %"], rows)


if __name__ == "__main__":
    main()
