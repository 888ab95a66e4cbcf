"""Parser for the `mcpServers` JSON format, shared with other clients. Ignores unknown fields."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from shannon_cli.core import redaction
from shannon_cli.core.errors import UsageError, add_error_location, truncate_for_display
from shannon_cli.core.jsonio import JsonObject, to_text

_VARIABLE_PATTERN = re.compile(r"\$\{(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")
_SECRET_NAME_PATTERN = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)
_HEADER_PATTERN = re.compile(r"[\w!#$%&'*+.^`|~-]+: [\t -~]*", re.ASCII)


class StdioServerConfig(NamedTuple):
    """A server that runs as a subprocess and uses the stdio transport."""

    command: list[str]
    env: dict[str, str]
    cwd: str


class HttpServerConfig(NamedTuple):
    """A server that uses the Streamable HTTP transport."""

    url: str
    headers: dict[str, str]


ServerConfig = StdioServerConfig | HttpServerConfig


def parse_server_configs(files: Mapping[str, Any]) -> dict[str, ServerConfig]:
    """Return the enabled servers by name. A later file overrides a server of the same name."""
    raw_configs: dict[str, tuple[str, Any]] = {}
    for path, content in files.items():
        if not isinstance(content, dict) or not isinstance(content.get("mcpServers"), dict):
            raise UsageError(f'{path}: expected {{"mcpServers": {{"NAME": {{...}}}}}}')
        raw_configs |= {name: (path, fields) for name, fields in content["mcpServers"].items()}
    server_configs = {}
    for name, (path, fields) in sorted(raw_configs.items()):
        with add_error_location(f"{path}, server {truncate_for_display(name)}"):
            if not isinstance(fields, dict):
                raise UsageError("expected a JSON object")
            if fields.get("disabled") is not True:
                server_configs[name] = _parse_server_config(fields)
    if not server_configs:
        raise UsageError(f"no enabled MCP server in {', '.join(files)}")
    return server_configs


def _parse_server_config(fields: JsonObject) -> ServerConfig:
    if fields.get("type") in ("sse", "ws"):
        raise UsageError(
            f'the type "{fields["type"]}" is not supported, only stdio and Streamable HTTP',
            'Use the server\'s Streamable HTTP URL, or set "disabled": true.',
        )
    if fields.get("command"):
        return _parse_stdio_config(fields)
    if fields.get("url"):
        return _parse_http_config(fields)
    raise UsageError('"command" or "url" is required')


def _parse_stdio_config(fields: JsonObject) -> StdioServerConfig:
    arguments = fields.get("args") or []
    if not isinstance(arguments, list):
        raise UsageError('"args" must be an array of strings')
    command = [_expand_variables(fields["command"], "command")]
    command += [_expand_variables(argument, "args") for argument in arguments]
    env = _parse_string_mapping(fields, "env")
    return StdioServerConfig(command, env, _expand_variables(fields.get("cwd") or "", "cwd"))


def _parse_http_config(fields: JsonObject) -> HttpServerConfig:
    url = _expand_variables(fields["url"], "url")
    if not _is_http_url(url):
        raise UsageError('"url" must be an http or https URL')
    raw_headers = _parse_string_mapping(fields, "headers")
    headers = {name: value.strip() for name, value in raw_headers.items()}
    for name, value in headers.items():
        if not _HEADER_PATTERN.fullmatch(f"{name}: {value}"):
            raise UsageError(f"invalid character in the header {truncate_for_display(name)!r}")
    return HttpServerConfig(url, headers)


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.hostname)


def _parse_string_mapping(fields: JsonObject, field_name: str) -> dict[str, str]:
    raw_mapping = fields.get(field_name) or {}
    if not isinstance(raw_mapping, dict):
        raise UsageError(f'"{field_name}" must be a JSON object')
    mapping = {name: _expand_variables(value, field_name) for name, value in raw_mapping.items()}
    for name, value in mapping.items():
        if _SECRET_NAME_PATTERN.search(name):
            redaction.register_secret(value.removeprefix("Bearer "))
    return mapping


def _expand_variables(value: Any, field_name: str) -> str:
    """Expand `${NAME}` in `value`. Numbers and booleans are accepted and converted to strings."""
    if value is None or isinstance(value, list | dict):
        raise UsageError(f'"{field_name}" contains a value that is not a string')
    return _VARIABLE_PATTERN.sub(_resolve_variable, to_text(value))


def _resolve_variable(match: re.Match[str]) -> str:
    value = os.environ.get(match["name"])
    if not value and match["default"] is not None:
        return match["default"]
    if value is None:
        raise UsageError(f"the environment variable {match['name']} is not set")
    return value
