"""The exceptions. Each class has the exit status that the command line reports for it.

ShannonError
    LocalError                  1
    UsageError                  2
    IncompleteResponseError     3
    StreamError                 4
    RequestRejectedError        5
    UnauthorizedError           6
    UnavailableError            7
    TruncatedResponseError      8
    InvalidResponseError        9
    PartialBatchError          10
"""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from shannon_cli.core import redaction
from shannon_cli.core.exit_status import ExitStatus


class ErrorCode(enum.Enum):
    """The reason for an error, where a policy or a hint depends on it.

    The library has no knowledge of command-line options: `cli/hints.py` turns a code into a hint
    that names them.
    """

    # Server and network errors
    CONNECTION_FAILED = enum.auto()
    RATE_LIMITED = enum.auto()
    QUOTA_EXCEEDED = enum.auto()
    API_KEY_REJECTED = enum.auto()
    FORBIDDEN = enum.auto()  # HTTP 403, caused by either the API key or one prompt
    CONTEXT_OVERFLOW = enum.auto()  # the server rejected or truncated an oversized prompt
    IDLE_TIMEOUT = enum.auto()
    DEADLINE_EXCEEDED = enum.auto()
    # Response errors
    TOKEN_LIMIT = enum.auto()
    MISSING_STREAM_TERMINATOR = enum.auto()  # despite a finish reason and a complete HTTP body
    API_FORMAT_MISMATCH = enum.auto()
    TOOL_ITERATION_LIMIT = enum.auto()
    TOOL_CHOICE = enum.auto()
    AUDIT_FAILED = enum.auto()
    REDUCE_NOT_CONVERGING = enum.auto()
    # The request was not sent
    MISSING_API_KEY = enum.auto()
    RUN_STOPPED = enum.auto()
    TOKEN_BUDGET = enum.auto()
    DAILY_BUDGET = enum.auto()
    # Input errors
    CORRUPT_LOG = enum.auto()
    MISSING_PROMPT = enum.auto()
    PLAIN_HTTP = enum.auto()
    UNSUPPORTED_BY_API = enum.auto()  # the wire format cannot encode the request
    WEB_SEARCH_UNSUPPORTED = enum.auto()  # by this server
    AMBIGUOUS_ENCODING = enum.auto()
    SCAN_WITHOUT_TEXT = enum.auto()
    MULTIPLE_WORKSHEETS = enum.auto()
    MISSING_FIELD = enum.auto()  # a row or a table lacks a required field
    MISSING_TEMPLATE_VALUE = enum.auto()
    UNSPECIFIED_FORMAT = enum.auto()
    INVALID_ROW_ID = enum.auto()
    CANNOT_PACK = enum.auto()
    NOT_A_RESULTS_FILE = enum.auto()
    TOOL_CALLS_PENDING = enum.auto()
    NO_PENDING_TOOL_CALLS = enum.auto()
    NO_TOOL_ALLOWED = enum.auto()


class ServerErrorDetails(NamedTuple):
    """The HTTP status, and the `type` and `code` fields of the server's error object."""

    http_status: int | None = None
    type: str | None = None
    code: str | int | None = None


_NO_DETAILS = ServerErrorDetails()
_DETAIL_KEYS = ("http_status", "type", "code")  # the JSON keys, in field order


class ShannonError(Exception):
    """The base of every error that shannon raises. Instances can be pickled.

    Attributes:
        exit_status: The status with which the command line would exit.
        message: The description of the error, with API keys redacted.
        hint: A suggested remedy, or "".
        code: The `ErrorCode`, or None.
        is_retryable: Whether resending the request may succeed.
        retry_after: The delay in seconds that the server requested, or None.
        details: The server's `ServerErrorDetails`.
        partial_answer: Whether a response truncated at the token limit has text; otherwise None.
        result: The partial result, if a request was sent. Only `Client` sets it.
    """

    exit_status: ExitStatus
    result: Any = None  # a RequestResult, whose module imports this one

    def __init__(
        self,
        message: str,
        hint: str = "",
        *,
        code: ErrorCode | None = None,
        is_retryable: bool = False,
        retry_after: float | None = None,
        details: ServerErrorDetails = _NO_DETAILS,
        partial_answer: bool | None = None,
    ) -> None:
        self.message = redaction.redact_message(message)
        self.hint = redaction.redact_message(hint)
        self.code = code
        self.is_retryable = is_retryable
        self.retry_after = retry_after
        self.counts_as_retry = True  # the rate limiter exempts some 429 responses
        self.details = details
        self.partial_answer = partial_answer

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.message!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_error, (type(self), vars(self))

    def copy_with(self, exit_status: ExitStatus | None = None, **changes: Any) -> "ShannonError":
        """Return a copy with these attributes changed. Threads share errors, so none is mutated."""
        error_class = type(self) if exit_status is None else get_error_class(exit_status)
        return _restore_error(error_class, vars(self) | changes)

    def to_dict(self) -> dict[str, Any]:
        """Return the `error` field of a result."""
        values = (self.message, *self.details, self.partial_answer)
        fields = dict(zip(("message", *_DETAIL_KEYS, "partial_answer"), values, strict=True))
        return {name: value for name, value in fields.items() if value is not None}

    @staticmethod
    def from_dict(exit_status: ExitStatus, fields: dict[str, Any]) -> "ShannonError":
        details = ServerErrorDetails(*map(fields.get, _DETAIL_KEYS))
        return get_error_class(exit_status)(
            fields["message"], details=details, partial_answer=fields.get("partial_answer")
        )


class LocalError(ShannonError):
    exit_status = ExitStatus.LOCAL


class UsageError(ShannonError):
    exit_status = ExitStatus.USAGE


class IncompleteResponseError(ShannonError):
    exit_status = ExitStatus.INCOMPLETE


class StreamError(ShannonError):
    exit_status = ExitStatus.STREAM_ERROR


class RequestRejectedError(ShannonError):
    exit_status = ExitStatus.REJECTED


class UnauthorizedError(ShannonError):
    exit_status = ExitStatus.UNAUTHORIZED


class UnavailableError(ShannonError):
    exit_status = ExitStatus.UNAVAILABLE


class TruncatedResponseError(ShannonError):
    exit_status = ExitStatus.TRUNCATED


class InvalidResponseError(ShannonError):
    exit_status = ExitStatus.INVALID


class PartialBatchError(ShannonError):
    exit_status = ExitStatus.PARTIAL


_ERROR_CLASSES = {subclass.exit_status: subclass for subclass in ShannonError.__subclasses__()}

RUN_STOPPED_ERROR: ShannonError = IncompleteResponseError(
    "the run stopped before the next request", code=ErrorCode.RUN_STOPPED
)


class SignalInterrupt(BaseException):
    """A termination signal, which the command line re-raises after cleaning up."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def get_error_class(exit_status: ExitStatus) -> type[ShannonError]:
    return _ERROR_CLASSES[exit_status]


def _restore_error(error_class: type[ShannonError], attributes: dict[str, Any]) -> ShannonError:
    """Bypass `__init__`, whose signature differs in some subclasses."""
    error = error_class.__new__(error_class)
    vars(error).update(attributes)
    error.message = redaction.redact_message(error.message)
    error.hint = redaction.redact_message(error.hint)
    error.args = (error.message,)
    return error


@contextmanager
def wrap_os_error(action: str, error_class: type[ShannonError] = UsageError) -> Iterator[None]:
    """Convert an OSError to an `error_class` with the message "cannot ACTION: REASON"."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise error_class(f"cannot {action}: {error.strerror or error}") from error


@contextmanager
def add_error_location(location: str) -> Iterator[None]:
    """Prefix the message of a UsageError with `location`, such as a file name and line."""
    try:
        yield
    except UsageError as error:
        raise with_error_location(location, error) from error


def with_error_location(location: str, error: UsageError) -> UsageError:
    return UsageError(f"{location}: {error.message}", error.hint, code=error.code)


def truncate_for_display(value: object, max_length: int = 500) -> str:
    """Return untrusted `value` as one line, truncated to `max_length` characters.

    API keys are redacted before truncation, so that no prefix of a key remains.
    """
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    prefix = redaction.redact_message(str(value))[: max_length * 8]
    text = " ".join(prefix.split())
    return text[:max_length] + "..." if len(text) > max_length else text


def suggest_close_match(name: str, candidates: list[str]) -> str:
    from difflib import get_close_matches

    matches = get_close_matches(name.lower(), candidates, n=1, cutoff=0.5)
    return f"Did you mean {matches[0]}?" if matches else ""
