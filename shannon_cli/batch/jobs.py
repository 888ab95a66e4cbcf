"""The base class of all jobs, and the job that sends one row."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from shannon_cli.batch.executors.context import BatchRuntime
from shannon_cli.batch.executors.thread_pool import EventCallback, JobResult
from shannon_cli.batch.results import RowResult
from shannon_cli.batch.rows import Row
from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.clock import Deadline
from shannon_cli.core.errors import RUN_STOPPED_ERROR
from shannon_cli.core.events import RetryScheduled, ToolCheckpoint, ToolResult
from shannon_cli.core.interfaces import Backend
from shannon_cli.core.messages import Message
from shannon_cli.core.request import Request
from shannon_cli.core.result import RequestResult
from shannon_cli.core.usage import UsageTotals
from shannon_cli.middleware.response_recorder import ResponseRecorder


class Task(NamedTuple):
    """A row that has no result yet."""

    row: Row
    totals: UsageTotals = UsageTotals()  # its share of the packs that did not answer it
    omission_count: int = 0  # the number of pack responses that omitted it
    can_coalesce: bool = True

    def add_usage(self, totals: UsageTotals) -> "Task":
        return self._replace(totals=self.totals.merge_with(totals))


class RowFinished(NamedTuple):
    row_index: int
    is_success: bool
    has_content: bool


class JobContext(NamedTuple):
    """Where the jobs of a run send their requests and store their results."""

    runtime: BatchRuntime
    backend: Backend
    read_result: Callable[[int], RowResult | None]
    record_result: Callable[[Row, RequestResult, Sequence[Message]], bool]
    recorder: ResponseRecorder | None
    emit_row_finished: EventCallback

    def finish_task(
        self, task: Task, result: RequestResult, tool_messages: Sequence[Message] = ()
    ) -> None:
        if not task.totals.request_count and result.response.start is None:
            return  # it was never sent, so any stored result stays
        row_result = result.with_earlier_usage(task.totals) if task.totals.request_count else result
        was_stored = False
        try:
            was_stored = self.record_result(task.row, row_result, tool_messages)
        finally:  # save the text in the log even if the results file cannot be written
            if self.recorder:
                self.recorder.save_result(task.row.request, result, was_written=was_stored)
        has_content = result.is_success or bool(result.answer)
        self.emit_row_finished(RowFinished(task.row.row_index, result.is_success, has_content))


class RequestJob:
    """A job that sends one prompt. It is finalized once, by its worker or by `cancel_job`.

    `finalize_job` gets the result so far, which is a failure if the response has not ended.
    """

    def __init__(
        self, backend: Backend, create_deadline: Callable[[], Deadline], emit_event: EventCallback
    ) -> None:
        self._backend = backend
        self._create_deadline = create_deadline
        self._emit_event = emit_event
        self._accumulator = ResultAccumulator()
        self._lock = threading.Lock()
        self._job_result: JobResult | None = None

    def build_request(self) -> Request:
        raise NotImplementedError

    def finalize_job(self, result: RequestResult) -> JobResult:
        raise NotImplementedError

    def record_checkpoint(self, checkpoint: ToolCheckpoint, result: RequestResult) -> None:
        """Called after each tool call."""

    def run(self) -> JobResult:
        request = self.build_request()._replace(deadline=self._create_deadline())
        for event in self._accumulator.observe_events(self._backend.stream_events(request)):
            if isinstance(event, ToolCheckpoint):
                with self._lock:
                    self.record_checkpoint(event, self._accumulator.get_result())
            elif isinstance(event, ToolResult) or (
                isinstance(event, RetryScheduled) and event.fallback_name
            ):
                self._emit_event(event)
        return self._finalize_once()

    def cancel_job(self) -> None:
        for job in self._finalize_once().next_jobs:
            job.cancel_job()

    def _finalize_once(self) -> JobResult:
        with self._lock:
            if self._job_result is None:
                self._job_result = JobResult(RUN_STOPPED_ERROR)  # in case `finalize_job` raises
                self._job_result = self.finalize_job(self._accumulator.get_result())
            return self._job_result


class RowJob(RequestJob):
    def __init__(self, task: Task, context: JobContext, on_done: Callable[[Task], None]) -> None:
        runtime = context.runtime
        super().__init__(context.backend, runtime.create_deadline, runtime.pool.emit_event)
        self._task = task
        self._context = context
        self._on_done = on_done
        self._tool_messages: list[Message] = []
        self._resumed_totals: UsageTotals | None = None  # of an earlier run's tool calls

    def build_request(self) -> Request:
        row = self._task.row
        stored = self._context.read_result(row.row_index)
        if stored is None or not stored.rounds:
            return row.request
        self._tool_messages, self._resumed_totals = list(stored.rounds), stored.totals
        return row.request.with_messages(*stored.rounds).without_forced_tool()

    def record_checkpoint(self, checkpoint: ToolCheckpoint, result: RequestResult) -> None:
        self._tool_messages += checkpoint.messages
        result = self._add_resumed_usage(result)
        self._context.record_result(self._task.row, result, self._tool_messages)

    def finalize_job(self, result: RequestResult) -> JobResult:
        self._context.finish_task(self._task, self._add_resumed_usage(result), self._tool_messages)
        self._on_done(self._task)
        return JobResult(result.exception, is_abort_exempt=result.cached)

    def _add_resumed_usage(self, result: RequestResult) -> RequestResult:
        return result.with_earlier_usage(self._resumed_totals) if self._resumed_totals else result
