"""The typed profile: checks new values against the app's Pydantic class, and builds its instance from the notes."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from langgraph_memory.extraction.field_notes import field_of, position_of, value_of, written
from langgraph_memory.extraction.profile_fields import (
    ProfileField,
    is_within,
    nested,
    read_fields,
    readable_schema,
    readings,
    spelling,
)
from langgraph_memory.models.structured import NULL, STRING, JsonSchema, any_of, portable_schema
from langgraph_memory.scopes import Scope
from langgraph_memory.storage.extraction import profile_notes
from langgraph_memory.storage.ledger import Reader
from langgraph_memory.storage.rows import Row
from langgraph_memory.support.limits import UNSTORABLE

logger = logging.getLogger(__name__)

Values = dict[str, Any]
"""JSON values by the dotted name of their field. They are kept as given, and validated whenever they are read."""

_MAX_NOTE_LENGTH = 2000
_MAX_ITEMS = 100


class TypedProfile:
    """One `profile_schema`. It holds no user's values."""

    def __init__(self, model: type[BaseModel], mask: Callable[[str], str]) -> None:
        self._model = model
        self._mask = mask
        self._fields = read_fields(model)
        self._leaves = {name: field for name, field in self._fields.items() if not field.is_group}

    def description(self) -> str:
        """The class's docstring, and a line for each field, for the extractor."""
        lines = [self._model.model_json_schema().get("description", "")]
        for name, field in self._fields.items():
            if not field.is_group:
                lines.append(f"{name}: {orjson.dumps(readable_schema(field)).decode()}")
            elif about := readable_schema(field).get("description"):
                lines.append(f"{name}.*: {about}")
        return "\n".join(filter(None, lines))

    def value_schema(self) -> JsonSchema:
        """A schema that the value of any field fits."""
        return any_of(*(portable_schema(field.schema) for field in self._leaves.values()), STRING, NULL)

    def is_list(self, name: str) -> bool:
        return self._leaves[name].is_list

    def covers(self, given_name: str, name: str) -> bool:
        """Whether a name that the extractor gave stands for this field, or for its group."""
        field = self._named(given_name)
        return field is not None and is_within(name, field.name)

    def notes(self, reader: Reader, scope: Scope) -> list[Row]:
        """The current notes of the class's fields that a scope can see, oldest first."""
        return [note for note in profile_notes(reader, scope) if field_of(note) in self._leaves]

    def values(self, notes: Sequence[Row]) -> Values:
        """What the notes say, without the values that the class refuses, as it may since it has changed."""
        values: Values = {}
        for name in self._leaves:
            own = [note for note in notes if field_of(note) == name]
            if not own:
                continue
            if position_of(own[-1]) is None:
                value = value_of(own[-1])
            else:
                items = [note for note in own if position_of(note) is not None]
                value = [value_of(note) for note in sorted(items, key=lambda note: position_of(note) or 0)]
            # A field that has become a list since keeps its one value as the only item.
            values[name] = [value] if self.is_list(name) and not isinstance(value, list) else value
        return self._acceptable(values, {})

    def instance(self, notes: Sequence[Row]) -> BaseModel | None:
        """The profile, or `None` if nothing is known or a required field is not. An incomplete group is left out."""
        values = self.values(notes)
        while values:
            result = self._validate(values)
            if isinstance(result, BaseModel):
                return result
            at_fault = _nearest_group(result[0][0], values)
            values = {name: value for name, value in values.items() if not is_within(name, at_fault)}
        return None

    def valid_changes(self, current: Values, given: Sequence[tuple[str, Any]]) -> Values:
        """Those of the changes that one message makes which the class accepts. `None` clears a field."""
        changes = dict(change for name, value in given for change in self._by_field(name, value))
        cleared = {name: None for name, value in changes.items() if value is None}
        others = {name: value for name, value in current.items() if name not in changes}
        proposed = {name: value for name, value in changes.items() if name not in cleared}
        for name, value in proposed.items():
            is_one_item = self.is_list(name) and not isinstance(readings(self._leaves[name], value)[1], list)
            if is_one_item:  # A model that gives an item in place of the list has not said that the others ended.
                known = current.get(name, [])
                proposed[name] = known if value in known else [*known, value]

        accepted = self._acceptable(proposed, others)
        accepted = {name: value for name, value in accepted.items() if self._is_storable(name, value)}
        # The class may also have rules for several fields together, which are checked on the outcome.
        outcome = {name: value for name, value in current.items() if name not in cleared} | accepted
        refusing = [where for where, is_missing in self._problems(outcome) if not is_missing]
        valid = {
            name: value
            for name, value in (cleared | accepted).items()
            if not any(is_within(name, where) for where in refusing)
        }
        if invalid := sorted(changes.keys() - valid.keys()):
            logger.warning(
                "The extractor gave invalid values for these profile fields, which were ignored: %s", invalid
            )
        return valid

    def _named(self, given_name: str) -> ProfileField | None:
        spelt_alike = (field for field in self._fields.values() if spelling(given_name) in field.spellings)
        return self._fields.get(given_name) or next(spelt_alike, None)

    def _by_field(self, given_name: str, value: Any) -> Iterator[tuple[str, Any]]:
        """A change under the real names of its fields. One to a group is a change to each member that it names."""
        field = self._named(given_name)
        if field is None:
            logger.warning("The extractor named a field that the profile does not have, which was ignored.")
        elif value is None or value == "":
            # A field that the class cannot do without keeps its value until there is a new one.
            if field.is_nullable or field.is_list or not field.is_required:
                yield from ((name, None) for name in self._leaves if is_within(name, field.name))
        elif not field.is_group:
            yield field.name, value
        else:
            members = next((each for each in readings(field, value) if isinstance(each, dict)), {})
            for key, member in members.items():
                yield from self._by_field(f"{field.name}.{key}", member)

    def _acceptable(self, proposed: Values, others: Values) -> Values:
        """For each proposed value, the first reading of it that its field accepts. A value with none is left out."""
        untried = {name: readings(self._leaves[name], value) for name, value in proposed.items()}
        while True:
            attempt = {name: candidates[0] for name, candidates in untried.items() if candidates}
            problems = self._problems(others | attempt)
            refused = [name for name in attempt if any(is_within(where, name) for where, _ in problems)]
            if not refused:
                return attempt
            for name in refused:
                del untried[name][0]

    def _is_storable(self, name: str, value: Any) -> bool:
        items = value if isinstance(value, list) and self.is_list(name) else [value]
        texts = [written(item) for item in items]
        return len(texts) <= _MAX_ITEMS and all(
            len(text) <= _MAX_NOTE_LENGTH and not UNSTORABLE.search(text) and self._mask(text) == text for text in texts
        )

    def _problems(self, values: Values) -> list[tuple[str, bool]]:
        result = self._validate(values)
        return [] if isinstance(result, BaseModel) else result

    def _validate(self, values: Values) -> BaseModel | list[tuple[str, bool]]:
        """The instance, or else each problem's dotted place, and whether the problem is only a missing value."""
        try:
            # As JSON, because a strict class takes a date or an enum from a string only then.
            data = orjson.dumps(nested(self._fields, values))
            return self._model.model_validate_json(data, by_alias=False, by_name=True)
        except ValidationError as error:
            return [(".".join(map(str, each["loc"])), each["type"] == "missing") for each in error.errors()]
        except Exception as error:  # Pydantic passes on all but a ValueError from the app's validators.
            logger.warning("Validating %s raised %s.", self._model.__name__, type(error).__name__)
            return [("", False)]


def _nearest_group(where: str, values: Mapping[str, Any]) -> str:
    """The narrowest name, from the place of a problem outwards, within which there are values."""
    while not any(is_within(name, where) for name in values):
        where = where.rpartition(".")[0]
    return where
