"""Composes the middleware. This is the only module that defines their order.

Every backend has one method, `stream_events(request)`. Each middleware adds one policy to the
backend that it wraps, and is omitted where that policy is not in use. From outermost to innermost:

    ToolLoopMiddleware     runs tool calls and sends their results
    CacheMiddleware        serves responses from the log
    FallbackMiddleware     tries the next target; everything below exists once per target
    RetryMiddleware        resends a failed request
    BudgetMiddleware       in a batch: the run's token budget, with a `MemoryLedger`
    RateLimitMiddleware    in a batch: limits concurrency and the request rate
    BudgetMiddleware       the daily budget, with a `SqliteLedger`
    UsageLogMiddleware     records the request's usage in the log
    ValidationMiddleware   validates the response
    CostMiddleware         adds the cost to the response
    LazyConnection         resolves the API key and sends the request through the transport

The order is significant. Retries are inside the tool loop, so a retry never runs a tool twice, and
outside the budgets and the log, so every attempt is counted.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from shannon_cli.core.clock import Clock
from shannon_cli.core.interfaces import Backend
from shannon_cli.core.request import Request
from shannon_cli.core.target import Target, build_target_requests
from shannon_cli.core.usage import Price
from shannon_cli.middleware.connection import LazyConnection
from shannon_cli.middleware.cost import CostMiddleware, PriceTable
from shannon_cli.middleware.retry import RetryMiddleware
from shannon_cli.middleware.usage_log import UsageLogMiddleware
from shannon_cli.middleware.validation import ResponseValidator, ValidationMiddleware
from shannon_cli.protocol import formats
from shannon_cli.storage.log import RequestLog

if TYPE_CHECKING:  # optional middleware is imported on demand, to reduce startup time
    from shannon_cli.middleware.budget import Ledger
    from shannon_cli.middleware.cache import ResponseCache
    from shannon_cli.middleware.daily_budget import DailyLimits
    from shannon_cli.middleware.rate_limit import RateLimiter


class Pipeline(NamedTuple):
    """The configuration and state that all requests of a run share."""

    connections: Sequence[LazyConnection]  # the primary target, then its fallbacks
    max_retries: int
    max_rounds: int
    prices: Mapping[str, Price]
    daily_limits: "DailyLimits | None"
    log: RequestLog | None
    clock: Clock
    run_ledger: "Ledger | None" = None
    rate_limiters: "Mapping[str, RateLimiter] | None" = None  # by `Target.name`

    @property
    def targets(self) -> list[Target]:
        return [connection.target for connection in self.connections]

    def build_backend(
        self,
        validator: ResponseValidator,
        cache: "ResponseCache | None" = None,
        is_streaming_output: bool = False,
    ) -> Backend:
        """With `is_streaming_output`, text is output on arrival and cannot be retracted."""
        backends = [
            self._build_target_backend(connection, validator, is_streaming_output)
            for connection in self.connections
        ]
        backend = backends[0]
        if len(backends) > 1:
            from shannon_cli.middleware.fallback import CircuitBreaker, FallbackMiddleware

            pairs = zip(self.targets, backends, strict=True)
            breakers = [CircuitBreaker(target, inner, self.clock) for target, inner in pairs]
            backend = FallbackMiddleware(breakers, is_streaming_output)
        if cache:
            from shannon_cli.middleware.cache import CacheMiddleware

            backend = CacheMiddleware(backend, cache, validator)
        if executor := validator.tool_executor:
            from shannon_cli.middleware.tool_loop import ToolLoopMiddleware

            requires_all_tools = validator.requires_all_tools
            backend = ToolLoopMiddleware(backend, executor, self.max_rounds, requires_all_tools)
        return backend

    def validate_request(self, request: Request) -> None:
        """Raise, before anything is billed, the UsageError that any target would raise later."""
        self.check_api_key_leak(request)
        for target, target_request in build_target_requests(self.targets, request):
            formats.build_request_body(target_request, target.server)
            if self.daily_limits:
                prices = PriceTable(self.prices, target.provider)
                self.daily_limits.require_price(prices, target_request.model)

    def check_api_key_leak(self, payload: Request | bytes) -> None:
        """Run only the inexpensive part of `validate_request`."""
        for connection in self.connections:
            connection.check_api_key_leak(payload)

    def _build_target_backend(
        self, connection: LazyConnection, validator: ResponseValidator, is_streaming_output: bool
    ) -> Backend:
        target, clock = connection.target, self.clock
        prices = PriceTable(self.prices, target.provider)
        backend: Backend = CostMiddleware(connection, prices)
        backend = ValidationMiddleware(backend, validator, is_streaming_output)
        if self.log:
            backend = UsageLogMiddleware(backend, self.log)
        if self.log and self.daily_limits:
            from shannon_cli.middleware.budget import BudgetMiddleware
            from shannon_cli.middleware.daily_budget import SqliteLedger

            ledger = SqliteLedger(self.log, target.server.address, self.daily_limits, prices, clock)
            backend = BudgetMiddleware(backend, ledger, clock)
        if self.rate_limiters:
            from shannon_cli.middleware.rate_limit import RateLimitMiddleware

            backend = RateLimitMiddleware(backend, self.rate_limiters[target.name], clock)
        if self.run_ledger:
            from shannon_cli.middleware.budget import BudgetMiddleware

            backend = BudgetMiddleware(backend, self.run_ledger, clock)
        return RetryMiddleware(backend, self.max_retries, is_streaming_output, clock)
