"""Published MCP servers and the SDK's server. A test skips if its server is not installed."""

import base64
import json
import os
import subprocess
import sys

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.mcp_plain_server import PIXEL_PNG_BASE64
from tests.support.processes import wait_until_no_process_in
from tests.support.server import find_closed_port
from tests.support.streams import make_chat_stream
from tests.support.tool_runs import write_mcp_file
from tests.support.tools import (
    MCP_BEARER_TOKEN,
    SUPPORT_DIRECTORY,
    get_declared_tool_names,
    get_tool_results,
    make_installed_server_config,
    make_tool_call_stream,
)

pytest.importorskip("mcp_types")

ASK_ALLOW_TOOL = ("ask", "--mcp", "mcp.json", "--allow-tool")


@pytest.fixture(scope="module")
def url():
    command = [sys.executable, SUPPORT_DIRECTORY / "mcp_sdk_server.py"]
    environment = os.environ | {"TOKEN": MCP_BEARER_TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


def test_pypi_time_server_returns_results_and_errors(shannon, server):
    write_mcp_file(shannon, time=make_installed_server_config("mcp-server-time"))
    conversion = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    invalid_timezone = {"timezone": "Mars/Olympus"}
    calls = [("time__convert_time", conversion), ("time__get_current_time", invalid_timezone)]
    server.set_responses(make_tool_call_stream(*calls), make_chat_stream("ok"))
    assert shannon(*ASK_ALLOW_TOOL, "time__*", "hi").stdout == "ok\n"
    converted, failed = get_tool_results(server)
    assert json.loads(converted)["target"]["datetime"].endswith("T21:00:00+09:00")
    assert failed.startswith("Error: ")
    wait_until_no_process_in(shannon.cwd)


def test_npm_filesystem_server_runs_only_allowed_tools(shannon, server):
    write_mcp_file(shannon, fs=make_installed_server_config("mcp-server-filesystem", "."))
    shannon.write_file("note.txt", "Grüße")
    shannon.write_file("dot.png", base64.b64decode(PIXEL_PNG_BASE64))
    calls = [
        ("fs__read_text_file", {"path": "note.txt"}),
        ("fs__write_file", {"path": "note.txt", "content": "lost"}),
        ("fs__read_media_file", {"path": "dot.png"}),
    ]
    server.set_responses(make_tool_call_stream(*calls), make_chat_stream("ok"))
    assert shannon(*ASK_ALLOW_TOOL, "fs__read_*", "hi").stdout == "ok\n"
    assert all(name.startswith("fs__read_") for name in get_declared_tool_names(server))
    assert get_tool_results(server)[0] == "Grüße"
    assert shannon.read_file("note.txt") == "Grüße"
    assert server.requests[1].body_bytes.count(PIXEL_PNG_BASE64.encode()) == 1
    wait_until_no_process_in(shannon.cwd)


@pytest.mark.parametrize(("query", "revision"), [("", "2026-07-28"), ("?old", "2025-11-25")])
def test_http_server_call_succeeds_in_each_protocol_revision(shannon, server, url, query, revision):
    headers = {"Authorization": "Bearer ${SUMS}"}
    write_mcp_file(shannon, sums={"type": "http", "url": url + query, "headers": headers})
    calls = [("sums__add", {"a": 2, "b": 3}), ("sums__revision", {}), ("sums__token", {})]
    server.set_responses(make_tool_call_stream(*calls), make_chat_stream("ok"))
    assert shannon(*ASK_ALLOW_TOOL, "*", "hi", env={"SUMS": MCP_BEARER_TOKEN}).stdout == "ok\n"
    assert get_tool_results(server) == ["5", revision, "[key]"]


def test_http_401_is_reported_in_startup_error(shannon, server, url):
    write_mcp_file(shannon, sums={"url": url})
    result = shannon(*ASK_ALLOW_TOOL, "*", "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert "sums did not start" in result.stderr
    assert "HTTP 401" in result.stderr
    assert server.requests == []


def test_connection_error_omits_url_secret(shannon, server):
    server_config = {"url": f"http://127.0.0.1:{find_closed_port()}/mcp?key={MCP_BEARER_TOKEN}"}
    write_mcp_file(shannon, sums=server_config)
    result = shannon(*ASK_ALLOW_TOOL, "*", "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert "sums did not start" in result.stderr
    assert MCP_BEARER_TOKEN not in result.stderr
