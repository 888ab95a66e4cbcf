"""A scripted HTTP server on loopback."""

import json
import socket
import threading
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class ScriptedResponse:
    """Each item of `parts` is bytes to send, a delay in seconds, or a callback."""

    parts: Iterable
    status: int | None = 200  # None omits the status line and the headers
    headers: dict = field(default_factory=dict)
    framing: str = "chunked"  # or "close", or "length"
    gzip: bool = False
    disconnect: bool = False  # close the connection without terminating the body
    before_headers: Iterable = ()  # bytes to send and delays in seconds


def make_error_response(status, message="no", headers=None, **error):
    body = json.dumps({"error": {"message": message, **error}}).encode()
    return ScriptedResponse(
        [body], status, {"Retry-After": "0"} if headers is None else headers, "length"
    )


@dataclass
class RecordedRequest:
    path: str
    headers: object
    body_bytes: bytes
    timestamp: float

    @property
    def body(self):
        return json.loads(self.body_bytes)

    @property
    def prompt(self):
        body = self.body
        return body.get("messages", body.get("input"))[-1]["content"]


class ScriptedRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content_length = int(self.headers.get("Content-Length", 0))
        request = RecordedRequest(
            self.path, self.headers, self.rfile.read(content_length), time.monotonic()
        )
        if len(request.body_bytes) < content_length:
            raise ConnectionError
        response = self.server.get_response(request)
        self.send_scripted_response(
            response if isinstance(response, ScriptedResponse) else ScriptedResponse(response)
        )

    do_GET = do_CONNECT = do_POST

    def send_scripted_response(self, response):
        for part in response.before_headers:
            if isinstance(part, bytes):
                self.wfile.write(part)
            elif self.server.shutdown_event.wait(part):
                raise ConnectionError
        is_chunked = response.framing == "chunked" and response.status
        if response.status:
            self.send_response(response.status)
            headers = {"Content-Type": "text/event-stream"}
            if response.gzip:
                headers["Content-Encoding"] = "gzip"
            if is_chunked:
                headers["Transfer-Encoding"] = "chunked"
            elif response.framing == "length":
                headers["Content-Length"] = sum(map(len, response.parts))
            else:
                headers["Connection"] = "close"
            for name, value in (headers | response.headers).items():
                self.send_header(name, value)
            self.end_headers()

        def write_body(data):
            if data:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if is_chunked else data)

        compressor = zlib.compressobj(wbits=31)
        for part in response.parts:
            if callable(part):
                part()
            elif not isinstance(part, bytes):
                if self.server.shutdown_event.wait(part):
                    raise ConnectionError
            elif response.gzip:
                write_body(compressor.compress(part) + compressor.flush(zlib.Z_SYNC_FLUSH))
            else:
                write_body(part)
        if response.disconnect or not response.status:
            self.close_connection = True
            return
        if response.gzip:
            write_body(compressor.flush())
        if is_chunked:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


class MockServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), ScriptedRequestHandler)
        self.tls_context = tls_context
        self.requests = []
        self.connection_count = 0
        self.shutdown_event = threading.Event()
        self.lock = threading.Lock()
        self.set_responses()
        self.origin = f"http{'s' * bool(tls_context)}://127.0.0.1:{self.server_port}"
        self.url = self.origin + "/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def set_responses(self, *responses):
        """Serve `responses` in order and repeat the last. A callable receives the request."""
        self.responses = list(
            responses or [make_error_response(500, "set_responses() was not called")]
        )

    def get_response(self, request):
        with self.lock:
            self.requests.append(request)
            response = self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]
        return response(request) if callable(response) else response

    def finish_request(self, sock, address):
        with self.lock:
            self.connection_count += 1
        with suppress(OSError):  # many tests expect the client to disconnect
            if not self.tls_context:
                return super().finish_request(sock, address)
            with self.tls_context.wrap_socket(sock, server_side=True) as tls_socket:
                super().finish_request(tls_socket, address)

    def __exit__(self, *args):
        self.shutdown_event.set()
        self.shutdown()
        self.server_close()

    @property
    def prompts(self):
        return [request.prompt for request in self.requests]

    @property
    def body(self):
        return self.requests[-1].body


def find_closed_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"condition is still false after {timeout} s"
        time.sleep(0.01)
