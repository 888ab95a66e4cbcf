"""Reports on stderr that accompany a response: reasoning, sources, retries, tools and usage."""

from typing import Any

from shannon_cli.cli.output.streams import stderr
from shannon_cli.core import events, formatting, jsonio
from shannon_cli.core.errors import truncate_for_display
from shannon_cli.core.usage import UsageTotals


class StderrReporter:
    """Writes events to stderr as plain text, if `is_enabled`."""

    def __init__(self, is_enabled: bool, is_streaming: bool) -> None:
        self.is_enabled = is_enabled
        self.is_streaming = is_streaming

    def handle_event(self, event: events.Event) -> None:
        if not self.is_enabled:
            return
        match event:
            case events.TextDelta():
                stderr.end_line()
            case events.ReasoningDelta():
                stderr.write(event.text)
            case events.RetryScheduled():
                stderr.print_notice(format_retry(event))
            case events.ToolResult():
                stderr.print_notice(format_tool_result(event))
            case events.ToolCallsStarted() if not self.is_streaming and event.preamble.strip():
                stderr.write_line(event.preamble.strip())

    def close(self) -> None:
        stderr.end_line()


def format_sources(completion: events.ResponseCompleted) -> list[str]:
    """Return a numbered list of `completion.sources`, or else of the URLs in its annotations."""
    citations = [_parse_citation(entry) for entry in completion.sources]
    if not citations:
        annotations = map(_parse_citation, completion.annotations)
        citations = list({url: (title, url) for title, url in annotations if url}.values())
    labels = [f"{title} {url}".strip() for title, url in citations]
    lines = [f"[{number}] {label}" for number, label in enumerate(labels, 1)]
    return ["Sources:", *lines] if lines else []


def format_retry(event: events.RetryScheduled) -> str:
    if event.fallback_name:
        return f"{event.error.message}; falling back to {event.fallback_name}"
    if event.delay_seconds:
        return f"{event.error.message}; retrying in {event.delay_seconds:.1f} s"
    return f"{event.error.message}; retrying"


def format_tool_result(tool_result: events.ToolResult) -> str:
    call, error = tool_result.call, tool_result.error
    invocation = truncate_for_display(f"{call.name} {jsonio.to_text(call.arguments)}", 160)
    status = f"failed: {truncate_for_display(error, 200)}" if error else "ok"
    return f"tool {invocation}: {status} ({tool_result.duration_seconds:.1f} s)"


def format_usage_totals(usage_totals: UsageTotals) -> str:
    usage = usage_totals.usage
    if not usage_totals.request_count:
        return "nothing was billed"
    if usage is None:
        return "no token counts reported"
    text = f"{usage.prompt_tokens} tokens in"
    if usage.cached_tokens:
        text += f" ({usage.cached_tokens} cached)"
    text += f", {usage.billed_output_tokens} out"
    if usage.reasoning_tokens:
        text += f" ({usage.reasoning_tokens} reasoning)"
    if usage_totals.cost is not None:
        text += f", {formatting.format_dollars(usage_totals.cost)}"
    return text


def _parse_citation(entry: Any) -> tuple[str, str]:
    """Return the title and the URL. If `entry` has neither, its JSON text is the title."""
    if not isinstance(entry, dict):
        return truncate_for_display(jsonio.to_text(entry), 2000), ""
    fields = entry["url_citation"] if isinstance(entry.get("url_citation"), dict) else entry
    title = fields.get("title") or fields.get("name") or ""
    url = fields.get("url") or fields.get("link") or fields.get("uri") or ""
    if not title and not url:
        title = jsonio.to_text(entry)
    return truncate_for_display(title, 200), truncate_for_display(url, 2000)
