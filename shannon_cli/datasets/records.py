"""The input record of a batch, and the readers for lines, JSON Lines and JSON arrays."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, UsageError, add_error_location, with_error_location
from shannon_cli.core.jsonio import JsonObject

RESULTS_PREFIX = '{"batch_format":'
_JSONL_HINT = "Use one JSON object per line (jq -c . writes that), or one array of objects."
_JSON_OBJECT_START_PATTERN = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


class Record(NamedTuple):
    location: str
    fields: JsonObject
    images: Sequence[str] = ()
    read_error: str | None = None  # only for a file in a directory, or a line of a stream
    error_code: ErrorCode | None = None  # selects the hint for `read_error`
    kind: str = ""  # only for a stream, whose kind is detected from its first line


def iter_line_records(utf8: bytes, name: str, kind: str) -> Iterator[Record]:
    """Yield a record for each non-blank line. Only CR and LF are line terminators."""
    for line_number, line in enumerate(io.TextIOWrapper(io.BytesIO(utf8), "utf-8"), 1):
        text = line.rstrip("\n").removeprefix("\ufeff")  # concatenated files have several BOMs
        if not text or text.isspace():
            continue
        location = f"{name}, line {line_number}"
        try:
            fields = parse_line_fields(text, kind)
        except UsageError as error:
            raise with_error_location(location, error) from None
        yield Record(location, fields)


def parse_line_fields(line: str, kind: str) -> JsonObject:
    if kind == "lines":
        return {"input": line}
    if not line.lstrip().startswith("{") or line.strip() == "{":
        raise UsageError("it is not a JSON object", _JSONL_HINT)
    if kind != "results":
        return cast(JsonObject, jsonio.parse_user_json(line, nan_is_null=True))
    try:
        return cast(JsonObject, jsonio.loads_trusted(line.encode()))
    except ValueError as error:
        raise UsageError(f"not valid JSON ({error})") from None


def iter_array_records(utf8: bytes, name: str, kind: str) -> Iterator[Record]:
    """Yield a record for each item, which is a string if `kind` is "lines", else an object."""
    with add_error_location(name):
        items: list[Any] = jsonio.parse_user_json(utf8.decode(), nan_is_null=True)
    for item_number, item in enumerate(items, 1):
        location = f"{name}, item {item_number}"
        if kind == "lines" and isinstance(item, str):
            yield Record(location, {"input": item})
        elif kind == "jsonl" and isinstance(item, dict):
            yield Record(location, item)
        else:
            expected = "a string, as the first is" if kind == "lines" else "a JSON object"
            raise UsageError(f"{location}: it is not {expected}")


def reject_undeclared_json(utf8: bytes, name: str) -> None:
    """Reject JSON that would be sent as lines without a template, private fields included."""
    if _JSON_OBJECT_START_PATTERN.match(utf8) and _has_leading_json_value(utf8):
        message = f"{name} contains JSON objects, and each entire line would be sent as a prompt"
        raise UsageError(message, code=ErrorCode.UNSPECIFIED_FORMAT)


def _has_leading_json_value(utf8: bytes) -> bool:
    """Return False for a prompt that begins with JSON and continues with other text."""
    first_line = next(line for line in io.BytesIO(utf8) if line.strip())
    for text in (first_line, utf8):
        with suppress(UsageError):
            jsonio.parse_user_json(text.decode(), nan_is_null=True)
            return True
    return first_line.strip() == b"{"
