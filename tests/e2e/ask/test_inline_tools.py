"""Inline tools (`--tool`) and placeholder substitution."""

import json

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import make_chat_stream
from tests.support.tools import get_declared_tool_names, get_tool_results, make_tool_call_stream

pytestmark = pytest.mark.posix

SEARCH_TOOL = "search: grep -rn -- {{pattern}} src"


def test_inline_tool_is_declared_and_run(shannon, server):
    shannon.write_file("src/a.py", "first\nretries = -3\n")
    server.set_responses(
        make_tool_call_stream(("search", {"pattern": "-3"})), make_chat_stream("In a.py.")
    )
    assert shannon("ask", "--tool", SEARCH_TOOL, "Where?").stdout == "In a.py.\n"
    assert get_tool_results(server) == ["src/a.py:2:retries = -3\n"]
    assert server.body["tools"][0]["function"]["parameters"]["required"] == ["pattern"]
    assert b"grep" not in server.requests[0].body_bytes


def test_value_is_one_argument_without_shell_expansion(shannon, server):
    values = ["two words", "$(touch ran); `touch ran` > ran", "*", "{{b}}", "", "a\nb'\""]
    server.set_responses(
        make_tool_call_stream(*(("show", {"a": value, "b": "B"}) for value in values)),
        make_chat_stream("ok"),
    )
    shannon("ask", "--tool", "show: printf '[%s]' {{a}} x={{ b }} {{.Names}}", "hi")
    assert get_tool_results(server) == [f"[{value}][x=B][{{{{.Names}}}}]" for value in values]
    assert shannon.list_files() == []


@pytest.mark.parametrize(
    ("value", "expected_error"), [("-oran", 'must not start with "-"'), ("a\0b", "null byte")]
)
def test_invalid_argument_error_is_sent_to_model(shannon, server, value, expected_error):
    server.set_responses(make_tool_call_stream(("sorted", {"file": value})), make_chat_stream("ok"))
    assert shannon("ask", "--tool", "sorted: sort {{file}}", "hi").exit_code == ExitStatus.COMPLETE
    assert expected_error in get_tool_results(server)[0]
    assert shannon.list_files() == []


def test_tools_file_substitutes_only_declared_parameters(shannon, server):
    properties = {"n": {"type": "integer"}, "unit": {"type": "string", "default": "km"}}
    function = {"name": "f", "parameters": {"type": "object", "properties": properties}}
    command = ["echo", "{{n}}", "{{unit}}", "{{other}}"]
    shannon.write_file("tools.json", [{"function": function, "command": command}])
    server.set_responses(
        make_tool_call_stream(("f", {"n": 10**30, "other": "x"}), ("f", {})), make_chat_stream("ok")
    )
    shannon("ask", "--tools", "tools.json", "--run-tools", "hi")
    assert get_tool_results(server) == [
        f"{10**30} km {{{{other}}}}\n",
        "Error: missing argument 'n', which the command requires",
    ]


def test_inline_tools_merge_with_file_and_later_overrides(shannon, server):
    shannon.write_tools_file("echo file")
    server.set_responses(make_tool_call_stream(("a", {})), make_chat_stream("ok"))
    shannon("ask", "--tools", "tools.json", "--tool", "a: echo 1", "--tool", "a: echo 2", "hi")
    assert get_declared_tool_names(server) == ["get_weather", "a"]
    assert get_tool_results(server) == ["2\n"]


@pytest.mark.parametrize(
    ("inline_tool", "expected_error"),
    [
        ("grep -r x", "NAME: COMMAND"),
        ("a: ls | head", "without a shell"),
        ("a: no-such-program {{x}}", "'no-such-program' cannot be found"),
        ("a: ./in", "'./in' is not executable"),
    ],
)
@pytest.mark.parametrize("command", [("ask", "hi"), ("batch", "in", "-o", "out.jsonl")])
def test_invalid_inline_tool_is_usage_error(shannon, server, command, inline_tool, expected_error):
    shannon.write_file("in", "hi")
    result = shannon(command[0], "--tool", inline_tool, *command[1:])
    assert result.exit_code == ExitStatus.USAGE
    assert expected_error in result.stderr
    assert server.requests == []


def test_inline_tool_is_read_from_profile(shannon, server):
    shannon.write_config(f"[profiles.code]\ntool = {json.dumps([SEARCH_TOOL])}")
    server.set_responses(make_chat_stream("ok"))
    assert shannon("ask", "-p", "code", "hi").exit_code == ExitStatus.COMPLETE
    assert get_declared_tool_names(server) == ["search"]
