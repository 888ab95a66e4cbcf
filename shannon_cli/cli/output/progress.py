"""Batch progress on stderr: a progress bar on a terminal, otherwise one line per minute."""

import io
import time
from typing import Any

from shannon_cli.cli.output.streams import stderr

LOG_INTERVAL_SECONDS = 60.0


class ProgressReporter:
    """Counts completed items, named by `unit`, out of `total`, which is None if unknown."""

    def __init__(self, total: int | None, unit: str, quiet: bool) -> None:
        self.is_paused = False  # true during an interactive prompt
        self._total = total
        self._unit = unit
        self._quiet = quiet
        self._pending_notices: list[str] = []
        self._completed_count = 0
        self._failed_count = 0
        self._last_line_at = time.monotonic()
        self._bar = _open_bar(total, unit) if stderr.is_ansi_terminal and not quiet else None

    def record_completion(self, is_success: bool) -> None:
        self._completed_count += 1
        if not is_success:
            self._failed_count += 1

    def add_to_total(self, count: int) -> None:
        self._total = (self._total or 0) + count

    def refresh_display(self, token_count: int) -> None:
        if self._quiet or self.is_paused:
            return
        while self._pending_notices and not self.is_paused:
            self.print_notice(self._pending_notices.pop(0))
        details = f"{self._failed_count} failed, {token_count} tokens"
        if self._bar is not None:
            self._bar.total = self._total
            self._bar.set_postfix_str(details, refresh=False)
            if self._completed_count > self._bar.n:
                self._bar.update(self._completed_count - self._bar.n)
        elif time.monotonic() - self._last_line_at >= LOG_INTERVAL_SECONDS:
            self._last_line_at = time.monotonic()
            total = "" if self._total is None else f" of {self._total}"
            stderr.print_notice(f"{self._completed_count}{total} {self._unit}s done, {details}")

    def print_notice(self, text: str) -> None:
        if self.is_paused:
            self._pending_notices.append(text)
        elif not self._quiet:
            self.clear_bar()
            stderr.print_notice(text)

    def clear_bar(self) -> None:
        if self._bar is not None:
            self._bar.clear()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _open_bar(total: int | None, unit: str) -> Any:
    from tqdm import tqdm

    # Unbuffered, because a signal handler may clear the bar during a write.
    raw_file = io.FileIO(stderr.fd, "w", closefd=False)
    return tqdm(
        file=io.TextIOWrapper(raw_file, "utf-8", write_through=True),
        total=total,
        unit=unit,
        leave=False,
        ncols=stderr.get_terminal_size()[0] - 3,  # reserves columns for the echo of Ctrl-C
        smoothing=0.05,
        miniters=1,
    )
