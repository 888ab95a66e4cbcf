"""Completions for bash."""

from shlex import quote

from shannon_cli import cli
from shannon_cli.cli.docgen.completions import candidates
from shannon_cli.cli.docgen.completions.candidates import CompletionCandidates, ScriptTemplate

_SCRIPT_TEMPLATE = ScriptTemplate("""\
%notice
%listing_functions
_shannon() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]}
    local command= words= index

    # bash splits --flag=value into three words.
    [[ $current == = ]] && current=
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}

    ((COMP_CWORD > 1)) && command=${COMP_WORDS[1]}
    for ((index = 2; index < COMP_CWORD; index++)); do
        case "$command ${COMP_WORDS[index]}" in
            %subcommands) command+=" ${COMP_WORDS[index]}" ;;
        esac
    done

    case $previous in
%value_cases
        *) case $command,$current in
%command_cases
        esac ;;
    esac
    COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -F _shannon shannon
""")


def generate_script() -> str:
    return _SCRIPT_TEMPLATE.substitute(
        notice=candidates.GENERATED_NOTICE,
        listing_functions=candidates.render_list_functions(),
        subcommands="|".join(map(quote, candidates.list_subcommand_names())),
        value_cases="\n".join(f"        {case}" for case in _build_value_cases()),
        command_cases="\n".join(f"            {case}" for case in _build_command_cases()),
    )


def _build_value_cases() -> list[str]:
    """Return the `case` branches that complete the value of the preceding flag."""
    flags_by_values: dict[CompletionCandidates, set[str]] = {}
    for command in candidates.load_commands().values():
        for option in command.options:
            if option.metavar:
                values = candidates.get_option_candidates(option)
                flags_by_values.setdefault(values, set()).update(option.flags)
    return [_format_case("|".join(sorted(flags)), key) for key, flags in flags_by_values.items()]


def _build_command_cases() -> list[str]:
    """Return the `case` branches that complete command names, flags and positional arguments."""
    command_names = candidates.make_static_candidates([*cli.COMMAND_NAMES, "--help", "--version"])
    cases = [_format_case(",*", command_names)]
    for name, command in candidates.load_commands().items():
        flags = [flag for option in command.options for flag in candidates.list_flags(option)]
        flag_values = candidates.make_static_candidates([*flags, "--help"])
        argument_values = candidates.get_argument_candidates(name, command)
        cases.append(_format_case(f"{quote(name)},-*", flag_values))
        cases.append(_format_case(f"{quote(name)},*", argument_values))
    return cases


def _format_case(pattern: str, values: CompletionCandidates) -> str:
    if values.completes_files:
        return f"{pattern}) compopt -o default 2>/dev/null ;;"
    if values.list_command:
        return f"{pattern}) words=$(_shannon_{values.list_command}) ;;"
    return f"{pattern}) words={quote(values.choices)} ;;"
