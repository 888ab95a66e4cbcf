"""The user interface hooks of a run. The library itself prints nothing and handles no signals."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger

    from shannon_cli.batch.executors.context import BatchRuntime
    from shannon_cli.core.messages import ToolCall
    from shannon_cli.tools.registry import ApprovalDecision

ApprovalCallback = Callable[["ToolCall"], "ApprovalDecision"]


class Frontend:
    """The frontend of the Python API, which only logs. The command line overrides each member."""

    is_interactive = False  # if so, the log stores every prompt and answer as history

    def get_terminal_id(self) -> str | None:
        """Return the terminal whose history a prompt belongs to, for `--continue`."""
        return None

    def print_notice(self, text: str) -> None:
        """Report an informational message."""
        _get_logger().info(text)

    def print_unsaved_text(self, text: str) -> None:
        """Report billed text that was neither delivered nor saved in the log."""
        _get_logger().warning("billed text that the log could not store:\n%s", text)

    def prepare_for_tools(self) -> ApprovalCallback | None:
        """Called before tools start. Returns None if no user can approve a call."""
        return None

    def run_chunk_jobs(self, runtime: "BatchRuntime", events: Iterable[object]) -> None:
        """Consume `events`, which runs the jobs of a map-reduce on `runtime`."""
        for _ in events:
            pass


@cache
def _get_logger() -> "Logger":
    import logging

    logger = logging.getLogger("shannon_cli")
    logger.addHandler(logging.NullHandler())  # otherwise `logging` prints warnings to stderr
    return logger
