"""Reads many small byte ranges of an append-only file."""

from shannon_cli.system.files import read_at

_READ_AHEAD_BYTES = 1 << 16


class SpanReader:
    """Reads ahead, because access is usually sequential. Thread-safe."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._block = 0, b""  # offset and data, in one tuple for atomic replacement

    def read(self, start: int, size: int) -> bytes:
        block_start, block = self._block
        if start < block_start or start + size > block_start + len(block):
            is_sequential = 0 <= start - block_start <= len(block)
            read_size = max(size, _READ_AHEAD_BYTES) if is_sequential else size
            block_start, block = self._block = start, read_at(self._fd, read_size, start)
        offset = start - block_start
        return block[offset : offset + size]
