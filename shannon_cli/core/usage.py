"""Token usage and cost."""

from typing import Any, NamedTuple, TypeGuard

from shannon_cli.core.jsonio import JsonObject

BYTES_PER_TOKEN = 4  # for estimates, when the server reported no usage
_MAX_JSON_NUMBER = 2**63  # sums are clamped so that orjson can serialize them


class Usage(NamedTuple):
    """A server's usage object, with Chat Completions field names. A missing count is 0."""

    reported: JsonObject

    @classmethod
    def from_counts(
        cls,
        prompt_tokens: int,
        completion_tokens: int,
        cached_tokens: int = 0,
        reasoning_tokens: int = 0,
    ) -> "Usage":
        reported: JsonObject = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        }
        if cached_tokens:
            reported["prompt_tokens_details"] = {"cached_tokens": cached_tokens}
        if reasoning_tokens:
            reported["completion_tokens_details"] = {"reasoning_tokens": reasoning_tokens}
        return cls(reported)

    @property
    def prompt_tokens(self) -> int:
        return get_count(self.reported, "prompt_tokens")

    @property
    def completion_tokens(self) -> int:
        return get_count(self.reported, "completion_tokens")

    @property
    def total_tokens(self) -> int:
        reported_total = get_count(self.reported, "total_tokens")
        return max(reported_total, self.prompt_tokens + self.completion_tokens)

    @property
    def billed_output_tokens(self) -> int:
        """Gemini and xAI count reasoning in `total_tokens` but not in `completion_tokens`."""
        return self.total_tokens - self.prompt_tokens

    @property
    def cached_tokens(self) -> int:
        return get_count(self.reported, "prompt_tokens_details", "cached_tokens")

    @property
    def reasoning_tokens(self) -> int:
        return get_count(self.reported, "completion_tokens_details", "reasoning_tokens")

    @property
    def reported_cost(self) -> float | None:
        """The cost in dollars that the server reported, or None."""
        cost = self.reported.get("cost")
        if isinstance(cost, dict):  # Perplexity's format
            cost = cost.get("total_cost")
        return float(cost) if _is_number(cost) and 0 <= cost < 1e9 else None

    def split_evenly(self, count: int) -> list["Usage"]:
        """Return `count` nearly equal allocations whose token counts sum exactly to these."""
        allocations = _divide_value(self.reported, count)
        if self.reported.get("total_tokens") == self.prompt_tokens + self.completion_tokens:
            for allocation in allocations:  # each field's remainder was allocated independently
                allocation["total_tokens"] = get_count(allocation, "prompt_tokens")
                allocation["total_tokens"] += get_count(allocation, "completion_tokens")
        return [Usage(allocation) for allocation in allocations]


class Price(NamedTuple):
    """Prices in dollars per million tokens."""

    input: float
    output: float
    cached_input: float

    def calculate_cost(self, usage: Usage) -> float:
        cached_tokens = min(usage.cached_tokens, usage.prompt_tokens)
        uncached_tokens = usage.prompt_tokens - cached_tokens
        input_microdollars = uncached_tokens * self.input + cached_tokens * self.cached_input
        return (input_microdollars + usage.billed_output_tokens * self.output) / 1e6


class UsageTotals(NamedTuple):
    """The summed usage and cost of several requests. None means unknown."""

    request_count: int = 0
    usage: Usage | None = None
    cost: float | None = None

    def merge_with(self, other: "UsageTotals") -> "UsageTotals":
        if self is EMPTY_USAGE_TOTALS:
            return other
        usage = self.usage or other.usage
        if self.usage and other.usage:
            usage = Usage(_add_values(self.usage.reported, other.usage.reported))
        cost = _add_values(self.cost, other.cost)
        return UsageTotals(self.request_count + other.request_count, usage, cost)

    def split_evenly(self, count: int) -> list["UsageTotals"]:
        """Allocate usage and cost among `count` packed rows. Each has the full `request_count`."""
        cost = None if self.cost is None else self.cost / count
        allocations = self.usage.split_evenly(count) if self.usage else [None] * count
        return [UsageTotals(self.request_count, usage, cost) for usage in allocations]

    @property
    def total_tokens(self) -> int:
        return self.usage.total_tokens if self.usage else 0


EMPTY_USAGE_TOTALS = UsageTotals()


def get_count(value: Any, *path: str) -> int:
    """Return the count at `path` in the JSON `value`, or 0 if it is missing or invalid."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, int) and 0 < value < 2**50 else 0


def _is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)


def _add_values(first: Any, second: Any) -> Any:
    if _is_number(first) and _is_number(second):
        return min(first + second, _MAX_JSON_NUMBER)
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {name: _add_values(first.get(name), value) for name, value in second.items()}
    return first if second is None else second


def _divide_value(value: Any, count: int) -> list[Any]:
    if isinstance(value, dict) and value:
        columns = [_divide_value(item, count) for item in value.values()]
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    if type(value) is int:
        quotient, remainder = divmod(value, count)
        return [quotient + 1] * remainder + [quotient] * (count - remainder)
    if type(value) is float:
        return [value / count] * count
    return [value] * count
