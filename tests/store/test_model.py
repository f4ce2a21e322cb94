"""ChromaStore beside a plain model of LangGraph's store contract, under random operations."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp

from langgraph_memory.testing import HashEmbeddings
from tests.support.backends import backend  # noqa: F401

EMBED = HashEmbeddings()
ROOTS = itertools.count()

labels = st.sampled_from(["a", "A", "a1", "a-", "a/", "%", "_", "日本"])
namespaces = st.lists(labels, min_size=1, max_size=2).map(tuple)
patterns = st.lists(labels | st.just("*"), min_size=1, max_size=2).map(tuple)
keys = st.sampled_from(["k", "K", "k~1"])
words = st.lists(st.sampled_from(["tea", "rain", "cat", "猫"]), min_size=1, max_size=3).map(" ".join)
scalars = st.sampled_from([None, True, 1, 9, 10, 9.5, "9", "b"])
values = st.fixed_dictionaries({}, optional={"text": words, "n": scalars, "o": st.fixed_dictionaries({"n": scalars})})
clauses = scalars | st.dictionaries(st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), scalars, min_size=1)
filters = st.fixed_dictionaries({}, optional={"n": clauses, "o": st.fixed_dictionaries({"n": clauses})})
puts = st.builds(
    PutOp, namespaces, keys, st.none() | values | values, st.sampled_from([None, False, ["text"]]), st.none()
)
reads = st.one_of(
    st.builds(GetOp, namespaces, keys),
    st.builds(
        SearchOp,
        namespaces | st.just(()),
        filters,
        st.integers(0, 4),
        st.integers(0, 2),
        st.none() | words,
        st.booleans(),
    ),
    st.builds(
        ListNamespacesOp,
        st.lists(st.builds(MatchCondition, st.sampled_from(["prefix", "suffix"]), patterns), max_size=2).map(tuple),
        st.sampled_from([None, 2, 3]),
        st.integers(0, 5),
        st.integers(0, 1),
    ),
)


def holds(found, wanted):
    if not isinstance(wanted, dict):
        return json.dumps(found) == json.dumps(wanted)
    comparable = lambda a, b: {type(a), type(b)} in ({int}, {float}, {int, float}, {str})  # noqa: E731
    checks = {
        "$eq": holds,
        "$ne": lambda a, b: not holds(a, b),
        "$gt": lambda a, b: comparable(a, b) and a > b,
        "$gte": lambda a, b: comparable(a, b) and a >= b,
        "$lt": lambda a, b: comparable(a, b) and a < b,
        "$lte": lambda a, b: comparable(a, b) and a <= b,
    }
    return all(checks[k](found, v) if k in checks else holds((found or {}).get(k), v) for k, v in wanted.items())


def fits(namespace, condition):
    size = len(condition.path)
    part = namespace[:size] if condition.match_type == "prefix" else namespace[-size:]
    return len(part) == size and all(want in ("*", label) for want, label in zip(condition.path, part, strict=True))


def check(model, op, result):
    if isinstance(op, GetOp):
        put = model.get((op.namespace, op.key))
        assert (result and result.value) == (put and put.value)
    elif isinstance(op, ListNamespacesOp):
        used = {ns[: op.max_depth] for ns, _ in model if all(fits(ns, c) for c in op.match_conditions)}
        assert result == sorted(used)[op.offset :][: op.limit]
    elif isinstance(op, SearchOp):
        prefix = op.namespace_prefix
        found = [
            put for put in model.values() if put.namespace[: len(prefix)] == prefix and holds(put.value, op.filter)
        ]
        assert all(model[item.namespace, item.key] in found for item in result)
        assert all(model[item.namespace, item.key].value == item.value for item in result)
        assert len({(item.namespace, item.key) for item in result}) == len(result)
        if op.query is None:
            assert len(result) == len(found[op.offset :][: op.limit])
            assert [item.updated_at for item in result] == sorted((item.updated_at for item in result), reverse=True)
            return
        whole = lambda put: json.dumps(put.value, sort_keys=True, ensure_ascii=False)  # noqa: E731
        texts = [put.value.get("text") if put.index else whole(put) for put in found if put.index is not False]
        scores = [np.dot(EMBED.embed_query(text), EMBED.embed_query(op.query)) for text in texts if text]
        expected = sorted(scores, reverse=True)[op.offset :][: op.limit]
        assert [item.score for item in result] == pytest.approx(expected, abs=0.005)


def under(root, op):
    """Each example has a root label to itself, so that one store serves them all."""
    if isinstance(op, ListNamespacesOp):
        moved = (c._replace(path=(root, *c.path)) if c.match_type == "prefix" else c for c in op.match_conditions)
        return op._replace(match_conditions=(MatchCondition("prefix", (root,)), *moved))
    return op._replace(**{op._fields[0]: (root, *op[0])})


@pytest.mark.slow
@pytest.mark.parametrize("ram_mb", [64, 0])
def test_the_store_agrees_with_its_model(open_memory, ram_mb):
    """Any batches of puts, deletes, gets, searches and listings give what the contract says."""
    store = open_memory(ram_mb=ram_mb).store

    @settings(max_examples=30)
    @given(st.lists(st.lists(puts | puts | reads, min_size=2, max_size=8), min_size=3, max_size=6))
    def run(batches):
        root, model = f"root{next(ROOTS)}", {}
        for batch in batches:
            ops = [under(root, op) for op in batch]
            for op, result in zip(ops, store.batch(ops), strict=True):
                check(model, op, result)
            model |= {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
            model = {place: op for place, op in model.items() if op.value is not None}

    run()
