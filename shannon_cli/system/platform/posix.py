"""Linux and macOS."""

import errno
import fcntl
import os
import select
import signal
import stat
import sys
from contextlib import nullcontext, suppress
from typing import BinaryIO, NoReturn

assert sys.platform != "win32"  # mypy skips the rest of the module on Windows

# Directories

_DEFAULT_DIRECTORIES = {"config": "~/.config", "data": "~/.local/share", "state": "~/.local/state"}


def get_default_directory(kind: str, application_name: str) -> str:
    return os.path.join(os.path.expanduser(_DEFAULT_DIRECTORIES[kind]), application_name)


# Files

O_BINARY = 0  # the flag for `os.open`
FILE_OFFSET_LOCK = nullcontext()  # `pread` does not move the file offset

read_at = os.pread
rename_file = os.replace


def check_writable(path: str) -> None:
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def copy_ownership(original: os.stat_result, fd: int) -> None:
    with suppress(OSError):  # only root may change the owner
        os.fchown(fd, original.st_uid, original.st_gid)
    os.fchmod(fd, stat.S_IMODE(original.st_mode))


class LockedHandle:
    """An open file with an exclusive lock. Raises BlockingIOError if it is already locked."""

    def __init__(self, path: str, flags: int, mode: int) -> None:
        self._path = path
        while True:
            self.fd = os.open(path, flags, mode)
            try:
                fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(self.fd)
                raise
            if self._is_linked_at_path():  # the previous holder may have replaced or removed it
                return
            os.close(self.fd)

    def replace_with(self, new_file: str, target: str) -> None:
        rename_file(new_file, target)

    def remove_file(self) -> None:
        if self._is_linked_at_path():
            os.unlink(os.path.realpath(self._path))

    def remove_at_exit(self) -> None:
        """Ensure removal however the process exits. `fd` remains usable."""
        self.remove_file()

    def close(self) -> None:
        os.close(self.fd)

    def _is_linked_at_path(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.fd), os.stat(self._path))
        except FileNotFoundError:
            return False


# Streams

is_terminal = os.isatty


def supports_ansi_escapes() -> bool:
    return os.environ.get("TERM", "") not in ("", "dumb")


def write_bytes(fd: int, data: memoryview) -> int:
    try:
        return os.write(fd, data)
    except BlockingIOError:  # another program left a shared pipe or terminal non-blocking
        select.select([], [fd], [])
        return 0


def read_bytes(fd: int, size: int, timeout: float | None) -> bytes | None:
    readable, _, _ = select.select([fd], [], [], timeout)
    return os.read(fd, size) if readable else None


# The terminal

_CONTROLLING_TERMINAL_PATH = "/dev/tty"
_MAX_TERMINAL_LINE_BYTES = 4096
_PTY_MAJOR_NUMBER = 136  # Linux's major device number for /dev/pts/N


def discard_pending_input() -> None:
    import termios

    # After a hangup, the following read reports the error.
    with _open_terminal_input() as terminal, suppress(termios.error):
        termios.tcflush(terminal, termios.TCIFLUSH)


def read_terminal_line() -> bytes:
    with _open_terminal_input() as terminal:
        select.select([terminal], [], [])  # another program may have left it non-blocking
        return terminal.readline(_MAX_TERMINAL_LINE_BYTES)


def _open_terminal_input() -> BinaryIO:
    """Prefer stderr, which shows the prompts. After `su -c` or `setsid` it is not /dev/tty."""
    is_readable = fcntl.fcntl(2, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
    if os.isatty(2) and is_readable:
        return open(2, "rb", buffering=0, closefd=False)
    return open(_CONTROLLING_TERMINAL_PATH, "rb", buffering=0)


def get_terminal_id() -> str | None:
    if sys.platform != "linux":
        # A window is one session. Opening fails for a process without a terminal.
        os.close(os.open(_CONTROLLING_TERMINAL_PATH, os.O_RDONLY | os.O_NONBLOCK))
        return f"session-{os.getsid(0)}"
    path = _find_stdio_terminal() or _find_controlling_terminal()
    if path is None:
        return None
    # Device numbers are reused, but each new window has a new ctime.
    device = os.stat(path)
    return f"{device.st_rdev}-{device.st_ctime_ns}"


def _find_stdio_terminal() -> str | None:
    for fd in (2, 1, 0):
        if os.isatty(fd) and os.ttyname(fd) != _CONTROLLING_TERMINAL_PATH:
            return os.ttyname(fd)
    return None


def _find_controlling_terminal() -> str | None:
    with open("/proc/self/stat", "rb") as file:
        stat_fields = file.read().rpartition(b")")[2]
    _state, _parent, _group, _session, device, *_ = stat_fields.split()
    device_number = int(device)
    if device_number == 0:
        return None
    if os.major(device_number) == _PTY_MAJOR_NUMBER:
        return f"/dev/pts/{os.minor(device_number)}"
    return f"/dev/char/{os.major(device_number)}:{os.minor(device_number)}"


# Signals

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
CTRL_C_SIGNALS = (signal.SIGINT,)
HANGUP_SIGNALS = (signal.SIGHUP,)


def make_waits_interruptible() -> None:
    """Do nothing: a signal already interrupts blocking calls in the main thread."""


def reraise_signal(signal_number: int) -> NoReturn:
    """Terminate by the signal, because only that makes a calling shell abort its loop."""
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
    os._exit(128 + signal_number)  # PID 1 of a container ignores the signal
