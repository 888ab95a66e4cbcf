"""The command line. Each command has a module in `commands/`, imported only when it is run."""

import os
from importlib import import_module

import click

from shannon_cli.cli import hints
from shannon_cli.cli.command import Command, create_help_formatter
from shannon_cli.cli.output.streams import stderr, stdout
from shannon_cli.core import redaction
from shannon_cli.core.errors import (
    ShannonError,
    UsageError,
    suggest_close_match,
    truncate_for_display,
)
from shannon_cli.core.exit_status import STATUS_DESCRIPTIONS, ExitStatus
from shannon_cli.core.version import __version__

COMMAND_NAMES = [
    *("ask", "batch", "chat"),
    *("last", "log", "usage", "conversations"),
    *("login", "config", "models", "decode", "completion"),
]
SUMMARY = "The LLM command line that a script can trust."
GUARANTEES = "Exit 0 means the whole answer; nothing paid for is lost; the key never leaks."
SYNOPSIS = "shannon COMMAND [OPTIONS] [ARGUMENTS]"
EXAMPLES = [
    'shannon ask "Explain server-sent events in three sentences."',
    'git diff --staged | shannon ask -q --require-stdin "Write a commit message"',
    "shannon batch prompts.txt -o results.jsonl",
    "shannon ask -h",
]


def load_command(name: str) -> Command:
    command: Command = import_module(f"{__name__}.commands.{name}").command
    return command


def run_cli(arguments: list[str]) -> ExitStatus:
    # A usage error may quote an argument, which could be the key.
    redaction.register_secret(os.environ.get("SHANNON_API_KEY", ""))
    try:
        return _dispatch_command(arguments)
    except ShannonError as error:
        hints.report_error(error)
        return error.exit_status


def _dispatch_command(arguments: list[str]) -> ExitStatus:
    match arguments:
        case [name, *command_arguments] if name in COMMAND_NAMES:
            return _invoke_command(load_command(name), command_arguments)
        case ["help", name] if name in COMMAND_NAMES:
            stdout.write(load_command(name).render_help())
        case ["-h", *_]:
            stdout.write(_format_main_help(is_short=True))
        case ["--help" | "help", *_]:
            stdout.write(_format_main_help(is_short=False))
        case ["--version"]:
            stdout.write(f"shannon {__version__}\n")
        case []:
            stderr.write(_format_main_help(is_short=True))
            return ExitStatus.USAGE
        case _:
            raise _make_unknown_command_error(arguments)
    return ExitStatus.COMPLETE


def _invoke_command(command: Command, arguments: list[str]) -> ExitStatus:
    # Not click's own main(), which exits 1 on Ctrl-C and on a closed pipe.
    try:
        return command.invoke(command.make_context(command.path, arguments))
    except click.exceptions.Exit:
        return ExitStatus.COMPLETE
    except click.UsageError as error:
        raise UsageError(error.format_message(), f"See {command.path} --help") from None


def _format_main_help(is_short: bool) -> str:
    formatter = create_help_formatter(EXAMPLES, SYNOPSIS, [] if is_short else [SUMMARY, GUARANTEES])
    with formatter.section("Commands"):
        formatter.write_dl([(name, load_command(name).summary) for name in COMMAND_NAMES])
    if not is_short:
        with formatter.section("Exit status"):
            descriptions = STATUS_DESCRIPTIONS.items()
            formatter.write_dl([(str(status.value), text) for status, text in descriptions])
    return formatter.getvalue()


def _make_unknown_command_error(arguments: list[str]) -> UsageError:
    import shlex

    command_name = arguments[0]
    if command_name.startswith("-"):
        return UsageError("the command must precede its options", "For example: shannon ask -q ...")
    message = f"{truncate_for_display(command_name, 40)!r} is not a command."
    if " " not in command_name:
        message += f" {suggest_close_match(command_name, COMMAND_NAMES)}"
    hint = f"To send it as a prompt: shannon ask {truncate_for_display(shlex.join(arguments), 200)}"
    return UsageError(message.strip(), hint)
