"""Detect prompts that Ollama truncates.

To fit its context window, Ollama drops the start of a prompt or entire earlier messages, and
reports success. Only its native API can be made to reject such a prompt. So a prompt that may not
fit is also sent there as a one-token probe, which Ollama's prompt cache makes cheap:

- before the request, if the server is known to be Ollama and the prompt has more bytes than the
  context window has tokens;
- otherwise after it, if the reported token count is consistent with truncation. The response to
  a prompt of that size is buffered until then.

If the native API is unreachable, a token count far below the prompt's size counts as truncation.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import orjson

from shannon_cli.core import jsonio
from shannon_cli.core.clock import Deadline
from shannon_cli.core.errors import ErrorCode, RequestRejectedError, ShannonError
from shannon_cli.core.events import Event, ResponseCompleted
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.interfaces import EventStream
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import (
    SYSTEM_ROLES,
    Message,
    ToolCall,
    get_content_parts,
    get_message_text,
)
from shannon_cli.core.request import Request
from shannon_cli.core.target import Server
from shannon_cli.core.usage import BYTES_PER_TOKEN, get_count
from shannon_cli.protocol import adaptation
from shannon_cli.protocol.providers import OLLAMA_FINGERPRINTS

# Takes a URL, a JSON body to POST (None for GET) and a deadline. Raises ShannonError.
FetchFunction = Callable[[str, bytes | None, Deadline], bytes]

_FINGERPRINT_PREFIX_BYTES = 1024
_MIN_CONTEXT_TOKENS = 256  # a prompt within this size is never probed
_MAX_BYTES_PER_TOKEN = 12  # an upper bound for ordinary text


class OllamaTruncationGuard:
    """Probes only a server that is configured as Ollama or has sent its fingerprint."""

    def __init__(self, server: Server, fetch: FetchFunction) -> None:
        self._server = server
        self._fetch = fetch
        # Both are per model, since a gateway may route other models to other servers.
        self._detected_models: set[str] = set()
        self._context_lengths: dict[str, int | None] = {}

    def detect_fingerprint(self, chunks: Iterable[bytes], model: str) -> Iterator[bytes]:
        prefix = b""
        for chunk in chunks:
            if len(prefix) < _FINGERPRINT_PREFIX_BYTES:
                prefix += chunk[:_FINGERPRINT_PREFIX_BYTES]
                if re.search(OLLAMA_FINGERPRINTS[self._server.api], prefix):
                    self._detected_models.add(model)
            yield chunk

    def guard_request(self, request: Request, events: Iterator[Event]) -> Iterable[Event]:
        """Wrap `events`, which must be unstarted so that the request can still be withheld."""
        capabilities = self._server.capabilities
        is_known_ollama = capabilities.cuts_prompts or request.model in self._detected_models
        if not is_known_ollama:
            events = chain([next(events)], events)
            if request.model not in self._detected_models:
                return events
        # Any other `web_search` capability was configured by the user, and is trusted.
        if request.web_search and capabilities.web_search == "field":
            message = "the server is Ollama, which ignores web search"
            error = RequestRejectedError(message, code=ErrorCode.WEB_SEARCH_UNSUPPORTED)
            return [ResponseCompleted(error)]
        request = adaptation.adapt_request(request, self._server)
        if is_known_ollama:
            return self._check_before_request(request, events)
        return self._check_after_response(request, events)

    def _check_before_request(self, request: Request, events: Iterable[Event]) -> Iterable[Event]:
        fits = self._probe_prompt_fit(request) if self._can_exceed_context(request) else None
        if fits is None:
            return self._check_completion(request, events)
        if fits:
            return events
        return [ResponseCompleted(self._make_overflow_error(request))]

    def _check_after_response(self, request: Request, events: Iterable[Event]) -> Iterable[Event]:
        """Probe after the response ends, since Ollama serves no other request until then."""
        checked_events = self._check_completion(request, events)
        if not self._can_exceed_context(request):
            return checked_events
        buffered_events = list(checked_events)
        last_event = buffered_events[-1]
        error = last_event.error if isinstance(last_event, ResponseCompleted) else None
        if error and error.code is ErrorCode.CONTEXT_OVERFLOW:
            return [last_event]
        return buffered_events

    def _check_completion(self, request: Request, events: Iterable[Event]) -> EventStream:
        for event in events:
            if (
                isinstance(event, ResponseCompleted)
                and _has_generation_finished(event)
                and self._was_prompt_truncated(request, event)
            ):
                error = self._make_overflow_error(request)
                event = ResponseCompleted(error, usage=event.usage, model=event.model)
            yield event

    def _can_exceed_context(self, request: Request) -> bool:
        max_prompt_tokens = _estimate_max_tokens(request)
        if max_prompt_tokens <= _MIN_CONTEXT_TOKENS:
            return False
        context_length = self._get_context_length(request)
        return context_length is not None and max_prompt_tokens > context_length

    def _probe_prompt_fit(self, request: Request) -> bool | None:
        """Return whether the native API accepts the prompt, or None if the probe fails."""
        try:
            self._call_native_api("/api/chat", _build_native_request(request), request.deadline)
        except ShannonError as error:
            return False if error.code is ErrorCode.CONTEXT_OVERFLOW else None
        return True

    def _was_prompt_truncated(self, request: Request, completion: ResponseCompleted) -> bool:
        reported_tokens = completion.usage.prompt_tokens if completion.usage else 0
        character_count = sum(map(len, map(get_message_text, request.get_all_messages())))
        if reported_tokens + character_count <= _MIN_CONTEXT_TOKENS:
            return False
        context_length = self._get_context_length(request)
        if context_length is not None:
            if not _is_truncation_possible(request, reported_tokens, context_length):
                return False
            if (fits := self._probe_prompt_fit(request)) is not None:
                return not fits
            if reported_tokens >= context_length:
                return True
        return 0 < reported_tokens < character_count / _MAX_BYTES_PER_TOKEN

    def _make_overflow_error(self, request: Request) -> ShannonError:
        context_length = self._context_lengths.get(request.model)
        length_text = f" of {context_length:,} tokens" if context_length else ""
        return RequestRejectedError(
            f"the prompt exceeds Ollama's context window{length_text}, so Ollama truncates it",
            "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise the model's num_ctx.",
            code=ErrorCode.CONTEXT_OVERFLOW,
        )

    def _get_context_length(self, request: Request) -> int | None:
        """Return None if unknown, as for a cloud model, where a probe would be billed."""
        if request.model in self._context_lengths:
            return self._context_lengths[request.model]
        context_length = None
        try:
            context_length = self._get_loaded_context_length(request)
            if context_length is None:
                # Without a prompt this only loads the model, which the request needs anyway.
                self._call_native_api("/api/generate", {"model": request.model}, request.deadline)
                context_length = self._get_loaded_context_length(request)
        except ShannonError as error:
            if error.is_retryable or error.code is ErrorCode.DEADLINE_EXCEEDED:
                return None  # not cached, so the next request retries
        except (ValueError, TypeError, LookupError, AttributeError):
            pass  # the response is not from Ollama's native API
        self._context_lengths[request.model] = context_length
        return context_length

    def _get_loaded_context_length(self, request: Request) -> int | None:
        names = (request.model.lower(), f"{request.model.lower()}:latest")
        body = self._call_native_api("/api/ps", None, request.deadline)
        for model in orjson.loads(body)["models"]:
            if model["name"].lower() in names:
                return get_count(model, "context_length") or None
        return None

    def _call_native_api(self, path: str, fields: JsonObject | None, deadline: Deadline) -> bytes:
        address = self._server.address
        url = address.origin + address.path.removesuffix("/v1") + path
        return self._fetch(url, jsonio.dumps(fields) if fields else None, deadline)


def _estimate_max_tokens(request: Request) -> int:
    """Return an upper bound: one token per byte."""
    return request.estimate_prompt_tokens() * BYTES_PER_TOKEN


def _has_generation_finished(completion: ResponseCompleted) -> bool:
    error = completion.error
    return error is None or error.exit_status in (ExitStatus.TRUNCATED, ExitStatus.INVALID)


def _is_truncation_possible(request: Request, reported_tokens: int, context_length: int) -> bool:
    """Truncation leaves the context at least half full, less any entire messages it drops."""
    if not reported_tokens:
        return True
    previous_messages = [m for m in request.messages[:-1] if m["role"] not in SYSTEM_ROLES]
    max_dropped_tokens = _estimate_max_tokens(Request(request.model, previous_messages))
    return reported_tokens + max_dropped_tokens >= 0.45 * context_length


def _build_native_request(request: Request) -> JsonObject:
    return {
        "model": request.model,
        "messages": [_build_native_message(message) for message in request.get_all_messages()],
        "tools": [tool for tool in request.tools if "function" in tool],
        "stream": False,
        "truncate": False,
        "options": {"num_predict": 1},
    }


def _build_native_message(message: Message) -> JsonObject:
    parts = get_content_parts(message)
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    calls = [ToolCall.from_message_dict(call) for call in message.get("tool_calls") or ()]
    return {
        "role": message["role"],
        "content": get_message_text(message),
        "images": [url.partition(";base64,")[2] for url in urls],
        "tool_calls": [{"function": {"name": c.name, "arguments": c.arguments}} for c in calls],
    }
