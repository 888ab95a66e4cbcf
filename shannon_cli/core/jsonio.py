"""JSON parsing that preserves number precision, and returns only serializable values."""

import json
from functools import cache
from typing import Any

import orjson

from shannon_cli.core import limits
from shannon_cli.core.errors import UsageError
from shannon_cli.core.utf8_text import Utf8Text

JsonObject = dict[str, Any]

NESTING_ERROR_MESSAGE = f"nested deeper than the limit of {limits.MAX_NESTING_DEPTH} levels"
_RECORD_NESTING_DEPTH = 20  # extra levels allowed for the stored record that wraps a value


def loads(text: str, depth: int = 0) -> Any:
    """Parse `text` losslessly, or raise ValueError. orjson would round a big integer to a float."""
    return _decode_json(text, depth, allow_nan=False)


def loads_trusted(data: bytes) -> Any:
    """Parse a record that shannon wrote, allowing for its extra nesting."""
    return loads(data.decode("utf-8-sig"), -_RECORD_NESTING_DEPTH)


def parse_user_json(text: str, nan_is_null: bool = False) -> Any:
    """Parse `text`, or raise UsageError. `nan_is_null` accepts pandas' NaN for a missing value."""
    try:
        return _decode_json(text, 0, allow_nan=nan_is_null)
    except ValueError as error:
        raise UsageError(f"not valid JSON ({error})") from None


def dumps(value: Any, option: int = 0) -> bytes:
    try:
        return orjson.dumps(value, _serialize_custom_type, option)
    except TypeError:  # a lone surrogate, such as from a file name that is not UTF-8
        repaired = repair_nested_surrogates(value, -_RECORD_NESTING_DEPTH)
        return orjson.dumps(repaired, _serialize_custom_type, option)


def dump_line(value: Any) -> bytes:
    return dumps(value, orjson.OPT_APPEND_NEWLINE)


def to_text(value: Any) -> str:
    """Return a string unchanged, and any other `value` as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def repair_surrogates(text: str) -> str:
    """Combine surrogate pairs, and replace each lone surrogate with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def repair_nested_surrogates(value: Any, depth: int = 0) -> Any:
    """Return a copy with all strings repaired. Raise ValueError beyond `MAX_NESTING_DEPTH`."""
    if isinstance(value, str):
        return repair_surrogates(value)
    if not isinstance(value, dict | list):
        return value
    if depth >= limits.MAX_NESTING_DEPTH:
        raise ValueError(NESTING_ERROR_MESSAGE)
    if isinstance(value, list):
        return [repair_nested_surrogates(item, depth + 1) for item in value]
    return {
        repair_surrogates(name): repair_nested_surrogates(item, depth + 1)
        for name, item in value.items()
    }


def _decode_json(text: str, depth: int, allow_nan: bool) -> Any:
    try:
        value = _get_decoder(allow_nan).decode(text)
    except RecursionError:
        raise ValueError(NESTING_ERROR_MESSAGE) from None
    except ArithmeticError:
        raise ValueError("a number is out of range") from None
    # Traversal is slower than parsing, so skip it unless deep nesting or a surrogate is possible.
    may_be_too_deep = text.count("[") + text.count("{") + depth > limits.MAX_NESTING_DEPTH
    if may_be_too_deep or "\\ud" in text or "\\uD" in text:
        return repair_nested_surrogates(value, depth)
    return value


@cache
def _get_decoder(allow_nan: bool) -> json.JSONDecoder:
    from decimal import Decimal

    def parse_integer(text: str) -> int | Decimal:
        fits_64_bits = len(text) < 19
        return int(text) if fits_64_bits else Decimal(text)

    def parse_float(text: str) -> float | Decimal:
        fits_float = len(text) < 17 and "e" not in text.lower()
        return float(text) if fits_float else Decimal(text)

    def parse_constant(name: str) -> None:
        if not allow_nan:
            raise ValueError(f"{name} is not a JSON value")

    return json.JSONDecoder(
        parse_int=parse_integer, parse_float=parse_float, parse_constant=parse_constant
    )


def _serialize_custom_type(value: object) -> orjson.Fragment | str:
    from decimal import Decimal

    if isinstance(value, Decimal):
        return orjson.Fragment(str(value))
    if isinstance(value, Utf8Text):
        return str(value)
    # The string form of any other object could contain an API key.
    raise TypeError(f"{type(value).__name__} is not JSON serializable")
