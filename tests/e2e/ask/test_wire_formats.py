"""`ask --api`: the Messages and Responses formats, compared with Chat Completions."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.streams import (
    APIS,
    STREAM_BUILDERS,
    WEATHER_CALL,
    make_chat_stream,
    make_chunk,
    make_responses_stream,
)

NON_CHAT_APIS = ["messages", "responses"]
SCHEMA = {"type": "object"}


@pytest.mark.parametrize("api", NON_CHAT_APIS)
@pytest.mark.parametrize(
    "stream_fields",
    [{}, {"reasoning": ["h", "m"], "calls": [WEATHER_CALL]}, {"finish_reason": "length"}],
)
def test_equivalent_streams_produce_same_result_in_every_format(
    shannon, server, api, stream_fields
):
    expected = shannon.run_decode(make_chat_stream("a", "b", **stream_fields), "--json")
    server.set_responses(STREAM_BUILDERS[api]("a", "b", **stream_fields))
    result = shannon("ask", "--api", api, "--json", "hi")
    assert result.exit_code == expected.exit_code
    assert result.json == expected.json | {"server": server.url}
    assert shannon.run_decode(STREAM_BUILDERS[api]("a", "b", **stream_fields), "--json") == expected
    assert server.requests[0].path == f"/v1/{api}"


@pytest.fixture
def send_with_all_options(shannon, server):
    def send_request(api):
        server.set_responses(STREAM_BUILDERS[api](calls=[WEATHER_CALL]))
        shannon.write_file("schema.json", SCHEMA)
        shannon.write_file("gif", b"GIF89a")
        flags = "-s be -f gif --tools tools.json --tool-choice get_weather --web-search"
        flags += " --reasoning-effort low --temperature 1 --schema schema.json"
        assert shannon("ask", "--api", api, *flags.split(), "hi").exit_code == ExitStatus.COMPLETE
        return server.body

    return send_request, shannon.write_tools_file("true")["function"]["parameters"]


def test_messages_request_encodes_all_options(send_with_all_options, server):
    send_request, parameters = send_with_all_options
    source = {"type": "base64", "media_type": "image/gif", "data": "R0lGODlh"}
    content = [{"type": "text", "text": "hi"}, {"type": "image", "source": source}]
    assert send_request("messages") == {
        "model": "shannon-3",
        "max_tokens": 8192,
        "system": "be",
        "messages": [{"role": "user", "content": content}],
        "temperature": 1,
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
        "tools": [
            {"name": "get_weather", "input_schema": parameters},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "tool_choice": {"type": "tool", "name": "get_weather"},
        "stream": True,
    }
    headers = server.requests[0].headers
    assert headers["x-api-key"] == API_KEY
    assert headers["anthropic-version"] == "2023-06-01"
    assert "Authorization" not in headers


def test_responses_request_encodes_all_options(send_with_all_options):
    send_request, parameters = send_with_all_options
    image = {"type": "input_image", "image_url": "data:image/gif;base64,R0lGODlh", "detail": "auto"}
    content = [{"type": "input_text", "text": "hi"}, image]
    assert send_request("responses") == {
        "model": "shannon-3",
        "instructions": "be",
        "input": [{"type": "message", "role": "user", "content": content}],
        "temperature": 1,
        "reasoning": {"effort": "low"},
        "tools": [
            {"type": "function", "name": "get_weather", "parameters": parameters, "strict": False},
            {"type": "web_search"},
        ],
        "tool_choice": {"type": "function", "name": "get_weather"},
        "text": {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}},
        "stream": True,
    }


@pytest.mark.parametrize("api", NON_CHAT_APIS)
def test_unsupported_content_part_is_rejected_before_sending(shannon, server, api):
    shannon.write_file("earlier.json", [{"role": "user", "content": [{"type": "input_audio"}]}])
    result = shannon("ask", "--api", api, "--messages", "earlier.json", "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert server.requests == []
    assert "does not support" in result.stderr


def make_signed_stream(api):
    if api != "chat":
        return STREAM_BUILDERS[api]("So.", reasoning=["h", "m"], calls=[WEATHER_CALL])
    details = [{"text": "h"}, {"text": "m"}, {"signature": "SIGNED"}]
    reasoning_chunks = [
        make_chunk({"reasoning_details": [{"type": "reasoning.text", **d}]}) for d in details
    ]
    return [*reasoning_chunks, *make_chat_stream("So.", calls=[WEATHER_CALL])]


@pytest.mark.parametrize("api", APIS)
def test_signed_reasoning_is_sent_back_only_in_original_format(shannon, server, api):
    shannon.write_tools_file("printf sun")
    server.set_responses(make_signed_stream(api), STREAM_BUILDERS[api]("Sunny."))
    result = shannon(
        "ask", "--api", api, "-c", "talk", "--tools", "tools.json", "--run-tools", "hi"
    )
    assert result.stdout == "Sunny.\n"
    if api == "chat":
        detail = {"type": "reasoning.text", "text": "hm", "signature": "SIGNED"}
        assert server.body["messages"][1]["reasoning_details"] == [detail]
    elif api == "messages":
        assert [message["content"] for message in server.body["messages"][1:]] == [
            [
                {"type": "thinking", "thinking": "hm", "signature": "SIGNED"},
                {"type": "text", "text": "So."},
                {
                    "type": "tool_use",
                    "id": "call_1",
                    "name": WEATHER_CALL[1],
                    "input": {"city": "Paris"},
                },
            ],
            [{"type": "tool_result", "tool_use_id": "call_1", "content": "sun"}],
        ]
    else:
        item_types = [item["type"] for item in server.body["input"][1:]]
        assert item_types == ["reasoning", "message", "function_call", "function_call_output"]
    for next_api in APIS:
        body = shannon("ask", "--dry-run", "--api", next_api, "-c", "talk", "more").stdout
        assert ("SIGNED" in body) == (next_api == api)
        assert "So." in body
        assert "Paris" in body


def test_completed_response_at_token_limit_is_truncated(shannon, server):
    server.set_responses(make_responses_stream("five tokens"))
    args = ("ask", "--api", "responses", "--max-tokens")
    assert shannon(*args, 5, "hi").exit_code == ExitStatus.TRUNCATED
    assert shannon(*args, 6, "hi").exit_code == ExitStatus.COMPLETE


@pytest.mark.parametrize(("api", "server_api"), [("chat", "messages"), ("responses", "chat")])
def test_format_mismatch_is_reported_and_not_retried(shannon, server, api, server_api):
    server.set_responses(STREAM_BUILDERS[server_api]("a"))
    result = shannon("ask", "--api", api, "hi")
    assert result.exit_code == ExitStatus.INCOMPLETE
    assert f"received a {server_api} stream" in result.stderr
    assert len(server.requests) == 1
