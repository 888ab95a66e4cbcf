"""The innermost backend: the transport for one target, created on the first request."""

import threading
from collections.abc import Callable, Mapping

from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, ShannonError, UsageError
from shannon_cli.core.events import RequestAborted
from shannon_cli.core.interfaces import Backend, EventStream
from shannon_cli.core.redaction import Secret
from shannon_cli.core.request import Request
from shannon_cli.core.target import Target
from shannon_cli.protocol import long_text


class LazyConnection:
    """Defers `connect`, so a cache hit or an unused fallback needs no API key or network."""

    def __init__(
        self, target: Target, connect: Callable[[], Backend], other_api_keys: Mapping[str, Secret]
    ) -> None:
        """`other_api_keys` maps a configuration source to an API key for a different server."""
        self.target = target
        self._connect = connect
        self._other_api_keys = other_api_keys
        self._lock = threading.Lock()
        self._client: Backend | None = None

    def get_client(self) -> Backend:
        with self._lock:
            if self._client is None:
                self._client = self._connect()
            return self._client

    def stream_events(self, request: Request) -> EventStream:
        self.check_api_key_leak(request)
        try:
            client = self._client or self.get_client()
        except ShannonError as error:
            if error.code is not ErrorCode.MISSING_API_KEY:
                raise
            yield RequestAborted(error)
            return
        yield from client.stream_events(request)

    def check_api_key_leak(self, payload: Request | bytes) -> None:
        """Raise UsageError if `payload`, a request or a JSON fragment, has another API key."""
        if not self._other_api_keys:
            return
        if isinstance(payload, Request):
            payload = _serialize_request(payload)
        for source, api_key in self._other_api_keys.items():
            if jsonio.dumps(api_key.get_secret_value())[1:-1] in payload:
                raise UsageError(
                    f"the request contains the API key from {source}, "
                    f"which is not for {self.target.server.address.public_url}",
                    "Remove the API key from the input.",
                )


def _serialize_request(request: Request) -> bytes:
    parts = [request.get_all_messages(), request.tools, request.response_format, {**request.extra}]
    if long_text.has_long_text(request):
        return long_text.serialize_json(parts, 0)
    return jsonio.dumps(parts)
