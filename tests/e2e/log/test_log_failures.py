"""A log that is corrupt, unwritable or locked does not fail a run."""

import sqlite3
from contextlib import closing

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.e2e.log.log_files import get_log_path
from tests.support.command import make_rlimit_setter
from tests.support.streams import echo_prompt, make_chat_stream

BILLED_TEXT = "the billed text"


def corrupt_database(shannon):
    shannon.write_file(get_log_path(shannon), b"not a database" * 1000)
    return {}


def block_state_directory(shannon):
    shannon.write_file(shannon.home / ".local/state", "a file")
    return {}


def simulate_full_disk(shannon):
    return {"preexec_fn": make_rlimit_setter("FSIZE", 100)}


@pytest.mark.parametrize(
    "disable_log", [corrupt_database, block_state_directory, simulate_full_disk]
)
def test_unusable_log_fails_only_runs_with_daily_budget(shannon, server, disable_log):
    options = disable_log(shannon)
    server.set_responses(
        make_chat_stream("ok"),
        make_chat_stream("ok"),
        make_chat_stream(BILLED_TEXT, finish_reason="length"),
    )
    result = shannon("ask", "hi", **options)
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == "ok\n"
    assert result.stderr.count("\n") == 1
    assert shannon("ask", "-q", "hi", **options).stderr == ""
    result = shannon("ask", "-q", "--atomic", "hi", **options)
    assert result.exit_code == ExitStatus.TRUNCATED
    assert BILLED_TEXT in result.stderr
    assert "shannon last" not in result.stderr
    request_count = len(server.requests)
    assert shannon("ask", "--daily-tokens", 999, "hi", **options).exit_code == ExitStatus.LOCAL
    assert len(server.requests) == request_count


def test_log_clear_replaces_corrupt_database(shannon):
    corrupt_database(shannon)
    assert "log clear" in shannon("usage").stderr
    assert shannon("log", "clear").exit_code == ExitStatus.COMPLETE
    assert shannon("usage").exit_code == ExitStatus.COMPLETE


def test_locked_log_does_not_block_run(shannon, server):
    server.set_responses(echo_prompt)
    shannon("ask", "hi")
    with closing(sqlite3.connect(get_log_path(shannon), isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        result = shannon("ask", "hi")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == "re: hi\n"
    assert "locked" in result.stderr


def test_64_parallel_processes_log_every_request(shannon, server):
    server.set_responses(echo_prompt)
    processes = [shannon.start_process("ask", number) for number in range(64)]
    assert [shannon.wait_for_result(process).stderr for process in processes] == [""] * 64
    assert len(shannon("log", "--json").json_lines) == 64
