"""The ledger of the daily budget: one server's tokens and dollars, across all processes."""

import math
from contextlib import nullcontext
from typing import NamedTuple

from shannon_cli.core.address import Address
from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import (
    ErrorCode,
    IncompleteResponseError,
    ShannonError,
    UnauthorizedError,
    UsageError,
)
from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.request import Request
from shannon_cli.core.usage import Price
from shannon_cli.middleware.budget import Ledger
from shannon_cli.middleware.cost import PriceTable
from shannon_cli.middleware.permit import POLL_INTERVAL_SECONDS
from shannon_cli.storage.log import RequestLog
from shannon_cli.storage.log.totals import DailyUsage


class DailyLimits(NamedTuple):
    tokens: int | None
    dollars: float | None

    def require_price(self, prices: PriceTable, model: str) -> Price | None:
        """Return the price of `model`. Raise UsageError if `dollars` is set and it has none."""
        price = prices.get_price(model)
        if self.dollars is not None and price is None:
            raise UsageError(
                f"--daily-cost {self.dollars:g} requires the price of {model}",
                f'Add [prices."{model}"] to the configuration, with input and output.',
            )
        return price

    def compute_token_budget(self, usage: DailyUsage, price: Price | None) -> float:
        """Return the stricter of the two limits, in tokens.

        `dollars` converts to the tokens with a known cost plus those that the remaining dollars
        buy at `price`, so tokens with an unknown cost count at `price` too.
        """
        max_tokens = math.inf if self.tokens is None else self.tokens
        if self.dollars is None or price is None:
            return max_tokens
        remaining_dollars = self.dollars - usage.cost
        if remaining_dollars <= 0:
            return 0
        # Assume the day's ratio of output to total tokens, which is 0 before the first response.
        output_ratio = usage.output_tokens / max(usage.budget_usage.tokens, 1)
        dollars_per_token = (price.input * (1 - output_ratio) + price.output * output_ratio) / 1e6
        if dollars_per_token == 0:
            return max_tokens
        return min(max_tokens, usage.tokens_with_cost + remaining_dollars / dollars_per_token)


class SqliteLedger(Ledger):
    """Stores reservations in the request log, where `UsageLogMiddleware` records the usage."""

    queue_lock = nullcontext()  # concurrent reservations share one transaction
    extends_deadline = False  # other processes can hold reservations indefinitely

    def __init__(
        self,
        log: RequestLog,
        server: Address,
        limits: DailyLimits,
        prices: PriceTable,
        clock: Clock,
    ) -> None:
        self._log = log
        self._server = server
        self._limits = limits
        self._prices = prices
        self._clock = clock

    def reserve_tokens(self, request: Request, prompt_tokens: int) -> int | ShannonError | None:
        price = self._limits.require_price(self._prices, request.model)

        def has_capacity(usage: DailyUsage) -> bool:
            budget = self._limits.compute_token_budget(usage, price)
            return usage.budget_usage.has_capacity(
                budget, prompt_tokens, usage.in_flight, request.token_limit
            )

        server_url = self._server.public_url
        reservation, usage = self._log.reserve_budget(server_url, prompt_tokens, has_capacity)
        if reservation is not None:
            return reservation
        if not usage.in_flight.request_count:
            return self._make_exhausted_error(usage, prompt_tokens)
        if request.deadline.is_expired():
            message = "deadline exceeded while other requests reserved the daily budget (--timeout)"
            return IncompleteResponseError(message, code=ErrorCode.DEADLINE_EXCEEDED)
        return None

    def wait_for_release(self) -> None:
        self._clock.sleep_for(POLL_INTERVAL_SECONDS)

    def release_reservation(self, reservation: int, completion: ResponseCompleted | None) -> None:
        self._log.release_reservation(reservation)

    def _make_exhausted_error(self, usage: DailyUsage, prompt_tokens: int) -> ShannonError:
        used_text = f"{usage.budget_usage.used_tokens:.0f} tokens"
        if self._limits.tokens is not None:
            used_text += f" (--daily-tokens {self._limits.tokens})"
        if self._limits.dollars is not None:
            used_text += f" and ${usage.cost:.4f} (--daily-cost {self._limits.dollars:g})"
        expected_tokens = usage.budget_usage.estimate_request_tokens(prompt_tokens)
        return UnauthorizedError(
            f"the next request (about {expected_tokens:.0f} tokens) would exceed the daily budget "
            f"for {self._server.netloc}; used today: {used_text}",
            code=ErrorCode.DAILY_BUDGET,
        )
