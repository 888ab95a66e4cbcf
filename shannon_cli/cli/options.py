"""The flags and the help of every option, from which the man pages and completions are generated.

An option whose name is a key in `config/settings.py` takes its type and default from there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import click

from shannon_cli.config.settings import SETTINGS
from shannon_cli.config.value_types import Choice, ListOf, Table


class Option:
    def __init__(
        self, usage: str, help: str, *, is_common: bool = False, choices: Sequence[str] = ()
    ) -> None:
        """`usage` is the flags, then the metavar if any. The short help shows a common option."""
        tokens = usage.split()
        self.usage = usage
        self.help = help
        self.is_common = is_common
        self.flags = [token for token in tokens if token.startswith("-")]
        self.metavar = None if tokens[-1].startswith("-") else tokens[-1]
        self.name = self.flags[-1].partition("/")[0].removeprefix("--").replace("-", "_")
        setting = SETTINGS.get(self.name)
        value_type = setting.value_type if setting else None
        self.is_repeatable = isinstance(value_type, ListOf | Table)
        self.choices = value_type.choices if isinstance(value_type, Choice) else choices
        default = setting.default if setting else None
        self.description = f"{help} Default: {default}." if default else help

    @property
    def label(self) -> str:
        flags = ", ".join(self.flags).replace("/", ", ")
        return f"{flags} {self.metavar}" if self.metavar else flags

    def to_click_option(self) -> click.Option:
        if self.metavar:
            # The loader validates the value of a setting.
            is_validated_here = self.choices and self.name not in SETTINGS
            value_type = click.Choice(self.choices) if is_validated_here else click.STRING
            return click.Option(self.flags, type=value_type, multiple=self.is_repeatable)
        *short_flags, long_flag = self.flags
        if "/" not in long_flag and not long_flag.startswith("--no-"):
            long_flag += f"/--no-{long_flag[2:]}"  # overrides `true` in the configuration
        return click.Option([*short_flags, long_flag, self.name], is_flag=True)


class Argument(NamedTuple):
    name: str
    label: str  # as the usage line shows it
    is_required: bool = False
    is_repeatable: bool = False

    def to_click_argument(self) -> click.Argument:
        nargs = -1 if self.is_repeatable else 1
        return click.Argument([self.name], self.is_required, nargs=nargs, metavar=self.label)


PROFILE = Option(
    "-p --profile NAME", "Use a profile from the configuration file. Repeatable.", is_common=True
)
BASE_URL = Option("--base-url URL", "The base URL of the server.")
MODEL = Option("-m --model MODEL", "The model, or MODEL@PROVIDER.", is_common=True)
NO_END_MARK = Option(
    "--no-end-mark", "Accept a stream that has a finish reason but no terminator, such as [DONE]."
)
JSON = Option("--json", "Print JSON.", is_common=True)
QUIET = Option("-q --quiet", "Print only errors on stderr.", is_common=True)
USAGE = Option("-u --usage", "Print tokens, cost and timing on stderr.")
DRY_RUN = Option("--dry-run", "Print the request bodies, and send nothing.")
CONTINUE = Option("--continue", "Continue the latest exchange in this terminal.", is_common=True)
CACHE = Option("--cache", "Reuse the logged response to an identical request, and log new ones.")

SERVER_OPTIONS = [
    PROFILE,
    BASE_URL,
    Option("--api API", "The wire format: chat, messages or responses."),
    Option("--key-file FILE", "Read the API key from this file."),
    Option("--key-env VARIABLE", "Read the API key from this environment variable."),
    Option("--allow-http", "Allow sending the API key to a remote host over plain HTTP."),
    Option("--timeout SECONDS", "The total timeout for a prompt, retries included."),
    Option(
        "--idle-timeout SECONDS", "The read timeout. Default: 600 until the first token, then 120."
    ),
]

REQUEST_OPTIONS = [
    MODEL,
    Option("--fallback MODEL", "Use this MODEL or MODEL@PROVIDER if the last fails. Repeatable."),
    Option("-s --system TEXT", "The system prompt.", is_common=True),
    Option("--system-file FILE", "Read the system prompt from this file."),
    Option("--messages FILE", "Begin with this JSON array of earlier messages."),
    Option("-t --template TEXT", "A prompt template with {{input}} or {{field}}.", is_common=True),
    Option("--template-file FILE", "Read the template from this file."),
    Option("--var NAME=VALUE", "A value for {{NAME}} in the template. Repeatable."),
    Option("--max-tokens N", "The maximum number of tokens in a response."),
    Option("--temperature NUMBER", "The sampling temperature."),
    Option("--reasoning-effort LEVEL", "How much the model reasons, such as off, low or high."),
    Option("--web-search", "Let the model search the web."),
    Option("--set NAME=VALUE", "Any other field of the body, as JSON or else text. Repeatable."),
    Option(
        "--stream-options/--no-stream-options",
        "Request token counts with stream_options. On for every server that needs it.",
    ),
    NO_END_MARK,
    Option("--retries N", "The maximum number of retries of a failed request."),
]

FILE_OPTIONS = [
    Option(
        "-f --file FILE", "Attach a file, directory or quoted glob. Repeatable.", is_common=True
    ),
    Option("--exclude GLOB", "Exclude these files from directories and globs. Repeatable."),
    Option("--encoding NAME", "The encoding of text that is not UTF-8, such as cp1251."),
    Option("--readable", "Send the text of an HTML page instead of its source."),
    Option("--pages-as-images", "Send the pages of a PDF as images."),
]

TOOL_OPTIONS = [
    Option("--tools FILE", "Declare the tools in this JSON array. Repeatable."),
    Option("--tool SPEC", "Declare and run a tool, as 'NAME: COMMAND {{parameter}}'. Repeatable."),
    Option("--mcp FILE", "Declare and run the tools of this mcpServers file. Repeatable."),
    Option("--allow-tool GLOB", "Run these tools without approval. Repeatable."),
    Option("--tool-choice CHOICE", "For the first request: auto, none, required or a tool's name."),
    Option("--run-tools", "Run the commands of the tools until the model answers."),
    Option("--max-rounds N", "The maximum number of tool iterations."),
    Option("--tool-timeout SECONDS", "The timeout for one tool call."),
]

VALIDATION_OPTIONS = [
    Option(
        "--schema SCHEMA", "Require JSON matching a schema file or 'name, age int'.", is_common=True
    ),
    Option("--json-answer", "Require a JSON object."),
    Option("-x --extract", "Require a fenced code block, and output only the first one."),
    Option("--allow-truncated", "Accept an answer that was truncated at the token limit."),
]

RETENTION_OPTIONS = [
    Option("--log-days DAYS", "How long the log retains text."),
    Option("--log-size MIB", "How much text the log retains."),
]

LOG_OPTIONS = [
    Option("--log MODE", "What the log stores: auto, all, counts or none."),
    Option("--daily-tokens N", "The daily budget for each server, in tokens."),
    Option("--daily-cost DOLLARS", "The daily budget for each server, in dollars."),
    *RETENTION_OPTIONS,
]

TERMINAL_OPTIONS = [
    Option("--raw", "On a terminal, do not render Markdown."),
    Option("--show-reasoning", "On a terminal, do not collapse the reasoning."),
]

OUTPUT_OPTIONS = [
    Option("--json", "Print one JSON result when the response ends.", is_common=True),
    Option("--events", "Print a JSON line for each event as it arrives."),
    Option("--atomic", "Write to stdout only if the response is complete."),
    Option("-o --output FILE", "Replace this file if the response is complete.", is_common=True),
    Option("--tool-calls FILE", "Write tool calls to this file instead of stdout."),
    QUIET,
    USAGE,
    *TERMINAL_OPTIONS,
]

ASK_OPTIONS = [
    Option("-n --no-stdin", "Do not read stdin."),
    Option("--require-stdin", "Exit 2 if stdin is empty."),
    Option("-c --conversation NAME", "Continue this conversation, or start it.", is_common=True),
    CONTINUE,
    Option("--tool-results FILE", "Submit tool results: JSON lines of id and content. - is stdin."),
    Option("--record FILE", "Save the raw stream, for shannon decode."),
    DRY_RUN,
]

RATE_LIMIT_OPTIONS = [
    Option("-j --jobs N", "The maximum number of concurrent requests."),
    Option("--rpm NUMBER", "The maximum number of requests per minute."),
    Option("--token-budget N", "Stop this run close to N tokens."),
]

SPLIT_OPTIONS = [
    Option("--split TOKENS", "Send long input in chunks of this size, and combine the answers."),
    *RATE_LIMIT_OPTIONS,
]

BATCH_OPTIONS = [
    Option("-o --output FILE", "Store the results in this file, and resume it.", is_common=True),
    Option("--csv FILE", "Also write the input's columns with the answers.", is_common=True),
    Option("--xlsx FILE", "The same, as an Excel workbook."),
    Option("--input-format FORMAT", "lines, jsonl, csv or tsv. Otherwise it is detected."),
    Option("--sheet NAME", "The worksheet to read."),
    Option("--id-field FIELD", "The field that holds each row's id."),
    Option("--follow", "Process the rows of a stream on stdin as they arrive."),
    Option("--retry-failed", "Also resend rows that were truncated or invalid."),
    QUIET,
    USAGE,
    DRY_RUN,
]

COST_OPTIONS = [
    Option("--sample N", "Send only N rows, and estimate the cost of the rest.", is_common=True),
    Option("--pack N", "Send up to N rows in one request.", is_common=True),
    Option("--audit N", "First compare packed and unpacked answers on N rows."),
    Option("--expect FIELD=COLUMN", "Report how often FIELD equals a column. Repeatable."),
    *RATE_LIMIT_OPTIONS,
]

OUTPUT_FILE_OPTION_NAMES = ("output", "tool_calls", "record")
