"""A line-oriented, append-only file with an exclusive lock."""

import io
import os
from collections.abc import Iterable, Iterator
from typing import Any

from shannon_cli.core.errors import LocalError, wrap_os_error
from shannon_cli.system import files
from shannon_cli.system.platform import native

_OPEN_FLAGS = os.O_RDWR | os.O_CREAT | os.O_APPEND | native.O_BINARY
_READ_BUFFER_BYTES = 256 * 1024


class LockedFile:
    """The constructor raises BlockingIOError if the file is locked. Readers are not blocked.

    A file that the constructor created is removed if it is still empty on `close`. The caller
    must serialize writes from multiple threads.
    """

    def __init__(self, path: str, mode: int = 0o666) -> None:
        self.path = path
        self._mode = mode
        self._remove_if_empty = not os.path.exists(path)
        self._handle = native.LockedHandle(path, _OPEN_FLAGS, mode)
        self.fd = self._handle.fd
        self.size = os.fstat(self.fd).st_size

    @classmethod
    def create_temporary(cls) -> "LockedFile":
        """Create a private file that is removed when the process exits, even after a crash."""
        import tempfile

        fd, path = tempfile.mkstemp(prefix="shannon-")
        os.close(fd)
        file = cls(path)
        file._handle.remove_at_exit()
        file.fd = file._handle.fd
        return file

    def iter_lines(self) -> Iterator[bytes]:
        """Iterate from offset 0. Each line includes its newline, except possibly the last."""
        return io.BufferedReader(_OffsetReader(self.fd), _READ_BUFFER_BYTES)

    def truncate_partial_line(self, size: int) -> None:
        """Truncate to `size`, the offset of a partial last line, and ensure a final newline."""
        with wrap_os_error(f"write {self.path}", LocalError):
            if size < self.size:
                with native.FILE_OFFSET_LOCK:
                    os.ftruncate(self.fd, size)
                self.size = size
            if size > 0 and files.read_at(self.fd, 1, size - 1) != b"\n":
                self.append_bytes(b"\n")

    def append_bytes(self, data: bytes, sync: bool = False) -> int:
        """Append all of `data` and return its offset, or append nothing and raise LocalError."""
        start_offset = self.size
        with wrap_os_error(f"write {self.path}", LocalError), native.FILE_OFFSET_LOCK:
            try:
                files.write_all(self.fd, data)
                if sync:
                    os.fsync(self.fd)
            except OSError:
                os.ftruncate(self.fd, start_offset)
                raise
        self.size += len(data)
        return start_offset

    def sync_to_disk(self) -> None:
        with wrap_os_error(f"write {self.path}", LocalError):
            os.fsync(self.fd)

    def replace_contents(self, chunks: Iterable[bytes]) -> None:
        """Replace the file atomically. `chunks` may read from it. Only `close` may follow."""
        with wrap_os_error(f"write {self.path}", LocalError):
            target = os.path.realpath(self.path)
            files.replace_atomically(target, chunks, self._mode, self._handle.replace_with)
        self._remove_if_empty = False

    def remove_file(self) -> None:
        """Only `close` may follow."""
        with wrap_os_error(f"remove {self.path}", LocalError):
            self._handle.remove_file()
        self._remove_if_empty = False

    def close(self) -> None:
        try:
            if self._remove_if_empty and self.size == 0:
                self.remove_file()
        finally:
            self._handle.close()


class _OffsetReader(io.RawIOBase):
    """A reader with its own offset, which appends to `fd` do not move."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = files.read_at(self._fd, len(buffer), self._offset)
        buffer[: len(chunk)] = chunk
        self._offset += len(chunk)
        return len(chunk)
