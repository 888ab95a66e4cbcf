"""Builds the errors of a response, and classifies server errors by cause and retryability.

The order of precedence is: the server's error code, its retry delay, its message, the HTTP status.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import (
    ErrorCode,
    IncompleteResponseError,
    ServerErrorDetails,
    ShannonError,
    StreamError,
    get_error_class,
    truncate_for_display,
)
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.protocol import error_body
from shannon_cli.protocol.error_body import ErrorReport

# A 429 with a retry delay up to this value is a rate limit, even if its message mentions a quota.
_MAX_RATE_LIMIT_DELAY_SECONDS = 300

_ERROR_CODE_BY_SERVER_CODE = {
    "insufficient_quota": ErrorCode.QUOTA_EXCEEDED,
    "quota_exceeded": ErrorCode.QUOTA_EXCEEDED,
    "billing_hard_limit_reached": ErrorCode.QUOTA_EXCEEDED,
    "billing_error": ErrorCode.QUOTA_EXCEEDED,
    "invalid_api_key": ErrorCode.API_KEY_REJECTED,
    "authentication_error": ErrorCode.API_KEY_REJECTED,
    "context_length_exceeded": ErrorCode.CONTEXT_OVERFLOW,
    "exceed_context_size_error": ErrorCode.CONTEXT_OVERFLOW,
    "request_too_large": ErrorCode.CONTEXT_OVERFLOW,
}
_ERROR_CODE_BY_HTTP_STATUS = {
    401: ErrorCode.API_KEY_REJECTED,
    402: ErrorCode.QUOTA_EXCEEDED,
    403: ErrorCode.FORBIDDEN,
    413: ErrorCode.CONTEXT_OVERFLOW,
}
_RETRY_HINT = "Retry later."
_STATUS_AND_HINT_BY_ERROR_CODE = {
    ErrorCode.QUOTA_EXCEEDED: (ExitStatus.UNAUTHORIZED, "Raise the quota or wait for its reset."),
    # The transport adds this hint, because it knows the source of the API key.
    ErrorCode.API_KEY_REJECTED: (ExitStatus.UNAUTHORIZED, ""),
    ErrorCode.FORBIDDEN: (ExitStatus.UNAUTHORIZED, ""),
    ErrorCode.CONTEXT_OVERFLOW: (ExitStatus.REJECTED, "The prompt is too long for this model."),
    ErrorCode.RATE_LIMITED: (ExitStatus.UNAVAILABLE, _RETRY_HINT),
}

_CONTEXT_OVERFLOW_PATTERN = (
    r"maximum (context|prompt|model) length|(prompt|input) is too long|request too large"
    r"|exceed\w* (\S+ ){0,4}context (length|size|window|limit)|context (length|window) exceeded"
    r"|(longer|greater|larger) than (\S+ ){0,3}context|reduce the length of the messages"
    r"|input token count .{0,30}exceeds|too large for model"
)
_QUOTA_EXHAUSTED_PATTERN = (
    r"credit balance|insufficient (balance|credits?|funds|quota)|(out of|all available) credits"
    r"|spending limit|exceeded your (\w+ )?quota|quota (\w+ ){0,2}(exceeded|exhausted|used up)"
)
_INVALID_API_KEY_PATTERN = (
    r"(incorrect|invalid) (x-)?api.key|api.key (is )?(not valid|invalid|expired)|valid api key"
)
# Maps the type or code of an in-stream error to the equivalent HTTP status.
_HTTP_STATUS_BY_LABEL_PATTERN = (
    (r"rate_?limit|resource_exhausted", 429),  # first: some servers also label it invalid_request
    (r"quota|billing|credit", 402),
    (r"auth(en|or)|api_key", 401),
    (r"permission|forbidden", 403),
    (r"invalid|bad_?request|not_?found|too_large|policy|content_filter|unsupported", 400),
)


def build_http_error(
    status: int, headers: Mapping[str, str], body: Iterable[bytes]
) -> ShannonError:
    """Build the error for an HTTP `status` outside 2xx. `headers` must have lowercase names."""
    report = error_body.parse_error_body(_read_body_prefix(body))
    retry_after = error_body.parse_retry_after_headers(headers)
    if retry_after is not None:
        report = report._replace(retry_after=retry_after or report.retry_after or 0.0)
    if status < 400:
        location = truncate_for_display(headers.get("location", "(no Location header)"), 200)
        report = report._replace(message=f"redirect to {location}")
    code = _classify_error(status, report)
    should_retry = headers.get("x-should-retry")
    exit_status, hint = _get_exit_status_and_hint(status, code, should_retry)
    return get_error_class(exit_status)(
        f"the server returned HTTP {status}" + (f": {report.message}" if report.message else ""),
        hint,
        code=code,
        is_retryable=exit_status is ExitStatus.UNAVAILABLE and should_retry != "false",
        retry_after=report.retry_after,
        details=ServerErrorDetails(status, report.error_type, report.code),
    )


def build_stream_error(payload: Any) -> ShannonError:
    """Build the error for the JSON `payload` of an in-stream error."""
    report = error_body.parse_error(payload)
    http_status = _infer_http_status(report)
    code = _classify_error(http_status, report)
    exit_status, _ = _get_exit_status_and_hint(http_status, code, None)
    return StreamError(
        f"server error in the stream: {report.message or report.error_type or 'no message'}",
        code=code,
        is_retryable=exit_status is ExitStatus.UNAVAILABLE,
        retry_after=report.retry_after,
        details=ServerErrorDetails(None, report.error_type, report.code),
    )


def make_invalid_stream_error(body: bytes) -> ShannonError:
    message = f"the response is not an event stream: {truncate_for_display(body[:100_000], 200)}"
    hint = "Check the base URL, and whether a proxy or a sign-in page intercepts the request."
    return IncompleteResponseError(message, hint)


def make_malformed_chunk_error(chunk: bytes, error: Exception) -> ShannonError:
    if isinstance(error, RecursionError) or str(error) == jsonio.NESTING_ERROR_MESSAGE:
        return IncompleteResponseError(f"a stream chunk is {jsonio.NESTING_ERROR_MESSAGE}")
    return IncompleteResponseError(f"malformed stream chunk: {truncate_for_display(chunk, 200)}")


def make_size_limit_error(subject: str, max_bytes: int) -> ShannonError:
    limit = limits.format_size(max_bytes)
    return IncompleteResponseError(f"{subject} exceeds the limit of {limit}")


def _read_body_prefix(chunks: Iterable[bytes]) -> bytes:
    """Read about `MAX_ERROR_BODY_BYTES` at most. Read errors are ignored: the status suffices."""
    body = b""
    with suppress(ShannonError):
        for chunk in chunks:
            body += chunk
            if len(body) >= limits.MAX_ERROR_BODY_BYTES:
                break
    return body


def _infer_http_status(report: ErrorReport) -> int:
    code = str(report.code)
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    for pattern, http_status in _HTTP_STATUS_BY_LABEL_PATTERN:
        if re.search(pattern, f"{report.error_type} {code}", re.IGNORECASE):
            return http_status
    return 429 if "quota" in report.message.lower() else 500


def _classify_error(http_status: int, report: ErrorReport) -> ErrorCode | None:
    for label in (report.code, report.error_type):
        if label in _ERROR_CODE_BY_SERVER_CODE:
            return _ERROR_CODE_BY_SERVER_CODE[str(label)]
    if http_status in (401, 402):
        return _ERROR_CODE_BY_HTTP_STATUS[http_status]
    message = report.message.lower()
    if re.search(_CONTEXT_OVERFLOW_PATTERN, message):
        return ErrorCode.CONTEXT_OVERFLOW
    if http_status == 429:
        return ErrorCode.QUOTA_EXCEEDED if _is_quota_exhausted(report) else ErrorCode.RATE_LIMITED
    if http_status < 500 and re.search(_QUOTA_EXHAUSTED_PATTERN, message):
        return ErrorCode.QUOTA_EXCEEDED
    if http_status < 500 and re.search(_INVALID_API_KEY_PATTERN, message):
        return ErrorCode.API_KEY_REJECTED
    return _ERROR_CODE_BY_HTTP_STATUS.get(http_status)


def _is_quota_exhausted(report: ErrorReport) -> bool:
    """Distinguish an exhausted quota from a rate limit, for HTTP 429."""
    if report.is_daily_quota:
        return True
    has_short_delay = report.retry_after and report.retry_after <= _MAX_RATE_LIMIT_DELAY_SECONDS
    if has_short_delay or str(report.code).startswith("rate_limit"):
        return False
    text = f"{report.message} {report.error_type} {report.code}".lower()
    return "quota" in text or re.search(_QUOTA_EXHAUSTED_PATTERN, text) is not None


def _get_exit_status_and_hint(
    http_status: int, code: ErrorCode | None, should_retry: str | None
) -> tuple[ExitStatus, str]:
    if code is not None:
        return _STATUS_AND_HINT_BY_ERROR_CODE[code]
    if http_status in (408, 409) or http_status >= 500 or should_retry == "true":
        return ExitStatus.UNAVAILABLE, _RETRY_HINT
    if http_status < 400:
        return ExitStatus.REJECTED, "Redirects are not followed: correct the base URL."
    if http_status == 404:
        return ExitStatus.REJECTED, "Check the model, and the base URL (most end in /v1)."
    return ExitStatus.REJECTED, "The error is not retryable: change the request."
