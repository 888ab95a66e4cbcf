"""Converts the text and reasoning deltas of a response into events."""

from shannon_cli.core import jsonio
from shannon_cli.core.events import ContentDelta, ReasoningDelta, TextDelta
from shannon_cli.core.messages import get_message_text
from shannon_cli.core.request import Request

DeltaType = type[ContentDelta]
DeltaRun = tuple[DeltaType, list[str]]  # consecutive deltas of one type

_CLOSING_TAGS = {"<think>": "</think>", "<reasoning>": "</reasoning>"}
_MAX_LEADING_WHITESPACE_CHARACTERS = 1024  # no opening tag is expected after this many


class TextBuffer:
    """Buffers the deltas of one read, and coalesces consecutive ones into a single event."""

    def __init__(self, request: Request | None) -> None:
        self.character_count = 0  # in the events emitted so far
        self.has_content = False
        self.may_split_surrogates = False  # a delta may end in a high surrogate
        self._runs: list[DeltaRun] = []
        self._delta_type: DeltaType | None = None  # of the last run
        self._deltas: list[str] = []  # of the last run
        self._is_closed = False
        self._high_surrogates: dict[DeltaType, str] = {}
        self._tag_parser = _ReasoningTagParser(request)

    def add_delta(self, delta_type: DeltaType, text: str) -> None:
        if type(text) is not str:
            raise TypeError(f"expected a str delta, got {type(text).__name__}")
        if not text:
            return
        if delta_type is not self._delta_type:
            if self._is_closed:
                return
            self._delta_type, self._deltas = delta_type, []
            self._runs.append((delta_type, self._deltas))
        self._deltas.append(text)

    def close(self) -> None:
        """Discard all deltas that are added later."""
        self._is_closed = True
        self._delta_type = None

    def drain_events(self) -> list[ContentDelta]:
        """Return events for the buffered deltas, except a trailing partial tag or surrogate."""
        runs, self._runs, self._delta_type = self._runs, [], None
        if self.may_split_surrogates:
            runs = [self._join_surrogate_pairs(*run) for run in runs]
        if not self._tag_parser.has_content_started:
            runs = self._tag_parser.classify_runs(runs)
        return self._build_events(runs)

    def flush_events(self) -> list[ContentDelta]:
        """Return events for all remaining text, at the end of the stream."""
        events = self.drain_events()
        runs = self._tag_parser.get_pending_runs()
        for delta_type, high_surrogate in self._high_surrogates.items():
            runs.append((delta_type, [jsonio.repair_surrogates(high_surrogate)]))
        return events + self._build_events(runs)

    def _build_events(self, runs: list[DeltaRun]) -> list[ContentDelta]:
        events = []
        for delta_type, deltas in runs:
            event = delta_type(deltas)
            if not event.text:
                continue
            self.character_count += len(event.text)
            if delta_type is TextDelta and not event.text.isspace():
                self.has_content = True
            events.append(event)
        return events

    def _join_surrogate_pairs(self, delta_type: DeltaType, deltas: list[str]) -> DeltaRun:
        repaired = []
        for delta in deltas:
            text = self._high_surrogates.pop(delta_type, "") + delta
            if "\ud800" <= text[-1] <= "\udbff":
                self._high_surrogates[delta_type] = text[-1]
                text = text[:-1]
            if text:
                repaired.append(jsonio.repair_surrogates(text))
        return delta_type, repaired


class _ReasoningTagParser:
    """Reclassifies `<think>...</think>` at the start of the content as reasoning.

    Text is buffered only while it is a prefix of the expected tag. An opening tag may follow a
    closing tag, because Bedrock wraps each delta. After any other text, tags are literal content.
    """

    def __init__(self, request: Request | None) -> None:
        self.has_content_started = False
        self._request = request
        self._closing_tag: str | None = None  # set while inside the tags
        self._has_seen_closing_tag = False
        self._pending_text = ""
        self._output_runs: list[DeltaRun] = []

    def classify_runs(self, runs: list[DeltaRun]) -> list[DeltaRun]:
        self._output_runs = []
        for delta_type, deltas in runs:
            index = 0
            while delta_type is TextDelta and index < len(deltas) and not self.has_content_started:
                self._parse_delta(deltas[index])
                index += 1
            self._emit_run(delta_type, deltas[index:])
        return self._output_runs

    def get_pending_runs(self) -> list[DeltaRun]:
        delta_type = ReasoningDelta if self._closing_tag else TextDelta
        return [(delta_type, [self._pending_text])]

    def _parse_delta(self, delta: str) -> None:
        text, self._pending_text = self._pending_text + delta, ""
        while text:
            if self._closing_tag:
                text = self._parse_inside_tags(text, self._closing_tag)
            else:
                text = self._parse_outside_tags(text)

    def _parse_outside_tags(self, text: str) -> str:
        """Consume a prefix of `text` and return the remainder, as `_parse_inside_tags` does."""
        stripped = text.lstrip()
        for opening_tag, closing_tag in _CLOSING_TAGS.items():
            if stripped.startswith(opening_tag) and self._is_reasoning_tag(opening_tag):
                self._closing_tag = closing_tag
                return stripped.removeprefix(opening_tag)
            is_tag_prefix = stripped != opening_tag and opening_tag.startswith(stripped)
            if is_tag_prefix and len(text) < _MAX_LEADING_WHITESPACE_CHARACTERS:
                self._pending_text = text
                return ""
        self.has_content_started = True
        if self._has_seen_closing_tag:
            # Strip whitespace after the closing tag, but preserve the first line's indentation.
            _, newline, indentation = text.removesuffix(stripped).rpartition("\n")
            text = indentation + stripped if newline else stripped
        self._emit_run(TextDelta, [text])
        return ""

    def _is_reasoning_tag(self, opening_tag: str) -> bool:
        """Return False if the prompt mentions <reasoning>: that section is requested content."""
        if opening_tag == "<think>" or self._has_seen_closing_tag or self._request is None:
            return True
        prompt_texts = [self._request.system or "", *map(get_message_text, self._request.messages)]
        return not any(opening_tag in text for text in prompt_texts)

    def _parse_inside_tags(self, text: str, closing_tag: str) -> str:
        reasoning, matched_tag, remainder = text.partition(closing_tag)
        if matched_tag:
            self._closing_tag = None
            self._has_seen_closing_tag = True
        else:
            tag_start = reasoning.rfind("<")
            if tag_start >= 0 and closing_tag.startswith(reasoning[tag_start:]):
                reasoning, self._pending_text = reasoning[:tag_start], reasoning[tag_start:]
        if reasoning:
            self._emit_run(ReasoningDelta, [reasoning])
        return remainder

    def _emit_run(self, delta_type: DeltaType, deltas: list[str]) -> None:
        if self._output_runs and self._output_runs[-1][0] is delta_type:
            self._output_runs[-1][1].extend(deltas)
        else:
            self._output_runs.append((delta_type, deltas))


class ParagraphWriter:
    """Adds deltas of one type to a `TextBuffer`, with an empty line between content blocks."""

    def __init__(self, buffer: TextBuffer, delta_type: DeltaType) -> None:
        self.needs_separator = False  # start a paragraph unless whitespace separates the texts
        self._buffer = buffer
        self._delta_type = delta_type
        self._starts_paragraph = False
        self._penultimate_delta = self._last_delta = ""

    def start_paragraph(self) -> None:
        self._starts_paragraph = True

    def add_text(self, text: str) -> None:
        if text == "":
            return
        if self._starts_paragraph or self.needs_separator:
            self._buffer.add_delta(self._delta_type, self._get_separator(text))
            self._starts_paragraph = self.needs_separator = False
        self._buffer.add_delta(self._delta_type, text)
        self._penultimate_delta, self._last_delta = self._last_delta, text

    def _get_separator(self, text: str) -> str:
        preceding_text = self._penultimate_delta + self._last_delta
        if not preceding_text:
            return ""
        is_separated = preceding_text[-1].isspace() or text[0].isspace()
        if is_separated and not self._starts_paragraph:
            return ""
        newline_count = len(preceding_text) - len(preceding_text.rstrip("\n"))
        newline_count += len(text) - len(text.lstrip("\n"))
        return "\n" * (2 - newline_count)
