"""Decides whether a budget has capacity for another request.

The cost of a request is unknown in advance: the server adds a hidden prompt, and the output can
have any length. Both are estimated from earlier responses, as "overhead tokens". A new request is
expected to cost its prompt plus the average overhead, and each request in flight reserves its
prompt plus the maximum overhead. A small sample is unreliable, so the number of requests in flight
is limited to the number of complete responses, or to one at the start.
"""

from typing import NamedTuple

from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.usage import BYTES_PER_TOKEN

_UNBILLED_STATUSES = (ExitStatus.REJECTED, ExitStatus.UNAUTHORIZED, ExitStatus.UNAVAILABLE)


class InFlightRequests(NamedTuple):
    request_count: int = 0
    prompt_tokens: int = 0


class BudgetUsage(NamedTuple):
    """The token usage of finished requests."""

    tokens: int = 0  # as reported, or else estimated from the text length
    incomplete_response_count: int = 0  # billed also for output that was never received
    complete_response_count: int = 0
    total_overhead_tokens: int = 0  # summed over the complete responses
    max_overhead_tokens: int = 0

    @classmethod
    def from_completion(cls, completion: ResponseCompleted, prompt_tokens: int) -> "BudgetUsage":
        status = completion.error.exit_status if completion.error else ExitStatus.COMPLETE
        tokens = completion.usage.total_tokens if completion.usage else 0
        if not tokens:
            if status in _UNBILLED_STATUSES:
                return cls()
            tokens = prompt_tokens + completion.character_count // BYTES_PER_TOKEN
        if status is ExitStatus.INCOMPLETE:
            return cls(tokens, incomplete_response_count=1)
        overhead_tokens = tokens - prompt_tokens
        return cls(tokens, 0, 1, overhead_tokens, max(overhead_tokens, 0))

    def merge_with(self, other: "BudgetUsage") -> "BudgetUsage":
        return BudgetUsage(
            self.tokens + other.tokens,
            self.incomplete_response_count + other.incomplete_response_count,
            self.complete_response_count + other.complete_response_count,
            self.total_overhead_tokens + other.total_overhead_tokens,
            max(self.max_overhead_tokens, other.max_overhead_tokens),
        )

    @property
    def used_tokens(self) -> float:
        return self.tokens + self.incomplete_response_count * max(self._average_overhead_tokens, 0)

    def estimate_request_tokens(self, prompt_tokens: int) -> float:
        return max(prompt_tokens + self._average_overhead_tokens, 1)

    def has_capacity(
        self, budget: float, prompt_tokens: int, in_flight: InFlightRequests, max_output: int | None
    ) -> bool:
        """`budget` is in tokens, and `max_output` is the request's output token limit."""
        if in_flight.request_count >= max(self.complete_response_count, 1):
            return False
        max_overhead = max(self.max_overhead_tokens, max_output or 0)
        reserved_tokens = in_flight.prompt_tokens + in_flight.request_count * max_overhead
        expected_tokens = self.estimate_request_tokens(prompt_tokens)
        return self.used_tokens + reserved_tokens + expected_tokens <= budget

    @property
    def _average_overhead_tokens(self) -> float:
        return self.total_overhead_tokens / max(self.complete_response_count, 1)
