"""Finds the API key for a server. A key is sent only to the server that it was configured for.

Creating a resolver reads every key that can be read without side effects, which registers them all
for redaction. docs/configuration.md gives the lookup order.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from shannon_cli.config.key_sources import KeySource
from shannon_cli.config.loader import (
    ENVIRONMENT_ORIGIN,
    ConfigSource,
    Settings,
    convert_file_values,
)
from shannon_cli.config.providers import ConfiguredProvider
from shannon_cli.config.settings import API_KEY_SETTINGS
from shannon_cli.config.targets import ResolvedTarget, TargetResolver
from shannon_cli.core.address import Address, is_loopback
from shannon_cli.core.errors import ErrorCode, ShannonError, UnauthorizedError, UsageError
from shannon_cli.core.redaction import Secret
from shannon_cli.core.target import Credentials
from shannon_cli.storage import keys as stored_keys

LOGIN_COMMAND = "shannon login"

_MIN_LEAK_CHECK_KEY_LENGTH = 20  # a shorter key could occur in a prompt by chance
_VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")
_NO_KEY_SENT_HINT = (
    "No key was sent, since a key is sent only to the server it was configured for: "
    "configure one for this server with --key-env, --key-file, a profile or `shannon login`."
)


class _ConfiguredKey(NamedTuple):
    origin: str
    key: Secret
    address: Address | None


class CredentialResolver:
    def __init__(
        self, settings: Settings, targets: TargetResolver, key_cache: dict[str, Secret]
    ) -> None:
        """`key_cache` receives the keys from commands and pipes, so that each is read once."""
        self._settings = settings
        self._targets = targets
        self._key_cache = key_cache
        self._configured_keys = list(self._iter_configured_keys())

    def get_key_origin(self, target: ResolvedTarget) -> str | None:
        """Describe where the key for `target` is configured. None if it has no key."""
        if source := self._find_key_source(target):
            return source.origin
        return LOGIN_COMMAND if _load_stored_key(target.address) else None

    def resolve_credentials(self, target: ResolvedTarget, key: Secret | None = None) -> Credentials:
        """`key`, if given, replaces the configured one."""
        definition = target.provider.definition
        origin = "the input" if key else self.get_key_origin(target)
        if origin is None and definition.needs_key:
            raise _make_missing_key_error(target)
        headers = _build_headers(target)
        has_secret = origin is not None or any(isinstance(v, Secret) for v in headers.values())
        forbids_remote_proxy = has_secret and self._must_avoid_remote_proxy(target.address)
        hint = f"Check the key, which is from {origin}." if origin else _NO_KEY_SENT_HINT
        key = key or self._read_key(target)
        return Credentials(key, definition.key_header, headers, hint, forbids_remote_proxy)

    def get_other_provider_keys(self, target: ResolvedTarget) -> dict[str, Secret]:
        """Return the keys that are configured only for other servers, by origin."""
        source = self._find_key_source(target)
        effective_key = source.peek_key() if source else _load_stored_key(target.address)
        allowed = {effective_key.get_secret_value()} if effective_key else set()
        for _, key, address in self._configured_keys:
            value = key.get_secret_value()
            if _matches_address(address, target.address) or len(value) < _MIN_LEAK_CHECK_KEY_LENGTH:
                allowed.add(value)
        return {
            origin: key
            for origin, key, _ in self._configured_keys
            if key.get_secret_value() not in allowed
        }

    def _read_key(self, target: ResolvedTarget) -> Secret | None:
        source = self._find_key_source(target)
        if source is None:
            return _load_stored_key(target.address)
        if key := source.peek_key():
            return key
        cache_key = repr((source.setting, source.value))
        if cache_key not in self._key_cache:
            self._key_cache[cache_key] = source.read_key(self._settings.server.timeout)
        return self._key_cache[cache_key]

    def _must_avoid_remote_proxy(self, address: Address) -> bool:
        """True for plain HTTP on loopback. Raises UsageError for plain HTTP to any other host."""
        if address.is_secure or self._settings.server.allow_http:
            return False
        if not is_loopback(address.host):
            message = f"the key would be sent to {address.netloc} over plain HTTP"
            raise UsageError(message, code=ErrorCode.PLAIN_HTTP)
        return True

    def _find_key_source(self, target: ResolvedTarget) -> KeySource | None:
        """None means that only a key stored by `shannon login` applies."""
        address, settings = target.address, self._settings
        if target.is_primary and (source := _get_key_source(settings.arguments, address)):
            return source
        profiles = self._collect_key_sources(settings.profiles)
        if target.is_inherited:  # the profile that began the conversation need not be named again
            profiles += self._collect_key_sources(self._load_profile_key_settings())
        provider_sources = _get_provider_key_sources(target.provider, address)
        if source := _find_source_for_address(address, [*profiles, *provider_sources]):
            return source
        defaults = self._collect_key_sources(settings.defaults)
        source = _find_source_for_address(address, defaults)
        if target.target.provider in (None, "shannon"):
            if source:
                return source
            source = _find_source_for_host(address, [*profiles, *defaults])
        # A stored key overrides a named provider's default key, and a key for another path.
        return source if source and not _load_stored_key(address) else None

    def _collect_key_sources(self, config_sources: list[ConfigSource]) -> list[KeySource]:
        key_sources = []
        for config_source in config_sources:
            if source := _get_key_source(config_source, None):
                with suppress(UsageError):  # the error may be in a source that this run ignores
                    address = self._targets.resolve_key_address(config_source)
                    source = source._replace(address=address)
                key_sources.append(source)
        return key_sources

    def _load_profile_key_settings(self) -> list[ConfigSource]:
        """Load only the key settings, so that an unrelated error in a profile has no effect."""
        sources = []
        for name, table in self._settings.file.profiles.items():
            keys = table.keys() & {"base_url", "model", *API_KEY_SETTINGS}
            with suppress(UsageError):
                values = convert_file_values({key: table[key] for key in keys})
                sources.append(ConfigSource(f"profile {name}", values))
        return sources

    def _iter_configured_keys(self) -> Iterator[_ConfiguredKey]:
        for source in self._iter_key_sources():
            if source and (key := source.peek_key()):
                yield _ConfiguredKey(source.origin, key, source.address)
        with suppress(ShannonError):  # a corrupt file is an error only if its key is needed
            for name, key in stored_keys.load_api_keys().items():
                yield _ConfiguredKey(f"{LOGIN_COMMAND} for {name}", key, Address(name))

    def _iter_key_sources(self) -> Iterator[KeySource | None]:
        yield _get_key_source(self._settings.arguments, None)
        environment, top_level = self._settings.defaults
        sources = [environment, top_level, *self._load_profile_key_settings()]
        if key_file := os.environ.get("SHANNON_API_KEY_FILE"):  # even if SHANNON_API_KEY is set
            values = environment.values | {"key_file": key_file}
            sources.insert(0, environment._replace(values=values))
        yield from self._collect_key_sources(sources)
        for provider in self._targets.providers.by_name.values():
            yield from _get_provider_key_sources(provider, None)
            for value in provider.headers.values():
                for variable in _VARIABLE_PATTERN.findall(value):
                    yield KeySource(variable, "key_env", variable, provider.address)


def _load_stored_key(address: Address) -> Secret | None:
    keys_by_name = stored_keys.load_api_keys()
    name = stored_keys.find_effective_entry_name(keys_by_name, address)
    return keys_by_name[name] if name else None


def _get_key_source(config_source: ConfigSource, address: Address | None) -> KeySource | None:
    for setting in API_KEY_SETTINGS:
        if setting in config_source.values:
            origin = f"{setting} ({config_source.origin})"
            if config_source.origin == ENVIRONMENT_ORIGIN:
                origin = "SHANNON_API_KEY_FILE" if setting == "key_file" else "SHANNON_API_KEY"
            return KeySource(origin, setting, config_source.values[setting], address)
    return None


def _get_provider_key_sources(
    provider: ConfiguredProvider, run_address: Address | None
) -> list[KeySource]:
    """`run_address` is used for a provider without a base URL of its own, such as Azure."""
    variable = provider.definition.key_variable or ""
    # SHANNON_API_KEY is for SHANNON_BASE_URL, so it belongs to the environment's source.
    has_variable = variable != "SHANNON_API_KEY" and os.environ.get(variable, "").strip()
    if not has_variable and not provider.key_settings:
        return []
    address = provider.address or run_address
    table = ConfigSource(f"provider {provider.name}", provider.key_settings)
    sources = [source] if (source := _get_key_source(table, address)) else []
    if has_variable:
        sources.append(KeySource(variable, "key_env", variable, address))
    return sources


def _find_source_for_address(address: Address, sources: list[KeySource]) -> KeySource | None:
    return next((source for source in sources if _matches_address(source.address, address)), None)


def _find_source_for_host(address: Address, sources: list[KeySource]) -> KeySource | None:
    for source in sources:
        if source.address and source.address.origin == address.origin:
            return source
    return None


def _matches_address(key_address: Address | None, address: Address) -> bool:
    return key_address is not None and key_address.normalized_url == address.normalized_url


def _build_headers(target: ResolvedTarget) -> dict[str, str | Secret]:
    provider = target.provider
    if provider.address and not _matches_address(provider.address, target.address):
        return {}

    def expand_variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(f"the variable {match[1]} is not set (headers of {provider.name})")
        return Secret(os.environ[match[1]].strip()).get_secret_value()

    headers: dict[str, str | Secret] = {}
    for name, template in provider.headers.items():
        value, substitution_count = _VARIABLE_PATTERN.subn(expand_variable, template.strip())
        if not re.fullmatch(r"[ -~]*", value):
            raise UsageError(f"the header {name} of {provider.name} must be one line of ASCII")
        headers[name] = Secret(value) if substitution_count else value
    return headers


def _make_missing_key_error(target: ResolvedTarget) -> ShannonError:
    definition = target.provider.definition
    command = LOGIN_COMMAND
    if definition.name != "shannon":
        is_named = target.target.provider is not None
        command += f" {definition.name}" if is_named else f" --base-url {target.address.public_url}"
    return UnauthorizedError(
        f"there is no key for {target.address.netloc}",
        f"Run `{command}` to store one, or set {definition.key_variable}.\n"
        'A local server needs none: shannon ask -m llama3.2@ollama "Hello"',
        code=ErrorCode.MISSING_API_KEY,
    )
