"""Output of `batch` on a terminal."""

import re

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.server import make_error_response
from tests.support.streams import echo_prompt, make_chat_stream
from tests.support.terminal import Terminal


def test_progress_bar_is_replaced_by_summary(shannon, server):
    server.set_responses(make_error_response(400), lambda request: [0.2, *echo_prompt(request)])
    shannon.write_file("in", "a\nb\nc\nd")
    terminal = Terminal(shannon, "batch", "in", "-j", 1, "-o", "out", columns=140)
    assert terminal.wait_for_exit() == ExitStatus.PARTIAL
    bar_pattern = rb"3/4 \[[\d:]+<[\d:]+, +[\d.]+\S+, 1 failed, 30 tokens"
    assert re.search(bar_pattern, terminal.output_bytes)
    assert re.fullmatch(r"shannon: 4 rows: 3 complete, 1 rejected; .*", terminal.text)


def test_csv_on_terminal_is_redacted_and_escaped(shannon, server):
    server.set_responses(make_chat_stream(f"a\x1b]0;title\x07 {API_KEY}"))
    shannon.write_file("in", "a")
    terminal = Terminal(shannon, "batch", "in", "-o", "out", "--csv", "-", columns=140)
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert "a␛]0;title␇ [key],complete" in terminal.text


def test_csv_on_pipe_is_unmodified(shannon, server):
    server.set_responses(make_chat_stream("a\x1b[1m"))
    shannon.write_file("in", "a")
    assert shannon("batch", "in", "-o", "out", "--csv", "-").stdout.endswith(
        "a\x1b[1m,complete\r\n"
    )
