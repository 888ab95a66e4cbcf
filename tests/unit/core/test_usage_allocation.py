"""Allocation of the usage of a packed request to its rows."""

from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.core.usage import Usage


@given(st.integers(0, 10**6), st.integers(0, 10**6), st.integers(1, 100))
def test_allocations_sum_to_original_usage(prompt_tokens, completion_tokens, count):
    allocations = Usage.from_counts(prompt_tokens, completion_tokens).split_evenly(count)
    assert sum(usage.prompt_tokens for usage in allocations) == prompt_tokens
    assert (
        sum(usage.reported["total_tokens"] for usage in allocations)
        == prompt_tokens + completion_tokens
    )
    assert sum(usage.total_tokens for usage in allocations) == prompt_tokens + completion_tokens
