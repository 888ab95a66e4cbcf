"""The live region: lines at the bottom of the screen that are redrawn, below lines printed once.

A render thread requests frames periodically, so reading the stream never blocks on rendering. To
draw a frame, it erases the live lines, prints the newly finished lines, and prints the new live
lines below them.

Between frames the cursor is on the first live line. Erasing therefore never moves upward, and
cannot remove another program's output.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from shannon_cli.cli.output.streams import OutputStream
from shannon_cli.core.errors import ShannonError

NO_COLOR = bool(os.environ.get("NO_COLOR"))

_MIN_FRAME_INTERVAL_SECONDS = 0.04
# Starts at the second column, because tmux copies a fully cleared screen to the scrollback.
_ERASE_DOWN = "\r\x1b[C\x1b[J\r\x1b[2K"
_CURSOR_UP = "\x1b[A"
# If the terminal measures a line as wider than rich does, the line must be cropped, not wrapped.
_WRAP_OFF = "\x1b[?7l"
_WRAP_ON = "\x1b[?7h"


class Frame(NamedTuple):
    finished_lines: list[str]
    live_lines: list[str]  # each no wider than the screen


def apply_ansi_style(text: str, sgr_code: str) -> str:
    return text if NO_COLOR else f"\x1b[{sgr_code}m{text}\x1b[0m"


class LiveRegion:
    """Draws `make_frame(columns, height)` on `stream` until `stop_rendering` is called."""

    def __init__(self, stream: OutputStream, make_frame: Callable[[int, int], Frame]) -> None:
        # Imported here, so that the rest of this package also loads on Windows.
        from shannon_cli.cli.output.terminal import keyboard

        self._stream = stream
        self._make_frame = make_frame
        self._is_in_foreground: Callable[[int], bool] = keyboard.is_in_foreground
        self._displayed_lines: list[str] = []
        self._drawing_lock = threading.RLock()
        self._stop_event = threading.Event()
        self._exit_stack = ExitStack()
        echo_suppression = keyboard.suppress_echo(self._drawing_lock, self._draw_lines)
        self._exit_stack.enter_context(echo_suppression)
        self._thread = threading.Thread(target=self._run_render_loop, daemon=True)
        self._thread.start()

    def stop_rendering(self, render_final_lines: Callable[[int], list[str]] | None = None) -> None:
        """Erase the live lines, and print `render_final_lines(columns)` if it is given."""
        with self._exit_stack:
            self._stop_event.set()
            self._thread.join()
            columns, _ = self._stream.get_terminal_size()
            self._draw_lines(render_final_lines(columns) if render_final_lines else [])

    def _run_render_loop(self) -> None:
        interval = _MIN_FRAME_INTERVAL_SECONDS
        # A write fails if the terminal is disconnected, which `stop_rendering` reports.
        with suppress(OSError, ShannonError):
            while not self._stop_event.wait(interval):
                started_at = time.thread_time()
                self._draw_next_frame()
                render_seconds = time.thread_time() - started_at
                # Limit rendering to 20% of the time. A single slow frame, such as one that
                # imports a module, at most doubles the interval.
                interval = min(max(_MIN_FRAME_INTERVAL_SECONDS, 4 * render_seconds), 2 * interval)

    def _draw_next_frame(self) -> None:
        columns, rows = self._stream.get_terminal_size()
        # Lines in the scrollback cannot be erased, so the live lines must fit on the screen.
        height = max(rows - 2, 1)
        finished_lines, live_lines = self._make_frame(columns, height)
        with self._drawing_lock:
            if not self._is_in_foreground(self._stream.fd):
                live_lines = []  # they would overwrite the shell prompt
            self._draw_lines(finished_lines, live_lines[-height:])

    def _draw_lines(self, finished: Sequence[str] = (), live: Sequence[str] = ()) -> None:
        """Replace the displayed live lines with the `finished` lines and the new `live` lines."""
        if not finished and list(live) == self._displayed_lines:
            return
        text = _ERASE_DOWN if self._displayed_lines else ""
        text += "".join(line + "\n" for line in finished)
        if live:
            text += _WRAP_OFF + "\n".join(live) + _WRAP_ON + "\r" + _CURSOR_UP * (len(live) - 1)
        self._displayed_lines = list(live)
        self._stream.write_raw(text.encode(errors="replace"))
