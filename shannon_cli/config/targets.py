"""Resolves the server and the model to which a run's requests go.

The highest source that names a server, by a base URL or by MODEL@PROVIDER, decides the server. The
highest that names a model decides the model. A conversation is a source below the profiles.
"""

from collections.abc import Sequence
from typing import NamedTuple

from shannon_cli.config.loader import ENVIRONMENT_ORIGIN, ConfigSource, Settings
from shannon_cli.config.providers import ConfiguredProvider, ProviderRegistry
from shannon_cli.config.settings import SETTINGS
from shannon_cli.core.address import DEFAULT_URL, Address
from shannon_cli.core.errors import UsageError
from shannon_cli.core.target import Server, Target
from shannon_cli.storage.history import Endpoint

_BUILT_IN = ConfigSource("default", {key: SETTINGS[key].default for key in ("base_url", "model")})
_CONVERSATION_ORIGIN = "the conversation"


class ResolvedTarget(NamedTuple):
    target: Target
    provider: ConfiguredProvider  # the named one, or else the one that the base URL matches
    is_primary: bool = True  # as opposed to a fallback
    is_inherited: bool = False  # from a conversation

    @property
    def address(self) -> Address:
        return self.target.server.address


class _ServerSelection(NamedTuple):
    """A server, as one source names it."""

    address: Address
    named_provider: ConfiguredProvider | None
    source_index: int


class TargetResolver:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._explicit_sources = [settings.arguments, *settings.profiles]
        self._default_sources = [*settings.defaults, _BUILT_IN]
        self.providers = ProviderRegistry(settings.file.providers)

    def resolve_targets(
        self, endpoint: Endpoint | None = None, model: str | None = None
    ) -> list[ResolvedTarget]:
        """Return the primary target, then its fallbacks.

        `endpoint` is that of the conversation, if any. `model` overrides even the arguments.
        """
        explicit = self._explicit_sources
        if model:
            explicit = [ConfigSource("chat", {"model": model}), *explicit]
        inherited = self._get_inherited_sources(endpoint, explicit)
        primary = self._resolve_target([*explicit, *inherited, *self._default_sources])
        primary = primary._replace(target=self._apply_capability_settings(primary.target))
        fallback_names = self._get_fallback_names(primary)
        return [primary, *(self._resolve_fallback(name, primary) for name in fallback_names)]

    def resolve_provider(self, provider_name: str | None) -> ResolvedTarget:
        """Return a target on that provider or, for None, the primary target."""
        if provider_name is None:
            return self.resolve_targets()[0]
        model = f"any@{self.providers.get_provider(provider_name).name}"
        arguments = self._settings.arguments
        values = arguments.values | {"model": model}
        return self._resolve_target([arguments._replace(values=values)])

    def find_explicit_address(self) -> Address | None:
        """Return the server that an argument or a named profile selects, if any does."""
        selection = self._select_server(self._explicit_sources)
        return selection.address if selection else None

    def resolve_key_address(self, source: ConfigSource) -> Address:
        """Return the server for which an API key in `source` is meant.

        Choosing another default model must not send the default key to that model's provider.
        """
        if source.origin == ENVIRONMENT_ORIGIN or source is self._settings.file.top_level:
            return Address(source.values.get("base_url", DEFAULT_URL))
        selection = self._select_server([source])
        return selection.address if selection else Address(DEFAULT_URL)

    def _select_server(self, sources: Sequence[ConfigSource]) -> _ServerSelection | None:
        for index, source in enumerate(sources):
            _, provider = self.providers.split_model_name(source.values.get("model", ""))
            if "base_url" in source.values:
                return _ServerSelection(Address(source.values["base_url"]), provider, index)
            if provider and provider.address:
                return _ServerSelection(provider.address, provider, index)
            if provider:
                hint = f"shannon config set providers.{provider.name}.base_url URL"
                raise UsageError(f"the provider {provider.name} needs a base_url", hint)
        return None

    def _resolve_target(self, sources: Sequence[ConfigSource]) -> ResolvedTarget:
        model, model_provider = self.providers.split_model_name(_find_value("model", sources) or "")
        if model_provider and model_provider.address and model_provider.name != "shannon":
            sources = list(map(_without_shannon_base_url, sources))
        selection = self._select_server(sources)
        assert selection
        address, named_provider, index = selection
        provider = named_provider or self.providers.find_by_address(address)
        # An `api` in a lower source was not meant for a named provider, which has its own.
        api = _find_value("api", sources[: index + 1] if named_provider else sources)
        if api is None:
            is_explicit_provider = named_provider or provider.name in self._settings.file.providers
            api = provider.definition.api if is_explicit_provider else "chat"
        server = Server(address, api, provider.definition.capabilities)
        target = Target(server, model, named_provider.name if named_provider else None)
        is_inherited = sources[index].origin == _CONVERSATION_ORIGIN
        return ResolvedTarget(target, provider, is_inherited=is_inherited)

    def _get_inherited_sources(
        self, endpoint: Endpoint | None, explicit_sources: list[ConfigSource]
    ) -> list[ConfigSource]:
        if endpoint is None or endpoint.model is None:
            return []
        selection = self._select_server(explicit_sources)
        previous_url = Address(endpoint.base_url).normalized_url if endpoint.base_url else None
        if selection and selection.address.normalized_url != previous_url:
            return []  # the conversation's model belongs to its previous server
        model = endpoint.model
        if endpoint.provider in self.providers.by_name:
            model += f"@{endpoint.provider}"
        values = {"model": model, "base_url": endpoint.base_url, "api": endpoint.api}
        present_values = {key: value for key, value in values.items() if value}
        return [ConfigSource(_CONVERSATION_ORIGIN, present_values)]

    def _apply_capability_settings(self, target: Target) -> Target:
        capabilities, settings = target.server.capabilities, self._settings.server
        if settings.stream_options is not None:
            capabilities = capabilities._replace(stream_options=settings.stream_options)
        if settings.no_end_mark:
            capabilities = capabilities._replace(end_mark=False)
        return target._replace(server=target.server._replace(capabilities=capabilities))

    def _get_fallback_names(self, primary: ResolvedTarget) -> Sequence[str]:
        """A fallback in the file applies only to the server that its own source would select.

        Otherwise a prompt for a local server could reach a hosted one.
        """
        source = self._settings.origins.get("fallback")
        if source is None:
            return ()
        if source is not self._settings.arguments:
            explicit = [source] if source.is_explicit else []
            intended = self._resolve_target([*explicit, *self._default_sources])
            if intended.address.normalized_url != primary.address.normalized_url:
                return ()
        names: Sequence[str] = source.values["fallback"]
        return names

    def _resolve_fallback(self, name: str, primary: ResolvedTarget) -> ResolvedTarget:
        model, named_provider = self.providers.split_model_name(name)
        if not model:
            raise UsageError("--fallback needs the name of a model")
        if named_provider is None:  # another model on the same server
            return primary._replace(target=primary.target._replace(model=model))
        fallback = self._resolve_target([ConfigSource("fallback", {"model": name})])
        return fallback._replace(is_primary=False)


def _without_shannon_base_url(source: ConfigSource) -> ConfigSource:
    """SHANNON_BASE_URL locates Shannon, so it must not redirect another provider's model."""
    if source.origin != ENVIRONMENT_ORIGIN:
        return source
    values = {key: value for key, value in source.values.items() if key != "base_url"}
    return source._replace(values=values)


def _find_value(key: str, sources: Sequence[ConfigSource]) -> str | None:
    return next((source.values[key] for source in sources if key in source.values), None)
