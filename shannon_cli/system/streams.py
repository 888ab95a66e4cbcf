"""Reading from a descriptor, which may be a file, a pipe or a terminal."""

import errno
import os
import stat

from shannon_cli.core import limits
from shannon_cli.system.platform import native

is_terminal = native.is_terminal


def open_binary(path: str) -> int:
    """Open `path` for reading. The caller closes the descriptor."""
    if os.path.isdir(path):  # the error would otherwise differ between platforms
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    return os.open(path, os.O_RDONLY | native.O_BINARY)


def read_chunk(fd: int, timeout: float | None = None) -> bytes | None:
    """Return the available bytes, b"" at end of file, or None after `timeout` seconds."""
    return native.read_bytes(fd, limits.MIB, timeout)


def is_ansi_terminal(fd: int) -> bool:
    """Return whether `fd` is a terminal that supports colour and cursor movement."""
    return is_terminal(fd) and native.supports_ansi_escapes()


def is_regular_file(fd: int) -> bool:
    return stat.S_ISREG(os.fstat(fd).st_mode)
