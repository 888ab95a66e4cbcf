"""Redaction of API keys and escaping of control characters, for each kind of destination."""

import subprocess
import threading

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.streams import PING_EVENT, make_chat_stream, make_chunk
from tests.support.terminal import Terminal

TEXT_WITH_KEY = f"the key is {API_KEY}, yes"
TITLE_SEQUENCE = "\x1b]0;title\x07"
TERMINAL_FLAGS = [
    "",
    "--raw",
    "--show-reasoning",
    "--json",
    "--events",
    "--atomic",
    "-o /dev/stdout",
]


def split_into_deltas(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def make_fragmented_stream(text):
    """Send `text` as reasoning and as content, in separate reads with keep-alives between them."""
    deltas = split_into_deltas(text)
    events = make_chat_stream(*deltas, reasoning=deltas)
    return [part for event in events for part in (event, PING_EVENT, 0.02)]


def run_on_terminal(shannon, *flags, **options):
    terminal = Terminal(shannon, "ask", *flags, "hi", columns=600, rows=40, **options)
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    return terminal


@pytest.mark.parametrize("flags", TERMINAL_FLAGS)
def test_api_key_spanning_deltas_is_redacted_on_terminal(shannon, server, flags):
    server.set_responses(make_fragmented_stream(TEXT_WITH_KEY))
    terminal = run_on_terminal(shannon, *flags.split())
    assert "[key]" in terminal.text
    assert b"sk-t" not in terminal.output_bytes
    assert b"cdef" not in terminal.output_bytes


def test_status_line_shows_no_prefix_of_api_key(shannon, server):
    release_event = threading.Event()
    first_chunk = make_chunk({"reasoning_content": f"found {API_KEY[:-1]}"})
    remaining_chunks = make_chat_stream("ok", reasoning=[API_KEY[-1]])
    server.set_responses([first_chunk, release_event.wait, *remaining_chunks])
    terminal = Terminal(shannon, "ask", "hi").wait_for_text("found")
    release_event.set()
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert b"sk-" not in terminal.output_bytes


@pytest.mark.parametrize("flags", ["", "--raw"])
def test_text_ending_in_prefix_of_api_key_is_printed_completely(shannon, server, flags):
    server.set_responses(make_fragmented_stream("starts with sk-"))
    terminal = run_on_terminal(shannon, *flags.split(), stderr=subprocess.PIPE)
    assert terminal.text == "starts with sk-"
    assert terminal.process.communicate()[1] == b"starts with sk-\n"


def test_reasoning_on_redirected_stderr_is_redacted_and_escaped(shannon, server):
    deltas = split_into_deltas(TEXT_WITH_KEY + TITLE_SEQUENCE)
    server.set_responses(
        [part for event in make_chat_stream("ok", reasoning=deltas) for part in (event, 0.02)]
    )
    assert shannon("ask", "hi").stderr == "the key is [key], yes␛]0;title␇\n"


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/stderr", "/dev/tty"])
def test_output_file_that_is_terminal_is_escaped(shannon, server, path):
    server.set_responses(make_chat_stream(TITLE_SEQUENCE))
    assert run_on_terminal(shannon, "-o", path).text == "␛]0;title␇"


def test_recording_to_terminal_is_escaped(shannon, server):
    server.set_responses([f": {TITLE_SEQUENCE}\n\n".encode(), *make_chat_stream("ok")])
    terminal = run_on_terminal(shannon, "-q", "-o", "out", "--record", "/dev/stdout")
    assert ": ␛]0;title␇" in terminal.text


@pytest.mark.parametrize("flags", ["", "-o /dev/stdout"])
def test_response_on_pipe_is_unmodified(shannon, server, flags):
    text = f"{TEXT_WITH_KEY}{TITLE_SEQUENCE}\r\n"
    server.set_responses(make_fragmented_stream(text))
    terminal = run_on_terminal(shannon, *flags.split(), stdout=subprocess.PIPE)
    assert terminal.process.communicate()[0] == text.encode()


def test_response_in_file_is_unmodified(shannon, server):
    text = f"{TEXT_WITH_KEY}{TITLE_SEQUENCE}\r\n"
    server.set_responses(make_fragmented_stream(text))
    run_on_terminal(shannon, "-o", "out")
    assert shannon.read_file("out") == text


@pytest.mark.parametrize("placeholder_key", ["x", "ollama"])
def test_placeholder_key_is_not_redacted_in_response_or_reasoning(shannon, server, placeholder_key):
    server.set_responses(make_fragmented_stream("run ollama on linux"))
    terminal = run_on_terminal(
        shannon, "--show-reasoning", env={"SHANNON_API_KEY": placeholder_key}
    )
    assert terminal.text.count("run ollama on linux") == 2
