"""Generates the man pages: one for the program and one for each command.

The format is roff, in which a line that starts with a dot is a macro or a request: .SH is a
heading, .SS a subheading, .PP a paragraph, .TP a term with its definition, and .RS and .RE delimit
an indented block.
"""

from collections.abc import Iterable

from shannon_cli import cli
from shannon_cli.cli.command import Command
from shannon_cli.cli.options import Option
from shannon_cli.core.exit_status import STATUS_DESCRIPTIONS
from shannon_cli.core.version import __version__
from shannon_cli.protocol.providers import BUILT_IN_PROVIDERS

_KEY_VARIABLES = [provider.key_variable for provider in BUILT_IN_PROVIDERS.values()]
_PROVIDER_VARIABLES = [name for name in _KEY_VARIABLES if name and name != "SHANNON_API_KEY"]
_ENVIRONMENT = {
    "SHANNON_API_KEY, SHANNON_API_KEY_FILE": (
        "The API key, or a file that contains it. It is sent only to SHANNON_BASE_URL or, if that "
        "is unset, to the default server."
    ),
    "SHANNON_BASE_URL, SHANNON_MODEL": "The server and the model.",
    ", ".join(_PROVIDER_VARIABLES): "The API key of each built-in provider.",
    "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY, NO_PROXY": "Proxies.",
    "REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE": "The certificate authorities to trust.",
    "XDG_CONFIG_HOME, XDG_DATA_HOME, XDG_STATE_HOME": (
        "Directories of the files below. Default: ~/.config, ~/.local/share and ~/.local/state."
    ),
    "NO_COLOR, TERM": "NO_COLOR disables colours. TERM=dumb disables all rendering.",
}
_FILES = {
    "$XDG_CONFIG_HOME/shannon/config.toml": (
        "Defaults at the top, then [profiles.NAME] and [providers.NAME] tables. The keys of "
        "defaults and profiles are the long options with underscores, key_command and prices."
    ),
    "$XDG_DATA_HOME/shannon/conversations/": "A file for each named conversation.",
    "$XDG_DATA_HOME/shannon/keys.json": "The API keys that shannon login stored.",
    "$XDG_STATE_HOME/shannon/log.sqlite": "The request log, which is also the cache.",
}


def render_pages() -> dict[str, str]:
    """Return the roff source of each page, keyed by its file name."""
    commands = [cli.load_command(name) for name in cli.COMMAND_NAMES]
    pages = {f"shannon-{command.name}.1": _render_command_page(command) for command in commands}
    return {"shannon.1": _render_main_page(commands), **pages}


def _render_main_page(commands: list[Command]) -> str:
    summaries = [(f"shannon-{command.name}(1)", command.summary) for command in commands]
    sections = {
        "SYNOPSIS": _render_paragraphs([cli.SYNOPSIS]),
        "DESCRIPTION": _render_paragraphs([cli.GUARANTEES]),
        "EXAMPLES": _render_paragraphs(cli.EXAMPLES),
        "COMMANDS": _render_definition_list(summaries),
        "EXIT STATUS": _render_exit_statuses(),
        "ENVIRONMENT": _render_definition_list(_ENVIRONMENT.items()),
        "FILES": _render_definition_list(_FILES.items()),
    }
    return _render_page("shannon", cli.SUMMARY, sections)


def _render_command_page(command: Command) -> str:
    groups = [f".SS {title}\n{_render_options(group)}" for title, group in command.sections.items()]
    sections = {
        "SYNOPSIS": _render_paragraphs([command.synopsis]),
        "DESCRIPTION": _render_paragraphs(command.paragraphs),
        "EXAMPLES": _render_paragraphs(command.examples),
        "COMMANDS": "".join(map(_render_subcommand, command.subcommands)),
        "OPTIONS": "".join(groups),
        "EXIT STATUS": _render_exit_statuses(),
        "SEE ALSO": ".BR shannon (1)\n",
    }
    return _render_page(f"shannon-{command.name}", command.summary, sections)


def _render_page(name: str, summary: str, sections: dict[str, str]) -> str:
    """`sections` maps each heading to its roff source. Empty sections are omitted."""
    phrase = summary[0].lower() + summary[1:].removesuffix(".")
    page = f'.TH {name.upper()} 1 "" "shannon {__version__}" "User Commands"\n'
    page += ".nh\n.ad l\n"  # disables hyphenation and justification
    page += f".SH NAME\n{name} \\- {_escape_roff(phrase)}\n"
    return page + "".join(f".SH {heading}\n{body}" for heading, body in sections.items() if body)


def _render_subcommand(command: Command) -> str:
    entry = _render_definition_list([(command.synopsis, command.summary)])
    return f"{entry}.RS\n{_render_options(command.options)}.RE\n" if command.options else entry


def _render_options(options: Iterable[Option]) -> str:
    return _render_definition_list((option.label, option.description) for option in options)


def _render_exit_statuses() -> str:
    rows = [(str(status.value), description) for status, description in STATUS_DESCRIPTIONS.items()]
    return _render_definition_list([*rows, ("141", "The reader closed stdout (broken pipe).")])


def _render_paragraphs(paragraphs: Iterable[str]) -> str:
    return ".PP\n".join(f"{_escape_roff(paragraph)}\n" for paragraph in paragraphs)


def _render_definition_list(rows: Iterable[tuple[str, str]]) -> str:
    escaped_rows = (map(_escape_roff, row) for row in rows)
    return "".join(f".TP\n\\fB{term}\\fR\n{definition}\n" for term, definition in escaped_rows)


def _escape_roff(text: str) -> str:
    """Escape `text` so that it is displayed verbatim and an example can be pasted into a shell."""
    text = text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")
    return "\\&" + text if text.startswith(".") else text
