"""Reads a file or stdin into memory, up to a size limit."""

import io
import os
from typing import Any

from shannon_cli.attachments.encoding import FILE_PREFIX_BYTES, BinaryInputError, to_utf8
from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import UsageError, add_error_location, wrap_os_error
from shannon_cli.core.interfaces import NoticeCallback
from shannon_cli.system import streams

STDIN_FD = 0
_STDIN_NOTICE_TIMEOUT_SECONDS = 3.0


class InputTooLargeError(UsageError):
    """`file_prefix` holds the first bytes, from which the caller can detect the file type."""

    def __init__(self, name: str, max_bytes: int, file_prefix: bytes = b"") -> None:
        message = f"{name} is larger than the limit of {limits.format_size(max_bytes)}"
        super().__init__(message, "Split the input.")
        self.file_prefix = file_prefix


def read_file(path: str, max_bytes: int = limits.MAX_INPUT_BYTES) -> bytes:
    """Raises UsageError for an OSError too, so that it fails one row of a batch and not all."""
    if "\0" in path:
        raise UsageError(f"invalid file name {path!r}: it contains a NUL character")
    with wrap_os_error(f"read {path}"), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > max_bytes:
            raise InputTooLargeError(path, max_bytes, file.read(FILE_PREFIX_BYTES))
        # A pipe or a device reports a size of 0.
        return file.read() if size else _read_bounded(file, path, max_bytes)


def read_stdin(print_notice: NoticeCallback, max_bytes: int = limits.MAX_INPUT_BYTES) -> bytes:
    """Read until EOF, with no deadline. An idle pipe causes one notice."""
    buffer = io.BytesIO()
    timeout = None if streams.is_terminal(STDIN_FD) else _STDIN_NOTICE_TIMEOUT_SECONDS
    with wrap_os_error("read stdin"):
        while (chunk := streams.read_chunk(STDIN_FD, timeout)) != b"":
            if chunk is None:
                print_notice("waiting for stdin to end")
                timeout = None
                continue
            buffer.write(chunk)
            if buffer.tell() > max_bytes:
                raise InputTooLargeError("stdin", max_bytes)
    return buffer.getvalue()


def decompress_gzip(data: bytes, name: str, max_bytes: int) -> bytes:
    """Data without the gzip signature is returned unchanged."""
    if not data.startswith(b"\x1f\x8b\x08"):
        return data
    import gzip
    import zlib

    try:
        return _read_bounded(gzip.open(io.BytesIO(data)), f"{name}, decompressed,", max_bytes)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{name} is a corrupt gzip file ({error})") from None


def convert_stdin_to_utf8(data: bytes, encoding: str | None = None) -> bytes:
    try:
        return to_utf8(data, "stdin", encoding, is_piped=True)
    except BinaryInputError:
        raise BinaryInputError("stdin", "Attach an image or a document as a file.") from None


def decode_stdin_text(data: bytes, encoding: str | None = None) -> str:
    return convert_stdin_to_utf8(data, encoding).decode()


def read_text_file(path: str, encoding: str | None = None) -> str:
    return to_utf8(read_file(path), path, encoding).decode()


def read_json_file(path: str) -> Any:
    text = read_text_file(path)
    with add_error_location(path):
        return jsonio.parse_user_json(text)


def _read_bounded(file: io.BufferedIOBase, name: str, max_bytes: int) -> bytes:
    buffer = io.BytesIO()
    while chunk := file.read(limits.MIB):
        buffer.write(chunk)
        if buffer.tell() > max_bytes:
            raise InputTooLargeError(name, max_bytes, bytes(buffer.getbuffer()[:FILE_PREFIX_BYTES]))
    return buffer.getvalue()
