"""Parses Messages events. A response is a sequence of content blocks: a start, then deltas."""

from typing import Any

from shannon_cli.core import jsonio
from shannon_cli.core.events import ReasoningDelta, TextDelta
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.usage import Usage, get_count
from shannon_cli.protocol.formats.messages_encoder import DEFAULT_MAX_TOKENS
from shannon_cli.protocol.response_accumulator import ResponseAccumulator, require_string
from shannon_cli.protocol.text_deltas import ParagraphWriter

_MEDIA_BLOCK_TYPES = ("image", "audio", "video", "document")


class _ContentBlock:
    """The initial fields of a content block, and the fragments that deltas append to them."""

    def __init__(self, initial_fields: JsonObject) -> None:
        self.initial_fields = initial_fields
        self.fragments: dict[str, list[str]] = {}

    def to_dict(self) -> JsonObject:
        block = dict(self.initial_fields)
        for field, fragments in self.fragments.items():
            text = "".join(fragments)
            if field == "input":
                block[field] = _parse_server_tool_input(text)
            else:
                block[field] = f"{block.get(field) or ''}{text}"
        return block


class StreamParser:
    def __init__(self, response: ResponseAccumulator) -> None:
        self._response = response
        self._blocks: dict[Any, _ContentBlock] = {}
        self._usage: JsonObject = {}
        self._content_writer = ParagraphWriter(response.text, TextDelta)
        self._block_is_cited = False

    def parse_chunk(self, chunk: JsonObject) -> None:
        match chunk.get("type"):
            case "content_block_delta":
                self._read_delta(chunk["index"], chunk["delta"])
            case "content_block_start":
                self._start_block(chunk["index"], chunk["content_block"])
            case "message_start":
                self._response.set_model(chunk["message"].get("model"))
                self._read_usage(chunk["message"].get("usage"), is_final=False)
            case "message_delta":
                self._read_usage(chunk.get("usage"), is_final=True)
                self._read_stop_reason(chunk.get("delta") or {})
            case "message_stop":
                self._response.end_stream(saw_terminator=True)
            case "error":
                self._response.record_stream_error(chunk)

    def get_metadata_items(self) -> list[JsonObject]:
        blocks = [block.to_dict() for block in self._blocks.values()]
        if all(block["type"] in ("text", "tool_use") for block in blocks):
            return []
        return blocks

    def _start_block(self, index: Any, block: JsonObject) -> None:
        response = self._response
        block_type = require_string(block["type"])
        if block_type == "text":
            self._start_text(block)
        else:
            self._content_writer.start_paragraph()
        if block_type == "tool_use":
            self._start_tool_call(index, block)
        elif block_type == "thinking":
            response.text.add_delta(ReasoningDelta, block.get("thinking") or "")
        elif block_type == "web_search_tool_result":
            response.add_sources(_extract_search_results(block))
        elif block_type in _MEDIA_BLOCK_TYPES:
            response.record_unsupported_content(f"a block of type {block_type}")
        if block_type in ("text", "tool_use"):  # stored elsewhere; a placeholder records the order
            block = {"type": block_type}
        self._blocks[index] = _ContentBlock(response.track_size(block))

    def _start_text(self, block: JsonObject) -> None:
        """Start a text block. A cited passage is a separate block, even in mid-sentence."""
        follows_cited_block = self._block_is_cited
        self._block_is_cited = block.get("citations") is not None
        if not follows_cited_block and not self._block_is_cited:
            self._content_writer.needs_separator = True
        self._response.add_annotations(block.get("citations") or [])
        self._content_writer.add_text(block.get("text") or "")

    def _start_tool_call(self, index: Any, block: JsonObject) -> None:
        arguments = None
        if block.get("input"):
            chunk = self._response.parse_chunk_losslessly()
            arguments = jsonio.to_text(chunk["content_block"]["input"])
        self._response.add_tool_call_fragment(index, block.get("id"), block.get("name"), arguments)

    def _read_delta(self, index: Any, delta: JsonObject) -> None:
        match delta["type"]:
            case "text_delta":
                self._content_writer.add_text(delta["text"])
            case "thinking_delta":
                self._response.text.add_delta(ReasoningDelta, delta["thinking"])
                self._append_fragment(index, "thinking", delta["thinking"])
            case "signature_delta":
                self._append_fragment(index, "signature", delta["signature"])
            case "citations_delta":
                self._block_is_cited = True
                self._content_writer.needs_separator = False
                self._response.add_annotations([delta["citation"]])
            case "input_json_delta" if self._blocks[index].initial_fields["type"] == "tool_use":
                self._response.add_tool_call_fragment(index, arguments=delta["partial_json"])
            case "input_json_delta":  # of a server-side tool
                self._append_fragment(index, "input", delta["partial_json"])

    def _append_fragment(self, index: Any, field: str, text: str) -> None:
        if index not in self._blocks:
            self._blocks[index] = _ContentBlock(self._response.track_size({"type": "thinking"}))
        fragments = self._blocks[index].fragments.setdefault(field, [])
        fragments.append(self._response.track_size(require_string(text)))

    def _read_stop_reason(self, delta: JsonObject) -> None:
        response = self._response
        reason = delta.get("stop_reason")
        if reason:
            response.set_finish_reason(reason)
        if reason == "refusal":
            details = delta.get("stop_details") or {}
            response.add_refusal(details.get("explanation") or "no explanation")
        elif reason != "stop_sequence" and response.request:
            token_limit = response.request.token_limit or DEFAULT_MAX_TOKENS
            response.detect_truncation_from_usage(token_limit)

    def _read_usage(self, usage: JsonObject | None, is_final: bool) -> None:
        """Merge `usage`. Counts are cumulative, and a later event may omit some of them."""
        if not usage:
            return
        self._response.track_size(usage)
        self._usage |= {name: value for name, value in usage.items() if value}
        cached_tokens = get_count(self._usage, "cache_read_input_tokens")
        input_tokens = get_count(self._usage, "input_tokens") + cached_tokens
        input_tokens += get_count(self._usage, "cache_creation_input_tokens")
        output_tokens = get_count(self._usage, "output_tokens")
        reasoning_tokens = get_count(self._usage, "output_tokens_details", "thinking_tokens")
        counts = Usage.from_counts(input_tokens, output_tokens, cached_tokens, reasoning_tokens)
        self._response.set_normalized_usage(counts, self._usage, is_final)


def _extract_search_results(block: JsonObject) -> list[JsonObject]:
    results = block["content"]
    if not isinstance(results, list):  # a search error, which the server reports to the model
        return []
    return [{"title": result.get("title"), "url": result.get("url")} for result in results]


def _parse_server_tool_input(text: str) -> Any:
    try:
        return jsonio.repair_nested_surrogates(jsonio.loads(text), 1)
    except ValueError:
        return {}  # the server already ran this call, and client-side calls are unaffected
