"""Runs a batch: selects the rows to send, sends them, and delivers the results in input order.

Consume the events of `Batch.run`, then call `close`, also after an exception. On each `Tick`, and
after `close`, a consumer of results calls `read_ready_lines` and `mark_delivered`.
"""

import heapq
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shannon_cli.batch.checkpoint import resume_policy
from shannon_cli.batch.checkpoint.store import CheckpointFile
from shannon_cli.batch.evaluation.audit import AuditReport, PackingAudit
from shannon_cli.batch.executors.context import BatchRuntime
from shannon_cli.batch.executors.thread_pool import Tick
from shannon_cli.batch.jobs import JobContext, RowFinished, Task
from shannon_cli.batch.pack_jobs import PackingConfig
from shannon_cli.batch.packing import PackCodec
from shannon_cli.batch.results import parse_result_line
from shannon_cli.batch.rows import RowSpool
from shannon_cli.batch.scheduler import RowScheduler
from shannon_cli.batch.summary import BatchSummary
from shannon_cli.core.events import RetryScheduled, ToolResult
from shannon_cli.middleware.cache import ResponseCache
from shannon_cli.middleware.response_recorder import ResponseRecorder
from shannon_cli.middleware.validation import ResponseValidator

_MAX_LINES_PER_READ = 1000

BatchEvent = RowFinished | ToolResult | RetryScheduled | AuditReport | Tick


class BatchOptions(NamedTuple):
    validator: ResponseValidator
    pack_size: int = 1
    cache: ResponseCache | None = None
    recorder: ResponseRecorder | None = None
    retry_failed: bool = False
    sample_size: int | None = None
    audit_size: int | None = None

    def select_indices(self, rows: RowSpool) -> Sequence[int]:
        """A sample is the same in every run, and contains every smaller sample."""
        row_indices = rows.get_sendable_indices()
        if not self.sample_size:
            return row_indices
        rng = random.Random(0)
        return sorted(heapq.nsmallest(self.sample_size, row_indices, key=lambda _: rng.random()))


class Batch:
    def __init__(
        self, runtime: BatchRuntime, options: BatchOptions, checkpoint: CheckpointFile
    ) -> None:
        self.checkpoint = checkpoint
        self.rows = rows = checkpoint.rows
        self.selected_indices = options.select_indices(rows)
        self.pending_indices = checkpoint.select_pending_indices(
            self.selected_indices, options.retry_failed
        )
        self.summary = BatchSummary()  # complete after `close`
        self.summary.resumed_count = len(self.selected_indices) - len(self.pending_indices)
        self.has_new_content = False
        self.delivered_count = 0
        self._runtime, self._pool, self._options = runtime, runtime.pool, options
        self._context = self._build_job_context(options.cache)
        self._packing: PackingConfig | None = None
        if options.pack_size > 1:
            backend = runtime.pipeline.build_backend(ResponseValidator())
            codec = PackCodec(rows.request_builder)
            self._packing = PackingConfig(codec, options.pack_size, backend, options.validator)
        self._scheduler: RowScheduler | None = None
        self._audit: PackingAudit | None = None  # while it may still change results
        self._pending_flags = bytearray(len(rows))  # by row: whether it may still get a result
        for row_index in self.pending_indices:
            self._pending_flags[row_index] = True
        self._is_closed = False

    def run(self) -> Iterator[BatchEvent]:
        billed_tasks: list[Task] = []  # rows that the audit's packs billed and did not answer
        if self._options.audit_size and self._packing and len(self.pending_indices) > 1:
            sizes = self._options.audit_size, self._packing.pack_size
            audit = PackingAudit(self.pending_indices, *sizes, self.checkpoint)
            yield from self._run_audit(audit)
            billed_tasks = audit.unfinished_tasks
        if self._pool.abort_policy.reason:
            return
        billed_indices = {task.row.row_index for task in billed_tasks}
        row_indices = filter(self._pending_flags.__getitem__, self.pending_indices)
        scheduler = self._create_scheduler()
        scheduler.row_indices.extend(each for each in row_indices if each not in billed_indices)
        scheduler.tasks.extend(billed_tasks)
        yield from self._run_scheduler(scheduler)

    def close(self) -> None:
        """Record what the requests in flight have received, and accept no further results."""
        if self._is_closed:
            return
        self._is_closed = True
        try:
            self._pool.cancel_jobs()
            if self._scheduler:
                self._scheduler.cancel_pending_tasks()
            if self._audit:
                self._audit.commit_results(self._context, has_passed=False)
        finally:
            self.checkpoint.close_for_writing()

    def read_ready_lines(self) -> list[bytes]:
        """Return the next undelivered lines that are final, in input order."""
        start = self.delivered_count
        end = min(len(self._pending_flags), start + _MAX_LINES_PER_READ)
        if not self._is_closed:
            pending_index = start if self._audit else self._pending_flags.find(True, start, end)
            end = end if pending_index == -1 else pending_index
        return list(self.checkpoint.iter_lines(range(start, end), self.get_skip_reason()))

    def mark_delivered(self, line_count: int) -> None:
        self.delivered_count += line_count

    def iter_all_lines(self) -> Iterator[bytes]:
        return self.checkpoint.iter_lines(range(len(self.rows)), self.get_skip_reason())

    def get_skip_reason(self) -> str:
        if self._options.sample_size and not self._pool.abort_policy.reason:
            return resume_policy.NOT_SAMPLED_MESSAGE
        return self._pool.abort_policy.get_skip_reason()

    def update_summary(self) -> None:
        """Add the final result of every spooled row to `summary`."""
        checkpoint, counts = self.checkpoint, self.summary.status_counts
        all_rows, skipped_rows = range(len(self.rows)), self.rows.skipped_rows
        selected = set(self.selected_indices) if self._options.sample_size else all_rows
        for index in all_rows:
            if checkpoint.is_done(index):
                counts["complete"] += 1
            elif index in selected or checkpoint.has_result(index) or index in skipped_rows:
                [line] = checkpoint.iter_lines([index], self.get_skip_reason())
                result = parse_result_line(line)
                is_accepted = resume_policy.is_accepted(result, self._options.validator)
                self.summary.add_result(result, is_failure=index in selected and not is_accepted)
            else:
                counts["skipped"] += 1

    def save_results_to_log(self, start_index: int) -> None:
        """Save this run's results as undelivered, from the row at `start_index`."""
        if recorder := self._options.recorder:
            for row, result in self.checkpoint.iter_new_results(start_index):
                recorder.save_result(row.request, result, was_written=False)

    def _run_audit(self, audit: PackingAudit) -> Iterator[BatchEvent]:
        self._audit = audit
        context = self._build_job_context(cache=None)  # a cached answer may come from a pack
        compared_indices = sorted(audit.compared_indices)
        yield from self._run_scheduler(RowScheduler(self.rows, compared_indices, context))
        context = audit.make_buffering_context(context)
        scheduler = RowScheduler(self.rows, audit.packed_indices, context, self._packing)
        yield from self._run_scheduler(scheduler)
        report = audit.build_report(self._options.validator)
        was_stopped = self._pool.abort_policy.reason is not None
        if was_stopped and report.failure:
            return  # too few results may have arrived for a valid report
        audit.commit_results(self._context, has_passed=report.failure is None)
        if not was_stopped:  # otherwise `close` may still add the usage of pending tasks
            self._audit = None
        if report.failure:
            self._pool.request_stop(report.failure)
        yield report
        yield from map(self._track_event, self._pool.drain_events())

    def _build_job_context(self, cache: ResponseCache | None) -> JobContext:
        backend = self._runtime.pipeline.build_backend(self._options.validator, cache)
        accessors = self.checkpoint.read_result, self.checkpoint.record_result
        recorder = self._options.recorder
        return JobContext(self._runtime, backend, *accessors, recorder, self._pool.emit_event)

    def _create_scheduler(self) -> RowScheduler:
        return RowScheduler(self.rows, (), self._context, self._packing, self._options.cache)

    def _run_scheduler(self, scheduler: RowScheduler) -> Iterator[BatchEvent]:
        self._scheduler = scheduler
        return map(self._track_event, self._pool.run(scheduler))

    def _track_event(self, event: BatchEvent) -> BatchEvent:
        if isinstance(event, RowFinished):
            self._pending_flags[event.row_index] = False
            self.has_new_content |= event.has_content
        return event
