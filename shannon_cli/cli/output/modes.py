"""The three output formats: plain text, one JSON result (--json) and JSON events (--events)."""

from collections.abc import Callable

from shannon_cli.core import jsonio
from shannon_cli.core.events import ContentDelta, Event, RetryScheduled, TextDelta, ToolResult
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.result import RequestResult, serialize_tool_result

WriteCallback = Callable[[bytes], None]


class OutputFormatter:
    def __init__(self, write: WriteCallback) -> None:
        self.write = write

    def handle_event(self, event: Event) -> None:
        pass

    def write_result(self, result: RequestResult) -> None:
        raise NotImplementedError


class JsonFormatter(OutputFormatter):
    def write_result(self, result: RequestResult) -> None:
        self.write(jsonio.dump_line(result.to_dict()))


class EventsFormatter(OutputFormatter):
    def handle_event(self, event: Event) -> None:
        if isinstance(event, ContentDelta):
            event_type = "answer" if isinstance(event, TextDelta) else "reasoning"
            records = [{"type": event_type, "text": delta} for delta in event.deltas if delta]
            self.write(b"".join(map(jsonio.dump_line, records)))
        elif isinstance(event, RetryScheduled):
            fields = {
                "status": event.error.exit_status.label,
                "error": event.error.to_dict(),
                "delay": round(event.delay_seconds, 3),
            }
            if event.fallback_name:
                fields["fallback"] = event.fallback_name
            self._write_event("retry", fields)
        elif isinstance(event, ToolResult):
            self._write_event("tool_run", serialize_tool_result(event))

    def write_result(self, result: RequestResult) -> None:
        fields = result.to_dict()
        for call in fields["tool_calls"]:
            self._write_event("tool_call", call)
        for emitted_key in ("answer", "reasoning", "tool_calls", "tool_runs"):
            fields.pop(emitted_key, None)
        self._write_event("end", fields)

    def _write_event(self, event_type: str, fields: JsonObject) -> None:
        self.write(jsonio.dump_line({"type": event_type, **fields}))


class PlainFormatter(OutputFormatter):
    def __init__(self, write: WriteCallback, include_tool_calls: bool) -> None:
        super().__init__(write)
        self._include_tool_calls = include_tool_calls
        self._is_mid_line = False

    def handle_event(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self.write(event.text.encode())
            self._is_mid_line = not event.text.endswith("\n")

    def write_result(self, result: RequestResult) -> None:
        if self._is_mid_line:
            self.write(b"\n")
        if self._include_tool_calls and result.response.tool_calls:
            self.write(b"".join(serialize_tool_calls(result)))


def serialize_tool_calls(result: RequestResult) -> list[bytes]:
    return [jsonio.dump_line(call.to_dict()) for call in result.response.tool_calls]
