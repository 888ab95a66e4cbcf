"""Reads the sheets of an Excel file, with each cell formatted as it would be in a CSV file.

calamine reads the cells. The sheet's XML is first searched for formulas with no stored value, which
calamine returns as empty cells, and for dimensions that would exhaust memory.
"""

import datetime
import html
import io
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, CellError

from shannon_cli.attachments.documents import format_markdown_table, format_page_marker
from shannon_cli.attachments.documents.markup import MarkdownConverter, convert_part_to_markdown
from shannon_cli.attachments.documents.ooxml_archive import OoxmlArchive, make_corrupt_archive_error
from shannon_cli.attachments.table_rows import Row, has_content
from shannon_cli.attachments.text_files import InputTooLargeError
from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import UsageError

UNEVALUATED_FORMULA_PREFIX = "[formula with no stored value"
_MAX_CELLS = 50_000_000  # in the range from A1 to the last non-empty row and column

_NAMESPACE_PREFIX = rb"(?:\w+:)?"  # few applications write one
_UNEVALUATED_FORMULA_PATTERN = re.compile(
    rb"<%(x)sc\b(?P<attributes>[^<>]*+)>\s*+"
    rb"<%(x)sf\b[^<>]*+>(?:(?P<formula>[^<]*+)</%(x)sf>)?\s*+"
    rb"(?P<empty><%(x)sv\s*/>|<%(x)sv></%(x)sv>)?\s*+</%(x)sc>" % {b"x": _NAMESPACE_PREFIX}
)
# These match a non-empty cell beyond column Z, and one beyond row 999.
_HIGH_COLUMN_PATTERN = re.compile(rb"""r=["']([A-Z]{2,})\d++[^<>]*+(?<!/)>""")
_HIGH_ROW_PATTERN = re.compile(rb"""r=["'][A-Z]++(\d{4,}+)[^<>]*+(?<!/)>""")
_SHARED_STRING_REFERENCE_PATTERN = re.compile(
    rb"""t=["']s["'][^<>]*+>\s*+<%sv>(\d+)""" % _NAMESPACE_PREFIX
)
_LONG_STRING_THRESHOLD_BYTES = 1000
_Placeholders = dict[int, dict[int, str]]  # by 0-based row index, then column index


class Sheet(NamedTuple):
    name: str
    part: str
    is_hidden: bool


class MergedRange(NamedTuple):
    """A vertical range of merged cells."""

    first_row: int
    last_row: int
    column_index: int  # an index into the cells of a `Row`


class Grid(NamedTuple):
    rows: Iterator[Row]  # non-empty rows of equal width, from the first non-empty column
    merges: list[MergedRange]


class Workbook:
    def __init__(self, archive: OoxmlArchive) -> None:
        self._archive = archive
        relationships = archive.read_relationships(archive.main_part)
        self.sheets = []
        for entry in archive.root.iterfind("sheets/sheet"):
            relationship = relationships.get(entry.get("r:id", ""))
            if relationship and relationship.kind == "worksheet":  # not a chart or macro sheet
                is_hidden = entry.get("state", "visible") != "visible"
                self.sheets.append(Sheet(entry.attrib["name"], relationship.target, is_hidden))

    def iter_lines(self) -> Iterator[str]:
        for sheet in self.sheets:
            yield format_page_marker("sheet", jsonio.dumps(sheet.name).decode())
            if sheet.is_hidden:
                yield "[This sheet is hidden.]"
            yield from format_markdown_table(cells for _, cells in self.read_grid(sheet).rows)
            yield from self._iter_annotations(sheet)

    def read_grid(self, sheet: Sheet) -> Grid:
        xml = self._archive.read_part(sheet.part)
        self._check_sheet_size(sheet, xml)
        formulas = self._find_unevaluated_formulas(xml)
        has_merges = b"mergeCell" in xml  # calamine parses the sheet a second time for them
        del xml
        try:
            workbook = self._calamine_workbook
            calamine_sheet = workbook.get_sheet_by_name(sheet.name, load_merged_cells=has_merges)
        except CalamineError as error:
            raise make_corrupt_archive_error(self._archive.name, error) from None
        values: Iterator[list[Any]] = iter([])
        formula_columns = [column for row in formulas.values() for column in row]
        value_column = min(formula_columns, default=0)
        if calamine_sheet.start is not None:
            # The rows start at row 1, but at the first non-empty column.
            values = calamine_sheet.iter_rows(preserve_errors=True)
            value_column = calamine_sheet.start[1]
        start_column = min([value_column, *formula_columns])
        if formulas:
            values = _insert_formula_placeholders(values, value_column, start_column, formulas)
        merged_ranges = calamine_sheet.merged_cell_ranges if has_merges else []
        merges = [
            MergedRange(top + 1, bottom + 1, column - start_column)
            for (top, column), (bottom, _) in merged_ranges
            if bottom > top and column >= start_column
        ]
        return Grid(_to_text_rows(values), merges)

    @cached_property
    def _calamine_workbook(self) -> CalamineWorkbook:
        # calamine does not enforce the declared size of a part, so verify each part first.
        sheet_parts = {sheet.part.lower() for sheet in self.sheets}
        for part in self._archive.parts:
            if part not in sheet_parts:
                for _ in self._archive.iter_part_chunks(part):
                    pass
        return CalamineWorkbook.from_filelike(io.BytesIO(self._archive.data))

    def _check_sheet_size(self, sheet: Sheet, xml: bytes) -> None:
        location = f"{self._archive.name}, sheet {sheet.name}"
        width = max(map(_parse_column_number, set(_HIGH_COLUMN_PATTERN.findall(xml))), default=26)
        has_high_row_number = re.search(rb"""r=["'][A-Z]\d{7}""", xml)
        if width > 26 or has_high_row_number:
            height = max(map(int, _HIGH_ROW_PATTERN.findall(xml)), default=999)
            if width * height > _MAX_CELLS:
                message = f"{location} spans more than the limit of {_MAX_CELLS:,} cells"
                raise UsageError(message, "Delete the cells far below or beside the table.")
        # A shared string is stored once, but is copied into each cell that refers to it.
        if lengths := self._long_string_lengths:
            indices = map(int, _SHARED_STRING_REFERENCE_PATTERN.findall(xml))
            if sum(lengths.get(index, 0) for index in indices) > limits.MAX_UNCOMPRESSED_BYTES:
                raise InputTooLargeError(f"the text of {location}", limits.MAX_UNCOMPRESSED_BYTES)

    @cached_property
    def _long_string_lengths(self) -> dict[int, int]:
        """The XML length of each long shared string, by index."""
        parts = self._archive.find_related_parts(self._archive.main_part, "sharedStrings")
        if not parts:
            return {}
        strings = re.split(rb"<%ssi\b" % _NAMESPACE_PREFIX, self._archive.read_part(parts[0]))[1:]
        lengths = enumerate(map(len, strings))
        return {index: length for index, length in lengths if length > _LONG_STRING_THRESHOLD_BYTES}

    def _find_unevaluated_formulas(self, xml: bytes) -> _Placeholders:
        formulas: _Placeholders = {}
        if b"<f" not in xml and b":f" not in xml:
            return formulas
        for cell in _UNEVALUATED_FORMULA_PATTERN.finditer(xml):
            if cell["empty"] and re.search(rb"""\bt=["']str["']""", cell["attributes"]):
                continue  # its value is stored, and is the empty string
            address = re.search(rb"""\br=["']([A-Z]+)(\d+)""", cell["attributes"])
            if address is None:
                raise UsageError(f"{self._archive.name} has a formula with no stored value")
            suffix = f": ={html.unescape(cell['formula'].decode())}" if cell["formula"] else ""
            placeholders = formulas.setdefault(int(address[2]) - 1, {})
            column_index = _parse_column_number(address[1]) - 1
            placeholders[column_index] = f"{UNEVALUATED_FORMULA_PREFIX}{suffix}]"
        return formulas

    def _iter_annotations(self, sheet: Sheet) -> Iterator[str]:
        """Yield the comments, text boxes, charts and images of `sheet`."""
        archive = self._archive
        for part in archive.find_related_parts(sheet.part, "comments"):
            converter = MarkdownConverter(archive, part)
            for comment in archive.parse_part(part).iter("comment"):
                yield f"[Comment on {comment.get('ref')}: {converter.to_markdown(comment)}]"
        for part in archive.find_related_parts(sheet.part, "drawing"):
            yield convert_part_to_markdown(archive, part)


def _to_text_rows(values: Iterator[list[Any]]) -> Iterator[Row]:
    for row_number, row in enumerate(values, 1):
        cells = [value if type(value) is str else _format_cell_value(value) for value in row]
        if has_content(cells):
            yield row_number, cells


def _insert_formula_placeholders(
    rows: Iterator[list[Any]], value_column: int, start_column: int, formulas: _Placeholders
) -> Iterator[list[Any]]:
    """Formulas may lie outside the range of values, which is then extended to include them.

    `rows` start at the column index `value_column`, and the yielded rows at `start_column`.
    """
    first_row = next(rows, [])
    last_formula_column = max(column for cells in formulas.values() for column in cells)
    width = max(value_column + len(first_row), last_formula_column + 1) - start_column
    indent = [""] * (value_column - start_column)
    padded_rows = zip_longest(chain([first_row], rows), range(max(formulas) + 1))
    for row_index, (row, _) in enumerate(padded_rows):
        cells = indent + (row or [])
        cells += [""] * (width - len(cells))
        for column, placeholder in formulas.get(row_index, {}).items():
            cells[column - start_column] = placeholder
        yield cells


def _parse_column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters[:10]:
        number = number * 26 + letter - ord("A") + 1
    return number


def _format_cell_value(value: Any) -> str:
    if isinstance(value, float):
        return _format_number(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime.timedelta):
        return _format_duration(value)
    if isinstance(value, datetime.datetime | datetime.time) and value.microsecond:
        return str(value).removesuffix("000")  # Excel stores milliseconds
    return str(value)  # ISO 8601 for a date or a time


def _format_number(value: float) -> str:
    """Round to 15 significant digits as Excel does, so that 0.1 + 0.2 is 0.3."""
    if value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    text = f"{value:.15g}"
    if "e" in text and 1e-20 < abs(value) < 1e20:
        return format(Decimal(text), "f")
    return text


def _format_duration(value: datetime.timedelta) -> str:
    sign = "-" if value.total_seconds() < 0 else ""
    minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{sign}{hours}:{minutes:02}:{seconds:02}"
