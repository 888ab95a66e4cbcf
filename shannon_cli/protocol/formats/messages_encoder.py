"""Encodes requests for Anthropic's Messages API."""

from shannon_cli.core import jsonio
from shannon_cli.core.errors import add_error_location
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import (
    SYSTEM_ROLES,
    Message,
    ToolCall,
    ToolCallDict,
    get_content_parts,
    get_message_text,
)
from shannon_cli.core.request import Request
from shannon_cli.core.utf8_text import Utf8Text
from shannon_cli.protocol import adaptation
from shannon_cli.protocol.formats.encoding import get_metadata_items, make_unsupported_error

PATH = "/messages"
HEADERS = {"anthropic-version": "2023-06-01"}
KEY_HEADER = "x-api-key"
DEFAULT_MAX_TOKENS = 8192  # max_tokens is required

_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


def encode_request(request: Request) -> JsonObject:
    messages = request.get_all_messages()
    instructions = _extract_system_instructions(messages)
    turns = _encode_turns(messages[len(instructions) :])
    if request.response_format and request.response_format.get("type") == "json_object":
        instructions.append(adaptation.JSON_ONLY_INSTRUCTION)  # the API has no JSON mode
    is_reasoning_off = request.reasoning_effort in adaptation.REASONING_OFF_VALUES
    return {
        "model": request.model,
        "max_tokens": request.max_tokens or DEFAULT_MAX_TOKENS,
        "system": "\n\n".join(instructions) or None,
        "messages": turns,
        "temperature": request.temperature,
        "thinking": {"type": "disabled"} if is_reasoning_off else None,
        "output_config": _build_output_config(request) or None,
        "tools": _encode_tools(request) or None,
        "tool_choice": _encode_tool_choice(request.tool_choice),
    }


def _extract_system_instructions(messages: list[Message]) -> list[str]:
    instructions = []
    for message in messages:
        if message["role"] not in SYSTEM_ROLES:
            break
        _reject_message_name(message)
        if any(part["type"] != "text" for part in get_content_parts(message)):
            raise make_unsupported_error("Messages", "a system message that is not text")
        instructions.append(get_message_text(message))
    return instructions


def _encode_turns(messages: list[Message]) -> list[JsonObject]:
    turns: list[JsonObject] = []
    previous_role = None
    for message in messages:
        role = message["role"]
        if role in SYSTEM_ROLES:
            raise make_unsupported_error("Messages", "a system message after a non-system message")
        if role == "tool":
            if previous_role != "tool":  # consecutive tool results share one turn
                turns.append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
            turns[-1]["content"].append(result | {"content": _encode_content(message)})
        else:
            _reject_message_name(message)
            turns.append({"role": role, "content": _encode_content(message)})
        previous_role = role
    return turns


def _reject_message_name(message: Message) -> None:
    if "name" in message:
        raise make_unsupported_error("Messages", "the message field `name`")


def _encode_content(message: Message) -> str | Utf8Text | list[JsonObject]:
    content = message.get("content")
    calls = message.get("tool_calls") or []
    if isinstance(content, str | Utf8Text) and not calls:
        return content
    texts = [_encode_part(part) for part in get_content_parts(message) if not _is_blank(part)]
    tool_uses = [_encode_tool_use(call) for call in calls]
    return _restore_block_order(get_metadata_items(message, "messages"), texts, tool_uses)


def _restore_block_order(
    metadata_items: list[JsonObject], texts: list[JsonObject], tool_uses: list[JsonObject]
) -> list[JsonObject]:
    """Interleave the blocks. `metadata_items` has signed blocks and placeholders for the rest."""
    blocks = []
    for block in metadata_items:
        if block["type"] == "text":
            blocks += texts
            texts = []
        elif block["type"] == "tool_use":
            blocks += tool_uses[:1]
            tool_uses = tool_uses[1:]
        else:
            blocks.append(block)
    return blocks + texts + tool_uses


def _is_blank(part: JsonObject) -> bool:
    """The API rejects blank text parts, which a model may emit before its tool calls."""
    return part["type"] == "text" and (not part["text"] or part["text"].isspace())


def _encode_part(part: JsonObject) -> JsonObject:
    if part["type"] == "text":
        return part
    if part["type"] != "image_url":
        raise make_unsupported_error("Messages", f"a part of type {part['type']}")
    url = part["image_url"]["url"]
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    prefix, _, data = url.partition(";base64,")
    source = {"type": "base64", "media_type": prefix.removeprefix("data:"), "data": data}
    return {"type": "image", "source": source}


def _encode_tool_use(stored_call: ToolCallDict) -> JsonObject:
    with add_error_location(f"the arguments of tool call {stored_call['id']}"):
        call = ToolCall.from_message_dict(stored_call)
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _build_output_config(request: Request) -> JsonObject:
    config: JsonObject = {}
    if request.reasoning_effort not in (None, *adaptation.REASONING_OFF_VALUES):
        config["effort"] = request.reasoning_effort
    if (schema := adaptation.get_response_schema(request)) is not None:
        config["format"] = {"type": "json_schema", "schema": schema}
    return config


def _encode_tools(request: Request) -> list[JsonObject]:
    tools = [_encode_tool(tool) for tool in request.tools]
    if request.web_search:
        tools.append({"type": "web_search_20250305", "name": "web_search"})
    return tools


def _encode_tool(tool: JsonObject) -> JsonObject:
    if "function" not in tool:
        return tool  # a server-side tool, already in this API's format
    function = dict(tool["function"])
    schema = function.pop("parameters", None) or {"type": "object", "properties": {}}
    return function | {"input_schema": schema}


def _encode_tool_choice(choice: str | JsonObject | None) -> JsonObject | None:
    if not choice:
        return None
    if isinstance(choice, dict) and "function" in choice:
        return {"type": "tool", "name": choice["function"]["name"]}
    if isinstance(choice, str) and choice in _TOOL_CHOICES:
        return {"type": _TOOL_CHOICES[choice]}
    raise make_unsupported_error("Messages", f"tool_choice {jsonio.to_text(choice)}")
