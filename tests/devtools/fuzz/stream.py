"""Arbitrary bytes never produce a false success, and read boundaries do not affect the result."""

import json

from shannon_cli.core import jsonio
from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.messages import validate_messages
from shannon_cli.protocol import formats, reader
from tests.devtools.fuzz.choices import split_into_chunks
from tests.support import streams, wire

STREAM_TERMINATORS = (b"[DONE]", b"message_stop", b"response.completed", b"response.done")

_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_CHOICE = {"message": {"content": "a", "tool_calls": [_CALL]}, "finish_reason": "stop"}
_BLOCKS = [
    {"type": "thinking", "thinking": "r", "signature": "s"},
    {"type": "text", "text": "a"},
    {"type": "tool_use", "id": "c", "name": "f", "input": {}},
]
_ITEMS = [
    {"type": "reasoning", "summary": [{"text": "r"}]},
    {"type": "message", "content": [{"type": "output_text", "text": "a", "annotations": [{}]}]},
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
]
NON_STREAMING_RESPONSES = {
    "chat": {"choices": [_CHOICE], "usage": streams.USAGE},
    "messages": {"type": "message", "content": _BLOCKS, "stop_reason": "tool_use"},
    "responses": {"object": "response", "status": "completed", "output": _ITEMS},
}


def make_sample_stream(api):
    events = streams.STREAM_BUILDERS[api]("a", "b", reasoning=["r"], calls=[streams.WEATHER_CALL])
    if api != "chat":
        return events
    extras = {"reasoning_details": [{"text": "r", "signature": "s"}], "annotations": [{"url": "u"}]}
    return [streams.make_chunk(extras, sources=[{"url": "u"}]), *events]


def collect_checked_result(events):
    """Accumulate `events` into a result, asserting the invariants of every response."""
    events = list(events)
    assert [event for event in events if isinstance(event, ResponseCompleted)] == events[-1:]
    result = wire.accumulate_events(events)
    response = result.response
    (response.text + response.reasoning).encode()  # raises if a lone surrogate remains
    json.loads(jsonio.dump_line(result.to_dict()))
    if result.is_success:
        assert response.content.strip() or response.tool_calls
        stored_messages = validate_messages(
            jsonio.loads_trusted(jsonio.dump_line([response.to_message()]))
        )
        request = wire.make_request().with_messages(*stored_messages)
        for api in formats.API_FORMATS:
            formats.build_request_body(request, wire.make_server_config(api=api))
    return result


def check_input(data):
    single_read = collect_checked_result(reader.read_recording([data], True))
    chunks = split_into_chunks(data, 1 + len(data) % 23)
    split_reads = collect_checked_result(reader.read_recording(chunks, True))
    assert single_read.response.status == split_reads.response.status
    assert single_read.response.content == split_reads.response.content
    assert single_read.response.reasoning == split_reads.response.reasoning
    is_json_body = data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    if single_read.is_success and not is_json_body:
        assert any(terminator in data for terminator in STREAM_TERMINATORS)


SEEDS = [
    *(b"".join(make_sample_stream(api)) for api in streams.APIS),
    *(json.dumps(response).encode() for response in NON_STREAMING_RESPONSES.values()),
    b"".join(streams.make_chat_stream("<thi", "nk>r</think>\n", "\ud83d", "\ude00")),
    b": ping\r\nevent: error\n" + streams.make_error_event(),
]
