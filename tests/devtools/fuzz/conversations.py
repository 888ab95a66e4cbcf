"""A corrupt conversation is either rejected or encodable. Only a partial last line is dropped."""

import io
import json
from contextlib import suppress
from copy import deepcopy

from shannon_cli.core.errors import UsageError
from shannon_cli.core.messages import ToolCall, get_message_text, get_pending_tool_calls
from shannon_cli.core.request import Request
from shannon_cli.protocol import formats
from shannon_cli.storage import conversations
from tests.devtools.fuzz.choices import FuzzedDataProvider
from tests.support.wire import make_server_config

_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_METADATA = {"api": "messages", "items": [{"type": "thinking", "thinking": "r", "signature": "s"}]}
_IMAGE = {"type": "image_url", "image_url": {"url": "data:image/gif;base64,R0"}}
_USER = {"role": "user", "content": [{"type": "text", "text": "q"}, _IMAGE]}
_ASSISTANT = {"role": "assistant", "content": None, "tool_calls": [_CALL], "native": _METADATA}
_TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
STEPS = [
    {"version": 1, "model": "m", "system": "s", "messages": [_USER, _ASSISTANT], "tools": _TOOLS},
    {"version": 1, "messages": [{"role": "tool", "tool_call_id": "c", "content": "t"}]},
    {
        "version": 1,
        "keep": 3,
        "cut": "truncated",
        "messages": [{"role": "assistant", "content": "a"}],
    },
]


def serialize_steps(steps):
    return "".join(json.dumps(step) + "\n" for step in steps).encode()


def build_mutated_file(provider):
    steps = deepcopy(STEPS[: 1 + provider.pick_index(len(STEPS))])
    for _ in range(1 + provider.pick_index(3)):
        provider.mutate_value(steps)
    return serialize_steps(steps)


def check_request_encoding(history):
    request = Request("m", history.messages, history.system, tools=history.tools)
    request.estimate_prompt_tokens()
    request.has_tool("f")
    for message in history.messages:
        get_message_text(message).encode()
    with suppress(UsageError):
        list(map(ToolCall.from_message_dict, get_pending_tool_calls(history.messages)))
    for api in formats.API_FORMATS:
        with suppress(UsageError):
            formats.build_request_body(request, make_server_config(api=api)).decode()


def check_input(data):
    provider = FuzzedDataProvider(data)
    should_mutate = provider.pick_index(2)
    content = build_mutated_file(provider) if should_mutate else provider.consume_remaining_bytes()
    try:
        history, end_offset = conversations._load_history("file", io.BytesIO(content))
    except UsageError:
        assert not serialize_steps(STEPS).startswith(
            content
        )  # a file truncated by a crash must load
        return
    assert b"\n" not in content[end_offset:]
    check_request_encoding(history)
    serialized = b"".join(conversations._serialize_step(step, None) for step in history.to_steps())
    reloaded_history, _ = conversations._load_history("file", io.BytesIO(serialized))
    assert reloaded_history.messages == history.messages


SEEDS = [b"\0" + serialize_steps(STEPS), b"\0" + serialize_steps(STEPS)[:-9], b"\1\2\0\0\1\0\0\0\6"]
