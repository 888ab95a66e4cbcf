"""Request encoding, and its adaptation to provider capabilities."""

import hashlib
import json
import sys
import tracemalloc

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.core import jsonio
from shannon_cli.core.address import Address
from shannon_cli.core.errors import UsageError
from shannon_cli.core.messages import ToolCall, make_tool_message, make_user_message
from shannon_cli.core.request import Request
from shannon_cli.protocol import formats, long_text, providers
from shannon_cli.protocol.closed_schema import to_closed_schema
from tests.support.providers import REQUEST_VALIDATORS
from tests.support.wire import make_request, make_server_config

IMAGE_URL = "data:image/gif;base64,R0lGODlh"
AGE_SCHEMA = {"type": "object", "properties": {"age": {"type": "integer"}}}
METADATA_ITEMS = {
    "chat": [{"type": "reasoning.text", "text": "hm", "signature": "SIGNED"}],
    "messages": [
        {"type": "text"},
        {"type": "thinking", "signature": "SIGNED"},
        {"type": "tool_use"},
    ],
    "responses": [{"type": "reasoning", "encrypted_content": "SIGNED"}],
}


def make_tool_call_message(*call_ids, **fields):
    calls = [ToolCall(call_id, "f", {"a": 1}).to_message_dict() for call_id in call_ids]
    return {"role": "assistant", "content": "So.", "tool_calls": calls, **fields}


def encode_body(request, api="chat", **capabilities):
    return json.loads(
        formats.build_request_body(request, make_server_config(api=api, **capabilities))
    )


def make_pinned_requests(api):
    tools = [
        {"type": "function", "function": {"name": "f", "parameters": AGE_SCHEMA}},
        {"type": "own"},
    ]
    history = [
        {"role": "developer", "content": [{"type": "text", "text": "Be kind."}]},
        make_user_message("é✅", [IMAGE_URL, "https://a.test/b.png"]),
        make_tool_call_message("a", "b", native={"api": api, "items": METADATA_ITEMS[api]}),
        make_tool_message("a", "sun"),
        make_tool_message("b", "rain", [IMAGE_URL]),
        make_tool_call_message("c") | {"content": None},
        make_tool_message("c", ""),
        {"role": "assistant", "content": [{"type": "text", "text": "Sunny."}]},
    ]
    schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": AGE_SCHEMA}}
    return [
        make_request(),
        make_request("é" * 300_000, system="Be brief.", max_tokens=9, temperature=0.0),
        make_request(
            reasoning_effort="off", web_search=True, response_format={"type": "json_object"}
        ),
        make_request(reasoning_effort="none", tools=tools, tool_choice="required"),
        make_request(tools=tools, tool_choice={"type": "function", "function": {"name": "f"}}),
        make_request(reasoning_effort="low", response_format=schema, extra={"text": {"z": 1}}),
        make_request(max_tokens=9, extra={"max_tokens": 3, "stream": False, "seed": None}),
        Request("m", history, "Be brief."),
    ]


@pytest.mark.parametrize(
    ("api", "limit_field", "expected_digest"),
    [
        ("chat", "max_tokens", "5db444caec4eb805"),
        ("chat", "max_completion_tokens", "2f127c3c8cb57b50"),
        ("messages", "max_completion_tokens", "80b74c04f6c6a342"),
        ("responses", "max_tokens", "61479c73dcb71025"),
    ],
)
def test_canonical_body_matches_first_release(api, limit_field, expected_digest):
    """The digests were computed with 0.1.0. Stored results are matched by these bytes."""
    bodies = [
        formats.build_canonical_body(request, api, limit_field)
        for request in make_pinned_requests(api)
    ]
    assert hashlib.sha256(b"".join(bodies)).hexdigest()[:16] == expected_digest


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(JSON_VALUES, st.sampled_from([0, orjson.OPT_SORT_KEYS]))
def test_sliced_serialization_matches_jsonio_dumps(value, option):
    assert long_text.serialize_json(value, option) == jsonio.dumps(value, option)


@pytest.mark.parametrize("api", formats.API_FORMATS)
def test_long_text_is_copied_only_once(api):
    text = "x" * 20_000_000 + "😀"
    size_before = sys.getsizeof(text)
    tracemalloc.start()
    body = formats.build_request_body(make_request(text), make_server_config(api=api))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * len(body)
    assert sys.getsizeof(text) == size_before


@pytest.mark.parametrize("api", formats.API_FORMATS)
def test_n_greater_than_one_is_rejected(api):
    assert encode_body(make_request(extra={"n": 1}), api)["n"] == 1
    with pytest.raises(UsageError, match="n=2 requests multiple choices"):
        encode_body(make_request(extra={"n": 2}), api)


@pytest.mark.parametrize("api", formats.API_FORMATS)
@pytest.mark.parametrize(
    ("origin", "is_sent"),
    [
        ({}, True),
        ({"server": make_server_config().address.normalized_url}, True),
        ({"server": "http://b:80"}, False),
    ],
)
def test_provider_metadata_is_sent_only_to_originating_server(api, origin, is_sent):
    metadata = {"api": api, "items": METADATA_ITEMS[api]} | origin
    request = make_request().with_messages(
        make_tool_call_message("a", native=metadata), make_tool_message("a", "sun")
    )
    assert ("SIGNED" in json.dumps(encode_body(request, api))) == is_sent
    assert b"SIGNED" in formats.build_canonical_body(request, api)


def make_request_with_tool_image():
    results = make_tool_message("a", "A map.", [IMAGE_URL]), make_tool_message("b", "sun")
    return make_request().with_messages(make_tool_call_message("a", "b"), *results)


def test_chat_moves_tool_image_to_user_message_after_results():
    body = encode_body(make_request_with_tool_image().with_messages(make_user_message("And?")))
    REQUEST_VALIDATORS["openai"](body)
    roles = [message["role"] for message in body["messages"]]
    assert roles == ["user", "assistant", "tool", "tool", "user", "user"]
    assert body["messages"][2]["content"] == "A map."
    assert body["messages"][4]["content"][1]["image_url"]["url"] == IMAGE_URL


def test_messages_and_responses_embed_image_in_tool_result():
    result = encode_body(make_request_with_tool_image(), "messages")["messages"][2]["content"][0]
    assert result["content"][1]["source"]["data"] == "R0lGODlh"
    result = encode_body(make_request_with_tool_image(), "responses")["input"][4]
    assert result["output"][1]["image_url"] == IMAGE_URL


def test_json_instruction_is_added_only_if_prompt_lacks_json_keyword():
    request = make_request(system="Give JSON.", response_format={"type": "json_object"})
    assert encode_body(request, json_mode="needs_word")["messages"][0]["content"] == "Give JSON."
    assert "JSON" in json.dumps(encode_body(request, "responses", json_mode="needs_word")["input"])


def test_extra_field_overrides_translated_option():
    request = make_request(web_search=True, extra={"web_search_options": {"size": "low"}})
    assert encode_body(request, web_search="options")["web_search_options"] == {"size": "low"}


def test_chat_only_schema_is_added_to_prompt_in_other_formats():
    request = make_request(
        response_format={"type": "json_schema", "json_schema": {"schema": AGE_SCHEMA}}
    )
    assert len(encode_body(request, json_schema="chat_only")["messages"]) == 1
    assert '"age"' in encode_body(request, "messages", json_schema="chat_only")["system"]


def test_closed_schema_forbids_additional_properties_in_nested_object():
    closed_age = AGE_SCHEMA | {"additionalProperties": False}
    assert to_closed_schema({"type": "array", "items": AGE_SCHEMA}) == {
        "type": "array",
        "items": closed_age,
    }


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        AGE_SCHEMA | {"required": ["name"]},
        AGE_SCHEMA | {"additionalProperties": True},
        {"type": "array", "items": {"type": "integer", "minimum": 0}},
    ],
)
def test_unsupported_schema_has_no_closed_form(schema):
    assert to_closed_schema(schema) is None


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://API.openai.com:443/v1/", "openai"),
        ("https://eu.api.openai.com/v1", "openai"),
        ("https://mine.openai.azure.com/openai/v1", "azure"),
        ("https://api.deepseek.com", "deepseek"),
        ("http://127.0.0.1:11434/v1", "ollama"),
        ("http://127.0.0.1:11435/v1", None),
        ("https://api.openai.com.example/v1", None),
        ("https://openai.com/v1", None),
    ],
)
def test_provider_is_matched_by_host_and_port(url, name):
    assert providers.find_provider(Address(url)) == providers.BUILT_IN_PROVIDERS.get(name)


def test_every_built_in_provider_has_request_validator():
    assert providers.BUILT_IN_PROVIDERS.keys() == REQUEST_VALIDATORS.keys()
