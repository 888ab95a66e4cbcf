"""Substitution of `{{name}}` in a command. A value never affects more than one argument.

Only declared parameter names are placeholders. Other braces reach the program unchanged.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError, truncate_for_display
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.tools.executable import ToolError

_PLACEHOLDER_PATTERN = re.compile(r"\{\{([^{}]+)\}\}")
_END_OF_OPTIONS = "--"


def get_parameter_schemas(parameters: Any) -> JsonObject:
    """Return the `properties` of the schema `parameters`, or {} if there are none."""
    match parameters:
        case {"properties": dict(properties)}:
            return properties
    return {}


def has_placeholders(argv: Sequence[str], names: Collection[str]) -> bool:
    matches = (match for argument in argv for match in _PLACEHOLDER_PATTERN.findall(argument))
    return any(match.strip() in names for match in matches)


def validate_command(command: Sequence[str], names: Collection[str]) -> None:
    """Raise UsageError if a parameter in `names` would select the program or an option."""
    if has_placeholders(command[:1], names):
        raise UsageError("a placeholder cannot select the program")
    for argument in command[: _count_before_end_of_options(command)]:
        if argument.startswith("-") and _has_leading_placeholder(argument.lstrip("-"), names):
            raise UsageError(
                f"the placeholder in {truncate_for_display(argument)} would select an option",
                "Write the option name literally, and use the placeholder as its value.",
            )


def fill_placeholders(command: Sequence[str], parameters: Any, arguments: Any) -> list[str]:
    """Return the argv for `arguments`. Raises ToolError for a missing or option-like value."""
    schemas = get_parameter_schemas(parameters)

    def get_replacement(match: re.Match[str]) -> str:
        name = match[1].strip()
        return _get_argument_value(name, schemas[name], arguments) if name in schemas else match[0]

    argv = [_PLACEHOLDER_PATTERN.sub(get_replacement, argument) for argument in command]
    for index in range(_count_before_end_of_options(command)):
        if argv[index].startswith("-") and _has_leading_placeholder(command[index], schemas):
            argument = truncate_for_display(argv[index], 60)
            raise ToolError(f'a value must not start with "-": {argument!r}')
    return argv


def _get_argument_value(name: str, schema: Any, arguments: Any) -> str:
    value = arguments.get(name) if isinstance(arguments, dict) else None
    if value is None and isinstance(schema, dict):
        value = schema.get("default")
    if value is None:  # omitting the argument would shift the following ones
        raise ToolError(f"missing argument {name!r}, which the command requires")
    return jsonio.to_text(value)


def _has_leading_placeholder(argument: str, names: Collection[str]) -> bool:
    match = _PLACEHOLDER_PATTERN.match(argument)
    return match is not None and match[1].strip() in names


def _count_before_end_of_options(command: Sequence[str]) -> int:
    return command.index(_END_OF_OPTIONS) if _END_OF_OPTIONS in command else len(command)
