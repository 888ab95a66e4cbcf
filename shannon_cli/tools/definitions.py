"""Parsers for user-defined tools: tools files (`--tools`) and inline tools (`--tool`)."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from shannon_cli.core.errors import UsageError, add_error_location, truncate_for_display
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.tools import placeholders

# Tool names that every API accepts.
MAX_TOOL_NAME_LENGTH = 64
_NAME_PATTERN = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{MAX_TOOL_NAME_LENGTH - 1}}}")

# In an inline tool, other braces are literal, as in `docker ps --format {{.Names}}`.
_PARAMETER_PATTERN = re.compile(rf"\{{\{{ *({_NAME_PATTERN.pattern}) *\}}\}}")
_QUOTED_TEXT_PATTERN = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*" """, re.VERBOSE)
_SHELL_OPERATOR_PATTERN = re.compile(r"[|<>]+|&&|&(?!\S)|;(?!\S)")


class Tool(NamedTuple):
    name: str  # empty for a server-side tool
    definition: JsonObject  # sent in the request
    command: Sequence[str] = ()  # never sent

    @property
    def parameters(self) -> Any:
        return self.definition["function"].get("parameters") or {}


def build_function_definition(
    name: str, parameters: JsonObject, description: str | None = None
) -> JsonObject:
    function = {"name": name, "description": description, "parameters": parameters}
    if not description:
        del function["description"]
    return {"type": "function", "function": function}


def parse_tools_file(entries: Any, path: str) -> list[Tool]:
    if not isinstance(entries, list) or not entries:
        raise UsageError(f"{path} must contain a JSON array of tools")
    tools: list[Tool] = []
    for tool_number, entry in enumerate(entries, 1):
        with add_error_location(f"{path}, tool {tool_number}"):
            tool = _parse_tool_entry(entry)
            if tool.name and any(tool.name == earlier.name for earlier in tools):
                raise UsageError(f"{truncate_for_display(tool.name)} is defined twice")
        tools.append(tool)
    return tools


def parse_inline_tool(text: str) -> Tool:
    """Parse `NAME: COMMAND`, where each `{{name}}` in COMMAND is a string parameter."""
    name, colon, command_line = text.partition(":")
    name = name.strip()
    if not colon or not _NAME_PATTERN.fullmatch(name):
        raise UsageError(
            f"an inline tool must be 'NAME: COMMAND', not {truncate_for_display(text, 60)!r}",
            f"NAME is up to {MAX_TOOL_NAME_LENGTH} letters, digits, _ or -, with a letter first.",
        )
    parameter_names = list(dict.fromkeys(_PARAMETER_PATTERN.findall(command_line)))
    with add_error_location(f"the tool {name}"):
        command = _split_command(_PARAMETER_PATTERN.sub(r"{{\1}}", command_line))
        placeholders.validate_command(command, parameter_names)
    parameters = {
        "type": "object",
        "properties": {parameter: {"type": "string"} for parameter in parameter_names},
        "required": parameter_names,
        "additionalProperties": False,
    }
    return Tool(name, build_function_definition(name, parameters), command)


def _split_command(command_line: str) -> list[str]:
    from shannon_cli.system import processes

    try:
        argv = processes.split_command_line(command_line)
    except ValueError as error:
        raise UsageError(f"the command cannot be parsed: {str(error).lower()}") from None
    if not argv:
        raise UsageError("the command is empty")
    if operator := _SHELL_OPERATOR_PATTERN.search(_QUOTED_TEXT_PATTERN.sub("_", command_line)):
        raise UsageError(
            f"the command runs without a shell, so {operator[0]} would be a literal argument",
            "Quote it to pass it literally, or put the pipeline in a script.",
        )
    return argv


def _parse_tool_entry(entry: Any) -> Tool:
    match entry:
        case {"function": {"name": str(name)}} if name:
            if entry.get("type", "function") == "function":
                return _parse_function_tool(entry)
        case {"function": _} | {"command": _} | {"type": "function"}:
            pass
        case {"type": str()}:  # a server-side tool
            return Tool("", entry)
    raise UsageError('expected {"type": "function", "function": {"name": ...}}')


def _parse_function_tool(entry: JsonObject) -> Tool:
    definition = {**entry, "type": "function"}
    function = definition["function"] = dict(entry["function"])
    # "command" may be a sibling of "function" or a field of it.
    inner_command = function.pop("command", None)
    command = definition.pop("command", inner_command)
    if command is None:
        return Tool(function["name"], definition)
    if not (isinstance(command, list) and command and all(isinstance(a, str) for a in command)):
        raise UsageError('"command" must be an array of strings, such as ["./weather", "--json"]')
    schemas = placeholders.get_parameter_schemas(function.get("parameters"))
    placeholders.validate_command(command, schemas)
    return Tool(function["name"], definition, command)
