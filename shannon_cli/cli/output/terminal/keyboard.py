"""Disables echo and hides the cursor while lines are being redrawn. POSIX only."""

import os
import signal
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from shannon_cli.cli.output.streams import stdout
from shannon_cli.system import signals

assert sys.platform != "win32"  # makes mypy skip this module on Windows

_LFLAG_INDEX = 3  # the index of the local modes in the result of `tcgetattr`
_HIDE_CURSOR = b"\x1b[?25l"
_SHOW_CURSOR = b"\x1b[?25h"


def is_in_foreground(fd: int) -> bool:
    try:
        return os.tcgetpgrp(fd) == os.getpgrp()
    except OSError:
        return True  # not the controlling terminal, so it has no shell prompt to overwrite


@contextmanager
def suppress_echo(
    drawing_lock: AbstractContextManager[object], erase_live_lines: Callable[[], None]
) -> Iterator[None]:
    """Disable echo and hide the cursor, except while the process is suspended by Ctrl-Z.

    Typed input stays in the terminal's input queue for the next reader.
    """
    is_echo_disabled = False

    def disable_echo() -> None:
        nonlocal is_echo_disabled
        # In a pipeline, the last program, such as a pager, controls the terminal modes.
        if stdout.is_ansi_terminal and is_in_foreground(stdout.fd):
            with suppress(termios.error, OSError):
                # If another program has disabled echo, that program will restore it.
                if termios.tcgetattr(stdout.fd)[_LFLAG_INDEX] & termios.ECHO:
                    is_echo_disabled = True
                    _set_echo(False)

    def restore_echo() -> None:
        nonlocal is_echo_disabled
        if is_echo_disabled:
            is_echo_disabled = False
            with suppress(termios.error, OSError):
                _set_echo(True)

    def handle_sigtstp(*_: object) -> None:
        with drawing_lock:
            erase_live_lines()
            restore_echo()
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)  # returns after SIGCONT
            signal.signal(signal.SIGTSTP, handle_sigtstp)
            disable_echo()

    with signals.register_cleanup(restore_echo):
        disable_echo()
        previous_handler = signal.signal(signal.SIGTSTP, handle_sigtstp)
        try:
            yield
        finally:
            signal.signal(signal.SIGTSTP, previous_handler)


def _set_echo(is_enabled: bool) -> None:
    attributes = termios.tcgetattr(stdout.fd)
    flags = attributes[_LFLAG_INDEX]
    attributes[_LFLAG_INDEX] = flags | termios.ECHO if is_enabled else flags & ~termios.ECHO
    termios.tcsetattr(stdout.fd, termios.TCSANOW, attributes)
    os.write(stdout.fd, _SHOW_CURSOR if is_enabled else _HIDE_CURSOR)
