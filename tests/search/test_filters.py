"""Filters that combine conditions, on a handle and on the store."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_memory.errors import LimitError, UsageError

FLATS = {
    "a": {"topic": "db", "floor": 1},
    "b": {"topic": "ops", "floor": 9},
    "c": {"topic": ["db", "ui"], "floor": 12},
    "d": {"floor": True},
    "e": {},
}


@pytest.fixture
def ann(memory):
    ann = memory.for_user("ann")
    for name, fields in FLATS.items():
        ann.add(f"flat {name}", metadata=fields)
        memory.store.put(("flats",), name, {"text": "flat", **fields})
    return ann


def names(records):
    return "".join(sorted(record.text[-1] for record in records))


def keys(items):
    return "".join(sorted(item.key for item in items))


def test_every_read_takes_the_operators(memory, ann):
    """Search, list and the store agree, except that only on a handle does a value match a list that holds it."""
    for filter, on_handle, in_store in [
        ({"topic": {"$in": ["db", "ops"]}}, "abc", "ab"),
        ({"topic": {"$nin": ["db"]}}, "bde", "bcde"),
        ({"topic": {"$in": []}}, "", ""),
        ({"floor": {"$in": [1, None]}}, "ae", "ae"),
        ({"$or": [{"topic": "ops"}, {"floor": {"$gt": 9}}]}, "bc", "bc"),
        ({"$and": [{"floor": {"$gt": 1}}, {"floor": {"$lt": 12}}]}, "b", "b"),
        ({"$not": {"topic": "ops", "floor": 9}}, "acde", "acde"),
        ({"floor": {"$or": [1, {"$gt": 9}]}, "topic": {"$not": {"$contains": "ui"}}}, "a", "a"),
    ]:
        assert names(ann.list(filter=filter)) == names(ann.search("flat", filter=filter)) == on_handle
        assert keys(memory.store.search(("flats",), filter=filter)) == in_store
        assert keys(memory.store.search(("flats",), query="flat", filter=filter)) == in_store


def test_a_wrong_shape_is_refused(memory):
    """The error names the operator and what it takes, even where there is nothing to filter."""
    for filter, message in [
        ({"topic": {"$in": "db"}}, r"\$in .* takes a list, not str"),
        ({"topic": {"$all": "db"}}, r"\$all .* takes a list"),
        ({"$or": {"topic": "db"}}, r"\$or .* takes a list, not dict"),
        ({"$and": []}, r"\$and .* at least one"),
        ({"$not": [{"topic": "db"}]}, r"\$not .* one condition"),
        ({"$or": ["db"]}, r"\$or .* no field"),
        ({"$not": {"$nin": ["db"]}}, r"\$nin .* no field"),
        ({"$or": [{"topic": {"$like": "d"}}]}, r"Unsupported operator '\$like'.*\$nin"),
    ]:
        with pytest.raises(UsageError, match=message):
            memory.for_user("ann").list(filter=filter)
        with pytest.raises(UsageError, match=message):
            memory.store.search(("flats",), filter=filter)


def test_depth_is_bounded(ann):
    """The deepest filter that is allowed works, and a deeper one raises `LimitError`."""
    filter = {"topic": "ops"}
    for _ in range(62):
        filter = {"$not": filter}
    assert names(ann.list(filter=filter)) == "b"
    with pytest.raises(LimitError, match="levels deep"):
        ann.list(filter={"$or": [{"$not": filter}]})


# Each strategy gives a filter together with a plain function that says what the filter means.


def holds(found, value):
    return any(item == value and type(item) is type(value) for item in (found if type(found) is list else [found]))


def combinations(parts):
    def combine(operator, all_or_any):
        return st.lists(parts, min_size=1, max_size=3).map(
            lambda some: ({operator: [part for part, _ in some]}, lambda x: all_or_any(test(x) for _, test in some))
        )

    return combine("$or", any) | combine("$and", all) | parts.map(lambda p: ({"$not": p[0]}, lambda x: not p[1](x)))


VALUES = st.sampled_from(["db", "ops", "ui", 1, 9, True, None])
CONDITIONS = st.recursive(
    VALUES.map(lambda value: (value, lambda x: holds(x, value)))
    | st.integers(0, 12).map(lambda least: ({"$gte": least}, lambda x: type(x) is int and x >= least))
    | st.lists(VALUES).map(lambda some: ({"$in": some}, lambda x: any(holds(x, value) for value in some)))
    | st.lists(VALUES).map(lambda some: ({"$nin": some}, lambda x: not any(holds(x, value) for value in some))),
    combinations,
    max_leaves=3,
)
FILTERS = st.recursive(
    st.builds(
        lambda field, condition: ({field: condition[0]}, lambda fields: condition[1](fields.get(field))),
        st.sampled_from(["topic", "floor"]),
        CONDITIONS,
    ),
    combinations,
    max_leaves=4,
)


@settings(max_examples=60)
@given(FILTERS)
def test_any_filter_agrees_with_plain_logic(ann, case):
    """However the operators are nested, a filter lists what the same condition in Python picks."""
    filter, test = case
    assert names(ann.list(filter=filter)) == "".join(name for name, fields in FLATS.items() if test(fields))
