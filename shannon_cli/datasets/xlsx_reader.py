"""Reads one worksheet as the input table of a batch."""

from collections.abc import Iterator
from itertools import chain, islice

from shannon_cli.attachments import documents
from shannon_cli.attachments.documents.ooxml_archive import open_archive
from shannon_cli.attachments.documents.workbook import (
    UNEVALUATED_FORMULA_PREFIX,
    Grid,
    MergedRange,
    Sheet,
    Workbook,
)
from shannon_cli.attachments.table_rows import Row
from shannon_cli.attachments.text_files import InputTooLargeError
from shannon_cli.core import limits
from shannon_cli.core.errors import ErrorCode, UsageError, truncate_for_display
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.datasets.header import MAX_HEADER_SEARCH_ROWS, HeaderCandidate, Table

_RECALCULATE_HINT = "Open the workbook in a spreadsheet program and save it, to store the values."


def iter_sheet_records(
    data: bytes, name: str, sheet_name: str | None, required_columns: list[str]
) -> Iterator[tuple[str, JsonObject]]:
    if documents.is_pdf(data):
        raise _make_not_a_table_error(name)
    with open_archive(data, name) as archive:
        if archive.root.tag != "workbook":
            raise _make_not_a_table_error(name)
        workbook = Workbook(archive)
        if sheet_name is None:
            sheet, grid = _find_only_nonempty_sheet(workbook, name)
        else:
            sheet = _find_sheet_by_name(workbook, name, sheet_name)
            grid = workbook.read_grid(sheet)
        first_rows = list(islice(grid.rows, MAX_HEADER_SEARCH_ROWS))
        candidates = [HeaderCandidate(row_number, cells) for row_number, cells in first_rows]
        table = Table(f"{name}, sheet {sheet.name}", "row", required_columns, candidates)
        rows: Iterator[Row] = chain(first_rows, grid.rows)
        if grid.merges:
            rows = _fill_merged_cells(table, rows, grid.merges)
        rows = _reject_unevaluated_formulas(table, rows)
        yield from table.iter_records(rows, "Name every column.")


def _make_not_a_table_error(name: str) -> UsageError:
    hint = "To make a row of each document, pass the directory that contains them."
    return UsageError(f"{name} is a document, not a table", hint)


def _find_only_nonempty_sheet(workbook: Workbook, name: str) -> tuple[Sheet, Grid]:
    nonempty_sheets = []
    for sheet in workbook.sheets:
        if sheet.is_hidden:
            continue
        rows, merges = workbook.read_grid(sheet)
        if first_row := next(rows, None):
            nonempty_sheets.append(sheet)
            # This releases the previous grid: several non-empty sheets are an error anyway.
            grid = Grid(chain([first_row], rows), merges)
    if len(nonempty_sheets) == 1:
        return nonempty_sheets[0], grid
    if nonempty_sheets:
        message = f"{name} has several sheets with data: {_join_names(nonempty_sheets)}"
    elif hidden_sheets := [sheet for sheet in workbook.sheets if sheet.is_hidden]:
        message = f"{name} has no rows outside its hidden sheets: {_join_names(hidden_sheets)}"
    else:
        raise UsageError(f"{name} has no rows")
    raise UsageError(message, code=ErrorCode.MULTIPLE_WORKSHEETS)


def _find_sheet_by_name(workbook: Workbook, name: str, sheet_name: str) -> Sheet:
    for sheet in workbook.sheets:
        if sheet.name.strip().casefold() == sheet_name.strip().casefold():
            return sheet
    hint = f"Sheets: {_join_names(workbook.sheets)}."
    raise UsageError(f"{name} has no sheet named {sheet_name!r}", hint)


def _join_names(sheets: list[Sheet]) -> str:
    return truncate_for_display(", ".join(sheet.name for sheet in sheets), 2000)


def _fill_merged_cells(
    table: Table, rows: Iterator[Row], merges: list[MergedRange]
) -> Iterator[Row]:
    """Copy the value of each merged range, which is stored in its first row, to its other rows."""
    merges_by_first_row: dict[int, list[MergedRange]] = {}
    for merge in merges:
        if merge.first_row > table.header.row_number:  # a title or a column name is not a value
            merges_by_first_row.setdefault(merge.first_row, []).append(merge)
    active: list[tuple[MergedRange, str]] = []
    copied_size = 0
    for row_number, cells in rows:
        active = [(merge, value) for merge, value in active if row_number <= merge.last_row]
        for merge, value in active:
            cells[merge.column_index] = value
            copied_size += len(value) + 1
        if copied_size > limits.MAX_UNCOMPRESSED_BYTES:
            subject = f"{table.format_location(row_number)}: the text of the merged cells"
            raise InputTooLargeError(subject, limits.MAX_UNCOMPRESSED_BYTES)
        for merge in merges_by_first_row.get(row_number, ()):
            if merge.column_index < len(cells):
                active.append((merge, cells[merge.column_index]))
        yield row_number, cells


def _reject_unevaluated_formulas(table: Table, rows: Iterator[Row]) -> Iterator[Row]:
    """Otherwise a billed request would contain a formula instead of its value."""
    for row_number, cells in rows:
        for index in table.required_indices:
            is_formula = cells[index].startswith(UNEVALUATED_FORMULA_PREFIX)
            if is_formula and row_number > table.header.row_number:
                location = table.format_location(row_number)
                column = truncate_for_display(table.header.cells[index], 80)
                message = f"{location}: {column} is a formula with no stored value"
                raise UsageError(message, _RECALCULATE_HINT)
        yield row_number, cells
