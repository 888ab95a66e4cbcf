"""`--allow-tool` and the interactive approval prompt."""

import signal
import subprocess
import time

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.processes import wait_until_no_process_in
from tests.support.streams import make_chat_stream
from tests.support.terminal import Terminal
from tests.support.tool_runs import (
    APPROVAL_PROMPT,
    DECLINED_RESULT,
    MCP_OPTIONS,
    echo_prompt_through_tool,
    make_echo_call_stream,
    send_approval_inputs,
    write_mcp_file,
)
from tests.support.tools import (
    get_declared_tool_names,
    get_tool_results,
    make_plain_server_config,
    make_tool_call_stream,
)

pytest.importorskip("mcp_types")


@pytest.fixture(autouse=True)
def mcp_file(shannon):
    write_mcp_file(shannon, a=make_plain_server_config())


def test_without_terminal_only_allowed_tools_are_declared_and_run(shannon, server):
    server.set_responses(
        make_tool_call_stream(("a__crash", {}), ("a__echo", {"text": "hi"})), make_chat_stream("ok")
    )
    result = shannon("ask", *MCP_OPTIONS, "--allow-tool", "a__e*", "--allow-tool", "a__big", "hi")
    assert result.exit_code == ExitStatus.COMPLETE
    assert get_declared_tool_names(server) == ["a__big", "a__echo", "a__env"]
    assert get_tool_results(server)[1] == "hi"
    assert '"crash"' not in shannon.read_file("received.jsonl")


@pytest.mark.parametrize("allow_options", [(), ("--allow-tool", "echo")])
def test_without_terminal_or_allowed_tool_error_lists_tools(shannon, server, allow_options):
    result = shannon("ask", *MCP_OPTIONS, *allow_options, "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert "\n  a__echo\n" in result.stderr
    assert "--allow-tool" in result.stderr
    assert server.requests == []


def test_approval_input_selects_yes_no_or_always(shannon, server):
    server.set_responses(
        make_echo_call_stream(*"123456"),
        make_tool_call_stream(("a__env", {})),
        make_chat_stream("Done."),
    )
    terminal = Terminal(shannon, "ask", *MCP_OPTIONS, "hi", columns=100)
    send_approval_inputs(terminal, "y\n", "what?\n", "n\n", "\n", "\x04", "a\n", "n\n")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert get_tool_results(server) == [
        "1",
        DECLINED_RESULT,
        DECLINED_RESULT,
        DECLINED_RESULT,
        "5",
        "6",
        DECLINED_RESULT,
    ]
    assert terminal.text.count(APPROVAL_PROMPT) == 7


def test_approval_uses_terminal_when_stdin_and_stdout_are_pipes(shannon, server):
    server.set_responses(make_echo_call_stream("1"), make_chat_stream("Done."))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    terminal = Terminal(shannon, "ask", *MCP_OPTIONS, "hi", columns=100, **pipes)
    terminal.process.stdin.write(b"y\ny\n")
    terminal.process.stdin.close()
    send_approval_inputs(terminal, "n\n")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert terminal.process.stdout.read() == b"Done.\n"
    assert get_tool_results(server) == [DECLINED_RESULT]


def test_approval_prompt_shows_arguments_untruncated_and_escaped(shannon, server):
    server.set_responses(
        make_echo_call_stream("x" * 3000 + "\x1b[2K\r\u2067\u200bEND"), make_chat_stream("Done.")
    )
    terminal = Terminal(shannon, "ask", "-q", *MCP_OPTIONS, "hi", columns=100)
    send_approval_inputs(terminal, "n\n")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert "x" * 3000 + r"\u001b[2K\r\u2067\u200bEND" in terminal.text.replace("\n", "")


def test_type_ahead_does_not_approve_call(shannon, server):
    server.set_responses(
        [lambda: terminal.send_type_ahead("y\n"), *make_echo_call_stream("1")],
        make_chat_stream("Done."),
    )
    terminal = Terminal(shannon, "ask", *MCP_OPTIONS, "hi", columns=100)
    send_approval_inputs(terminal, "n\n")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert get_tool_results(server) == [DECLINED_RESULT]


def test_allowed_and_command_tools_need_no_approval(shannon, server):
    server.set_responses(
        make_tool_call_stream(("own", {}), ("a__echo", {"text": "1"})), make_chat_stream("Done.")
    )
    allow_options = ("--allow-tool", "a__echo")
    terminal = Terminal(
        shannon, "ask", *MCP_OPTIONS, *allow_options, "--tool", "own: echo mine", "hi"
    )
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert get_tool_results(server) == ["mine\n", "1"]
    assert "a__env" in get_declared_tool_names(server)


def test_approval_wait_does_not_count_toward_timeout(shannon, server):
    server.set_responses(make_echo_call_stream("1"), make_chat_stream("Done."))
    terminal = Terminal(shannon, "ask", *MCP_OPTIONS, "--timeout", 6, "hi", columns=100)
    terminal.wait_for_text(APPROVAL_PROMPT)
    time.sleep(6.1)
    terminal.send_keys("y\n")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert get_tool_results(server) == ["1"]


@pytest.mark.parametrize(
    "command", [("ask", *MCP_OPTIONS, "hi"), ("batch", "in", "-o", "out.jsonl", *MCP_OPTIONS)]
)
def test_ctrl_c_at_approval_prompt_exits_without_calling_tool(shannon, server, command):
    shannon.write_file("in", "one\ntwo")
    server.set_responses(echo_prompt_through_tool)
    terminal = Terminal(shannon, *command, columns=100)
    send_approval_inputs(terminal, "\x03")
    assert terminal.wait_for_exit() == -signal.SIGINT
    assert "tools/call" not in shannon.read_file("received.jsonl")
    assert DECLINED_RESULT not in server.prompts
    wait_until_no_process_in(shannon.cwd)
