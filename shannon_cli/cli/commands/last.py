"""shannon last"""

from shannon_cli.cli import options
from shannon_cli.cli.command import Command
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.options import Option
from shannon_cli.cli.output import modes
from shannon_cli.cli.output.streams import stderr, stdout
from shannon_cli.config.loader import Settings
from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError
from shannon_cli.core.events import TextDelta
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.result import RequestResult


def show_last_response(settings: Settings) -> ExitStatus:
    from shannon_cli.client.session import build_retention_policy
    from shannon_cli.storage.log import reader

    with reader.open_log_reader(build_retention_policy(settings.log)) as log:
        entry = log.find_latest_with_content()
    if entry is None:
        hint = "The log stores undelivered answers, and answers written to a terminal."
        raise UsageError("the log has no answer", hint)
    response = entry.response
    formatter: modes.OutputFormatter = modes.PlainFormatter(stdout.write, include_tool_calls=True)
    if settings.console.json:
        formatter = modes.JsonFormatter(stdout.write)
    elif response.content:
        formatter.handle_event(TextDelta([response.content]))
    elif response.reasoning and not settings.console.quiet:
        stderr.write_line(response.reasoning)
    formatter.write_result(RequestResult.from_response(response))
    for call in response.withheld_tool_calls:  # not on stdout, where a script would act on it
        stderr.write_line(f"{call.name} {jsonio.to_text(call.arguments)}")
    print_notice = ConsoleFrontend(settings).print_notice
    if response.completion.error:
        print_notice(f"the stored response failed: {response.completion.error.message}")
        return response.status
    if response.completion.is_chunk_response:
        print_notice("the stored response covers only one chunk of a --split")
        return ExitStatus.PARTIAL
    return ExitStatus.COMPLETE


command = Command(
    "last",
    show_last_response,
    examples=["shannon last > partial.md"],
    about="""Print the latest answer stored in the log.

    The exit status is that of its response, so it is 0 only for a complete answer.""",
    sections={
        "Options": [Option("--json", "Print its result."), options.QUIET],
        "Retention": options.RETENTION_OPTIONS,
    },
)
