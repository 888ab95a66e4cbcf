"""Streaming input with --follow."""

import json
import subprocess

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.model import MockModel, parse_packed_rows
from tests.support.server import make_error_response
from tests.support.streams import echo_prompt


def start_follow_process(shannon, *flags):
    return shannon.start_process("batch", "--follow", *flags, stdin=subprocess.PIPE, bufsize=0)


def test_follow_processes_rows_as_they_arrive(shannon, server):
    server.set_responses(echo_prompt)
    process = start_follow_process(shannon)
    for prompt in ("a", "b"):
        process.stdin.write(f"{prompt}\n".encode())
        assert json.loads(process.stdout.readline())["answer"] == f"re: {prompt}"
    assert shannon.wait_for_result(process, b"").exit_code == ExitStatus.COMPLETE


def test_follow_sends_partial_pack_after_delay(shannon, server):
    server.set_responses(MockModel(answer_row=str))
    process = start_follow_process(shannon, "--pack", 20)
    process.stdin.write(b"a\nb\n")
    assert [json.loads(process.stdout.readline())["answer"] for _ in "ab"] == ["a", "b"]
    assert list(parse_packed_rows(server.requests[0]).values()) == ["a", "b"]
    shannon.wait_for_result(process, b"")


def test_follow_preserves_order_and_reports_malformed_lines(shannon, server):
    server.set_responses(lambda request: [0.2 * (request.prompt == "0"), *echo_prompt(request)])
    lines = [json.dumps({"prompt": str(n)}) for n in range(200)]
    lines[3:5] = ["{broken", '{"other": 1}']
    result = shannon("batch", "--follow", "--input-format", "jsonl", input="\n".join(lines))
    assert [row["id"] for row in result.json_lines] == [str(n + 1) for n in range(200)]
    assert [row["id"] for row in result.json_lines if row["status"] == "unreadable"] == ["4", "5"]
    assert result.json_lines[-1]["answer"] == "re: 199"
    assert result.exit_code == ExitStatus.PARTIAL


def test_follow_stops_reading_unbounded_input_after_fatal_error(shannon, server):
    server.set_responses(make_error_response(401))
    result = shannon.run_shell("yes | shannon batch --follow -j 2; exit ${PIPESTATUS[1]}")
    assert result.exit_code == ExitStatus.UNAUTHORIZED
    assert len(result.json_lines) < 100


def test_follow_resumes_and_appends_to_output_file(shannon, server):
    server.set_responses(echo_prompt)
    for lines in ("a\nb\n", "a\nb\nc\n"):
        result = shannon("batch", "--follow", "-o", "out.jsonl", input=lines)
        assert result.exit_code == ExitStatus.COMPLETE
    assert [row["answer"] for row in shannon.read_rows()] == ["re: a", "re: b", "re: c"]
    assert len(server.requests) == 3


@pytest.mark.parametrize("flags", [["--csv", "x"], ["--sample", 1], ["in.txt"]])
def test_follow_rejects_options_that_require_complete_input(shannon, flags):
    assert shannon("batch", "--follow", *flags, input="a").exit_code == ExitStatus.USAGE


def test_follow_with_empty_input_is_usage_error(shannon):
    assert shannon("batch", "--follow", input="").exit_code == ExitStatus.USAGE


def test_follow_outputs_every_row_in_order_when_spool_is_cleared(shannon, server):
    server.set_responses(MockModel(answer_row=str))
    lines = [f"line {number}" for number in range(20_500)]
    result = shannon("batch", "--follow", "--pack", 500, input="\n".join(lines))
    assert [row["answer"] for row in result.json_lines] == lines
    assert result.json_lines[-1]["id"] == "20500"
    assert "20500 rows: 20500 complete" in result.stderr
