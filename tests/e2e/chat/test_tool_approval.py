"""The approval prompt in `chat`."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import make_chat_stream
from tests.support.terminal import Terminal
from tests.support.tool_runs import (
    APPROVAL_PROMPT,
    DECLINED_RESULT,
    MCP_OPTIONS,
    make_echo_call_stream,
    send_approval_inputs,
    write_mcp_file,
)
from tests.support.tools import get_tool_results, make_plain_server_config, make_tool_call_stream

pytest.importorskip("mcp_types")


@pytest.fixture(autouse=True)
def mcp_file(shannon):
    write_mcp_file(shannon, a=make_plain_server_config())


def test_command_tools_need_approval_unless_allowed(shannon, server):
    server.set_responses(
        make_tool_call_stream(("free", {}), ("guarded", {})), make_chat_stream("Done.")
    )
    tools = ("--tool", "free: echo free", "--tool", "guarded: touch ran")
    terminal = Terminal(shannon, "chat", *tools, "--allow-tool", "free", columns=100)
    terminal.wait_for_text(">").send_keys("hi\r")
    send_approval_inputs(terminal, "n\n")
    terminal.wait_for_text("Done.\n\n>").send_keys("\x04")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert get_tool_results(server) == ["free\n", DECLINED_RESULT]
    assert "ran" not in shannon.list_files()


def test_ctrl_c_at_approval_prompt_leaves_chat_and_servers_running(shannon, server):
    server.set_responses(
        make_echo_call_stream("1"), make_echo_call_stream("2"), make_chat_stream("Done.")
    )
    terminal = Terminal(shannon, "chat", *MCP_OPTIONS, columns=100)
    terminal.wait_for_text(">").send_keys("hi\r")
    send_approval_inputs(terminal, "\x03")
    terminal.wait_for_text(">", 2).send_keys("again\r")
    terminal.wait_for_text(APPROVAL_PROMPT, 2).send_keys("y\n")
    terminal.wait_for_text("Done.\n\n>").send_keys("\x04")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert get_tool_results(server)[-1] == "2"
