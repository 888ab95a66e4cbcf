"""shannon decode"""

from contextlib import closing

from shannon_cli.cli import options
from shannon_cli.cli.command import Command
from shannon_cli.cli.options import Argument
from shannon_cli.cli.run_output import create_printer
from shannon_cli.client.recording import Recording
from shannon_cli.config.loader import Settings
from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.errors import UsageError
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.system.streams import is_terminal


def decode_recording(settings: Settings, path: str | None) -> ExitStatus:
    if path in (None, "-") and is_terminal(0):
        raise UsageError("no stream to decode", "Pass a file, or pipe the stream to stdin.")
    recording = Recording(settings, "-" if path is None else path)
    with closing(create_printer(settings, recording.validator)) as printer:
        is_streaming = printer.is_streaming
        accumulator = ResultAccumulator.without_text() if is_streaming else ResultAccumulator()
        printer.start_request()
        for event in accumulator.observe_events(recording.replay_events(is_streaming)):
            printer.handle_event(event)
        printer.finish_request(accumulator.get_result())
    if accumulator.error:
        raise accumulator.error
    return ExitStatus.COMPLETE


command = Command(
    "decode",
    decode_recording,
    arguments=[Argument("path", "[FILE]")],
    examples=["shannon decode response.sse", "curl -sN ... | shannon decode --json"],
    about="""Read a recorded or piped raw stream, with no key or network.

    The output and the exit status are those of shannon ask. The wire format is detected from
    the first chunk.""",
    sections={
        "Output": options.OUTPUT_OPTIONS,
        "Validation": [*options.VALIDATION_OPTIONS, options.NO_END_MARK],
    },
)
