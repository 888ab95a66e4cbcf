"""The innermost stage of the pipeline: sends a request over HTTP and yields its events."""

import re
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING

from shannon_cli.core import limits
from shannon_cli.core.clock import Deadline
from shannon_cli.core.errors import ErrorCode, IncompleteResponseError, ShannonError
from shannon_cli.core.events import (
    ContentDelta,
    Event,
    RequestStarted,
    ResponseCompleted,
    generate_request_id,
)
from shannon_cli.core.interfaces import EventStream
from shannon_cli.core.redaction import Secret
from shannon_cli.core.request import Request
from shannon_cli.core.target import Credentials, Server
from shannon_cli.core.version import __version__
from shannon_cli.protocol import formats, reader
from shannon_cli.protocol.errors import build_http_error
from shannon_cli.transport.ollama import OllamaTruncationGuard
from shannon_cli.transport.timeouts import Timeouts

if TYPE_CHECKING:
    from shannon_cli.transport.adapter import StreamingResponse

__all__ = ["HttpBackend", "ResponseHook", "Timeouts"]

# Wraps the response body of each attempt.
ResponseHook = Callable[[Iterable[bytes]], Iterable[bytes]]

_DEFAULT_HEADERS = {
    "User-Agent": f"shannon-cli/{__version__}",
    "Content-Type": "application/json",
    "Accept": "text/event-stream, application/json",
    "Accept-Encoding": "gzip",
}


class HttpBackend:
    """The connections to one server. Threads may share an instance.

    Construction imports requests and loads the CA certificates, so defer it until there is a
    request to send. It raises `UsageError` for an invalid URL, header, proxy or CA bundle.

    Args:
        pool_size: The number of idle connections to retain. With None, a connection is closed at
            the stream terminator unless the HTTP body has already ended.
        response_hook: Called once per attempt, with an empty body if the attempt failed.
    """

    def __init__(
        self,
        server: Server,
        credentials: Credentials,
        timeouts: Timeouts,
        pool_size: int | None = None,
        response_hook: ResponseHook | None = None,
    ) -> None:
        from shannon_cli.transport.adapter import Transport

        self._server = server
        self._auth_error_hint = credentials.auth_error_hint
        self._response_hook = response_hook
        self._headers = _build_headers(server.api, credentials)
        self._ollama_guard = OllamaTruncationGuard(server, self._fetch_url)
        address = server.address
        self._transport = Transport(address, timeouts, pool_size, credentials.forbids_remote_proxy)
        url = address.build_url(formats.get_encoder(server.api).PATH)
        self._prepared_request = self._transport.prepare_request("POST", url, self._headers, {})

    def stream_events(self, request: Request) -> EventStream:
        body = formats.build_request_body(request, self._server)
        yield RequestStarted(generate_request_id(), self._server.address.public_url, request.model)
        with closing(self._stream_with_reasoning_fallback(request, body)) as events:
            yield from self._ollama_guard.guard_request(request, events)

    def fetch_path(self, path: str, query: dict[str, str], deadline: Deadline) -> bytes:
        """GET `path` under the base URL and return the body. Raises `ShannonError`."""
        return self._fetch_url(self._server.address.build_url(path), None, deadline, query)

    def close(self) -> None:
        """Close the idle connections. One that is in use is closed when its response ends."""
        self._transport.close()

    def _stream_with_reasoning_fallback(self, request: Request, body: bytes) -> EventStream:
        """Resend if the server rejects reasoning "off" and suggests "none". That is not billed."""
        with closing(self._stream_response(request, body)) as events:
            first_event = next(events)
            if not _requires_reasoning_none(request, first_event):
                yield first_event
                yield from events
                return
        capabilities = self._server.capabilities._replace(reasoning_off="none")
        self._server = self._server._replace(capabilities=capabilities)
        yield from self._stream_response(request, formats.build_request_body(request, self._server))

    def _stream_response(self, request: Request, body: bytes) -> EventStream:
        try:
            response = self._transport.send_request(self._prepared_request, body, request.deadline)
        except ShannonError as error:
            self._notify_empty_response()
            yield ResponseCompleted(error)
            return
        with closing(response):
            chunks = self._observe_body(response, request.model)
            http_response = reader.HttpResponse(response.status, response.headers, chunks)
            for event in reader.read_response(http_response, request, self._server):
                if isinstance(event, ResponseCompleted):
                    completion = event  # yielded after the connection is back in the pool
                    continue
                if isinstance(event, ContentDelta):
                    response.timeout.record_first_token()
                yield event
        if completion.error:
            completion = completion._replace(error=self._add_auth_hint(completion.error))
        yield completion

    def _observe_body(self, response: "StreamingResponse", model: str) -> Iterable[bytes]:
        if response.status >= 300:
            self._notify_empty_response()
            return response.iter_chunks()
        chunks = self._ollama_guard.detect_fingerprint(response.iter_chunks(), model)
        return self._response_hook(chunks) if self._response_hook else chunks

    def _notify_empty_response(self) -> None:
        """Report a failed attempt to the hook, so that it discards the previous attempt's body."""
        if self._response_hook:
            list(self._response_hook([]))

    def _fetch_url(
        self, url: str, body: bytes | None, deadline: Deadline, query: dict[str, str] | None = None
    ) -> bytes:
        method = "POST" if body else "GET"
        request = self._transport.prepare_request(method, url, self._headers, query or {})
        content = bytearray()
        with closing(self._transport.send_request(request, body, deadline)) as response:
            if response.status >= 300:
                error = build_http_error(response.status, response.headers, response.iter_chunks())
                raise self._add_auth_hint(error)
            for chunk in response.iter_chunks():
                content += chunk
                if len(content) > limits.MAX_LINE_BYTES:
                    limit = limits.format_size(limits.MAX_LINE_BYTES)
                    raise IncompleteResponseError(f"the response body exceeds the limit of {limit}")
        return bytes(content)

    def _add_auth_hint(self, error: ShannonError) -> ShannonError:
        if error.code in (ErrorCode.API_KEY_REJECTED, ErrorCode.FORBIDDEN):
            return error.copy_with(hint=self._auth_error_hint)
        return error


def _requires_reasoning_none(request: Request, first_event: Event) -> bool:
    error = first_event.error if isinstance(first_event, ResponseCompleted) else None
    if request.reasoning_effort != "off" or not error:
        return False
    message_tokens = set(re.findall(r"\w+", error.message.lower()))
    return error.details.http_status in (400, 422) and message_tokens >= {"off", "none"}


def _build_headers(api: str, credentials: Credentials) -> dict[str, str]:
    """Names that differ only in case are merged later by requests, which uses the last one."""
    encoder = formats.get_encoder(api)
    headers = {**_DEFAULT_HEADERS, **encoder.HEADERS}
    if credentials.api_key:
        name = credentials.key_header or encoder.KEY_HEADER
        scheme = "Bearer " if name.lower() == "authorization" else ""
        headers[name] = scheme + credentials.api_key.get_secret_value()
    for name, value in credentials.headers.items():
        headers[name] = value.get_secret_value() if isinstance(value, Secret) else value
    return headers
