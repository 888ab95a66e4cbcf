"""The background thread that writes to the database, so that the log never fails or blocks a run.

Queued operations are grouped into one transaction. While another process holds the write lock, the
thread retries. A flush times out only if no process has written for `_STALL_TIMEOUT_SECONDS`:
contention between many processes resolves itself, and a hung process does not.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from shannon_cli.core.queues import drain_queue
from shannon_cli.storage.log import database

if TYPE_CHECKING:
    from sqlite3 import Connection

WriteOperation = Callable[["Connection"], object]

_BUSY_TIMEOUT_SECONDS = 0.1
_TRANSACTION_INTERVAL_SECONDS = 0.05
_STALL_TIMEOUT_SECONDS = 2.0
_FLUSH_TIMEOUT_SECONDS = 30.0  # for an unresponsive disk
_HEARTBEAT_INTERVAL_SECONDS = 1.0


class LogWriter:
    """Thread-safe. The thread starts on demand, and it alone uses the write connection."""

    def __init__(
        self,
        before_commit: WriteOperation,
        after_commit: Callable[[], None],
        needs_heartbeat: Callable[[], bool],
    ) -> None:
        """While `needs_heartbeat()` is true, a transaction runs every second even if empty."""
        self.error_message: str | None = None  # of the latest failed write
        self.failure_count = 0  # failed transactions
        self._before_commit = before_commit
        self._after_commit = after_commit
        self._needs_heartbeat = needs_heartbeat
        self._operations: deque[WriteOperation] = deque()
        self._waiters: deque[tuple[threading.Event, WriteOperation | None]] = deque()
        self._has_work = threading.Event()
        self._has_waiter = threading.Event()
        self._start_lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._connection: Connection | None = None
        self._is_stalled = self._is_stopping = False

    def start_thread(self) -> None:
        if self._thread:
            return
        with self._start_lock:
            if not self._thread:
                self._is_stalled = self._is_stopping = False
                thread = threading.Thread(target=self._run_loop, name="shannon-log", daemon=True)
                thread.start()
                self._thread = thread

    def stop_thread(self) -> None:
        """End the thread and close its connection, without waiting for queued operations."""
        with self._start_lock:
            thread, self._is_stopping = self._thread, True
        if thread:
            self._has_work.set()
            self._has_waiter.set()
            thread.join(_FLUSH_TIMEOUT_SECONDS)

    def wake_thread(self) -> None:
        self.start_thread()
        if not self._has_work.is_set():
            self._has_work.set()

    def enqueue_operation(self, operation: WriteOperation) -> None:
        self._operations.append(operation)
        self.wake_thread()

    def wait_for_queue(self, final_operation: WriteOperation | None = None) -> bool:
        """Block until the queued operations have committed or failed. Return False on timeout.

        `final_operation` then runs outside any transaction, and its errors are ignored.
        """
        if not self._thread and not self._operations:
            return True
        done_event = threading.Event()
        self._waiters.append((done_event, final_operation))
        self._has_waiter.set()
        self.wake_thread()
        deadline = time.monotonic() + _FLUSH_TIMEOUT_SECONDS
        while not done_event.wait(0.05):
            if self._is_stalled or time.monotonic() > deadline:
                self.error_message = "the database is locked by another process"
                return False
            self.start_thread()  # in case of a concurrent `stop_thread`
        return True

    def _run_loop(self) -> None:
        with self._start_lock:
            if self._thread is not threading.current_thread():
                return  # a signal interrupted `start_thread`, whose next call starts a replacement
        with suppress(Exception):  # the first transaction retries this and reports any error
            self._connection = database.open_database(_BUSY_TIMEOUT_SECONDS)
        while not self._is_stopping:
            is_woken = self._has_work.wait(_HEARTBEAT_INTERVAL_SECONDS)
            if not self._is_stopping and (is_woken or self._needs_heartbeat()):
                self._process_queue()
                # Let a busy batch accumulate operations: a transaction costs as much as a row.
                self._has_waiter.wait(_TRANSACTION_INTERVAL_SECONDS)
        if self._connection:
            self._connection.close()
        with self._start_lock:
            self._connection = self._thread = None

    def _process_queue(self) -> None:
        self._has_work.clear()
        self._has_waiter.clear()
        # The waiters are taken first, so that all their operations are in this transaction.
        waiters = drain_queue(self._waiters)
        operations = drain_queue(self._operations)
        try:
            with self._start_transaction() as connection:  # commits, or rolls back
                for operation in operations:
                    operation(connection)
                self._before_commit(connection)
            self._after_commit()
        except Exception as error:
            self.error_message = database.describe_error(error)
            self.failure_count += 1
        for done_event, final_operation in waiters:
            if final_operation and self._connection:
                with suppress(Exception):
                    final_operation(self._connection)
            done_event.set()

    def _start_transaction(self) -> "Connection":
        last_state, last_progress_at = None, time.monotonic()
        while True:
            try:
                self._connection = self._connection or database.open_database(_BUSY_TIMEOUT_SECONDS)
                self._connection.execute("BEGIN IMMEDIATE")
                self._is_stalled = False
                return self._connection
            except Exception as error:
                if self._is_stopping or not database.is_busy_error(error):
                    raise
            if (state := _get_wal_state()) != last_state:
                last_state, last_progress_at = state, time.monotonic()
            self._is_stalled = time.monotonic() - last_progress_at > _STALL_TIMEOUT_SECONDS
            time.sleep(0.005)  # SQLite reports some conflicts immediately, ignoring the timeout


def _get_wal_state() -> tuple[int, int] | None:
    """Return a value that changes whenever any process writes to the database."""
    try:
        wal_stat = os.stat(database.get_database_path() + "-wal")
    except OSError:
        return None
    return wal_stat.st_mtime_ns, wal_stat.st_size
