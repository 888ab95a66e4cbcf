"""The log that 0.2.0 wrote remains readable, and its cache entries and totals still count."""

import json
import os
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.e2e.stored_formats.releases import (
    FIXTURE_DIRECTORY,
    get_message_contents,
    install_release_files,
    read_commands,
    read_json_lines,
)
from tests.support.streams import STREAM_BUILDERS, WEATHER_CALL_JSON, make_chat_stream

LOG_DIRECTORY = FIXTURE_DIRECTORY / "0.2.0/log"
LOG_PATH = ".local/state/shannon/log.sqlite"
CACHE_COMMANDS = read_commands("0.2.0", "cache")
SECONDS_PER_DAY = 24 * 3600


@pytest.fixture(autouse=True)
def install_log(shannon, server):
    """Copy the log, and set the time of its texts to now so that they have not expired."""
    install_release_files(shannon, server, "0.2.0")
    shannon.write_file(shannon.home / LOG_PATH, (LOG_DIRECTORY / "log.sqlite").read_bytes())
    execute_sql(shannon, "UPDATE texts SET time = ?", time.time())


@pytest.fixture
def tokens_used_today(shannon):
    """Move the stored totals to the start of today (UTC). Return the sum for the default server."""
    seconds_until_midnight = SECONDS_PER_DAY - time.time() % SECONDS_PER_DAY
    if seconds_until_midnight < 30:
        time.sleep(seconds_until_midnight + 1)
    ((first_minute,),) = execute_sql(shannon, "SELECT min(minute) FROM totals")
    offset_minutes = int(time.time() // SECONDS_PER_DAY) * 24 * 60 - first_minute
    execute_sql(shannon, "UPDATE totals SET minute = minute + ?", offset_minutes)
    query = "SELECT sum(total_tokens) FROM totals WHERE server = 'http://models.test/v1'"
    return execute_sql(shannon, query)[0][0]


@pytest.fixture
def continue_exchange(shannon):
    """Return a function that runs `ask --continue` after assigning an exchange to a new pty."""
    if sys.platform != "linux":
        pytest.skip("texts.terminal is in the Linux format: st_rdev-st_ctime_ns")
    controller_fd, terminal_fd = os.openpty()

    def run_command(stored_prompt, *arguments):
        device = os.fstat(terminal_fd)
        terminal_id = f"{device.st_rdev}-{device.st_ctime_ns}"
        statement = "UPDATE texts SET terminal = ? WHERE terminal IS NOT NULL AND instr(prompt, ?)"
        execute_sql(shannon, statement, terminal_id, json.dumps(stored_prompt))
        return shannon("ask", "-n", "--continue", *arguments, stdin=terminal_fd)

    yield run_command
    os.close(terminal_fd)
    os.close(controller_fd)


def execute_sql(shannon, statement, *parameters):
    with closing(sqlite3.connect(shannon.home / LOG_PATH)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def select_expected_fields(record, expected):
    """Later versions may add fields to JSON output."""
    return {key: record[key] for key in expected}


def test_log_lists_every_stored_request(shannon):
    expected_requests = read_json_lines(LOG_DIRECTORY / "expected_log.jsonl")
    for request, expected in zip(
        shannon("log", "--json").json_lines, expected_requests, strict=True
    ):
        assert select_expected_fields(request, expected) == expected


def test_log_grep_finds_stored_prompt(shannon):
    requests = shannon("log", "--json", "--grep", "unnamed exchange").json_lines
    assert [request["server"] for request in requests] == ["http://work.test/v1"]


def test_log_show_prints_stored_prompt_and_response(shannon):
    for expected in read_json_lines(LOG_DIRECTORY / "expected_show.jsonl"):
        request = shannon("log", "show", expected["id"], "--json").json
        assert select_expected_fields(request, expected) == expected


def test_last_prints_latest_response_and_exits_with_its_status(shannon):
    result = shannon("last")
    assert result.stdout == "partial\n"
    assert result.exit_code == ExitStatus.TRUNCATED


def test_last_prints_withheld_tool_call_on_stderr(shannon):
    execute_sql(shannon, "DELETE FROM texts WHERE NOT instr(reply, 'withheld_calls')")
    assert WEATHER_CALL_JSON["name"] in shannon("last").stderr


def test_last_of_split_chunk_exits_partial(shannon):
    execute_sql(shannon, "DELETE FROM texts WHERE NOT instr(reply, 'mapped from')")
    assert shannon("last").exit_code == ExitStatus.PARTIAL


def test_usage_reports_stored_totals(shannon):
    (expected,) = read_json_lines(LOG_DIRECTORY / "expected_usage.json")
    usage = shannon("usage", "--json", "--since", "2020-01-01").json
    assert select_expected_fields(usage, expected) == expected


def test_new_request_is_added_to_stored_totals(shannon):
    (stored_usage,) = read_json_lines(LOG_DIRECTORY / "expected_usage.json")
    shannon("ask", "hi")
    usage = shannon("usage", "--json", "--since", "2020-01-01").json
    assert usage["requests"] == stored_usage["requests"] + 1


@pytest.mark.parametrize(
    ("remaining_tokens", "expected_status"),
    [(0, ExitStatus.UNAUTHORIZED), (200, ExitStatus.COMPLETE)],
)
def test_daily_token_budget_counts_stored_totals(
    shannon, tokens_used_today, remaining_tokens, expected_status
):
    result = shannon("ask", "--daily-tokens", tokens_used_today + remaining_tokens, "hi")
    assert result.exit_code == expected_status


@pytest.mark.usefixtures("tokens_used_today")
@pytest.mark.parametrize(
    ("remaining_cost", "expected_status"),
    [(0, ExitStatus.UNAUTHORIZED), (0.5, ExitStatus.COMPLETE)],
)
def test_daily_cost_budget_counts_stored_totals(shannon, remaining_cost, expected_status):
    (stored_usage,) = read_json_lines(LOG_DIRECTORY / "expected_usage.json")
    result = shannon("ask", "--daily-cost", stored_usage["cost"] + remaining_cost, "hi")
    assert result.exit_code == expected_status


def test_continue_uses_stored_messages_system_prompt_and_endpoint(server, continue_exchange):
    assert continue_exchange("unnamed exchange", "next").exit_code == ExitStatus.COMPLETE
    (request,) = server.requests
    assert get_message_contents(request) == ["Be brief.", "unnamed exchange", "stored", "next"]
    assert request.path == "http://work.test/v1/chat/completions"
    assert request.body["model"] == "large"


def test_continue_appends_to_stored_named_conversation(shannon, continue_exchange):
    path = shannon.get_conversation_path("logged")
    shannon.write_file(path, (LOG_DIRECTORY / "logged.jsonl").read_bytes())
    assert continue_exchange("named exchange", "next").exit_code == ExitStatus.COMPLETE
    assert read_json_lines(path)[1]["messages"][0]["content"] == "next"


def test_continue_sends_stored_native_reasoning(shannon, server, continue_exchange):
    shannon.write_file("results.jsonl", {"id": "call_1", "content": "rainy"})
    server.set_responses(STREAM_BUILDERS["messages"]("ok"))
    result = continue_exchange("tool exchange", "--tool-results", "results.jsonl")
    assert result.exit_code == ExitStatus.COMPLETE
    assert server.body["messages"][1]["content"][0]["signature"] == "SIGNED"


@pytest.mark.parametrize(
    ("name", "expected_answers"),
    [
        ("plain", ["stored"]),
        ("schema", ['{"mood": "good"}']),
        ("extract", ["stored code\n"]),
        ("max_tokens", ["stored"]),
        ("chat", ["stored one"]),
        ("messages", ["stored one"]),
        ("responses", ["stored one"]),
        ("rows", ["stored one", "stored two"]),
        ("pack", ['{"mood":"good"}', '{"mood":"bad"}']),
    ],
)
def test_cached_request_is_answered_without_sending(shannon, server, name, expected_answers):
    command = CACHE_COMMANDS[name]
    result = shannon(*command, "--cache", *(["--json"] if command[0] == "ask" else []))
    assert server.requests == []
    assert [row["answer"] for row in result.json_lines] == expected_answers


def test_cached_response_preserves_its_metadata(shannon):
    (stored_row,) = read_json_lines(FIXTURE_DIRECTORY / "0.2.0/batch/metadata.jsonl")
    result = shannon(*CACHE_COMMANDS["metadata"], "--cache", "--json").json
    assert result["cached"] is True
    for key in ("reasoning", "sources", "annotations", "logprobs", "model", "finish_reason"):
        assert result[key] == stored_row[key]


@pytest.mark.parametrize("name", ["split", "split_schema"])
@pytest.mark.parametrize("options", [[], ["--max-tokens", "900"]])
def test_split_with_cached_chunks_sends_only_final_request(shannon, server, name, options):
    server.set_responses(make_chat_stream('{"mood": "bad"}'))
    assert shannon(*CACHE_COMMANDS[name], *options).exit_code == ExitStatus.COMPLETE
    (prompt,) = server.prompts
    assert "reduced from line 000" in prompt
