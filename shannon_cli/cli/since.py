"""Parses --since. Days are UTC days, as in the daily quotas."""

import re
import time
from datetime import UTC, datetime

from shannon_cli.core.errors import UsageError, truncate_for_display

_SECONDS_PER_DAY = 24 * 3600
_SECONDS_PER_UNIT = {"m": 60, "h": 3600, "d": _SECONDS_PER_DAY, "w": 7 * _SECONDS_PER_DAY}
_DURATION_PATTERN = r"(\d{1,6}) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)( ago)?"

HELP = "Begin at today, yesterday, a date, or a time ago such as 2h or 7d."


def parse_timestamp(text: str) -> float:
    """Return the Unix timestamp that `text` describes."""
    now = time.time()
    normalized_text = text.strip().lower()
    if normalized_text == "today":
        return now - now % _SECONDS_PER_DAY
    if normalized_text == "yesterday":
        return now - now % _SECONDS_PER_DAY - _SECONDS_PER_DAY
    if match := re.fullmatch(_DURATION_PATTERN, normalized_text):
        return max(now - int(match[1]) * _SECONDS_PER_UNIT[match[2][0]], 0)
    try:
        parsed_time = datetime.fromisoformat(text.strip())
    except ValueError:
        message = f"--since {truncate_for_display(text, 40)!r} is not a valid time"
        raise UsageError(message, HELP) from None
    if parsed_time.tzinfo is None:
        parsed_time = parsed_time.replace(tzinfo=UTC)
    return max(parsed_time.timestamp(), 0)
