"""Connects the library to the console: notices, tool approval, progress and signals."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from shannon_cli.cli.output.streams import stderr, stdout
from shannon_cli.client.frontend import ApprovalCallback, Frontend
from shannon_cli.config.loader import Settings
from shannon_cli.core.errors import ShannonError
from shannon_cli.system import console

if TYPE_CHECKING:
    from shannon_cli.batch.executors.context import BatchRuntime
    from shannon_cli.client.api import Client
    from shannon_cli.core.messages import ToolCall
    from shannon_cli.tools.registry import ApprovalDecision


class ConsoleFrontend(Frontend):
    def __init__(self, settings: Settings) -> None:
        self.is_interactive = stdout.is_terminal
        self.is_quiet = settings.console.quiet
        # Set by the active terminal renderer, to clear its output for an approval prompt.
        self.suspend_output: Callable[[], AbstractContextManager[object]] = nullcontext
        self._settings = settings

    def create_client(self) -> "Client":
        from shannon_cli.client.api import Client

        return Client.for_command(self._settings, self)

    def get_terminal_id(self) -> str | None:
        return console.get_terminal_id()

    def print_notice(self, text: str) -> None:
        if not self.is_quiet:
            stderr.print_notice(text)

    def print_unsaved_text(self, text: str) -> None:
        stderr.write_line(text)

    def prepare_for_tools(self) -> ApprovalCallback | None:
        from shannon_cli.cli.approval import get_approval_callback
        from shannon_cli.cli.process_setup import prepare_process_for_tools

        prepare_process_for_tools()
        request_approval = get_approval_callback()
        if request_approval is None:
            return None

        def prompt_with_output_suspended(call: "ToolCall") -> "ApprovalDecision":
            with self.suspend_output():
                return request_approval(call)

        return prompt_with_output_suspended

    def run_chunk_jobs(self, runtime: "BatchRuntime", events: Iterable[object]) -> None:
        from shannon_cli.cli.job_monitor import JobMonitor
        from shannon_cli.map_reduce.runner import ChunkFinished, PassStarted

        with self.suspend_output():  # clears the status line of a request that was too long
            monitor = JobMonitor(runtime, self, total=0, unit="chunk")
        try:
            with monitor.handle_signals():
                for event in events:
                    if isinstance(event, PassStarted):
                        monitor.progress.add_to_total(event.chunk_count)
                    elif isinstance(event, ChunkFinished):
                        monitor.progress.add_to_total(event.new_chunk_count)
                        monitor.progress.record_completion(event.is_success)
                    monitor.show_event(event)
        except ShannonError:
            monitor.raise_if_interrupted()
            raise
        monitor.raise_if_interrupted()
