"""FallbackMiddleware, with fake backends and a fake clock."""

from shannon_cli.core.address import Address
from shannon_cli.core.capabilities import ProviderCapabilities
from shannon_cli.core.request import Request
from shannon_cli.core.target import Server, Target
from shannon_cli.middleware.fallback import CircuitBreaker, FallbackMiddleware
from tests.support.fakes import CONNECTION_ERROR, FakeBackend, collect_result


def test_failing_target_is_skipped_until_circuit_closes(clock):
    server = Server(Address("http://127.0.0.1/v1"), "chat", ProviderCapabilities())
    primary, fallback = FakeBackend(CONNECTION_ERROR), FakeBackend("ok")
    breakers = [
        CircuitBreaker(Target(server, model, None), backend, clock)
        for model, backend in (("primary", primary), ("fallback", fallback))
    ]
    middleware = FallbackMiddleware(breakers, is_streaming_output=False)
    for _ in range(10):
        assert collect_result(middleware, Request("primary")).response.start.model == "fallback"
    assert len(primary.requests) == 3
    clock.sleep_for(601)
    collect_result(middleware, Request("primary"))
    assert len(primary.requests) == 4
