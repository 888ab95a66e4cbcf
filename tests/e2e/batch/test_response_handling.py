"""Unusual responses in a batch."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import ScriptedResponse
from tests.support.streams import echo_prompt, make_chat_stream

EARLY_HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a>; rel=preload\r\n\r\n"
PROCESSING = b"HTTP/1.1 102 Processing\r\n\r\n"


@pytest.mark.parametrize("delay", [0, 0.02])
def test_interim_responses_are_skipped(shannon, server, delay):
    interim = [PROCESSING, delay, EARLY_HINTS, delay]
    server.set_responses(
        lambda request: ScriptedResponse(echo_prompt(request), before_headers=interim)
    )
    result = shannon("batch", "-j", 1, input="a\nb\nc")
    assert [row["answer"] for row in result.json_lines] == ["re: a", "re: b", "re: c"]
    assert server.connection_count == 1


def test_value_at_max_nesting_depth_is_stored_and_resumed(shannon, server):
    server.set_responses(make_chat_stream(calls=[("c", "f", "[" * 200 + "]" * 200)]))
    nested_array = "[" * 199 + "]" * 199
    shannon.write_file("in.jsonl", f'{{"prompt": "a", "deep": {nested_array}, "huge": 1e999}}')
    for _ in range(2):
        result = shannon("batch", "in.jsonl", "-o", "out.jsonl", "--csv", "out.csv")
        assert result.exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == 1


def test_multiple_choices_are_rejected_before_sending(shannon, server):
    assert shannon("batch", "--set", "n=2", input="a").exit_code == ExitStatus.USAGE
    assert not server.requests
