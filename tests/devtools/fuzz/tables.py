"""Arbitrary batch input is read or rejected, and a table from `csv.writer` round-trips."""

import csv
import io
import re
from unittest.mock import patch

from shannon_cli.attachments.loader import ReadOptions
from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError
from shannon_cli.datasets.source import BatchSource
from shannon_cli.datasets.stream_reader import stream_stdin_records
from tests.devtools.fuzz.choices import FuzzedDataProvider, split_into_chunks


def read_row_fields(data, kind, columns=("prompt",), encoding="utf-8"):
    """Return the fields of each row, or None if the input is rejected."""
    with patch("shannon_cli.attachments.text_files.read_file", lambda *_: data):
        try:
            source = BatchSource("no such file", kind, ReadOptions(encoding=encoding), None, print)
            return [record.fields for record in source.iter_records(list(columns), False, [])]
        except UsageError:
            return None


def read_stream_records(chunks, kind):
    with patch("shannon_cli.system.streams.read_chunk", lambda *_: next(chunks, b"")):
        try:
            return list(stream_stdin_records(kind, ReadOptions()))
        except UsageError:
            return None


def check_any_bytes(choices):
    kind = choices.pick_value([None, "lines", "jsonl", "csv", "tsv"])
    encoding = choices.pick_value(["utf-8"] * 15 + [None])  # detection is slow third-party code
    data = choices.consume_remaining_bytes()
    rows = read_row_fields(data, kind, encoding=encoding) or []
    assert len(rows) <= len(data)
    for fields in rows:
        assert isinstance(fields, dict)
        jsonio.dump_line(fields)


def check_written_table(choices):
    delimiter = choices.pick_value(",;\t|")
    quoting = choices.pick_value([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    text = choices.consume_remaining_bytes().decode(errors="replace")
    text = re.sub(r"[\x00\x02-\x08\x0e-\x1f]", "", text)
    rows = [{"id": str(index), "prompt": cell} for index, cell in enumerate(text.split("\1"))]
    file = io.StringIO()
    writer = csv.DictWriter(file, ["id", "prompt"], delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    parsed_rows = read_row_fields(file.getvalue().encode(), "csv", ["id", "prompt"])
    if parsed_rows is not None:  # a cell may resemble a wider header or an unterminated quote
        assert parsed_rows == rows
    else:
        assert "prompt" in text.lower() or "\t" in text


def check_stream_chunking(choices):
    kind = choices.pick_value([None, "lines", "jsonl"])
    chunk_size = 4 + choices.pick_index(9)  # a BOM is never split
    data = choices.consume_remaining_bytes()
    chunks = split_into_chunks(data, chunk_size)
    assert read_stream_records(iter([data]), kind) == read_stream_records(iter(chunks), kind)


def check_input(data):
    choices = FuzzedDataProvider(data)
    choices.pick_value([check_any_bytes, check_written_table, check_stream_chunking])(choices)


SEEDS = [
    b'\0\3\0Title\nid;prompt;;id\n1;"a\n""b"""\n',
    b'\0\4\0```\nid\tprompt\n1\t"a"\n```',
    b'\0\2\0{"prompt": NaN}\n{"a": [1e400, "\\ud83d"]}\n',
    b'\0\2\0[{"prompt": "a"}, {}]',
    b'\0\0\0{"batch_format":1,"id":"a"}\n',
    b"\0\1\x0f\xff\xfea\0\n\0",
    b'\1\0\0a, "b"\r\n\1 c;d\1',
    b'\2\2\0\xef\xbb\xbf{"a": 1}\r\n\xc3\xa9\rlast',
]
