"""Routes the events of one request to stdout, stderr and files."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, NamedTuple

from shannon_cli.cli.output import modes, report
from shannon_cli.cli.output.streams import stderr, stdout
from shannon_cli.core.errors import ShannonError
from shannon_cli.core.events import (
    ContentDelta,
    Event,
    KeepAlive,
    ReasoningDelta,
    RetryScheduled,
    TextDelta,
    ToolCallsStarted,
    ToolResult,
)
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.redaction import split_partial_secret
from shannon_cli.core.result import RequestResult
from shannon_cli.system.files import AtomicFileWriter, is_special_file

if TYPE_CHECKING:
    from shannon_cli.cli.output.terminal.markdown_view import MarkdownView


class OutputOptions(NamedTuple):
    mode: Literal["plain", "json", "events"] = "plain"
    quiet: bool = False
    show_usage: bool = False
    raw: bool = False
    show_reasoning: bool = False
    atomic: bool = False
    output_path: str | None = None
    tool_calls_path: str | None = None
    is_validated: bool = False  # a complete response may still fail validation
    runs_tools: bool = False  # a response may be only the preamble of tool calls


class Printer:
    """Writes the output of one request. The constructor raises if a file is not writable.

    If `is_streaming`, text is written as it arrives, so its request cannot be retried. Otherwise
    it is written once the final response is known. With `atomic` or `output_path`, all output is
    buffered, and is written only on success.
    """

    def __init__(self, options: OutputOptions) -> None:
        self._options = options
        self._output_file = _create_file_writer(options.output_path)
        self._tool_calls_file = _create_file_writer(options.tool_calls_path)
        self._markdown_view = self._create_markdown_view()
        self._is_atomic = options.atomic or options.output_path is not None
        # An interactive user can distinguish a preamble from the final text; a script cannot.
        defers_preamble = options.runs_tools and not self._markdown_view
        is_deferred = options.mode == "json" or options.is_validated or defers_preamble
        self.is_streaming = not self._is_atomic and not is_deferred
        self._buffered_chunks: list[bytes] = []
        self._committed_chunk_count = 0  # a retry discards the chunks after these
        self._redacted_types = self._get_redacted_types()
        self._partial_secret: ContentDelta | None = None  # a suffix that may start an API key
        self._formatter = self._create_formatter()
        self._reporter = self._create_reporter()
        self._started_at = time.monotonic()
        self._first_text_at: float | None = None

    def start_request(self) -> None:
        """Start the timer and truncate the tool calls file, so no script reads stale calls."""
        self._started_at = time.monotonic()
        file = self._tool_calls_file
        if file and os.path.isfile(file.path) and not is_special_file(file.path):
            file.replace_contents([])

    def handle_event(self, event: Event) -> None:
        if self._partial_secret and not isinstance(event, (type(self._partial_secret), KeepAlive)):
            self._flush_partial_secret()
        if isinstance(event, self._redacted_types):
            self._redact_delta(event)
        else:
            self._dispatch_event(event)

    def finish_request(self, result: RequestResult) -> bool:
        """Write the remaining output. Return whether it included the last response's text."""
        response = result.response
        self._flush_partial_secret()
        if not self.is_streaming:
            self._reporter.close()
            if result.is_success and response.content:
                self._write_text_delta(TextDelta([response.content]))
        if self._markdown_view:
            self._markdown_view.close(is_incomplete=response.status is not ExitStatus.COMPLETE)
        self._formatter.write_result(result)
        self.close()
        if result.is_success:
            self._write_files(result)
        self._write_sources_and_usage(result)
        is_in_json_result = self._options.mode == "json" and not self._is_atomic
        is_text_written = is_in_json_result or (self.is_streaming and bool(response.text))
        return result.is_success or (is_text_written and not response.withheld_tool_calls)

    @contextmanager
    def suspend_status_line(self) -> Iterator[None]:
        """Erase the status line for an interactive prompt. The next event restores it."""
        self._reporter.close()
        yield

    def close(self) -> None:
        """Restore the terminal state. Must also be called after an interrupt."""
        self._flush_partial_secret()
        if self._markdown_view:
            # `finish_request` has already closed the view unless the response was interrupted.
            self._markdown_view.close(is_incomplete=True)
        if stdout.is_terminal:
            stdout.end_line()
        self._reporter.close()

    def _redact_delta(self, delta: ContentDelta) -> None:
        """Dispatch `delta`, except for a suffix that the next delta may complete to an API key."""
        prefix = self._partial_secret.text if self._partial_secret else ""
        text, suffix = split_partial_secret(prefix + delta.text)
        self._partial_secret = type(delta)([suffix]) if suffix else None
        if text:
            self._dispatch_event(delta if text == delta.text else type(delta)([text]))

    def _flush_partial_secret(self) -> None:
        delta, self._partial_secret = self._partial_secret, None
        if delta:
            self._dispatch_event(delta)

    def _dispatch_event(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._reporter.handle_event(event)
            self._first_text_at = self._first_text_at or time.monotonic()
            if self.is_streaming:
                self._write_text_delta(event)
            return
        if isinstance(event, ToolCallsStarted) and self._markdown_view:
            self._markdown_view.close()
        if isinstance(event, RetryScheduled):
            del self._buffered_chunks[self._committed_chunk_count :]
            # The JSON modes disable the reporter, but a change of model is still reported.
            if event.fallback_name and self._options.mode != "plain" and not self._options.quiet:
                self._reporter.close()
                stderr.print_notice(report.format_retry(event))
        self._reporter.handle_event(event)
        self._formatter.handle_event(event)
        if isinstance(event, ToolResult):
            self._committed_chunk_count = len(self._buffered_chunks)

    def _get_redacted_types(self) -> tuple[type[ContentDelta], ...]:
        """Return the types of the deltas that are written to a terminal or to stderr."""
        if stdout.is_terminal and not self._output_file:
            return (TextDelta, ReasoningDelta)
        return (ReasoningDelta,) if self._options.mode == "plain" else ()

    def _create_markdown_view(self) -> "MarkdownView | None":
        options = self._options
        is_verbatim = options.mode != "plain" or options.raw or options.is_validated
        if is_verbatim or self._output_file or not stdout.is_ansi_terminal:
            return None
        from shannon_cli.cli.output.terminal.markdown_view import MarkdownView

        return MarkdownView()

    def _create_formatter(self) -> modes.OutputFormatter:
        write = self._buffered_chunks.append if self._is_atomic else stdout.write
        if self._options.mode == "json":
            return modes.JsonFormatter(write)
        if self._options.mode == "events":
            return modes.EventsFormatter(write)
        return modes.PlainFormatter(write, include_tool_calls=self._tool_calls_file is None)

    def _create_reporter(self) -> report.StderrReporter:
        options = self._options
        is_plain = options.mode == "plain"
        if options.quiet or options.mode == "events" or not stderr.is_ansi_terminal:
            return report.StderrReporter(is_plain and not options.quiet, self.is_streaming)
        from shannon_cli.cli.output.terminal.status_line import StatusLine

        return StatusLine(is_plain, self.is_streaming, options.show_reasoning)

    def _write_text_delta(self, delta: TextDelta) -> None:
        if self._markdown_view:
            self._markdown_view.append_text(delta.text)
        else:
            self._formatter.handle_event(delta)

    def _write_files(self, result: RequestResult) -> None:
        try:
            if self._output_file:
                _write_file_or_stdout(self._output_file, self._buffered_chunks)
            else:
                stdout.write(b"".join(self._buffered_chunks))
        finally:
            if self._tool_calls_file:
                _write_file_or_stdout(self._tool_calls_file, modes.serialize_tool_calls(result))

    def _write_sources_and_usage(self, result: RequestResult) -> None:
        if self._options.mode == "plain" and not self._options.quiet:
            for line in report.format_sources(result.response.completion):
                stderr.write_line(line)
        if self._options.show_usage and result.response.start:
            timing = f"{time.monotonic() - self._started_at:.2f} s"
            if self._first_text_at:
                timing += f" (first text at {self._first_text_at - self._started_at:.2f} s)"
            if result.totals.request_count > 1:
                timing += f", {result.totals.request_count} requests"
            stderr.print_notice(f"{report.format_usage_totals(result.totals)}, {timing}")


def _create_file_writer(path: str | None) -> AtomicFileWriter | None:
    return None if path is None or path == "-" else AtomicFileWriter(path)


def _write_file_or_stdout(file: AtomicFileWriter, chunks: list[bytes]) -> None:
    try:
        file.replace_contents(chunks)
    except ShannonError as error:
        stdout.write(b"".join(chunks))
        raise error.copy_with(hint="The billed output was written to stdout instead.") from None
