"""The extractor's reply: its shape, and how it is read."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, model_validator

from langgraph_memory.errors import ModelError
from langgraph_memory.language.dates import stated_periods
from langgraph_memory.models.structured import JsonSchema, parse_json_reply, portable_schema
from langgraph_memory.scopes import Kind

_MAX_DATES = 20


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _valid_dates(given: Any) -> list[str]:
    """A bad date is dropped, because the fact is worth keeping without it."""
    dates = [item for item in (given if isinstance(given, list) else [given]) if stated_periods([item])]
    return list(dict.fromkeys(dates))[:_MAX_DATES]


_Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_Sources = Annotated[list[str] | None, BeforeValidator(_as_list)]


class Op(BaseModel):
    """One change to the user's memories."""

    op: Annotated[Literal["add", "update", "delete", "noop", "forget"], _Lower]
    id: str | None = None
    text: str | None = None
    kind: Annotated[Kind | None, _Lower] = None
    core: bool | None = None
    triple: list[str] | None = None
    dates: Annotated[list[str], BeforeValidator(_valid_dates)] = []
    sources: _Sources = None


class FieldChange(BaseModel):
    """A new value for a field of the typed profile. `None` clears the field."""

    field: str
    value: Any
    sources: _Sources = None


def _as_changes(given: Any) -> list[Any]:
    """Models also write `{"plan": "pro"}` or `{"plan": {"value": "pro", "sources": [...]}}`. The rest is dropped."""
    changes = []
    for item in given if isinstance(given, list) else [given]:
        if not isinstance(item, dict):
            continue
        if isinstance(item.get("field"), str) and "value" in item:
            changes.append(item)
            continue
        for field, value in item.items():
            has_sources = isinstance(value, dict) and "value" in value and value.keys() <= {"value", "sources"}
            if has_sources:
                changes.append({"field": field, **value})
            elif field != "sources" and value is not None:  # In this form, null stands for a field that is not known.
                changes.append({"field": field, "value": value, "sources": item.get("sources")})
    return changes


class Reply(BaseModel):
    """The changes that the new messages call for, and the new summary of the thread."""

    ops: list[Op]
    profile: Annotated[list[FieldChange], BeforeValidator(_as_changes)] = []
    summary: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_only_a_profile(cls, data: Any) -> Any:
        return {"ops": [], **data} if isinstance(data, dict) and data.get("profile") else data


def reply_schema(value_schema: JsonSchema | None) -> JsonSchema:
    """The schema that a provider holds the reply to. `value_schema` is for the values of a typed profile."""
    schema = portable_schema(Reply.model_json_schema())
    properties = schema["properties"]
    properties["ops"]["items"]["required"] = ["op", "sources"]
    if value_schema is None:
        del properties["profile"]
    else:
        properties["profile"]["items"]["properties"]["value"] = value_schema
        properties["profile"]["items"]["required"] = ["field", "value", "sources"]
    return schema | {"required": list(properties)}


def read_reply(text: str) -> Reply:
    """Read the reply. Anything cut off or malformed is a failure, never "no facts"."""
    reply = parse_json_reply(text, Reply, "The extractor's reply")
    if any(op.op in ("add", "update") and not (op.text or "").strip() for op in reply.ops):
        raise ModelError("The extractor's reply has an add or update without a text.")
    return reply
