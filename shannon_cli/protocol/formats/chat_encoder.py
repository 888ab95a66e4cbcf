"""Encodes requests for Chat Completions, which is Shannon's format and the storage format."""

from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import Message
from shannon_cli.core.request import Request
from shannon_cli.protocol.formats.encoding import get_metadata_items

PATH = "/chat/completions"
HEADERS: dict[str, str] = {}
KEY_HEADER = "Authorization"


def encode_request(request: Request) -> JsonObject:
    return {
        "model": request.model,
        "messages": [_encode_message(message) for message in request.get_all_messages()],
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "reasoning_effort": request.reasoning_effort,
        "web_search": request.web_search or None,
        "tools": request.tools or None,
        "tool_choice": request.tool_choice,
        "response_format": request.response_format,
    }


def _encode_message(message: Message) -> Message | JsonObject:
    """Return `message` with each provider metadata item restored to its original field."""
    if "native" not in message:
        return message
    encoded: JsonObject = dict(message)
    del encoded["native"]
    details = []
    for item in get_metadata_items(message, "chat"):
        if item["type"] == "reasoning_content":
            encoded["reasoning_content"] = item.get("text")
        elif item["type"] == "extra_content":
            signature = {"extra_content": item.get("value")}
            encoded["tool_calls"] = [
                call | signature if call["id"] == item.get("call_id") else call
                for call in encoded.get("tool_calls") or ()
            ]
        else:
            details.append(item)
    if details:
        encoded["reasoning_details"] = details
    return encoded
