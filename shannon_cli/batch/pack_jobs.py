"""Groups rows into packs, and defines the job that sends one pack.

Each row of a response is validated and stored separately, with an equal share of the usage. What
happens to a row with no valid output depends on the response:

- Other rows have one. The row returns to the scheduler, and joins a later pack.
- No row has one, and the pack may be the cause: it overflowed the context, reached the token limit,
  was rejected, or got malformed output. The pack is bisected.
- The server failed. Every row gets that error.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from shannon_cli.batch.executors.thread_pool import Job, JobResult
from shannon_cli.batch.jobs import JobContext, RequestJob, Task
from shannon_cli.batch.packing import CommonPrompt, PackCodec
from shannon_cli.batch.rows import RowSpool
from shannon_cli.core.errors import ErrorCode, InvalidResponseError, ShannonError
from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.exit_status import UNUSABLE_RESPONSE_STATUSES, ExitStatus
from shannon_cli.core.interfaces import Backend
from shannon_cli.core.request import Request
from shannon_cli.core.response import ModelResponse
from shannon_cli.core.result import RequestResult
from shannon_cli.middleware.validation import ResponseValidator

_MAX_OPEN_PACKS = 100
_ALL_ROWS_OMITTED_ERROR = InvalidResponseError("the response to a pack had no valid row")


class Pack(NamedTuple):
    common_prompt: CommonPrompt
    tasks: list[Task]
    row_payloads: list[Any]  # the value that represents each row in the request
    opened_at: float

    def build_request(self, codec: PackCodec) -> Request:
        if len(self.tasks) == 1:
            return self.tasks[0].row.request
        return codec.build_request(self.common_prompt, self.row_payloads)

    def bisect_pack(self) -> Iterator["Pack"]:
        middle = len(self.tasks) // 2
        for half in (slice(None, middle), slice(middle, None)):
            yield self._replace(tasks=self.tasks[half], row_payloads=self.row_payloads[half])


class PackBuffer:
    """The packs that are not full yet: one for each common prompt."""

    def __init__(self, codec: PackCodec, pack_size: int) -> None:
        self._codec = codec
        self._pack_size = pack_size
        self._packs_by_prompt: dict[CommonPrompt, Pack] = {}

    def add_task(self, task: Task, now: float = 0.0) -> Pack | None:
        """Return a pack that must be sent now, if there is one."""
        common_prompt, row_payload = self._codec.split_row(task.row)
        if common_prompt not in self._packs_by_prompt:
            self._packs_by_prompt[common_prompt] = Pack(common_prompt, [], [], now)
        pack = self._packs_by_prompt[common_prompt]
        pack.tasks.append(task)
        pack.row_payloads.append(row_payload)
        if len(pack.tasks) == self._pack_size:
            return self._packs_by_prompt.pop(common_prompt)
        return self.pop_oldest() if len(self._packs_by_prompt) > _MAX_OPEN_PACKS else None

    def peek_oldest(self) -> Pack | None:
        return next(iter(self._packs_by_prompt.values()), None)

    def pop_oldest(self) -> Pack | None:
        pack = self.peek_oldest()
        return self._packs_by_prompt.pop(pack.common_prompt) if pack else None


def iter_requests(rows: RowSpool, row_indices: Iterable[int], pack_size: int) -> Iterator[Request]:
    """Yield the requests that a run would send for these rows if none failed."""
    if pack_size == 1:
        yield from (rows.read_row(row_index).request for row_index in row_indices)
        return
    codec = PackCodec(rows.request_builder)
    pack_buffer = PackBuffer(codec, pack_size)
    for row_index in row_indices:
        if pack := pack_buffer.add_task(Task(rows.read_row(row_index))):
            yield pack.build_request(codec)
    while pack := pack_buffer.pop_oldest():
        yield pack.build_request(codec)


class PackingConfig(NamedTuple):
    codec: PackCodec
    pack_size: int
    backend: Backend  # it has no validator, because each row is validated separately
    row_validator: ResponseValidator


class PackCallbacks(NamedTuple):
    on_row_finished: Callable[[Task, RequestResult], None]
    on_row_omitted: Callable[[Task], None]
    create_job: Callable[[Pack], Job]


class PackJob(RequestJob):
    """The job for a pack of two or more rows."""

    def __init__(
        self, pack: Pack, context: JobContext, packing: PackingConfig, callbacks: PackCallbacks
    ) -> None:
        runtime = context.runtime
        super().__init__(packing.backend, runtime.create_deadline, runtime.pool.emit_event)
        self._pack = pack
        self._recorder = context.recorder
        self._packing = packing
        self._callbacks = callbacks

    def build_request(self) -> Request:
        return self._pack.build_request(self._packing.codec)

    def finalize_job(self, result: RequestResult) -> JobResult:
        has_row_results = False
        error = result.exception or _ALL_ROWS_OMITTED_ERROR
        try:
            has_row_results = result.is_success and self._store_row_results(result)
        finally:
            if self._recorder and not has_row_results:
                failed_result = replace(result, response=result.response.with_error(error))
                self._recorder.save_result(self.build_request(), failed_result, was_written=False)
        if has_row_results:
            return JobResult(None)
        tasks = self._pack.tasks
        shares = zip(tasks, result.totals.split_evenly(len(tasks)), strict=True)
        if not _should_bisect_pack(error):
            completion = result.response.completion._replace(pack_size=len(tasks))
            response = ModelResponse(result.response.start, completion)  # without the pack's text
            for task, totals in shares:
                self._callbacks.on_row_finished(task, RequestResult(response, totals))
            return JobResult(error)
        pack = self._pack._replace(tasks=[task.add_usage(totals) for task, totals in shares])
        next_jobs = list(map(self._callbacks.create_job, pack.bisect_pack()))
        # A rejection is not billed. If size was not its cause, the unpacked rows fail as well.
        is_overflow = error.code is ErrorCode.CONTEXT_OVERFLOW
        was_rejected = is_overflow or error.exit_status is ExitStatus.REJECTED
        return JobResult(error, next_jobs, is_abort_exempt=was_rejected)

    def _store_row_results(self, result: RequestResult) -> bool:
        """Return whether any row had a valid output."""
        tasks = self._pack.tasks
        outputs = self._packing.codec.parse_row_outputs(result.response.text, len(tasks))
        responses = [
            None if output is None else self._build_row_response(task, output, result)
            for task, output in zip(tasks, outputs, strict=True)
        ]
        if not any(responses):
            return False
        shares = result.totals.split_evenly(len(tasks))
        for task, response, totals in zip(tasks, responses, shares, strict=True):
            if response:
                self._callbacks.on_row_finished(task, RequestResult(response, totals))
            else:
                omitted_task = task._replace(omission_count=task.omission_count + 1)
                self._callbacks.on_row_omitted(omitted_task.add_usage(totals))
        return True

    def _build_row_response(
        self, task: Task, text: str, result: RequestResult
    ) -> ModelResponse | None:
        pack_size = len(self._pack.tasks)
        completion = ResponseCompleted(
            None, finish_reason=result.finish_reason, model=result.model, pack_size=pack_size
        )
        validator = self._packing.row_validator
        completion = validator.validate_response(task.row.request, completion, text)
        return None if completion.error else ModelResponse(result.response.start, completion, text)


def _should_bisect_pack(error: ShannonError) -> bool:
    if error.code in (ErrorCode.CONTEXT_OVERFLOW, ErrorCode.FORBIDDEN):
        return True
    if error.exit_status is ExitStatus.REJECTED:
        return error.details.http_status in (400, 422)
    return error.exit_status in UNUSABLE_RESPONSE_STATUSES
