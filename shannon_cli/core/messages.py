"""Messages and tool calls in Chat Completions format, which is also the input and stored format."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.utf8_text import Utf8Text

SYSTEM_ROLES = ("system", "developer")
_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool")
_Content = str | Utf8Text | list[JsonObject]


class ProviderMetadata(TypedDict):
    """Data that must be sent back unchanged with tool calls, such as signed reasoning."""

    api: str
    items: list[JsonObject]
    server: NotRequired[str]  # `Address.normalized_url` of the only permitted recipient


class FunctionCallDict(TypedDict):
    name: str
    arguments: str  # JSON


class ToolCallDict(TypedDict):
    id: str
    type: str
    function: FunctionCallDict


class Message(TypedDict):
    """A user-supplied message may have additional keys, which are sent unchanged."""

    role: str
    content: NotRequired[_Content | None]
    name: NotRequired[str]
    tool_calls: NotRequired[list[ToolCallDict]]
    tool_call_id: NotRequired[str]
    native: NotRequired[ProviderMetadata]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any  # parsed

    @classmethod
    def from_message_dict(cls, call: ToolCallDict) -> "ToolCall":
        arguments = jsonio.parse_user_json(call["function"]["arguments"] or "{}")
        return cls(call["id"], call["function"]["name"], arguments)

    def to_message_dict(self) -> ToolCallDict:
        arguments = jsonio.dumps(self.arguments).decode()
        function: FunctionCallDict = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}

    def to_dict(self) -> JsonObject:
        return {"id": self.id, "name": self.name, "arguments": self.arguments}

    @classmethod
    def from_dict(cls, fields: JsonObject) -> "ToolCall":
        return cls(fields["id"], fields["name"], fields["arguments"])


def make_user_message(text: str | Utf8Text, images: Sequence[str] = ()) -> Message:
    return {"role": "user", "content": _build_content(text, images)}


def make_assistant_message(text: str) -> Message:
    return {"role": "assistant", "content": text or None}


def make_tool_message(call_id: str, text: str, images: Sequence[str] = ()) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": _build_content(text, images)}


def get_content_parts(message: Message) -> list[JsonObject]:
    """Return the content of `message` as a list of parts, converting plain text to one part."""
    content = message.get("content") or []
    if isinstance(content, str | Utf8Text):
        return [{"type": "text", "text": content}]
    return content


def get_message_text(message: Message) -> str:
    parts = get_content_parts(message)
    return "\n".join(str(part["text"]) for part in parts if part["type"] == "text")


def get_pending_tool_calls(messages: Sequence[Message]) -> list[ToolCallDict]:
    """Return the calls of the latest tool iteration that have no result."""
    completed_call_ids = set()
    for message in reversed(messages):
        if message["role"] != "tool":
            calls = message.get("tool_calls") or []
            return [call for call in calls if call["id"] not in completed_call_ids]
        completed_call_ids.add(message["tool_call_id"])
    return []


def validate_messages(messages: Any) -> list[Message]:
    """Return `messages`. Raise UsageError unless they have the structure that encoders require."""
    if not isinstance(messages, list):
        raise UsageError("the messages must be a JSON array")
    for number, message in enumerate(messages, 1):
        if not _is_message(message):
            hint = f'Required keys: "role" ({", ".join(_ROLES)}) and "content" (text or parts).'
            raise UsageError(f"message {number} is not a Chat Completions message", hint)
    return cast(list[Message], messages)


def _build_content(text: str | Utf8Text, images: Sequence[str]) -> _Content:
    if not images:
        return text
    text_parts: list[JsonObject] = [{"type": "text", "text": text}] if text else []
    return text_parts + [{"type": "image_url", "image_url": {"url": url}} for url in images]


def _is_message(message: Any) -> bool:
    try:
        if message["role"] not in _ROLES:
            return False
        if not message.get("tool_calls") and not isinstance(message["content"], str | list):
            return False
        return all(isinstance(value, str) for value in _collect_string_fields(message))
    except (KeyError, TypeError, AttributeError):
        return False


def _collect_string_fields(message: Message) -> list[object]:
    """Return the values that must be strings. Raise KeyError if a required one is missing."""
    values: list[object] = [message["tool_call_id"]] if message["role"] == "tool" else []
    for call in message.get("tool_calls") or ():
        values += [call["id"], call["function"]["name"], call["function"]["arguments"]]
    for part in get_content_parts(message):
        values += [part["type"], part["text"] if part["type"] == "text" else part.get("text", "")]
        if part["type"] == "image_url":
            values.append(part["image_url"]["url"])
    if provider_metadata := message.get("native"):
        values += [provider_metadata["api"], *(item["type"] for item in provider_metadata["items"])]
    return values
