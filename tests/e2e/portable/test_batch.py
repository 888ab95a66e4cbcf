"""`batch` where Windows differs from POSIX: newlines, file locks and Ctrl-C."""

import threading

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import SIGINT_EXIT_CODE, press_ctrl_c
from tests.support.server import wait_until
from tests.support.streams import echo_prompt


def test_crlf_input_produces_lf_output(shannon, server):
    server.set_responses(echo_prompt)
    result = shannon("batch", input="é\r\nb\r\n")
    assert [row["answer"] for row in result.json_lines] == ["re: é", "re: b"]
    assert b"\r" not in result.stdout_bytes


def test_csv_on_stdout_equals_csv_file(shannon, server):
    server.set_responses(echo_prompt)
    shannon.write_file("in", "é\n")
    shannon("batch", "in", "-o", "out.jsonl", "--csv", "table.csv")
    result = shannon("batch", "in", "-o", "out.jsonl", "--csv", "-")
    assert result.stdout == shannon.read_file("table.csv")


@pytest.fixture
def blocked_batch(shannon, server):
    """A batch process with two rows stored. The third blocks until its `release_event` is set."""
    release_event = threading.Event()

    def echo_after_release(request):
        return [release_event.wait, *echo_prompt(request)]

    server.set_responses(echo_prompt, echo_prompt, echo_after_release, echo_prompt)
    shannon.write_file("in", "a\nb\nc\nd\n")
    process = shannon.start_process("batch", "in", "-j", 1, "-o", "out.jsonl")
    process.release_event = release_event
    wait_until(lambda: len(server.requests) == 3)
    wait_until(lambda: shannon.read_file("out.jsonl").count("\n") == 2)
    yield process
    release_event.set()
    process.kill()


def assert_batch_resumes(shannon):
    assert shannon("batch", "in", "-j", 1, "-o", "out.jsonl").exit_code == ExitStatus.COMPLETE
    assert [row["answer"] for row in shannon.read_rows()] == ["re: a", "re: b", "re: c", "re: d"]
    assert shannon.list_files() == ["in", "out.jsonl"]


def test_killed_batch_resumes(shannon, server, blocked_batch):
    blocked_batch.kill()
    blocked_batch.communicate()
    assert_batch_resumes(shannon)
    assert server.prompts == ["a", "b", "c", "c", "d"]


def test_ctrl_c_completes_in_flight_requests(shannon, server, blocked_batch):
    press_ctrl_c(blocked_batch)
    blocked_batch.stderr.readline()
    blocked_batch.release_event.set()
    assert shannon.wait_for_result(blocked_batch).exit_code == SIGINT_EXIT_CODE
    assert_batch_resumes(shannon)
    assert server.prompts == ["a", "b", "c", "d"]


def test_second_ctrl_c_exits_immediately(shannon, blocked_batch):
    press_ctrl_c(blocked_batch)
    blocked_batch.stderr.readline()
    press_ctrl_c(blocked_batch)
    assert shannon.wait_for_result(blocked_batch).exit_code == SIGINT_EXIT_CODE
    assert_batch_resumes(shannon)


def test_locked_output_file_is_usage_error(shannon, blocked_batch):
    result = shannon("batch", "in", "-o", "out.jsonl")
    assert result.exit_code == ExitStatus.USAGE
    assert "another" in result.stderr


def test_restored_row_is_not_sent_again(shannon, server):
    server.set_responses(echo_prompt)
    for prompts in ("a\nb\n", "a\n", "a\nb\n"):
        shannon.write_file("in", prompts)
        assert shannon("batch", "in", "-o", "out.jsonl").exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == 2
    assert shannon.list_files() == ["in", "out.jsonl"]
