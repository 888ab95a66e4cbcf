"""Renders a streaming response as Markdown on a terminal."""

from collections import deque
from typing import TYPE_CHECKING

from shannon_cli.cli.output.streams import stdout
from shannon_cli.cli.output.terminal.live import Frame, LiveRegion, apply_ansi_style
from shannon_cli.core.redaction import sanitize_terminal_text

if TYPE_CHECKING:
    from shannon_cli.cli.output.terminal.blocks import IncrementalRenderer

_BOLD_RED = "1;31"


class MarkdownView:
    def __init__(self) -> None:
        self._pending_text: deque[str] = deque()  # consumed by the render thread
        self._live_region: LiveRegion | None = None
        self._renderer: IncrementalRenderer | None = None
        self._last_size = (0, 0)
        self._last_live_lines: list[str] = []

    def append_text(self, text: str) -> None:
        if not text:
            return
        self._pending_text.append(text)
        if self._live_region is None:
            self._live_region = LiveRegion(stdout, self._render_frame)

    def close(self, is_incomplete: bool = False) -> None:
        """Print the pending text. Text that is appended later starts a new document."""
        live_region, self._live_region = self._live_region, None
        if live_region is None:
            return
        live_region.stop_rendering(lambda columns: self._render_final_lines(columns, is_incomplete))
        self._renderer = None

    def _render_frame(self, columns: int, height: int) -> Frame:
        if not self._pending_text and self._last_size == (columns, height):
            return Frame(finished_lines=[], live_lines=self._last_live_lines)
        frame = self._update_renderer().render_frame(columns, height)
        self._last_size = (columns, height)
        self._last_live_lines = frame.live_lines
        return frame

    def _render_final_lines(self, columns: int, is_incomplete: bool) -> list[str]:
        lines = self._update_renderer().flush_pending(columns)
        if is_incomplete:
            lines.append(apply_ansi_style("[incomplete response]", _BOLD_RED))
        return lines

    def _update_renderer(self) -> "IncrementalRenderer":
        # Imported in the render thread, so that importing rich does not delay reading the stream.
        from shannon_cli.cli.output.terminal.blocks import IncrementalRenderer

        if self._renderer is None:
            self._renderer = IncrementalRenderer()
        deltas = [self._pending_text.popleft() for _ in range(len(self._pending_text))]
        self._renderer.append_text(sanitize_terminal_text("".join(deltas)))
        return self._renderer
