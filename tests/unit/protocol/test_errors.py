"""Error classification: an error code or a retry delay takes precedence over the message."""

import json

import pytest

from shannon_cli.core.errors import ErrorCode
from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import make_data_event
from tests.support.wire import read_response

QUOTA_MESSAGE = "You exceeded your current quota, please check your plan and billing details."


def read_http_error(status, body, headers=None):
    return read_response([json.dumps(body).encode()], status=status, headers=headers).exception


def make_error_body(message="no", **fields):
    return {"error": {"message": message, **fields}}


def make_gemini_quota_body(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "34s"}]
    return [make_error_body(QUOTA_MESSAGE, code=429, status="RESOURCE_EXHAUSTED", details=details)]


CONTEXT_OVERFLOW_RESPONSES = [
    (400, make_error_body(code="context_length_exceeded")),
    (400, make_error_body("This model's maximum context length is 8192 tokens.")),
    (400, make_error_body("prompt is too long: 210000 tokens > 200000 maximum")),
    (
        400,
        make_error_body("request (9000 tokens) exceeds the available context size (8192 tokens)"),
    ),
    (
        400,
        [
            make_error_body(
                "The input token count (1200000) exceeds the maximum number of tokens allowed"
            )
        ],
    ),
    (400, {"error": "This model's maximum prompt length is 131072"}),
    (400, {"error": "the input length exceeds the context length"}),
    (413, "Request Entity Too Large"),
    (
        429,
        make_error_body(
            "Request too large for gpt-4o on tokens per min", code="rate_limit_exceeded"
        ),
    ),
]
QUOTA_EXCEEDED_RESPONSES = [
    (400, make_error_body("Your credit balance is too low to access the API.")),
    (402, make_error_body()),
    (429, make_error_body("Quota exceeded")),
    (429, make_error_body("Try again in 2s", code="insufficient_quota")),
    (429, make_error_body("Quota exceeded. Try again in 9h.")),
    (429, make_gemini_quota_body("RequestsPerDayPerProject")),
]
INVALID_API_KEY_RESPONSES = [
    (400, {"code": "Invalid argument", "error": "Incorrect API key"}),
    (400, [make_error_body("API key not valid. Please pass a valid API key.")]),
    (401, make_error_body()),
]
RATE_LIMITED_RESPONSES = [
    (429, make_error_body("slow down")),
    (429, make_error_body("Quota exceeded", code="rate_limit_exceeded")),
    (429, make_error_body("Please retry after 6 seconds, or raise your quota.")),
    (429, make_gemini_quota_body("RequestsPerMinutePerProject")),
]
FORBIDDEN_RESPONSES = [(403, make_error_body("Your input was flagged"))]
BAD_REQUEST_RESPONSES = [
    (400, make_error_body("max_tokens is too large: 99999")),
    (400, make_error_body("unknown field: quota")),
]
UNAVAILABLE_RESPONSES = [
    (409, make_error_body()),
    (503, make_error_body("the quota service is down")),
]
CLASSIFICATIONS = [
    (CONTEXT_OVERFLOW_RESPONSES, ExitStatus.REJECTED, ErrorCode.CONTEXT_OVERFLOW),
    (BAD_REQUEST_RESPONSES, ExitStatus.REJECTED, None),
    (QUOTA_EXCEEDED_RESPONSES, ExitStatus.UNAUTHORIZED, ErrorCode.QUOTA_EXCEEDED),
    (INVALID_API_KEY_RESPONSES, ExitStatus.UNAUTHORIZED, ErrorCode.API_KEY_REJECTED),
    (FORBIDDEN_RESPONSES, ExitStatus.UNAUTHORIZED, ErrorCode.FORBIDDEN),
    (RATE_LIMITED_RESPONSES, ExitStatus.UNAVAILABLE, ErrorCode.RATE_LIMITED),
    (UNAVAILABLE_RESPONSES, ExitStatus.UNAVAILABLE, None),
]


@pytest.mark.parametrize(
    ("status", "body", "expected_status", "expected_code"),
    [
        (status, body, exit_status, code)
        for responses, exit_status, code in CLASSIFICATIONS
        for status, body in responses
    ],
)
def test_http_error_is_classified_by_status_and_body(status, body, expected_status, expected_code):
    error = read_http_error(status, body)
    assert error.exit_status == expected_status
    assert error.code is expected_code
    assert error.is_retryable == (expected_status == ExitStatus.UNAVAILABLE)


@pytest.mark.parametrize(
    ("body", "headers", "expected_seconds"),
    [
        (make_error_body(), {}, None),
        (make_error_body(), {"retry-after": "soon"}, None),
        (make_error_body(), {"retry-after": "0"}, 0),
        (make_error_body(), {"retry-after": "1", "retry-after-ms": "0"}, 1),
        (make_error_body(), {"retry-after": "1", "retry-after-ms": "250"}, 0.25),
        (make_error_body("Please try again in 1m20.5s."), {}, 80.5),
        (make_error_body("Please try again in 20ms."), {}, 0.02),
        (make_error_body("Retry after 2 minutes"), {"retry-after": "3"}, 3),
        (make_gemini_quota_body("PerMinute"), {}, 34),
    ],
)
def test_retry_delay_is_read_from_headers_or_body(body, headers, expected_seconds):
    assert read_http_error(429, body, headers).retry_after == expected_seconds


def test_should_retry_header_overrides_http_status():
    assert not read_http_error(500, make_error_body(), {"x-should-retry": "false"}).is_retryable
    assert read_http_error(400, make_error_body(), {"x-should-retry": "true"}).is_retryable


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (
            make_error_body("Failed", metadata={"raw": json.dumps(make_error_body("Too hot"))}),
            "Failed: Too hot",
        ),
        (make_error_body("Failed", metadata={"raw": "Too hot"}), "Failed: Too hot"),
        ([make_error_body("Too hot")], "Too hot"),
        ({"detail": [{"msg": "Too hot", "input": None}]}, '[{"msg":"Too hot","input":null}]'),
        ({"reason": "Too hot"}, '{"reason":"Too hot"}'),
    ],
)
def test_server_message_is_extracted_from_any_error_format(body, expected_message):
    assert read_http_error(400, body).message == f"the server returned HTTP 400: {expected_message}"


def test_deeply_nested_error_body_is_still_classified():
    body = b'{"error":' * 500 + b"1" + b"}" * 500
    assert read_response([body], status=500).response.status == ExitStatus.UNAVAILABLE
    assert read_response([b"data: %b\n" % body]).response.status == ExitStatus.STREAM_ERROR


@pytest.mark.parametrize(
    ("fields", "expected_code", "is_retryable"),
    [
        ({"type": "overloaded_error"}, None, True),
        ({"type": "invalid_request_error"}, None, False),
        (
            {"type": "invalid_request_error", "code": "rate_limit_exceeded"},
            ErrorCode.RATE_LIMITED,
            True,
        ),
        ({"code": 429}, ErrorCode.RATE_LIMITED, True),
        ({"code": 402}, ErrorCode.QUOTA_EXCEEDED, False),
        ({"message": "Quota exceeded"}, ErrorCode.QUOTA_EXCEEDED, False),
        ({"type": "authentication_error"}, ErrorCode.API_KEY_REJECTED, False),
        ({"type": "permission_error"}, ErrorCode.FORBIDDEN, False),
        ({"code": "context_length_exceeded"}, ErrorCode.CONTEXT_OVERFLOW, False),
    ],
)
def test_stream_error_is_classified_by_type_and_code(fields, expected_code, is_retryable):
    error = read_response([make_data_event(make_error_body(**fields))]).exception
    assert error.exit_status == ExitStatus.STREAM_ERROR
    assert error.code is expected_code
    assert error.is_retryable == is_retryable
