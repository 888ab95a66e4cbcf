"""Turns rows into jobs.

A row is read from the spool only when a worker needs a job. Without packing, each row is a job.
With packing, a pack is sent when it is full, when the input ends, or after a timeout.

With a cache, a duplicate of a row in flight is deferred, and is then answered from the cache.
"""

import threading
from collections import deque
from collections.abc import Iterable

from shannon_cli.batch.executors.thread_pool import Job
from shannon_cli.batch.jobs import JobContext, RowJob, Task
from shannon_cli.batch.pack_jobs import Pack, PackBuffer, PackCallbacks, PackingConfig, PackJob
from shannon_cli.batch.rows import RowSpool
from shannon_cli.core.errors import RUN_STOPPED_ERROR
from shannon_cli.core.queues import drain_queue
from shannon_cli.core.result import RequestResult
from shannon_cli.middleware.cache import ResponseCache

_MAX_OMISSIONS = 3  # a row that this many packs have omitted is sent unpacked
_PACK_FILL_TIMEOUT_SECONDS = 1.0
_MAX_DEFERRED_ROWS = 10_000


class RequestCoalescer:
    """Holds the tasks that wait for a request with the same fingerprint."""

    def __init__(self) -> None:
        self.deferred_count = 0
        self._deferred_tasks: dict[bytes, list[Task]] = {}  # has each fingerprint in flight
        self._lock = threading.Lock()

    def defer_duplicate(self, task: Task) -> bool:
        """Return False for the first task with its fingerprint, which must be sent."""
        with self._lock:
            if task.row.fingerprint not in self._deferred_tasks:
                self._deferred_tasks[task.row.fingerprint] = []
                return False
            self._deferred_tasks[task.row.fingerprint].append(task._replace(can_coalesce=False))
            self.deferred_count += 1
            return True

    def release_duplicates(self, fingerprint: bytes) -> list[Task]:
        with self._lock:
            tasks = self._deferred_tasks.pop(fingerprint, [])
            self.deferred_count -= len(tasks)
            return tasks


class RowScheduler:
    """Any thread may append to `row_indices` or `tasks`. Tasks are scheduled first."""

    def __init__(
        self,
        rows: RowSpool,
        row_indices: Iterable[int],
        context: JobContext,
        packing: PackingConfig | None = None,
        cache: ResponseCache | None = None,
    ) -> None:
        self.row_indices = deque(row_indices)
        self.tasks: deque[Task] = deque()
        self.is_input_open = False  # whether more row indices may be appended
        self._rows = rows
        self._context = context
        self._packing = packing
        self._cache = cache
        self._get_time = context.runtime.clock.get_time
        self._pack_buffer = PackBuffer(packing.codec, packing.pack_size) if packing else None
        self._coalescer = RequestCoalescer()

    def get_next_job(self) -> Job | None:
        while task := self._get_next_task():
            if self._pack_buffer is None or self._should_send_unpacked(task):
                return RowJob(task, self._context, self._release_duplicates)
            if full_pack := self._pack_buffer.add_task(task, self._get_time()):
                return self._create_pack_job(full_pack)
        if self._pack_buffer and (pack := self._pack_buffer.peek_oldest()):
            has_timed_out = self._get_time() - pack.opened_at >= _PACK_FILL_TIMEOUT_SECONDS
            if has_timed_out or self._is_input_exhausted():
                self._pack_buffer.pop_oldest()
                return self._create_pack_job(pack)
        return None

    def is_finished(self) -> bool:
        has_open_pack = self._pack_buffer and self._pack_buffer.peek_oldest()
        return self._is_input_exhausted() and not self.tasks and not has_open_pack

    def cancel_pending_tasks(self) -> None:
        """Record the usage of tasks that were billed in a pack and have no answer."""
        tasks = drain_queue(self.tasks)
        while self._pack_buffer and (pack := self._pack_buffer.pop_oldest()):
            tasks += pack.tasks
        for task in tasks:
            self._context.finish_task(task, RequestResult.from_error(RUN_STOPPED_ERROR))

    def _is_input_exhausted(self) -> bool:
        return not self.is_input_open and not self.row_indices

    def _get_next_task(self) -> Task | None:
        while True:
            if self.tasks:
                task = self.tasks.popleft()
            elif self.row_indices and self._coalescer.deferred_count < _MAX_DEFERRED_ROWS:
                task = Task(self._rows.read_row(self.row_indices.popleft()))
            else:
                return None
            can_coalesce = self._cache and task.can_coalesce and not task.omission_count
            if not can_coalesce or not self._coalescer.defer_duplicate(task):
                return task

    def _release_duplicates(self, task: Task) -> None:
        if self._cache:
            self.tasks.extend(self._coalescer.release_duplicates(task.row.fingerprint))

    def _should_send_unpacked(self, task: Task) -> bool:
        if task.omission_count >= _MAX_OMISSIONS:
            return True
        return self._cache is not None and self._cache.find_response(task.row.request) is not None

    def _create_pack_job(self, pack: Pack) -> Job:
        if len(pack.tasks) == 1:
            return RowJob(pack.tasks[0], self._context, self._release_duplicates)
        assert self._packing
        callbacks = PackCallbacks(self._finish_packed_row, self.tasks.append, self._create_pack_job)
        return PackJob(pack, self._context, self._packing, callbacks)

    def _finish_packed_row(self, task: Task, result: RequestResult) -> None:
        self._context.finish_task(task, result)
        if self._cache:
            self._cache.store_response(task.row.request, result.response)
        self._release_duplicates(task)
