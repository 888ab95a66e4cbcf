"""Windows.

Differences from POSIX:
- An open file can be neither replaced nor removed, and locking it blocks readers. A separate lock
  file in the same directory is locked instead.
- There is no `pread`, so reading at an offset moves the file offset that appends also use.
- `select` does not support pipes, and Ctrl-C does not interrupt a blocking call. Such calls run
  in a background thread, which the caller polls.
- A console uses UTF-16. Python's `open` converts it, but `os.read` and `os.write` do not.
"""

import _thread
import errno
import functools
import os
import signal
import stat
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Generic, NoReturn, TypeVar

assert sys.platform == "win32"  # mypy skips the rest of the module on other platforms

_Result = TypeVar("_Result")

# Directories


def get_default_directory(kind: str, application_name: str) -> str:
    import platformdirs

    if kind == "config":
        return platformdirs.user_config_dir(application_name, appauthor=False, roaming=True)
    # Not roaming, so that API keys stay on this machine.
    return platformdirs.user_data_dir(application_name, appauthor=False)


# Files

O_BINARY = os.O_BINARY  # the flag for `os.open`
FILE_OFFSET_LOCK = threading.RLock()  # guards the file offset of shared descriptors

_MAX_RETRIES = 20
_POLL_INTERVAL_SECONDS = 0.05


def read_at(fd: int, size: int, offset: int) -> bytes:
    with FILE_OFFSET_LOCK:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.read(fd, size)


def check_writable(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY))  # also fails while a spreadsheet program has it open


def copy_ownership(original: os.stat_result, fd: int) -> None:
    """A new file inherits its permissions from its directory."""


def rename_file(new_file: str, target: str) -> None:
    _retry_on_permission_error(lambda: os.replace(new_file, target))


def _retry_on_permission_error(operation: Callable[[], _Result]) -> _Result:
    """Access is denied briefly while a reader or a virus scanner has the file open."""
    for _ in range(_MAX_RETRIES):
        with suppress(PermissionError):
            return operation()
        time.sleep(_POLL_INTERVAL_SECONDS)
    return operation()


class LockedHandle:
    """An open file with an exclusive lock. Raises BlockingIOError if it is already locked."""

    def __init__(self, path: str, flags: int, mode: int) -> None:
        self._path = os.path.realpath(path)
        self._flags = flags
        self._lock = _acquire_lock_file(self._path)
        try:
            self.fd = os.open(path, flags, mode)
        except OSError:
            self._lock.close()
            raise
        self._is_open = True

    def replace_with(self, new_file: str, target: str) -> None:
        self._close_file()
        rename_file(new_file, target)

    def remove_file(self) -> None:
        self._close_file()
        _retry_on_permission_error(lambda: os.unlink(self._path))

    def remove_at_exit(self) -> None:
        """Ensure removal however the process exits. `fd` is replaced by a new descriptor."""
        os.close(self.fd)
        self.fd = os.open(self._path, self._flags | os.O_TEMPORARY)
        self._lock.close()

    def close(self) -> None:
        with self._lock:
            self._close_file()

    def _close_file(self) -> None:
        if self._is_open:
            self._is_open = False
            os.close(self.fd)


def _acquire_lock_file(path: str) -> ExitStack:
    """Closing the result releases the lock."""
    import portalocker

    directory, name = os.path.split(path)
    lock_path = os.path.join(directory, f".{name}.lock")

    def remove_unless_open() -> None:
        with suppress(OSError):
            os.unlink(lock_path)

    with ExitStack() as stack:
        stack.callback(remove_unless_open)
        file = _retry_on_permission_error(lambda: open(lock_path, "ab"))  # noqa: SIM115
        stack.enter_context(file)
        try:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.LockException:
            raise BlockingIOError(errno.EAGAIN, "locked by another process", path) from None
        return stack.pop_all()


# Blocking calls


class _BackgroundCall(Generic[_Result]):
    """A function call that runs in a background thread."""

    def __init__(self, function: Callable[[], _Result]) -> None:
        self._error: BaseException | None = None
        self._running_lock = threading.Lock()
        self._running_lock.acquire()
        # `Thread.start` calls `Event.wait`, which is patched to use this class and would recurse.
        _thread.start_new_thread(self._run_function, (function,))

    def wait_until_done(self, timeout: float | None = None) -> bool:
        """Return False after `timeout` seconds. Signal handlers run between the polls."""
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        while not self._running_lock.acquire(timeout=_POLL_INTERVAL_SECONDS):
            if time.monotonic() >= deadline:
                return False
        self._running_lock.release()
        return True

    def get_result(self) -> _Result:
        self.wait_until_done()
        if self._error is not None:
            raise self._error
        return self._value

    def _run_function(self, function: Callable[[], _Result]) -> None:
        try:
            self._value = function()
        except BaseException as error:
            self._error = error
        finally:
            self._running_lock.release()


# Streams

# Reads that timed out, by descriptor. The next `read_bytes` resumes them.
_pending_reads: dict[int, _BackgroundCall[bytes]] = {}


def is_terminal(fd: int) -> bool:
    if not os.isatty(fd):
        return False
    # NUL passes `isatty` too, but only a console has a mode.
    import ctypes
    import msvcrt

    handle = ctypes.c_void_p(msvcrt.get_osfhandle(fd))
    return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_ulong())))


def supports_ansi_escapes() -> bool:
    return False  # some consoles do, but rendering is untested on them


def write_bytes(fd: int, data: memoryview) -> int:
    if is_terminal(fd):
        with open(fd, "wb", buffering=0, closefd=False) as console:
            return console.write(data)
    try:
        return os.write(fd, data)
    except OSError as error:
        if error.errno == errno.EINVAL and stat.S_ISFIFO(os.fstat(fd).st_mode):
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
        raise


def read_bytes(fd: int, size: int, timeout: float | None) -> bytes | None:
    if fd not in _pending_reads:
        _pending_reads[fd] = _BackgroundCall(lambda: _read_blocking(fd, size))
    if not _pending_reads[fd].wait_until_done(timeout):
        return None
    return _pending_reads.pop(fd).get_result()


def _read_blocking(fd: int, size: int) -> bytes:
    with open(fd, "rb", buffering=0, closefd=False) as source:  # also sets binary mode
        return source.read(size)


# The terminal

_MAX_CONSOLE_PROCESSES = 1024
_QUERY_LIMITED_INFORMATION = 0x1000  # an access right for a process


def discard_pending_input() -> None:
    import msvcrt

    while msvcrt.kbhit():
        msvcrt.getwch()


def read_terminal_line() -> bytes:
    def read_line() -> bytes:
        with open("CONIN$", "rb") as console:
            return console.readline()

    return _BackgroundCall(read_line).get_result()


def get_terminal_id() -> str | None:
    """Return the id and start time of the oldest process in this console, which is its shell."""
    import ctypes

    process_ids = (ctypes.c_ulong * _MAX_CONSOLE_PROCESSES)()
    process_count = ctypes.windll.kernel32.GetConsoleProcessList(process_ids, len(process_ids))
    processes = []
    for process_id in process_ids[:process_count]:
        with suppress(OSError):  # the process has exited
            processes.append((_get_process_start_time(process_id), process_id))
    if not processes:
        return None
    start_time, process_id = min(processes)
    return f"{process_id}-{start_time}"


def _get_process_start_time(process_id: int) -> int:
    import _winapi
    import ctypes

    handle = _winapi.OpenProcess(_QUERY_LIMITED_INFORMATION, False, process_id)
    start_time = ctypes.c_uint64()
    unused_time = ctypes.byref(ctypes.c_uint64())
    ctypes.windll.kernel32.GetProcessTimes(
        ctypes.c_void_p(handle), ctypes.byref(start_time), unused_time, unused_time, unused_time
    )
    _winapi.CloseHandle(handle)
    return start_time.value


# Signals

STOP_SIGNALS = (signal.SIGINT, signal.SIGBREAK)
CTRL_C_SIGNALS = STOP_SIGNALS  # only Ctrl-Break can be sent to a single process group
HANGUP_SIGNALS: tuple[int, ...] = ()


def make_waits_interruptible() -> None:
    """Patch the standard library's blocking calls. Process-wide, so for the command line only."""
    import socket
    import ssl

    blocking_calls = {
        socket: ["getaddrinfo"],
        socket.socket: ["connect", "recv", "recv_into", "send", "sendall"],
        ssl.SSLSocket: ["do_handshake", "read", "send"],
        threading.Event: ["wait"],
    }
    for owner, names in blocking_calls.items():
        for name in names:
            setattr(owner, name, _make_interruptible(getattr(owner, name)))


def _make_interruptible(function: Callable[..., Any]) -> Callable[..., Any]:
    main_thread_id = threading.get_ident()

    @functools.wraps(function)
    def call_interruptibly(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != main_thread_id:
            return function(*args, **kwargs)
        return _BackgroundCall(lambda: function(*args, **kwargs)).get_result()

    return call_interruptibly


def reraise_signal(signal_number: int) -> NoReturn:
    """Exit with the status that POSIX shells report for SIGINT. Raising the signal would exit 3."""
    os._exit(128 + signal.SIGINT)
