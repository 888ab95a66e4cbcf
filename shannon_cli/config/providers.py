"""The built-in providers, and those that [providers.NAME] tables add or change."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args, get_type_hints

from shannon_cli.config.loader import convert_file_values, validate_key
from shannon_cli.config.settings import API_KEY_SETTINGS
from shannon_cli.config.value_types import BOOLEAN, Choice
from shannon_cli.core.address import Address
from shannon_cli.core.capabilities import ProviderCapabilities
from shannon_cli.core.errors import UsageError, add_error_location, suggest_close_match
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.protocol.providers import BUILT_IN_PROVIDERS, Provider, find_provider

# The configuration key of each field of ProviderCapabilities, in the order of the fields.
_CAPABILITY_KEYS = (
    "stream_options",
    "end_mark",
    "token_limit_field",
    "reasoning_off",
    "json_mode",
    "json_schema",
    "web_search",
    "needs_reasoning_content",
    "cuts_prompts",
)
_SETTING_KEYS = ("base_url", "api", *API_KEY_SETTINGS)
_PROVIDER_KEYS = (*_SETTING_KEYS, "key_header", "headers", "like", *_CAPABILITY_KEYS)
_HEADER_NAME_PATTERN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_UNKNOWN_PROVIDER = Provider("", None, "chat", None, None, ProviderCapabilities(), False, "/models")


class ConfiguredProvider(NamedTuple):
    definition: Provider  # with the changes from the configuration file
    key_settings: JsonObject
    headers: Mapping[str, str]  # a value may contain ${VARIABLE}

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def address(self) -> Address | None:
        return Address(self.definition.base_url) if self.definition.base_url else None


class ProviderRegistry:
    def __init__(self, tables: Mapping[str, JsonObject]) -> None:
        self._configured: dict[str, ConfiguredProvider] = {}
        for name, table in tables.items():
            with add_error_location(f"provider {name}"):
                self._configured[name] = _parse_provider(name, table)
        built_in = BUILT_IN_PROVIDERS.items()
        self.by_name = {name: ConfiguredProvider(provider, {}, {}) for name, provider in built_in}
        self.by_name |= self._configured

    def get_provider(self, name: str) -> ConfiguredProvider:
        if name not in self.by_name:
            names = list(self.by_name)
            hint = suggest_close_match(name, names) or ", ".join(names)
            raise UsageError("unknown provider name", hint)  # `name` could be an API key
        return self.by_name[name]

    def split_model_name(self, model: str) -> tuple[str, ConfiguredProvider | None]:
        """Split MODEL@PROVIDER. If the suffix names no provider, it is part of the model name."""
        name, separator, suffix = model.rpartition("@")
        if not separator or suffix not in self.by_name:
            return model, None
        if not name:
            hint = f"shannon models {suffix} lists the model names."
            raise UsageError(f"missing model name before @{suffix}", hint)
        return name, self.by_name[suffix]

    def find_by_address(self, address: Address) -> ConfiguredProvider:
        """Return the provider whose capabilities apply to a base URL."""
        for provider in self._configured.values():
            if provider.address and provider.address.normalized_url == address.normalized_url:
                return provider
        return ConfiguredProvider(find_provider(address) or _UNKNOWN_PROVIDER, {}, {})


def _parse_provider(name: str, table: JsonObject) -> ConfiguredProvider:
    for key in table:
        validate_key(key, _PROVIDER_KEYS)
    values = convert_file_values({key: table[key] for key in _SETTING_KEYS if key in table})
    key_settings = {key: values[key] for key in API_KEY_SETTINGS if key in table}
    if len(key_settings) > 1:
        raise UsageError(f"{' and '.join(key_settings)} cannot be used together")
    base = _resolve_base_definition(name, table.get("like"), values.get("base_url"))
    if "key_header" in table:
        base = base._replace(key_header=_validate_header_name(table["key_header"]))
    definition = base._replace(
        name=name,
        base_url=values.get("base_url", base.base_url),
        api=values.get("api", base.api),
        capabilities=_parse_capabilities(table, base.capabilities),
    )
    return ConfiguredProvider(definition, key_settings, _parse_headers(table.get("headers", {})))


def _resolve_base_definition(name: str, like: Any, base_url: str | None) -> Provider:
    """Return the definition that a table changes. `like` copies capabilities, never a key."""
    built_in = BUILT_IN_PROVIDERS.get(name)
    address = Address(base_url) if base_url else None
    if like is not None and (not isinstance(like, str) or like not in BUILT_IN_PROVIDERS):
        raise UsageError(f"like must be one of {', '.join(BUILT_IN_PROVIDERS)}")
    base = BUILT_IN_PROVIDERS[like] if like else built_in
    if base is None and address:
        base = find_provider(address)
    owner = built_in or _UNKNOWN_PROVIDER
    return (base or _UNKNOWN_PROVIDER)._replace(
        base_url=owner.base_url, key_variable=owner.key_variable, needs_key=owner.needs_key
    )


def _parse_capabilities(table: JsonObject, defaults: ProviderCapabilities) -> ProviderCapabilities:
    values = []
    field_types = get_type_hints(ProviderCapabilities).values()
    for key, field_type, default in zip(_CAPABILITY_KEYS, field_types, defaults, strict=True):
        value_type = BOOLEAN if field_type is bool else Choice(*get_args(field_type))
        try:
            values.append(value_type.convert_value(table.get(key, default)))
        except ValueError:
            raise UsageError(f"{key} must be {value_type.expected}") from None
    return ProviderCapabilities._make(values)


def _parse_headers(headers: Any) -> dict[str, str]:
    if not isinstance(headers, dict) or not all(isinstance(v, str) for v in headers.values()):
        raise UsageError('headers must be a table of text, such as { X-Team = "${TEAM}" }')
    return {_validate_header_name(name): value for name, value in headers.items()}


def _validate_header_name(name: Any) -> str:
    if not isinstance(name, str) or not _HEADER_NAME_PATTERN.fullmatch(name):
        raise UsageError("a header name must be one HTTP token, such as X-Team")
    return name
