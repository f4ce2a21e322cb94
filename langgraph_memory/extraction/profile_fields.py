"""Reads an app's Pydantic class as a flat set of fields. A nested model gives fields such as "address.city"."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

import orjson
from pydantic import BaseModel, PydanticUserError, RootModel
from pydantic.fields import FieldInfo

from langgraph_memory.errors import UsageError
from langgraph_memory.models.structured import JsonSchema

_LIST_TYPES = (list, set, frozenset, Sequence)
_NOT_IN_A_KEY = re.compile(r"[\W_]")


class ProfileField(NamedTuple):
    """One field, or with `is_group` a nested model."""

    name: str
    spellings: frozenset[str]
    """The `spelling` of its name, and of each alias."""
    schema: JsonSchema
    is_list: bool
    is_group: bool
    is_required: bool
    is_nullable: bool


def spelling(name: str) -> str:
    """What "plan_tier", "planTier" and "Plan tier" have in common."""
    return _NOT_IN_A_KEY.sub("", name).casefold()


def is_within(name: str, group: str) -> bool:
    """Whether a name is the group's own, or that of something nested in it. The empty name is the whole profile's."""
    return not group or f"{name}.".startswith(f"{group}.")


def read_fields(model: type[BaseModel]) -> dict[str, ProfileField]:
    """The fields by name. A group comes before its members."""
    try:
        fields = {field.name: field for field in _fields(model, "", {""}, (model,))}
    except PydanticUserError as error:
        raise UsageError(f"profile_schema must be expressible as JSON. {error.message.splitlines()[0]}") from error
    if not fields:
        raise UsageError(f"profile_schema {model.__name__} has no fields.")
    return fields


def _fields(
    model: type[BaseModel], prefix: str, prefix_spellings: set[str], parents: tuple[type, ...]
) -> Iterator[ProfileField]:
    whole = model.model_json_schema(by_alias=False)
    definitions = whole.get("$defs", {})
    if "$ref" in whole:  # The schema of a model that refers to itself is one of its own definitions.
        whole = definitions[whole["$ref"].rpartition("/")[2]]
    for name, info in model.model_fields.items():
        if name not in whole["properties"]:  # The app has hidden it with `SkipJsonSchema`.
            continue
        is_union = get_origin(info.annotation) in (Union, UnionType)
        options = get_args(info.annotation) if is_union else (info.annotation,)
        types = [option for option in options if option is not NoneType]
        only_type = types[0] if len(types) == 1 else None
        nested = only_type if _is_model(only_type) and only_type not in parents else None
        field = ProfileField(
            name=f"{prefix}{name}",
            spellings=frozenset(start + spelling(end) for start in prefix_spellings for end in _names(name, info)),
            schema=whole["properties"][name] | {"$defs": definitions},
            is_list=(get_origin(only_type) or only_type) in _LIST_TYPES,
            is_group=nested is not None,
            is_required=info.is_required(),
            is_nullable=NoneType in options,
        )
        yield field
        if nested:
            yield from _fields(nested, f"{field.name}.", set(field.spellings), (*parents, nested))


def _is_model(annotation: Any) -> bool:
    is_class = isinstance(annotation, type) and get_origin(annotation) is None
    return is_class and issubclass(annotation, BaseModel) and not issubclass(annotation, RootModel)


def _names(name: str, info: FieldInfo) -> list[str]:
    choices = getattr(info.validation_alias, "choices", [info.validation_alias])
    return [each for each in (name, info.alias, info.serialization_alias, *choices) if isinstance(each, str)]


def readable_schema(field: ProfileField) -> JsonSchema:
    """A field's schema for a model to read: with references written out, and without titles, defaults or null."""
    definitions = field.schema["$defs"]

    def readable(node: Any, references: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [readable(each, references) for each in node]
        if not isinstance(node, dict):
            return node
        rest = {key: child for key, child in node.items() if key not in ("$defs", "$ref", "title", "default")}
        if (reference := node.get("$ref")) and reference not in references:
            return readable(definitions[reference.rpartition("/")[2]] | rest, (*references, reference))
        options = [option for option in rest.get("anyOf", ()) if option != {"type": "null"}]
        if len(options) == 1:
            del rest["anyOf"]
            return readable(options[0] | rest, references)
        result = {key: readable(child, references) for key, child in rest.items() if key != "properties"}
        if "properties" in rest:  # Its keys are the app's names, one of which may well be "title".
            result["properties"] = {name: readable(child, references) for name, child in rest["properties"].items()}
        return result

    return dict(readable(field.schema, ()))


def readings(field: ProfileField, value: Any) -> list[Any]:
    """What a model or a person may have meant by a value, most literal first."""
    schema = readable_schema(field)
    choices = schema.get("enum") or schema.get("items", {}).get("enum") or ()
    by_spelling = {spelling(choice): choice for choice in choices if isinstance(choice, str)}

    def as_choice(item: Any) -> Any:
        return by_spelling.get(spelling(item), item) if isinstance(item, str) and spelling(item) else item

    def as_text(item: Any) -> Any:
        return str(item) if type(item) in (int, float) else item

    converters = (_decoded, as_choice, as_text)
    if isinstance(value, list):
        return [value, *([convert(item) for item in value] for convert in converters)]
    return [value, *(convert(value) for convert in converters)]


def _decoded(value: Any) -> Any:
    """Structured output has no free objects, so a model writes one as JSON inside a string."""
    if isinstance(value, str):
        with suppress(ValueError):
            decoded = orjson.loads(value)
            return value if decoded is None else decoded
    return value


def nested(fields: Mapping[str, ProfileField], values: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted name, as the nested dicts that the class takes.

    A required field with no value is `None` if it may be, and a required list is empty.
    """
    groups: dict[str, dict[str, Any]] = {"": {}}
    for name, field in fields.items():
        group, _, key = name.rpartition(".")
        if group not in groups:
            continue
        if name in values:
            groups[group][key] = values[name]
        elif field.is_group and any(is_within(known, name) for known in values):
            groups[group][key] = groups[name] = {}
        elif not field.is_required:
            continue
        elif field.is_nullable:
            groups[group][key] = None
        elif field.is_list:
            groups[group][key] = []
        elif field.is_group:
            groups[group][key] = groups[name] = {}
    return groups[""]
