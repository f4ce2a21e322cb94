"""Each provider's documented rules for the JSON schema of a reply. A function returns the first that is broken."""

_NOT_FOR_CLAUDE = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems", "oneOf"}
_NOT_FOR_OPENAI = {"allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas"}
_FOR_GEMINI = {
    *("$id", "$defs", "$ref", "$anchor", "type", "format", "title", "description", "enum", "items", "prefixItems"),
    *("minItems", "maxItems", "minimum", "maximum", "anyOf", "oneOf", "properties", "additionalProperties"),
    *("required", "propertyOrdering"),
}


def _nodes(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for child in [*children, schema["items"]] if "items" in schema else children:
        yield from _nodes(child)


def _first_broken(rules):
    return next((f"Invalid schema: {rule}" for rule, holds in rules.items() if not holds), None)


def _closed_and_typed(nodes):
    objects = [node for node in nodes if node.get("type") == "object"]
    return {
        "additionalProperties must be false.": all(node.get("additionalProperties") is False for node in objects),
        "each schema needs a type.": all(node.keys() & {"type", "anyOf", "$ref", "enum", "const"} for node in nodes),
    }


def claude_problem(schema):
    """These hold on Bedrock too."""
    nodes = list(_nodes(schema))
    properties = [(node, name, child) for node in nodes for name, child in node.get("properties", {}).items()]
    optional = sum(name not in node.get("required", ()) for node, name, _ in properties)
    unions = sum("anyOf" in child or isinstance(child.get("type"), list) for _, _, child in properties)
    rules = {
        "a keyword is not supported.": not any(node.keys() & _NOT_FOR_CLAUDE for node in nodes),
        "minItems must be 0 or 1.": all(node.get("minItems", 0) <= 1 for node in nodes),
        "at most 24 parameters may be optional.": optional <= 24,
        "at most 16 parameters may have union types.": unions <= 16,
    }
    return _first_broken(_closed_and_typed(nodes) | rules)


def openai_problem(schema):
    """The rules of strict mode."""
    nodes = list(_nodes(schema))
    rules = {
        "the root must be an object.": schema.get("type") == "object",
        "every property must be required.": all(
            set(n.get("required", ())) == set(n.get("properties", ())) for n in nodes
        ),
        "a keyword is not permitted.": not any(node.keys() & _NOT_FOR_OPENAI for node in nodes),
    }
    return _first_broken(_closed_and_typed(nodes) | rules)


def gemini_problem(schema):
    """The service may ignore a keyword that it does not support. Here it is refused, so that a test can tell."""
    nodes = list(_nodes(schema))
    rules = {
        "a keyword is not supported.": all(node.keys() <= _FOR_GEMINI for node in nodes),
        "$ref must stand alone.": all(key.startswith("$") for node in nodes if "$ref" in node for key in node),
    }
    return _first_broken(rules)
