"""The response overrides agree with http.client, for any fragmentation of the input."""

import http.client
import io
from types import SimpleNamespace

from shannon_cli.transport.overrides import _Response
from tests.devtools.fuzz.choices import FuzzedDataProvider

CHUNKED_HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


class FragmentingReader(io.RawIOBase):
    def __init__(self, data, fragment_size):
        self._data = io.BytesIO(data)
        self._size = fragment_size

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[: self._size])


def read_response(response_class, data, fragment_size, max_bytes):
    """Return the status, the body, and whether the body was complete."""
    file = io.BufferedReader(FragmentingReader(data, fragment_size))
    response = response_class(SimpleNamespace(makefile=lambda mode: file))
    body = b""
    try:
        response.begin()
        while block := response.read1(max_bytes):
            body += block
    except http.client.HTTPException:
        return response.status, body, False
    return response.status, body, not response.length


def check_input(data):
    provider = FuzzedDataProvider(data)
    includes_headers = provider.pick_index(2)
    fragment_size = 1 + provider.pick_index(64)
    max_bytes = provider.pick_value([65536, 16, 3])
    response_bytes = provider.consume_remaining_bytes()
    if not includes_headers:
        response_bytes = CHUNKED_HEAD + response_bytes
    actual = read_response(_Response, response_bytes, 8192, max_bytes)
    assert actual == read_response(_Response, response_bytes, fragment_size, max_bytes)
    status, _, is_complete = actual
    if is_complete:
        assert status >= 200
    if not includes_headers:
        assert actual == read_response(http.client.HTTPResponse, response_bytes, 8192, max_bytes)


_CHUNKS = b"3\r\nabc\r\nA;x=y\r\n0123456789\r\n1\r\n\n\r\n0\r\n\r\n"
SEEDS = [
    b"\0\5\0" + _CHUNKS,
    b"\0\5\1" + b"2\r\nab\r\n0\r\nTrailer: x\r\n\r\n",
    b"\1\5\0HTTP/1.1 103 Early\r\nLink: a\r\n\r\n" + CHUNKED_HEAD + _CHUNKS,
    b"\1\5\0HTTP/1.0 429 No\nContent-Length: 3\nConnection: close\n\nabc",
]
