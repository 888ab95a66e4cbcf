"""Builds a `RequestResult` from a stream of events."""

from contextlib import closing

from shannon_cli.core.errors import IncompleteResponseError, ShannonError
from shannon_cli.core.events import (
    ContentDelta,
    Event,
    RequestAborted,
    RequestStarted,
    ResponseCompleted,
    TextDelta,
    ToolCallsStarted,
    ToolResult,
)
from shannon_cli.core.interfaces import EventStream
from shannon_cli.core.response import ModelResponse
from shannon_cli.core.result import RequestResult
from shannon_cli.core.usage import EMPTY_USAGE_TOTALS, UsageTotals

INTERRUPTED_COMPLETION = ResponseCompleted(IncompleteResponseError("interrupted in flight"))
_TOOL_LOOP_INTERRUPTED_ERROR = IncompleteResponseError("interrupted between tool iterations")


class ResultAccumulator:
    """Consumes the events of one prompt, and can return its result at any time.

    The result is a failure until a `ResponseCompleted` event reports success, so an interrupted
    run also has a result, with the text received so far.
    """

    def __init__(self, max_text_chars: float = float("inf")) -> None:
        """A response's text is discarded once it exceeds `max_text_chars`, to bound memory."""
        self._max_text_chars = max_text_chars
        self._totals = EMPTY_USAGE_TOTALS
        self._best_partial_response: ModelResponse | None = None
        # The latest response that had both text and tool calls.
        self._preamble_response: ModelResponse | None = None
        self._tool_results: list[ToolResult] = []
        self._reset_response(None)

    def _reset_response(self, start: RequestStarted | None) -> None:
        self._start = start
        self._completion = INTERRUPTED_COMPLETION
        self._is_in_flight = start is not None
        self._text_deltas: list[str] = []
        self._reasoning_deltas: list[str] = []
        self._character_count = 0
        self.has_text_started = False

    @classmethod
    def without_text(cls) -> "ResultAccumulator":
        return cls(max_text_chars=0)

    def observe_events(self, events: EventStream) -> EventStream:
        """Yield each of `events` after passing it to `add_event`."""
        with closing(events):
            for event in events:
                self.add_event(event)
                yield event

    def add_event(self, event: Event) -> None:
        if isinstance(event, ContentDelta):
            self._add_text(event)
        elif isinstance(event, RequestStarted):
            if self._character_count:
                self._best_partial_response = self._select_best_response(self.get_response())
            self._reset_response(event)
        elif isinstance(event, ResponseCompleted):
            self._finish_response(event)
        elif isinstance(event, ToolCallsStarted):
            self._start_tool_iteration(event.preamble)
        elif isinstance(event, ToolResult):
            self._tool_results.append(event)
        elif isinstance(event, RequestAborted):
            self._completion = self._completion._replace(error=event.error)

    @property
    def error(self) -> ShannonError | None:
        return self._completion.error

    def get_response(self) -> ModelResponse:
        """Return the latest response, which may still be in flight."""
        text, reasoning = "".join(self._text_deltas), "".join(self._reasoning_deltas)
        if not self._is_in_flight:  # avoids copying a long text on each call
            self._text_deltas, self._reasoning_deltas = [text], [reasoning]
        return ModelResponse(self._start, self._completion, text, reasoning)

    def get_result(self) -> RequestResult:
        response = self.get_response()
        totals = self._totals
        if self._is_in_flight:
            totals = totals.merge_with(UsageTotals(request_count=1))
        partial_response: ModelResponse | None = self._select_best_response(response)
        if partial_response is response:
            partial_response = None if response.text else self._preamble_response
        return RequestResult(response, totals, partial_response, tuple(self._tool_results))

    def _start_tool_iteration(self, preamble: str) -> None:
        """Store `preamble` separately: text that accompanies tool calls is not the answer."""
        self._completion = self._completion._replace(
            error=_TOOL_LOOP_INTERRUPTED_ERROR, validated_output=None
        )
        if preamble.strip():
            completion = self._completion._replace(tool_calls=())
            self._preamble_response = ModelResponse(self._start, completion, preamble)
        self._text_deltas, self._best_partial_response = [], None

    def _add_text(self, event: ContentDelta) -> None:
        self._character_count += len(event.text)
        if isinstance(event, TextDelta):
            self.has_text_started = True
            self._text_deltas.append(event.text)
        else:
            self._reasoning_deltas.append(event.text)
        if self._character_count > self._max_text_chars:
            self._text_deltas, self._reasoning_deltas = [], []

    def _finish_response(self, completion: ResponseCompleted) -> None:
        self._completion = completion
        self._is_in_flight = False
        totals = UsageTotals(1, completion.usage, completion.cost)
        if completion.is_cached:
            totals = UsageTotals(cost=0.0)
        self._totals = self._totals.merge_with(totals)

    def _select_best_response(self, latest: ModelResponse) -> ModelResponse:
        """Return the best partial response if it is longer than `latest`, otherwise `latest`."""
        candidates = (latest, self._best_partial_response or latest)
        return max(candidates, key=lambda response: (len(response.text), len(response.reasoning)))
