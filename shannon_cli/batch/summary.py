"""The counts of a run's results by status, and the exit status that follows from them."""

from collections import Counter

from shannon_cli.batch.abort_policy import AbortPolicy
from shannon_cli.batch.checkpoint.resume_policy import NON_RETRYABLE_STATUSES
from shannon_cli.batch.results import RowResult
from shannon_cli.core.errors import PartialBatchError, ShannonError


class BatchSummary:
    def __init__(self) -> None:
        self.status_counts: Counter[str] = Counter()
        self.resumed_count = 0  # rows whose result is from an earlier run
        self.failure_count = 0
        self.first_failure: RowResult | None = None  # other than a skipped row
        self.has_non_retryable_failures = False

    def add_result(self, result: RowResult, is_failure: bool) -> None:
        self.status_counts[result.status] += 1
        if not is_failure:
            return
        self.failure_count += 1
        if result.status != "skipped":
            self.first_failure = self.first_failure or result
        if result.status in NON_RETRYABLE_STATUSES and result.request:
            self.has_non_retryable_failures = True

    def get_exit_error(self, abort_policy: AbortPolicy) -> ShannonError | None:
        """An error with an empty message means only that some rows failed."""
        counts = self.status_counts
        if not self.failure_count:
            return None
        if abort_policy.reason:
            return abort_policy.reason
        if not counts["complete"] and abort_policy.consecutive_failure_error:
            return abort_policy.consecutive_failure_error
        # HTTP 403 is specific to a row only if other rows are accepted.
        if counts["unauthorized"] + counts["empty"] == counts.total():
            return abort_policy.last_failure or PartialBatchError("")
        return PartialBatchError("")
