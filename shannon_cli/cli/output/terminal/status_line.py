"""The status line on stderr, with a collapsible preview of the reasoning.

While no response text is being displayed, one line shows the request's state, followed by the last
lines of reasoning. It is erased before any permanent output is written.
"""

import time

from shannon_cli.cli.output.report import StderrReporter
from shannon_cli.cli.output.streams import stderr
from shannon_cli.cli.output.terminal.live import Frame, LiveRegion, apply_ansi_style
from shannon_cli.core import events
from shannon_cli.core.errors import truncate_for_display
from shannon_cli.core.redaction import sanitize_terminal_text

_WAITING_LABEL = "Waiting"
_THINKING_LABEL = "Thinking"
_SPINNER_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_SPINNER_FRAMES_PER_SECOND = 10
_DIM = "2"
_MAX_REASONING_LINES = 4
_MAX_REASONING_CHARS = 2000  # more than `_MAX_REASONING_LINES` can display


class StatusLine(StderrReporter):
    def __init__(self, is_enabled: bool, is_streaming: bool, persist_reasoning: bool) -> None:
        super().__init__(is_enabled, is_streaming)
        self._persists_reasoning = persist_reasoning and is_enabled
        self._live_region: LiveRegion | None = None
        self._label = ""
        self._first_sent_at = 0.0
        self._retry_at: float | None = None
        self._reasoning_started_at: float | None = None
        self._recent_reasoning = ""
        self._has_text_started = False
        self._deferred_reasoning: list[str] = []  # received after the first text delta

    def handle_event(self, event: events.Event) -> None:
        match event:
            case events.RequestStarted():
                self._first_sent_at = self._first_sent_at or time.monotonic()
                self._retry_at = None
                self._has_text_started = False
                self._show_status(_WAITING_LABEL)
            case events.KeepAlive() if self._label == _WAITING_LABEL:
                self._show_status(_THINKING_LABEL)
            case events.ReasoningDelta():
                self._handle_reasoning_delta(event.text)
            case events.TextDelta() if not self._has_text_started:
                self._has_text_started = True
                self.close()
                if not self.is_streaming:
                    self._show_status("Receiving")
            case events.RetryScheduled():
                self._handle_retry(event)
            case events.ToolCallsStarted() | events.ToolResult():
                self.close()
                super().handle_event(event)
                self._show_status("Running tools")

    def close(self) -> None:
        """Erase the status line, and write the reasoning summary. More events may follow."""
        self._hide_status()
        if self._deferred_reasoning:
            _write_dim("".join(self._deferred_reasoning))
            self._deferred_reasoning = []
        stderr.end_line()
        if self._reasoning_started_at is not None and self.is_enabled:
            _write_dim(f"Thought for {time.monotonic() - self._reasoning_started_at:.1f} s")
            stderr.write("\n\n")
        self._reasoning_started_at = None
        self._recent_reasoning = ""

    def _handle_reasoning_delta(self, text: str) -> None:
        if self._has_text_started:
            if self._persists_reasoning:
                self._deferred_reasoning.append(text)
            return
        if self._reasoning_started_at is None:
            self._reasoning_started_at = time.monotonic()
        if self._persists_reasoning:
            self._hide_status()
            _write_dim(text)
            return
        if self.is_enabled:
            self._recent_reasoning = (self._recent_reasoning + text)[-_MAX_REASONING_CHARS:]
        self._show_status(_THINKING_LABEL)

    def _handle_retry(self, retry: events.RetryScheduled) -> None:
        self._reasoning_started_at = None  # a failed response gets no reasoning summary
        self.close()
        if retry.fallback_name is not None:
            super().handle_event(retry)  # a permanent line, because the model changes
        self._retry_at = time.monotonic() + retry.delay_seconds
        self._show_status(truncate_for_display(retry.error.message, 200))

    def _show_status(self, label: str) -> None:
        self._label = label
        if self._live_region is None:
            self._live_region = LiveRegion(stderr, self._render_frame)

    def _hide_status(self) -> None:
        live_region, self._live_region = self._live_region, None
        if live_region is not None:
            live_region.stop_rendering()
        self._label = ""

    def _render_frame(self, columns: int, height: int) -> Frame:
        # Imported in the render thread, so that importing rich does not delay the request.
        from shannon_cli.cli.output.terminal.cells import wrap_plain_text

        lines = wrap_plain_text(sanitize_terminal_text(self._format_status()), columns)[:1]
        reasoning = sanitize_terminal_text(self._recent_reasoning)
        quoted = [f"│ {line}" for line in wrap_plain_text(reasoning, columns - 2) if line.strip()]
        lines += quoted[-_MAX_REASONING_LINES:]
        return Frame(finished_lines=[], live_lines=[apply_ansi_style(line, _DIM) for line in lines])

    def _format_status(self) -> str:
        now = time.monotonic()
        spinner = _SPINNER_FRAMES[int(now * _SPINNER_FRAMES_PER_SECOND) % len(_SPINNER_FRAMES)]
        retry_at = self._retry_at  # read once, because the main thread may clear it
        if retry_at is None:
            return f"{spinner} {self._label} {now - self._first_sent_at:.1f} s"
        return f"{spinner} Retrying in {max(retry_at - now, 0):.1f} s: {self._label}"


def _write_dim(text: str) -> None:
    stderr.write_raw(apply_ansi_style(sanitize_terminal_text(text), _DIM).encode())
    stderr.is_mid_line = not text.endswith("\n")
