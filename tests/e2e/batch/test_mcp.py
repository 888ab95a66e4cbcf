"""MCP servers in a batch."""

import signal

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.processes import signal_until_exit, wait_until_no_process_in
from tests.support.streams import make_chat_stream
from tests.support.tool_runs import (
    ALLOW_ALL_OPTIONS,
    MCP_OPTIONS,
    echo_prompt_through_tool,
    wait_until_mcp_call,
    write_mcp_file,
)
from tests.support.tools import make_plain_server_config, make_tool_call_stream

pytest.importorskip("mcp_types")

BATCH_WITH_MCP = ("batch", "in", "-o", "out.jsonl", *MCP_OPTIONS, *ALLOW_ALL_OPTIONS)


def test_servers_start_concurrently_and_once_per_batch(shannon, server):
    server_config = make_plain_server_config("wait_for_peer")  # neither responds until both run
    write_mcp_file(shannon, a=server_config, b=server_config)
    prompts = [f"row {index}" for index in range(40)]
    shannon.write_file("in", "\n".join(prompts))
    server.set_responses(echo_prompt_through_tool)
    assert shannon(*BATCH_WITH_MCP, "-j", 16).exit_code == ExitStatus.COMPLETE
    assert [row["answer"] for row in shannon.read_rows()] == prompts
    assert len(shannon.read_file("pids").split()) == 2
    assert shannon(*BATCH_WITH_MCP).exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == 80


@pytest.mark.posix
def test_interrupted_call_is_not_stored(shannon, server):
    write_mcp_file(shannon, a=make_plain_server_config())
    shannon.write_file("in", "hi")
    server.set_responses(make_tool_call_stream(("a__hang", {})), make_chat_stream("ok"))
    process = shannon.start_process(*BATCH_WITH_MCP)
    wait_until_mcp_call(shannon)
    signal_until_exit(process, signal.SIGTERM)
    assert shannon.wait_for_result(process).exit_code == -signal.SIGTERM
    wait_until_no_process_in(shannon.cwd)
    assert len(server.requests) == 1
    assert "Error" not in shannon.read_file("out.jsonl")


def test_server_exit_aborts_batch(shannon, server):
    write_mcp_file(shannon, a=make_plain_server_config())
    server.set_responses(make_tool_call_stream(("a__crash", {})), make_chat_stream("A guess."))
    result = shannon("batch", *MCP_OPTIONS, *ALLOW_ALL_OPTIONS, "-j", 1, input="a\nb")
    assert [row["status"] for row in result.json_lines] == ["incomplete", "skipped"]
    assert result.exit_code == ExitStatus.LOCAL
