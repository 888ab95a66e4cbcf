"""The approval prompt with concurrent rows."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import wait_until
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
from tests.support.tools import make_plain_server_config, make_tool_call_stream

pytest.importorskip("mcp_types")


@pytest.fixture(autouse=True)
def mcp_file(shannon):
    write_mcp_file(shannon, a=make_plain_server_config())


def test_concurrent_rows_prompt_for_approval_one_at_a_time(shannon, server):
    shannon.write_file("in", "\n".join(f"row {number}" for number in range(8)))
    server.set_responses(echo_prompt_through_tool)
    terminal = Terminal(shannon, "batch", "in", "-o", "out.jsonl", *MCP_OPTIONS, columns=100)
    terminal.wait_for_text(APPROVAL_PROMPT)
    for _ in range(25):  # long enough for a progress bar to be redrawn
        terminal.read_output()
    assert terminal.text.endswith(APPROVAL_PROMPT)
    send_approval_inputs(terminal, "n\n", "a\n")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert terminal.text.count(APPROVAL_PROMPT) == 2
    assert [row["answer"] for row in shannon.read_rows()].count(DECLINED_RESULT) == 1


def test_other_rows_do_not_overwrite_approval_prompt(shannon, server):
    def build_response(request):
        if request.body["messages"][-1]["role"] == "tool":
            return make_chat_stream("Done.")
        if request.prompt == "guarded":
            return make_echo_call_stream("1")
        return [
            lambda: wait_until(lambda: APPROVAL_PROMPT.encode() in terminal.output_bytes),
            *make_tool_call_stream(("own", {})),
        ]

    shannon.write_file("in", "guarded\nfree")
    server.set_responses(build_response)
    arguments = ("batch", "in", "-o", "out.jsonl", *MCP_OPTIONS, "--tool", "own: true")
    terminal = Terminal(shannon, *arguments, columns=100).wait_for_text(APPROVAL_PROMPT)
    wait_until(lambda: "Done." in shannon.read_file("out.jsonl"))
    terminal.read_output()
    assert terminal.text.endswith(APPROVAL_PROMPT)
    send_approval_inputs(terminal, "y\n")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert "tool own {}: ok" in terminal.text
