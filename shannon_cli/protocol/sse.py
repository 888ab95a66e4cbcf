"""Server-sent events: splits bytes into lines, and extracts the data payloads."""

import re
from collections.abc import Iterable, Iterator

import orjson

from shannon_cli.core import limits
from shannon_cli.core.errors import ShannonError, truncate_for_display
from shannon_cli.protocol.errors import make_invalid_stream_error, make_size_limit_error

DONE_SENTINEL = b"[DONE]"
BOM = b"\xef\xbb\xbf"

# The line prefix before the value: "NAME:", a bare colon (a comment), or an empty line.
_FIELD_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?[ \t]*(?:([A-Za-z][\w-]*)?:|$)")
_BARE_ERROR_PATTERN = re.compile(rb'\s*\{\s*"(?:error"|type":\s*"error").*\}\s*$')
_FIELD_NAME_PREFIX_PATTERN = re.compile(rb"[\xef\xbb\xbf \t]*[a-z]*")


class SseDecoder:
    def __init__(self) -> None:
        self.saw_comment = False  # in the most recent read
        self.ended_with_partial_line = False
        self._is_error_event = False
        self._bytes_since_data = 0

    def split_lines(self, chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
        """Yield, for each of `chunks`, the list of lines that it completes."""
        partial_line = bytearray()
        try:
            for chunk in chunks:
                if self._bytes_since_data > limits.MAX_LINE_BYTES:
                    raise make_size_limit_error("a stream chunk", limits.MAX_LINE_BYTES)
                self._bytes_since_data += len(chunk)
                lines = chunk.splitlines()
                remainder = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
                if lines and partial_line:
                    lines[0] = bytes(partial_line) + lines[0]
                    partial_line.clear()
                partial_line += remainder
                yield lines
        except ShannonError:
            yield self._flush_last_line(bytes(partial_line))  # it may be the terminator
            raise
        yield self._flush_last_line(bytes(partial_line))

    def iter_payloads(self, lines: list[bytes]) -> Iterator[bytes]:
        """Yield each data payload. Raises `IncompleteResponseError` for a malformed line."""
        self.saw_comment = False
        for line in filter(None, lines):
            if line.startswith(b"data: {") and not self._is_error_event:  # fast path
                self._bytes_since_data = 0
                yield line[6:]
            elif line.startswith(b"event: "):
                self._is_error_event = line[7:].strip() == b"error"
            elif data := self._parse_line(line, lines):
                self._bytes_since_data = 0
                yield data

    def _parse_line(self, line: bytes, chunk_lines: list[bytes]) -> bytes | None:
        field = _parse_field(line)
        if field is None:
            raise make_invalid_stream_error(b" ".join(chunk_lines[chunk_lines.index(line) :]))
        name, value = field
        if not name or (name == b"data" and value.startswith(b":")):
            self.saw_comment = True
        elif name == b"event":
            self._is_error_event = value == b"error"
        elif name in (b"data", b"error") and value:
            return self._build_payload(name, value)
        return None

    def _build_payload(self, name: bytes, value: bytes) -> bytes:
        """Wrap a value that only the framing marks as an error in `{"error": ...}`, for step 5."""
        if name == b"data" and not self._is_error_event:
            return value
        self._is_error_event = False
        if not (value.startswith(b"{") and _is_json(value)):
            value = orjson.dumps(truncate_for_display(value))
        return b'{"error":%b}' % value

    def _flush_last_line(self, line: bytes) -> list[bytes]:
        """Return `[line]` if it lacks only its newline, or `[]` if it is blank or partial."""
        if not line.strip():
            return []
        self.ended_with_partial_line = _is_partial_line(line)
        return [] if self.ended_with_partial_line else [line]


def _parse_field(line: bytes) -> tuple[bytes, bytes] | None:
    """Return the field name and value, or None if skipping `line` could lose content."""
    match = _FIELD_PATTERN.match(line)
    if match is None:
        return (b"data", line) if _BARE_ERROR_PATTERN.match(line) else None
    name, value = match[1] or b"", line[match.end() :].strip()
    if name not in (b"", b"data", b"error") and value.startswith(b"{"):  # a corrupt "data"
        return None
    return name, value


def _is_partial_line(line: bytes) -> bool:
    field = _parse_field(line)
    if field is None:
        return _FIELD_NAME_PREFIX_PATTERN.fullmatch(line) is not None
    _, value = field
    return value != DONE_SENTINEL and not _is_json(value)


def _is_json(value: bytes) -> bool:
    try:
        orjson.loads(value)
    except ValueError:
        return False
    return True
