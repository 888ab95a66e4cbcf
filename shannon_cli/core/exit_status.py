"""The exit statuses."""

import enum


class ExitStatus(enum.IntEnum):
    COMPLETE = 0
    LOCAL = 1
    USAGE = 2
    INCOMPLETE = 3
    STREAM_ERROR = 4
    REJECTED = 5
    UNAUTHORIZED = 6
    UNAVAILABLE = 7
    TRUNCATED = 8
    INVALID = 9
    PARTIAL = 10

    @property
    def label(self) -> str:
        """The `status` field of a result, as it is printed and stored."""
        return _LABELS[self]


_LABELS = {
    ExitStatus.COMPLETE: "complete",
    ExitStatus.LOCAL: "local",
    ExitStatus.USAGE: "usage",
    ExitStatus.INCOMPLETE: "incomplete",
    ExitStatus.STREAM_ERROR: "stream_error",
    ExitStatus.REJECTED: "rejected",
    ExitStatus.UNAUTHORIZED: "unauthorized",
    ExitStatus.UNAVAILABLE: "unavailable",
    ExitStatus.TRUNCATED: "truncated",
    ExitStatus.INVALID: "invalid",
    ExitStatus.PARTIAL: "partial",
}
STATUS_BY_LABEL = {label: status for status, label in _LABELS.items()}

RESPONSE_STATUSES = frozenset(ExitStatus) - {ExitStatus.LOCAL, ExitStatus.USAGE, ExitStatus.PARTIAL}
# The server completed and billed these responses.
UNUSABLE_RESPONSE_STATUSES = (ExitStatus.TRUNCATED, ExitStatus.INVALID)

STATUS_DESCRIPTIONS = {
    ExitStatus.COMPLETE: "The complete response was received and written.",
    ExitStatus.LOCAL: "A local error, such as a full disk.",
    ExitStatus.USAGE: "Invalid usage, configuration or input. No request was sent.",
    ExitStatus.INCOMPLETE: "The stream was disconnected, timed out or could not be parsed.",
    ExitStatus.STREAM_ERROR: "The server reported an error in the stream.",
    ExitStatus.REJECTED: "The server rejected or redirected the request. It is not retryable.",
    ExitStatus.UNAUTHORIZED: "The API key is missing or rejected, or the quota is exhausted.",
    ExitStatus.UNAVAILABLE: "Connection or certificate error, or 408, 429 or 5xx after retries.",
    ExitStatus.TRUNCATED: "Stopped by the token limit, the round limit, a filter or a refusal.",
    ExitStatus.INVALID: "Complete, but empty or not the required JSON, code block or tool call.",
    ExitStatus.PARTIAL: "Some rows of a batch are not complete.",
}
