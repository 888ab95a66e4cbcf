"""The JSON Schema subset that Anthropic enforces: few keywords, and no additional properties."""

from typing import Any

from shannon_cli.core.jsonio import JsonObject

_PASSTHROUGH_KEYWORDS = ("type", "required", "enum", "const", "title", "description", "default")
_SUPPORTED_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "uuid")


class _UnsupportedSchemaError(Exception):
    """The schema cannot be expressed in the subset."""


def to_closed_schema(schema: Any) -> JsonObject | None:
    """Set `additionalProperties: false` on each object. Return None if `schema` is unsupported."""
    try:
        return _close_schema(schema)
    except _UnsupportedSchemaError:
        return None


def _close_schema(schema: Any) -> JsonObject:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "anyOf"}:
        raise _UnsupportedSchemaError
    result = {keyword: _close_keyword_value(keyword, value) for keyword, value in schema.items()}
    types = schema.get("type")
    if types == "object" or (isinstance(types, list) and "object" in types):
        properties = schema.get("properties")
        # Closing this object would reject properties that the schema allows or requires.
        if not properties or any(name not in properties for name in schema.get("required", ())):
            raise _UnsupportedSchemaError
        result["additionalProperties"] = False
    return result


def _close_keyword_value(keyword: str, value: Any) -> Any:
    match keyword, value:
        case "properties", dict():
            return {name: _close_schema(subschema) for name, subschema in value.items()}
        case "anyOf", list():
            return [_close_schema(subschema) for subschema in value]
        case "items", _:
            return _close_schema(value)
        case "additionalProperties", False:
            return value
    if keyword in _PASSTHROUGH_KEYWORDS or (keyword == "format" and value in _SUPPORTED_FORMATS):
        return value
    raise _UnsupportedSchemaError
