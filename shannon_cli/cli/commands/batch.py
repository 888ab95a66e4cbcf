"""shannon batch"""

from shannon_cli.cli import options
from shannon_cli.cli.command import Command
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.options import Argument
from shannon_cli.config.loader import Settings
from shannon_cli.core.errors import UsageError
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.system.streams import is_terminal


def run_batch(settings: Settings, path: str | None) -> ExitStatus:
    from shannon_cli.cli.batch_console import print_request_bodies, run_on_console

    if path is None:
        path = "-"
    if path == "-" and is_terminal(0):
        raise UsageError("no input rows", "Pass a file or a directory, or pipe rows to stdin.")
    frontend = ConsoleFrontend(settings)
    with frontend.create_client().open_batch(path) as setup:
        if settings.output.dry_run:
            return print_request_bodies(setup, path)
        return run_on_console(setup, path, frontend)


command = Command(
    "batch",
    run_batch,
    arguments=[Argument("path", "[FILE|DIRECTORY]")],
    examples=[
        "shannon batch prompts.txt -o results.jsonl",
        "shannon batch reviews.csv -t 'Classify: {{review}}' --sample 20 -o out.jsonl",
        "shannon batch reviews.csv -t 'Classify: {{review}}' --schema 'mood good|bad' --pack 50",
        "shannon batch invoices/ --schema 'vendor, total float' -o out.jsonl --xlsx out.xlsx",
        "tail -f app.log | shannon batch --follow -t 'Is this serious? {{input}}'",
    ],
    about="""Send many prompts concurrently, and resume an interrupted run.

    The input is one prompt per line, JSON, OpenAI batch rows, CSV, TSV, a workbook, a directory,
    or the results of another batch. All of it is validated before anything is sent. The output is
    one JSON result per row, in input order. The exit status is 10 if some rows are not complete.

    With -o, running the same command again sends only the rows that have no answer. The first
    Ctrl-C waits for the requests in flight, which are already billed; a second stops at once.""",
    sections={
        "Batch": options.BATCH_OPTIONS,
        "Cost and quality": options.COST_OPTIONS,
        "Request": options.REQUEST_OPTIONS,
        "Files": options.FILE_OPTIONS,
        "Validation": options.VALIDATION_OPTIONS,
        "Tools": options.TOOL_OPTIONS,
        "Log and budgets": [options.CACHE, *options.LOG_OPTIONS],
        "Server": options.SERVER_OPTIONS,
    },
)
