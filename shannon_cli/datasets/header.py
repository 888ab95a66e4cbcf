"""Finds the header of a CSV file or a worksheet, and maps cells to column names.

The header is the first row that has every required column; rows above it are a title. If a wider
row below has those columns too, the header is ambiguous and the table is rejected.
"""

from collections.abc import Iterable, Iterator
from operator import countOf
from typing import NamedTuple

from shannon_cli.attachments.table_rows import Row, has_content
from shannon_cli.core.errors import ErrorCode, UsageError, truncate_for_display
from shannon_cli.core.fields import normalize_name
from shannon_cli.core.jsonio import JsonObject

MAX_HEADER_SEARCH_ROWS = 30  # non-empty rows


class HeaderCandidate(NamedTuple):
    """One of the first rows, parsed with one delimiter."""

    row_number: int
    cells: list[str]
    delimiter: str = ""  # empty for a worksheet

    @property
    def width(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


class Table:
    def __init__(
        self, name: str, unit: str, required_columns: list[str], candidates: list[HeaderCandidate]
    ) -> None:
        """`unit` is "line" or "row", for locations in error messages."""
        self._name = name
        self._unit = unit
        self._required_columns = required_columns
        self.header = self._find_header(candidates)
        names = [cell.strip() for cell in self.header.cells]
        while not names[-1]:  # a cell in such a column comes from an unquoted delimiter
            names.pop()
        self._reject_duplicate_columns(names)
        self._columns = _deduplicate_column_names(names)
        self._unnamed_columns = [self._columns[i] for i, name in enumerate(names) if not name]
        required = set(map(normalize_name, required_columns))
        self.required_indices = [
            index for index, name in enumerate(names) if normalize_name(name) in required
        ]

    def format_location(self, row_number: int) -> str:
        return f"{self._name}, {self._unit} {row_number}"

    def iter_records(self, rows: Iterable[Row], hint: str) -> Iterator[tuple[str, JsonObject]]:
        """Yield the location and fields of each data row. `hint` is for a row with extra cells."""
        columns = self._columns
        width = len(columns)
        header_number = self.header.row_number
        location_prefix = f"{self._name}, {self._unit} "
        for row_number, cells in rows:
            if row_number <= header_number:
                continue
            if len(cells) != width:
                cells = self._normalize_row_width(row_number, cells, hint)
            fields = dict(zip(columns, cells))  # noqa: B905 (`strict` is 10% slower per row)
            for column in self._unnamed_columns:
                if fields.get(column) == "":
                    del fields[column]
            yield f"{location_prefix}{row_number}", fields

    def _normalize_row_width(self, row_number: int, cells: list[str], hint: str) -> list[str]:
        width = len(self._columns)
        if has_content(cells[width:]):
            location = self.format_location(row_number)
            raise UsageError(f"{location}: {len(cells)} cells, but the header has {width}", hint)
        padded = cells + [""] * (width - len(cells))
        # Programs omit trailing empty cells. But a row that ends between two required columns may
        # be truncated, so it is not padded, and its fields are reported as missing.
        lacks_required_cells = any(index >= len(cells) for index in self.required_indices)
        if lacks_required_cells and has_content([padded[index] for index in self.required_indices]):
            return cells
        return padded

    def _find_header(self, candidates: list[HeaderCandidate]) -> HeaderCandidate:
        matching_rows = [row for row in candidates if not self._find_missing_columns(row)]
        if not matching_rows:
            raise self._make_missing_header_error(candidates)
        first = min(matching_rows, key=lambda row: (row.row_number, -len(row.cells)))
        widest = max(matching_rows, key=lambda row: row.width)
        if widest.width > first.width and widest.row_number != first.row_number:
            alternatives = f"{self._unit} {first.row_number} or {self._unit} {widest.row_number}"
            hint_suffix = ", or quote each cell" if first.delimiter else ""
            hint = f"Remove the title above the header{hint_suffix}."
            raise UsageError(f"{self._name}: either {alternatives} could be the header", hint)
        return first

    def _find_missing_columns(self, row: HeaderCandidate) -> list[str]:
        # Skip long cells, which cannot be names and would stay in the cache of `normalize_name`.
        names = {normalize_name(cell) for cell in row.cells if len(cell) < 1000}
        return [name for name in self._required_columns if normalize_name(name) not in names]

    def _make_missing_header_error(self, candidates: list[HeaderCandidate]) -> UsageError:
        if not candidates:
            return UsageError(f"{self._name} has no rows")
        first_row_numbers = sorted({row.row_number for row in candidates})[:5]
        closest_row = max(
            (row for row in candidates if row.row_number in first_row_numbers),
            key=lambda row: (-len(self._find_missing_columns(row)), row.width),
        )
        missing = truncate_for_display(", ".join(self._find_missing_columns(closest_row)))
        location = self.format_location(closest_row.row_number)
        message = f"{location}: there is no column named {missing}"
        hint = f"Columns: {truncate_for_display(', '.join(closest_row.cells), 300)}."
        return UsageError(message, hint, code=ErrorCode.MISSING_FIELD)

    def _reject_duplicate_columns(self, names: list[str]) -> None:
        """Exact matches take precedence over matches of the normalized name."""
        for column in self._required_columns:
            normalized_names = map(normalize_name, names)
            if (names.count(column) or countOf(normalized_names, normalize_name(column))) > 1:
                location = self.format_location(self.header.row_number)
                message = f"{location}: two columns are named {truncate_for_display(column)}"
                raise UsageError(message)


def _deduplicate_column_names(names: list[str]) -> list[str]:
    """Append the column number to an empty or duplicate name."""
    used_names = set(names)
    columns: dict[str, None] = {}
    for column_number, name in enumerate(names, 1):
        if not name or name in columns:
            name = f"{name or 'column'}_{column_number}"
            while name in used_names:
                name += "_"
            used_names.add(name)
        columns[name] = None
    return list(columns)
