"""Redirects, plain HTTP, certificate verification and proxies."""

import select
import socket
import socketserver
import threading

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.server import ScriptedResponse
from tests.support.streams import make_chat_stream


@pytest.fixture(autouse=True)
def default_responses(server, other_server):
    server.set_responses(make_chat_stream("ok"))
    other_server.set_responses(make_chat_stream("ok"))


def test_redirect_is_not_followed(shannon, server, other_server):
    server.set_responses(ScriptedResponse([], 307, {"Location": other_server.url}))
    assert shannon("ask", "hi").exit_code == ExitStatus.REJECTED
    assert other_server.connection_count == 0


def test_plain_http_to_remote_host_requires_allow_http(shannon, server):
    env = {"SHANNON_BASE_URL": "http://models.test/v1", "http_proxy": server.origin}
    assert shannon("ask", "hi", env=env).exit_code == ExitStatus.USAGE
    assert server.connection_count == 0
    assert shannon("ask", "--allow-http", "hi", env=env).stdout == "ok\n"
    assert server.requests[0].path == "http://models.test/v1/chat/completions"


def test_no_proxy_variable_bypasses_proxy(shannon, other_server):
    env = {"http_proxy": other_server.origin, "no_proxy": "127.0.0.1"}
    assert shannon("ask", "hi", env=env).exit_code == ExitStatus.COMPLETE
    assert other_server.connection_count == 0


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_certificate_is_verified_against_ca_bundle(shannon, tls_server, variable):
    tls_server.set_responses(make_chat_stream("ok"))
    env = {"SHANNON_BASE_URL": tls_server.url}
    hostname_env = {"SHANNON_BASE_URL": tls_server.url.replace("127.0.0.1", "localhost")}
    for failing_env in (env, hostname_env | {variable: tls_server.ca_bundle_path}):
        result = shannon("ask", "--json", "hi", env=failing_env)
        assert result.exit_code == ExitStatus.UNAVAILABLE
        assert result.json["attempts"] == 1
        assert tls_server.requests == []
        assert "certificate" in result.stderr
    assert shannon("ask", "hi", env=env | {variable: "missing.pem"}).exit_code == ExitStatus.USAGE
    assert shannon("ask", "hi", env=env | {variable: tls_server.ca_bundle_path}).stdout == "ok\n"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_https_request_uses_proxy_tunnel(shannon, tls_server, scheme):
    request_headers = []

    class TunnelHandler(socketserver.BaseRequestHandler):
        def handle(self):
            if scheme == "https":
                self.request = tls_server.tls_context.wrap_socket(self.request, server_side=True)
            request_headers.append(self.request.recv(4096))
            with socket.create_connection(tls_server.server_address) as upstream:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                peers = {upstream: self.request, self.request: upstream}
                while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                    peers[ready].sendall(data)

    tls_server.set_responses(make_chat_stream("ok"))
    with socketserver.TCPServer(("127.0.0.1", 0), TunnelHandler) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        env = {"SHANNON_BASE_URL": tls_server.url, "REQUESTS_CA_BUNDLE": tls_server.ca_bundle_path}
        env["HTTPS_PROXY"] = f"{scheme}://127.0.0.1:{proxy.server_address[1]}"
        assert shannon("ask", "hi", env=env).stdout == "ok\n"
    assert request_headers[0].startswith(b"CONNECT")
    assert API_KEY.encode() not in request_headers[0]
    assert tls_server.connection_count == 1
