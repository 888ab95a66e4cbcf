"""`batch` retries with other wire formats and provider-specific errors."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import make_error_response
from tests.support.streams import STREAM_BUILDERS, make_chat_stream


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_stream_without_terminator_is_retried(shannon, server, api):
    make_stream = STREAM_BUILDERS[api]
    server.set_responses(make_stream("partial")[:-1], lambda request: make_stream(request.prompt))
    rows = shannon("batch", "--api", api, input="a\nb").json_lines
    assert [row["answer"] for row in rows] == ["a", "b"]


def test_rate_limit_that_mentions_quota_does_not_abort_batch(shannon, server):
    message = "Requests have exceeded the rate limit. Go here to increase your quota."
    rate_limit_response = make_error_response(429, message, {"retry-after-ms": "50"}, code="429")
    server.set_responses(rate_limit_response, make_chat_stream("ok"))
    assert shannon("batch", input="a\nb\nc").exit_code == ExitStatus.COMPLETE
