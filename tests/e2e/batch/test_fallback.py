"""The circuit breaker for --fallback in a batch."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.routing import FALLBACK_FLAGS, set_up_other_provider
from tests.support.server import make_error_response


@pytest.mark.parametrize(
    "response", [make_error_response(503), make_error_response(402), make_error_response(429)]
)
def test_failing_primary_opens_circuit_and_fallback_results_are_resumed(
    shannon, server, other_server, response
):
    set_up_other_provider(shannon, server, other_server)
    server.set_responses(response)
    batch = ("batch", "-j", 2, "-o", "out.jsonl")
    result = shannon(*batch, *FALLBACK_FLAGS, input="\n".join(map(str, range(50))))
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stderr.count("spare@other") == 1
    assert len(server.requests) < 15
    server.requests.clear()
    assert shannon(*batch, input="\n".join(map(str, range(50)))).exit_code == ExitStatus.COMPLETE
    assert server.requests == []
    assert shannon.read_rows()[0]["server"] == other_server.url
