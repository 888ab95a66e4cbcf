"""The count of consecutive failures in AbortPolicy."""

from shannon_cli.batch.abort_policy import MAX_CONSECUTIVE_FAILURES, AbortPolicy
from shannon_cli.core.exit_status import ExitStatus
from tests.support.fakes import CONNECTION_ERROR


def test_success_resets_consecutive_failures():
    policy = AbortPolicy()
    for _ in range(MAX_CONSECUTIVE_FAILURES):
        assert policy.consecutive_failure_error is None
        policy.record_job_result(CONNECTION_ERROR)
    assert policy.consecutive_failure_error.exit_status is ExitStatus.UNAVAILABLE
    policy.record_job_result(None)
    assert policy.consecutive_failure_error is None
    assert policy.reason is None
