"""The input of a batch: lines, JSON, a table, a directory, or the results of an earlier batch."""

import os
import re
from collections.abc import Collection, Iterator

from shannon_cli.attachments import documents, text_files
from shannon_cli.attachments.encoding import to_utf8
from shannon_cli.attachments.loader import ReadOptions, read_attachment
from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import UsageError
from shannon_cli.core.interfaces import NoticeCallback
from shannon_cli.datasets import records
from shannon_cli.datasets.records import Record

_JSON_EXTENSIONS = ("jsonl", "ndjson", "json")
_DELIMITED_FORMATS = ("csv", "tsv")


class BatchSource:
    """The attribute `kind` is "lines", "jsonl", "table", "directory" or "results"."""

    def __init__(
        self,
        path: str,
        kind: str | None,
        read_options: ReadOptions,
        sheet_name: str | None,
        print_notice: NoticeCallback,
    ) -> None:
        """`path` is "-" for stdin. `kind` is "lines", "jsonl", "csv", "tsv", or None to detect."""
        self.name = "stdin" if path == "-" else path
        self.base_directory = os.path.dirname(path) or "."  # for file names in rows
        self.delimiter = ","  # for CSV output; set when the first record is read
        self._read_options = read_options
        self._sheet_name = sheet_name
        self._print_notice = print_notice
        self._is_format_explicit = kind is not None
        self._format = kind or _detect_format_by_extension(path)
        self._data = b""
        if path != "-" and os.path.isdir(path):
            self.base_directory = path
            self._format = "directory"
        else:
            self._load_data(path)
        if sheet_name is not None and self._format != "workbook":
            raise UsageError(f"{self.name} is not a workbook, but --sheet is {sheet_name!r}")
        self.kind = self._detect_kind()

    def iter_records(
        self, required_columns: list[str], has_template: bool, output_paths: Collection[str]
    ) -> Iterator[Record]:
        """A table must have `required_columns`. A directory skips `output_paths`."""
        if self.kind == "directory":
            return self._iter_file_records(output_paths)
        if self.kind == "table":
            return self._iter_table_records(required_columns)
        if self._format == "array":
            return records.iter_array_records(self._data, self.name, self.kind)
        if self.kind == "lines" and not self._is_format_explicit and not has_template:
            records.reject_undeclared_json(self._data, self.name)
        return records.iter_line_records(self._data, self.name, self.kind)

    def close(self) -> None:
        """Release the data, which may be large."""
        self._data = b""

    def _load_data(self, path: str) -> None:
        """Read the data. Its content may override the format."""
        if path == "-":
            data = text_files.read_stdin(self._print_notice, limits.MAX_BATCH_INPUT_BYTES)
        else:
            data = text_files.read_file(path, limits.MAX_BATCH_INPUT_BYTES)
        data = text_files.decompress_gzip(data, self.name, limits.MAX_BATCH_INPUT_BYTES)
        if documents.is_document(data):
            self._data = data
            self._format = "workbook"
            return
        # A table is a spreadsheet export in any code page, even when it is piped.
        is_piped = path == "-" and self._format not in _DELIMITED_FORMATS
        self._data = to_utf8(data, self.name, self._read_options.encoding, is_piped)
        may_be_results = self._format == "jsonl" or not self._is_format_explicit
        if may_be_results and self._data.startswith(records.RESULTS_PREFIX.encode()):
            self._format = "results"
        elif self._format == "jsonl" and re.match(rb"\s*\[", self._data):
            self._format = "array"

    def _detect_kind(self) -> str:
        if self._format in (*_DELIMITED_FORMATS, "workbook"):
            return "table"
        if self._format != "array":
            return self._format
        return "lines" if re.match(rb'\s*\[\s*"', self._data) else "jsonl"

    def _iter_table_records(self, required_columns: list[str]) -> Iterator[Record]:
        if self._format == "workbook":
            from shannon_cli.datasets.xlsx_reader import iter_sheet_records

            rows = iter_sheet_records(self._data, self.name, self._sheet_name, required_columns)
        else:
            from shannon_cli.datasets.csv_reader import DelimitedTable

            table = DelimitedTable(self._data, self.name, required_columns, self._format == "tsv")
            self.delimiter = ";" if table.delimiter == ";" else ","
            rows = table.iter_records()
        for location, fields in rows:
            yield Record(location, fields)

    def _iter_file_records(self, output_paths: Collection[str]) -> Iterator[Record]:
        from shannon_cli.attachments.directories import FileSearch

        options = self._read_options
        search = FileSearch(self.base_directory, options.exclude, output_paths, restricted=False)
        for path, relative_path, read_error in search.iter_files():
            fields = {"name": jsonio.repair_surrogates(relative_path), "input": ""}
            if read_error:
                yield Record(path, fields, read_error=read_error)
                continue
            try:
                attachment = read_attachment(path, options, self._print_notice)
            except UsageError as error:
                yield Record(path, fields, read_error=error.message, error_code=error.code)
            else:
                yield Record(path, fields | {"input": attachment.utf8.decode()}, attachment.images)


def _detect_format_by_extension(path: str) -> str:
    extension = os.path.splitext(path.lower().removesuffix(".gz"))[1].removeprefix(".")
    if extension in _DELIMITED_FORMATS:
        return extension
    return "jsonl" if extension in _JSON_EXTENSIONS else "lines"
