"""Subprocesses on Linux and macOS. Import `processes`, not this module.

Each process group is a new session, so it does not receive the terminal's Ctrl-C and one call
signals all of it. Its watchdog is a shell that reads the group id from a pipe and then blocks on
that pipe. When this process exits, for any reason, the watchdog reads EOF and kills the group.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

assert sys.platform != "win32"

ESCAPE_CHARACTER = "\\"

_WATCHDOG_SCRIPT = 'read group && { read eof; kill -s KILL -- "-$group"; }'


def find_executable(name: str, env: Mapping[str, str], cwd: str = "") -> str | None:
    """Return the absolute path of `name`: relative to `cwd` if it is a path, else from PATH."""
    if os.path.dirname(name):
        name = os.path.join(cwd, name)
    executable = shutil.which(name, path=env.get("PATH", os.defpath))
    return None if executable is None else os.path.join(os.getcwd(), executable)


def is_batch_file(executable: str) -> bool:
    return False


def poll_readable(pipes: Sequence[int], timeout: float) -> list[int]:
    """Return the `pipes` that are readable within `timeout` seconds."""
    poll = select.poll()  # `select` fails on descriptors above FD_SETSIZE
    for pipe in pipes:
        poll.register(pipe, select.POLLIN)
    return [pipe for pipe, _ in poll.poll(timeout * 1000)]


class ProcessGroup:
    def __init__(
        self, executable: str, argv: Sequence[str], env: Mapping[str, str], cwd: str | None
    ) -> None:
        self._is_owned = True
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
        assert self._watchdog.stdin
        try:
            self.process = subprocess.Popen(
                argv,
                executable=executable,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        except BaseException:
            self.release_ownership()
            raise
        self._watchdog.stdin.write(b"%d\n" % self.process.pid)

    def terminate_all(self) -> None:
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGTERM)

    def kill_all(self) -> None:
        if not self._is_owned:
            return
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.release_ownership()
        with suppress(subprocess.TimeoutExpired):  # a setuid process may survive
            self.process.wait(2)

    def release_ownership(self) -> None:
        """Stop the watchdog, so that the remaining processes of the group may outlive this one."""
        self._is_owned = False
        self._watchdog.kill()
        self._watchdog.wait()
        assert self._watchdog.stdin
        self._watchdog.stdin.close()
