"""Runs the command on a pseudo-terminal, and reads its output through a terminal emulator."""

import os
import select
import struct
import time
from contextlib import suppress

import pyte

from tests.support.command import IS_WINDOWS, require_posix
from tests.support.server import wait_until

if not IS_WINDOWS:
    import fcntl
    import termios


class Terminal:
    def __init__(self, shannon, *args, columns=60, rows=12, env=None, **options):
        require_posix()
        self.fd, slave_fd = os.openpty()
        fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self.screen.write_process_input = self.send_keys
        self._emulator = pyte.ByteStream(self.screen)
        self.output_bytes = b""
        self._device = os.ttyname(slave_fd)
        self.process = shannon.start_process(
            *args,
            env={"TERM": "xterm-256color"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(slave_fd, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd) | options,
        )
        os.close(slave_fd)

    def send_keys(self, text):
        os.write(self.fd, text.encode())

    def send_type_ahead(self, lines):
        """Send newline-terminated `lines`, and wait until they are in the TTY input queue."""
        self.send_keys(lines)
        wait_until(lambda: self._count_unread_bytes() == len(lines))

    def _count_unread_bytes(self):
        """Return the number of bytes in the TTY input queue."""
        slave_fd = os.open(self._device, os.O_RDONLY | os.O_NOCTTY)
        (count,) = struct.unpack("i", fcntl.ioctl(slave_fd, termios.FIONREAD, bytes(4)))
        os.close(slave_fd)
        return count

    def read_output(self):
        """Feed pending output to the emulator. Return False at end of file."""
        with suppress(OSError):
            if not select.select([self.fd], [], [], 0.05)[0]:
                return True
            if data := os.read(self.fd, 65536):
                self.output_bytes += data
                self._emulator.feed(data.replace(b"\x1b[2m", b"\x1b[90m"))  # pyte lacks dim
                return True
        return False

    def wait_for_text(self, text, count=1):
        deadline = time.monotonic() + 30
        while self.text.count(text) < count:
            assert self.read_output(), self.text
            assert time.monotonic() < deadline, self.text
        return self

    def wait_for_exit(self):
        deadline = time.monotonic() + 60
        while self.read_output():
            assert time.monotonic() < deadline, self.text
        os.close(self.fd)
        assert b"Traceback" not in self.output_bytes, self.text
        assert b"internal error" not in self.output_bytes, self.text
        return self.process.wait()

    @property
    def cells(self):
        """The rows of the scrollback buffer, followed by the rows of the screen."""
        screen = self.screen
        rows = [*screen.history.top, *(screen.buffer[y] for y in range(screen.lines))]
        return [[row[x] for x in range(screen.columns)] for row in rows]

    @property
    def text(self):
        lines = ("".join(cell.data for cell in row).rstrip() for row in self.cells)
        return "\n".join(lines).rstrip()
