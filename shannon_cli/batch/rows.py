"""The validated rows of a batch, spooled to disk so that memory does not grow with their text."""

import tempfile
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shannon_cli.attachments.loader import Attachment
from shannon_cli.batch.fingerprint import FINGERPRINT_SIZE_BYTES, FingerprintArray
from shannon_cli.batch.results import build_line_prefix
from shannon_cli.batch.row_requests import RowContent
from shannon_cli.batch.row_validator import RowValidator, SkippedRow, ValidatedRow
from shannon_cli.batch.span_reader import SpanReader
from shannon_cli.core import jsonio
from shannon_cli.core.errors import (
    ErrorCode,
    LocalError,
    UsageError,
    truncate_for_display,
    with_error_location,
    wrap_os_error,
)
from shannon_cli.core.request import Request
from shannon_cli.datasets.records import Record

_WRITE_ACTION = "write a temporary file"


class Row(NamedTuple):
    row_index: int  # in the spool, from 0
    row_id: str
    content: RowContent
    request: Request  # its request when it is not packed
    fingerprint: bytes


class RowSpool:
    """On disk, a row is three lines of JSON: its id, its fields, and its files and images."""

    def __init__(self, row_validator: RowValidator) -> None:
        self.row_validator = row_validator
        self.request_builder = row_validator.request_builder
        self._uses_row_numbers_as_ids = False  # because the ids in the input repeat
        with wrap_os_error(_WRITE_ACTION, LocalError):
            self._file = tempfile.TemporaryFile(buffering=1 << 18)  # noqa: SIM115
        self.clear()

    def __len__(self) -> int:
        return len(self.id_hashes)

    def clear(self) -> None:
        self.columns: dict[str, None] = {}  # an ordered set of the field names of all rows
        self.skipped_rows: dict[int, SkippedRow] = {}
        self.id_hashes = array("q")
        self.fingerprints = FingerprintArray()
        self._end_offsets = array("q", [0])
        self._file.truncate(self._file.seek(0))
        self._reader = SpanReader(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def load_records(self, records: Iterable[Record]) -> None:
        """Validate and append every record. Raises UsageError for the first invalid one."""
        seen_ids: set[str] = set()
        builder = self.request_builder
        may_have_ids = builder.input_kind != "lines" or builder.options.id_field
        for row_number, record in enumerate(records, 1):
            try:
                row = self.row_validator.validate_record(record)
                row_id = row.explicit_id or str(row_number)
                if row_id in seen_ids:
                    self._handle_duplicate_id(row_id)
            except UsageError as error:
                raise with_error_location(record.location, error) from None
            if may_have_ids:
                seen_ids.add(row_id)
            self.append_row(row_id, row, flush=False)
        with wrap_os_error(_WRITE_ACTION, LocalError):
            self._file.flush()
        if self._uses_row_numbers_as_ids:
            self.id_hashes = array("q", (hash(str(index + 1)) for index in range(len(self))))

    def append_row(self, row_id: str, row: ValidatedRow, flush: bool = True) -> None:
        """A row cannot be read until it has been flushed."""
        fields, files, images = row.content
        data = jsonio.dump_line(row_id) + jsonio.dump_line(fields)
        if files or images:
            texts = [(file.name, file.utf8.decode(), file.images) for file in files]
            data += jsonio.dumps([texts, images])
        try:
            self._end_offsets.append(self._end_offsets[-1] + self._file.write(data))
            if flush:
                self._file.flush()
        except OSError:
            with wrap_os_error(_WRITE_ACTION, LocalError):  # too slow to enter for every row
                raise
        if isinstance(row.fingerprint, SkippedRow):
            self.skipped_rows[len(self)] = row.fingerprint
            self.fingerprints.append(bytes(FINGERPRINT_SIZE_BYTES))
        else:
            self.fingerprints.append(row.fingerprint)
        self.id_hashes.append(hash(row_id))
        if not self.columns.keys() >= fields.keys():
            self.columns |= dict.fromkeys(fields)

    def get_sendable_indices(self, start_index: int = 0) -> Sequence[int]:
        indices = range(start_index, len(self))
        if not self.skipped_rows:
            return indices
        return [index for index in indices if index not in self.skipped_rows]

    def read_line_prefix(self, row_index: int) -> bytes:
        id_json, fields_json, _ = self._read_row_lines(row_index)
        return build_line_prefix(id_json, fields_json)

    def read_fields_json(self, row_index: int) -> bytes:
        return self._read_row_lines(row_index)[1]

    def read_row(self, row_index: int) -> Row:
        id_json, fields_json, attachments_json = self._read_row_lines(row_index)
        content = RowContent(jsonio.loads_trusted(fields_json))
        if attachments_json:
            files, images = jsonio.loads_trusted(attachments_json)
            attachments = [Attachment(name, text.encode(), urls) for name, text, urls in files]
            content = RowContent(content.fields, attachments, images)
        request = self.request_builder.build_request(content)
        row_id = jsonio.loads_trusted(id_json)
        return Row(row_index, row_id, content, request, self.fingerprints[row_index])

    def _handle_duplicate_id(self, row_id: str) -> None:
        builder = self.request_builder
        if builder.input_kind not in ("table", "results") or builder.options.id_field:
            message = f"duplicate row id {truncate_for_display(row_id, 80)!r}"
            raise UsageError(message, "Row ids must be unique.", code=ErrorCode.INVALID_ROW_ID)
        self._uses_row_numbers_as_ids = True  # the ids are plain data, or come from several runs

    def _read_row_lines(self, row_index: int) -> list[bytes]:
        start, end = self._end_offsets[row_index], self._end_offsets[row_index + 1]
        lines = self._reader.read(start, end - start).split(b"\n")
        if self._uses_row_numbers_as_ids:
            lines[0] = b'"%d"' % (row_index + 1)
        return lines
