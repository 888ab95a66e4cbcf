"""Converts a JSON response to an event stream, for servers that ignore `stream: true`."""

from collections.abc import Iterable
from typing import Any

from shannon_cli.core import jsonio, limits
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.protocol import sse
from shannon_cli.protocol.errors import make_invalid_stream_error, make_size_limit_error


def convert_to_stream(body_chunks: Iterable[bytes]) -> bytes:
    body = bytearray()
    for body_chunk in body_chunks:
        body += body_chunk
        if len(body) > limits.MAX_LINE_BYTES:
            raise make_size_limit_error("the response body", limits.MAX_LINE_BYTES)
    try:
        chunks = _build_chunks(jsonio.loads(body.decode()))
    except ValueError:
        return bytes(body) + b"\n"  # not JSON: validate its lines as an event stream
    except (TypeError, LookupError, AttributeError):
        raise make_invalid_stream_error(bytes(body)) from None
    lines = [*map(jsonio.dumps, chunks), sse.DONE_SENTINEL]
    return b"".join(b"data: %b\n" % line for line in lines)


def _build_chunks(response: Any) -> list[JsonObject]:
    if isinstance(response, list):  # Gemini wraps an error in an array
        (response,) = response
    if response.get("object") == "response" or "output" in response:
        return _build_responses_chunks(response)
    if response.get("type") == "message":
        return _build_messages_chunks(response)
    if response.get("error") or response.get("object") == "error":
        return [response]
    return [response | {"choices": list(map(_convert_chat_choice, response["choices"]))}]


def _convert_chat_choice(choice: JsonObject) -> JsonObject:
    delta = dict(choice["message"])
    calls = delta.get("tool_calls") or ()
    delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    return choice | {"delta": delta}


def _build_messages_chunks(message: JsonObject) -> list[JsonObject]:
    start: JsonObject = {"type": "message_start", "message": {"model": message.get("model")}}
    blocks = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(message["content"])
    ]
    stop_fields = {name: message.get(name) for name in ("stop_reason", "stop_details")}
    delta = {"type": "message_delta", "delta": stop_fields, "usage": message.get("usage")}
    return [start, *blocks, delta, {"type": "message_stop"}]


def _build_responses_chunks(response: JsonObject) -> list[JsonObject]:
    chunks: list[JsonObject] = [{"type": "response.created", "response": {}}]
    for index, item in enumerate(response.get("output") or ()):
        for part in [*(item.get("summary") or ()), *(item.get("content") or ())]:
            if item["type"] == "reasoning":
                chunks.append({"type": "response.reasoning_text.delta", "delta": part["text"]})
            for annotation in part.get("annotations") or ():
                event_type = "response.output_text.annotation.added"
                chunks.append({"type": event_type, "annotation": annotation})
        chunks.append({"type": "response.output_item.done", "output_index": index, "item": item})
    if response.get("status") not in ("queued", "in_progress"):
        chunks.append({"type": "response.completed", "response": response})
    return chunks
