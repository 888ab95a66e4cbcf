"""Describes each effective setting and its origin, for `shannon config`."""

from shannon_cli.config.credentials import CredentialResolver
from shannon_cli.config.loader import ConfigSource, Settings
from shannon_cli.config.settings import API_KEY_SETTINGS, SETTINGS
from shannon_cli.config.targets import TargetResolver
from shannon_cli.core.jsonio import JsonObject


def describe_settings(arguments: ConfigSource) -> dict[str, JsonObject]:
    """Return `{"value": ..., "from": ...}` by key. The API key is never included."""
    settings = Settings(arguments, SETTINGS)
    settings.file.validate_profiles()
    descriptions = {}
    # The source of the API key is omitted too: a command or a variable name may contain the key.
    for key in sorted(SETTINGS.keys() - set(API_KEY_SETTINGS)):
        if key in settings.values:
            descriptions[key] = {
                "value": settings.values[key],
                "from": settings.origins[key].origin,
            }
        elif SETTINGS[key].default:
            descriptions[key] = {"value": SETTINGS[key].default, "from": "default"}
    targets = TargetResolver(settings)
    primary = targets.resolve_targets()[0]
    if provider := primary.target.provider:
        url = primary.address.build_url()
        descriptions["base_url"] = {"value": url, "from": f"provider {provider}"}
        descriptions["api"]["value"] = primary.target.server.api
    key_origin = CredentialResolver(settings, targets, {}).get_key_origin(primary)
    descriptions["key"] = {
        "value": "(hidden)" if key_origin else None,
        "from": key_origin or f"none is configured for {primary.address.netloc}",
    }
    return descriptions
