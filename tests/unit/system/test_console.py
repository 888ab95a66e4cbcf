"""The terminal that a process was started from."""

import os
import subprocess
import sys

import pytest

from tests.support.terminal import Terminal

pytestmark = pytest.mark.posix

PRINT_TERMINAL_ID = "from shannon_cli.system import console; print(console.get_terminal_id())"
READ_LINE_SCRIPT = """
import sys
from shannon_cli.system import console
print("ready", flush=True)
sys.stdin.read()
print("got", repr(console.read_line(lambda: print("well?"))))
"""
PYTHON = (sys.executable, "-c")


def get_terminal_ids_in_new_window(shannon):
    command = f'{sys.executable} -c "{PRINT_TERMINAL_ID}"'
    script = f"{command}; {command} </dev/null 2>&1 | cat; {command} </dev/tty 2>&1 | cat"
    terminal = Terminal(shannon, script, program=("bash", "-c"))
    terminal.wait_for_exit()
    return terminal.text.split()


def test_terminal_id_is_stable_and_unique_per_window(shannon):
    first = get_terminal_ids_in_new_window(shannon)
    second = get_terminal_ids_in_new_window(shannon)
    assert first == [first[0]] * 3
    assert second[0] != first[0]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a window is one session")
def test_new_session_in_same_window_has_same_terminal_id(shannon):
    master_fd, slave_fd = os.openpty()
    options = {"program": PYTHON, "stdin": slave_fd, "start_new_session": True}
    first = shannon(PRINT_TERMINAL_ID, **options).stdout
    os.write(slave_fd, b"output, which changes the device's atime and mtime")
    second = shannon(PRINT_TERMINAL_ID, **options).stdout
    os.close(master_fd)
    os.close(slave_fd)
    assert first != "None\n"
    assert second == first


def test_terminal_id_is_none_without_terminal(shannon):
    assert shannon(PRINT_TERMINAL_ID, program=PYTHON, start_new_session=True).stdout == "None\n"


def test_read_line_returns_none_without_terminal(shannon):
    assert shannon(READ_LINE_SCRIPT, program=PYTHON, start_new_session=True).stdout.endswith(
        "got None\n"
    )


@pytest.mark.parametrize(("keys", "expected"), [("no\n", "'no'"), ("\x04", "None")])
def test_read_line_discards_type_ahead(shannon, keys, expected):
    terminal = Terminal(shannon, READ_LINE_SCRIPT, program=PYTHON, stdin=subprocess.PIPE)
    terminal.wait_for_text("ready").send_type_ahead("yes\n")
    terminal.process.stdin.close()
    terminal.wait_for_text("well?").send_keys(keys)
    assert terminal.wait_for_exit() == 0
    assert terminal.text.endswith(f"got {expected}")


def test_read_line_uses_stderr_without_controlling_terminal(shannon):
    master_fd, slave_fd = os.openpty()
    process = shannon.start_process(
        "-u", "-c", READ_LINE_SCRIPT, program=PYTHON[:1], stderr=slave_fd, start_new_session=True
    )
    assert process.stdout.readline() == b"ready\n"
    assert process.stdout.readline() == b"well?\n"
    os.write(master_fd, b"yes\n")
    assert shannon.wait_for_result(process).stdout == "got 'yes'\n"
    os.close(master_fd)
    os.close(slave_fd)
