"""Reading a streamed response from a server: framing, compression and response fields."""

import threading

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import ScriptedResponse
from tests.support.streams import (
    make_chat_stream,
    make_data_event,
    make_text_chunk,
)


@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize("framing", ["chunked", "close"])
def test_each_delta_is_written_on_arrival(shannon, server, framing, gzip):
    release_event = threading.Event()
    parts = [make_text_chunk("first"), release_event.wait, *make_chat_stream(" last")]
    server.set_responses(ScriptedResponse(parts, framing=framing, gzip=gzip))
    process = shannon.start_process("ask", "--idle-timeout", 20, "hi", bufsize=0)
    assert process.stdout.read(5) == b"first"
    release_event.set()
    assert shannon.wait_for_result(process).stdout == " last\n"


@pytest.mark.parametrize("size", [1, 7, 100, 100_000])
def test_http_chunks_split_at_any_offset_are_reassembled(shannon, server, size):
    events = make_chat_stream(*"abc")
    body = b"".join(b"%x;x=y\r\n%b\r\n" % (len(event), event) for event in events[:1])
    body += b"".join(b"%X\r\n%b\r\n" % (len(event), event) for event in events[1:]) + b"0\r\n\r\n"
    parts = [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"]
    for offset in range(0, len(body), size):
        parts += [body[offset : offset + size], 0.0005]
    server.set_responses(ScriptedResponse(parts, None))
    result = shannon("ask", "hi")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == "abc\n"


@pytest.mark.parametrize("flags", [("-x",), ("--schema", "age int")])
def test_validation_ignores_draft_inside_think_tags(shannon, server, flags):
    draft, final = (f'\n```json\n{{"age":{age}}}\n```\n' for age in (1, 2))
    server.set_responses(make_chat_stream("<th", "ink>", draft, "</thi", "nk>", final))
    assert shannon("ask", *flags, "hi").json == {"age": 2}


def test_logprobs_are_included_in_json_result(shannon, server):
    logprobs = {"content": [{"token": "ok", "logprob": -0.5}]}
    event = make_data_event({"choices": [{"delta": {"content": "ok"}, "logprobs": logprobs}]})
    server.set_responses([event, *make_chat_stream()])
    assert shannon("ask", "--set", "logprobs=true", "--json", "hi").json["logprobs"] == logprobs


def test_multiple_choices_are_rejected_before_sending(shannon, server):
    assert shannon("ask", "--set", "n=2", "hi").exit_code == ExitStatus.USAGE
    assert not server.requests
