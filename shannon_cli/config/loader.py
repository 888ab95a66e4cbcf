"""Loads the settings from their sources, and applies the order of precedence.

From the highest: arguments (flags, or the keywords of `Client`), the profiles (the last one named
first), the environment, and the top level of the configuration file.
"""

import os
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from shannon_cli.config import settings as groups
from shannon_cli.config import value_types
from shannon_cli.config.settings import FILE_KEYS, MUTUALLY_EXCLUSIVE_KEYS, SETTINGS
from shannon_cli.core import redaction
from shannon_cli.core.errors import (
    UsageError,
    add_error_location,
    suggest_close_match,
    truncate_for_display,
)
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.storage import config_file

COMMAND_LINE_ORIGIN = "command line"
ENVIRONMENT_ORIGIN = "environment"


class ConfigSource(NamedTuple):
    origin: str
    values: JsonObject  # converted, by key
    is_explicit: bool = False  # chosen for this run, as an argument or by naming a profile


class ConfigFile(NamedTuple):
    top_level: ConfigSource
    profiles: dict[str, JsonObject]  # not validated yet: an error in one must not affect the others
    providers: dict[str, JsonObject]

    @classmethod
    def from_toml(cls, toml: JsonObject) -> "ConfigFile":
        path = config_file.get_config_path()
        top_level = dict(toml)
        with add_error_location(path):
            profiles = _pop_tables(top_level, "profile", "local")
            providers = _pop_tables(top_level, "provider", "work")
            for table in (top_level, *profiles.values(), *providers.values()):
                redaction.register_secret(os.environ.get(str(table.get("key_env")), ""))
            return cls(ConfigSource(path, convert_file_values(top_level)), profiles, providers)

    def load_profile(self, name: str) -> ConfigSource:
        if name not in self.profiles:
            message = f"there is no profile named {name} in {self.top_level.origin}"
            raise UsageError(message, suggest_close_match(name, list(self.profiles)))
        with add_error_location(f"profile {name}"):
            return ConfigSource(f"profile {name}", convert_file_values(self.profiles[name]), True)

    def validate_profiles(self) -> None:
        for name in self.profiles:
            self.load_profile(name)


class Settings:
    """The effective settings of one run in typed groups, and the sources that they came from."""

    def __init__(self, arguments: ConfigSource, keys: Collection[str]) -> None:
        """`keys` are the settings that apply to this run. All others keep their defaults."""
        # A command without settings must work even if the file is invalid.
        has_file = keys and config_file.has_config_file()
        self.file = ConfigFile.from_toml(
            config_file.parse_config(read_config()) if has_file else {}
        )
        self.arguments = arguments
        profile_names = reversed(arguments.values.get("profile", ()))
        self.profiles = [self.file.load_profile(name) for name in profile_names]
        self.defaults = [_read_environment(), self.file.top_level]
        self.values: JsonObject = {}
        self.origins: dict[str, ConfigSource] = {}
        applicable_keys = {*keys, "key_command", "prices"}  # these two have no flag
        for source in reversed([arguments, *self.profiles, *self.defaults]):
            values = {key: value for key, value in source.values.items() if key in applicable_keys}
            self.values = merge_values(self.values, source._replace(values=values))
            self.origins |= dict.fromkeys(values, source)
        self.server = groups.ServerSettings(self.values)
        self.request = groups.RequestSettings(self.values)
        self.attachments = groups.AttachmentSettings(self.values)
        self.tools = groups.ToolSettings(self.values)
        self.validation = groups.ValidationSettings(self.values)
        self.log = groups.LogSettings(self.values)
        self.concurrency = groups.ConcurrencySettings(self.values)
        self.prompt = groups.PromptSettings(self.values)
        self.batch = groups.BatchSettings(self.values)
        self.output = groups.OutputSettings(self.values)
        self.console = groups.ConsoleSettings(self.values)

    def is_argument(self, key: str) -> bool:
        """Whether a flag or a keyword sets `key`."""
        return key in self.arguments.values

    def is_explicit(self, key: str) -> bool:
        """Whether the value of `key` comes from an argument or a named profile."""
        return key in self.values and self.origins[key].is_explicit


def convert_arguments(arguments: Mapping[str, Any], origin: str) -> ConfigSource:
    """Validate flags or keywords, by key. Their paths are relative to the current directory."""
    values = {}
    for key, value in arguments.items():
        validate_key(key, SETTINGS)
        name = _format_key(key, origin)
        values[key] = _convert_value(key, value, name)
        if SETTINGS[key].value_type.has_empty_path(values[key]):
            raise UsageError(f"{name} was given an empty file name")
    return ConfigSource(origin, values, is_explicit=True)


def convert_file_values(table: JsonObject) -> JsonObject:
    """Validate a table of the configuration file. Its paths are relative to the file."""
    directory = os.path.dirname(config_file.get_config_path())
    values = {}
    for key, value in table.items():
        validate_key(key, FILE_KEYS)
        converted = _convert_value(key, value, key)
        values[key] = SETTINGS[key].value_type.resolve_paths(converted, directory)
    return values


def validate_key(key: str, known_keys: Collection[str]) -> None:
    if key in known_keys:
        return
    hint = suggest_close_match(key, list(known_keys))
    if key in ("key", "api_key"):
        hint = "Set the API key with key_file, key_env, key_command or `shannon login`."
    raise UsageError(f"unknown setting {key}", hint)


def merge_values(lower_values: JsonObject, source: ConfigSource) -> JsonObject:
    """Return `lower_values` overridden by those of `source`."""
    merged = dict(lower_values)
    for group in MUTUALLY_EXCLUSIVE_KEYS:
        names = [
            _format_key(key, source.origin)
            for key in group
            if source.values.get(key) not in (None, False)
        ]
        if len(names) > 1:
            raise UsageError(f"{' and '.join(names)} cannot be used together ({source.origin})")
        if names:
            merged = {key: value for key, value in merged.items() if key not in group}
    for key, value in source.values.items():
        is_table = isinstance(SETTINGS[key].value_type, value_types.Table)
        merged[key] = merged.get(key, {}) | value if is_table else value
    return merged


def read_config() -> str:
    if not config_file.has_config_file():
        return ""
    from shannon_cli.attachments.text_files import read_text_file

    return read_text_file(config_file.get_config_path())


def _convert_value(key: str, value: Any, display_name: str) -> Any:
    value_type = SETTINGS[key].value_type
    try:
        return value_type.convert_value(value)
    except (ValueError, TypeError):
        message = f"{display_name} must be {value_type.expected}"
        if value_type.can_quote_value:
            message += f", not {truncate_for_display(repr(value), 40)}"
        raise UsageError(message) from None


def _format_key(key: str, origin: str) -> str:
    return "--" + key.replace("_", "-") if origin == COMMAND_LINE_ORIGIN else key


def _read_environment() -> ConfigSource:
    values = {
        "model": os.environ.get("SHANNON_MODEL"),
        "base_url": os.environ.get("SHANNON_BASE_URL"),
        "key_file": os.environ.get("SHANNON_API_KEY_FILE"),
    }
    if os.environ.get("SHANNON_API_KEY", "").strip():
        values |= {"key_env": "SHANNON_API_KEY", "key_file": None}
    return ConfigSource(ENVIRONMENT_ORIGIN, {key: value for key, value in values.items() if value})


def _pop_tables(top_level: JsonObject, kind: str, example: str) -> dict[str, JsonObject]:
    tables = top_level.pop(f"{kind}s", {})
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise UsageError(f"each {kind} must be a table, such as [{kind}s.{example}]")
    return tables
