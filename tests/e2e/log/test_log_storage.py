"""What the log stores, its retention limits, and the `log` command."""

import sqlite3
from contextlib import closing

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.e2e.log.log_files import get_log_path, read_log_bytes
from tests.support.command import API_KEY
from tests.support.server import make_error_response
from tests.support.streams import echo_prompt, make_chat_stream


@pytest.mark.parametrize(
    ("mode", "request_count", "stores_undelivered", "stores_history"),
    [
        ("auto", 2, True, False),
        ("all", 2, True, True),
        ("counts", 2, False, False),
        ("none", 0, False, False),
    ],
)
def test_log_mode_selects_what_is_stored(
    shannon, server, mode, request_count, stores_undelivered, stores_history
):
    server.set_responses(
        make_chat_stream("was delivered"), make_chat_stream("was withheld", finish_reason="length")
    )
    shannon("ask", "--log", mode, "first prompt")
    shannon("ask", "--log", mode, "--atomic", "second prompt")
    assert len(shannon("log", "--json").json_lines) == request_count
    log_bytes = read_log_bytes(shannon)
    assert (b"was withheld" in log_bytes) == stores_undelivered
    assert (b"was delivered" in log_bytes) == stores_history
    assert (b"first prompt" in log_bytes) == stores_history
    assert (b"second prompt" in log_bytes) == stores_history


@pytest.mark.posix
def test_log_files_are_private_and_contain_no_api_key(shannon, server):
    server.set_responses(make_chat_stream(f"it is {API_KEY}"))
    shannon("ask", "--log", "all", "-o", "out", "-m", API_KEY, f"is it {API_KEY}?")
    assert API_KEY.encode() not in read_log_bytes(shannon)
    assert shannon("last").stdout == "it is [key]\n"
    assert {file.stat().st_mode & 0o777 for file in get_log_path(shannon).parent.iterdir()} == {
        0o600
    }


def test_log_command_filters_shows_and_clears_entries(shannon, server):
    server.set_responses(echo_prompt)
    for prompt in ("about Postgres", "about Redis"):
        shannon("ask", "--log", "all", prompt)
    [entry] = shannon("log", "--json", "--since", "yesterday", "--grep", "postgres").json_lines
    assert list(entry) == ["id", "time", "server", "model", "status", "usage", "cost"]
    assert entry["server"] == server.url
    assert entry["usage"]["total_tokens"] == 15
    assert "[assistant]\nre: about Postgres" in shannon("log", "show", entry["id"]).stdout
    assert "about Redis" in shannon("log").stdout.splitlines()[-1]
    assert shannon("log", "--json", "--since", "2999-01-01").stdout == ""
    assert shannon("log", "show", "nope").exit_code == ExitStatus.USAGE
    assert shannon("log", "clear").exit_code == ExitStatus.COMPLETE
    assert b"Postgres" not in read_log_bytes(shannon)
    assert shannon("last").exit_code == ExitStatus.USAGE
    assert shannon("usage", "--json").json["requests"] == 2


def test_text_older_than_log_days_is_deleted(shannon, server):
    server.set_responses(echo_prompt)
    shannon("ask", "--log", "all", "an old secret")
    with closing(sqlite3.connect(get_log_path(shannon), isolation_level=None)) as connection:
        connection.execute("UPDATE texts SET time = time - 31 * 86400")
    assert shannon("last", "--log-days", 40).exit_code == ExitStatus.COMPLETE
    shannon("ask", "new")
    assert b"old secret" not in read_log_bytes(shannon)
    assert len(shannon("log", "--json").json_lines) == 2


def test_oldest_text_is_deleted_above_log_size(shannon, server):
    server.set_responses(lambda request: make_chat_stream(request.prompt * 400_000))
    for letter in "xyz":
        shannon("ask", "--log", "all", "--log-size", 1, letter)
    is_stored = [bool(shannon("log", "--json", "--grep", letter * 9).stdout) for letter in "xyz"]
    assert is_stored == [False, True, True]


def test_delivered_batch_stores_usage_but_no_text(shannon, server):
    server.set_responses(make_error_response(503), echo_prompt)
    shannon("batch", input="private\ntext")
    assert b"private" not in read_log_bytes(shannon)
    statuses = sorted(entry["status"] for entry in shannon("log", "--json").json_lines)
    assert statuses == ["complete", "complete", "unavailable"]
