"""The thread pool that runs the jobs of a batch.

Each worker takes a job from the scheduler, runs it, and records the result in the abort policy. A
job may return follow-up jobs, such as the halves of a pack, and those have priority. The events
that jobs emit are yielded by `WorkerPool.run`, in the caller's thread.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from shannon_cli.batch.abort_policy import AbortPolicy
from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import LocalError, ShannonError
from shannon_cli.core.queues import drain_queue

_TICK_INTERVAL_SECONDS = 0.02

EventCallback = Callable[[Any], None]


class Tick:
    """A timer event, yielded after the pending events every `_TICK_INTERVAL_SECONDS`."""


class JobResult(NamedTuple):
    failure: ShannonError | None
    next_jobs: Sequence["Job"] = ()
    is_abort_exempt: bool = False  # not recorded in the abort policy: too large, or cached


class Job(Protocol):
    def run(self) -> JobResult: ...

    def cancel_job(self) -> None:
        """Store any billed output. Called if the run ends before this job has finished."""


class Scheduler(Protocol):
    """The pool calls these methods from one thread at a time."""

    def get_next_job(self) -> Job | None:
        """Return None if no job is ready."""

    def is_finished(self) -> bool:
        """Whether there will be no more jobs, apart from those that running jobs cause."""


class FifoScheduler:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self._jobs = deque(jobs)

    def get_next_job(self) -> Job | None:
        return self._jobs.popleft() if self._jobs else None

    def is_finished(self) -> bool:
        return not self._jobs


class WorkerPool:
    def __init__(self, max_workers: int, clock: Clock) -> None:
        self.abort_policy = AbortPolicy()
        self.worker_exception: BaseException | None = None
        self._max_workers = max_workers
        self._clock = clock
        self._state_changed = threading.Condition(threading.Lock())
        self._next_jobs: deque[Job] = deque()
        self._running_jobs: set[Job] = set()
        self._events: deque[Any] = deque()
        self._is_cancelled = False
        self._worker_count = self._idle_worker_count = 0
        self._finished_event = threading.Event()

    def emit_event(self, event: Any) -> None:
        self._events.append(event)

    def drain_events(self) -> list[Any]:
        return drain_queue(self._events)

    def request_stop(self, reason: ShannonError) -> None:
        """Start no more jobs. Safe to call from a signal handler."""
        self.abort_policy.abort_run(reason)
        self._clock.stop_waiting()

    def run(self, scheduler: Scheduler) -> Iterator[Any]:
        """Yield the jobs' events and `Tick` events until all workers have exited."""
        self._finished_event.clear()
        with self._state_changed:
            self._start_worker(scheduler)
        is_finished = False
        while not is_finished:
            is_finished = self._finished_event.wait(_TICK_INTERVAL_SECONDS)
            with self._state_changed:
                self._state_changed.notify()  # a job may have become ready by a timeout
            yield from self.drain_events()
            yield Tick()

    def cancel_jobs(self) -> None:
        """Cancel unfinished jobs. Workers may remain blocked on I/O, but take no other job."""
        self._clock.stop_waiting()
        with self._state_changed:
            jobs = [*self._running_jobs, *drain_queue(self._next_jobs)]
            self._is_cancelled = True
        for job in jobs:
            job.cancel_job()

    def _start_worker(self, scheduler: Scheduler) -> None:
        self._worker_count += 1
        threading.Thread(target=self._run_worker, args=(scheduler,), daemon=True).start()

    def _run_worker(self, scheduler: Scheduler) -> None:
        try:
            while job := self._wait_for_job(scheduler):
                self._finish_job(job, job.run())
        except Exception as error:
            self.worker_exception = self.worker_exception or error
            self.request_stop(LocalError(str(error)))  # `cancel_jobs` cancels the failed job too
        finally:
            with self._state_changed:
                self._worker_count -= 1
                self._state_changed.notify()
                if not self._worker_count:
                    self._finished_event.set()

    def _wait_for_job(self, scheduler: Scheduler) -> Job | None:
        with self._state_changed:
            while not self.abort_policy.reason and not self._is_cancelled:
                failure_error = self.abort_policy.consecutive_failure_error
                if not failure_error and (job := self._take_job(scheduler)):
                    self._running_jobs.add(job)
                    self._wake_or_start_worker(scheduler)
                    return job
                if not self._running_jobs and not self._next_jobs and scheduler.is_finished():
                    break
                if not self._running_jobs and failure_error:
                    self.request_stop(failure_error)
                    break
                self._idle_worker_count += 1
                self._state_changed.wait()
                self._idle_worker_count -= 1
        return None

    def _take_job(self, scheduler: Scheduler) -> Job | None:
        return self._next_jobs.popleft() if self._next_jobs else scheduler.get_next_job()

    def _wake_or_start_worker(self, scheduler: Scheduler) -> None:
        """Called when a job is taken, because the scheduler may have another one ready."""
        if self._idle_worker_count:
            self._state_changed.notify()
        elif self._worker_count < self._max_workers:
            self._start_worker(scheduler)

    def _finish_job(self, job: Job, job_result: JobResult) -> None:
        with self._state_changed:
            self._running_jobs.discard(job)
            self._next_jobs.extendleft(reversed(job_result.next_jobs))
            if not job_result.is_abort_exempt:
                self.abort_policy.record_job_result(job_result.failure)
        if self.abort_policy.reason:
            self._clock.stop_waiting()
