"""--follow -o has the resume policy of any batch, and retains the earlier parts of a stream."""

import json
import subprocess
import threading

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.model import MockModel
from tests.support.server import make_error_response, wait_until
from tests.support.streams import echo_prompt, make_chat_stream

FOLLOW = ("batch", "--follow", "-o", "out.jsonl")
TRUNCATED_STREAM = make_chat_stream("partial", finish_reason="length")


@pytest.fixture(autouse=True)
def echo_responses(server):
    server.set_responses(echo_prompt)


def read_answers(shannon, name="out.jsonl"):
    return [row["answer"] for row in shannon.read_rows(name)]


@pytest.mark.parametrize("pack_size", [1, 5])
def test_sigkill_behind_slow_row_resends_only_that_request(shannon, server, pack_size):
    model, release = MockModel(answer_row=str), threading.Event()
    lines = ["slow", *(f"line {number}" for number in range(39))]
    command, text = (*FOLLOW, "--pack", pack_size), "\n".join(lines) + "\n"
    server.set_responses(
        lambda request: [release.wait] if "slow" in request.prompt else model(request)
    )
    process = shannon.start_process(*command, stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(text.encode())
    path = shannon.cwd / "out.jsonl"
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") == len(lines) - pack_size)
    process.kill()
    process.communicate()
    release.set()
    request_count = len(server.requests)
    server.set_responses(model)
    assert shannon(*command, input=text).exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == request_count + 1
    assert [row["input"]["input"] for row in shannon.read_rows()] == lines


def test_prepended_line_is_the_only_one_sent(shannon, server):
    shannon(*FOLLOW, input="a\nb\na\n")
    shannon(*FOLLOW, input="new\na\nb\na\n")
    assert server.prompts[3:] == ["new"]
    assert read_answers(shannon) == ["re: new", "re: a", "re: b", "re: a"]
    assert [row["id"] for row in shannon.read_rows()] == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("flags", "expected_answers"),
    [
        ([], ["partial"]),
        (["--retry-failed"], ["complete"]),
        (["--max-tokens", 200], ["complete"]),
        (["-t", "another template"], ["partial", "complete"]),
    ],
)
def test_rerun_options_decide_if_truncated_row_is_resent(shannon, server, flags, expected_answers):
    server.set_responses(TRUNCATED_STREAM, make_chat_stream("complete"))
    shannon(*FOLLOW, "--max-tokens", 100, input="a\n")
    shannon(*FOLLOW, "--max-tokens", 100, *flags, input="a\n")
    assert read_answers(shannon) == expected_answers


def test_stored_truncated_row_fails_the_rerun(shannon, server):
    server.set_responses(TRUNCATED_STREAM)
    shannon(*FOLLOW, input="a\n")
    assert shannon(*FOLLOW, input="a\n").exit_code == ExitStatus.PARTIAL


def test_stored_answer_is_revalidated_without_a_request(shannon, server):
    shannon(*FOLLOW, input="a\n")
    server.set_responses(make_chat_stream('{"a": 1}'))
    shannon(*FOLLOW, "--json-answer", input="b\n")
    shannon(*FOLLOW, "--json-answer", "--allow-truncated", input="b\n")
    assert len(server.requests) == 2
    assert shannon.read_rows()[1]["data"] == {"a": 1}


def test_rows_of_a_later_run_follow_the_results_that_did_not_recur(shannon):
    shannon(*FOLLOW, input="a\nheartbeat\nb\n")
    shannon(*FOLLOW, input="c\nheartbeat\n")
    assert read_answers(shannon) == ["re: a", "re: b", "re: c", "re: heartbeat"]
    assert shannon.list_files() == ["out.jsonl"]


def test_equal_request_with_other_fields_retains_the_earlier_row(shannon, server):
    for day in ("Monday", "Tuesday"):
        shannon(*FOLLOW, "--input-format", "jsonl", input=json.dumps({"prompt": "a", "day": day}))
    assert len(server.requests) == 1
    assert [row["input"]["day"] for row in shannon.read_rows()] == ["Monday", "Tuesday"]
    assert read_answers(shannon) == ["re: a"] * 2
    assert [row["attempts"] for row in shannon.read_rows()] == [1, 0]


def test_rerun_of_duplicate_requests_with_other_fields_adds_no_line(shannon, server):
    for days in ([1, 2], [0, 1, 2], [0, 1, 2], [2]):
        text = "\n".join(json.dumps({"prompt": "a", "day": day}) for day in days)
        shannon(*FOLLOW, "--input-format", "jsonl", input=text)
    assert [row["input"]["day"] for row in shannon.read_rows()] == [0, 1, 2]
    assert len(server.requests) == 2


def test_unreadable_line_is_stored_once_across_reruns(shannon):
    for text in ('{broken\n{"prompt": "a"}\n', '{broken\n{"prompt": "a"}\n', '{"prompt": "b"}\n'):
        shannon(*FOLLOW, "--input-format", "jsonl", input=text)
    assert [row["status"] for row in shannon.read_rows()] == ["unreadable", "complete", "complete"]


def test_rerun_replaces_failed_and_skipped_rows(shannon, server):
    server.set_responses(make_error_response(401))
    shannon(*FOLLOW, "-j", 1, input="a\nb\nc\n")
    server.set_responses(echo_prompt)
    assert shannon(*FOLLOW, input="a\nb\nc\n").exit_code == ExitStatus.COMPLETE
    assert read_answers(shannon) == ["re: a", "re: b", "re: c"]


def test_matching_result_is_restored_from_stale_file(shannon, server):
    shannon("batch", "-o", "out.jsonl", input="a\nb\n")
    shannon("batch", "-o", "out.jsonl", input="c\n")
    shannon(*FOLLOW, input="a\n")
    assert len(server.requests) == 3
    assert read_answers(shannon) == ["re: c", "re: a"]
    assert read_answers(shannon, "out.jsonl.stale") == ["re: b"]
