"""Decides when a batch is aborted: after a fatal error, or after consecutive failures."""

from shannon_cli.core.errors import ErrorCode, ShannonError
from shannon_cli.core.exit_status import ExitStatus

MAX_CONSECUTIVE_FAILURES = 10
_API_KEY_ERROR_CODES = (ErrorCode.API_KEY_REJECTED, ErrorCode.MISSING_API_KEY)
_QUOTA_ERROR_CODES = (ErrorCode.QUOTA_EXCEEDED, ErrorCode.DAILY_BUDGET)


class AbortPolicy:
    def __init__(self) -> None:
        self.reason: ShannonError | None = None
        self._consecutive_failure_count = 0
        self.last_failure: ShannonError | None = None

    def record_job_result(self, failure: ShannonError | None) -> None:
        """Record the final error of a job, after all retries and fallbacks, or None on success."""
        if failure is None or failure.exit_status is ExitStatus.TRUNCATED:
            self._consecutive_failure_count = 0  # the server works, and the request is valid
        elif failure.code is ErrorCode.TOKEN_BUDGET:
            self.abort_run(failure.copy_with(ExitStatus.PARTIAL))
        elif failure.code in _API_KEY_ERROR_CODES + _QUOTA_ERROR_CODES:
            self.abort_run(failure.copy_with(ExitStatus.UNAUTHORIZED))
        elif _is_permanently_throttled(failure):
            self.abort_run(failure)
        else:
            self._consecutive_failure_count += 1
            self.last_failure = failure

    def abort_run(self, reason: ShannonError) -> None:
        self.reason = self.reason or reason

    def get_skip_reason(self) -> str:
        return f"not sent: {self.reason.message}" if self.reason else "not sent"

    @property
    def consecutive_failure_error(self) -> ShannonError | None:
        """While this is not None, no job starts. The success of a running job resets it."""
        if self._consecutive_failure_count < MAX_CONSECUTIVE_FAILURES or self.last_failure is None:
            return None
        message = f"{MAX_CONSECUTIVE_FAILURES} consecutive failures: {self.last_failure.message}"
        return self.last_failure.copy_with(message=message)


def _is_permanently_throttled(failure: ShannonError) -> bool:
    is_unavailable = failure.exit_status is ExitStatus.UNAVAILABLE
    return is_unavailable and failure.details.http_status == 429 and not failure.is_retryable
