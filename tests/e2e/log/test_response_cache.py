"""`--cache`."""

import re
import sys

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.streams import echo_prompt, make_chat_stream


def test_cache_hit_needs_no_api_key_network_or_requests_import(shannon, server):
    server.set_responses(make_chat_stream("ok", reasoning=["hm"]))
    assert shannon("ask", "--cache", "--json", "hi").json["cached"] is False
    connection_count = server.connection_count
    program = (sys.executable, "-X", "importtime", "-m", "shannon_cli")
    result = shannon("ask", "--cache", "--json", "--key-env", "UNSET", "hi", program=program)
    assert result.json["answer"] == "ok"
    assert result.json["reasoning"] == "hm"
    assert result.json["cached"] is True
    assert result.json["cost"] == 0
    assert result.json["attempts"] == 0
    assert server.connection_count == connection_count
    assert not re.search(r"\| +requests$", result.stderr, re.M)
    assert shannon("usage", "--json").json["requests"] == 1


@pytest.mark.parametrize(
    "flags",
    [["-m", "other"], ["-s", "be"], ["--max-tokens", 99], ["--temperature", 1], ["--no-cache"]],
)
def test_changed_request_or_no_cache_flag_misses_cache(shannon, server, flags):
    server.set_responses(echo_prompt)
    shannon("ask", "--cache", "hi")
    shannon("ask", "--cache", *flags, "hi")
    assert len(server.requests) == 2


def test_different_server_misses_cache(shannon, server, other_server):
    server.set_responses(make_chat_stream("one"))
    other_server.set_responses(make_chat_stream("other"))
    shannon("ask", "--cache", "hi")
    assert shannon("ask", "--cache", "--base-url", other_server.url, "hi").stdout == "other\n"


@pytest.mark.parametrize(
    ("response", "flags"),
    [
        (make_chat_stream("par", finish_reason="length"), ["--allow-truncated"]),
        (make_chat_stream("ok"), ["--web-search"]),
        (make_chat_stream("ok"), ["--tools", "tools.json"]),
        (make_chat_stream(API_KEY), ["-o", "out"]),
    ],
)
def test_truncated_redacted_or_tool_using_response_is_not_cached(shannon, server, response, flags):
    shannon.write_tools_file(None)
    server.set_responses(response)
    for _ in range(2):
        assert shannon("ask", "--cache", *flags, "hi").exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == 2


def test_cached_response_is_revalidated(shannon, server):
    server.set_responses(lambda request: make_chat_stream(request.prompt))
    for prompt in ("prose", "See\n```\ncode\n```"):
        shannon("ask", "--cache", prompt)
    assert shannon("ask", "--cache", "-x", "prose").exit_code == ExitStatus.INVALID
    assert shannon("ask", "--cache", "-x", "See\n```\ncode\n```").stdout == "code\n"
    assert len(server.requests) == 2


@pytest.mark.parametrize("mode", ["counts", "none"])
def test_cache_without_logged_text_is_usage_error(shannon, server, mode):
    assert shannon("ask", "--cache", "--log", mode, "hi").exit_code == ExitStatus.USAGE
    assert server.requests == []


@pytest.mark.parametrize(("flags", "request_count"), [(["--cache"], 2), ([], 40)])
def test_duplicate_rows_share_request_only_with_cache(shannon, server, flags, request_count):
    server.set_responses(lambda request: [0.05, *echo_prompt(request)])
    result = shannon("batch", *flags, input="a\nb\n" * 20)
    assert [row["answer"] for row in result.json_lines] == ["re: a", "re: b"] * 20
    assert len(server.requests) == request_count


def test_record_option_bypasses_cache(shannon, server):
    server.set_responses(make_chat_stream("streamed text"))
    shannon("ask", "--cache", "hi")
    shannon("ask", "--cache", "--record", "r.sse", "hi")
    assert "streamed text" in shannon.read_file("r.sse")
