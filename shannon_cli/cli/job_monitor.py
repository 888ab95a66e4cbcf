"""Shows the progress of a pool of jobs, and shuts it down gracefully on a signal."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from shannon_cli.batch.executors.context import BatchRuntime
from shannon_cli.batch.executors.thread_pool import Tick
from shannon_cli.cli.output import report
from shannon_cli.cli.output.progress import ProgressReporter
from shannon_cli.core.errors import PartialBatchError, SignalInterrupt
from shannon_cli.core.events import RetryScheduled, ToolResult
from shannon_cli.system import signals


class Display(Protocol):
    """The part of `ConsoleFrontend` that a monitor uses."""

    is_quiet: bool
    suspend_output: Callable[[], AbstractContextManager[object]]


class JobMonitor:
    """A request is billed even if we disconnect, so the first signal only stops new requests."""

    def __init__(
        self, runtime: BatchRuntime, frontend: Display, total: int | None, unit: str
    ) -> None:
        self.progress = ProgressReporter(total, unit, frontend.is_quiet)
        self.signal_number: int | None = None
        self._runtime = runtime
        self._frontend = frontend
        self._reported_fallbacks: set[str | None] = set()

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """A second signal ends the block. Afterwards `signal_number` is set if there was any."""
        frontend = self._frontend
        suspend_output, frontend.suspend_output = frontend.suspend_output, self._pause_progress
        signals.install_signal_handler(self._start_graceful_shutdown)
        try:
            yield
        except SignalInterrupt as interrupt:
            self.signal_number = interrupt.signal_number
        finally:
            signals.install_signal_handler(signals.raise_interrupted)
            frontend.suspend_output = suspend_output
            self.progress.close()

    def raise_if_interrupted(self) -> None:
        if self.signal_number:
            raise SignalInterrupt(self.signal_number) from None

    def show_event(self, event: object) -> None:
        if isinstance(event, Tick):
            self.progress.refresh_display(self._runtime.budget.usage_totals.total_tokens)
        elif isinstance(event, ToolResult):
            self.progress.print_notice(report.format_tool_result(event))
        elif isinstance(event, RetryScheduled):
            if event.fallback_name not in self._reported_fallbacks:
                self.progress.print_notice(report.format_retry(event))
            self._reported_fallbacks.add(event.fallback_name)

    def _start_graceful_shutdown(self, signal_number: int) -> None:
        self.signal_number = signal_number
        signals.install_signal_handler(lambda _: None)
        self._runtime.pool.request_stop(PartialBatchError("interrupted"))
        if self.progress.is_paused:  # a worker is blocked on an approval prompt
            raise SignalInterrupt(signal_number)
        time.sleep(0.03)  # timeout(1) delivers its one signal twice
        signals.install_signal_handler(_abort_immediately)
        notice = "finishing the requests in flight, which are already billed; Ctrl-C stops now"
        self.progress.print_notice(notice)

    @contextmanager
    def _pause_progress(self) -> Iterator[None]:
        self.progress.is_paused = True
        self.progress.clear_bar()
        try:
            yield
        finally:
            self.progress.is_paused = False


def _abort_immediately(signal_number: int) -> None:
    # A terminal that closes sends SIGHUP twice, which is not a request to abort.
    if not signals.is_hangup(signal_number):
        signals.raise_interrupted(signal_number)
