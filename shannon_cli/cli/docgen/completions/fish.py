"""Completions for fish."""

from shlex import quote

from shannon_cli import cli
from shannon_cli.cli.docgen.completions import candidates
from shannon_cli.cli.docgen.completions.candidates import CompletionCandidates, ScriptTemplate
from shannon_cli.cli.options import Option

_SCRIPT_TEMPLATE = ScriptTemplate("""\
%notice
%listing_functions
function __shannon_command_is
    set -l words (commandline -opc)
    set -l found "$words[2]"
    for word in $words[3..]
        contains -- "$found $word" %subcommands; and set found "$found $word"
    end
    test "$found" = "$argv"
end

complete -c shannon -f
%rules
""")


def generate_script() -> str:
    functions = [
        f"function __shannon_{name}\n    sh -c {quote(body)}\nend\n"
        for name, body in candidates.LIST_COMMANDS.items()
    ]
    rules = [
        _format_rule("__fish_use_subcommand", ["-a", name, "-d", cli.load_command(name).summary])
        for name in cli.COMMAND_NAMES
    ]
    for name, command in candidates.load_commands().items():
        condition = f"__shannon_command_is {name}"
        for option in command.options:
            rules.append(_format_rule(condition, _build_option_arguments(option)))
        if arguments := _build_value_arguments(candidates.get_argument_candidates(name, command)):
            rules.append(_format_rule(condition, arguments))
    return _SCRIPT_TEMPLATE.substitute(
        notice=candidates.GENERATED_NOTICE,
        listing_functions="\n".join(functions),
        subcommands=" ".join(map(quote, candidates.list_subcommand_names())),
        rules="\n".join(rules),
    )


def _format_rule(condition: str, arguments: list[str]) -> str:
    return " ".join(map(quote, ["complete", "-c", "shannon", "-n", condition, *arguments]))


def _build_option_arguments(option: Option) -> list[str]:
    arguments = []
    for flag in candidates.list_flags(option):
        arguments += ["-l", flag[2:]] if flag.startswith("--") else ["-s", flag[1:]]
    if option.metavar:
        values = candidates.get_option_candidates(option)
        # Both -r and -x require a value; -x also disables file name completion.
        arguments += ["-r" if values.completes_files else "-x", *_build_value_arguments(values)]
    return [*arguments, "-d", option.help]


def _build_value_arguments(values: CompletionCandidates) -> list[str]:
    if values.completes_files:
        return ["-F"]
    if values.list_command:
        return ["-a", f"(__shannon_{values.list_command})"]
    return ["-a", values.choices] if values.choices else []
