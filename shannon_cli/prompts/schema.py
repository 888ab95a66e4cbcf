"""Converts a user's schema, as JSON or in the short form, to a `response_format`.

The short form is a list of fields, separated by commas or newlines:

    field   NAME [TYPE] ["DESCRIPTION"]     A NAME with spaces is followed by a colon.
    TYPE    a name such as int, LABEL|LABEL, or {fields}; then [] for an array, ? for nullable
"""

import re
from collections.abc import Iterator
from typing import Any

from shannon_cli.core.errors import UsageError, truncate_for_display
from shannon_cli.core.jsonio import JsonObject

_TYPE_SCHEMAS: dict[tuple[str, ...], JsonObject] = {
    ("", "str", "string", "text"): {"type": "string"},
    ("int", "integer"): {"type": "integer"},
    ("float", "number"): {"type": "number"},
    ("bool", "boolean"): {"type": "boolean"},
    ("date",): {"type": "string", "format": "date"},
}
_AMBIGUOUS_TYPE_NAMES = ("number", "text", "date")  # may end a field name, as in "Invoice Number"
_WRAPPER_KEYS = {"name", "description", "strict", "schema", "type"}
_MAX_NESTING_DEPTH = 8
_SYNTAX_HINT = "Example: name, age int, tags str[], mood good|bad, note str?, Invoice Number: str"

_DESCRIPTION_PATTERN = re.compile(r'(?s)(?P<rest>.*?)\s*+"(?P<description>[^"]*+)"')
_NAME_WITH_COLON_PATTERN = re.compile(r"(?s)(?P<name>[\w-]++(?: [\w-]++)*+)\s*+:\s*+(?P<type>.*)")
_SIMPLE_NAME_PATTERN = re.compile(r"(?s)(?P<name>[\w-]++)\s*+(?P<type>.*)")
_LABEL_PATTERN = re.compile(r'[^{}\[\]"?|]+')

# The JSON Schema keywords that can fail validation.
_CONSTRAINT_KEYWORDS = frozenset(
    """type enum const $ref $dynamicRef allOf anyOf oneOf not if properties patternProperties
    additionalProperties unevaluatedProperties propertyNames required dependentRequired
    dependentSchemas dependencies minProperties maxProperties items prefixItems unevaluatedItems
    contains minItems maxItems uniqueItems minLength maxLength pattern minimum maximum
    exclusiveMinimum exclusiveMaximum multipleOf""".split()  # noqa: SIM905
)


def from_json(value: Any) -> JsonObject:
    """Return `response_format.json_schema` for `value`, a schema or OpenAI's wrapper of one."""
    if not isinstance(value, dict):
        raise UsageError("a schema must be a JSON object")
    if value.get("type") == "json_schema":
        value = value.get("json_schema", value)
    schema_spec: JsonObject = {"name": "answer", "schema": value}
    match value:
        case {"schema": dict()} if value.keys() <= _WRAPPER_KEYS:
            schema_spec |= {name: item for name, item in value.items() if name != "type"}
    if schema_spec["schema"] and _CONSTRAINT_KEYWORDS.isdisjoint(schema_spec["schema"]):
        raise UsageError(
            "no JSON Schema constraint such as type or properties: every value would be valid",
            f"If this is sample output, list its fields instead. {_SYNTAX_HINT}",
        )
    return schema_spec


def from_short_form(text: str) -> JsonObject:
    # Only generated schemas are known to satisfy OpenAI's strict mode.
    return {"name": "answer", "schema": _parse_object(text, depth=0), "strict": True}


def make_closed_object_schema(properties: JsonObject) -> JsonObject:
    """Return the schema of an object that requires all of `properties` and allows no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _parse_object(text: str, depth: int) -> JsonObject:
    properties: JsonObject = {}
    for field in _split_fields(text):
        name, schema = _parse_field(field, depth)
        if name in properties:
            raise UsageError(f"duplicate field in the schema: {truncate_for_display(name, 80)}")
        properties[name] = schema
    if not properties:
        raise UsageError("the schema is empty", _SYNTAX_HINT)
    return make_closed_object_schema(properties)


def _split_fields(text: str) -> Iterator[str]:
    """Split `text` at the commas and newlines that are outside quotes and braces."""
    start = 0
    brace_depth = 0
    for token in re.finditer(r'"[^"]*+"|[{},\n]|\Z', text):
        if token[0] == "{":
            brace_depth += 1
        elif token[0] == "}":
            brace_depth -= 1
        elif token[0] == "" or (token[0] in ",\n" and brace_depth == 0):
            if field := text[start : token.start()].strip():
                yield field
            start = token.end()


def _parse_field(field: str, depth: int) -> tuple[str, JsonObject]:
    description_match = _DESCRIPTION_PATTERN.fullmatch(field) if field.endswith('"') else None
    declaration = description_match["rest"] if description_match else field
    colon_match = _NAME_WITH_COLON_PATTERN.fullmatch(declaration)
    match = colon_match or _SIMPLE_NAME_PATTERN.fullmatch(declaration)
    if match is None:
        raise UsageError(f"invalid schema field {truncate_for_display(field, 80)!r}", _SYNTAX_HINT)
    type_name = match["type"].rstrip("[]?")
    if not colon_match and type_name.lower() in _AMBIGUOUS_TYPE_NAMES and not type_name.islower():
        raise UsageError(
            f"ambiguous schema field {truncate_for_display(declaration, 80)!r}",
            f"For a field name, write {match['name']} {type_name}: str. Write a type in lowercase.",
        )
    schema = _parse_type(match["type"], depth)
    if description_match:
        schema = schema | {"description": description_match["description"]}
    return match["name"], schema


def _parse_type(text: str, depth: int) -> JsonObject:
    if depth > _MAX_NESTING_DEPTH:
        raise UsageError(f"schema nesting exceeds {_MAX_NESTING_DEPTH} levels", "Use JSON Schema.")
    if text.endswith("?"):
        return {"anyOf": [_parse_type(text[:-1], depth + 1), {"type": "null"}]}
    if text.endswith("[]"):
        return {"type": "array", "items": _parse_type(text[:-2], depth + 1)}
    if text.startswith("{") and text.endswith("}"):
        return _parse_object(text[1:-1], depth + 1)
    labels = [label.strip() for label in text.split("|")]
    if len(labels) > 1 and all(map(_LABEL_PATTERN.fullmatch, labels)):
        return {"type": "string", "enum": list(dict.fromkeys(labels))}
    for type_names, type_schema in _TYPE_SCHEMAS.items():
        if text.lower() in type_names:
            return type_schema
    raise UsageError(f"unknown type in the schema: {truncate_for_display(text, 80)}", _SYNTAX_HINT)
