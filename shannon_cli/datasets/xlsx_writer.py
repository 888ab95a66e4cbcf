"""Writes batch results as a workbook. A cell has its JSON value's type, and is never a formula."""

import tempfile
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import LocalError, wrap_os_error
from shannon_cli.datasets import csv_writer

# Excel's limits
_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MAX_CELL_UTF16_UNITS = 32_767
_MAX_DIGITS = 15

_TRUNCATION_SUFFIX = " [cut: too long for a cell]"


def generate_xlsx_chunks(
    read_results: csv_writer.ResultsReader, columns: list[str], has_data: bool
) -> Iterator[bytes]:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    rows = csv_writer.iter_rows(read_results, columns, has_data, include_errors=True)
    with (
        wrap_os_error("write a temporary file", LocalError),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_directory,
        tempfile.TemporaryFile() as file,
    ):
        options = {"constant_memory": True, "tmpdir": temp_directory, "use_zip64": True}
        workbook = xlsxwriter.Workbook(file, options)
        _fill_workbook(workbook, rows)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        file.seek(0)
        while chunk := file.read(limits.MIB):
            yield chunk


def _fill_workbook(workbook: Any, rows: Iterator[list[Any]]) -> None:
    """Write `rows`, continuing on a new worksheet after `_MAX_ROWS`."""
    header = next(rows)
    if len(header) > _MAX_COLUMNS:
        raise LocalError(f"too many columns for xlsx: {len(header):,} (maximum {_MAX_COLUMNS:,})")
    worksheet = _add_sheet(workbook, header)
    for result_index, cells in enumerate(rows):
        sheet_index, row_offset = divmod(result_index, _MAX_ROWS - 1)
        if sheet_index and not row_offset:
            worksheet = _add_sheet(workbook, header)
        _write_row(worksheet, row_offset + 1, cells)


def _add_sheet(workbook: Any, header: list[str]) -> Any:
    worksheet = workbook.add_worksheet()
    worksheet.freeze_panes(1, 0)
    worksheet.set_column(0, len(header) - 1, 20)
    worksheet.set_row(0, None, workbook.add_format({"bold": True}))
    _write_row(worksheet, 0, header)
    return worksheet


def _write_row(worksheet: Any, row_index: int, cells: list[Any]) -> None:
    for column_index, value in enumerate(cells):
        if isinstance(value, bool):
            worksheet.write_boolean(row_index, column_index, value)
        elif isinstance(value, int | float | Decimal) and _is_representable_number(value):
            worksheet.write_number(row_index, column_index, float(value))
        elif value not in (None, ""):
            _write_text(worksheet, row_index, column_index, _truncate_text(jsonio.to_text(value)))


def _is_representable_number(value: int | float | Decimal) -> bool:
    """A fraction may be rounded, but a long integer is an id and must retain all its digits."""
    magnitude = Decimal(value).copy_abs()
    return magnitude == 0 or Decimal("1e-307") < magnitude < 10**_MAX_DIGITS


def _write_text(worksheet: Any, row_index: int, column_index: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would write this as raw rich-text XML. As fragments, it is escaped.
        worksheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        worksheet.write_string(row_index, column_index, text)


def _truncate_text(text: str) -> str:
    if len(utf16_bytes := text.encode("utf-16-le")) <= 2 * _MAX_CELL_UTF16_UNITS:
        return text
    truncated_bytes = utf16_bytes[: 2 * (_MAX_CELL_UTF16_UNITS - len(_TRUNCATION_SUFFIX))]
    return truncated_bytes.decode("utf-16-le", "ignore") + _TRUNCATION_SUFFIX
