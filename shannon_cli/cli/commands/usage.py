"""shannon usage"""

from shannon_cli.cli import options
from shannon_cli.cli import since as since_option
from shannon_cli.cli.command import Command
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.options import Option
from shannon_cli.cli.output import tables
from shannon_cli.cli.output.streams import stdout
from shannon_cli.config.loader import Settings
from shannon_cli.core import formatting, jsonio
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.storage.log.reader import UsageSummary, open_log_reader

_GROUPINGS = ("model", "server", "day")


def show_usage(settings: Settings, since: str | None, by: str | None) -> ExitStatus:
    start_timestamp = since_option.parse_timestamp(since or "today")
    with open_log_reader(retention=None) as log:
        total = log.query_totals(start_timestamp, None).get("", UsageSummary())
        groups = log.query_totals(start_timestamp, by) if by else {}
    start_time = formatting.format_utc_time(start_timestamp)
    if settings.console.json:
        report = {"since": start_time, **_to_dict(total)}
        if by:
            report["groups"] = [{by: name, **_to_dict(group)} for name, group in groups.items()]
        stdout.write(jsonio.dump_line(report))
        return ExitStatus.COMPLETE
    header = [by or "", "requests", "tokens in", "tokens out", "tokens", "cost"]
    rows = [_format_row(name, group) for name, group in groups.items()]
    total_row = _format_row(f"since {start_time[:16].replace('T', ' ')} UTC", total)
    stdout.write(tables.format_table([header, *rows, total_row], numeric_columns=range(1, 6)))
    print_notice = ConsoleFrontend(settings).print_notice
    if total.tokens_without_cost:
        print_notice(f"{total.tokens_without_cost} of these tokens have no known price")
    if total.unreported_tokens:
        print_notice(f"responses without usage add about {total.unreported_tokens} tokens")
    return ExitStatus.COMPLETE


def _to_dict(total: UsageSummary) -> JsonObject:
    return {
        "requests": total.request_count,
        "prompt_tokens": total.prompt_tokens,
        "total_tokens": total.total_tokens,
        "cost": total.cost if total.total_tokens or total.cost else 0,
        "tokens_without_cost": total.tokens_without_cost,
        "unreported_tokens": total.unreported_tokens,
    }


def _format_row(name: str, total: UsageSummary) -> list[str]:
    counts = total.prompt_tokens, total.total_tokens - total.prompt_tokens, total.total_tokens
    cost = "" if total.cost is None else formatting.format_dollars(total.cost)
    return [name, str(total.request_count), *map(str, counts), cost]


command = Command(
    "usage",
    show_usage,
    examples=[
        "shannon usage",
        "shannon usage --since 7d --by model",
        "shannon usage --json | jq .cost",
    ],
    about="""Show the requests, tokens and dollars of today.

    Every attempt counts, at the price of its own model. A day begins at 00:00 UTC.""",
    sections={
        "Options": [
            Option("--since WHEN", since_option.HELP),
            Option("--by GROUP", "A row for each model, server or day.", choices=_GROUPINGS),
            options.JSON,
        ]
    },
)
