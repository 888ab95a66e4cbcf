"""Any error body produces a short one-line message, a finite retry delay and no API key."""

import json
import math

from shannon_cli.core import jsonio, redaction
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.protocol import reader
from shannon_cli.protocol.errors import build_http_error, build_stream_error
from tests.devtools.fuzz.choices import FuzzedDataProvider

API_KEY = "sk-fuzz-0123456789abcdef"
HTTP_STATUSES = [400, 401, 402, 403, 404, 408, 413, 429, 500, 503, 302]
HEADER_NAMES = ["retry-after", "retry-after-ms", "location", "x-should-retry"]


def assert_error_invariants(error):
    serialized = jsonio.dump_line(error.to_dict())
    assert len(serialized) < 6000
    assert API_KEY.encode() not in serialized
    assert "\n" not in error.message
    if error.retry_after is not None:
        assert 0 <= error.retry_after < math.inf


def check_input(data):
    redaction.register_secret(API_KEY)
    choices = FuzzedDataProvider(data)
    status = choices.pick_value(HTTP_STATUSES)
    header_name = choices.pick_value(HEADER_NAMES)
    raw_response = choices.consume_remaining_bytes().replace(b"@", API_KEY.encode())
    header, _, body = raw_response.partition(b"\n")
    error = build_http_error(status, {header_name: header.decode("latin-1")}, [body])
    assert_error_invariants(error)
    assert error.exit_status in (
        ExitStatus.REJECTED,
        ExitStatus.UNAUTHORIZED,
        ExitStatus.UNAVAILABLE,
    )
    assert error.details.http_status == status
    if error.is_retryable:
        assert error.exit_status is ExitStatus.UNAVAILABLE
    try:
        payload = json.loads(body, parse_int=reader._parse_int_like_orjson)
    except (ValueError, RecursionError):
        return
    error = build_stream_error(payload)
    assert_error_invariants(error)
    assert error.exit_status is ExitStatus.STREAM_ERROR


_DETAILS = [{"retryDelay": "3.5s"}, {"quotaId": "RequestsPerDay"}]
_ERROR_PAYLOADS = [
    {"error": {"message": "Incorrect API key: @", "type": "@", "code": "invalid_api_key"}},
    [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": _DETAILS}}],
    {"error": {"message": "try again in 1m20.5s", "metadata": {"raw": '{"detail": ["@"]}'}}},
]
SEEDS = [
    *(b"\7\0" + b"1.5\n" + json.dumps(payload).encode() for payload in _ERROR_PAYLOADS),
    b"\7\0Wed, 21 Oct 2015 07:28:00 +0100\n<html>prompt is too long</html>",
]
