"""Regression tests for fuzzer findings, and a smoke test of every fuzz target."""

import io
import json
from importlib import import_module

import pytest

from shannon_cli.batch.checkpoint.index import ResultIndex
from shannon_cli.core.errors import UsageError
from shannon_cli.storage import conversations
from shannon_cli.transport.overrides import _Response
from tests.devtools.fuzz import TARGETS, checkpoint, http


@pytest.mark.parametrize("name", TARGETS)
def test_fuzz_target_accepts_its_seeds(name):
    target = import_module(f"tests.devtools.fuzz.{name}")
    for seed in target.SEEDS:
        target.check_input(seed)


@pytest.mark.parametrize("read_size", [1, 8192])
@pytest.mark.parametrize("size_line", [b"\n1\r\n", b"1\n\r\n"])
def test_bare_newline_in_chunk_size_line_makes_body_incomplete(size_line, read_size):
    raw_response = http.CHUNKED_HEAD + size_line + b"c\r\n0\r\n\r\n"
    _, _, is_complete = http.read_response(_Response, raw_response, read_size, 65536)
    assert not is_complete


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"error": "words"},
        {"error": {"type": "x"}},
        {"tool_calls": None},
        {"sources": 1},
        {"tool_runs": [{}]},
        {"tool_calls": [{"type": "x"}]},
    ],
)
def test_malformed_batch_result_error_names_line_number(invalid_fields):
    first_line, second_line, _ = checkpoint.ORIGINAL_CONTENT.splitlines(keepends=True)
    edited_line = json.dumps(json.loads(second_line) | invalid_fields).encode() + b"\n"
    with pytest.raises(UsageError, match="out, line 2: not a batch result"):
        ResultIndex(None).scan_lines([first_line, edited_line], "out")


@pytest.mark.parametrize("tool", [None, {"function": None}, {"type": [], "function": {}}])
def test_malformed_conversation_tool_error_names_line_number(tool):
    line = json.dumps({"version": 1, "messages": [], "tools": [tool]}).encode() + b"\n"
    with pytest.raises(UsageError, match="chat, line 1: corrupt record"):
        conversations._load_history("chat", io.BytesIO(line))
