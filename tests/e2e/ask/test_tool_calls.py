"""Tool calls that are printed for a script, which responds with `--tool-results`."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import WEATHER_CALL, WEATHER_CALL_JSON, make_chat_stream
from tests.support.tools import make_tool_call_stream


def test_tool_results_must_match_pending_calls(shannon, server):
    tool = shannon.write_tools_file(None)
    server.set_responses(
        make_chat_stream(calls=[WEATHER_CALL, ("call_2", "get_weather", "{}")]),
        make_chat_stream("Sunny."),
    )
    shannon("ask", "-c", "talk", "--tools", "tools.json", "hi")
    first, second = '{"id":"call_1","content":"sun"}\n', '{"id":"call_2","content":{"c":2}}\n'
    command = ("ask", "-c", "talk", "--tool-results", "-")
    for invalid_input, expected_error in (
        (first, "missing tool results for call_2"),
        (first + second.replace("_2", "_9"), "call_9"),
        (first + first + second, "duplicate result for call_1"),
        ("[]", "line 1"),
    ):
        result = shannon(*command, input=invalid_input)
        assert result.exit_code == ExitStatus.USAGE
        assert expected_error in result.stderr
        assert len(server.requests) == 1
    assert "--tool-results" in shannon("ask", "-c", "talk", "another prompt").stderr
    assert shannon(*command, input=second + first).stdout == "Sunny.\n"
    assert server.body["tools"] == [tool]
    assert server.body["messages"][2:] == [
        {"role": "tool", "tool_call_id": "call_1", "content": "sun"},
        {"role": "tool", "tool_call_id": "call_2", "content": '{"c":2}'},
    ]
    assert shannon(*command, input=first).exit_code == ExitStatus.USAGE


def test_calls_are_printed_without_run_tools(shannon, server):
    shannon.write_tools_file("touch ran")
    server.set_responses(make_chat_stream(calls=[WEATHER_CALL]))
    assert shannon("ask", "--tools", "tools.json", "hi").json_lines == [WEATHER_CALL_JSON]
    assert "ran" not in shannon.list_files()


@pytest.mark.parametrize(
    ("response", "options"),
    [
        (make_tool_call_stream(("other", {})), ()),
        (make_chat_stream("Prose."), ("--tool-choice", "required")),
    ],
)
def test_undeclared_or_missing_required_call_is_invalid(shannon, server, response, options):
    shannon.write_tools_file(None)
    server.set_responses(response)
    result = shannon("ask", "--tools", "tools.json", *options, "-o", "answer", "hi")
    assert result.exit_code == ExitStatus.INVALID
    assert "answer" not in shannon.list_files()
