"""The state of a response in progress, which the parser of each wire format updates."""

from typing import Any, TypeVar

from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import ShannonError, truncate_for_display
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.request import Request
from shannon_cli.core.usage import Usage, get_count
from shannon_cli.protocol.errors import build_stream_error, make_size_limit_error
from shannon_cli.protocol.text_deltas import TextBuffer
from shannon_cli.protocol.tool_calls import PartialToolCall, ToolCallAccumulator

T = TypeVar("T")

COMPLETE_FINISH_REASONS = (None, "stop", "tool_calls")
# Maps other providers' finish reasons to those of Chat Completions.
_FINISH_REASON_ALIASES = {
    **dict.fromkeys(("end_turn", "stop_sequence", "eos", "eos_token", "complete"), "stop"),
    **dict.fromkeys(("tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_length"), "length"),
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_LITELLM_MIN_TOKEN_LIMIT = 16  # LiteLLM raises a lower token limit to this value
# Per-item overhead, so that an unbounded number of tiny items also reaches the size limit.
_STRING_OVERHEAD_BYTES = 8
_OBJECT_OVERHEAD_BYTES = 64


class ResponseAccumulator:
    def __init__(self, request: Request | None) -> None:
        self.request = request  # None for a recording
        self.text = TextBuffer(request)
        self.tool_calls = ToolCallAccumulator()
        self.error: ShannonError | None = None
        self.finish_reason: str | None = None
        self.refusal: list[str] = []
        self.unsupported_content: str | None = None  # such as "an image"
        self.model: str | None = None
        self.usage: Usage | None = None
        self.usage_is_final = False
        self.sources: list[Any] = []
        self.annotations: list[Any] = []
        self.logprobs: list[Any] = []
        self.has_stream_ended = False
        self.saw_terminator = False
        self.raw_chunk = b""  # the chunk that is being parsed
        self._retained_bytes = 0

    def record_error(self, error: ShannonError) -> None:
        """Store `error` unless one is already stored, and discard all later text."""
        if self.error is None:
            self.error = error
        self.text.close()

    def record_stream_error(self, payload: Any) -> None:
        """Record an error that the server sent in the stream, given its JSON `payload`."""
        self.record_error(build_stream_error(payload))

    def end_stream(self, saw_terminator: bool) -> None:
        self.has_stream_ended = True
        self.saw_terminator = saw_terminator

    def set_finish_reason(self, reason: str) -> None:
        # A later "stop" must not overwrite an earlier "length".
        if self.finish_reason in COMPLETE_FINISH_REASONS:
            self.finish_reason = _normalize_finish_reason(reason)

    def detect_truncation_from_reason(self, reason: str) -> None:
        """Apply an upstream provider's `reason` only if it means truncation; most are unknown."""
        if _normalize_finish_reason(reason) == "length":
            self.set_finish_reason("length")

    def detect_truncation_from_usage(self, token_limit: int) -> None:
        """Report truncation if the output token count equals `token_limit`.

        Some servers report a truncated response as complete. A higher count means that the model
        ignores the limit.
        """
        effective_limits = (token_limit, max(token_limit, _LITELLM_MIN_TOKEN_LIMIT))
        if self.usage and self.usage.completion_tokens in effective_limits:
            self.set_finish_reason("length")

    def add_refusal(self, text: str) -> None:
        self.refusal.append(self.track_size(require_string(text)))

    def record_unsupported_content(self, description: str) -> None:
        if self.unsupported_content is None:
            description = jsonio.repair_surrogates(description)
            self.unsupported_content = truncate_for_display(description, 100)

    def add_tool_call_fragment(
        self, index: Any, call_id: Any = None, name: Any = None, arguments: Any = None
    ) -> PartialToolCall:
        call_id, name = require_string(call_id or ""), require_string(name or "")
        if self.tool_calls.is_new_call(index, call_id, name):
            self.track_size([index, call_id, name])
        arguments = self.track_size(require_string(arguments or ""))
        return self.tool_calls.add_fragment(index, call_id, name, arguments)

    def add_sources(self, sources: list[Any]) -> None:
        self.sources += jsonio.repair_nested_surrogates(self.track_size(sources))

    def add_annotations(self, annotations: list[Any]) -> None:
        self.annotations += jsonio.repair_nested_surrogates(self.track_size(annotations))

    def extract_cited_sources(self) -> list[Any]:
        """Return the title and URL of each page cited in `annotations`, without duplicates."""
        sources_by_url: dict[str, Any] = {}
        for annotation in self.annotations:
            is_object = isinstance(annotation, dict)
            citation = annotation.get("url_citation", annotation) if is_object else None
            if isinstance(citation, dict) and isinstance(url := citation.get("url"), str):
                sources_by_url.setdefault(url, {"title": citation.get("title"), "url": url})
        return list(sources_by_url.values())

    def add_logprobs(self, tokens: list[Any] | None) -> None:
        if tokens and (self.request is None or _is_logprobs_requested(self.request)):
            self.logprobs += jsonio.repair_nested_surrogates(self.track_size(tokens))

    def set_model(self, model: Any) -> None:
        if model and isinstance(model, str):
            self.model = jsonio.repair_surrogates(model)

    def set_usage(self, reported: Any) -> None:
        if reported and isinstance(reported, dict):
            self.usage = Usage(jsonio.repair_nested_surrogates(reported))
            self.usage_is_final = True

    def set_normalized_usage(self, counts: Usage, original: JsonObject, is_final: bool) -> None:
        """Set usage converted from another format, with the total and cost of `original`."""
        total_tokens = max(counts.total_tokens, get_count(original, "total_tokens"))
        reported = counts.reported | {"total_tokens": total_tokens}
        if original.get("cost") is not None:
            reported["cost"] = original["cost"]
        self.set_usage(reported)
        self.usage_is_final = is_final

    def track_size(self, value: T) -> T:
        """Count a retained `value` against `MAX_RESPONSE_METADATA_BYTES`, and return it."""
        if isinstance(value, str):
            self._retained_bytes += len(value) + _STRING_OVERHEAD_BYTES
        else:
            serialized = jsonio.dumps(jsonio.repair_nested_surrogates(value))
            self._retained_bytes += len(serialized) + _OBJECT_OVERHEAD_BYTES
        if self._retained_bytes > limits.MAX_RESPONSE_METADATA_BYTES:
            subject = "the response metadata (tool calls, sources and signed reasoning)"
            raise make_size_limit_error(subject, limits.MAX_RESPONSE_METADATA_BYTES)
        return value

    def parse_chunk_losslessly(self) -> Any:
        """Parse `raw_chunk` again, preserving the long numbers that orjson rounds."""
        return jsonio.loads(self.raw_chunk.decode())


def require_string(value: Any) -> str:
    """Return `value`, or raise TypeError now, while its chunk can be reported as malformed."""
    if type(value) is not str:
        raise TypeError(f"expected str, got {type(value).__name__}")
    return value


def _normalize_finish_reason(reason: str) -> str:
    reason = truncate_for_display(jsonio.repair_surrogates(reason.lower()), 80)
    return _FINISH_REASON_ALIASES.get(reason, reason)


def _is_logprobs_requested(request: Request) -> bool:
    extra = request.extra
    is_included = "logprobs" in str(extra.get("include"))  # the Responses API's parameter
    return is_included or bool(extra.get("logprobs") or extra.get("top_logprobs"))
