"""shannon log"""

from collections.abc import Iterator
from itertools import islice

from shannon_cli.cli import options
from shannon_cli.cli import since as since_option
from shannon_cli.cli.command import Command, Group
from shannon_cli.cli.options import Argument, Option
from shannon_cli.cli.output import tables
from shannon_cli.cli.output.streams import stdout
from shannon_cli.client.session import build_retention_policy
from shannon_cli.config.loader import Settings
from shannon_cli.core import formatting, jsonio
from shannon_cli.core.errors import UsageError, truncate_for_display
from shannon_cli.core.events import get_request_timestamp
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import get_message_text
from shannon_cli.core.request import Request
from shannon_cli.storage.log import reader
from shannon_cli.storage.log.reader import LogEntry, LoggedRequest, LogReader

_MAX_TTY_ROWS = 20
_TABLE_HEADER = ["id", "time (UTC)", "model", "status", "tokens", "cost", "text"]


def list_requests(settings: Settings, since: str | None, grep: str | None) -> ExitStatus:
    start_timestamp = since_option.parse_timestamp(since) if since else 0.0
    with reader.open_log_reader(build_retention_policy(settings.log)) as log:
        if settings.console.json:
            for request in _find_requests(log, start_timestamp, grep, newest_first=False):
                stdout.write(jsonio.dump_line(_serialize_request(request)))
            return ExitStatus.COMPLETE
        matches = _find_requests(log, start_timestamp, grep, newest_first=True)
        shows_all = since or grep or not stdout.is_terminal
        requests = list(islice(matches, None if shows_all else _MAX_TTY_ROWS))
        rows = [_format_row(request, log.get_entries(request.id)) for request in reversed(requests)]
    stdout.write(tables.format_table([_TABLE_HEADER, *rows], numeric_columns=(4, 5)))
    return ExitStatus.COMPLETE


def show_request(settings: Settings, request_id: str) -> ExitStatus:
    with reader.open_log_reader(build_retention_policy(settings.log)) as log:
        request = log.get_request(_parse_request_id(request_id))
        if request is None:
            raise UsageError("request id not found in the log", "shannon log lists the ids.")
        entries = log.get_entries(request.id)
    fields = _serialize_request(request)
    if settings.console.json:
        for texts in [_serialize_entry(entry) for entry in entries] or [{}]:
            stdout.write(jsonio.dump_line(fields | texts))
        return ExitStatus.COMPLETE
    rows = [[name, jsonio.to_text(value)] for name, value in fields.items() if value]
    blocks = [tables.format_table(rows), *map(_format_entry, entries)]
    stdout.write("\n".join(blocks if entries else [*blocks, "Its text was not stored.\n"]))
    return ExitStatus.COMPLETE


def clear_log(settings: Settings) -> ExitStatus:
    reader.clear_log()
    return ExitStatus.COMPLETE


def _find_requests(
    log: LogReader, since: float, search_text: str | None, newest_first: bool
) -> Iterator[LoggedRequest]:
    for request in log.iter_requests(since, search_text is not None, newest_first):
        if search_text is None or any(
            entry.contains_text(search_text) for entry in log.get_entries(request.id)
        ):
            yield request


def _parse_request_id(request_id: str) -> int:
    try:
        return int(request_id, 16)
    except ValueError:
        return 0


def _serialize_request(request: LoggedRequest) -> JsonObject:
    return {
        "id": f"{request.id:x}",
        "time": formatting.format_utc_time(get_request_timestamp(request.id)),
        "server": request.server,
        "model": request.model,
        "status": request.status,
        "usage": request.usage.reported if request.usage else None,
        "cost": request.cost,
    }


def _format_row(request: LoggedRequest, entries: list[LogEntry]) -> list[str]:
    text = ""
    if entries:
        response, prompt = entries[0]
        messages = prompt.messages if prompt else ()
        text = get_message_text(messages[-1]) if messages else response.text
    return [
        f"{request.id:x}",
        formatting.format_utc_time(get_request_timestamp(request.id))[:16].replace("T", " "),
        truncate_for_display(request.model, 30),
        request.status,
        str(request.usage.total_tokens) if request.usage else "",
        "" if request.cost is None else formatting.format_dollars(request.cost),
        truncate_for_display(text, 40),
    ]


def _serialize_entry(entry: LogEntry) -> JsonObject:
    response, prompt = entry
    messages = Request("", prompt.messages, prompt.system).get_all_messages() if prompt else None
    calls = [call.to_dict() for call in response.tool_calls]
    return {
        "messages": messages,
        "answer": response.text,
        "reasoning": response.reasoning,
        "tool_calls": calls,
    }


def _format_entry(entry: LogEntry) -> str:
    response, prompt = entry
    messages = Request("", prompt.messages, prompt.system).get_all_messages() if prompt else []
    blocks = [tables.format_message(message) for message in messages]
    if response.reasoning:
        blocks.append(tables.format_message({"role": "reasoning", "content": response.reasoning}))
    error_message = response.completion.error.message if response.completion.error else None
    return "\n".join([*blocks, tables.format_message(response.to_message(), error_message)])


command = Group(
    "log",
    list_requests,
    [
        Command(
            "show",
            show_request,
            arguments=[Argument("request_id", "ID", is_required=True)],
            about="Print one request, with its stored text.",
            sections={"Options": [options.JSON, *options.RETENTION_OPTIONS]},
        ),
        Command("clear", clear_log, about="Delete all requests and text, but not the totals."),
    ],
    examples=["shannon log --since yesterday --grep postgres", "shannon log --json | jq .cost"],
    about="""List and search the requests in the log.

    The oldest comes first. At a terminal, and with no option, only the latest 20 are shown.""",
    sections={
        "Options": [
            Option("--since WHEN", since_option.HELP),
            Option("--grep TEXT", "Only requests whose stored text contains this, ignoring case."),
            Option("--json", "Print a line of JSON for each request."),
            *options.RETENTION_OPTIONS,
        ]
    },
)
