"""Encodes requests for OpenAI's Responses API."""

from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import Message, get_message_text
from shannon_cli.core.request import Request
from shannon_cli.core.utf8_text import Utf8Text
from shannon_cli.protocol.formats.encoding import get_metadata_items, make_unsupported_error

PATH = "/responses"
HEADERS: dict[str, str] = {}
KEY_HEADER = "Authorization"


def encode_request(request: Request) -> JsonObject:
    fields: JsonObject = {
        "model": request.model,
        "instructions": request.system or None,
        "input": [item for message in request.messages for item in _encode_items(message)],
        "max_output_tokens": request.max_tokens,
        "temperature": request.temperature,
        "tools": _encode_tools(request) or None,
        "tool_choice": request.tool_choice,
    }
    if effort := request.reasoning_effort:
        fields["reasoning"] = {"effort": "none" if effort == "off" else effort}
    if isinstance(request.tool_choice, dict):
        fields["tool_choice"] = _flatten_typed_object(request.tool_choice)
    if request.response_format:
        fields["text"] = {"format": _flatten_typed_object(request.response_format)}
    return fields


def _encode_tools(request: Request) -> list[JsonObject]:
    tools = []
    for tool in request.tools:
        if "function" in tool:
            # `strict` defaults to true in this API, and to false in Chat Completions.
            tool = {"strict": False, "parameters": None} | _flatten_typed_object(tool)
        tools.append(tool)
    if request.web_search:
        tools.append({"type": "web_search"})
    return tools


def _flatten_typed_object(typed_object: JsonObject) -> JsonObject:
    """Convert `{"type": T, T: {...}}` of Chat Completions to the flat `{"type": T, ...}`."""
    type_name = typed_object.get("type", "function")
    if type_name in typed_object:
        return {"type": type_name, **typed_object[type_name]}
    return typed_object


def _encode_items(message: Message) -> list[JsonObject]:
    if metadata_items := get_metadata_items(message, "responses"):
        return metadata_items
    content = _encode_content(message)
    if message["role"] == "tool":
        call_id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": call_id, "output": content}]
    if "name" in message:
        raise make_unsupported_error("Responses", "the message field `name`")
    calls: list[JsonObject] = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    if calls and not content:
        return calls
    return [{"type": "message", "role": message["role"], "content": content}, *calls]


def _encode_content(message: Message) -> str | Utf8Text | list[JsonObject] | None:
    content = message.get("content")
    if not isinstance(content, list):
        return content
    encoded = [_encode_part(part, message["role"]) for part in content]
    return get_message_text(message) if message["role"] == "assistant" else encoded


def _encode_part(part: JsonObject, role: str) -> JsonObject:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    if part["type"] != "image_url" or role == "assistant":
        raise make_unsupported_error("Responses", f"{part['type']} parts in {role} messages")
    image = part["image_url"]
    return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
