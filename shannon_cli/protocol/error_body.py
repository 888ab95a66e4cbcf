"""Extracts the message, type, code and retry delay from any provider's error format."""

import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from shannon_cli.core import jsonio
from shannon_cli.core.errors import truncate_for_display
from shannon_cli.core.jsonio import JsonObject

_NUMBER_PATTERN = r"\d{1,9}(?:\.\d{1,20})?"
_DURATION_PATTERN = rf"({_NUMBER_PATTERN}) ?(ms|milli|h|m|s)[a-z]* ?"
_SECONDS_PER_UNIT = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


class ErrorReport(NamedTuple):
    message: str
    error_type: str | None = None
    code: str | int | None = None
    retry_after: float | None = None  # in seconds
    is_daily_quota: bool = False


def parse_error_body(body: bytes) -> ErrorReport:
    try:
        return parse_error(orjson.loads(body))
    except ValueError:
        message = truncate_for_display(body, 200)
        return ErrorReport(message, retry_after=_parse_retry_after_message(message))


def parse_error(error: Any) -> ErrorReport:
    try:
        error = _unwrap_error(jsonio.repair_nested_surrogates(error))
    except ValueError:
        return ErrorReport(f"the error payload is {jsonio.NESTING_ERROR_MESSAGE}")
    if not isinstance(error, dict):
        error = {"message": error}
    message = _extract_message(error)
    error_type = error.get("type") or error.get("status")
    # Gemini reports the retry delay and the quota id in `details`.
    details = jsonio.to_text(error.get("details"))
    delay_match = re.search(rf'"retryDelay":"({_NUMBER_PATTERN})s"', details)
    return ErrorReport(
        truncate_for_display(message),
        truncate_for_display(error_type, 80) if isinstance(error_type, str) else None,
        _normalize_error_code(error.get("code")),
        float(delay_match[1]) if delay_match else _parse_retry_after_message(message),
        re.search(r'"quotaId":"[^"]*PerDay', details) is not None,
    )


def parse_retry_after_headers(headers: Mapping[str, str]) -> float | None:
    """Return the delay in seconds from `retry-after-ms` or `retry-after`, or None."""
    milliseconds = headers.get("retry-after-ms", "")
    # Azure sends `retry-after-ms: 0` together with the actual delay in `retry-after`.
    if re.fullmatch(_NUMBER_PATTERN, milliseconds) and float(milliseconds) > 0:
        return float(milliseconds) / 1000
    seconds_or_date = headers.get("retry-after", "")
    if re.fullmatch(_NUMBER_PATTERN, seconds_or_date):
        return float(seconds_or_date)
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(seconds_or_date).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _unwrap_error(error: Any) -> Any:
    """Remove `[...]` and `{"error": ...}` wrappers. The caller has checked the nesting depth."""
    if isinstance(error, list) and len(error) == 1:
        return _unwrap_error(error[0])
    inner = error.get("error") if isinstance(error, dict) else None
    return _unwrap_error(inner) if inner and isinstance(inner, dict | list) else error


def _extract_message(error: JsonObject) -> str:
    raw_message = error.get("message") or error.get("error") or error.get("detail")
    if not raw_message and not any(error.values()):
        return ""
    message = jsonio.to_text(raw_message or error)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter's upstream error
        message += ": " + parse_error_body(jsonio.to_text(metadata["raw"]).encode()).message
    return message


def _normalize_error_code(code: Any) -> str | int | None:
    if isinstance(code, int) and abs(code) < 2**31:
        return code
    return truncate_for_display(jsonio.to_text(code), 80) if code else None


def _parse_retry_after_message(message: str) -> float | None:
    """Return the seconds in a phrase such as "try again in 1m20.5s" or "retry after 6 seconds"."""
    pattern = rf"(?:try again|retry) (?:in|after) ((?:{_DURATION_PATTERN})+)"
    match = re.search(pattern, message.lower())
    if match is None:
        return None
    amounts = re.findall(_DURATION_PATTERN, match[1])
    return sum(float(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in amounts)
