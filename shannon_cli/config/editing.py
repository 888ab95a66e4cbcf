"""Changes one value of the configuration file, for `shannon config set`."""

import os
from contextlib import suppress
from typing import Any

from shannon_cli.config import value_types
from shannon_cli.config.loader import ConfigFile, read_config
from shannon_cli.config.providers import ProviderRegistry
from shannon_cli.config.settings import SETTINGS
from shannon_cli.core.errors import UsageError
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.storage import config_file


def set_config_value(dotted_key: str, text: str) -> None:
    """Store `text` under `dotted_key`. Raises UsageError if the file would become invalid."""
    keys = _split_key(dotted_key)
    config_file.write_value(read_config, keys, _parse_value(keys, text), _validate_config)


def _split_key(dotted_key: str) -> list[str]:
    """Split by the rules of TOML, so that prices."gpt-4.1".input has three parts."""
    try:
        table: Any = config_file.parse_config(f"{dotted_key} = 0")
    except UsageError:
        hint = "For example: model, or profiles.local.base_url"
        raise UsageError("KEY is not a valid TOML key", hint) from None
    keys = []
    while isinstance(table, dict):
        [(name, table)] = table.items()
        keys.append(name)
    return keys


def _parse_value(keys: list[str], text: str) -> Any:
    """Return `text` unparsed for a setting that takes text, and parsed as TOML for any other."""
    if keys[0] in ("profiles", "providers") and len(keys) > 2:
        keys = keys[2:]
    value_type = SETTINGS[keys[0]].value_type if keys[0] in SETTINGS else None
    is_collection = isinstance(value_type, value_types.ListOf | value_types.Table)
    if isinstance(value_type, value_types.ListOf):
        value_type = value_type.item_type
    takes_text = isinstance(value_type, value_types.Text) or keys[0] in ("var", "expect")
    if takes_text and not (is_collection and text.startswith(("[", "{"))):
        if isinstance(value_type, value_types.FileName) and value_type.is_path(text):
            return os.path.abspath(os.path.expanduser(text))  # else it is relative to the file
        return text
    if keys[:-1] != ["headers"] and "\n" not in text:
        with suppress(UsageError):
            return config_file.parse_config(f"value = {text}")["value"]
    return text


def _validate_config(toml: JsonObject) -> None:
    prices = toml.get("prices")
    if isinstance(prices, dict):
        for model, price in prices.items():
            if isinstance(price, dict):  # the missing one of input and output may be set next
                prices[model] = {"input": 0, "output": 0} | price
    file = ConfigFile.from_toml(toml)
    file.validate_profiles()
    ProviderRegistry(file.providers)
