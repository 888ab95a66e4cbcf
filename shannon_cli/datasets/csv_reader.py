"""Reads CSV and TSV files. The delimiter is the one with which a header row is found."""

import importlib.util
import io
from collections.abc import Iterator
from itertools import islice
from types import ModuleType

from shannon_cli.attachments.table_rows import Row
from shannon_cli.core import limits
from shannon_cli.core.errors import UsageError
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.datasets.header import MAX_HEADER_SEARCH_ROWS, HeaderCandidate, Table

_QUOTING_HINT = 'A cell that begins with a quote must end with one; inside it, write "" for ".'
_NO_DELIMITER = "\x1f"


def _load_csv_parser() -> ModuleType:
    """Return a private instance of `_csv`, the parser behind `csv`, with a raised field size limit.

    The default limit of 128 KiB is too low, and `csv.field_size_limit` would change it for the
    entire process. Each instance of the extension module has its own state (PEP 489).
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(limits.MAX_INPUT_BYTES)
    return parser


class DelimitedTable:
    def __init__(self, utf8: bytes, name: str, required_columns: list[str], is_tsv: bool) -> None:
        self._csv = _load_csv_parser()
        # In a Markdown code block, the opening fence is skipped as a title row.
        self._utf8 = utf8.rstrip().removesuffix(b"```") if utf8.startswith(b"```") else utf8
        self._name = name
        candidates = [
            HeaderCandidate(line_number, cells, delimiter)
            for delimiter in ("\t,;|" if is_tsv else ",;\t|")
            for line_number, cells in islice(self._iter_rows(delimiter), MAX_HEADER_SEARCH_ROWS)
        ]
        self._table = Table(name, "line", required_columns, candidates)
        # With one column, unquoted commas are text and not delimiters.
        header = self._table.header
        self.delimiter = header.delimiter if len(header.cells) > 1 else _NO_DELIMITER

    def iter_records(self) -> Iterator[tuple[str, JsonObject]]:
        rows = self._iter_rows(self.delimiter, self._has_space_after_delimiter(), strict=True)
        if self.delimiter == "\t":
            rows = self._reject_unterminated_quotes(rows)
        hint = f"Name every column, and quote a cell that contains {self.delimiter!r}."
        return self._table.iter_records(rows, hint)

    def _has_space_after_delimiter(self) -> bool:
        """Whether a space follows each delimiter of the header, as in a manually typed file."""
        for line_number, cells in self._iter_rows(self.delimiter, skip_spaces=False):
            if line_number >= self._table.header.row_number:
                return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
        return False

    def _reject_unterminated_quotes(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Many programs write TSV without quoting, so a leading quote may be literal text."""
        for line_number, cells in rows:
            for cell in cells:
                if "\n" in cell and "\t" in cell:
                    location = self._table.format_location(line_number)
                    raise UsageError(f"{location}: a quoted cell spans other rows", _QUOTING_HINT)
            yield line_number, cells

    def _iter_rows(
        self, delimiter: str, skip_spaces: bool = True, strict: bool = False
    ) -> Iterator[Row]:
        """Yield each non-empty row, with the number of the line on which it begins."""
        lines = io.TextIOWrapper(io.BytesIO(self._utf8), "utf-8", newline="")
        reader = self._csv.reader(
            lines, delimiter=delimiter, strict=strict, skipinitialspace=skip_spaces
        )
        line_number = 1
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield line_number, cells
                line_number = reader.line_num + 1
        except self._csv.Error as error:
            reason = "has unbalanced quotes"
            if "limit" in str(error):
                reason = f"is larger than the limit of {limits.format_size(limits.MAX_INPUT_BYTES)}"
            message = f"{self._name}, line {line_number}: a cell {reason}"
            raise UsageError(message, _QUOTING_HINT) from None
