"""Splits long input into chunks at page or line boundaries.

A chunk that starts inside a page or a table repeats the page marker and the table header.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shannon_cli.attachments.loader import PAGE_MARKER_PATTERN
from shannon_cli.prompts.builder import join_paragraphs, wrap_file

_MIN_CHUNK_BYTES = 200  # if a server rejects a chunk this small, size is not the cause
_SPLIT_DELIMITERS = (b"\n", b" ")  # in order of preference, if there is no page boundary
_CONTINUATION_BYTES = range(0x80, 0xC0)  # of a character in UTF-8
_PAGE_MARKER_PATTERN = re.compile(PAGE_MARKER_PATTERN.pattern.encode(), re.MULTILINE)
_TABLE_HEADER_PATTERN = re.compile(rb"^\|.*\|\r?\n\|[ :|-]+\|\r?\n", re.MULTILINE)  # in Markdown
_DELIMITED_FILE_PATTERN = re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE)
_MAX_HEADER_BYTES = 4096


class TextSpan(NamedTuple):
    """A byte range of one input. The bytes are not copied until the chunk is rendered."""

    file_name: str | None  # None for stdin
    utf8: bytes
    start: int
    end: int
    page_marker: bytes = b""  # the last one before `start`
    table_header: bytes = b""  # the last one before `start`

    @classmethod
    def from_bytes(cls, file_name: str | None, utf8: bytes) -> "TextSpan":
        return cls(file_name, utf8, 0, len(utf8))

    @property
    def size(self) -> int:
        return self.end - self.start

    def render_text(self) -> str:
        utf8 = self._build_context_header() + self.utf8[self.start : self.end]
        return utf8.decode() if self.file_name is None else wrap_file(self.file_name, utf8)

    def split_at(self, offset: int) -> tuple["TextSpan", "TextSpan"]:
        page_marker, table_header = self.page_marker, self.table_header
        for marker_match in _PAGE_MARKER_PATTERN.finditer(self.utf8, self.start, offset):
            page_marker = marker_match[0] + b"\n"
        search_end = offset + _MAX_HEADER_BYTES  # `offset` may be between a header's two lines
        for header in _TABLE_HEADER_PATTERN.finditer(self.utf8, self.start, search_end):
            if header.start() < offset:
                table_header = header[0]
        remainder = self._replace(start=offset, page_marker=page_marker, table_header=table_header)
        return self._replace(end=offset), remainder

    def _build_context_header(self) -> bytes:
        if self.start == 0 or _PAGE_MARKER_PATTERN.match(self.utf8, self.start):
            return b""
        header = b""
        if _DELIMITED_FILE_PATTERN.search(self.file_name or ""):
            header = self.utf8[: self.utf8.find(b"\n", 0, _MAX_HEADER_BYTES) + 1]
        elif self._is_start_inside_table():
            header = self.table_header
        return self.page_marker + header

    def _is_start_inside_table(self) -> bool:
        is_table_row = self.utf8.startswith(b"|", self.start)
        is_table_header = _TABLE_HEADER_PATTERN.match(self.utf8, self.start) is not None
        return is_table_row and not is_table_header and len(self.table_header) <= _MAX_HEADER_BYTES


Chunk = Sequence[TextSpan]


def render_chunk(chunk: Chunk) -> str:
    return join_paragraphs(*(span.render_text() for span in chunk))


def get_chunk_size(chunk: Chunk) -> int:
    return sum(span.size for span in chunk)


def split_into_chunks(spans: Sequence[TextSpan], max_bytes: int) -> list[Chunk]:
    """Group `spans` into chunks of up to `max_bytes`, splitting only spans that exceed it."""
    chunks: list[list[TextSpan]] = []
    remaining_bytes = 0
    for input_span in spans:
        for span in _split_span(input_span, max_bytes):
            if span.size > remaining_bytes or not chunks:
                chunks.append([])
                remaining_bytes = max_bytes
            chunks[-1].append(span)
            remaining_bytes -= span.size + len(span.file_name or "")
    return list(chunks)


def can_bisect_chunk(chunk: Chunk) -> bool:
    return get_chunk_size(chunk) > _MIN_CHUNK_BYTES


def bisect_chunk(chunk: Chunk) -> list[Chunk]:
    if len(chunk) > 1:
        middle = len(chunk) // 2
        return [chunk[:middle], chunk[middle:]]
    span = chunk[0]
    middle = _find_split_offset(span._replace(end=span.start + span.size // 2))
    return [[half] for half in span.split_at(middle)]


def _split_span(span: TextSpan, max_bytes: int) -> Iterator[TextSpan]:
    while span.size > max_bytes:
        end = _find_split_offset(span._replace(end=span.start + max_bytes))
        first_span, span = span.split_at(end)
        yield first_span
    yield span


def _find_split_offset(span: TextSpan) -> int:
    """Return the last page start in the second half of `span`, else the last line or word start."""
    utf8, start, end = span.utf8, span.start, span.end
    middle = start + span.size // 2
    if span.file_name is not None:
        page_markers = list(_PAGE_MARKER_PATTERN.finditer(utf8, middle + 1, end))
        if page_markers:
            return page_markers[-1].start()
    # Search the entire span: a small chunk is preferable to a split line.
    for delimiter in _SPLIT_DELIMITERS:
        delimiter_offset = utf8.rfind(delimiter, start, end)
        if delimiter_offset > start:
            return delimiter_offset + 1
    while utf8[end] in _CONTINUATION_BYTES:
        end -= 1
    return end
