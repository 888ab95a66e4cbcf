"""BudgetMiddleware and its ledgers."""

import pytest

from shannon_cli.core.address import Address
from shannon_cli.core.clock import Deadline
from shannon_cli.core.errors import ErrorCode, IncompleteResponseError
from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.request import Request
from shannon_cli.core.usage import Usage
from shannon_cli.middleware.budget import BudgetMiddleware, MemoryLedger
from shannon_cli.middleware.cost import PriceTable
from shannon_cli.middleware.daily_budget import DailyLimits, SqliteLedger
from shannon_cli.storage.log import RequestLog, RetentionPolicy
from tests.support.fakes import CONNECTION_ERROR, FakeBackend, collect_result

PROMPT_TOKENS = 10
REQUEST = Request("m")


@pytest.fixture
def sqlite_ledger(tmp_path, monkeypatch, clock):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    log = RequestLog(RetentionPolicy(max_age_days=1, max_bytes=10**6))
    server = Address("http://127.0.0.1/v1")
    yield SqliteLedger(log, server, DailyLimits(10**6, None), PriceTable({}, None), clock)
    log.release_resources()


@pytest.fixture
def memory_ledger():
    return MemoryLedger(10**6)


@pytest.fixture(params=["memory_ledger", "sqlite_ledger"])
def ledger(request):
    return request.getfixturevalue(request.param)


def record_request(ledger, tokens, error=None):
    reservation = ledger.reserve_tokens(REQUEST, PROMPT_TOKENS)
    assert reservation == PROMPT_TOKENS
    usage = Usage.from_counts(tokens, 0) if tokens else None
    ledger.release_reservation(reservation, ResponseCompleted(error, usage=usage))


def test_second_request_waits_for_first_response(ledger):
    assert isinstance(ledger.reserve_tokens(REQUEST, PROMPT_TOKENS), int)
    assert ledger.reserve_tokens(REQUEST, PROMPT_TOKENS) is None


def test_cancelled_request_releases_its_reservation(ledger, clock):
    events = BudgetMiddleware(FakeBackend("ok"), ledger, clock).stream_events(REQUEST)
    next(events)
    events.close()
    assert isinstance(ledger.reserve_tokens(REQUEST, PROMPT_TOKENS), int)


def test_stopped_run_sends_no_request(ledger, clock):
    backend = FakeBackend("ok")
    clock.stop_waiting()
    result = collect_result(BudgetMiddleware(backend, ledger, clock), REQUEST)
    assert result.exception.code is ErrorCode.RUN_STOPPED
    assert backend.requests == []


def test_wait_for_run_budget_extends_deadline(memory_ledger, clock, monkeypatch):
    reservation = memory_ledger.reserve_tokens(REQUEST, PROMPT_TOKENS)

    def release_after_delay():
        clock.sleep_for(60)
        memory_ledger.release_reservation(reservation, None)

    monkeypatch.setattr(memory_ledger, "wait_for_release", release_after_delay)
    request = Request("m", deadline=Deadline(5, clock))
    middleware = BudgetMiddleware(FakeBackend("ok"), memory_ledger, clock)
    assert collect_result(middleware, request).is_success
    assert request.deadline.get_remaining_seconds() == 5


def test_wait_for_daily_budget_ends_at_deadline(sqlite_ledger, clock):
    sqlite_ledger.reserve_tokens(REQUEST, PROMPT_TOKENS)
    middleware = BudgetMiddleware(FakeBackend("ok"), sqlite_ledger, clock)
    result = collect_result(middleware, Request("m", deadline=Deadline(0.5, clock)))
    assert result.exception.code is ErrorCode.DEADLINE_EXCEEDED


def test_estimate_includes_overhead_of_earlier_responses():
    ledger = MemoryLedger(3500)
    for _ in range(3):
        record_request(ledger, 1000)
    assert ledger.reserve_tokens(REQUEST, PROMPT_TOKENS).code is ErrorCode.TOKEN_BUDGET


@pytest.mark.parametrize(("max_tokens", "expected"), [(None, PROMPT_TOKENS), (950, None)])
def test_request_in_flight_reserves_its_token_limit(max_tokens, expected):
    ledger = MemoryLedger(1000)
    record_request(ledger, 20)
    record_request(ledger, 20)
    request = Request("m", max_tokens=max_tokens)
    assert ledger.reserve_tokens(request, PROMPT_TOKENS) == PROMPT_TOKENS
    assert ledger.reserve_tokens(request, PROMPT_TOKENS) == expected


def test_incomplete_response_is_billed_in_full_and_connection_error_is_not_billed():
    ledger = MemoryLedger(2500)
    record_request(ledger, 1000)
    record_request(ledger, 0, CONNECTION_ERROR)
    record_request(ledger, 0, IncompleteResponseError("disconnected"))
    assert ledger.reserve_tokens(REQUEST, PROMPT_TOKENS).code is ErrorCode.TOKEN_BUDGET
