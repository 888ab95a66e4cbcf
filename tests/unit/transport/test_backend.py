"""`HttpBackend`: connection reuse, malformed responses, request headers and trust."""

import json
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import requests

from shannon_cli.core.errors import ErrorCode, UsageError
from shannon_cli.core.redaction import Secret
from tests.support.server import ScriptedResponse, find_closed_port, make_error_response, wait_until
from tests.support.streams import echo_prompt, make_chat_stream, make_text_chunk
from tests.support.wire import (
    NO_CREDENTIALS,
    encode_response,
    make_backend,
    make_request,
    send_prompt,
)


@pytest.fixture(params=["http", "https"])
def any_server(request, monkeypatch):
    if request.param == "http":
        return request.getfixturevalue("server")
    tls_server = request.getfixturevalue("tls_server")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", tls_server.ca_bundle_path)
    return tls_server


def test_request_is_sent_through_http_adapter(server, monkeypatch):
    responses = []
    send = requests.adapters.HTTPAdapter.send

    def record_response(*args, **kwargs):
        responses.append(send(*args, **kwargs))
        return responses[-1]

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", record_response)
    server.set_responses(echo_prompt)
    assert send_prompt(make_backend(server.url)).response.text == "re: hi"
    assert [response.status_code for response in responses] == [200]


@pytest.mark.parametrize("gzip", [False, True])
def test_pooled_connection_is_reused_after_error_and_success(any_server, gzip):
    any_server.set_responses(
        make_error_response(503), lambda request: ScriptedResponse(echo_prompt(request), gzip=gzip)
    )
    backend = make_backend(any_server.url, pool_size=1)
    answers = [send_prompt(backend, prompt).response.text for prompt in "abc"]
    assert answers == ["", "re: b", "re: c"]
    assert any_server.connection_count == 1


def test_threads_share_pool_without_mixing_responses(any_server):
    any_server.set_responses(echo_prompt)
    backend = make_backend(any_server.url, pool_size=4)
    prompts = [str(number) for number in range(40)]
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda prompt: send_prompt(backend, prompt), prompts))
    assert [result.response.text for result in results] == [f"re: {p}" for p in prompts]
    assert any_server.connection_count <= 4


def test_close_releases_idle_connection(server):
    handler_threads = []

    def record_thread(request):
        handler_threads.append(threading.current_thread())
        return echo_prompt(request)

    server.set_responses(record_thread)
    backend = make_backend(server.url, pool_size=1)
    send_prompt(backend)
    assert handler_threads[0].is_alive()
    backend.close()
    wait_until(lambda: not handler_threads[0].is_alive())


def test_request_after_close_fails_without_retry(server):
    backend = make_backend(server.url, pool_size=1)
    backend.close()
    assert not send_prompt(backend).exception.is_retryable
    assert server.connection_count == 0


EXTRA_STREAM = make_chat_stream("extra")
TRAILING_DATA = encode_response(make_chat_stream("a")) + encode_response(EXTRA_STREAM)[:-9]


@pytest.mark.parametrize(
    "first_response",
    [
        ScriptedResponse([], before_headers=[TRAILING_DATA, 600]),
        ScriptedResponse([*make_chat_stream("a"), 0.4, *EXTRA_STREAM]),
        ScriptedResponse([make_text_chunk("a"), b"data: {oops\n\n", 0.4, *EXTRA_STREAM]),
    ],
    ids=["after the body", "after the terminator", "after a malformed event"],
)
def test_connection_with_trailing_data_is_not_reused(any_server, first_response):
    any_server.set_responses(first_response, echo_prompt)
    backend = make_backend(any_server.url, pool_size=1)
    assert send_prompt(backend).response.text == "a"
    assert send_prompt(backend, "b").response.text == "re: b"
    assert any_server.connection_count == 2


def test_closing_unfinished_stream_releases_connection(server):
    server.set_responses([make_text_chunk("a"), 600], echo_prompt)
    backend = make_backend(server.url)
    events = backend.stream_events(make_request())
    assert next(events).model == "m"
    assert next(events).text == "a"
    events.close()
    assert send_prompt(backend, "b").response.text == "re: b"


@pytest.mark.parametrize("framing", ["chunked", "length", "close"])
def test_large_request_and_response_are_transferred_unmodified(any_server, framing):
    prompt = "".join(map(str, range(100_000)))

    def make_response(request):
        return ScriptedResponse(make_chat_stream(*prompt[:2000], request.prompt), framing=framing)

    any_server.set_responses(make_response)
    assert send_prompt(make_backend(any_server.url), prompt).response.text == prompt[:2000] + prompt


@pytest.mark.parametrize(
    "headers",
    [b"HTTP/1.1 200 OK\r\nX: " + b"x" * 300_000, b"HTTP/1.1 200 OK\r\nX: y", b"hello\r\n"],
    ids=["too long", "truncated", "not HTTP"],
)
def test_malformed_response_headers_fail_connection(any_server, headers):
    any_server.set_responses(ScriptedResponse([headers], None))
    assert send_prompt(make_backend(any_server.url)).exception.code is ErrorCode.CONNECTION_FAILED


def test_body_shorter_than_content_length_is_incomplete(any_server):
    events = make_chat_stream("a")
    any_server.set_responses(ScriptedResponse([encode_response(events)[: -len(events[-1])]], None))
    result = send_prompt(make_backend(any_server.url, end_mark=False))
    assert "connection broken" in result.exception.message


def test_closed_port_fails_connection():
    result = send_prompt(make_backend(f"http://127.0.0.1:{find_closed_port()}"))
    assert result.exception.code is ErrorCode.CONNECTION_FAILED


def test_custom_headers_override_defaults_case_insensitively(server):
    server.set_responses(make_chat_stream("ok"))
    headers = {"user-agent": "custom", "X-Token": Secret("header-value-0123")}
    send_prompt(make_backend(server.url, credentials=NO_CREDENTIALS._replace(headers=headers)))
    assert server.requests[0].headers.get_all("User-Agent") == ["custom"]
    assert server.requests[0].headers["X-Token"] == "header-value-0123"


@pytest.mark.parametrize("headers", [{"X": "a\r\nY: b"}, {"X": "✓"}, {"X Y": "a"}])
def test_invalid_request_header_raises_usage_error(server, headers):
    with pytest.raises(UsageError, match="cannot be sent"):
        make_backend(server.url, credentials=NO_CREDENTIALS._replace(headers=headers))


def test_cookie_is_not_sent_back(server):
    server.set_responses(ScriptedResponse(make_chat_stream("ok"), headers={"Set-Cookie": "a=b"}))
    backend = make_backend(server.url, pool_size=1)
    send_prompt(backend)
    send_prompt(backend)
    assert "Cookie" not in server.requests[1].headers


def test_rejected_api_key_error_has_credentials_hint(server):
    body = json.dumps({"error": "Incorrect API key provided"}).encode()
    server.set_responses(ScriptedResponse([body], 400))
    assert send_prompt(make_backend(server.url)).exception.hint == NO_CREDENTIALS.auth_error_hint


def test_windows_trusts_only_system_store(tls_server, monkeypatch):
    context = ssl.create_default_context(cafile=tls_server.ca_bundle_path)
    truststore = SimpleNamespace(SSLContext=lambda protocol: context)
    monkeypatch.setitem(sys.modules, "truststore", truststore)
    monkeypatch.setattr("shannon_cli.transport.adapter.sys", SimpleNamespace(platform="win32"))
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    tls_server.set_responses(echo_prompt)
    assert send_prompt(make_backend(tls_server.url)).response.text == "re: hi"
    assert len(context.get_ca_certs()) == 1
