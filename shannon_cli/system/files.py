"""File writes that lose no data after a crash or on a full disk."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import BinaryIO

from shannon_cli.core.errors import LocalError, wrap_os_error
from shannon_cli.core.redaction import sanitize_terminal_text
from shannon_cli.system.platform import native

STDOUT_PATH = "/dev/stdout"

_STANDARD_STREAMS = {STDOUT_PATH: 1, "/dev/stderr": 2}
_DESCRIPTOR_DIRECTORIES = ("/dev/fd", "/proc/self/fd")
_MAX_DESCRIPTOR_DIGITS = 8
_WRITE_BUFFER_BYTES = 256 * 1024


def write_all(fd: int, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        written_size = native.write_bytes(fd, remaining)
        remaining = remaining[written_size:]


def write_chunks(fd: int, chunks: Iterable[bytes]) -> None:
    """Write `chunks` unmodified, or sanitized if `fd` is a terminal.

    Each chunk is sanitized separately, so it must not end inside a character or an API key.
    """
    is_terminal = native.is_terminal(fd)
    for chunk in chunks:
        if is_terminal:
            chunk = sanitize_terminal_text(chunk.decode(errors="replace")).encode()
        write_all(fd, chunk)


def read_at(fd: int, size: int, offset: int) -> bytes:
    """Read `size` bytes at `offset`. Thread-safe, even during an append to a `LockedFile`."""
    return native.read_at(fd, size, offset)


def is_special_file(path: str) -> bool:
    """Return whether `path` is a device, a pipe or a descriptor, which must never be replaced."""
    if _parse_descriptor_path(path) is not None:
        return True
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


def open_for_overwrite(path: str) -> BinaryIO:
    fd = _parse_descriptor_path(path)
    # If stdout is redirected to a file, reopening /dev/stdout would create a second file offset.
    return open(path if fd is None else os.dup(fd), "wb")


def _parse_descriptor_path(path: str) -> int | None:
    """Return the file descriptor that a path such as /dev/fd/3 refers to, or None."""
    directory, name = os.path.split(path)
    is_descriptor_number = name.isdecimal() and len(name) <= _MAX_DESCRIPTOR_DIGITS
    if directory in _DESCRIPTOR_DIRECTORIES and is_descriptor_number:
        return int(name)
    return _STANDARD_STREAMS.get(path)


class AtomicFileWriter:
    """Replaces a file atomically. The constructor raises `UsageError` if `path` is not writable."""

    def __init__(self, path: str, mode: int = 0o666) -> None:
        self.path = path
        self._mode = mode
        with wrap_os_error(f"write {path}"):
            self._target = os.path.realpath(path)  # replace a symlink's target, not the symlink
            self._check_writable()

    def replace_contents(self, chunks: Iterable[bytes]) -> None:
        with wrap_os_error(f"write {self.path}", LocalError):
            if is_special_file(self.path):
                with open_for_overwrite(self.path) as file:
                    write_chunks(file.fileno(), chunks)
            else:
                replace_atomically(self._target, chunks, self._mode, native.rename_file)

    def _check_writable(self) -> None:
        fd = _parse_descriptor_path(self.path)
        if fd is not None:
            os.write(fd, b"")
            return
        if self.path.endswith(("/", os.sep)) or os.path.isdir(self._target):
            raise OSError(errno.EISDIR, "it is a directory")
        with suppress(FileNotFoundError):
            os.stat(self.path)  # raises for ENAMETOOLONG and ELOOP
            native.check_writable(self.path)
        if not is_special_file(self.path):
            probe = _make_temporary_path(self._target)
            os.close(os.open(probe, os.O_CREAT | os.O_EXCL, 0o600))
            os.unlink(probe)


def replace_atomically(
    target: str, chunks: Iterable[bytes], mode: int, rename: Callable[[str, str], None]
) -> None:
    """Write a temporary file next to `target`, fsync it, and `rename` it to `target`."""
    temporary_path = _make_temporary_path(target)
    try:
        _write_replacement_file(temporary_path, target, chunks, mode)
        rename(temporary_path, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary_path)
        raise


def _make_temporary_path(target: str) -> str:
    return os.path.join(os.path.dirname(target), f".shannon-{os.urandom(6).hex()}.tmp")


def _write_replacement_file(path: str, target: str, chunks: Iterable[bytes], mode: int) -> None:
    """Create `path` with the owner and permissions of `target`, or with `mode` if there is none."""
    original = None
    if os.path.exists(target):
        original = os.stat(target)
        mode = 0o600  # until `copy_ownership` has run
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | native.O_BINARY, mode)
    with open(fd, "wb", buffering=_WRITE_BUFFER_BYTES) as file:
        if original is not None:
            native.copy_ownership(original, fd)
        file.writelines(chunks)
        file.flush()
        os.fsync(fd)
