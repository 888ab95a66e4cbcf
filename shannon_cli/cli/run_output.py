"""Prints a prompt's run. `ask`, `chat` and `decode` share it."""

from contextlib import closing
from typing import TYPE_CHECKING, Literal

from shannon_cli.cli import hints
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.output.printer import OutputOptions, Printer
from shannon_cli.config.loader import Settings
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.middleware.validation import ResponseValidator

if TYPE_CHECKING:
    from shannon_cli.client.prompt_run import PromptRun


def create_printer(
    settings: Settings, validator: ResponseValidator, requires_tool_call: bool = False
) -> Printer:
    """Raises UsageError if an output file cannot be written."""
    console = settings.console
    mode: Literal["plain", "json", "events"] = "plain"
    if console.json or console.events:
        mode = "json" if console.json else "events"
    options = OutputOptions(
        mode=mode,
        quiet=console.quiet,
        show_usage=console.usage,
        raw=console.raw,
        show_reasoning=console.show_reasoning,
        atomic=console.atomic,
        output_path=settings.output.path,
        tool_calls_path=settings.output.tool_calls_file,
        is_validated=validator.output_validator is not None or requires_tool_call,
        runs_tools=validator.tool_executor is not None,
    )
    return Printer(options)


def print_run(run: "PromptRun", printer: Printer, frontend: ConsoleFrontend) -> ExitStatus:
    """Send the request, print its events and any error, and return the exit status."""
    frontend.suspend_output = printer.suspend_status_line
    with run, closing(printer):
        events = run.stream_events(printer.is_streaming, retains_text=not printer.is_streaming)
        printer.start_request()
        for event in events:
            printer.handle_event(event)
        result = run.result
        run.was_delivered = printer.finish_request(result)
    if result.exception is None:
        return ExitStatus.COMPLETE
    recovery_hint = "`shannon last` prints the billed text." if run.is_recoverable_from_log else ""
    hints.report_error(result.exception, recovery_hint)
    return result.exception.exit_status
