"""Every override of urllib3 and http.client internals, each with its reason.

An override belongs here only if a correctness test needs it, or a benchmark is at least 20% slower
without it. docs/performance.md has the measurements.
"""

import http.client
import io
import socket
import ssl
import threading
from contextlib import suppress
from typing import Any

from urllib3.connection import HTTPConnection
from urllib3.util.ssltransport import SSLTransport

from shannon_cli.transport.timeouts import RequestTimeout

READ_SIZE_BYTES = 1 << 16
_UPLOAD_SLICE_BYTES = 1 << 16
_TLS_SOCKET_TYPES = (ssl.SSLSocket, SSLTransport)  # the latter through an HTTPS proxy
_LAST_CHUNK = b"0\r\n\r\n"

# Correctness: with the default send buffer, megabytes of a slow upload are still queued in the
# kernel when the last write returns, and their transfer counts against the first-token timeout.
_SEND_BUFFER_OPTION = (socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 18)


class _RequestContext(threading.local):
    """The calling thread's current request: requests cannot pass a value to a connection."""

    timeout: RequestTimeout


request_context = _RequestContext()


def patch_connection_pool(pool: Any) -> None:
    """Apply the overrides to every connection that `pool` creates. No other pool is affected."""
    pool.conn_kw["socket_options"] = [*HTTPConnection.default_socket_options, _SEND_BUFFER_OPTION]

    class Connection(pool.ConnectionCls):  # type: ignore[misc]
        def send(self, data: bytes) -> None:
            """Correctness: give each slice its own timeout, so a slow upload is not idle."""
            # A server that disconnects during the upload may have sent an error response first.
            # urllib3 goes on to read it after EPIPE or ECONNRESET, but not after their TLS form.
            with suppress(ssl.SSLEOFError):
                for offset in range(0, len(data), _UPLOAD_SLICE_BYTES):
                    if self.sock:
                        _update_timeout(self.sock, request_context.timeout)
                    super().send(data[offset : offset + _UPLOAD_SLICE_BYTES])

        def response_class(self, sock: Any, *args: Any, **kwargs: Any) -> _Response:
            response = _Response(sock, *args, **kwargs)
            self._reader = _SocketReader(sock, response.fp, request_context.timeout)
            response.fp = _ResponseBuffer(self._reader, READ_SIZE_BYTES)
            return response

        def getresponse(self) -> Any:
            """Correctness: reject truncated headers, which http.client accepts as complete."""
            request_context.timeout.record_upload_complete()
            response = super().getresponse()
            if self._reader.has_returned_eof:
                response.close()
                raise http.client.HTTPException("connection closed within the response headers")
            return response

        @property
        def is_connected(self) -> bool:
            """Correctness: bytes left after a response would be parsed as the next response."""
            return bool(super().is_connected and self._reader.is_reusable)

    pool.ConnectionCls = Connection


class _SocketReader(io.RawIOBase):
    """Reads one response from `sock`. `socket_file` holds the socket open until `close()`.

    Correctness: the timeout is recomputed for each read, beneath header parsing, chunk parsing and
    gzip, so that trickled bytes cannot extend the deadline.
    """

    def __init__(self, sock: Any, socket_file: io.BufferedReader, timeout: RequestTimeout) -> None:
        self.is_reusable = False
        self.is_blocking = True
        self.is_eof = False  # set by reading ahead, so possibly before `has_returned_eof`
        self.has_returned_eof = False
        self.deferred_error: OSError | None = None
        self._sock = sock
        self._socket_file = socket_file
        self._timeout = timeout
        self._may_have_tls_data = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        if self.is_blocking:
            if self.deferred_error:
                raise self.deferred_error
            _update_timeout(self._sock, self._timeout)
            size = 0 if self.is_eof else self._sock.recv_into(buffer)
            self.has_returned_eof = size == 0
            self._may_have_tls_data = size > 0 and isinstance(self._sock, _TLS_SOCKET_TYPES)
        return self._read_tls_records(buffer, size) if self._may_have_tls_data else size

    def close(self) -> None:
        self._socket_file.close()
        super().close()

    def _read_tls_records(self, buffer: memoryview, offset: int) -> int:
        """Fill `buffer` from `offset` without blocking, and return the new offset.

        Speed: a TLS socket returns one record per call, often one token, which defeats the bulk
        parsing in `_Response.read1`. 50,000 records take nearly 4 times the CPU without this.
        """
        previous_timeout = self._sock.gettimeout()
        self._sock.settimeout(0)
        read_record, capacity = self._sock.read, len(buffer)
        try:
            while offset < capacity and (data := read_record(capacity - offset)):
                start, offset = offset, offset + len(data)
                buffer[start:offset] = data
            self.is_eof = offset < capacity
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError, BlockingIOError):
            self._may_have_tls_data = False
        except OSError as error:
            self.deferred_error = error  # the bytes that preceded it are delivered first
        self._sock.settimeout(previous_timeout)
        return offset


def _update_timeout(sock: Any, timeout: RequestTimeout) -> None:
    # `settimeout` is a system call, at which the threads of a batch contend for the GIL.
    if (seconds := timeout.get_socket_timeout()) != sock.gettimeout():
        sock.settimeout(seconds)


class _ResponseBuffer(io.BufferedReader):
    raw: _SocketReader

    def close(self) -> None:
        """Record whether the connection is reusable: still open, and with no unread bytes."""
        if not self.closed:
            self.raw.is_blocking = False
            self.raw.is_reusable = not (self.peek() or self.raw.is_eof or self.raw.deferred_error)
        super().close()


class _Response(http.client.HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        """Correctness: skip every interim response. http.client treats 102 and 103 as final."""
        while True:
            version, status, reason = super()._read_status()  # type: ignore[misc]
            if status >= 200:
                return version, status, reason
            http.client.parse_headers(self.fp)

    def read1(self, n: int = -1) -> bytes:
        """Speed: return every complete HTTP chunk that has arrived, not one per call.

        50,000 chunks take 4 times the CPU without this, and a batch of short rows 1.3 times.
        """
        if self.fp is None or not self.chunked or self.chunk_left or n <= 0:
            return super().read1(n)
        buffered = self.fp.peek()[:n]
        # After a chunk that http.client read itself, the trailing CRLF is still unread.
        chunks, end = _parse_complete_chunks(buffered, 0 if self.chunk_left is None else 2)
        if not chunks:
            return super().read1(n)
        self.chunk_left = None
        if buffered.startswith(_LAST_CHUNK, end):
            self.fp.read(end + len(_LAST_CHUNK))
            self._close_conn()  # type: ignore[attr-defined]
        else:
            self.fp.read(end)
        return b"".join(chunks)


def _parse_complete_chunks(buffered: bytes, offset: int) -> tuple[list[bytes], int]:
    """Return the data of the chunks from `offset` on, and the offset after the last one.

    Stops at anything but `HEX-SIZE CRLF DATA CRLF`, which is left to http.client.
    """
    chunks = []
    try:
        while True:
            start = buffered.index(b"\r\n", offset) + 2
            size = buffered[offset : start - 2]
            end = start + int(size, 16)
            if end <= start or not size.isalnum() or buffered[end : end + 2] != b"\r\n":
                break
            chunks.append(buffered[start:end])
            offset = end + 2
    except (ValueError, OverflowError):
        pass
    return chunks, offset
