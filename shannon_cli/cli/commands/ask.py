"""shannon ask"""

from collections.abc import Sequence

from shannon_cli.attachments import text_files
from shannon_cli.cli import options
from shannon_cli.cli.command import Command
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.options import Argument
from shannon_cli.cli.output.streams import stdout
from shannon_cli.cli.run_output import create_printer, print_run
from shannon_cli.client.request_builder import build_read_options
from shannon_cli.config.loader import Settings
from shannon_cli.core.errors import UsageError
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.system.streams import is_terminal


def run_ask(settings: Settings, prompt: Sequence[str]) -> ExitStatus:
    frontend = ConsoleFrontend(settings)
    with frontend.create_client() as client, client.open_prompt() as setup:
        requires_tool_call = setup.builder.base_request.requires_tool_call
        printer = create_printer(settings, setup.validator, requires_tool_call)
        # stdin may block, so it is read before the conversation is locked.
        with setup.open_run(" ".join(prompt), _read_piped_input(settings, frontend)) as run:
            if not settings.output.dry_run:
                return print_run(run, printer, frontend)
            for body in run.iter_request_bodies():
                stdout.write(body)
                stdout.write(b"\n")
    return ExitStatus.COMPLETE


def _read_piped_input(settings: Settings, frontend: ConsoleFrontend) -> bytes:
    """Return stdin as UTF-8, unless it is a terminal or has another use."""
    if settings.prompt.tool_results_file == "-":
        return b""
    piped = b""
    if not settings.console.no_stdin and not is_terminal(0):
        read_options = build_read_options(settings)
        data = text_files.read_stdin(
            lambda text: frontend.print_notice(f"{text} (-n ignores stdin)"), read_options.max_bytes
        )
        piped = text_files.convert_stdin_to_utf8(data, read_options.encoding)
    if settings.console.require_stdin and (not piped or piped.isspace()):
        raise UsageError("stdin is empty, and --require-stdin was given")
    return piped


command = Command(
    "ask",
    run_ask,
    arguments=[Argument("prompt", "[PROMPT]...", is_repeatable=True)],
    examples=[
        'shannon ask "Explain server-sent events in three sentences."',
        'git diff --staged | shannon ask -q --require-stdin "Write a commit message"',
        'shannon ask -m llama3.2@ollama -f src/ -f spec.pdf "Review this"',
        "shannon ask --schema 'name, born int' \"Who wrote Dune?\" | jq .born",
        'shannon ask --split 20000 -f day.log.gz -o summary.md "What went wrong?"',
        'shannon ask --continue "And in Spain?"',
    ],
    about="""Send one prompt, and stream the answer.

    The prompt is the arguments, the text on stdin, or both. The answer goes to stdout, reasoning to
    stderr, and tool calls follow the answer as JSON lines. The exit status is 0 only if the
    complete answer arrived and was written.

    A failed request is retried as long as no part of the answer has reached stdout, so
    always under --atomic, -o and --json.""",
    sections={
        "Input": [*options.ASK_OPTIONS, *options.FILE_OPTIONS],
        "Request": options.REQUEST_OPTIONS,
        "Output": options.OUTPUT_OPTIONS,
        "Validation": options.VALIDATION_OPTIONS,
        "Tools": options.TOOL_OPTIONS,
        "Long input": options.SPLIT_OPTIONS,
        "Log and budgets": [options.CACHE, *options.LOG_OPTIONS],
        "Server": options.SERVER_OPTIONS,
    },
)
