"""Unbounded and deeply nested responses, under a memory limit."""

import zlib
from itertools import chain, repeat

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import make_rlimit_setter
from tests.support.server import ScriptedResponse
from tests.support.streams import DONE_EVENT, make_chat_stream, make_chunk, make_text_chunk

FILLER = "x" * (1 << 18)


def repeat_last(*parts):
    return chain(parts[:-1], repeat(parts[-1]))


def make_gzip_bomb(byte):
    compressor = zlib.compressobj(wbits=31)
    prefix, block = (
        compressor.compress(data) + compressor.flush(zlib.Z_FULL_FLUSH)
        for data in (b"data: {" if byte == b"x" else b"", byte * (1 << 24))
    )
    return ScriptedResponse(repeat_last(prefix, block), headers={"Content-Encoding": "gzip"})


def make_nested_array(depth):
    return "[" * depth + "]" * depth


def make_arguments_chunk(fragment):
    function = {"name": "f", "arguments": fragment}
    return make_chunk({"tool_calls": [{"index": 0, "function": function}]})


def make_nested_stream(field, depth):
    event = f'data: {{"{field}":{{"a":{make_nested_array(depth)}}}}}\n'
    return [event.encode(), *make_chat_stream("ok")]


# A response factory by case name, for each expected exit status and message fragment.
RESPONSE_FACTORIES = {
    (ExitStatus.INCOMPLETE, "64 MiB"): {
        "unbounded line": lambda: repeat_last(b"data: {", FILLER.encode()),
        "gzip bomb": lambda: make_gzip_bomb(b"x"),
        "gzip bomb of newlines": lambda: make_gzip_bomb(b"\n"),
        "unbounded comments": lambda: repeat(f": {{{FILLER}\n".encode()),
        "unbounded arguments": lambda: repeat(make_arguments_chunk(FILLER)),
        "unbounded annotations": lambda: repeat(make_chunk({"annotations": [FILLER]})),
        "unbounded JSON response": lambda: repeat_last(b'{"a":"', FILLER.encode()),
    },
    (ExitStatus.INCOMPLETE, "128 MiB"): {
        "unbounded buffered answer": lambda: repeat(make_text_chunk(FILLER)),
        "unbounded reasoning": lambda: repeat_last(*map(make_text_chunk, ["<think>", FILLER])),
    },
    (ExitStatus.REJECTED, "400"): {
        "unbounded error body": lambda: ScriptedResponse(repeat(FILLER.encode()), 400),
        "nested error": lambda: ScriptedResponse([make_nested_array(500).encode()], 400),
    },
    (ExitStatus.INCOMPLETE, "not an event stream"): {
        "nested JSON response": lambda: [make_nested_array(500_000).encode()],
    },
    (ExitStatus.INCOMPLETE, "200 levels"): {
        "nested chunk": lambda: make_nested_stream("unknown", 500_000),
        "nested sources": lambda: make_nested_stream("sources", 500),
        "nested usage": lambda: make_nested_stream("usage", 500),
    },
    (ExitStatus.INVALID, "200 levels"): {
        "nested arguments": lambda: [make_arguments_chunk(make_nested_array(500_000)), DONE_EVENT],
        "nested answer": lambda: make_chat_stream(make_nested_array(500)),
    },
}
CASES = [
    pytest.param(make_response, *expected, id=name)
    for expected, factories in RESPONSE_FACTORIES.items()
    for name, make_response in factories.items()
]


@pytest.mark.parametrize(("make_response", "exit_status", "message"), CASES)
def test_response_over_limit_fails_with_short_message(
    shannon, server, make_response, exit_status, message
):
    server.set_responses(lambda _: make_response())
    flags = ("--json-answer", "-q", "--retries", 0, "--timeout", 60)
    result = shannon("ask", *flags, "hi", preexec_fn=make_rlimit_setter("DATA", 500 << 20))
    assert result.exit_code == exit_status
    assert result.stdout == ""
    assert message in result.stderr
    assert len(result.stderr) < 1000


def test_answer_larger_than_memory_limit_is_streamed(shannon, server):
    server.set_responses(lambda _: chain(repeat(make_text_chunk(FILLER), 800), make_chat_stream()))
    set_memory_limit = make_rlimit_setter("DATA", 100 << 20)
    result = shannon.run_shell("shannon ask hi | wc -c", preexec_fn=set_memory_limit)
    assert int(result.stdout) == 800 * len(FILLER) + 1
    assert result.stderr == ""
