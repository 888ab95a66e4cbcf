"""`--continue`, which resumes the latest log entry of the current terminal."""

import subprocess

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import make_error_response
from tests.support.streams import echo_prompt, make_chat_stream
from tests.support.terminal import Terminal


def run_in_terminal(shannon, script):
    terminal = Terminal(shannon, "-c", script, program=["bash"], columns=200)
    terminal.wait_for_exit()
    return terminal.text


def get_sent_contents(server):
    return [message["content"] for message in server.body["messages"]]


def test_continue_reuses_endpoint_and_ignores_runs_without_terminal(shannon, server, other_server):
    server.set_responses(echo_prompt)
    other_server.set_responses(echo_prompt)
    cron_job = "setsid -w shannon ask --log all cron </dev/null >/dev/null 2>&1"
    first_command = f"shannon ask --base-url {other_server.url} -m local -s be a"
    follow_ups = "shannon ask --continue b; shannon ask --continue c"
    run_in_terminal(shannon, f"{first_command}; {cron_job}; {follow_ups}")
    assert get_sent_contents(other_server) == ["be", "a", "re: a", "b", "re: b", "c"]
    assert other_server.body["model"] == "local"
    assert server.prompts == ["cron"]


@pytest.mark.parametrize(
    "intervening_command",
    ["shannon ask b | cat", "shannon ask --log none b", "shannon ask --log counts b"],
)
def test_continue_fails_when_latest_response_was_not_stored(shannon, server, intervening_command):
    server.set_responses(echo_prompt)
    script = f"shannon ask a; {intervening_command}; shannon ask --continue c; echo status $?"
    assert run_in_terminal(shannon, script).endswith(f"status {ExitStatus.USAGE:d}")
    assert server.prompts == ["a", "b"]


def test_continue_fails_without_entry_for_current_terminal(shannon, server):
    server.set_responses(echo_prompt)
    run_in_terminal(shannon, "shannon ask a")
    output = run_in_terminal(shannon, "shannon ask --continue b; echo status $?")
    assert output.endswith(f"status {ExitStatus.USAGE:d}")
    assert shannon("ask", "--continue", "b", stdin=subprocess.DEVNULL).exit_code == ExitStatus.USAGE


def test_continue_includes_truncated_response_and_skips_rejected_request(shannon, server):
    server.set_responses(
        make_chat_stream("partial", finish_reason="length"), make_error_response(400), echo_prompt
    )
    run_in_terminal(shannon, "shannon ask a; shannon ask --continue b; shannon ask --continue c")
    assert get_sent_contents(server) == ["a", "partial", "c"]


def test_continue_appends_to_named_conversation(shannon, server):
    server.set_responses(echo_prompt)
    run_in_terminal(shannon, "shannon ask -c talk a; shannon ask --continue b")
    assert len(shannon("conversations", "show", "talk", "--json").json) == 4
