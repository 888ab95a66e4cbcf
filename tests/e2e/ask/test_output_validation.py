"""Schema parsing for --schema, and correction requests for invalid output."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import make_chat_stream

SCHEMA_FLAGS = ("--schema", "name, age int")
VALID_JSON = '{"name": "Ada", "age": 36}'


def test_short_form_schema_expands_to_closed_object_schema(shannon):
    body = shannon("ask", "--dry-run", "--schema", "a, b int[], c x|y, d: bool?", "hi").json
    assert body["response_format"]["json_schema"]["schema"] == {
        "type": "object",
        "properties": {
            "a": {"type": "string"},
            "b": {"type": "array", "items": {"type": "integer"}},
            "c": {"type": "string", "enum": ["x", "y"]},
            "d": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        },
        "required": ["a", "b", "c", "d"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize("schema", ["", "a integr", "a, a", "a b c", "missing.json", '{"type": 5}'])
def test_invalid_schema_sends_no_request(shannon, server, schema):
    assert shannon("ask", "--schema", schema, "hi").exit_code == ExitStatus.USAGE
    assert server.requests == []


def test_external_schema_reference_is_not_fetched(shannon, other_server):
    for target in (other_server.url, shannon.write_file("other.json", {}).as_uri()):
        shannon.write_file("schema.json", {"$ref": target})
        assert shannon("ask", "--schema", "schema.json", "hi").exit_code == ExitStatus.USAGE
    assert other_server.connection_count == 0


def test_invalid_output_is_resent_with_validation_error(shannon, server):
    invalid_json = '{"name": "Ada", "age": "old"}'
    server.set_responses(make_chat_stream(invalid_json), make_chat_stream(VALID_JSON))
    result = shannon("ask", *SCHEMA_FLAGS, "-c", "talk", "hi")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == VALID_JSON + "\n"
    assert [message["role"] for message in server.body["messages"]] == ["user", "assistant", "user"]
    assert "$.age" in server.prompts[1]
    assert "old" not in shannon.get_conversation_path("talk").read_text()


def test_correction_requests_count_against_retries(shannon, server):
    server.set_responses(make_chat_stream("prose"))
    assert shannon("ask", "--json-answer", "hi").exit_code == ExitStatus.INVALID
    assert len(server.requests) == 3
    assert server.body["response_format"] == {"type": "json_object"}


AGE_SCHEMA = {"type": "object", "required": ["age"]}
SCHEMA_WRAPPER = {"name": "person", "strict": True, "schema": AGE_SCHEMA}


@pytest.mark.parametrize(
    "schema", [SCHEMA_WRAPPER, {"type": "json_schema", "json_schema": SCHEMA_WRAPPER}]
)
def test_openai_schema_wrapper_is_unwrapped(shannon, schema):
    shannon.write_file("s.json", schema)
    result = shannon.run_decode(make_chat_stream("{}"), "--schema", "s.json")
    assert result.exit_code == ExitStatus.INVALID
    body = shannon("ask", "--dry-run", "--schema", "s.json", "hi").json
    assert body["response_format"]["json_schema"] == SCHEMA_WRAPPER


@pytest.mark.parametrize("schema", [VALID_JSON, '{"title": "Dune"}', "Invoice Number", "a {b"])
def test_ambiguous_schema_is_rejected(shannon, schema):
    assert shannon("ask", "--dry-run", "--schema", schema, "hi").exit_code == ExitStatus.USAGE


def test_short_form_supports_spaces_descriptions_and_nested_objects(shannon):
    schema = 'Invoice Number: str, mood very good|n/a "How, overall.", items {sku, qty int}[]'
    body = shannon("ask", "--dry-run", "--schema", schema, "hi").json
    fields = body["response_format"]["json_schema"]["schema"]["properties"]
    assert fields["Invoice Number"] == {"type": "string"}
    assert fields["mood"] == {
        "type": "string",
        "enum": ["very good", "n/a"],
        "description": "How, overall.",
    }
    assert fields["items"]["items"]["required"] == ["sku", "qty"]
