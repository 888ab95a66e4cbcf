"""Conversion of an MCP tool result to text and images for the model."""

from collections.abc import Iterator
from contextlib import suppress
from json import dumps, loads
from typing import Any

from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.limits import MAX_LINE_BYTES, MAX_TOOL_OUTPUT_BYTES, format_size
from shannon_cli.tools.executable import OUTPUT_LIMIT_MESSAGE, ToolError, ToolOutput

_IMAGE_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # valid in every API


def to_tool_output(result: JsonObject) -> ToolOutput:
    """Raises ToolError if `result` has `isError` set or exceeds a size limit."""
    texts = []
    images = []
    for block in result["content"]:
        part = block.get("resource", block)
        data = part.get("data") or part.get("blob")
        if data and part.get("mimeType") in _IMAGE_MEDIA_TYPES:
            images.append(f"data:{part['mimeType']};base64,{data}")
        else:
            texts.append(_format_part(block["type"], part))
    if _has_additional_values(result["structuredContent"], result["content"]):
        texts.append(dumps(result["structuredContent"], ensure_ascii=False, separators=(",", ":")))

    text = "\n".join(texts)
    if len(text.encode()) > MAX_TOOL_OUTPUT_BYTES:
        raise ToolError(OUTPUT_LIMIT_MESSAGE)
    if sum(map(len, images)) > MAX_LINE_BYTES:
        raise ToolError(f"the images exceed the limit of {format_size(MAX_LINE_BYTES)}")
    if result["isError"]:
        raise ToolError(text or "the tool failed without an error message")
    return ToolOutput(text, images)


def _format_part(block_type: str, part: JsonObject) -> str:
    if "text" in part:
        return str(part["text"])
    if block_type == "resource_link":
        return f"[a link to {part['name']}: {part['uri']}]"
    return f"[left out: {block_type} of the type {part.get('mimeType') or 'unknown'}]"


def _has_additional_values(structured: Any, blocks: list[JsonObject]) -> bool:
    """Return whether `structured` adds to `blocks`. Most servers duplicate it, wasting tokens."""
    if structured is None or not blocks:
        return structured is not None
    content_values = set(_iter_scalars(blocks))
    for block in blocks:
        with suppress(ValueError, RecursionError):
            content_values.update(_iter_scalars(loads(block.get("text", ""))))
    return not content_values.issuperset(_iter_scalars(structured))


def _iter_scalars(value: Any) -> Iterator[Any]:
    """Yield the strings, numbers and booleans in `value`, recursively."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _iter_scalars(item)
    elif value is not None:
        yield value
