"""Subprocesses of stdio MCP servers.

The SDK can start them, but does not expose the processes, so they would outlive a fatal signal.
"""

import os
import queue
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress

from shannon_cli.core import limits, redaction
from shannon_cli.core.errors import UsageError, add_error_location, truncate_for_display
from shannon_cli.system import processes
from shannon_cli.tools.commands import require_executable
from shannon_cli.tools.mcp.config import HttpServerConfig, ServerConfig

_GRACE_PERIOD_SECONDS = 1.0
_STDERR_TAIL_CHARACTERS = 2000
# Much larger than the tail, so that no API key in the tail is truncated before redaction.
_STDERR_BUFFER_BYTES = 64 * 1024


class ServerProcess:
    """A running server. Threads write its stdin and drain its stderr, so that neither blocks."""

    def __init__(self, group: processes.ProcessGroup) -> None:
        self.group = group
        self.exceeded_line_limit = False
        self._stderr = b""
        self._write_queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._stderr_reader = self.start_thread(self._capture_stderr)
        self.start_thread(self._write_stdin)

    def start_thread(self, target: Callable[[], None]) -> threading.Thread:
        """Run `target` in a daemon thread, which `close` joins."""
        thread = threading.Thread(target=target, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def close(self) -> None:
        """Kill the process group, join the threads and close the pipes."""
        self.group.kill_all()
        self.close_stdin()
        # A descendant that left the group can hold a pipe open, and thereby block its thread.
        deadline = time.monotonic() + _GRACE_PERIOD_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())
        if self.group.process.stdout and not any(thread.is_alive() for thread in self._threads):
            self.group.process.stdout.close()  # in case `iter_lines` was never called

    def send_line(self, line: bytes) -> None:
        self._write_queue.put(line)

    def close_stdin(self) -> None:
        self._write_queue.put(None)

    def iter_lines(self) -> Iterator[bytes]:
        assert self.group.process.stdout
        with self.group.process.stdout as stdout:
            while line := stdout.readline(limits.MAX_LINE_BYTES + 1):
                if len(line) > limits.MAX_LINE_BYTES:
                    self.exceeded_line_limit = True
                    return
                yield line

    def get_stderr_tail(self) -> str:
        self._stderr_reader.join(_GRACE_PERIOD_SECONDS)  # output may still be in the pipe
        text = redaction.redact_data(self._stderr.decode(errors="replace"))
        return text[-_STDERR_TAIL_CHARACTERS:].strip()

    def _write_stdin(self) -> None:
        assert self.group.process.stdin
        with suppress(OSError), self.group.process.stdin as stdin:  # `iter_lines` detects an exit
            while line := self._write_queue.get():
                stdin.write(line)
                stdin.flush()

    def _capture_stderr(self) -> None:
        assert self.group.process.stderr
        with self.group.process.stderr as stderr:
            while data := os.read(stderr.fileno(), _STDERR_BUFFER_BYTES):
                self._stderr = (self._stderr + data)[-_STDERR_BUFFER_BYTES:]


Server = ServerProcess | HttpServerConfig


@contextmanager
def start_servers(
    configs: Mapping[str, ServerConfig], env: Mapping[str, str]
) -> Iterator[dict[str, Server]]:
    """Yield `configs` with each stdio server replaced by its process. Raises UsageError."""
    with ExitStack() as stack:
        servers = {}
        for name, config in configs.items():
            with add_error_location(f"the MCP server {truncate_for_display(name)} did not start"):
                servers[name] = _start_server(config, env, stack)
        try:
            yield servers
        finally:
            _shutdown_servers([s for s in servers.values() if isinstance(s, ServerProcess)])


def _start_server(config: ServerConfig, env: Mapping[str, str], stack: ExitStack) -> Server:
    if isinstance(config, HttpServerConfig):
        return config
    env = {**env, **config.env}
    if config.cwd and not os.path.isdir(config.cwd):
        raise UsageError(f'"cwd" is not a directory: {truncate_for_display(config.cwd)}')
    executable = require_executable(config.command[0], env, config.cwd)
    try:
        context = processes.start_process(executable, config.command, env, config.cwd or None)
        return stack.enter_context(closing(ServerProcess(stack.enter_context(context))))
    except OSError as error:
        raise UsageError(f"cannot run {executable}: {error.strerror or error}") from error
    except ValueError as error:  # such as a NUL in an argument
        raise UsageError(f"cannot run {executable}: {error}") from None


def _shutdown_servers(servers: list[ServerProcess]) -> None:
    """Follow the MCP shutdown sequence: close stdin, then SIGTERM. The caller kills survivors."""
    for server in servers:
        server.close_stdin()
    _wait_for_exit(servers)
    for server in servers:
        server.group.terminate_all()
    _wait_for_exit(servers)


def _wait_for_exit(servers: list[ServerProcess]) -> None:
    deadline = time.monotonic() + _GRACE_PERIOD_SECONDS
    for server in servers:
        with suppress(subprocess.TimeoutExpired):
            server.group.process.wait(deadline - time.monotonic())
