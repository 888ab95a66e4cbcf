"""Prompts the interactive user to approve a tool call."""

from collections.abc import Callable

import orjson

from shannon_cli.cli.output.streams import stderr
from shannon_cli.core import jsonio
from shannon_cli.core.messages import ToolCall
from shannon_cli.system import console
from shannon_cli.tools.registry import ApprovalDecision

_DECISIONS = {
    "y": ApprovalDecision.YES,
    "yes": ApprovalDecision.YES,
    "": ApprovalDecision.NO,
    "n": ApprovalDecision.NO,
    "no": ApprovalDecision.NO,
    "a": ApprovalDecision.ALWAYS,
    "always": ApprovalDecision.ALWAYS,
}


def get_approval_callback() -> Callable[[ToolCall], ApprovalDecision] | None:
    """Return the function that prompts for approval, or None if stderr is not a terminal."""
    return _prompt_for_approval if stderr.is_terminal else None


def _prompt_for_approval(call: ToolCall) -> ApprovalDecision:
    arguments = jsonio.dumps(call.arguments, orjson.OPT_INDENT_2).decode()
    stderr.write_line(f"The model calls {call.name} with {_escape_nonprintable(arguments)}")
    prompt = f"Run {call.name}? [y]es, [N]o, [a]lways in this run: "
    while True:
        user_input = console.read_line(lambda: stderr.write(prompt))
        if user_input is None:
            stderr.end_line()
            return ApprovalDecision.NO
        stderr.is_mid_line = False  # the terminal has echoed the newline
        decision = _DECISIONS.get(user_input.strip().lower())
        if decision is not None:
            return decision


def _escape_nonprintable(text: str) -> str:
    """Escape invisible and bidirectional control characters, which could conceal an argument."""
    return "".join(
        char if char.isprintable() or char == "\n" else char.encode("unicode_escape").decode()
        for char in text
    )
