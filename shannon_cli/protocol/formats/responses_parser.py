"""Parses Responses events.

A response is a sequence of output items. Each is sent up to three times: as deltas, in its `done`
event, and in the final event. Servers may omit any of these, so each copy adds what is missing.
"""

from typing import Any

from shannon_cli.core.events import ReasoningDelta, TextDelta
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.usage import Usage, get_count
from shannon_cli.protocol.response_accumulator import ResponseAccumulator, require_string
from shannon_cli.protocol.text_deltas import ParagraphWriter

_CLIENT_SIDE_CALL_TYPES = (
    "apply_patch_call",
    "computer_call",
    "custom_tool_call",
    "local_shell_call",
    "mcp_approval_request",
)


class StreamParser:
    def __init__(self, response: ResponseAccumulator) -> None:
        self._response = response
        self._done_items: list[JsonObject] = []
        self._content_writer = ParagraphWriter(response.text, TextDelta)
        self._reasoning_writer = ParagraphWriter(response.text, ReasoningDelta)
        self._message_writer = self._content_writer  # for the current message
        self._emitted_character_count = 0  # across all messages
        self._done_character_count = 0
        self._call_index: Any = None  # of the most recently started tool call

    def parse_chunk(self, chunk: JsonObject) -> None:
        event_type = chunk.get("type")
        if event_type == "response.output_text.delta":  # fast path
            self._add_message_text(chunk["delta"], chunk.get("logprobs"))
        elif isinstance(event_type, str) and event_type.endswith(".delta"):
            self._read_other_delta(event_type, chunk)
        else:
            self._read_lifecycle_event(event_type, chunk)

    def _read_lifecycle_event(self, event_type: Any, chunk: JsonObject) -> None:
        match event_type:
            case "response.output_text.annotation.added":
                self._response.add_annotations([chunk["annotation"]])
            case "response.output_item.added":
                self._start_item(chunk.get("output_index"), chunk["item"])
            case "response.output_item.done":
                self._finish_item(chunk.get("output_index"), chunk["item"])
            case "response.created":
                self._response.set_model(chunk["response"].get("model"))
            case "response.completed" | "response.incomplete" | "response.failed":
                status = event_type.removeprefix("response.")
                self._finish_response(status, chunk.get("response") or {})
            case "error":
                self._response.record_stream_error(chunk)

    def get_metadata_items(self) -> list[JsonObject]:
        """Reasoning and commentary must be sent back with the exact items that followed them."""
        item_types = [item["type"] for item in self._done_items]
        call_count = len(self._response.tool_calls.partial_calls)
        has_every_call = item_types.count("function_call") == call_count
        has_commentary = any(item.get("phase") == "commentary" for item in self._done_items)
        if has_every_call and ("reasoning" in item_types or has_commentary):
            return self._done_items
        return []

    def _read_other_delta(self, event_type: str, chunk: JsonObject) -> None:
        match event_type:
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                self._reasoning_writer.add_text(chunk["delta"])
            case "response.refusal.delta":
                self._response.add_refusal(chunk["delta"])
            case "response.function_call_arguments.delta":
                index = chunk.get("output_index", self._call_index)
                self._response.add_tool_call_fragment(index, arguments=chunk["delta"])
            case "response.audio.delta" | "response.output_audio.delta":
                self._response.record_unsupported_content("audio")

    def _add_message_text(self, text: str, logprobs: Any) -> None:
        self._message_writer.add_text(text)
        self._emitted_character_count += len(text)
        if logprobs and self._message_writer is self._content_writer:
            self._response.add_logprobs(logprobs)

    def _start_item(self, index: Any, item: JsonObject) -> None:
        if item["type"] == "message":
            self._start_message(item)
        elif item["type"] == "function_call":
            self._start_tool_call(index, item)

    def _start_message(self, item: JsonObject) -> None:
        is_commentary = item.get("phase") == "commentary"
        self._message_writer = self._reasoning_writer if is_commentary else self._content_writer
        self._message_writer.start_paragraph()

    def _start_tool_call(self, index: Any, item: JsonObject) -> None:
        call_id = item.get("call_id") or item.get("id")
        self._call_index = call_id if index is None else index
        if self._call_index not in self._response.tool_calls.by_index:
            self._response.add_tool_call_fragment(self._call_index, call_id, item.get("name"))

    def _finish_item(self, index: Any, item: JsonObject) -> None:
        response = self._response
        item_type = require_string(item["type"])
        if item_type == "message":
            self._finish_message(item)
        elif item_type == "function_call":
            self._start_tool_call(index, item)
            if item.get("arguments"):
                response.tool_calls.by_index[self._call_index].argument_fragments.clear()
                response.add_tool_call_fragment(self._call_index, arguments=item["arguments"])
        elif item_type == "web_search_call":
            action = item.get("action") or {}
            response.add_sources(action.get("sources") or [])
        self._done_items.append(response.track_size(item))

    def _finish_message(self, item: JsonObject) -> None:
        had_no_deltas = self._emitted_character_count <= self._done_character_count
        if had_no_deltas:
            self._start_message(item)
        for part in item.get("content") or ():
            if part["type"] == "output_text":
                self._finish_text(part)
            elif part["type"] == "refusal":
                if not self._response.refusal:
                    self._response.add_refusal(part["refusal"])
            elif "image" in part["type"] or "audio" in part["type"]:
                self._response.record_unsupported_content(f"a part of type {part['type']}")

    def _finish_text(self, part: JsonObject) -> None:
        text = part["text"]
        self._done_character_count += len(text)
        missing_character_count = self._done_character_count - self._emitted_character_count
        if missing_character_count > 0:
            logprobs = part.get("logprobs") if missing_character_count == len(text) else None
            self._add_message_text(text[-missing_character_count:], logprobs)

    def _finish_response(self, event_status: str, payload: JsonObject) -> None:
        response = self._response
        response.set_model(payload.get("model"))
        self._read_usage(payload.get("usage"))
        output = payload.get("output") or []
        self._read_output(output)
        self._record_unsupported_items([*self._done_items, *output])
        self._read_final_status({event_status, str(payload.get("status"))}, payload)
        response.end_stream(saw_terminator=True)

    def _read_output(self, output: list[JsonObject]) -> None:
        self._done_character_count = 0
        had_calls = bool(self._response.tool_calls.partial_calls)
        for index, item in enumerate(output):
            if item["type"] == "message":
                self._finish_message(item)
            elif item["type"] == "function_call" and not had_calls:
                self._finish_item(index, item)

    def _record_unsupported_items(self, items: list[JsonObject]) -> None:
        """Record images, and non-function calls that the server did not resolve with an output."""
        resolved_ids = {item.get("call_id") for item in items if item["type"].endswith("_output")}
        for item in items:
            item_type, call_id = item["type"], item.get("call_id")
            if item_type == "image_generation_call":
                self._response.record_unsupported_content("an image")
            elif item_type == "function_call" or (call_id and call_id in resolved_ids):
                continue
            elif call_id or item_type in _CLIENT_SIDE_CALL_TYPES:
                self._response.record_unsupported_content(f"a call of type {item_type}")

    def _read_final_status(self, statuses: set[str], payload: JsonObject) -> None:
        response = self._response
        if "failed" in statuses or payload.get("error"):
            response.record_stream_error(payload.get("error") or "the response status is failed")
        elif incomplete_statuses := statuses & {"incomplete", "cancelled"}:
            details = payload.get("incomplete_details") or {}
            response.set_finish_reason(details.get("reason") or min(incomplete_statuses))
        else:
            has_calls = response.tool_calls.partial_calls
            response.set_finish_reason("tool_calls" if has_calls else "stop")
            if response.request and response.request.token_limit:
                response.detect_truncation_from_usage(response.request.token_limit)

    def _read_usage(self, usage: JsonObject | None) -> None:
        if not usage:
            return
        counts = Usage.from_counts(
            get_count(usage, "input_tokens"),
            get_count(usage, "output_tokens"),
            get_count(usage, "input_tokens_details", "cached_tokens"),
            get_count(usage, "output_tokens_details", "reasoning_tokens"),
        )
        self._response.set_normalized_usage(counts, usage, is_final=True)
