"""Rewrites a request so that each option has the same effect on every provider.

An option is translated to the provider's equivalent, or rejected with `UsageError` if there is
none. Provider-specific fields are added to `Request.extra`, where the user's values take priority.
"""

import re
from collections.abc import Sequence
from typing import Any, cast

from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, UsageError
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import SYSTEM_ROLES, Message, get_content_parts, get_message_text
from shannon_cli.core.request import Request
from shannon_cli.core.target import Server

JSON_ONLY_INSTRUCTION = "Answer with one JSON object and nothing else."
_SCHEMA_INSTRUCTION = "Answer with JSON that fits this schema, and nothing else: "
REASONING_OFF_VALUES = ("off", "none")

_REASONING_OFF_FIELDS: dict[str, JsonObject] = {
    "thinking": {"thinking": {"type": "disabled"}},
    "chat_template": {"chat_template_kwargs": {"enable_thinking": False}},
}
_WEB_SEARCH_FIELDS: dict[str, JsonObject] = {
    "options": {"web_search_options": {}},
    "plugin": {"plugins": [{"id": "web"}]},
    "always": {},
}


def adapt_request(request: Request, server: Server) -> Request:
    request = _drop_other_server_metadata(request, server)
    if request.reasoning_effort in REASONING_OFF_VALUES:
        request = _with_reasoning_off(request, server)
    if request.web_search:
        request = _with_web_search(request, server)
    if get_response_schema(request) is not None:
        request = _with_schema(request, server)
    if request.response_format == {"type": "json_object"}:
        request = _with_json_mode(request, server)
    if server.api == "chat":
        request = _adapt_for_chat(request, server)
    return request


def get_response_schema(request: Request) -> Any:
    """Return the JSON Schema in `request.response_format`, or None."""
    match request.response_format:
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            return schema
    return None


def merge_fields(fields: JsonObject, overrides: Any) -> JsonObject:
    """Return `fields` updated with `overrides`. Objects under one key are merged one level deep."""
    merged = {**fields, **overrides}
    for name, value in overrides.items():
        if isinstance(value, dict) and isinstance(fields.get(name), dict):
            merged[name] = fields[name] | value
    return merged


def _drop_other_server_metadata(request: Request, server: Server) -> Request:
    messages = []
    for message in request.messages:
        metadata = message.get("native")
        # Metadata stored by 0.1.0 has no `server`, and is matched by wire format only.
        if metadata and metadata.get("server") not in (None, server.address.normalized_url):
            message = message.copy()
            del message["native"]
        messages.append(message)
    return request._replace(messages=messages)


def _with_reasoning_off(request: Request, server: Server) -> Request:
    capability = server.capabilities.reasoning_off
    if capability == "never":
        message = f"{server.address.netloc} cannot disable reasoning (reasoning_off = never)"
        raise UsageError(message, "Use a non-reasoning model, or a low reasoning effort.")
    if capability == "off" or server.api != "chat":  # other formats have a fixed encoding
        return request
    if capability == "none":
        return request._replace(reasoning_effort="none")
    request = request._replace(reasoning_effort=None)
    return _with_extra_fields(request, _REASONING_OFF_FIELDS[capability])


def _with_web_search(request: Request, server: Server) -> Request:
    capability = server.capabilities.web_search
    if capability == "never":
        message = f"{server.address.netloc} does not support web search (web_search = never)"
        raise UsageError(message, code=ErrorCode.WEB_SEARCH_UNSUPPORTED)
    if capability == "field" or server.api != "chat":  # other formats declare a search tool
        return request
    if capability == "tool":
        message = f"{server.address.netloc} does not support web search in the chat API"
        hint = "Use its messages or responses API."
        raise UsageError(message, hint, code=ErrorCode.WEB_SEARCH_UNSUPPORTED)
    return _with_extra_fields(request._replace(web_search=False), _WEB_SEARCH_FIELDS[capability])


def _with_schema(request: Request, server: Server) -> Request:
    capability = server.capabilities.json_schema
    schema = get_response_schema(request)
    if capability == "native" or (capability == "chat_only" and server.api == "chat"):
        return request
    if capability == "closed" and server.api == "messages":
        from shannon_cli.protocol.closed_schema import to_closed_schema

        if (strict_schema := to_closed_schema(schema)) is not None:
            response_format = {"type": "json_schema", "json_schema": {"schema": strict_schema}}
            return request._replace(response_format=response_format)
    request = _with_instruction(request, _SCHEMA_INSTRUCTION + jsonio.to_text(schema))
    if capability == "chat_only":  # the field is ignored, but a later server version may use it
        return request
    if capability == "prompt" and isinstance(schema, dict) and schema.get("type") == "object":
        return request._replace(response_format={"type": "json_object"})
    return request._replace(response_format=None)


def _with_json_mode(request: Request, server: Server) -> Request:
    capability = server.capabilities.json_mode
    if capability == "native" or server.api == "messages":  # its encoder adds the instruction
        return request
    if capability == "prompt":
        return _with_instruction(request._replace(response_format=None), JSON_ONLY_INSTRUCTION)
    # The Responses API does not search `instructions` for the word "json".
    messages = request.messages if server.api == "responses" else request.get_all_messages()
    if any(re.search("json", get_message_text(message), re.IGNORECASE) for message in messages):
        return request
    return _with_instruction(request, JSON_ONLY_INSTRUCTION)


def _with_instruction(request: Request, instruction: str) -> Request:
    """Append `instruction` to the first system message, since some models accept only one."""
    messages = request.get_all_messages()
    if messages and messages[0]["role"] in SYSTEM_ROLES:
        message = messages[0] = messages[0].copy()
        if isinstance(message["content"], str):
            message["content"] = f"{message['content']}\n\n{instruction}"
        else:
            instruction_part = {"type": "text", "text": instruction}
            message["content"] = [*get_content_parts(message), instruction_part]
    else:
        messages.insert(0, {"role": "system", "content": instruction})
    return request._replace(system=None, messages=messages)


def _adapt_for_chat(request: Request, server: Server) -> Request:
    messages = _move_tool_images(request.messages)
    if server.capabilities.needs_reasoning_content:
        messages = [_with_reasoning_content(message) for message in messages]
    if server.capabilities.stream_options:
        request = _with_extra_fields(request, {"stream_options": {"include_usage": True}})
    return request._replace(messages=messages)


def _with_reasoning_content(message: Message) -> Message:
    """Default the field for another server's calls. The encoder restores this server's value."""
    if message.get("tool_calls") and "reasoning_content" not in message:
        return cast(Message, {**message, "reasoning_content": ""})
    return message


def _move_tool_images(messages: Sequence[Message]) -> list[Message]:
    """Move images from tool results, which must be text, to a user message after the results."""
    output_messages: list[Message] = []
    pending_parts: list[JsonObject] = []
    for message in messages:
        if message["role"] == "tool":
            images = [part for part in get_content_parts(message) if part["type"] == "image_url"]
            if images:
                call_id = message["tool_call_id"]
                label = {"type": "text", "text": f"From the tool call {call_id}:"}
                pending_parts += [label, *images]
                text = get_message_text(message) or "The image follows."
                message = {"role": "tool", "tool_call_id": call_id, "content": text}
        elif pending_parts:
            output_messages.append({"role": "user", "content": pending_parts})
            pending_parts = []
        output_messages.append(message)
    if pending_parts:
        output_messages.append({"role": "user", "content": pending_parts})
    return output_messages


def _with_extra_fields(request: Request, fields: JsonObject) -> Request:
    return request._replace(extra=merge_fields(fields, request.extra))
