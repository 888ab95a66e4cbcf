"""`decode` of Messages and Responses streams."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import (
    DONE_EVENT,
    WEATHER_CALL,
    WEATHER_CALL_JSON,
    make_chat_stream,
    make_messages_stream,
    make_named_event,
    make_responses_stream,
)

MESSAGES_EVENTS = make_messages_stream("a")
RESPONSES_EVENTS = make_responses_stream("a")


def make_failed_event(error):
    return make_named_event("response.failed", response={"status": "failed", "error": error})


STREAMS_BY_STATUS = {
    ExitStatus.INCOMPLETE: [
        [*MESSAGES_EVENTS[:-1], DONE_EVENT],
        [*RESPONSES_EVENTS[:-1], DONE_EVENT],
    ],
    ExitStatus.STREAM_ERROR: [
        [*MESSAGES_EVENTS[:3], make_named_event("error", error={"type": "overloaded_error"})],
        [*RESPONSES_EVENTS[:3], make_named_event("error", code="server_error", message="failed")],
        [*RESPONSES_EVENTS[:3], make_failed_event({"message": "failed"})],
        [*RESPONSES_EVENTS[:3], make_failed_event(None)],
    ],
    ExitStatus.TRUNCATED: [
        make_messages_stream("a", finish_reason="refusal"),
        make_messages_stream("a", finish_reason="pause_turn"),
        make_responses_stream("a", finish_reason="content_filter"),
        [make_named_event("response.refusal.delta", delta="No."), *RESPONSES_EVENTS],
    ],
    ExitStatus.COMPLETE: [
        [make_named_event("ping"), make_named_event("unknown_event"), *MESSAGES_EVENTS],
        [event for event in RESPONSES_EVENTS if b".delta" not in event],
    ],
}


@pytest.mark.parametrize(
    ("events", "expected_status"),
    [(events, status) for status, streams in STREAMS_BY_STATUS.items() for events in streams],
)
def test_final_events_determine_exit_status(shannon, events, expected_status):
    result = shannon.run_decode(events)
    assert result.exit_code == expected_status
    assert result.stdout == "a\n"


def test_messages_server_side_tool_call_is_not_printed(shannon):
    block = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": "{}"}
    events = [
        make_named_event("content_block_start", index=9, content_block=block),
        make_named_event("content_block_delta", index=9, delta=delta),
        *make_messages_stream(calls=[WEATHER_CALL]),
    ]
    assert shannon.run_decode(events).json_lines == [WEATHER_CALL_JSON]


def test_responses_server_side_tool_call_is_not_printed(shannon):
    events = [
        make_named_event("response.output_item.done", item={"type": "mcp_call", "arguments": "{}"}),
        *make_responses_stream(calls=[WEATHER_CALL]),
    ]
    assert shannon.run_decode(events).json_lines == [WEATHER_CALL_JSON]


def make_message_item(text, *extra_parts):
    return {"type": "message", "content": [{"type": "output_text", "text": text}, *extra_parts]}


def make_done_event(text, *extra_parts):
    return make_named_event("response.output_item.done", item=make_message_item(text, *extra_parts))


TEXT_DELTA_EVENT = make_named_event("response.output_text.delta", delta="a")
REFUSAL_PART = {"type": "refusal", "refusal": "No."}


@pytest.mark.parametrize(
    ("events", "output_texts", "expected_status", "expected_text"),
    [
        ([make_done_event("a"), make_done_event("b")], [], ExitStatus.COMPLETE, "a\n\nb"),
        ([TEXT_DELTA_EVENT, make_done_event("ab")], [], ExitStatus.COMPLETE, "ab"),
        ([make_done_event("a")], ["a", "b"], ExitStatus.COMPLETE, "a\n\nb"),
        ([make_done_event("ab", REFUSAL_PART)], [], ExitStatus.TRUNCATED, "ab"),
    ],
)
def test_done_items_add_content_missing_from_deltas(
    shannon, events, output_texts, expected_status, expected_text
):
    response = {"output": [make_message_item(text) for text in output_texts]}
    result = shannon.run_decode(
        [*events, make_named_event("response.completed", response=response)]
    )
    assert result.exit_code == expected_status
    assert result.stdout == expected_text + "\n"


def test_no_end_mark_accepts_stream_without_terminator(shannon):
    result = shannon.run_decode(make_chat_stream("ok")[:-1], "--no-end-mark")
    assert result.exit_code == ExitStatus.COMPLETE
