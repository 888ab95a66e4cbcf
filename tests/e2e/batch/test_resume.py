"""Resuming from a checkpoint file: no billed answer is lost or requested again."""

import random
import re
import signal
import threading
from itertools import count

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import make_rlimit_setter
from tests.support.server import make_error_response, wait_until
from tests.support.streams import echo_prompt, make_chat_stream

BATCH = ("batch", "in.txt", "-o", "out.jsonl")


def write_prompt_file(shannon, prompts):
    """Write `prompts`, or that many generated ones. Return the answers of `echo_prompt`."""
    if isinstance(prompts, int):
        prompts = [f"p{index}" for index in range(prompts)]
    shannon.write_file("in.txt", "\n".join(prompts))
    return [f"re: {prompt}" for prompt in prompts]


def read_result_column(shannon, name="answer"):
    return [row[name] for row in shannon.read_rows()]


@pytest.mark.parametrize("seed", range(3))
def test_random_sigkills_lose_only_requests_in_flight(shannon, server, seed):
    rng, expected = random.Random(seed), write_prompt_file(shannon, 300)
    server.set_responses(lambda request: [rng.random() / 100, *echo_prompt(request)])
    for request_count in sorted(rng.sample(range(1, 280), 4)):
        process = shannon.start_process(*BATCH, "-j", 4)
        wait_until(lambda minimum=request_count: len(server.requests) >= minimum)
        process.kill()
        process.communicate()
    assert shannon(*BATCH).exit_code == ExitStatus.COMPLETE
    assert read_result_column(shannon) == expected
    assert len(server.requests) <= 300 + 4 * 4


def test_finished_batch_makes_no_connection(shannon, server):
    server.set_responses(echo_prompt)
    write_prompt_file(shannon, 5)
    shannon(*BATCH)
    checkpoint, connection_count = shannon.read_file("out.jsonl"), server.connection_count
    result = shannon(*BATCH)
    assert shannon.read_file("out.jsonl") == checkpoint
    assert server.connection_count == connection_count
    assert "5 rows: 5 complete (5 " in result.stderr


@pytest.mark.parametrize(("end_offset", "resent_count"), [(5, 2), (-30, 1), (-1, 0)])
def test_partial_last_line_is_repaired(shannon, server, end_offset, resent_count):
    server.set_responses(echo_prompt)
    write_prompt_file(shannon, 2)
    shannon(*BATCH)
    shannon.write_file("out.jsonl", shannon.read_file("out.jsonl")[:end_offset])
    expected = write_prompt_file(shannon, 3)
    assert shannon(*BATCH).exit_code == ExitStatus.COMPLETE
    assert read_result_column(shannon) == expected
    assert len(server.requests) == 3 + resent_count


def test_batch_resumes_after_write_error(shannon, server):
    server.set_responses(echo_prompt)
    expected = write_prompt_file(shannon, 100)
    result = shannon(*BATCH, "-j", 2, preexec_fn=make_rlimit_setter("FSIZE", 10_000))
    assert result.exit_code == ExitStatus.LOCAL
    assert "out.jsonl" in result.stderr
    assert shannon(*BATCH).exit_code == ExitStatus.COMPLETE
    assert read_result_column(shannon) == expected
    assert len(server.requests) <= 102


def test_reordered_rows_are_matched_by_fingerprint(shannon, server):
    counter = count()
    server.set_responses(lambda request: make_chat_stream(f"{request.prompt}{next(counter)}"))
    write_prompt_file(shannon, "aab")
    shannon(*BATCH, "-j", 1)
    write_prompt_file(shannon, "bcaaa")
    shannon(*BATCH, "-j", 1)
    assert read_result_column(shannon) == ["b2", "c3", "a0", "a1", "a4"]
    assert read_result_column(shannon, "id") == list("12345")


def test_duplicate_prompts_are_matched_by_id(shannon, server):
    server.set_responses(make_chat_stream("first"), make_chat_stream("second"))
    for ids in ("xy", "yx"):
        shannon.write_file("in.csv", "id,prompt\n" + "".join(f"{name},same\n" for name in ids))
        shannon("batch", "in.csv", "-j", 1, "-o", "out.jsonl")
    assert read_result_column(shannon) == ["second", "first"]


@pytest.mark.parametrize("changed_flags", [("-m", "other"), ("-t", "new {{input}}")])
def test_orphaned_results_are_restored_from_stale_file(shannon, server, changed_flags):
    server.set_responses(echo_prompt)
    write_prompt_file(shannon, 3)
    shannon(*BATCH)
    first = shannon.read_rows()
    result = shannon(*BATCH, *changed_flags)
    assert re.search(r"\b3 (\w+ )?results.*out\.jsonl\.stale", result.stderr)
    second = shannon.read_rows()
    assert shannon.read_rows("out.jsonl.stale") == first
    shannon(*BATCH)
    assert shannon.read_rows() == first
    assert shannon.read_rows("out.jsonl.stale") == second
    assert len(server.requests) == 6


def test_truncated_and_invalid_rows_are_resent_only_with_retry_failed(shannon, server):
    responses = {
        "a": make_error_response(400),
        "b": make_chat_stream("par", finish_reason="length"),
        "c": make_chat_stream(),
        "d": make_chat_stream("ok"),
    }
    server.set_responses(lambda request: responses[request.prompt])
    write_prompt_file(shannon, "abcd")
    assert shannon(*BATCH).exit_code == ExitStatus.PARTIAL
    assert read_result_column(shannon, "status") == ["rejected", "truncated", "invalid", "complete"]
    server.set_responses(echo_prompt)
    assert shannon(*BATCH).exit_code == ExitStatus.PARTIAL
    assert server.prompts[4:] == ["a"]
    assert shannon(*BATCH, "--retry-failed").exit_code == ExitStatus.COMPLETE
    assert sorted(server.prompts[5:]) == ["b", "c"]
    assert shannon.list_files() == ["in.txt", "out.jsonl"]


def test_allow_truncated_applies_to_stored_rows(shannon, server):
    server.set_responses(make_chat_stream("par", finish_reason="length"))
    write_prompt_file(shannon, 1)
    assert shannon(*BATCH).exit_code == ExitStatus.PARTIAL
    assert shannon(*BATCH, "--allow-truncated").exit_code == ExitStatus.COMPLETE
    assert shannon(*BATCH).exit_code == ExitStatus.PARTIAL
    assert len(server.requests) == 1


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.stale"])
@pytest.mark.parametrize(
    "content", ["notes", '{"id":"1","status":"complete"}\n', '{"id":"1', "[1]\n"]
)
def test_non_checkpoint_file_is_not_overwritten(shannon, server, name, content):
    write_prompt_file(shannon, 1)
    shannon.write_file(name, content)
    assert shannon(*BATCH).exit_code == ExitStatus.USAGE
    assert shannon.read_file(name) == content
    assert server.requests == []


def test_concurrent_run_on_locked_checkpoint_is_rejected(shannon, server):
    release_event = threading.Event()
    server.set_responses([release_event.wait, *make_chat_stream("ok")])
    write_prompt_file(shannon, 1)
    first = shannon.start_process(*BATCH)
    wait_until(lambda: server.requests)
    second = shannon(*BATCH)
    release_event.set()
    assert second.exit_code == ExitStatus.USAGE
    assert shannon.wait_for_result(first).exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == 1


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("is_repeated", [False, True])
def test_signal_waits_for_requests_unless_repeated(shannon, server, signal_number, is_repeated):
    release_event = threading.Event()
    server.set_responses(make_chat_stream("ok"), [release_event.wait, *make_chat_stream("ok")])
    write_prompt_file(shannon, 6)
    process = shannon.start_process(*BATCH, "-j", 2, bufsize=0)
    wait_until(lambda: len(server.requests) == 3)
    process.send_signal(signal_number)
    assert b"in flight" in process.stderr.readline()
    if is_repeated:
        process.send_signal(signal_number)
    else:
        release_event.set()
    assert shannon.wait_for_result(process).exit_code == -signal_number
    assert len(server.requests) == 3
    release_event.set()
    in_flight = ["incomplete" if is_repeated else "complete"] * 2
    statuses = read_result_column(shannon, "status")
    assert sorted(statuses) == ["complete", *in_flight, *["skipped"] * 3]


def test_format_version_1_checkpoint_is_resumed(shannon, server):
    """This also pins the fingerprint: if it changed, every stored row would be billed again."""
    write_prompt_file(shannon, "a")
    row = '{"batch_format":1,"id":"1","input":{"input":"a"},"status":"complete","answer":"old",'
    row += '"error":null,"request":"a45adce12483a433e588c057fc4e9b97","slot":"0123456789abcdef"}\n'
    shannon.write_file("out.jsonl", row)
    flags = ("--base-url", "http://models.test/v1", "--retries", 0)
    result = shannon(*BATCH, *flags, env={"http_proxy": server.origin})
    assert result.exit_code == ExitStatus.COMPLETE
    assert shannon.read_file("out.jsonl") == row
    assert server.requests == []


@pytest.mark.parametrize("field", ["input", "answer", "status", "slot"])
def test_result_with_missing_field_is_reported_with_line_number(shannon, server, field):
    server.set_responses(echo_prompt)
    write_prompt_file(shannon, 1)
    shannon(*BATCH)
    checkpoint = shannon.read_file("out.jsonl")
    shannon.write_file("out.jsonl", checkpoint.replace(f'"{field}":', '"other":'))
    result = shannon(*BATCH, "--csv", "out.csv")
    assert result.exit_code == ExitStatus.USAGE
    assert "out.jsonl, line 1" in result.stderr


def test_failed_retry_preserves_billed_answer(shannon, server):
    server.set_responses(make_chat_stream("par", finish_reason="length"), make_error_response(503))
    write_prompt_file(shannon, 1)
    shannon(*BATCH)
    assert shannon(*BATCH, "--retry-failed").exit_code == ExitStatus.PARTIAL
    assert read_result_column(shannon) == ["par"]


@pytest.mark.posix
def test_repeated_sighup_waits_for_requests_in_flight(shannon, server):
    release_event = threading.Event()
    server.set_responses([release_event.wait, *make_chat_stream("ok")])
    write_prompt_file(shannon, 1)
    process = shannon.start_process(*BATCH, bufsize=0)
    wait_until(lambda: server.requests)
    process.send_signal(signal.SIGHUP)
    process.stderr.readline()
    process.send_signal(signal.SIGHUP)
    threading.Timer(0.3, release_event.set).start()
    assert shannon.wait_for_result(process).exit_code == -signal.SIGHUP
    assert read_result_column(shannon) == ["ok"]


def test_row_interrupted_before_correction_prompt_is_resent(shannon, server):
    release_event = threading.Event()
    server.set_responses([release_event.wait, *make_chat_stream("prose")], make_chat_stream("{}"))
    write_prompt_file(shannon, 1)
    process = shannon.start_process(*BATCH, "--json-answer", bufsize=0)
    wait_until(lambda: server.requests)
    process.terminate()
    process.stderr.readline()
    release_event.set()
    shannon.wait_for_result(process)
    assert shannon(*BATCH, "--json-answer").exit_code == ExitStatus.COMPLETE
    assert read_result_column(shannon) == ["{}"]
