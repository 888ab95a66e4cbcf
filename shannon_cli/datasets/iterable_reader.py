"""Reads records from a Python iterable of strings, dicts or batch results."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError, add_error_location
from shannon_cli.core.result import RequestResult
from shannon_cli.datasets.records import Record

_ROW_TYPE_NAMES = {"lines": "a str", "jsonl": "a dict", "results": "a batch result"}


def iter_item_records(rows: object) -> Iterator[Record]:
    """Yield a record for each item. The first item's type determines the kind of all."""
    type_name = type(rows).__name__
    if hasattr(rows, "columns"):  # iterating over a data frame yields its columns
        hint = 'Pass frame.to_dict("records") for pandas, or frame.to_dicts() for Polars.'
        raise UsageError(f"rows must be an iterable of rows, not a {type_name}", hint)
    if isinstance(rows, Mapping | bytes | bytearray) or not isinstance(rows, Iterable):
        raise UsageError(
            f"rows must be a path, or an iterable of dicts or strings, not {type_name}"
        )
    first_kind = None
    for index, item in enumerate(rows):
        location = f"rows[{index}]"
        with add_error_location(location):
            kind, fields = _convert_item(item)
            first_kind = first_kind or kind
            if kind != first_kind:
                raise UsageError(f"the row must be {_ROW_TYPE_NAMES[first_kind]}, as rows[0] is")
        yield Record(location, fields, kind=kind)


def _convert_item(item: Any) -> tuple[str, jsonio.JsonObject]:
    if isinstance(item, str):  # a line from an open file must match the same line from its path
        return "lines", {"input": jsonio.repair_surrogates(item.removesuffix("\n"))}
    if isinstance(item, RequestResult):
        return "results", item.to_dict()
    if not hasattr(item, "keys"):  # sqlite3.Row is not a Mapping
        raise UsageError(f"the row must be a dict or a str, not {type(item).__name__}")
    try:
        text = json.dumps(dict(item), default=_convert_value)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"the row cannot be serialized as JSON: {error}") from None
    fields = jsonio.parse_user_json(text, nan_is_null=True)
    return "results" if "batch_format" in fields else "jsonl", fields


def _convert_value(value: Any) -> object:
    """Convert the values that database drivers, NumPy and pandas produce."""
    type_name = type(value).__name__  # these libraries are not dependencies, so not imported
    if type_name == "NAType" or str(value) == "NaT":
        return None
    if isinstance(value, Decimal | os.PathLike) or type_name in ("UUID", "datetime64"):
        return str(value)
    if type_name in ("float16", "float32"):  # widening would turn 0.1 into 0.10000000149
        return float(str(value))
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it has a value of type {type_name}")
