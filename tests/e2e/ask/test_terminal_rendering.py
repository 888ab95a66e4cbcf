"""Rendering of `ask` on a terminal."""

import re
import signal
import subprocess
import threading

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import make_error_response
from tests.support.streams import (
    PING_EVENT,
    WEATHER_CALL,
    make_chat_stream,
    make_chunk,
    make_error_event,
    make_text_chunk,
)
from tests.support.terminal import Terminal

termios = pytest.importorskip("termios")

MARKDOWN = """# Title

Some **bold** words in <tags>, __init__, 2*3*4 &amp; [a link](https://a.example).

1. one
   - inner
2. two

   ```python
   def f():
       return 1
   ```

| a | b |
|---|--:|
| 日本 | 1 |

> quoted
"""
RENDERED_MARKDOWN = """Title

Some bold words in <tags>, __init__, 2*3*4 &amp; a link
(https://a.example).

1. one
   - inner
2. two

```python
def f():
    return 1
```

╭──────┬───╮
│ a    │ b │
├──────┼───┤
│ 日本 │ 1 │
╰──────┴───╯

│ quoted"""


@pytest.fixture
def run_on_terminal(shannon, server):
    def run_ask(response, *flags, expected_status=ExitStatus.COMPLETE, **options):
        server.set_responses(response)
        terminal = Terminal(shannon, "ask", *flags, "hi", **options)
        assert terminal.wait_for_exit() == expected_status
        return terminal

    return run_ask


def make_delayed_stream(text, delta_size, delay_seconds=0.01):
    deltas = [text[start : start + delta_size] for start in range(0, len(text), delta_size)]
    return [part for event in make_chat_stream(*deltas) for part in (event, delay_seconds)]


def test_streamed_markdown_is_rendered_with_styles(run_on_terminal):
    terminal = run_on_terminal(make_delayed_stream(MARKDOWN, 3))
    assert terminal.text == RENDERED_MARKDOWN
    title_cell, keyword_cell = terminal.cells[0][0], terminal.cells[10][0]
    assert title_cell.bold
    assert keyword_cell.data == "d"
    assert keyword_cell.fg == "magenta"
    final_output = terminal.output_bytes.rpartition(b"```python")[2]
    assert b" \r\n" not in final_output, "trailing padding"
    assert not re.search(rb"\x1b\[[34]8;", final_output), "a colour outside the 16-colour palette"


@pytest.mark.parametrize(
    ("prefix", "line_template"),
    [
        ("", "{}\n"),
        ("", "- {}\n"),
        ("```c\n", "{}\n"),
        ("|h|\n|-|\n", "|{}|\n"),
        ("", "{} is long "),
    ],
)
def test_response_taller_than_screen_repeats_no_lines(run_on_terminal, prefix, line_template):
    labels = [f"w{index}" for index in range(150)]
    text = prefix + "".join(map(line_template.format, labels))
    terminal = run_on_terminal(make_delayed_stream(text, 25, 0.02))
    assert re.findall(r"w\d+", terminal.text) == labels


def test_narrow_terminal_wraps_by_cell_width(run_on_terminal):
    terminal = run_on_terminal(make_delayed_stream("日本語のテキスト abcdefghijkl", 1), columns=7)
    assert terminal.text.split() == ["日本語", "のテキ", "スト", "abcdefg", "hijkl"]


def test_status_line_tracks_request_state_and_collapses_reasoning(shannon, server):
    reasoning_chunks = make_chat_stream(reasoning=[f"step {index}\n" for index in range(20)])[:-2]
    release_events = [threading.Event() for _ in range(4)]
    server.set_responses(
        [
            release_events[0].wait,
            PING_EVENT,
            release_events[1].wait,
            *reasoning_chunks,
            release_events[2].wait,
            make_text_chunk("Two wo"),
            release_events[3].wait,
            *make_chat_stream("rds"),
        ]
    )
    terminal = Terminal(shannon, "ask", "hi")
    expected_texts = ("Waiting", "Thinking", "step 19", "Two wo")
    for release_event, expected_text in zip(release_events, expected_texts, strict=True):
        assert len(terminal.wait_for_text(expected_text).text.splitlines()) <= 5
        release_event.set()
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert re.fullmatch(r"Thought for [\d.]+ s\n\nTwo words", terminal.text)


def test_retry_countdown_is_erased_after_success(shannon, server):
    error_response = make_error_response(503, "busy", {"Retry-After": "2"})
    server.set_responses(error_response, make_chat_stream("ok"))
    terminal = Terminal(shannon, "ask", "hi").wait_for_text("Retrying in")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert terminal.text == "ok"


def test_fallback_prints_permanent_notice(shannon, server):
    server.set_responses(make_error_response(503, "busy"), make_chat_stream("ok"))
    terminal = Terminal(shannon, "ask", "--retries", 0, "--fallback", "spare", "hi", columns=200)
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert re.fullmatch(r"shannon: .*spare.*\nok", terminal.text)


def test_show_reasoning_prints_dim_reasoning(run_on_terminal):
    terminal = run_on_terminal(make_chat_stream("ok", reasoning=["a thought"]), "--show-reasoning")
    assert b"\x1b[2ma thought\x1b[0m" in terminal.output_bytes


def test_redirected_stderr_receives_plain_reasoning(run_on_terminal):
    response = make_chat_stream("ok", reasoning=["a thought"])
    terminal = run_on_terminal(response, stderr=subprocess.PIPE)
    assert terminal.text == "ok"
    assert terminal.process.communicate()[1] == b"a thought\n"


def test_piped_stdout_is_not_rendered_when_stderr_is_terminal(run_on_terminal):
    terminal = run_on_terminal(make_delayed_stream(MARKDOWN, 20), stdout=subprocess.PIPE)
    assert terminal.text == ""
    assert terminal.process.communicate()[0] == MARKDOWN.encode()


def test_raw_flag_disables_markdown_rendering(run_on_terminal):
    terminal = run_on_terminal(make_chat_stream("# A **b**", reasoning=["hm"]), "--raw")
    assert terminal.text.endswith("\n# A **b**")


def test_dumb_terminal_receives_plain_text(run_on_terminal):
    response = make_chat_stream("# A **b**", reasoning=["hm"])
    assert run_on_terminal(response, env={"TERM": "dumb"}).output_bytes == b"hm\r\n# A **b**\r\n"


def test_no_color_disables_sgr_sequences(run_on_terminal):
    terminal = run_on_terminal(make_chat_stream(MARKDOWN), env={"NO_COLOR": "1"})
    assert not re.search(rb"\x1b\[[\d;]*m", terminal.output_bytes)


@pytest.mark.parametrize(
    "flags", ["", "--raw", "--json", "--events", "--show-reasoning", "--atomic"]
)
def test_control_sequences_from_server_are_escaped(run_on_terminal, flags):
    text = "a\x1b]0;title\x07\x9b2J\x08&#27;[8m"
    response = [make_chunk(sources=[{"title": text}]), *make_chat_stream(text, reasoning=[text])]
    output = run_on_terminal(response, *flags.split()).output_bytes
    output += run_on_terminal(
        [make_error_event(message=text)], "--retries", 0, expected_status=ExitStatus.STREAM_ERROR
    ).output_bytes
    assert b"title" in output
    assert not re.search(b"\x1b]|\x07|\xc2\x9b|\x08|\x1b\\[8m", output)


def test_incomplete_response_is_labelled_before_sources_and_error(run_on_terminal):
    sources = [{"title": "Page", "url": "https://a.example"}]
    response = [make_text_chunk("Half"), make_chunk(sources=sources)]
    terminal = run_on_terminal(response, expected_status=ExitStatus.INCOMPLETE, columns=200)
    assert terminal.text.splitlines() == [
        "Half",
        "[incomplete response]",
        "Sources:",
        "[1] Page https://a.example",
        "shannon: the stream ended without its terminator",
    ]


def test_tool_loop_prints_preamble_tool_notice_and_final_text(shannon, server):
    shannon.write_tools_file("true")
    tool_call_response = make_chat_stream("Looking.", calls=[WEATHER_CALL])
    server.set_responses(tool_call_response, make_chat_stream("Sunny."))
    terminal = Terminal(shannon, "ask", "--tools", "tools.json", "--run-tools", "hi")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert re.fullmatch(r"Looking\.\nshannon: tool get_weather .*\nSunny\.", terminal.text)


def test_ctrl_c_restores_terminal_state(shannon, server):
    server.set_responses([make_text_chunk("**bold** `co"), 600])
    terminal = Terminal(shannon, "ask", "hi").wait_for_text("co")
    terminal.send_keys("\x03")
    assert terminal.wait_for_exit() == -signal.SIGINT
    cursor = terminal.screen.cursor
    assert not cursor.hidden
    assert cursor.attrs == terminal.screen.default_char
    assert terminal.text.endswith("bold `co\n[incomplete response]")
    assert terminal.text.count("bold") == 1


def test_type_ahead_is_not_echoed_during_rendering(shannon, server):
    release_event = threading.Event()
    server.set_responses([make_text_chunk("first"), release_event.wait, *make_chat_stream(" last")])
    terminal = Terminal(shannon, "ask", "hi").wait_for_text("first")
    terminal.send_type_ahead("typed\r\r")
    release_event.set()
    terminal.wait_for_text("last").process.wait()
    assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert terminal.text == "first last"


def test_suspend_and_resume_preserves_shell_output(shannon, server):
    release_event = threading.Event()
    server.set_responses([make_text_chunk("first"), release_event.wait, *make_chat_stream(" last")])
    terminal = Terminal(shannon, "--norc", program=["bash"])
    terminal.send_keys("shannon ask hi\r")
    terminal.wait_for_text("first").send_keys("\x1a")
    terminal.wait_for_text("Stopped").send_keys("echo MA''RK; fg; exit\r")
    terminal.wait_for_text("MARK")
    release_event.set()
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert re.findall("MARK|first.*", terminal.text) == ["MARK", "first last"]
