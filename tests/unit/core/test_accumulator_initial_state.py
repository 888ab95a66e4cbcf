"""The result of a ResultAccumulator that has received no events."""

from shannon_cli.core.accumulator import ResultAccumulator


def test_result_without_events_is_failure():
    assert not ResultAccumulator().get_result().is_success
