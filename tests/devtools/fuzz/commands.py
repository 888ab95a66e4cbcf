"""A placeholder's value stays in its argument, and `validate_argument_order` parses as click does.

This target starts no subprocess.
"""

import click

from shannon_cli.cli.commands.ask import command as ask
from shannon_cli.cli.options import OUTPUT_FILE_OPTION_NAMES
from shannon_cli.cli.parsing import validate_argument_order
from shannon_cli.core.errors import UsageError
from shannon_cli.tools import definitions, placeholders
from shannon_cli.tools.executable import ToolError
from tests.devtools.fuzz.choices import FuzzedDataProvider

VALUES = ["x", "", "-x", "--", "-", "a b", "{{a}}", "'"]
SENTINEL = "\1"
FLAGS = [flag for option in ask.options for flag in option.to_click_option().opts]
ARGUMENTS = [
    *FLAGS,
    *["word", "two words", "-", "--", "-o", "-q", "-qo", "-ofile", "-s be brief"] * 8,
]


def check_tool(provider):
    values = [provider.pick_value(VALUES) for _ in range(3)]
    line = provider.consume_remaining_bytes().decode(errors="replace").replace(SENTINEL, "")
    try:
        tool = definitions.parse_inline_tool(line)
    except UsageError:
        return
    names = tool.parameters["required"]
    sentinels = dict.fromkeys(names, SENTINEL)
    baseline_argv = placeholders.fill_placeholders(tool.command, tool.parameters, sentinels)
    assert SENTINEL not in baseline_argv[0]
    arguments = {name: values[number % len(values)] for number, name in enumerate(names)}
    try:
        argv = placeholders.fill_placeholders(tool.command, tool.parameters, arguments)
    except ToolError:
        return
    assert len(argv) == len(baseline_argv)
    for argument, baseline_argument in zip(argv, baseline_argv, strict=True):
        if SENTINEL not in baseline_argument:
            assert argument == baseline_argument
    end_of_options = baseline_argv.index("--") if "--" in baseline_argv else len(baseline_argv)
    for argument, baseline_argument in zip(argv[:end_of_options], baseline_argv, strict=False):
        if baseline_argument.lstrip("-").startswith(SENTINEL):
            assert not argument.startswith("-")


def parse_arguments(arguments):
    try:
        return ask.make_parser(click.Context(ask)).parse_args(list(arguments))[0]
    except click.UsageError:
        return None


def check_argument_order(provider):
    arguments = []
    while provider.has_remaining_bytes:
        argument = provider.pick_value(ARGUMENTS)
        if provider.pick_index(8) == 1:
            argument += provider.pick_value(["=", "=a b", " ", "q", "o", "s", "x y"])
        arguments.append(argument)
    try:
        validate_argument_order(arguments, ask.options)
    except UsageError:
        return
    if "--" in arguments:
        return
    parsed_values = parse_arguments(arguments)
    if parsed_values is None or not isinstance(parsed_values["prompt"], tuple):
        return
    positionals = list(parsed_values["prompt"])
    count = len(positionals)
    offsets = range(len(arguments) + 1)
    starts = [start for start in offsets if arguments[start : start + count] == positionals]
    assert starts  # the positional arguments are contiguous: no option is between them
    if sum(" " not in argument for argument in positionals) > 1:
        prefix_values = parse_arguments(arguments[: starts[-1] + count]) or parsed_values
        for name in OUTPUT_FILE_OPTION_NAMES:
            assert prefix_values.get(name) == parsed_values.get(name)


def check_input(data):
    provider = FuzzedDataProvider(data)
    provider.pick_value([check_tool, check_argument_order])(provider)


SEEDS = [
    b"\0\0\2\1find: grep -e {{ a }} '--in={{b}}' \"{{c}} {{.Names}}\" -- {{a}}",
    b"\0\1\2\1t: ls {{a}}{{b}} a\\ b '|'",
    b"\1" + bytes([len(FLAGS), 0, len(FLAGS), 0, len(FLAGS) + 5, 0]),
]
