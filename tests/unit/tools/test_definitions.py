"""Parsing of tool definitions, and placeholder substitution."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.core.errors import UsageError
from shannon_cli.tools import placeholders
from shannon_cli.tools.definitions import parse_inline_tool, parse_tools_file
from shannon_cli.tools.executable import ToolError


def build_argv(command_line, **arguments):
    tool = parse_inline_tool(f"t: {command_line}")
    return placeholders.fill_placeholders(tool.command, tool.parameters, arguments)


@pytest.mark.parametrize(
    ("command_line", "expected_error"),
    [
        ("two words: ls", "NAME: COMMAND"),
        ("a" * 65 + ": ls", "NAME: COMMAND"),
        ("a:", "empty"),
        ("a: echo 'open", "no closing quotation"),
        ("a: ls 2>/dev/null", "so > would"),
        ("a: cd x && ls", "so && would"),
        ("a: cd x; ls", "so ; would"),
        ("a: bin/{{program}}", "select the program"),
        ("a: ls --{{option}}", "select an option"),
    ],
)
def test_invalid_inline_tool_raises_usage_error(command_line, expected_error):
    with pytest.raises(UsageError, match=expected_error):
        parse_inline_tool(command_line)


def test_quoted_operators_are_literal_arguments():
    argv = build_argv("""tr '|' "a > b" ';' x?a=1&b=2 #""")
    assert argv == ["tr", "|", "a > b", ";", "x?a=1&b=2", "#"]


@pytest.mark.parametrize(
    ("command_line", "arguments"),
    [
        ("ls {{a}} --", {"a": "-l"}),
        ("ls {{a}}{{b}}", {"a": "", "b": "-l"}),
        ("ls {{a}}-{{b}}", {"a": "", "b": "l"}),
        ("ls {{a}} {{b}}", {"a": "--", "b": "x"}),
    ],
)
def test_option_like_value_raises_tool_error(command_line, arguments):
    with pytest.raises(ToolError, match="must not start"):
        build_argv(command_line, **arguments)


@given(st.text())
def test_any_value_replaces_only_its_placeholder(value):
    argv = build_argv("grep --regexp={{a}} ./{{a}} -- {{a}}", a=value)
    assert argv == ["grep", f"--regexp={value}", f"./{value}", "--", value]


def test_command_is_extracted_without_mutating_input():
    entries = [{"function": {"name": "f", "command": ["ls"]}}, {"type": "web_search"}]
    function_tool, server_tool = parse_tools_file(entries, "tools.json")
    assert function_tool == ("f", {"type": "function", "function": {"name": "f"}}, ["ls"])
    assert server_tool == ("", {"type": "web_search"}, ())
    assert entries[0]["function"]["command"] == ["ls"]
