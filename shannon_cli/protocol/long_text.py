"""Serializes JSON that contains a very long string, with the output as its only full copy.

orjson caches a UTF-8 copy of a non-ASCII string inside the string object, for its lifetime. This
module therefore traverses the containers itself and passes strings to orjson in slices.
"""

import io
from collections.abc import Iterator
from typing import Any

import orjson

from shannon_cli.core import jsonio
from shannon_cli.core.messages import get_content_parts
from shannon_cli.core.request import Request
from shannon_cli.core.utf8_text import Utf8Text

_SLICE_LENGTH = 1 << 18  # in characters


def has_long_text(request: Request) -> bool:
    parts = (part for message in request.get_all_messages() for part in get_content_parts(message))
    return any(len(part.get("text", "")) > _SLICE_LENGTH for part in parts)


def serialize_json(value: Any, option: int) -> bytes:
    """Return the same bytes as `jsonio.dumps(value, option)`."""
    output = io.BytesIO()
    _write_value(value, output, option)
    return output.getvalue()


def _write_value(value: Any, output: io.BytesIO, option: int) -> None:
    if isinstance(value, str | Utf8Text):
        output.write(b'"')
        for text in _iter_slices(value):
            output.write(jsonio.dumps(text)[1:-1])
        output.write(b'"')
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            output.write(b"," if index else b"[")
            _write_value(item, output, option)
        output.write(b"]")
    elif isinstance(value, dict) and value:
        for index, key in enumerate(sorted(value) if option & orjson.OPT_SORT_KEYS else value):
            output.write((b"," if index else b"{") + jsonio.dumps(key) + b":")
            _write_value(value[key], output, option)
        output.write(b"}")
    else:
        output.write(jsonio.dumps(value, option))


def _iter_slices(text: str | Utf8Text) -> Iterator[str]:
    if isinstance(text, Utf8Text):
        return text.iter_slices()
    return (text[start : start + _SLICE_LENGTH] for start in range(0, len(text), _SLICE_LENGTH))
