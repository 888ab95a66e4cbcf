"""MCP configuration files, tool names and results, without a server."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.core.errors import UsageError
from shannon_cli.tools.mcp import config, content, names


@pytest.mark.parametrize(
    ("servers", "expected_error"),
    [
        ([], 'mcp.json: expected {"mcpServers"'),
        ({}, "no enabled MCP server"),
        ({"a": "npx"}, "server a: expected a JSON object"),
        ({"a": {}}, '"command" or "url"'),
        ({"a": {"command": ["x"]}}, '"command" contains'),
        ({"a": {"command": "x", "args": "y"}}, '"args" must'),
        ({"a": {"command": "x", "env": ["y"]}}, '"env" must'),
        ({"a": {"url": "localhost:80"}}, "http or https"),
        ({"a": {"url": "http://[", "type": "http"}}, "http or https"),
        ({"a": {"url": "http://localhost", "type": "sse"}}, "not supported"),
        (
            {"a": {"url": "http://localhost", "headers": {"X": "a\nb"}}},
            "invalid character in the header",
        ),
    ],
)
def test_invalid_mcp_file_raises_usage_error(servers, expected_error):
    with pytest.raises(UsageError, match=expected_error):
        config.parse_server_configs({"mcp.json": {"mcpServers": servers}})


def test_later_mcp_file_overrides_earlier(monkeypatch):
    monkeypatch.setenv("PREFIX", "${NOT_AGAIN}")
    first = {"mcpServers": {"a": {"command": "${UNSET}"}, "b": {"command": "b"}}}
    second = {"mcpServers": {"a": {"command": "${env:PREFIX}/a"}, "b": {"disabled": True}}}
    entries = config.parse_server_configs({"first": first, "second": second})
    assert entries == {"a": config.StdioServerConfig(["${NOT_AGAIN}/a"], {}, "")}


NAME_PARTS = st.text("a_.1-é", max_size=3) | st.text(min_size=30, max_size=70)


@given(st.lists(st.tuples(NAME_PARTS, NAME_PARTS), unique=True))
def test_tool_names_are_valid_and_unique(pairs):
    tool_names = names.build_tool_names(pairs, {"a__a"})
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in tool_names)
    assert len({*tool_names, "a__a"}) == len(pairs) + 1


def make_text_block(text):
    return {"type": "text", "text": text}


@pytest.mark.parametrize(
    ("blocks", "structured", "expected"),
    [
        ([make_text_block("a"), make_text_block("b")], None, "a\nb"),
        ([], {"rows": []}, '{"rows":[]}'),
        ([make_text_block("Found 1")], {"city": "Köln"}, 'Found 1\n{"city":"Köln"}'),
        ([make_text_block('{"c": 21.5}')], {"c": 21.5}, '{"c": 21.5}'),
        ([make_text_block("1"), make_text_block("x")], {"result": [1, "x"]}, "1\nx"),
        ([{"type": "resource", "resource": {"uri": "file:///a", "text": "A"}}], None, "A"),
        ([{"type": "resource_link", "name": "a", "uri": "x:a"}], None, "[a link to a: x:a]"),
        (
            [{"type": "audio", "mimeType": "audio/wav", "data": "AA=="}],
            None,
            "[left out: audio of the type audio/wav]",
        ),
    ],
)
def test_result_is_converted_without_duplicate_content(blocks, structured, expected):
    result = {"content": blocks, "structuredContent": structured, "isError": False}
    assert content.to_tool_output(result).text == expected
