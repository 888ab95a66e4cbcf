"""Stream decoding in every wire format, at any delta and read boundaries."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.core import limits
from shannon_cli.core.errors import ErrorCode
from shannon_cli.core.events import KeepAlive, ReasoningDelta
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.protocol import reader
from tests.support.streams import (
    APIS,
    DONE_EVENT,
    PING_EVENT,
    STREAM_BUILDERS,
    USAGE,
    WEATHER_CALL,
    make_chat_stream,
    make_chunk,
    make_data_event,
    make_messages_stream,
    make_named_event,
    make_responses_stream,
    make_text_chunk,
)
from tests.support.wire import decode_recording, make_request, read_response

TEXT_DELTAS = st.lists(st.text(min_size=1, max_size=6), max_size=4)


def split_randomly(sequence, data):
    offsets = sorted(data.draw(st.lists(st.integers(0, len(sequence)))))
    return [sequence[start:end] for start, end in zip([0, *offsets], [*offsets, None], strict=True)]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_every_prefix_without_terminator_is_incomplete(api, newline):
    events = STREAM_BUILDERS[api]("é✅", "b", reasoning=["r"], calls=[WEATHER_CALL])
    stream = b"".join(events).replace(b"\n", newline).rstrip()
    assert decode_recording([stream]).response.status == ExitStatus.COMPLETE
    for size in range(len(stream)):
        result = decode_recording([stream[:size]])
        assert result.response.status == ExitStatus.INCOMPLETE
        assert result.exception.is_retryable
        assert not result.response.completion.tool_calls


@given(st.sampled_from(APIS), TEXT_DELTAS, TEXT_DELTAS, st.booleans(), st.data())
def test_result_is_independent_of_read_boundaries(api, answer, reasoning, uses_crlf, data):
    events = STREAM_BUILDERS[api](*answer, reasoning=reasoning, calls=[WEATHER_CALL])
    stream = b"".join([PING_EVENT, *events])
    if uses_crlf:
        stream = stream.replace(b"\n", b"\r\n")
    expected = decode_recording([stream]).to_dict()
    assert expected["answer"] == "".join(answer)
    assert expected["reasoning"] == "".join(reasoning)
    assert decode_recording(split_randomly(stream, data)).to_dict() == expected
    assert decode_recording(bytes([byte]) for byte in stream).to_dict() == expected


REASONING_TAG_CASES = [
    ("<think>a < b</th</think>\n\n  x", "a < b</th", "  x"),
    ("\n<think>draft</think> final <think>b</think>", "draft", "final <think>b</think>"),
    ("<reasoning>a</reasoning><reasoning>b</reasoning>c", "ab", "c"),
    ("<think>never closed</thi", "never closed</thi", ""),
    ("Use <think>a</think>", "", "Use <think>a</think>"),
    (" <thinker>", "", " <thinker>"),
    ("<thi", "", "<thi"),
]


@given(st.sampled_from(APIS), st.sampled_from(REASONING_TAG_CASES), st.data())
def test_leading_tag_content_is_reasoning_at_any_delta_boundary(api, case, data):
    content, reasoning, answer = case
    response = decode_recording(STREAM_BUILDERS[api](*split_randomly(content, data))).response
    assert response.reasoning == reasoning
    assert response.text == answer


def test_tagged_reasoning_is_emitted_before_next_read():
    def iter_chunks():
        yield make_text_chunk("<think>hm")
        pytest.fail("the reader requested another chunk before emitting the reasoning")

    first_event = next(reader.read_recording(iter_chunks(), True))
    assert isinstance(first_event, ReasoningDelta)
    assert first_event.text == "hm"


@pytest.mark.parametrize(
    ("events", "expected_status"),
    [
        ([make_text_chunk("half a"), DONE_EVENT], ExitStatus.INCOMPLETE),
        (
            [*make_messages_stream("half a")[:-2], make_named_event("message_stop")],
            ExitStatus.INCOMPLETE,
        ),
        (
            [make_text_chunk("complete"), make_chunk(finish_reason="stop"), DONE_EVENT],
            ExitStatus.COMPLETE,
        ),
        ([make_text_chunk("complete"), make_chunk(usage=USAGE), DONE_EVENT], ExitStatus.COMPLETE),
    ],
)
def test_terminated_stream_requires_finish_reason_or_usage(events, expected_status):
    assert decode_recording(events).response.status == expected_status


def test_optional_terminator_does_not_accept_partial_last_line():
    events = make_chat_stream("ok")[:-1]
    assert decode_recording(events).exception.code is ErrorCode.MISSING_STREAM_TERMINATOR
    assert decode_recording(events, require_terminator=False).response.status == ExitStatus.COMPLETE
    result = decode_recording([*events, b'data: {"error":{"mess'], require_terminator=False)
    assert result.response.status == ExitStatus.INCOMPLETE


@pytest.mark.parametrize("api", ["messages", "responses"])
@pytest.mark.parametrize(
    ("limit", "expected_status"),
    [
        (4, ExitStatus.COMPLETE),
        (5, ExitStatus.TRUNCATED),
        (6, ExitStatus.COMPLETE),
        (None, ExitStatus.COMPLETE),
    ],
)
def test_output_tokens_equal_to_limit_are_reported_as_truncated(api, limit, expected_status):
    result = read_response(STREAM_BUILDERS[api]("five tokens"), api, make_request(max_tokens=limit))
    assert result.response.status == expected_status


@pytest.mark.parametrize(
    ("api", "request_", "output_tokens"),
    [
        ("responses", make_request(max_tokens=3), 16),
        ("responses", make_request(extra={"max_output_tokens": 40}), 40),
        ("messages", make_request(), 8192),
    ],
)
def test_implicit_token_limit_is_used_to_detect_truncation(api, request_, output_tokens):
    stream = b"".join(STREAM_BUILDERS[api]("a"))
    stream = stream.replace(b'tokens":5', b'tokens":%d' % output_tokens)
    assert read_response([stream], api, request_).exception.code is ErrorCode.TOKEN_LIMIT


def make_message_item(text, phase=None):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def make_item_stream(*items, has_deltas=True):
    events = []
    for item in items:
        if has_deltas and item["type"] == "message":
            empty_item, text = item | {"content": []}, item["content"][0]["text"]
            events.append(make_named_event("response.output_item.added", item=empty_item))
            events.append(make_named_event("response.output_text.delta", delta=text))
        events.append(make_named_event("response.output_item.done", item=item))
    return [*events, make_named_event("response.completed", response={"output": items})]


@pytest.mark.parametrize("has_deltas", [True, False])
def test_commentary_phase_is_decoded_as_reasoning(has_deltas):
    items = make_message_item("Adding.", "commentary"), make_message_item("21", "final_answer")
    events = make_item_stream(*items, make_message_item("Done."), has_deltas=has_deltas)
    response = decode_recording(events).response
    assert response.reasoning == "Adding."
    assert response.text == "21\n\nDone."


def make_block_stream(*blocks):
    events = []
    for index, block in enumerate(blocks):
        if isinstance(block, str):
            block = {"type": "text", "text": block}
        events.append(make_named_event("content_block_start", index=index, content_block=block))
    return [*events, *make_messages_stream()[-2:]]


SERVER_TOOL_BLOCK = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
CITATION = {"type": "web_search_result_location", "url": "https://a.test", "title": "A"}
CITED_BLOCK = {"type": "text", "text": "green", "citations": [CITATION]}


@pytest.mark.parametrize(
    ("blocks", "answer"),
    [
        (["Adding.", SERVER_TOOL_BLOCK, "21"], "Adding.\n\n21"),
        (["Adding.\n", SERVER_TOOL_BLOCK, "21"], "Adding.\n\n21"),
        ([SERVER_TOOL_BLOCK, "21", SERVER_TOOL_BLOCK], "21"),
        (["One.", "Two."], "One.\n\nTwo."),
        (["Grass is ", "green"], "Grass is green"),
        (["Grass is (", CITED_BLOCK, ")."], "Grass is (green)."),
        (["Looking.", SERVER_TOOL_BLOCK, CITED_BLOCK], "Looking.\n\ngreen"),
    ],
)
def test_separate_text_blocks_are_joined_with_empty_line(blocks, answer):
    assert decode_recording(make_block_stream(*blocks)).response.text == answer


@pytest.mark.parametrize(
    ("events", "expected_text"),
    [
        ([make_chunk({"images": [{"type": "image_url"}]}), *make_chat_stream("a")], "an image"),
        (
            [make_text_chunk([{"type": "image_url", "image_url": {}}]), *make_chat_stream("a")],
            "image_url",
        ),
        ([make_chunk({"audio": {"data": "AA=="}}), *make_chat_stream("a")], "audio"),
        (
            [
                make_chunk({"tool_calls": [{"type": "custom", "custom": {}}]}),
                *make_chat_stream("a"),
            ],
            "custom",
        ),
        (make_block_stream("a", {"type": "image"}), "image"),
        (make_item_stream(make_message_item("a"), {"type": "image_generation_call"}), "an image"),
        (
            make_item_stream(make_message_item("a"), {"type": "mcp_approval_request"}),
            "mcp_approval",
        ),
        (
            make_item_stream(make_message_item("a"), {"type": "new_call", "call_id": "c"}),
            "new_call",
        ),
    ],
)
def test_unsupported_content_is_invalid_and_named_in_error(events, expected_text):
    error = decode_recording(events).exception
    assert error.exit_status == ExitStatus.INVALID
    assert expected_text in error.message


def test_server_side_items_and_blocks_are_ignored():
    items = [{"type": name, "call_id": "c"} for name in ("shell_call", "shell_call_output")]
    events = make_item_stream(*items, {"type": "compaction"}, make_message_item("a"))
    assert decode_recording(events).response.status == ExitStatus.COMPLETE
    events = make_block_stream({"type": "container_upload"}, "a")
    assert decode_recording(events).response.status == ExitStatus.COMPLETE


def test_chat_logprobs_are_retained_only_if_requested():
    tokens = [{"token": token, "logprob": -0.5} for token in "ab"]
    choices = [{"delta": {"content": "x"}, "logprobs": {"content": [token]}} for token in tokens]
    events = [*(make_data_event({"choices": [choice]}) for choice in choices), *make_chat_stream()]
    request = make_request(extra={"logprobs": True})
    completion = read_response(events, request=request).response.completion
    assert completion.logprobs == {"content": tokens}
    assert decode_recording(events).response.completion.logprobs == {"content": tokens}
    assert read_response(events).response.completion.logprobs is None


def test_responses_logprobs_are_retained_if_included():
    tokens = [{"token": "a", "logprob": -0.5}]
    events = [
        make_named_event("response.output_text.delta", delta="a", logprobs=tokens),
        make_responses_stream()[-1],
    ]
    request = make_request(extra={"include": ["message.output_text.logprobs"]})
    completion = read_response(events, "responses", request).response.completion
    assert completion.logprobs == {"content": tokens}


@pytest.mark.parametrize("api", APIS)
def test_reported_cost_is_preserved_in_usage(api):
    stream = b"".join(STREAM_BUILDERS[api]("a")).replace(b'tokens":5', b'tokens":5,"cost":0.25')
    assert decode_recording([stream]).response.completion.usage.reported_cost == 0.25


@pytest.mark.parametrize(
    "last_chunk",
    [
        make_chunk(finish_reason="stop", x_groq={"usage": USAGE}),
        make_data_event({"choices": [{"delta": {}, "usage": USAGE}]}),
        make_data_event({"choices": [], "usage": USAGE}),
    ],
)
def test_usage_is_read_from_provider_specific_locations(last_chunk):
    result = decode_recording([make_text_chunk("a"), last_chunk, DONE_EVENT])
    assert result.response.completion.usage.reported == USAGE


@pytest.mark.parametrize(
    "events",
    [
        make_block_stream(CITED_BLOCK, CITED_BLOCK),
        [make_chunk({"annotations": [{"url_citation": CITATION}]}), *make_chat_stream("a")],
        [
            make_named_event("response.output_text.annotation.added", annotation=CITATION),
            *make_responses_stream("a"),
        ],
        [
            make_chunk(citations=[CITATION["url"]], search_results=[CITATION]),
            *make_chat_stream("a"),
        ],
    ],
)
def test_citations_are_converted_to_unique_sources(events):
    (source,) = decode_recording(events).response.completion.sources
    assert source["title"] == "A"
    assert source["url"] == "https://a.test"


def test_comment_in_data_field_emits_keep_alive():
    events = list(reader.read_recording([b"data: : keepalive\n\n", *make_chat_stream("ok")], True))
    assert isinstance(events[0], KeepAlive)
    assert events[-1].error is None


def test_long_arguments_in_one_character_deltas_fit_size_limit(monkeypatch):
    """Models 2.2 MB of arguments, with both the size and the limit divided by 100."""
    scaled_limit = limits.MAX_RESPONSE_METADATA_BYTES // 100
    monkeypatch.setattr(limits, "MAX_RESPONSE_METADATA_BYTES", scaled_limit)
    quote_chunk, letter_chunk = (
        make_chunk({"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": fragment}}]})
        for fragment in '"a'
    )
    chunks = [quote_chunk, *[letter_chunk * 1000] * 22, quote_chunk, *make_chat_stream()]
    (call,) = decode_recording(chunks).response.tool_calls
    assert len(call.arguments) == 22_000
