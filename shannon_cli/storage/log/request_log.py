"""The log interface for a run. Only `reserve_budget` raises; other errors set `error_message`."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from shannon_cli.core.accumulator import INTERRUPTED_COMPLETION
from shannon_cli.core.errors import LocalError
from shannon_cli.core.events import RequestStarted, ResponseCompleted
from shannon_cli.core.queues import drain_queue
from shannon_cli.core.response import ModelResponse
from shannon_cli.storage.log import database, texts, totals
from shannon_cli.storage.log.texts import LoggedPrompt, RetentionPolicy, TextRecord
from shannon_cli.storage.log.totals import DailyUsage, FinishedRequest
from shannon_cli.storage.log.writer import LogWriter

if TYPE_CHECKING:
    from sqlite3 import Connection

_READ_TIMEOUT_SECONDS = 0.5
_MAX_WAL_BYTES = 256 * 1024


class RequestLog:
    """Thread-safe. Call `close` before the process exits, and otherwise `release_resources`."""

    def __init__(self, retention: RetentionPolicy) -> None:
        self._retention = retention
        self._writer = LogWriter(
            self._prepare_commit, self._clear_committed_texts, lambda: bool(self._reservations)
        )
        self._lock = threading.Lock()
        self._read_connection: Connection | None = None
        self._error_message: str | None = None
        self._in_flight: dict[int, tuple[RequestStarted, int]] = {}
        self._finished_requests: deque[FinishedRequest] = deque()
        # By request hash, so that the cache finds a response before it is committed.
        self._pending_texts: dict[bytes, TextRecord] = {}
        self._uncommitted_hashes: deque[bytes] = deque()
        self._reservations: set[int] = set()
        self._has_deleted_text = False
        self._oversized_text_count = 0
        self._failure_count_at_reservation = 0
        self._last_flush = threading.local()

    @property
    def error_message(self) -> str | None:
        """The reason for the latest failed write or read, if any."""
        return self._writer.error_message or self._error_message

    def flush(self) -> bool:
        """Wait for queued writes. Return False if any failed since this thread's last flush.

        Failures of every thread count, because a caller may flush on behalf of its workers.
        """
        is_drained = self._writer.wait_for_queue()
        previous_count = getattr(self._last_flush, "failure_count", 0)
        self._last_flush.failure_count = self._writer.failure_count + self._oversized_text_count
        return is_drained and self._last_flush.failure_count == previous_count

    def close(self) -> None:
        """Record the requests in flight as interrupted, and wait for queued writes.

        The connections stay open, because closing the last one costs a checkpoint and two syncs.
        """
        for start, _ in list(self._in_flight.values()):
            self.end_request(start, None)
        self._writer.wait_for_queue(self._truncate_wal)

    def release_resources(self) -> None:
        """Call `close`, end the writer thread and close the connections. Later use reopens them."""
        self.close()
        with self._lock:
            if self._read_connection:
                self._read_connection.close()
                self._read_connection = None
        self._writer.stop_thread()

    def start_request(self, start: RequestStarted, estimated_prompt_tokens: int) -> None:
        self._in_flight[start.id] = start, estimated_prompt_tokens
        self._writer.start_thread()  # opens the database while the response is pending

    def end_request(self, start: RequestStarted, completion: ResponseCompleted | None) -> None:
        """`completion` is None if the request was cancelled in flight."""
        if entry := self._in_flight.pop(start.id, None):
            completion = completion or INTERRUPTED_COMPLETION
            self._finished_requests.append(FinishedRequest(*entry, completion))
            self._writer.wake_thread()

    def save_response(
        self,
        response: ModelResponse,
        request_hash: bytes | None,
        prompt: LoggedPrompt | None = None,
        terminal: str | None = None,
    ) -> None:
        record = texts.build_text_record(response, request_hash, prompt, terminal)
        if prompt and record.size_bytes > self._retention.max_bytes:
            record = record._replace(prompt_json=None)
        if record.size_bytes > self._retention.max_bytes:
            self._error_message = f"a response of {record.size_bytes} bytes exceeds --log-size"
            with self._lock:
                self._oversized_text_count += 1
            return
        if record.request_hash:
            self._pending_texts[record.request_hash] = record
        self._writer.enqueue_operation(partial(self._insert_text, record=record))

    def find_response(self, request_hash: bytes) -> ModelResponse | None:
        if record := self._pending_texts.get(request_hash):
            return texts.deserialize_response(record.request_id, record.response_json)
        if not database.has_database_file():
            return None
        try:
            with self._lock:
                if not self._read_connection:
                    self._read_connection = database.open_database(_READ_TIMEOUT_SECONDS)
                return texts.find_response(self._read_connection, request_hash, self._retention)
        except Exception as error:
            self._error_message = database.describe_error(error)
            return None

    def evict_responses(self, request_hashes: Iterable[bytes]) -> None:
        for request_hash in request_hashes:
            self._writer.enqueue_operation(partial(texts.delete_text, request_hash=request_hash))
            self._has_deleted_text = True

    def clear_terminal_session(self, terminal: str) -> None:
        self._writer.enqueue_operation(partial(texts.clear_terminal_session, terminal=terminal))

    def reserve_budget(
        self, server: str, prompt_tokens: int, has_capacity: Callable[[DailyUsage], bool]
    ) -> tuple[int | None, DailyUsage]:
        """Read today's usage of `server` and, if `has_capacity`, reserve, in one transaction.

        Return the reservation id or None, and the usage. Raise LocalError if a transaction has
        failed since the previous call, because usage may be missing from the totals.
        """
        results: list[tuple[int | None, DailyUsage]] = []

        def check_and_reserve(connection: "Connection") -> None:
            totals.add_requests(connection, drain_queue(self._finished_requests))
            usage = totals.query_daily_usage(connection, server)
            reservation_id = None
            if has_capacity(usage):
                reservation_id = totals.insert_reservation(connection, server, prompt_tokens)
            results.append((reservation_id, usage))

        previous_count = self._failure_count_at_reservation
        self._writer.enqueue_operation(check_and_reserve)
        is_drained = self._writer.wait_for_queue()
        self._failure_count_at_reservation = self._writer.failure_count
        if not is_drained or self._writer.failure_count != previous_count:
            path = database.get_database_path()
            raise LocalError(f"cannot check the daily budget in {path}: {self.error_message}")
        reservation_id, usage = results[0]
        if reservation_id is not None:
            # Only now is it renewed, so a reservation that commits after a timeout expires.
            self._reservations.add(reservation_id)
        return reservation_id, usage

    def release_reservation(self, reservation_id: int) -> None:
        self._reservations.discard(reservation_id)
        operation = partial(totals.delete_reservation, reservation_id=reservation_id)
        self._writer.enqueue_operation(operation)

    def _insert_text(self, connection: "Connection", record: TextRecord) -> None:
        texts.insert_text(connection, record)
        self._uncommitted_hashes.append(record.request_hash)

    def _prepare_commit(self, connection: "Connection") -> None:
        totals.add_requests(connection, drain_queue(self._finished_requests))
        if self._reservations:
            totals.renew_reservations(connection, self._reservations.copy())
        if texts.prune_texts(connection, self._retention):
            self._has_deleted_text = True

    def _clear_committed_texts(self) -> None:
        for request_hash in drain_queue(self._uncommitted_hashes):
            self._pending_texts.pop(request_hash, None)

    def _truncate_wal(self, connection: "Connection") -> None:
        """Empty the write-ahead log if it contains deleted text or exceeds `_MAX_WAL_BYTES`."""
        wal_path = database.get_database_path() + "-wal"
        if self._has_deleted_text or os.path.getsize(wal_path) > _MAX_WAL_BYTES:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
