"""click commands whose options come from the table, and whose help opens with examples."""

from collections.abc import Callable, Sequence
from typing import Any

import click
from click.core import ParameterSource

from shannon_cli.cli import hints
from shannon_cli.cli.options import Argument, Option
from shannon_cli.cli.output.streams import stdout
from shannon_cli.config.loader import COMMAND_LINE_ORIGIN, Settings, convert_arguments
from shannon_cli.config.settings import SETTINGS
from shannon_cli.core.errors import UsageError
from shannon_cli.core.exit_status import ExitStatus

# Called with the settings, then by keyword with the arguments and the options that are no settings.
CommandHandler = Callable[..., ExitStatus]


class Command(click.Command):
    allow_extra_args = True  # click would quote them, and an extra argument may be an API key

    def __init__(
        self,
        name: str,
        handler: CommandHandler,
        *,
        about: str,
        examples: Sequence[str] = (),
        arguments: Sequence[Argument] = (),
        sections: dict[str, list[Option]] | None = None,
    ) -> None:
        """The first paragraph of `about` is the summary."""
        self.handler = handler
        self.path = f"shannon {name}"
        self.summary, *self.paragraphs = (" ".join(text.split()) for text in about.split("\n\n"))
        self.examples = examples
        self.arguments = arguments
        self.sections = sections or {}
        self.options = [option for section in self.sections.values() for option in section]
        self.subcommands: Sequence[Command] = ()
        params: list[click.Parameter] = [option.to_click_option() for option in self.options]
        params += [argument.to_click_argument() for argument in arguments]
        super().__init__(name, params=[*params, _SHORT_HELP, _FULL_HELP], add_help_option=False)

    @property
    def synopsis(self) -> str:
        parts = [self.path]
        if self.options:
            parts.append("[OPTIONS]")
        return " ".join([*parts, *(argument.label for argument in self.arguments)])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if any(argument.name == "prompt" for argument in self.arguments):
            from shannon_cli.cli.parsing import validate_argument_order

            validate_argument_order(args, self.options)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> ExitStatus:
        if ctx.args:
            raise UsageError("too many arguments", f"Usage: {self.synopsis}")
        flags = _get_explicit_flags(ctx.parent) | _get_explicit_flags(ctx)
        hints.set_available_flags([flag for option in self.options for flag in option.flags])
        setting_flags = {key: value for key, value in flags.items() if key in SETTINGS}
        arguments = convert_arguments(setting_flags, COMMAND_LINE_ORIGIN)
        settings = Settings(arguments, ctx.params.keys() & SETTINGS.keys())
        other_parameters = {key: value for key, value in ctx.params.items() if key not in SETTINGS}
        return self.handler(settings, **other_parameters)

    def render_help(self, is_short: bool = False) -> str:
        uncommon_options = [option for option in self.options if not option.is_common]
        if is_short and len(uncommon_options) > 8:
            return self._format_short_help()
        formatter = create_help_formatter(
            self.examples, self.synopsis, [self.summary, *self.paragraphs]
        )
        if self.subcommands:
            with formatter.section("Commands"):
                formatter.write_dl(
                    [
                        (command.synopsis.removeprefix(f"{self.path} "), command.summary)
                        for command in self.subcommands
                    ]
                )
        for title, section in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([(option.label, option.description) for option in section], 26)
        return formatter.getvalue()

    def _format_short_help(self) -> str:
        formatter = create_help_formatter(self.examples[:2], self.synopsis, [])
        with formatter.section(f"Common options ({self.path} --help has all)"):
            common_options = [option for option in self.options if option.is_common]
            formatter.write_dl(
                [(option.label, option.help.partition(". ")[0]) for option in common_options]
            )
        return formatter.getvalue()


class Group(Command, click.Group):
    """Runs its own handler if no subcommand is given."""

    def __init__(
        self, name: str, handler: CommandHandler, subcommands: Sequence[Command], **kwargs: Any
    ) -> None:
        Command.__init__(self, name, handler, **kwargs)
        self.invoke_without_command = True
        self.no_args_is_help = False
        self.subcommands = subcommands
        for subcommand in subcommands:
            subcommand.path = f"{self.path} {subcommand.name}"
            self.add_command(subcommand)

    @property
    def synopsis(self) -> str:
        return f"{super().synopsis} [COMMAND]"

    def invoke(self, ctx: click.Context) -> ExitStatus:
        status: ExitStatus | None = click.Group.invoke(self, ctx)
        if ctx.invoked_subcommand is None:
            return Command.invoke(self, ctx)
        assert status is not None
        return status

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands:  # click would quote it, and it may be an API key
            raise UsageError(f"{self.path} accepts only: {', '.join(self.commands)}")
        return super().resolve_command(ctx, args)


def create_help_formatter(
    examples: Sequence[str], synopsis: str, paragraphs: Sequence[str]
) -> click.HelpFormatter:
    formatter = click.HelpFormatter(max_width=100)
    if examples:
        formatter.write("Examples:\n" + "".join(f"  {example}\n" for example in examples) + "\n")
    formatter.write(f"Usage: {synopsis}\n")
    with formatter.indentation():
        for paragraph in paragraphs:
            formatter.write_paragraph()
            formatter.write_text(paragraph)
    return formatter


def _get_explicit_flags(ctx: click.Context | None) -> dict[str, Any]:
    if ctx is None:
        return {}
    return {
        name: value
        for name, value in ctx.params.items()
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }


def _make_help_option(flag: str, is_short: bool) -> click.Option:
    def show_help(ctx: click.Context, _: click.Parameter, is_requested: bool) -> None:
        if is_requested:
            assert isinstance(ctx.command, Command)
            stdout.write(ctx.command.render_help(is_short))
            ctx.exit()

    return click.Option([flag], is_flag=True, is_eager=True, expose_value=False, callback=show_help)


_SHORT_HELP = _make_help_option("-h", is_short=True)
_FULL_HELP = _make_help_option("--help", is_short=False)
