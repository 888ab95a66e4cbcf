"""A fast TLS server, and a relay to it that adds a round trip.

The model name selects the response: `SHAPE-COUNT-LATENCY_MS`. Each event is an HTTP chunk.
"""

import asyncio
import json
import re
import ssl
import sys
from contextlib import suppress
from functools import cache, partial

from tests.support import streams

ROUND_TRIP_SECONDS = 0.05
RESPONSE_HEADERS = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)


def make_deltas(shape, count):
    if shape == "delta":
        return ["x" * count]
    if shape == "bulk":
        return ["x" * 999 + "\n"] * count
    if shape == "json":
        text = json.dumps({"tags": [f"tag{n}" for n in range(count)]})
        return re.findall(".{1,10}", text)
    if shape == "code":
        lines = (f"def f{n}(x):  # {n}\n    return x * {n} + len('a')\n" for n in range(count // 2))
        return ["Code:\n\n```python\n", *"".join(lines).splitlines(True), "```\n"]
    return [f"wörd{n % 97} " for n in range(count - 1)] + ["end"]


@cache
def build_http_chunks(api, shape, count, row_count=0):
    texts = make_deltas(shape, count)
    if row_count:
        keys = (('"' if n == 1 else '","') + f'r{n}":"' for n in range(1, row_count + 1))
        texts = ["{", *(text for key in keys for text in (key, *texts)), '"}']
    finish_reason = "length" if shape == "limit" else None
    events = streams.STREAM_BUILDERS[api](*texts, finish_reason=finish_reason)
    if shape == "disconnect":
        events = events[:-2]
    elif shape == "error":
        events.insert(-2, streams.make_error_event())
    chunks = (b"%x\r\n%b\r\n" % (len(event), event) for event in events)
    return [RESPONSE_HEADERS, *chunks, b"0\r\n\r\n"]


@cache
def build_response(*spec):
    return b"".join(build_http_chunks(*spec))


async def serve_connection(reader, writer):
    with suppress(OSError, asyncio.IncompleteReadError):
        while True:
            headers = await reader.readuntil(b"\r\n\r\n")
            content_length = int(re.search(rb"(?i)content-length: (\d+)", headers)[1])
            body = await reader.readexactly(content_length)
            shape, count, latency = re.search(rb'"(\w+)-(\d+)-(\d+)"', body).groups()
            api = re.search(rb"chat|messages|responses", headers)[0].decode()
            spec = (api, shape.decode(), int(count))
            if int(latency):
                await asyncio.sleep(int(latency) / 1000)
            if b"The rows:" in body:  # a pack gets the same answer for each of its rows
                row_count = len(set(re.findall(rb'"r\d+"', body)))
                writer.write(build_response(*spec, row_count))
                continue
            # "records" sends one TLS record per event, and "code" also adds a delay after each.
            is_incremental = shape in (b"records", b"code")
            for part in build_http_chunks(*spec) if is_incremental else [build_response(*spec)]:
                writer.write(part)
                await writer.drain()
                if shape == b"code":
                    await asyncio.sleep(0.002)
    writer.close()


async def forward_connection(port, reader, writer):
    loop = asyncio.get_running_loop()

    async def forward_bytes(source, sink, not_before):
        with suppress(OSError):
            while data := await source.read(1 << 20):
                delivery_time = max(loop.time(), not_before) + ROUND_TRIP_SECONDS / 2
                loop.call_at(delivery_time, sink.write, data)
                not_before += 1e-6  # preserves the order of writes
        await asyncio.sleep(2 * ROUND_TRIP_SECONDS)
        sink.close()

    # A loopback connect is instant, so delay the client's bytes by one round trip.
    connect_time = loop.time() + ROUND_TRIP_SECONDS
    upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(
        forward_bytes(reader, upstream_writer, connect_time),
        forward_bytes(upstream_reader, writer, 0),
    )


async def main(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server = await asyncio.start_server(serve_connection, "127.0.0.1", 0, ssl=context, backlog=512)
    port = server.sockets[0].getsockname()[1]
    relay = await asyncio.start_server(partial(forward_connection, port), "127.0.0.1", 0)
    print(port, relay.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # until the benchmark ends


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
