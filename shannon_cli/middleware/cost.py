"""Adds the cost in dollars to each response."""

from collections.abc import Mapping
from contextlib import closing

from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.interfaces import Backend, EventStream
from shannon_cli.core.request import Request
from shannon_cli.core.usage import Price, Usage


class PriceTable:
    """The prices of one provider. A `MODEL@PROVIDER` entry overrides a `MODEL` entry."""

    def __init__(self, prices_by_model: Mapping[str, Price], provider: str | None) -> None:
        self._prices = prices_by_model
        self._provider = provider

    def get_price(self, model: str) -> Price | None:
        return self._prices.get(f"{model}@{self._provider}") or self._prices.get(model)

    def calculate_cost(self, model: str, usage: Usage) -> float | None:
        if usage.reported_cost is not None:
            return usage.reported_cost
        price = self.get_price(model)
        return price.calculate_cost(usage) if price else None


class CostMiddleware:
    def __init__(self, inner: Backend, prices: PriceTable) -> None:
        self._inner = inner
        self._prices = prices

    def stream_events(self, request: Request) -> EventStream:
        with closing(self._inner.stream_events(request)) as events:
            for event in events:
                if isinstance(event, ResponseCompleted) and event.usage:
                    cost = self._prices.calculate_cost(request.model, event.usage)
                    event = event._replace(cost=cost)
                yield event
