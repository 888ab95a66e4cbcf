"""The server, model and credentials for a request."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shannon_cli.core.address import Address
from shannon_cli.core.capabilities import ProviderCapabilities
from shannon_cli.core.redaction import Secret
from shannon_cli.core.request import Request


class Server(NamedTuple):
    address: Address
    api: str  # the wire format
    capabilities: ProviderCapabilities


class Credentials(NamedTuple):
    """Resolved separately from the `Server`, and only when a request is sent."""

    api_key: Secret | None
    key_header: str | None  # None for the wire format's default header
    headers: Mapping[str, str | Secret]
    auth_error_hint: str  # the hint for an authentication error
    forbids_remote_proxy: bool  # a remote proxy could read an API key sent over plain HTTP


class Target(NamedTuple):
    server: Server
    model: str
    provider: str | None  # None unless the server was selected by provider name

    @property
    def name(self) -> str:
        return f"{self.model}@{self.provider or self.server.address.netloc}"


def build_target_requests(
    targets: Sequence[Target], request: Request
) -> list[tuple[Target, Request]]:
    """Pair each target with its request. The first uses `request.model`, which a row may set."""
    primary, *fallbacks = targets
    fallback_requests = [(target, request._replace(model=target.model)) for target in fallbacks]
    return [(primary, request), *fallback_requests]
