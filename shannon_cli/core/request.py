"""A request in Chat Completions terms. Each wire format has its own encoder for it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from shannon_cli.core import jsonio
from shannon_cli.core.clock import NO_DEADLINE, Deadline
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import Message, get_content_parts
from shannon_cli.core.usage import BYTES_PER_TOKEN
from shannon_cli.core.utf8_text import get_utf8_size

TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_TOKENS_PER_IMAGE = 1500  # far fewer than an estimate from its byte size
_TOKENS_PER_MESSAGE = 8


class Request(NamedTuple):
    model: str
    messages: Sequence[Message] = ()
    system: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    web_search: bool = False
    tools: Sequence[JsonObject] = ()
    tool_choice: str | JsonObject | None = None
    response_format: JsonObject | None = None
    extra: Mapping[str, Any] = MappingProxyType({})  # additional body fields, sent unchanged
    deadline: Deadline = NO_DEADLINE

    def with_messages(self, *messages: Message) -> "Request":
        return self._replace(messages=[*self.messages, *messages])

    def get_all_messages(self) -> list[Message]:
        system_message: Message = {"role": "system", "content": self.system}
        return [system_message, *self.messages] if self.system else list(self.messages)

    @property
    def token_limit(self) -> int | None:
        """The output token limit, from a field of `extra` or else from `max_tokens`."""
        for name in TOKEN_LIMIT_FIELDS:
            if isinstance(limit := self.extra.get(name), int):
                return limit
        return self.max_tokens

    def without_token_limit(self) -> "Request":
        if self.token_limit is None:
            return self
        extra = {key: value for key, value in self.extra.items() if key not in TOKEN_LIMIT_FIELDS}
        return self._replace(max_tokens=None, extra=extra)

    @property
    def requires_tool_call(self) -> bool:
        return self.tool_choice == "required" or self.forced_tool is not None

    @property
    def forced_tool(self) -> str | None:
        match self.tool_choice:
            case {"function": {"name": str(name)}}:
                return name
        return None

    def has_tool(self, tool_name: str) -> bool:
        return any(tool.get("function", tool).get("name") == tool_name for tool in self.tools)

    def without_forced_tool(self) -> "Request":
        """Clear a forced `tool_choice`, which would prevent a final answer in later iterations."""
        return self._replace(tool_choice=None) if self.requires_tool_call else self

    def estimate_prompt_tokens(self) -> int:
        schemas = (*self.tools, self.response_format)
        byte_count = sum(len(jsonio.dumps(schema)) for schema in schemas if schema)
        token_count = 0
        for message in self.get_all_messages():
            token_count += _TOKENS_PER_MESSAGE
            for part in get_content_parts(message):
                if part["type"] == "text":
                    byte_count += get_utf8_size(part["text"])
                else:
                    token_count += _TOKENS_PER_IMAGE
            for call in message.get("tool_calls") or ():
                byte_count += len(call["function"]["arguments"])
        return token_count + byte_count // BYTES_PER_TOKEN
