"""Serves a request from the log, if that has a complete response to an identical request."""

import hashlib
from collections.abc import Sequence

from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.events import ReasoningDelta, TextDelta
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.interfaces import Backend, EventStream
from shannon_cli.core.request import Request
from shannon_cli.core.response import ModelResponse
from shannon_cli.core.target import Target, build_target_requests
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.protocol import formats
from shannon_cli.storage.log import RequestLog

CHUNK_NAMESPACE = "part"  # the chunks of a map-reduce request
_PACKED_NAMESPACE = "packed"
_UNCACHEABLE_FIELDS = {"tools", "web_search", "web_search_options", "plugins"}


class ResponseCache:
    """The stored responses of `targets`."""

    def __init__(
        self,
        log: RequestLog,
        targets: Sequence[Target],
        namespace: str = "",
        accepts_packed: bool = False,
    ) -> None:
        """A response stored in one `namespace` is not found in another.

        A response from a pack may be less accurate, so it is found only with `accepts_packed`.
        """
        self._log = log
        self._targets = targets
        self._namespace = namespace
        self._lookup_namespaces = [namespace, _PACKED_NAMESPACE] if accepts_packed else [namespace]

    def find_response(self, request: Request) -> ModelResponse | None:
        for request_hash in self.compute_lookup_hashes(request):
            if response := self._log.find_response(request_hash):
                return response
        return None

    def store_response(self, request: Request, response: ModelResponse) -> None:
        request_hash = self.compute_storage_hash(request, response)
        if self._namespace == CHUNK_NAMESPACE:
            completion = response.completion._replace(is_chunk_response=True)
            response = response._replace(completion=completion)
        if request_hash:
            self._log.save_response(response, request_hash)

    def evict_responses(self, hashes: Sequence[bytes]) -> None:
        self._log.evict_responses(hashes)

    def compute_lookup_hashes(self, request: Request) -> list[bytes]:
        """Return every hash under which a response to `request` may be stored."""
        if _uses_external_data(request):
            return []
        return [
            _hash_request(namespace, target, target_request)
            for target, target_request in build_target_requests(self._targets, request)
            for namespace in self._lookup_namespaces
        ]

    def compute_storage_hash(self, request: Request, response: ModelResponse) -> bytes | None:
        """Return the hash under which to store `response`, or None if it is not cacheable."""
        start = response.start
        if not start or response.status is not ExitStatus.COMPLETE or _uses_external_data(request):
            return None
        namespace = _PACKED_NAMESPACE if response.completion.pack_size else self._namespace
        for target, target_request in build_target_requests(self._targets, request):
            is_same_server = target.server.address.public_url == start.server
            if is_same_server and target_request.model == start.model:
                return _hash_request(namespace, target, target_request)
        return None


class CacheMiddleware:
    def __init__(self, inner: Backend, cache: ResponseCache, validator: ResponseValidator) -> None:
        self._inner = inner
        self._cache = cache
        self._validator = validator

    def stream_events(self, request: Request) -> EventStream:
        if cached_response := self._cache.find_response(request):
            yield from self._replay_response(request, cached_response)
            return
        accumulator = ResultAccumulator()
        yield from accumulator.observe_events(self._inner.stream_events(request))
        self._cache.store_response(request, accumulator.get_response())

    def _replay_response(self, request: Request, response: ModelResponse) -> EventStream:
        if response.start:
            yield response.start
        if response.reasoning:
            yield ReasoningDelta([response.reasoning])
        if response.text:
            yield TextDelta([response.text])
        unvalidated_completion = response.completion._replace(
            validated_output=None, usage=None, cost=None, is_cached=True
        )
        yield self._validator.validate_response(request, unvalidated_completion, response.text)


def _hash_request(namespace: str, target: Target, request: Request) -> bytes:
    server = target.server
    if namespace == CHUNK_NAMESPACE:
        # Raising the token limit for one chunk must not invalidate the finished chunks.
        request = request.without_token_limit()
    digest = hashlib.sha256(f"{namespace} {server.address.build_url()} {server.api}\n".encode())
    digest.update(formats.build_canonical_body(request, server.api))
    return digest.digest()


def _uses_external_data(request: Request) -> bool:
    """With tools or web search, an identical request can have a different correct response."""
    return bool(request.tools or request.web_search or _UNCACHEABLE_FIELDS & request.extra.keys())
