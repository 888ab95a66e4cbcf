"""Enforces a token budget, by the rule in `core/budget.py`.

Each request first makes a reservation in a ledger. If other reservations use up the remaining
capacity, it waits for their responses, which usually cost less than was reserved. If there is no
capacity with no request in flight, the budget is exhausted.

`MemoryLedger` covers one run, and `daily_budget.SqliteLedger` covers one day of all processes.
"""

import threading
from contextlib import AbstractContextManager
from typing import Protocol

from shannon_cli.core.budget import BudgetUsage, InFlightRequests
from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import (
    RUN_STOPPED_ERROR,
    ErrorCode,
    IncompleteResponseError,
    ShannonError,
)
from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.interfaces import Backend
from shannon_cli.core.request import Request
from shannon_cli.core.usage import UsageTotals
from shannon_cli.middleware.permit import POLL_INTERVAL_SECONDS, PermitMiddleware


class Ledger(Protocol):
    """The usage and the reservations of one budget. Implementations are thread-safe."""

    queue_lock: AbstractContextManager[object]  # held while a request waits for its reservation
    extends_deadline: bool  # whether that wait is excluded from the request's deadline

    def reserve_tokens(self, request: Request, prompt_tokens: int) -> int | ShannonError | None:
        """Return a reservation, an error that aborts `request`, or None if it must wait."""

    def wait_for_release(self) -> None:
        """Block until capacity may have been released, for at most `POLL_INTERVAL_SECONDS`."""

    def release_reservation(self, reservation: int, completion: ResponseCompleted | None) -> None:
        """`completion` is None if the request was not sent, or was cancelled in flight."""


class BudgetMiddleware(PermitMiddleware[int]):
    def __init__(self, inner: Backend, ledger: Ledger, clock: Clock) -> None:
        super().__init__(inner, clock, ledger.extends_deadline)
        self._ledger = ledger

    def _acquire_permit(self, request: Request) -> int | ShannonError:
        prompt_tokens = request.estimate_prompt_tokens()
        with self._ledger.queue_lock:
            while not self._clock.is_stopped:
                reservation = self._ledger.reserve_tokens(request, prompt_tokens)
                if reservation is not None:
                    return reservation
                self._ledger.wait_for_release()
        return RUN_STOPPED_ERROR

    def _release_permit(self, permit: int, completion: ResponseCompleted | None) -> None:
        self._ledger.release_reservation(permit, completion)


class MemoryLedger(Ledger):
    """The usage of one run, limited to `max_tokens`. A reservation is its prompt token count."""

    extends_deadline = True

    def __init__(self, max_tokens: int | None) -> None:
        self.usage_totals = UsageTotals()
        self.estimated_prompt_tokens = 0  # of the requests that reported usage
        self.queue_lock = threading.Lock()  # only the head of the queue waits for a release
        self._max_tokens = max_tokens
        self._usage = BudgetUsage()
        self._in_flight = InFlightRequests()
        self._lock = threading.Lock()
        self._release_event = threading.Event()

    def reserve_tokens(self, request: Request, prompt_tokens: int) -> int | ShannonError | None:
        if self._max_tokens is None:
            return prompt_tokens
        with self._lock:
            usage, in_flight = self._usage, self._in_flight
            if usage.has_capacity(self._max_tokens, prompt_tokens, in_flight, request.token_limit):
                request_count, tokens = in_flight
                self._in_flight = InFlightRequests(request_count + 1, tokens + prompt_tokens)
                return prompt_tokens
            self._release_event.clear()
        if in_flight.request_count:
            return None
        return IncompleteResponseError(
            f"the next request (about {usage.estimate_request_tokens(prompt_tokens):.0f} tokens) "
            f"would exceed the budget of {self._max_tokens} tokens (--token-budget)",
            "Run the command again to resume." if usage.tokens else "Raise the budget.",
            code=ErrorCode.TOKEN_BUDGET,
        )

    def wait_for_release(self) -> None:
        self._release_event.wait(POLL_INTERVAL_SECONDS)

    def release_reservation(self, reservation: int, completion: ResponseCompleted | None) -> None:
        with self._lock:
            if completion:
                request_totals = UsageTotals(1, completion.usage, completion.cost)
                self.usage_totals = self.usage_totals.merge_with(request_totals)
                if completion.usage:
                    self.estimated_prompt_tokens += reservation
            if self._max_tokens is None:
                return
            if completion:
                request_usage = BudgetUsage.from_completion(completion, reservation)
                self._usage = self._usage.merge_with(request_usage)
            request_count, tokens = self._in_flight
            self._in_flight = InFlightRequests(request_count - 1, tokens - reservation)
            self._release_event.set()
