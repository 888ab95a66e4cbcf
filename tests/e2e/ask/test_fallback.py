"""Which errors cause a request to use the --fallback target."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.routing import (
    FALLBACK_FLAGS,
    OTHER_API_KEY,
    get_sent_api_key,
    set_up_other_provider,
)
from tests.support.server import ScriptedResponse, find_closed_port, make_error_response
from tests.support.streams import WEATHER_CALL, make_chat_stream, make_text_chunk


@pytest.fixture
def write_config(shannon, server, other_server):
    return set_up_other_provider(shannon, server, other_server)


@pytest.mark.parametrize(
    "response",
    [
        make_error_response(503),
        make_error_response(402),
        make_error_response(429, headers={"Retry-After": "9999"}),
        make_error_response(400, code="context_length_exceeded"),
        make_chat_stream("cut")[:1],
        ScriptedResponse([], None),
    ],
)
def test_unavailable_primary_uses_fallback(shannon, server, other_server, write_config, response):
    server.set_responses(response)
    result = shannon("ask", *FALLBACK_FLAGS, "--json", "Review", input="diff")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.json["answer"] == "re: Review\n\ndiff"
    assert result.json["server"] == other_server.url
    assert other_server.body["model"] == "spare"
    assert get_sent_api_key(server) == API_KEY
    assert get_sent_api_key(other_server) == OTHER_API_KEY
    assert "spare@other" in result.stderr


@pytest.mark.parametrize(
    ("response", "expected_status"),
    [
        (make_error_response(400), ExitStatus.REJECTED),
        (make_error_response(401), ExitStatus.UNAUTHORIZED),
        (make_chat_stream("no", finish_reason="content_filter"), ExitStatus.TRUNCATED),
        ([make_text_chunk("par")], ExitStatus.INCOMPLETE),
    ],
)
def test_non_transient_error_or_streamed_output_skips_fallback(
    shannon, server, other_server, write_config, response, expected_status
):
    server.set_responses(response)
    assert shannon("ask", *FALLBACK_FLAGS, "hi").exit_code == expected_status
    assert other_server.connection_count == 0


def test_fallback_does_not_repeat_tool_calls(shannon, server, other_server, write_config):
    shannon.write_tools_file("echo >> runs; printf sun")
    server.set_responses(make_chat_stream(calls=[WEATHER_CALL]), make_error_response(503))
    result = shannon("ask", *FALLBACK_FLAGS, "--tools", "tools.json", "--run-tools", "hi")
    assert result.stdout == "re: sun\n"
    assert shannon.read_file("runs") == "\n"


@pytest.mark.parametrize(
    "target_flags",
    [["-p", "local"], ["-m", "m@local"], ["-c", "talk"], ["-p", "local", "-p", "safe"]],
)
def test_explicit_server_disables_default_fallback(
    shannon, server, other_server, write_config, target_flags
):
    unreachable_url = f"http://127.0.0.1:{find_closed_port()}/v1"
    write_config(
        'fallback = ["spare@other"]\nretries = 0',
        f'[providers.local]\nbase_url = "{unreachable_url}"\n'
        f'[profiles.local]\nbase_url = "{unreachable_url}"\n'
        '[profiles.safe]\nfallback = "spare@other"',
    )
    step = {"version": 1, "model": "m", "base_url": unreachable_url, "messages": []}
    shannon.write_file(shannon.get_conversation_path("talk"), step)
    assert shannon("ask", *target_flags, "hi").exit_code == ExitStatus.UNAVAILABLE
    assert other_server.requests == []
    server.set_responses(make_error_response(503))
    assert shannon("ask", "hi").exit_code == ExitStatus.COMPLETE
