"""Reads records from an unbounded stdin, each as soon as its line is complete."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain

from shannon_cli.attachments.encoding import detect_bom_encoding, is_binary, resolve_codec_name
from shannon_cli.attachments.loader import ReadOptions
from shannon_cli.attachments.text_files import STDIN_FD
from shannon_cli.core import limits
from shannon_cli.core.errors import UsageError, wrap_os_error
from shannon_cli.datasets import records
from shannon_cli.datasets.records import Record
from shannon_cli.system import streams


def stream_stdin_records(
    kind: str | None, read_options: ReadOptions, has_template: bool = True
) -> Iterator[Record]:
    """An invalid line yields a record with `read_error`, so that it does not abort a long run."""
    if kind not in (None, "lines", "jsonl"):
        raise UsageError(f"streaming input must be lines or jsonl, not {kind} (--input-format)")
    detected_kind = None
    for line_number, line in enumerate(_iter_lines(read_options.encoding), 1):
        location = f"stdin, line {line_number}"
        if line is None:
            limit = limits.format_size(limits.MAX_INPUT_BYTES)
            message = f"{location}: it is longer than the limit of {limit}"
            yield Record(location, {}, read_error=message, kind=detected_kind or kind or "lines")
        elif line.strip():
            detected_kind = detected_kind or _detect_kind(line, kind, has_template)
            yield _parse_record(location, line, detected_kind)


def _detect_kind(first_line: str, kind: str | None, has_template: bool) -> str:
    if kind != "lines" and first_line.startswith(records.RESULTS_PREFIX):
        return "results"
    if kind is None and not has_template:
        records.reject_undeclared_json(first_line.encode(), "stdin")
    return kind or "lines"


def _parse_record(location: str, line: str, kind: str) -> Record:
    if "\0" in line and is_binary(line.encode()):
        return Record(location, {}, read_error=f"{location}: it is binary, not text", kind=kind)
    try:
        return Record(location, records.parse_line_fields(line, kind), kind=kind)
    except UsageError as error:
        message = f"{location}: {error.message}"
        return Record(location, {"input": line}, read_error=message, kind=kind)


def _iter_lines(encoding: str | None) -> Iterator[str | None]:
    """Yield lines without terminators. A line over the size limit is discarded, and yields None."""
    fragments: list[str] = []  # of the partial line
    line_length = 0
    for text in chain(_iter_decoded_chunks(encoding), ["\n"]):
        for index, fragment in enumerate(text.split("\n")):
            if index > 0:
                is_too_long = line_length > limits.MAX_INPUT_BYTES
                yield None if is_too_long else "".join(fragments).removeprefix("\ufeff")
                fragments, line_length = [], 0
            line_length += len(fragment)
            if line_length <= limits.MAX_INPUT_BYTES:
                fragments.append(fragment)


def _iter_decoded_chunks(encoding: str | None) -> Iterator[str]:
    """Yield text as it arrives, with U+FFFD for invalid bytes and LF for every line terminator."""
    chunk = _read_stdin_chunk()
    codec = resolve_codec_name(detect_bom_encoding(chunk) or encoding or "utf-8")
    character_decoder = codecs.getincrementaldecoder(codec)("replace")
    decoder = io.IncrementalNewlineDecoder(character_decoder, translate=True)
    try:
        while chunk:
            yield decoder.decode(chunk)
            chunk = _read_stdin_chunk()
        yield decoder.decode(b"", final=True)
    except UnicodeError:  # UTF-16 without a BOM has no known byte order
        raise UsageError(f"stdin is not valid {codec}") from None


def _read_stdin_chunk() -> bytes:
    with wrap_os_error("read stdin"):
        return streams.read_chunk(STDIN_FD) or b""
