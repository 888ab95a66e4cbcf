"""Running subprocesses. These tests need only Python, so that they also run on Windows."""

import json
import os
import socket
import subprocess
import sys

import pytest

from shannon_cli.core.errors import UsageError
from shannon_cli.system import processes
from shannon_cli.tools.commands import ToolCommand
from shannon_cli.tools.definitions import parse_inline_tool

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="cmd.exe is part of Windows")

PRINT_ARGV = "import json, sys; print(json.dumps(sys.argv[1:]))"


def run_python(script, *arguments, stdin=b"", timeout=60):
    argv = [sys.executable, "-c", script, *arguments]
    return processes.run_process(sys.executable, argv, os.environ, stdin, timeout, 1 << 20)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        server_socket.settimeout(60)
        yield server_socket


def build_spawn_script(listener):
    """Return a script whose child connects to `listener` and, unless killed, echoes one byte."""
    child = (
        f"import socket; s = socket.create_connection({listener.getsockname()}); "
        "print('up', flush=True); s.send(s.recv(1))"
    )
    return (
        "import subprocess, sys; "
        f"subprocess.Popen([sys.executable, '-c', {child!r}], stdout=-1).stdout.readline()\n"
    )


def receive_byte(connection):
    connection.settimeout(60)
    try:
        return connection.recv(1)
    except ConnectionError:
        return b""


def test_data_larger_than_pipe_buffer_does_not_deadlock():
    script = (
        "import sys; sys.stderr.write('e' * 200_000); sys.stderr.flush(); "
        "sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.exit(3)"
    )
    data = bytes(range(256)) * 1000
    assert run_python(script, stdin=data) == (3, data, b"e" * 200_000)


def test_unread_stdin_is_not_an_error():
    assert run_python("pass", stdin=bytes(500_000)).exit_code == 0


def test_arguments_are_passed_unchanged():
    arguments = ["", "a b", 'a"b\\', "%PATH% & ^", "é\n"]
    assert json.loads(run_python(PRINT_ARGV, *arguments).stdout) == arguments


def test_timeout_applies_after_pipes_close():
    with pytest.raises(subprocess.TimeoutExpired):
        run_python("import os, time; os.close(1); os.close(2); time.sleep(600)", timeout=0.5)


def test_output_limit_kills_process_group(listener):
    with pytest.raises(processes.OutputLimitError):
        run_python(build_spawn_script(listener) + "while True: print('x' * 9999)")
    with listener.accept()[0] as child:
        assert receive_byte(child) == b""


def test_child_survives_normal_exit(listener):
    assert run_python(build_spawn_script(listener) + "print('done')").stdout.strip() == b"done"
    with listener.accept()[0] as child:
        child.send(b"!")
        assert receive_byte(child) == b"!"


def test_process_group_is_killed_with_parent(listener):
    parent_script = (
        "import os, sys; from shannon_cli.system import processes\n"
        "with processes.start_process(sys.executable, sys.argv[1:], os.environ):\n"
        "    print('started', flush=True); sys.stdin.read()"
    )
    tool = [sys.executable, "-c", build_spawn_script(listener) + "import time; time.sleep(600)"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", parent_script, *tool], **pipes) as process:
        process.stdout.readline()
        with listener.accept()[0] as child:
            process.kill()
            assert receive_byte(child) == b""


@pytest.fixture
def npx_environment(tmp_path):
    """An environment whose `npx` is a batch file that prints its arguments."""
    directory = tmp_path / "Program Files"
    directory.mkdir()
    (directory / "show.py").write_text(PRINT_ARGV)
    (directory / "npx").write_text("#!/bin/sh")
    (directory / "npx.cmd").write_text(f'@"{sys.executable}" "%~dp0show.py" %*\n')
    return os.environ | {"PATH": str(directory)}


@windows_only
def test_batch_file_is_found_and_receives_literal_arguments(npx_environment):
    tool = parse_inline_tool(r"t: npx -y C:\data 'a b' 'http://localhost/?a=1&b=2'")
    output = ToolCommand(tool, npx_environment).run({}, 60)
    assert json.loads(output.text) == ["-y", r"C:\data", "a b", "http://localhost/?a=1&b=2"]


@windows_only
@pytest.mark.parametrize("program", ["npx", "NPX.CMD"])
def test_batch_file_with_placeholder_is_rejected(npx_environment, program):
    with pytest.raises(UsageError, match="batch file"):
        ToolCommand(parse_inline_tool(f"t: {program} {{{{value}}}}"), npx_environment)
