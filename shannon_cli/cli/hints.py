"""Reports an error, with a hint that names the flags that can resolve it."""

import re
from collections.abc import Collection

from shannon_cli.cli.output.streams import stderr
from shannon_cli.core.errors import ErrorCode, ShannonError

# A sentence is omitted if it names a flag that the command lacks.
_HINTS_BY_ERROR_CODE: dict[ErrorCode, list[str]] = {
    ErrorCode.CONTEXT_OVERFLOW: ["Long input can be sent in chunks, with --split TOKENS."],
    ErrorCode.IDLE_TIMEOUT: ["Raise --idle-timeout to wait longer."],
    ErrorCode.DEADLINE_EXCEEDED: ["Raise --timeout to wait longer."],
    ErrorCode.TOKEN_LIMIT: ["Raise --max-tokens.", "--allow-truncated accepts such an answer."],
    ErrorCode.MISSING_STREAM_TERMINATOR: ["If this server never sends one, use --no-end-mark."],
    ErrorCode.API_FORMAT_MISMATCH: ["Check --api and the base URL."],
    ErrorCode.TOOL_ITERATION_LIMIT: ["Raise --max-rounds."],
    ErrorCode.AUDIT_FAILED: ["Try a smaller --pack, or none. The unpacked answers are stored."],
    ErrorCode.REDUCE_NOT_CONVERGING: ["Raise --split, or ask for a shorter answer."],
    ErrorCode.DAILY_BUDGET: ["It resets at 00:00 UTC. Or raise --daily-tokens or --daily-cost."],
    ErrorCode.CORRUPT_LOG: ["`shannon log clear` starts a new one."],
    ErrorCode.MISSING_PROMPT: ['For example: shannon ask "your prompt"'],
    ErrorCode.PLAIN_HTTP: ["Use an https:// URL.", "On a trusted network, use --allow-http."],
    ErrorCode.UNSUPPORTED_BY_API: ["Omit it, or use another --api."],
    ErrorCode.WEB_SEARCH_UNSUPPORTED: ["Omit --web-search."],
    ErrorCode.AMBIGUOUS_ENCODING: ["Name its encoding with --encoding, such as cp1251 or gbk."],
    ErrorCode.SCAN_WITHOUT_TEXT: ["--pages-as-images sends its pages to a vision model."],
    ErrorCode.MULTIPLE_WORKSHEETS: ["Choose one with --sheet NAME."],
    ErrorCode.MISSING_FIELD: ["Name the fields to send in --template, as {{name}}."],
    ErrorCode.MISSING_TEMPLATE_VALUE: ["--var NAME=VALUE sets others.", "\\{{ is a literal {{."],
    ErrorCode.UNSPECIFIED_FORMAT: ["Use --input-format jsonl, or lines to send them unparsed."],
    ErrorCode.INVALID_ROW_ID: ["--id-field names another field to use."],
    ErrorCode.CANNOT_PACK: ["Omit --pack."],
    ErrorCode.NOT_A_RESULTS_FILE: ["Name another file with --output."],
    ErrorCode.TOOL_CALLS_PENDING: ["Submit their results with --tool-results FILE."],
    ErrorCode.NO_PENDING_TOOL_CALLS: ["Use the --conversation of the run that printed the calls."],
    ErrorCode.NO_TOOL_ALLOWED: ["Allow some with --allow-tool GLOB."],
}
_NO_CONTENT_HINT = "No answer had begun. Raise --max-tokens, or lower --reasoning-effort."

_available_flags: set[str] = set()


def set_available_flags(flags: Collection[str]) -> None:
    _available_flags.clear()
    _available_flags.update(flags)


def report_error(error: ShannonError, extra_hint: str = "") -> None:
    """Print the message on one line, and the hints on the next."""
    sentences = [error.hint, *_get_hints(error), extra_hint]
    hint = " ".join(sentence for sentence in sentences if sentence)
    stderr.print_notice(f"{error.message}\n{hint}".rstrip())


def _get_hints(error: ShannonError) -> list[str]:
    if error.code is None:
        return []
    sentences = _HINTS_BY_ERROR_CODE.get(error.code, [])
    if error.code is ErrorCode.TOKEN_LIMIT and error.partial_answer is False:
        sentences = [_NO_CONTENT_HINT]
    elif error.code is ErrorCode.TOKEN_LIMIT and not error.partial_answer:
        sentences = sentences[:1]
    return [
        text for text in sentences if _available_flags.issuperset(re.findall(r"--[\w-]+", text))
    ]
