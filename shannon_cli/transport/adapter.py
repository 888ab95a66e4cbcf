"""Send requests through `HTTPAdapter.send`, and stream the body of its `Response`.

There is no `requests.Session`, so ~/.netrc is not read, no cookie is sent, and no redirect is
followed.
"""

import os
import re
import ssl
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import certifi
import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, prepend_scheme_if_needed, select_proxy
from urllib3.util import Retry, create_urllib3_context, parse_url

from shannon_cli.core.address import Address, is_loopback
from shannon_cli.core.clock import Deadline
from shannon_cli.core.errors import (
    ErrorCode,
    UnavailableError,
    UsageError,
    truncate_for_display,
    wrap_os_error,
)
from shannon_cli.transport import errors, overrides
from shannon_cli.transport.timeouts import RequestTimeout, Timeouts

_ERROR_BODY_TIMEOUT_SECONDS = 2.0
_DRAIN_TIMEOUT_SECONDS = 0.25
_MAX_DRAIN_READS = 3


class _SingleOriginAdapter(HTTPAdapter):
    """Has one connection pool and one TLS context. Overrides only documented subclass hooks."""

    def __init__(self, address: Address, pool_size: int, proxies: dict[str, str]) -> None:
        super().__init__(pool_maxsize=pool_size, max_retries=Retry(False))
        self._tls_context = _create_tls_context() if address.is_secure else None
        request = _prepare_request("GET", address.build_url(), {})
        self.pool: Any = None
        # An unusable proxy raises ValueError, with a message that may contain its password.
        with suppress(ValueError):
            self.pool = super().get_connection_with_tls_context(request, True, proxies)
            overrides.patch_connection_pool(self.pool)

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        return self.pool

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        """Share the TLS context between connections, so that certificates are loaded once."""
        host, options = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**options, "ssl_context": self._tls_context}

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """Do not add certifi's bundle to the TLS context, which already verifies the server."""

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https:"):
            options["proxy_ssl_context"] = _create_tls_context()
        return super().proxy_manager_for(proxy, **options)

    def close(self) -> None:
        """Close the pool now. The base class leaves that to the garbage collector."""
        if self.pool is not None:
            self.pool.close()
        super().close()


class Transport:
    def __init__(
        self,
        address: Address,
        timeouts: Timeouts,
        pool_size: int | None,
        forbids_remote_proxy: bool,
    ) -> None:
        self._host = address.netloc
        self._timeouts = timeouts
        self._reuses_connections = pool_size is not None
        self._proxies = _resolve_proxies(address, forbids_remote_proxy)
        self._adapter = _SingleOriginAdapter(address, pool_size or 1, self._proxies)

    def prepare_request(
        self, method: str, url: str, headers: dict[str, str], query: dict[str, str]
    ) -> requests.PreparedRequest:
        """Return a reusable request without a body. Raises `UsageError` for an invalid header."""
        # Validated here because the errors of requests quote the value, which may be an API key.
        for name, value in headers.items():
            is_valid_name = re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)
            if not is_valid_name or not re.fullmatch(r"[\t -~\xa0-\xff]*", value):
                header = truncate_for_display(name, 80)
                raise UsageError(f"the header {header} has a character that cannot be sent")
        request = _prepare_request(method, url, query)
        request.headers.update(headers)
        return request

    def send_request(
        self, template: requests.PreparedRequest, body: bytes | None, deadline: Deadline
    ) -> "StreamingResponse":
        """Send `template` with `body`, and wait for the response headers. Raises `ShannonError`."""
        if self._adapter.pool is None:
            message = "unsupported proxy URL in the environment"
            raise UnavailableError(message, code=ErrorCode.CONNECTION_FAILED)
        request = template.copy()
        request.body = body
        request.prepare_content_length(body)
        timeout = overrides.request_context.timeout = RequestTimeout(self._timeouts, deadline)
        try:
            connect_timeout = timeout.get_socket_timeout()
            response = self._adapter.send(
                request, stream=True, timeout=connect_timeout, proxies=self._proxies
            )
        except errors.NETWORK_ERRORS as error:
            raise errors.translate_connection_error(error, self._host, timeout) from None
        if response.status_code >= 300:
            timeout.cap_deadline(_ERROR_BODY_TIMEOUT_SECONDS)
        return StreamingResponse(response, timeout, self._reuses_connections)

    def close(self) -> None:
        self._adapter.close()


class StreamingResponse:
    """A response with an unread body. The caller must close it."""

    def __init__(
        self, response: requests.Response, timeout: RequestTimeout, reuses_connection: bool
    ) -> None:
        self.status = response.status_code
        self.headers = response.headers
        self.timeout = timeout
        self._response = response
        self._reuses_connection = reuses_connection

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the decompressed body as it arrives. Raises `IncompleteResponseError`."""
        try:
            while chunk := self._read_chunk():
                yield chunk
        except errors.NETWORK_ERRORS as error:
            raise errors.translate_read_error(error, self.timeout) from None

    def close(self) -> None:
        """Release the connection, which stays open only if the body was read to its end."""
        if self._reuses_connection:
            # The end of the HTTP body may arrive shortly after the stream terminator.
            self.timeout.cap_deadline(_DRAIN_TIMEOUT_SECONDS)
            with suppress(*errors.NETWORK_ERRORS):
                for _ in range(_MAX_DRAIN_READS):
                    if not self._response.raw.isclosed():
                        self._read_chunk()
        self._response.close()

    def _read_chunk(self) -> bytes:
        # Not `iter_content`, which waits for a full buffer unless the body is chunked.
        return bytes(self._response.raw.read1(overrides.READ_SIZE_BYTES, decode_content=True))


def _prepare_request(method: str, url: str, query: dict[str, str]) -> requests.PreparedRequest:
    try:
        return requests.Request(method, url, params=query).prepare()
    except requests.RequestException as error:
        raise UsageError(f"invalid base URL: {truncate_for_display(error)}") from None


def _resolve_proxies(address: Address, forbids_remote_proxy: bool) -> dict[str, str]:
    url = address.build_url()
    try:
        proxies = get_environ_proxies(url)
        proxy = parse_url(prepend_scheme_if_needed(select_proxy(url, proxies) or "", ""))
    except ValueError:
        raise UsageError("invalid proxy URL in the environment") from None
    if forbids_remote_proxy and not is_loopback((proxy.host or "").strip("[]")):
        return {}
    return proxies


def _create_tls_context() -> ssl.SSLContext:
    """Trust the configured CA bundle, or else the system store on Windows and certifi elsewhere."""
    configured_path = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    if sys.platform == "win32" and not configured_path:
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = create_urllib3_context()
    path = configured_path or certifi.where()
    with wrap_os_error(f"load the certificates in {path}"):
        if os.path.isdir(path):
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(cafile=path)
    return context
