"""Converts batch results to a table of the input columns and the outputs, and writes it as CSV."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shannon_cli.core import jsonio
from shannon_cli.core.jsonio import JsonObject

ResultsReader = Callable[[], Iterable[bytes]]  # each call iterates over the result lines anew

_SIGNED_NUMBER_PATTERN = re.compile(r"[+-](\d+([.,]\d+)*|[.,]\d+)([eE][+-]?\d+)?%?", re.ASCII)
_FORMULA_PREFIX_PATTERN = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")


def iter_rows(
    read_results: ResultsReader, columns: list[str], has_data: bool, include_errors: bool = False
) -> Iterator[list[Any]]:
    """Yield the header, and then the JSON values of each result.

    `columns` are the input columns. With `has_data`, each field of `data` is a column too.
    """
    result_columns = ["answer", "status", "error"] if include_errors else ["answer", "status"]
    data_columns = _collect_data_columns(read_results) if has_data else []
    # The result columns have fixed names, so a conflicting column is the one that is renamed.
    used_names = set(result_columns)
    header = [_reserve_name(name, "input_", used_names) for name in columns] + result_columns
    yield header + [_reserve_name(name, "data_", used_names) for name in data_columns]
    for result in map(jsonio.loads_trusted, read_results()):
        cells = [result["input"].get(column) for column in columns]
        cells += [result.get("answer"), result["status"]]
        if include_errors:
            cells.append(_get_object_field(result, "error").get("message"))
        data = _get_object_field(result, "data")
        yield cells + [data.get(column) for column in data_columns]


def generate_csv_lines(
    read_results: ResultsReader, columns: list[str], has_data: bool, delimiter: str
) -> Iterator[bytes]:
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter)
    bom_prefix = codecs.BOM_UTF8  # without it, Excel decodes the file as Windows-1252
    for cells in iter_rows(read_results, columns, has_data):
        writer.writerow(map(_format_csv_cell, cells))
        yield bom_prefix + buffer.getvalue().encode()
        bom_prefix = b""
        buffer.seek(0)
        buffer.truncate()


def _get_object_field(result: JsonObject, field: str) -> JsonObject:
    return value if isinstance(value := result.get(field), dict) else {}


def _collect_data_columns(read_results: ResultsReader) -> list[str]:
    results = map(jsonio.loads_trusted, read_results())
    return list({name: None for result in results for name in _get_object_field(result, "data")})


def _reserve_name(name: str, prefix: str, used_names: set[str]) -> str:
    """Prepend `prefix` until `name` is not in `used_names`, ignoring case, and add it there."""
    while name.casefold() in used_names:
        name = prefix + name
    used_names.add(name.casefold())
    return name


def _format_csv_cell(value: Any) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    text = "" if value is None else jsonio.to_text(value)
    if _FORMULA_PREFIX_PATTERN.match(text) and not _SIGNED_NUMBER_PATTERN.fullmatch(text.strip()):
        return "'" + text
    return text
