"""The terminal that this process was started from, even if its streams are redirected."""

from collections.abc import Callable

from shannon_cli.system.platform import native


def read_line(show_prompt: Callable[[], None]) -> str | None:
    """Return one line without its newline, or None at end of file or without a terminal.

    Type-ahead is discarded before `show_prompt` is called, so that immediate input is not lost.
    """
    try:
        native.discard_pending_input()
        show_prompt()
        line = native.read_terminal_line()
    except OSError:
        return None
    return line.decode(errors="replace").rstrip("\r\n") if line else None


def get_terminal_id() -> str | None:
    """Return an id that is unique to the terminal window and shared by all commands in it."""
    try:
        return native.get_terminal_id()
    except OSError:
        return None
