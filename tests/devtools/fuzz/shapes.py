"""Unexpected values never crash the reader, and reasoning tags parse at any delta boundary."""

import json
from copy import deepcopy

from shannon_cli.protocol import reader
from tests.devtools.fuzz.choices import FuzzedDataProvider, split_into_chunks
from tests.devtools.fuzz.stream import (
    NON_STREAMING_RESPONSES,
    collect_checked_result,
    make_sample_stream,
)
from tests.support import streams, wire

TAGS = ["<think>", "</think>", "<reasoning>", "</reasoning>"]
TEXT_FRAGMENTS = [*TAGS, "<", "</", "<think", ">", " ", "\n", "a", "b", "\ud83d", "\ude00"]


def read_checked_result(chunks, api):
    response = reader.HttpResponse(200, {}, chunks)
    return collect_checked_result(
        reader.read_response(response, wire.make_request(), wire.make_server_config(api=api))
    )


def check_stream(choices, api):
    events = [event for event in make_sample_stream(api) if event != streams.DONE_EVENT]
    chunks = [json.loads(event.rpartition(b"data: ")[2]) for event in events]
    while choices.has_remaining_bytes:
        choices.mutate_value(chunks)
    terminator = [streams.DONE_EVENT] if api == "chat" else []
    read_checked_result([*map(streams.make_data_event, chunks), *terminator], api)


def check_json_response(choices, api):
    wrapper = [deepcopy(NON_STREAMING_RESPONSES[api])]
    while choices.has_remaining_bytes:
        choices.mutate_value(wrapper)
    read_checked_result([json.dumps(wrapper[0]).encode()], api)


def check_reasoning_tags(choices, api):
    size = 1 + choices.pick_index(9)
    text = "".join(
        TEXT_FRAGMENTS[byte % len(TEXT_FRAGMENTS)]
        for byte in choices.consume_remaining_bytes()[:100]
    )
    single_delta = read_checked_result(streams.STREAM_BUILDERS[api](text), api).response
    split_deltas = read_checked_result(
        streams.STREAM_BUILDERS[api](*split_into_chunks(text, size)), api
    ).response
    assert single_delta.text == split_deltas.text
    assert single_delta.reasoning == split_deltas.reasoning
    decoded_text = single_delta.reasoning + "|" + single_delta.text
    for letter in "ab":
        expected_count = text.replace("reasoning", "").count(letter)
        assert decoded_text.replace("reasoning", "").count(letter) == expected_count
    if not text.lstrip().startswith(("<think>", "<reasoning>")):
        assert single_delta.text == text.encode("utf-16", "surrogatepass").decode(
            "utf-16", "replace"
        )


def check_input(data):
    choices = FuzzedDataProvider(data[:120])
    check_function = choices.pick_value([check_stream, check_json_response, check_reasoning_tags])
    check_function(choices, choices.pick_value(streams.APIS))


SEEDS = [
    bytes([check_index, api, 2, 0, 10, 1, 9, 11]) for check_index in range(3) for api in range(3)
]
