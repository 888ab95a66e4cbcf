"""stdout and stderr. Only stdout that is a pipe or a file receives unsanitized text."""

import os
from contextlib import suppress

from shannon_cli.core import redaction
from shannon_cli.core.errors import LocalError
from shannon_cli.system import streams
from shannon_cli.system.files import write_all


class OutputStream:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.is_terminal = streams.is_terminal(fd)
        self.is_ansi_terminal = streams.is_ansi_terminal(fd)
        self.is_mid_line = False
        self._is_sanitized = self.is_terminal

    def write(self, data: str | bytes) -> None:
        if self._is_sanitized:
            if isinstance(data, bytes):
                data = data.decode(errors="replace")
            data = redaction.sanitize_terminal_text(data)
        if isinstance(data, str):
            data = data.encode(errors="replace")
        if data:
            self.write_raw(data)
            self.is_mid_line = not data.endswith(b"\n")

    def get_terminal_size(self) -> tuple[int, int]:
        """Return (columns, rows), or 80 by 24 if the terminal reports zeros or no size."""
        try:
            columns, rows = os.get_terminal_size(self.fd)
        except OSError:
            columns = rows = 0
        return columns or 80, rows or 24

    def end_line(self) -> None:
        if self.is_mid_line:
            self.write(b"\n")

    def write_raw(self, data: bytes) -> None:
        """Write `data` unmodified. The caller must have sanitized the text that it contains."""
        try:
            write_all(self.fd, data)
        except BrokenPipeError:
            raise
        except OSError as error:
            self.is_mid_line = False
            raise LocalError(f"cannot write to stdout: {error.strerror}") from None


class ErrorStream(OutputStream):
    """stderr. Write errors are ignored, so that they cannot abort a response."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._is_sanitized = True  # redirected stderr is usually a log that is displayed later

    def write_raw(self, data: bytes) -> None:
        with suppress(OSError):
            write_all(self.fd, data)

    def write_line(self, text: str) -> None:
        """Write `text`, which may be model output, on a line of its own."""
        self.end_line()
        self.write(text + "\n")

    def print_notice(self, text: str) -> None:
        """Write an error or a notice, prefixed with the program name."""
        self.write_line(f"shannon: {redaction.sanitize_diagnostic(text)}")


stdout = OutputStream(1)
stderr = ErrorStream(2)
