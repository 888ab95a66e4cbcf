"""Replays a recorded stream through the same validation as a live response."""

from collections.abc import Iterator

from shannon_cli.client.request_builder import require_distinct_paths, resolve_response_format
from shannon_cli.config.loader import Settings
from shannon_cli.config.targets import TargetResolver
from shannon_cli.core.errors import IncompleteResponseError, wrap_os_error
from shannon_cli.core.events import RequestStarted
from shannon_cli.core.interfaces import EventStream
from shannon_cli.core.request import Request
from shannon_cli.middleware.cost import CostMiddleware, PriceTable
from shannon_cli.middleware.validation import ResponseValidator, ValidationMiddleware
from shannon_cli.protocol.reader import read_recording
from shannon_cli.system import streams


class Recording:
    """A backend that reads its response from a file or, for the path "-", from stdin."""

    def __init__(self, settings: Settings, path: str) -> None:
        output = settings.output
        require_distinct_paths(input=path, output=output.path, tool_calls=output.tool_calls_file)
        _, output_validator = resolve_response_format(settings)
        self.validator = ResponseValidator(settings.validation.allow_truncated, output_validator)
        self._settings = settings
        with wrap_os_error(f"read {path}"):
            self._fd = 0 if path == "-" else streams.open_binary(path)
        self._target = TargetResolver(settings).resolve_targets()[0].target  # only for its price

    def replay_events(self, is_streaming_output: bool) -> EventStream:
        prices = PriceTable(self._settings.server.get_prices(), self._target.provider)
        backend = CostMiddleware(self, prices)
        validated_backend = ValidationMiddleware(backend, self.validator, is_streaming_output)
        return validated_backend.stream_events(Request(self._target.model))

    def stream_events(self, request: Request) -> EventStream:
        yield RequestStarted(0, None, request.model)
        yield from read_recording(self._iter_chunks(), not self._settings.server.no_end_mark)

    def _iter_chunks(self) -> Iterator[bytes]:
        with wrap_os_error("read the stream", IncompleteResponseError):
            while chunk := streams.read_chunk(self._fd):
                yield chunk
