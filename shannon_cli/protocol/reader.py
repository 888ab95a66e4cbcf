"""Decodes an HTTP response into events. The caller performs all I/O."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import orjson

from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, IncompleteResponseError, ShannonError
from shannon_cli.core.events import Event, KeepAlive, ResponseCompleted
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import ProviderMetadata, ToolCall
from shannon_cli.core.request import Request
from shannon_cli.core.target import Server
from shannon_cli.protocol import completeness, formats, sse
from shannon_cli.protocol.errors import build_http_error, make_malformed_chunk_error
from shannon_cli.protocol.response_accumulator import ResponseAccumulator

# Raised by a malformed chunk and caught once here, so that parsers need no structural checks.
_MALFORMED_CHUNK_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]  # with lowercase names
    chunks: Iterable[bytes]  # the body; raises ShannonError if the connection fails


def read_response(http_response: HttpResponse, request: Request, server: Server) -> Iterator[Event]:
    """Yield the events of one response. The last is a `ResponseCompleted`, which has any error."""
    return _ResponseReader(request, server, server.capabilities.end_mark).read_events(http_response)


def read_recording(chunks: Iterable[bytes], requires_terminator: bool) -> Iterator[Event]:
    """Like `read_response`, for a recorded body. The first chunk determines the wire format."""
    http_response = HttpResponse(200, {}, chunks)
    return _ResponseReader(None, None, requires_terminator).read_events(http_response)


class _ResponseReader:
    def __init__(
        self, request: Request | None, server: Server | None, requires_terminator: bool
    ) -> None:
        self._server = server
        self._requires_terminator = requires_terminator
        self._response = ResponseAccumulator(request)
        self._decoder = sse.SseDecoder()
        self._api = server.api if server else "chat"
        self._detected_api: str | None = None
        self._parser: formats.StreamParser | None = None
        self._parse_chunk: Callable[[JsonObject], None] = self._parse_first_chunk

    def read_events(self, http_response: HttpResponse) -> Iterator[Event]:
        """Run the five steps of a correct reader, numbered as in the vendor's streaming page."""
        status, headers, body = http_response
        response, decoder = self._response, self._decoder
        try:
            # 1. An error before the stream is plain JSON with its own HTTP status.
            if not 200 <= status < 300:
                raise build_http_error(status, headers, body)
            # 2. Split the body into lines, buffering a partial line for the next read.
            for lines in decoder.split_lines(_to_event_stream(body)):
                # 3. Skip empty lines and comments.
                for data in decoder.iter_payloads(lines):
                    # 4. Stop at [DONE]. In the other formats the terminator is a chunk.
                    if data == sse.DONE_SENTINEL:
                        response.end_stream(saw_terminator=self._api == "chat")
                        break
                    # 5. Check every chunk for an error. Keep reading, since usage may follow.
                    chunk = self._decode_json(data)
                    if "error" in chunk and chunk["error"] not in (None, False, ""):
                        response.record_stream_error(chunk["error"])
                    self._parse_chunk(chunk)
                    if response.has_stream_ended:
                        break
                if events := response.text.drain_events():
                    yield from events
                elif decoder.saw_comment:
                    yield KeepAlive()
                if response.has_stream_ended:
                    break
        except ShannonError as error:
            response.record_error(error)
        except _MALFORMED_CHUNK_ERRORS as error:
            response.record_error(make_malformed_chunk_error(response.raw_chunk, error))
        yield from response.text.flush_events()
        yield self._build_completion_event()

    def _decode_json(self, data: bytes) -> Any:
        self._response.raw_chunk = data
        try:
            return orjson.loads(data)
        except ValueError:
            # orjson rejects a lone surrogate, whose partner may be in the next delta.
            self._response.text.may_split_surrogates = True
            return json.loads(data.decode(), parse_int=_parse_int_like_orjson)

    def _parse_first_chunk(self, chunk: JsonObject) -> None:
        """Create the stream parser. Later chunks are dispatched to it directly."""
        self._detected_api = formats.detect_api_format(chunk)
        if self._server is None and self._detected_api:
            self._api = self._detected_api
        self._parser = formats.get_parser_class(self._api)(self._response)
        self._parse_chunk = self._parser.parse_chunk
        self._parse_chunk(chunk)

    def _build_completion_event(self) -> ResponseCompleted:
        response = self._response
        self._record_framing_errors()
        calls: list[ToolCall] = []
        try:
            calls = completeness.validate_response(response, self._requires_terminator)
        except ShannonError as error:
            response.record_error(error)
        if response.refusal and response.finish_reason == "length":
            response.finish_reason = "content_filter"
        return ResponseCompleted(
            error=response.error,
            tool_calls=calls,
            finish_reason=response.finish_reason,
            usage=response.usage,
            model=response.model,
            sources=response.sources or response.extract_cited_sources(),
            annotations=response.annotations,
            logprobs={"content": response.logprobs} if response.logprobs else None,
            provider_metadata=self._build_provider_metadata() if calls else None,
            character_count=response.text.character_count,
            invalid_tool_calls=response.tool_calls.get_raw_calls() if response.error else (),
        )

    def _record_framing_errors(self) -> None:
        """Record a wire format mismatch or a partial last line, which no parser can detect."""
        response = self._response
        has_output = response.text.character_count or response.tool_calls.partial_calls
        is_mismatch = self._detected_api not in (None, self._api)
        if is_mismatch and not has_output and not response.finish_reason:
            message = f"expected a {self._api} stream, but received a {self._detected_api} stream"
            code = ErrorCode.API_FORMAT_MISMATCH
            response.record_error(IncompleteResponseError(message, code=code))
        if self._decoder.ended_with_partial_line and not response.has_stream_ended:
            message = f"{completeness.MISSING_TERMINATOR_MESSAGE}, in the middle of a line"
            response.record_error(IncompleteResponseError(message, is_retryable=True))

    def _build_provider_metadata(self) -> ProviderMetadata | None:
        assert self._parser is not None
        items = self._parser.get_metadata_items()
        if not items:
            return None
        # Each item already passed the nesting limit, which excludes the list and item wrappers.
        items = jsonio.repair_nested_surrogates(items, depth=-2)
        metadata: ProviderMetadata = {"api": self._api, "items": items}
        if self._server:
            metadata["server"] = self._server.address.normalized_url
        return metadata


def _to_event_stream(body: Iterable[bytes]) -> Iterator[bytes]:
    """Yield `body` unchanged, or converted to an event stream if it starts as JSON."""
    chunks = iter(body)
    for chunk in chunks:
        stripped = chunk.lstrip(sse.BOM + b" \t\r\n")
        if stripped.startswith((b"{", b"[")):
            from shannon_cli.protocol import non_streaming

            yield non_streaming.convert_to_stream(chain([stripped], chunks))
            return
        yield chunk
        if stripped:
            break
    yield from chunks


def _parse_int_like_orjson(text: str) -> int | float:
    """Parse a long integer as a float, as orjson does: it cannot serialize more than 64 bits."""
    return int(text) if len(text) < 19 else float(text)
