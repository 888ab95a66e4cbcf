"""Combines the settings of a `Client` with those of one call."""

from collections.abc import Mapping
from typing import Any

from shannon_cli.config import settings as groups
from shannon_cli.config.loader import (
    ConfigSource,
    Settings,
    convert_arguments,
    merge_values,
    validate_key,
)
from shannon_cli.config.targets import TargetResolver
from shannon_cli.core.errors import UsageError

_ORIGIN = "Python"
_COMMON_GROUPS = (
    groups.TargetSettings,
    groups.ServerSettings,
    groups.RequestSettings,
    groups.AttachmentSettings,
    groups.ToolSettings,
    groups.ValidationSettings,
    groups.LogSettings,
    groups.ConcurrencySettings,
)
_COMMON_KEYS = {"dry_run", *(key for group in _COMMON_GROUPS for key in group.list_keys())}
_PROMPT_KEYS = {*_COMMON_KEYS, *groups.PromptSettings.list_keys()}
_BATCH_KEYS = {*_COMMON_KEYS, *groups.BatchSettings.list_keys(), "output"}

# A client's values for these describe its server, and do not apply to a call to another server.
_SERVER_BOUND_KEYS = {
    *groups.API_KEY_SETTINGS,
    *("base_url", "api", "fallback", "allow_http", "stream_options", "no_end_mark"),
}


def convert_keywords(keywords: Mapping[str, Any]) -> ConfigSource:
    """Validate keyword arguments. A value of None is the same as omitting the keyword."""
    for key in keywords:
        validate_key(key, groups.SETTINGS)
    values = {key: value for key, value in keywords.items() if value is not None}
    source = convert_arguments(values, _ORIGIN)
    merge_values({}, source)  # raises for mutually exclusive settings
    return source


def load_call_settings(
    client_source: ConfigSource, keywords: Mapping[str, Any], is_batch: bool
) -> Settings:
    """Return the settings for one call. A keyword of None unsets the client's value."""
    keys = _BATCH_KEYS if is_batch else _PROMPT_KEYS
    call_source = convert_keywords(keywords)
    if unusable_keys := call_source.values.keys() - keys - {*groups.ConsoleSettings.list_keys()}:
        kind = "a batch" if is_batch else "a single prompt in Python"
        raise UsageError(f"the setting {min(unusable_keys)} does not apply to {kind}")
    unset_keys = keywords.keys() - call_source.values.keys()
    if _selects_another_server(client_source, call_source, keys):
        unset_keys |= _SERVER_BOUND_KEYS
    inherited = {key: value for key, value in client_source.values.items() if key not in unset_keys}
    values = merge_values(inherited, call_source)
    applicable_values = {key: value for key, value in values.items() if key in keys}
    settings = Settings(call_source._replace(values=applicable_values), keys)
    if settings.output.dry_run:  # ignoring it would send requests that the user meant to prevent
        raise UsageError("dry_run is set, and only the command line supports it")
    return settings


def _selects_another_server(
    client_source: ConfigSource, call_source: ConfigSource, keys: set[str]
) -> bool:
    if _SERVER_BOUND_KEYS.isdisjoint(client_source.values):
        return False
    if call_source.values.keys().isdisjoint(("base_url", "model", "profile")):
        return False
    client_address = TargetResolver(Settings(client_source, keys)).resolve_targets()[0].address
    call_address = TargetResolver(Settings(call_source, keys)).find_explicit_address()
    return call_address is not None and call_address.normalized_url != client_address.normalized_url
