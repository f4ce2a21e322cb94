"""Compiles a filter such as `{"floor": {"$gte": 9}}` into a test of a store value or a memory's metadata."""

import operator
from collections.abc import Callable
from typing import Any

import orjson

from langgraph_memory.errors import UsageError
from langgraph_memory.support.limits import to_json

Test = Callable[[Any], bool]


def _equal(found: Any, wanted: Any) -> bool:
    """Equality as in JSON, where `true` is not 1."""
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """Restrict a comparison to two numbers or two strings. Any other pair fails the test, and raises no error."""

    def test(found: Any, wanted: Any) -> bool:
        types = {type(found), type(wanted)}
        return (types <= {int, float} or types == {str}) and compare(found, wanted)

    return test


def _contains(found: Any, wanted: Any) -> bool:
    items = found if isinstance(found, list) else [found]
    return any(_equal(item, wanted) for item in items)


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": _equal,
    "$ne": lambda found, wanted: not _equal(found, wanted),
    "$gt": _ordered(operator.gt),
    "$gte": _ordered(operator.ge),
    "$lt": _ordered(operator.lt),
    "$lte": _ordered(operator.le),
    "$contains": _contains,
    "$all": lambda found, wanted: all(_contains(found, item) for item in wanted),
}
_OPERATORS = (*_COMPARISONS, "$in", "$nin", "$and", "$or", "$not")
_LIST_OPERATORS = ("$all", "$in", "$nin", "$and", "$or")


def _field(value: Any, name: str) -> Any:
    """The field of that name, or `None`. Dots lead into nested objects, unless a key has the whole name."""
    if not isinstance(value, dict):
        return None
    if name in value or "." not in name:
        return value.get(name)
    head, _, rest = name.partition(".")
    return _field(value.get(head), rest)


def _negated(test: Test) -> Test:
    return lambda found: not test(found)


def _any_of(tests: list[Test]) -> Test:
    return lambda found: any(test(found) for test in tests)


def _all_of(tests: list[Test]) -> Test:
    return lambda found: all(test(found) for test in tests)


def _check_operand(operator_name: str, operand: Any, *, in_field: bool) -> None:
    """Refuse an operand of the wrong shape, which would otherwise match everything or nothing without a word."""
    takes_list = operator_name in _LIST_OPERATORS
    if takes_list and not isinstance(operand, list):
        raise UsageError(f"{operator_name} in a filter takes a list, not {type(operand).__name__}.")
    if operator_name in ("$and", "$or") and not operand:
        raise UsageError(f"{operator_name} in a filter needs at least one condition.")
    if operator_name == "$not" and isinstance(operand, list):
        raise UsageError("$not in a filter takes one condition, not a list. Use $nin, or put $or inside $not.")
    if in_field or not (takes_list or operator_name == "$not"):
        return
    for part in operand if takes_list else [operand]:
        if not isinstance(part, dict):
            raise UsageError(
                f"{operator_name} in a filter has a value of type {type(part).__name__} but no field to compare it "
                "with. Name the field, as in {'topic': {'$in': ['db']}} or {'$or': [{'topic': 'db'}]}."
            )


def _clause(key: str, wanted: Any, *, membership: bool, in_field: bool) -> Test:
    """The test for one entry of a filter, whose key is an operator or the name of a field."""
    if not key.startswith("$"):
        test = _test(wanted, membership=membership, in_field=True)
        return lambda found: test(_field(found, key))
    _check_operand(key, wanted, in_field=in_field)
    if key in _COMPARISONS:
        return lambda found: _COMPARISONS[key](found, wanted)
    if key in ("$in", "$nin"):
        is_listed = _any_of([_value_test(value, membership=membership) for value in wanted])
        return is_listed if key == "$in" else _negated(is_listed)
    if key in ("$and", "$or"):
        tests = [_test(part, membership=membership, in_field=in_field) for part in wanted]
        return _all_of(tests) if key == "$and" else _any_of(tests)
    if key == "$not":
        return _negated(_test(wanted, membership=membership, in_field=in_field))
    raise UsageError(f"Unsupported operator {key!r} in a filter. Use one of: {', '.join(_OPERATORS)}.")


def _value_test(wanted: Any, *, membership: bool) -> Test:
    compare = _contains if membership and not isinstance(wanted, list) else _equal
    return lambda found: compare(found, wanted)


def _test(wanted: Any, *, membership: bool, in_field: bool) -> Test:
    """The test for a filter or a part of one, which is either a dict of clauses or a value to compare with."""
    if not isinstance(wanted, dict) or (in_field and not wanted):
        return _value_test(wanted, membership=membership)
    return _all_of([_clause(key, value, membership=membership, in_field=in_field) for key, value in wanted.items()])


def compile_filter(filter: dict[str, Any] | None, *, membership: bool = False) -> Test | None:
    """A test that all clauses of the filter hold, or `None` if there are none.

    With `membership`, a wanted value also matches a list that contains it.
    """
    if filter is None or filter == {}:
        return None
    # Going through JSON bounds the filter's size and depth, and gives its values the types that stored values have.
    normalised = orjson.loads(to_json("filter", filter))
    return _test(normalised, membership=membership, in_field=False)
