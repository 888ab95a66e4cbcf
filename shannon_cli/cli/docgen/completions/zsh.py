"""Completions for zsh, as specifications for its `_arguments` function."""

import re
from shlex import quote

from shannon_cli import cli
from shannon_cli.cli.command import Command
from shannon_cli.cli.docgen.completions import candidates
from shannon_cli.cli.docgen.completions.candidates import CompletionCandidates, ScriptTemplate
from shannon_cli.cli.options import Option

_SCRIPT_TEMPLATE = ScriptTemplate("""\
#compdef shannon
%notice
%listing_functions
_shannon() {
    local -a summaries=(
%summaries
    )
    (( CURRENT == 2 )) && { _describe command summaries; return }

    local command=$words[2] start=2 index
    for (( index = 3; index < CURRENT; index++ )); do
        case "$command $words[index]" in
            %subcommands) command+=" $words[index]"; start=$index ;;
        esac
    done
    # _arguments expects the command's own name to be the first word.
    shift $(( start - 1 )) words
    (( CURRENT -= start - 1 ))

    case $command in
%command_cases
    esac
}

# This file is either loaded from fpath as the function itself, or sourced.
if [[ $funcstack[1] == _shannon ]]; then _shannon "$@"; else compdef _shannon shannon; fi
""")


def generate_script() -> str:
    summaries = [quote(f"{name}:{cli.load_command(name).summary}") for name in cli.COMMAND_NAMES]
    cases = [_format_case(name, command) for name, command in candidates.load_commands().items()]
    return _SCRIPT_TEMPLATE.substitute(
        notice=candidates.GENERATED_NOTICE,
        listing_functions=candidates.render_list_functions(),
        summaries="\n".join(f"        {summary}" for summary in summaries),
        subcommands="|".join(map(quote, candidates.list_subcommand_names())),
        command_cases="\n".join(cases),
    )


def _format_case(name: str, command: Command) -> str:
    specs = ["--help[Show the help.]"]
    for option in command.options:
        specs += [_format_flag_spec(flag, option) for flag in candidates.list_flags(option)]
    specs += _build_argument_specs(name, command)
    arguments = "".join(f" \\\n            {quote(spec)}" for spec in specs)
    return f"        {quote(name)}) _arguments{arguments} ;;"


def _format_flag_spec(flag: str, option: Option) -> str:
    """Return a spec such as `*--file=[Attach a file.]:FILE:_files`, where `*` means repeatable."""
    spec = f"*{flag}" if option.is_repeatable else flag
    if option.metavar and flag.startswith("--"):
        spec += "="
    spec += "[" + re.sub(r"([][\\])", r"\\\1", option.help) + "]"
    if option.metavar:
        spec += f":{option.metavar}:{_format_action(candidates.get_option_candidates(option))}"
    return spec


def _build_argument_specs(name: str, command: Command) -> list[str]:
    no_candidates_spec = "*: :{false}"  # has no candidates, but allows flags to follow
    values = candidates.get_argument_candidates(name, command)
    if values == CompletionCandidates():
        return [no_candidates_spec]
    if any(argument.is_repeatable for argument in command.arguments):
        return [f"*: :{_format_action(values)}"]
    return [f"1: :{_format_action(values)}", no_candidates_spec]


def _format_action(values: CompletionCandidates) -> str:
    if values.completes_files:
        return "_files"
    if values.list_command:
        return f"{{compadd -- $(_shannon_{values.list_command})}}"
    return f"({values.choices})" if values.choices else " "
