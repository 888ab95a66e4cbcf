"""Exit status numbers and labels are public. Other tests compare by name, so this uses literals."""

from shannon_cli.core.exit_status import ExitStatus


def test_exit_status_numbers_and_labels_are_stable():
    assert [(status, status.value, status.label) for status in ExitStatus] == [
        (ExitStatus.COMPLETE, 0, "complete"),
        (ExitStatus.LOCAL, 1, "local"),
        (ExitStatus.USAGE, 2, "usage"),
        (ExitStatus.INCOMPLETE, 3, "incomplete"),
        (ExitStatus.STREAM_ERROR, 4, "stream_error"),
        (ExitStatus.REJECTED, 5, "rejected"),
        (ExitStatus.UNAUTHORIZED, 6, "unauthorized"),
        (ExitStatus.UNAVAILABLE, 7, "unavailable"),
        (ExitStatus.TRUNCATED, 8, "truncated"),
        (ExitStatus.INVALID, 9, "invalid"),
        (ExitStatus.PARTIAL, 10, "partial"),
    ]
