"""RequestLog in a long-lived process with several threads."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from shannon_cli.core.errors import LocalError
from shannon_cli.core.events import RequestStarted, ResponseCompleted, generate_request_id
from shannon_cli.core.response import ModelResponse
from shannon_cli.storage.log import RequestLog, RetentionPolicy, database, texts, totals, writer
from tests.support.server import wait_until

SERVER_URL = "http://127.0.0.1/v1"
MAX_BYTES = 10**6


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    request_log = RequestLog(RetentionPolicy(max_age_days=1, max_bytes=MAX_BYTES))
    yield request_log
    request_log.release_resources()


@pytest.fixture
def short_stall_timeout(monkeypatch):
    monkeypatch.setattr(writer, "_STALL_TIMEOUT_SECONDS", 0.1)


def make_response(text="ok"):
    start = RequestStarted(generate_request_id(), SERVER_URL, "m")
    return ModelResponse(start, ResponseCompleted(None), text)


def query_rows(statement):
    with closing(sqlite3.connect(database.get_database_path())) as connection:
        return connection.execute(statement).fetchall()


def has_wal_file():
    """SQLite deletes the file when the last connection closes."""
    return Path(database.get_database_path() + "-wal").exists()


def flush_in_new_thread(log):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(log.flush).result()


@contextmanager
def lock_database():
    with closing(database.open_database(5)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_release_resources_ends_thread_and_closes_connections(log):
    initial_threads = set(threading.enumerate())
    log.save_response(make_response(), b"hash")
    assert log.flush()
    assert log.find_response(b"hash").text == "ok"
    log.release_resources()
    assert set(threading.enumerate()) <= initial_threads
    assert not has_wal_file()


def test_close_leaves_connection_open(log):
    log.save_response(make_response(), b"hash")
    log.close()
    assert has_wal_file()


def test_release_resources_records_requests_in_flight(log):
    log.start_request(make_response().start, estimated_prompt_tokens=10)
    log.release_resources()
    assert query_rows("SELECT status FROM requests") == [("incomplete",)]


def test_unused_log_creates_no_file(log):
    assert log.flush()
    log.release_resources()
    assert not database.has_database_file()


def test_log_is_usable_after_release_resources(log):
    for request_hash in (b"first", b"second"):
        log.save_response(make_response(), request_hash)
        log.release_resources()
    assert query_rows("SELECT count(*) FROM texts") == [(2,)]


def test_release_resources_ends_thread_while_database_is_locked(log, short_stall_timeout):
    initial_threads = set(threading.enumerate())
    with lock_database():
        log.save_response(make_response(), b"hash")
        log.release_resources()
        assert set(threading.enumerate()) <= initial_threads
    assert "locked" in log.error_message


def test_concurrent_flushes_each_wait_for_their_own_write(log):
    def save_and_count(index):
        response = make_response()
        log.save_response(response, None)
        assert log.flush()
        return len(query_rows(f"SELECT 1 FROM texts WHERE request_id = {response.start.id}"))

    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(save_and_count, range(64))) == [1] * 64


def test_flush_reports_failed_write_after_another_thread_flushed(log, monkeypatch):
    def fail_insert(connection, record):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(texts, "insert_text", fail_insert)
    log.save_response(make_response(), None)
    flush_in_new_thread(log)
    assert not log.flush()
    assert log.flush()


def test_flush_reports_oversized_text_after_another_thread_flushed(log):
    log.save_response(make_response("x" * MAX_BYTES), None)
    flush_in_new_thread(log)
    assert not log.flush()
    assert "--log-size" in log.error_message


def test_reservation_committed_after_timeout_is_not_renewed(log, short_stall_timeout, monkeypatch):
    renewed_ids = []
    monkeypatch.setattr(totals, "renew_reservations", lambda _, ids: renewed_ids.extend(ids))
    with lock_database(), pytest.raises(LocalError, match="cannot check the daily budget"):
        log.reserve_budget(SERVER_URL, 10, lambda usage: True)
    wait_until(log.flush)
    assert query_rows("SELECT count(*) FROM reservations") == [(1,)]
    assert renewed_ids == []
