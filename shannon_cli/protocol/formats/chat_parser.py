"""Parses Chat Completions chunks, including the variants that compatible servers send."""

from itertools import groupby
from typing import Any

from shannon_cli.core import jsonio
from shannon_cli.core.events import ReasoningDelta, TextDelta
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.protocol.response_accumulator import ResponseAccumulator, require_string

_TEXT_FIELDS = frozenset(("role", "content", "reasoning_content", "reasoning", "reasoning_details"))
_RARE_CHUNK_FIELDS = frozenset(("sources", "citations", "search_results", "x_groq"))
_RARE_CHOICE_FIELDS = frozenset(("sources", "usage", "native_finish_reason"))
_MEDIA_DESCRIPTIONS = {"images": "an image", "audio": "audio", "videos": "a video"}
_MEDIA_PART_TYPES = ("image", "audio", "video", "file", "document")


class StreamParser:
    def __init__(self, response: ResponseAccumulator) -> None:
        self._response = response
        self._reasoning_details: list[JsonObject] = []
        self._reasoning_content: list[str] = []
        # Reasoning is sent back only with tool calls, so it is retained only if there are tools.
        request = response.request
        self._may_call_tools = bool(request and (request.tools or "tools" in request.extra))

    def parse_chunk(self, chunk: JsonObject) -> None:
        """Hot path: nearly every chunk is one text delta, so cheap tests guard all other cases."""
        choices = chunk.get("choices")
        if not choices:
            if "error" in (chunk.get("object"), chunk.get("type")):
                self._response.record_stream_error(chunk)
            self._read_response_metadata(chunk)
            return
        for choice in choices:
            if not choice.get("index"):  # a recording may have multiple choices
                self._read_choice(choice, choices)
        if (
            chunk.get("usage")
            or self._response.model is None
            or not _RARE_CHUNK_FIELDS.isdisjoint(chunk)
        ):
            self._read_response_metadata(chunk)

    def get_metadata_items(self) -> list[JsonObject]:
        items = _merge_signed_details(self._reasoning_details)
        if self._reasoning_content:
            items.append({"type": "reasoning_content", "text": "".join(self._reasoning_content)})
        for call in self._response.tool_calls.partial_calls:
            if call.extra_content:
                item = {"type": "extra_content", "call_id": call.id, "value": call.extra_content}
                items.append(item)
        return items

    def _read_choice(self, choice: JsonObject, choices: Any) -> None:
        if "error" in choice and choice["error"]:  # noqa: RUF019 (faster than get() per chunk)
            self._response.record_stream_error(choice["error"])
        delta = choice.get("delta")
        if delta is None:
            if choice.get("message") or choice.get("text"):
                raise ValueError("the choice has `message` or `text`, which would be lost")
        elif len(delta) == 1 and type(text := delta.get("content")) is str:
            self._response.text.add_delta(TextDelta, text)
        else:
            self._read_delta(delta, choices.index(choice))
        has_rare_field = not _RARE_CHOICE_FIELDS.isdisjoint(choice)
        if has_rare_field or choice.get("finish_reason") or choice.get("logprobs"):
            self._read_choice_metadata(choice)

    def _read_choice_metadata(self, choice: JsonObject) -> None:
        response = self._response
        if choice.get("finish_reason"):
            response.set_finish_reason(choice["finish_reason"])
        if choice.get("native_finish_reason"):  # OpenRouter's upstream finish reason
            response.detect_truncation_from_reason(choice["native_finish_reason"])
        if isinstance(choice.get("logprobs"), dict):
            response.add_logprobs(choice["logprobs"].get("content"))
        self._read_sources(choice.get("sources"))
        response.set_usage(choice.get("usage"))  # Kimi reports usage in the choice

    def _read_response_metadata(self, chunk: JsonObject) -> None:
        response = self._response
        if response.model is None or chunk.get("usage"):
            response.set_model(chunk.get("model"))
        if groq := chunk.get("x_groq"):
            response.set_usage(groq.get("usage"))
            if groq.get("error"):
                response.record_stream_error(groq["error"])
        response.set_usage(chunk.get("usage"))
        self._read_sources(chunk.get("sources") or _extract_perplexity_sources(chunk))

    def _read_sources(self, sources: Any) -> None:
        if sources:
            self._response.sources = jsonio.repair_nested_surrogates(_to_list(sources))

    def _read_delta(self, delta: JsonObject, choice_index: int) -> None:
        response = self._response
        self._read_reasoning(delta)
        content = delta.get("content")
        if isinstance(content, list):
            self._read_parts(content)
        elif content is not None:
            response.text.add_delta(TextDelta, content)
        if not _TEXT_FIELDS.issuperset(delta):
            self._read_non_text_fields(delta, choice_index)

    def _read_non_text_fields(self, delta: JsonObject, choice_index: int) -> None:
        response = self._response
        if delta.get("refusal"):
            response.add_refusal(delta["refusal"])
        if delta.get("annotations"):
            response.add_annotations(_to_list(delta["annotations"]))
        for field, description in _MEDIA_DESCRIPTIONS.items():
            if delta.get(field):
                response.record_unsupported_content(description)
        self._read_tool_calls(delta, choice_index)

    def _read_reasoning(self, delta: JsonObject) -> None:
        response = self._response
        reasoning_content = delta.get("reasoning_content")
        if reasoning_content is not None and self._may_call_tools:
            self._reasoning_content.append(response.track_size(require_string(reasoning_content)))
        text = reasoning_content or delta.get("reasoning")
        if text:
            response.text.add_delta(ReasoningDelta, text)
        for detail in delta.get("reasoning_details") or ():
            self._reasoning_details.append(response.track_size({"type": "", **detail}))
            if not text:
                detail_text = detail.get("text") or detail.get("summary") or ""
                response.text.add_delta(ReasoningDelta, detail_text)

    def _read_parts(self, parts: list[JsonObject]) -> None:
        response = self._response
        for part in parts:
            part_type = require_string(part["type"])
            if part_type == "thinking":
                response.text.add_delta(ReasoningDelta, _extract_thinking_text(part["thinking"]))
            elif part_type == "refusal":
                response.add_refusal(part["refusal"])
            elif any(media_type in part_type for media_type in _MEDIA_PART_TYPES):
                response.record_unsupported_content(f"a part of type {part_type}")
            elif "text" in part:
                response.text.add_delta(TextDelta, part["text"])

    def _read_tool_calls(self, delta: JsonObject, choice_index: int) -> None:
        if function := delta.get("function_call"):  # the deprecated predecessor of `tool_calls`
            name, arguments = function.get("name"), function.get("arguments")
            self._response.add_tool_call_fragment(0, None, name, arguments)
        for fragment_index, fragment in enumerate(delta.get("tool_calls") or ()):
            if fragment.get("function") or fragment.get("type") in (None, "", "function"):
                self._read_tool_call(fragment, choice_index, fragment_index)
            else:
                self._response.record_unsupported_content(f"a call of type {fragment['type']}")

    def _read_tool_call(self, fragment: JsonObject, choice_index: int, fragment_index: int) -> None:
        response = self._response
        function = fragment.get("function") or {}
        arguments = function.get("arguments")
        if arguments is not None and not isinstance(arguments, str):
            delta = response.parse_chunk_losslessly()["choices"][choice_index]["delta"]
            arguments = jsonio.to_text(delta["tool_calls"][fragment_index]["function"]["arguments"])
        index, call_id = fragment.get("index"), fragment.get("id")
        call = response.add_tool_call_fragment(index, call_id, function.get("name"), arguments)
        if fragment.get("extra_content"):
            call.extra_content = response.track_size(fragment["extra_content"])


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _extract_thinking_text(thinking: Any) -> str:
    if isinstance(thinking, str):
        return thinking
    return "".join(part.get("text", "") for part in thinking)


def _extract_perplexity_sources(chunk: JsonObject) -> list[Any]:
    """Return sources in the order of `citations`, which the text refers to by number."""
    results = _to_list(chunk.get("search_results") or [])
    citations = _to_list(chunk.get("citations") or [])
    if not citations:
        return results
    by_url = {result.get("url"): result for result in results}
    return [by_url.get(url, {"url": url}) if isinstance(url, str) else url for url in citations]


def _merge_signed_details(details: list[JsonObject]) -> list[JsonObject]:
    """Join the fragments of OpenRouter's `reasoning_details`. Return [] if none is signed."""
    if not any(detail.get("signature") or detail.get("data") for detail in details):
        return []
    groups = groupby(details, _get_detail_group_key)
    return [_merge_detail_fragments(list(fragments)) for _, fragments in groups]


def _get_detail_group_key(detail: JsonObject) -> object:
    if detail.get("data"):  # encrypted details are not fragmented, so they are never merged
        return id(detail)
    return detail["type"], detail.get("index")


def _merge_detail_fragments(fragments: list[JsonObject]) -> JsonObject:
    detail = dict(fragments[0])
    for fragment in fragments:
        detail |= {name: value for name, value in fragment.items() if value}
    for name in ("text", "summary"):
        if detail.get(name):
            detail[name] = "".join(str(fragment.get(name) or "") for fragment in fragments)
    return detail
