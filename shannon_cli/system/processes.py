"""Finding and running subprocesses without leaving orphans.

A subprocess and its descendants form a process group, which is terminated as a unit. The group is
also killed when this process exits, even by SIGKILL. Each platform module describes how.
"""

import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from shannon_cli.system import signals

if sys.platform == "win32":
    from shannon_cli.system import processes_windows as _platform
else:
    from shannon_cli.system import processes_posix as _platform

ProcessGroup = _platform.ProcessGroup
find_executable = _platform.find_executable
is_batch_file = _platform.is_batch_file

_EXIT_POLL_INTERVAL_SECONDS = 0.05
_WRITE_POLL_INTERVAL_SECONDS = 0.005
_THREAD_JOIN_TIMEOUT_SECONDS = 1.0


class OutputLimitError(Exception):
    """A subprocess wrote more than `max_output_bytes`."""


class ProcessResult(NamedTuple):
    exit_code: int
    stdout: bytes
    stderr: bytes


def split_command_line(line: str) -> list[str]:
    """Split `line` at unquoted whitespace, without expansion. An open quote raises ValueError."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = _platform.ESCAPE_CHARACTER
    return list(lexer)


@contextmanager
def start_process(
    executable: str, argv: Sequence[str], env: Mapping[str, str], cwd: str | None = None
) -> Iterator[ProcessGroup]:
    """Start `executable` with three pipes, and kill its process group when the context exits.

    `executable` is the result of `find_executable` for `argv[0]`.
    """
    with ExitStack() as stack:
        # A signal between these two steps would leave an untracked process.
        with signals.defer_signals():
            group = ProcessGroup(executable, argv, env, cwd)
            stack.enter_context(signals.register_cleanup(group.kill_all))
        yield group


def run_process(
    executable: str,
    argv: Sequence[str],
    env: Mapping[str, str],
    stdin: bytes,
    timeout: float,
    max_output_bytes: int,
) -> ProcessResult:
    """Run `executable` to completion, like `subprocess.run`.

    Raises subprocess.TimeoutExpired after `timeout` seconds, and OutputLimitError if stdout and
    stderr together exceed `max_output_bytes`. Both kill the process group.
    """
    deadline = time.monotonic() + timeout
    with ExitStack() as stack, start_process(executable, argv, env) as group:
        process = group.process
        assert process.stdout and process.stderr
        writer = threading.Thread(target=_write_stdin, args=(process, stdin), daemon=True)
        writer.start()
        stack.callback(writer.join, _THREAD_JOIN_TIMEOUT_SECONDS)  # after the group is killed
        with process.stdout, process.stderr:
            pipes = [process.stdout.fileno(), process.stderr.fileno()]
            stdout, stderr = _collect_output(process, pipes, deadline, max_output_bytes)
        exit_code = process.wait(deadline - time.monotonic())
        group.release_ownership()  # a command that exits normally may leave a daemon on purpose
    return ProcessResult(exit_code, stdout, stderr)


def _write_stdin(process: subprocess.Popen[bytes], data: bytes) -> None:
    """Write `data` until `process` exits. A descendant may hold the pipe and never read it."""
    assert process.stdin
    remaining = memoryview(data)
    with suppress(OSError), process.stdin as pipe:  # a command need not read its input
        if sys.platform != "win32":
            os.set_blocking(pipe.fileno(), False)
        while remaining and process.returncode is None:
            try:
                remaining = remaining[os.write(pipe.fileno(), remaining) :]
            except BlockingIOError:
                time.sleep(_WRITE_POLL_INTERVAL_SECONDS)


def _collect_output(
    process: subprocess.Popen[bytes], pipes: list[int], deadline: float, max_output_bytes: int
) -> list[bytes]:
    """Read `pipes` until all reach end of file, or until `process` exits and they are drained."""
    buffers = {pipe: bytearray() for pipe in pipes}
    open_pipes = list(pipes)
    while open_pipes:
        if time.monotonic() >= deadline:
            raise subprocess.TimeoutExpired(process.args, 0)
        has_exited = process.poll() is not None
        timeout = 0 if has_exited else _EXIT_POLL_INTERVAL_SECONDS
        ready = _platform.poll_readable(open_pipes, timeout)
        if has_exited and not ready:
            break  # a descendant still holds the pipes open
        for pipe in ready:
            data = os.read(pipe, 1 << 16)
            buffers[pipe] += data
            if not data:
                open_pipes.remove(pipe)
        if sum(map(len, buffers.values())) > max_output_bytes:
            raise OutputLimitError
    return [bytes(data) for data in buffers.values()]
