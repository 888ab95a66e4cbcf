"""Format detection for the input of a batch, and streaming input from stdin."""

import csv

import pytest

from shannon_cli.attachments.loader import ReadOptions
from shannon_cli.core import limits
from shannon_cli.core.errors import ErrorCode, UsageError
from shannon_cli.datasets.source import BatchSource
from shannon_cli.datasets.stream_reader import stream_stdin_records
from shannon_cli.system import streams

RESULT_LINE = b'{"batch_format":1,"id":"a"}\n'


@pytest.fixture
def stdin(monkeypatch):
    """The byte chunks that have not been read yet."""
    chunks = []
    monkeypatch.setattr(streams, "read_chunk", lambda *_: chunks.pop(0) if chunks else b"")
    return chunks


def make_source(path, content, kind=None):
    path.write_bytes(content)
    return BatchSource(str(path), kind, ReadOptions(), None, print)


@pytest.mark.parametrize(
    ("input_format", "kind"), [(None, "results"), ("jsonl", "results"), ("lines", "lines")]
)
def test_results_file_is_detected_unless_format_is_lines(tmp_path, input_format, kind):
    assert make_source(tmp_path / "in.csv", RESULT_LINE, input_format).kind == kind


def test_short_row_is_padded_unless_it_ends_between_required_columns(tmp_path):
    table = make_source(tmp_path / "in.csv", b"id,a,b\nTotal\n1,x\n")
    assert [record.fields for record in table.iter_records(["a", "b"], True, [])] == [
        {"id": "Total", "a": "", "b": ""},
        {"id": "1", "a": "x"},
    ]


def test_large_csv_cell_does_not_change_the_global_field_size_limit(tmp_path):
    original_limit = csv.field_size_limit()
    cell = "a" * 2**20
    table = make_source(tmp_path / "in.csv", f"prompt\n{cell}\n".encode())
    [record] = table.iter_records(["prompt"], False, [])
    assert record.fields == {"prompt": cell}
    assert csv.field_size_limit() == original_limit


def test_stream_yields_line_before_reading_next_chunk(stdin):
    stdin += [b"one\r\ntw", b"o\n"]
    assert next(stream_stdin_records(None, ReadOptions())).fields == {"input": "one"}
    assert stdin == [b"o\n"]


def test_stream_decodes_lines_from_single_byte_chunks(stdin):
    stdin += [bytes([byte]) for byte in "\ufeffé\r\n\r\n😀\rlast".encode()]
    records = stream_stdin_records(None, ReadOptions())
    assert [(record.location, record.fields["input"]) for record in records] == [
        ("stdin, line 1", "é"),
        ("stdin, line 3", "😀"),
        ("stdin, line 4", "last"),
    ]


def test_stream_continues_after_malformed_or_oversized_line(stdin, monkeypatch):
    monkeypatch.setattr(limits, "MAX_INPUT_BYTES", 20)
    stdin += [b"{broken\n", b"a" * 15, b"a" * 15, b'\n{"a": 1}\n']
    malformed, oversized, valid = stream_stdin_records("jsonl", ReadOptions())
    assert "line 1: not valid JSON" in malformed.read_error
    assert "line 2: it is longer than the limit" in oversized.read_error
    assert valid.fields == {"a": 1}


def test_stream_detects_results_format(stdin):
    stdin.append(RESULT_LINE)
    [record] = stream_stdin_records(None, ReadOptions())
    assert record.kind == "results"
    assert record.fields == {"batch_format": 1, "id": "a"}


def test_stream_of_json_requires_explicit_format(stdin):
    stdin.append(b'{"prompt": "a"}\n')
    with pytest.raises(UsageError) as error_info:
        next(stream_stdin_records(None, ReadOptions(), has_template=False))
    assert error_info.value.code is ErrorCode.UNSPECIFIED_FORMAT
