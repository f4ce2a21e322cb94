"""Structured output: one JSON schema that every provider accepts, how each is sent it, and how a reply is read."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from langgraph_memory.errors import ModelError
from langgraph_memory.models.messages import Recipient, without_thoughts

JsonSchema = dict[str, Any]
Parsed = TypeVar("Parsed", bound=BaseModel)

NULL: JsonSchema = {"type": "null"}
STRING: JsonSchema = {"type": "string"}

_SCALAR_TYPES = ("string", "integer", "number", "boolean", "null")
_START_OF_OBJECT = re.compile(r'\{\s*"(\w+)"')
_END_OF_LINE = re.compile(r"[ \t\r`]*(\n|\Z)")
_END_OF_THOUGHTS = re.compile(r'</think(?:ing)?>(?=\s*(?:\n|\{\s*"))')
_DECODER = json.JSONDecoder(strict=False)  # Models put real line breaks into strings.


def portable_schema(schema: JsonSchema) -> JsonSchema:
    """Reduce a JSON schema to what all providers accept: types, enums, unions, lists and closed objects.

    References are written out. What cannot be expressed, such as a free dict or a cycle, becomes a string. A property
    that may be left out is not nullable too, because Claude limits the number of unions.
    """
    definitions = schema.get("$defs", {})

    def reduced(node: Any, references: tuple[str, ...]) -> JsonSchema:
        if not isinstance(node, dict):
            return STRING
        if reference := node.get("$ref"):
            target = None if reference in references else definitions.get(reference.rpartition("/")[2])
            return reduced(target, (*references, reference))
        if options := node.get("anyOf") or node.get("oneOf"):
            return any_of(*(reduced(option, references) for option in options))
        if node.get("type") == "array":
            return {"type": "array", "items": reduced(node.get("items"), references)}
        if node.get("properties"):
            required = node.get("required", [])
            properties = {name: reduced(child, references) for name, child in node["properties"].items()}
            properties |= {name: _not_null(child) for name, child in properties.items() if name not in required}
            return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        if node.get("type") not in _SCALAR_TYPES:
            return STRING
        is_choice = node["type"] == "string" and "enum" in node
        return {"type": "string", "enum": node["enum"]} if is_choice else {"type": node["type"]}

    return reduced(schema, ())


def any_of(*schemas: JsonSchema) -> JsonSchema:
    """The union of some schemas, with no nested union and no repeat."""
    options: list[JsonSchema] = []
    for schema in schemas:
        options += [option for option in schema.get("anyOf", [schema]) if option not in options]
    return options[0] if len(options) == 1 else {"anyOf": options}


def _not_null(schema: JsonSchema) -> JsonSchema:
    options = [option for option in schema.get("anyOf", [schema]) if option != NULL]
    return any_of(*options) if options else schema


def _all_required(schema: JsonSchema) -> JsonSchema:
    """OpenAI's strict mode wants every property required, so an optional one becomes nullable."""
    if "anyOf" in schema:
        return any_of(*map(_all_required, schema["anyOf"]))
    if "items" in schema:
        return schema | {"items": _all_required(schema["items"])}
    if "properties" not in schema:
        return schema
    properties = {
        name: _all_required(child if name in schema["required"] else any_of(child, NULL))
        for name, child in schema["properties"].items()
    }
    return schema | {"properties": properties, "required": list(properties)}


def output_options(recipient: Recipient, schema: JsonSchema) -> dict[str, Any]:
    """The keyword arguments that hold a model to a portable schema, or none if it is not known to take one."""
    profile = getattr(recipient.model, "profile", None)
    is_supported = profile.get("structured_output") if isinstance(profile, Mapping) else None
    if is_supported is False or not (recipient.provider or is_supported):
        return {}
    if recipient.provider == "google":
        return {"response_mime_type": "application/json", "response_json_schema": schema}
    if recipient.provider == "ollama":
        return {"format": schema}
    # LangChain's other integrations take OpenAI's form, and translate it.
    described: dict[str, Any] = {"name": "reply", "schema": schema}
    if recipient.provider == "openai":
        described = {"name": "reply", "schema": _all_required(schema), "strict": True}
    return {"response_format": {"type": "json_schema", "json_schema": described}}


class _Found(NamedTuple):
    """Something in a reply that begins like the object that was asked for."""

    value: Any
    """The object, or `None` if it is not whole JSON."""
    start: int
    stop: int


def parse_json_reply(text: str, schema: type[Parsed], subject: str) -> Parsed:
    """Read a reply, even amid reasoning, prose or code fences. One that is cut off or malformed raises `ModelError`."""
    text = without_thoughts(text)
    # Some chat templates open the reasoning themselves, so the reply has only its closing tag.
    text = _END_OF_THOUGHTS.split(text)[-1].strip()
    found = max(_objects_in(text, schema), key=lambda each: _likelihood(text, each), default=None)
    if found is None or found.value is None:
        raise ModelError(f"{subject} is not the JSON that was asked for (it has no whole object with those fields).")
    try:
        return schema.model_validate(found.value)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the reply"
        # Pydantic's own message quotes the input, which may hold memory text.
        raise ModelError(f"{subject} is not the JSON that was asked for ({problem['type']} at {where}).") from None


def _objects_in(text: str, schema: type[BaseModel]) -> Iterator[_Found]:
    """The outermost objects that have a field of the schema.

    A broken one counts only if no whole one follows it. It is then the real answer, and those before it are drafts.
    """
    position, broken = 0, None
    while opening := _START_OF_OBJECT.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position = opening.end()
            if opening[1] in schema.model_fields:
                broken = _Found(None, opening.start(), len(text))
            continue
        if not schema.model_fields.keys().isdisjoint(value):
            broken = None
            yield _Found(value, opening.start(), position)
    if broken:
        yield broken


def _likelihood(text: str, found: _Found) -> tuple[bool, bool, int]:
    """The answer is the last object on lines of its own, else the one that ends the reply, else the longest."""
    before_on_line = text[text.rfind("\n", 0, found.start) + 1 : found.start]
    stands_alone = before_on_line.strip(" \t`") in ("", "json") and bool(_END_OF_LINE.match(text, found.stop))
    ends_reply = found.stop == len(text)
    return stands_alone, ends_reply, found.start if stands_alone else found.stop - found.start
