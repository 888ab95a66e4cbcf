"""Parsing the event stream variants that real servers produce."""

import json

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import (
    DONE_EVENT,
    PING_EVENT,
    make_chat_stream,
    make_chunk,
    make_data_event,
    make_error_event,
    make_text_chunk,
)


def replace_in_stream(old, new):
    return [event.replace(old, new) for event in make_chat_stream("o", "k")]


@pytest.mark.parametrize(
    "events",
    [
        replace_in_stream(b"\n", b"\r\n"),
        replace_in_stream(b"\n", b"\r"),
        replace_in_stream(b"data: ", b"data:"),
        replace_in_stream(b"data: ", b" data: "),
        replace_in_stream(b"[DONE]\n\n", b"[DONE]"),
        replace_in_stream(b'{"id"', b'{"error":null,"new":[1],"id"'),
        [b"\xef\xbb\xbf", *make_chat_stream("ok")],
        [
            PING_EVENT,
            b"id: 1\nretry: 5\nevent: message\nnew: field\ndata:\n\n",
            *make_chat_stream("ok"),
        ],
        [make_data_event({"choices": []}), *make_chat_stream("ok"), b"anything after the end"],
        [make_chunk({"role": "assistant", "content": "ok"}, "stop"), DONE_EVENT],
        [make_text_chunk("ok"), make_chunk(usage={"total_tokens": 3}), DONE_EVENT],
        [make_text_chunk([{"type": "text", "text": "ok"}]), *make_chat_stream()],
        [b"data: : keepalive\n\n", *make_chat_stream("ok")],
        [b'{"choices": [\n{"message": {"content": "ok"}, "finish_reason": "stop"}]}'],
        [
            make_text_chunk("ok"),
            make_data_event({"choices": [{"index": 1, "delta": {"content": "other"}}]}),
            *make_chat_stream(),
        ],
    ],
)
def test_valid_stream_variant_is_accepted(shannon, events):
    result = shannon.run_decode(events)
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == "ok\n"
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("event", "exit_status"),
    [
        (b"data: 5\n", ExitStatus.INCOMPLETE),
        (b"data: null\n", ExitStatus.INCOMPLETE),
        (b'data: {"choices":7}\n', ExitStatus.INCOMPLETE),
        (b'data: {"choices":[{"delta":"lost"}]}\n', ExitStatus.INCOMPLETE),
        (b'data: {"choices":[{"message":{"content":"lost"}}]}\n', ExitStatus.INCOMPLETE),
        (b'data: {"choices":[{"delta":{"content":"\xff"}}]}\n', ExitStatus.INCOMPLETE),
        (make_text_chunk(0), ExitStatus.INCOMPLETE),
        (make_text_chunk({"text": "lost"}), ExitStatus.INCOMPLETE),
        (make_text_chunk("lost")[1:], ExitStatus.INCOMPLETE),
        (b"unexpected text\n", ExitStatus.INCOMPLETE),
        (b'event: error\ndata: {"message":"boom"}\n', ExitStatus.STREAM_ERROR),
        (b"event: error\ndata: boom\n", ExitStatus.STREAM_ERROR),
        (b"event: error \ndata: {}\n", ExitStatus.STREAM_ERROR),
        (make_chunk(x_groq={"error": "over_capacity"}), ExitStatus.STREAM_ERROR),
        (b'error: {"message":"boom"}\n', ExitStatus.STREAM_ERROR),
        (b'{"error":{"message":"boom"}}\n', ExitStatus.STREAM_ERROR),
        (make_data_event({"error": "boom"}), ExitStatus.STREAM_ERROR),
        (make_data_event({"error": {}}), ExitStatus.STREAM_ERROR),
        (make_data_event({"object": "error", "message": "boom"}), ExitStatus.STREAM_ERROR),
        (make_chunk(error={"message": "boom"}), ExitStatus.STREAM_ERROR),
        (
            make_data_event({"choices": [{"delta": {}, "error": {"message": "boom"}}]}),
            ExitStatus.STREAM_ERROR,
        ),
        (make_chunk(finish_reason="error"), ExitStatus.STREAM_ERROR),
        (make_chunk(finish_reason="length"), ExitStatus.TRUNCATED),
        (
            make_data_event({"choices": [{"delta": {}, "native_finish_reason": "MAX_TOKENS"}]}),
            ExitStatus.TRUNCATED,
        ),
        (make_chunk(finish_reason="unknown_reason"), ExitStatus.TRUNCATED),
        (make_chunk(finish_reason="tool_calls") + DONE_EVENT, ExitStatus.INVALID),
    ],
)
def test_malformed_or_error_event_fails_response(shannon, event, exit_status):
    result = shannon.run_decode([make_text_chunk("a"), event, *make_chat_stream()])
    assert result.exit_code == exit_status
    assert result.stdout == "a\n"


def test_first_error_determines_exit_status(shannon):
    result = shannon.run_decode([make_error_event(), b"data: {oops\n"])
    assert result.exit_code == ExitStatus.STREAM_ERROR


def test_surrogate_pair_split_across_chunks_is_joined(shannon):
    events = make_chat_stream("a\ud83d", "\ude00", "\u2028\x85", "\udc00b\ud83d")
    assert shannon.run_decode(events).stdout == "a😀\u2028\x85\ufffdb\ufffd\n"


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "hm"},
        {"reasoning": "hm", "reasoning_details": [{"text": "hm"}]},
        {"reasoning_details": [{"type": "reasoning.text", "text": "hm"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]},
    ],
)
def test_alternative_reasoning_fields_are_written_to_stderr(shannon, delta):
    result = shannon.run_decode([make_chunk(delta), *make_chat_stream("ok")])
    assert result.stdout == "ok\n"
    assert result.stderr == "hm\n"


def make_call(index=None, id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    return make_chunk({"tool_calls": [{"index": index, "id": id, "function": function}]})


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        (
            [
                make_call(0, "a", "f", "["),
                make_call(1, "b", "g", "2"),
                make_call(0, arguments="1]"),
            ],
            "a f [1],b g 2",
        ),
        ([make_call(0, "a", "f", ""), make_call(0, "a", "f", "[1]")], "a f [1]"),
        ([make_call(0, "a", "f")], "a f {}"),
        ([make_call(0, "a", "f", "1"), make_call(0, "b", "g", "2")], "a f 1,b g 2"),
        (
            [make_call(name="f", arguments="1"), make_call(name="g", arguments="2")],
            "call_1 f 1,call_2 g 2",
        ),
        ([make_call(0, "a", "f", "1"), make_call(1, "a", "f", "2")], "a f 1,a_2 f 2"),
        ([make_call(0, "a", "f", [10**30])], f"a f [{10**30}]"),
        (
            [make_call(0, "a", "f", '"\ud83d'), make_call(0, arguments='\ude00"')],
            'a f "\\ud83d\\ude00"',
        ),
    ],
)
def test_tool_call_fragments_are_assembled(shannon, fragments, expected):
    calls = shannon.run_decode([*fragments, DONE_EVENT]).json_lines
    actual = [f"{call['id']} {call['name']} {json.dumps(call['arguments'])}" for call in calls]
    assert ",".join(actual) == expected


def test_long_numbers_retain_precision(shannon):
    numbers = f"[{10**400},0.12345678901234567890123,-{2**64}]"
    result = shannon.run_decode(make_chat_stream(calls=[("a", "f", numbers.replace(",", ",\n"))]))
    assert result.stdout == f'{{"id":"a","name":"f","arguments":{numbers}}}\n'


def test_big_integer_in_chunk_with_lone_surrogate_retains_precision(shannon):
    chunk = make_chunk({"content": "a\ud83d"}, sources=[2**70])
    result = shannon.run_decode([chunk, *make_chat_stream()], "--json")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.json["sources"] == [2**70]
