"""The first-token timeout, the idle timeout and the deadline, in downloads and uploads."""

import socket
import threading
import time

import pytest

from shannon_cli.core.clock import Clock, Deadline
from shannon_cli.core.errors import ErrorCode
from tests.support.server import ScriptedResponse
from tests.support.streams import make_chat_stream, make_chunk, make_text_chunk
from tests.support.wire import encode_response, make_backend, send_prompt


def serve_one_connection(handle_connection, scheme="http"):
    """Accept one connection, with a small receive buffer, in a thread. Return the server's URL."""
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    listener.bind(("127.0.0.1", 0))
    listener.listen()

    def accept_connection():
        with listener, listener.accept()[0] as connection:
            handle_connection(connection)

    threading.Thread(target=accept_connection, daemon=True).start()
    return f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"


def test_idle_timeout_applies_only_after_first_token(server):
    parts = [make_chunk({"role": "assistant"}), 0.6, make_text_chunk("a"), 600]
    server.set_responses(ScriptedResponse(parts, before_headers=[0.6]))
    result = send_prompt(make_backend(server.url, idle_timeout=0.3))
    assert result.response.text == "a"
    assert result.exception.message == "read timeout: no data for 0.3 s (--idle-timeout)"


def test_missing_first_token_times_out(server):
    server.set_responses([600])
    result = send_prompt(make_backend(server.url, first_token_timeout=0.1))
    assert result.exception.code is ErrorCode.IDLE_TIMEOUT


def test_deadline_interrupts_stalled_response(server):
    server.set_responses([600])
    result = send_prompt(make_backend(server.url), deadline=Deadline(0.1, Clock()))
    assert result.exception.code is ErrorCode.DEADLINE_EXCEEDED


def test_slow_upload_does_not_time_out():
    def read_request_slowly(connection):
        while not connection.recv(1 << 16).endswith(b"}"):
            time.sleep(0.02)
        connection.sendall(encode_response(make_chat_stream("ok")))

    url = serve_one_connection(read_request_slowly)
    backend = make_backend(url, first_token_timeout=1, idle_timeout=1)
    assert send_prompt(backend, "x" * 5_000_000).response.text == "ok"


@pytest.mark.posix  # Windows buffers any amount on loopback
def test_stalled_upload_times_out():
    release_event = threading.Event()
    url = serve_one_connection(lambda _: release_event.wait())
    result = send_prompt(make_backend(url, idle_timeout=0.2), "x" * 20_000_000)
    release_event.set()
    assert result.exception.code is ErrorCode.IDLE_TIMEOUT


@pytest.mark.posix  # Windows discards received data on a reset
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_error_response_during_upload_is_reported(tls_server, monkeypatch, scheme):
    def reject_request(connection):
        if scheme == "https":
            connection = tls_server.tls_context.wrap_socket(connection, server_side=True)
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.recv(100)
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
            connection.shutdown(socket.SHUT_WR)

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", tls_server.ca_bundle_path)
    backend = make_backend(serve_one_connection(reject_request, scheme))
    assert send_prompt(backend, "x" * 20_000_000).exception.code is ErrorCode.CONTEXT_OVERFLOW
