"""A batch over unbounded input: a reader thread spools each row as it arrives.

Matching, the resume policy, scheduling and storage are those of any batch. The reader blocks while
the backlog is full. Without an output file, it also clears the spool and the temporary results
file periodically, once every result has been delivered, so memory and disk use are bounded.
"""

import threading
from collections.abc import Iterator

from shannon_cli.batch.checkpoint.stream_store import StreamCheckpointFile
from shannon_cli.batch.executors.context import BatchRuntime
from shannon_cli.batch.row_requests import RowContent
from shannon_cli.batch.row_validator import SkippedRow, ValidatedRow
from shannon_cli.batch.runner import Batch, BatchEvent, BatchOptions
from shannon_cli.batch.scheduler import RowScheduler
from shannon_cli.core.errors import LocalError, UsageError
from shannon_cli.datasets.records import Record

_BACKLOG_JOBS_PER_WORKER = 8  # so that one slow row does not stall the other workers at once
_ROWS_PER_CLEAR = 20_000  # clearing drains the workers, so it must be rare
_POLL_INTERVAL_SECONDS = 0.005


class StreamingBatch(Batch):
    checkpoint: StreamCheckpointFile

    def __init__(
        self,
        runtime: BatchRuntime,
        options: BatchOptions,
        checkpoint: StreamCheckpointFile,
        records: Iterator[Record],
    ) -> None:
        super().__init__(runtime, options, checkpoint)
        self._records = records
        job_count = runtime.limits.max_concurrency * _BACKLOG_JOBS_PER_WORKER
        self._max_backlog = job_count * options.pack_size
        self._has_consumer = checkpoint.path is None
        self._first_pending_index = 0
        self._lock = threading.Condition()  # held while rows are appended, cleared or delivered

    def run(self) -> Iterator[BatchEvent]:
        scheduler = self._create_scheduler()
        scheduler.is_input_open = True
        threading.Thread(target=self._read_records, args=(scheduler,), daemon=True).start()
        return self._run_scheduler(scheduler)

    def close(self) -> None:
        with self._lock:
            super().close()

    def read_ready_lines(self) -> list[bytes]:
        with self._lock:
            self._has_consumer = True
            return super().read_ready_lines()

    def _read_records(self, scheduler: RowScheduler) -> None:
        clock = self._runtime.clock
        try:
            for row_number, record in enumerate(self._records, 1):
                row = self._validate_record(record)
                with self._lock:
                    if not clock.is_stopped:
                        self.rows.append_row(row.explicit_id or str(row_number), row)
                        scheduler.row_indices.extend(self._resume_last_row())
                    while not clock.is_stopped and not self._ensure_capacity():
                        self._lock.wait(_POLL_INTERVAL_SECONDS)
                if clock.is_stopped:
                    break
        except BaseException as error:  # even SystemExit must not pass for the end of the input
            self._pool.worker_exception = error
            self._pool.request_stop(LocalError(str(error)))
        finally:
            scheduler.is_input_open = False

    def _validate_record(self, record: Record) -> ValidatedRow:
        try:
            return self.rows.row_validator.validate_record(record)
        except UsageError as error:  # one invalid line must not abort a long run
            skipped_row = SkippedRow("unreadable", f"{record.location}: {error.message}")
            return ValidatedRow(None, RowContent(record.fields), skipped_row)

    def _ensure_capacity(self) -> bool:
        """Clear the spool if that is due, and return whether a row may be appended."""
        flags = self._pending_flags
        if self.checkpoint.path is None and len(flags) >= _ROWS_PER_CLEAR:
            if self.delivered_count < len(flags):
                return False
            self.update_summary()
            self.checkpoint.clear()
            flags.clear()
            self.delivered_count = 0
        if self._has_consumer:
            return len(flags) - self.delivered_count < self._max_backlog
        pending_index = flags.find(True, self._first_pending_index)
        self._first_pending_index = len(flags) if pending_index == -1 else pending_index
        return flags.count(True, self._first_pending_index) < self._max_backlog

    def _resume_last_row(self) -> list[int]:
        """Return a list with the row's index if it must be sent, or else an empty list."""
        sendable_indices = self.checkpoint.match_new_rows()
        self.checkpoint.restore_results([len(self.rows) - 1])
        retry_failed = self._options.retry_failed
        pending_indices = self.checkpoint.select_pending_indices(sendable_indices, retry_failed)
        self.summary.resumed_count += len(sendable_indices) - len(pending_indices)
        self._pending_flags.append(bool(pending_indices))
        return pending_indices
