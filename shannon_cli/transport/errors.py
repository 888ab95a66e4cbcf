"""Translate the exceptions of requests, urllib3 and the socket into `ShannonError`."""

import ssl

from requests import RequestException
from urllib3 import exceptions

from shannon_cli.core.errors import (
    ErrorCode,
    IncompleteResponseError,
    ShannonError,
    UnavailableError,
    truncate_for_display,
)
from shannon_cli.transport.timeouts import RequestTimeout

# A `RequestException` is an `OSError`, but requests lets some errors of urllib3 through.
NETWORK_ERRORS = (OSError, exceptions.HTTPError)


def translate_connection_error(
    error: Exception, host: str, timeout: RequestTimeout
) -> ShannonError:
    """Translate an error raised before the response headers were complete."""
    causes = _list_causes(error)
    root_cause = causes[-1]
    is_proxy_error = any(isinstance(cause, exceptions.ProxyError) for cause in causes)
    is_connect_error = any(isinstance(cause, exceptions.ConnectTimeoutError) for cause in causes)
    if isinstance(root_cause, TimeoutError) and not (is_proxy_error or is_connect_error):
        return translate_read_error(error, timeout)
    if isinstance(root_cause, ssl.SSLCertVerificationError):
        return UnavailableError(
            f"certificate verification failed for {host}: {root_cause.verify_message}",
            "To trust another certificate authority, set REQUESTS_CA_BUNDLE to its PEM file.",
            code=ErrorCode.CONNECTION_FAILED,
        )
    if is_proxy_error:
        host += " through the proxy"
    reason = truncate_for_display(getattr(root_cause, "strerror", None) or root_cause)
    return UnavailableError(
        f"cannot reach {host}: {reason}",
        "Check the base URL and the network.",
        code=ErrorCode.CONNECTION_FAILED,
        is_retryable=not isinstance(root_cause, exceptions.ClosedPoolError),
    )


def translate_read_error(error: Exception, timeout: RequestTimeout) -> ShannonError:
    if timeout.deadline.is_expired():
        message = "deadline exceeded before the response was complete (--timeout)"
        return IncompleteResponseError(message, code=ErrorCode.DEADLINE_EXCEEDED)
    if isinstance(_list_causes(error)[-1], TimeoutError):
        message = f"read timeout: no data for {timeout.read_timeout_seconds:g} s (--idle-timeout)"
        return IncompleteResponseError(message, code=ErrorCode.IDLE_TIMEOUT, is_retryable=True)
    message = "connection broken before the end of the response body"
    if isinstance(error, exceptions.DecodeError):
        message = "cannot decompress the response body: the data is corrupt"
    return IncompleteResponseError(message, is_retryable=True)


def _list_causes(error: BaseException) -> list[BaseException]:
    """Return `error` and the errors that requests and urllib3 wrapped in it, outermost first."""
    if isinstance(error, RequestException | exceptions.HTTPError):
        for cause in (*error.args, error.__cause__, error.__context__):
            if isinstance(cause, BaseException):
                return [error, *_list_causes(cause)]
    return [error]
