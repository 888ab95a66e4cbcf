"""Calls the response reader and the HTTP backend in process."""

from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.address import Address
from shannon_cli.core.capabilities import ProviderCapabilities
from shannon_cli.core.messages import make_user_message
from shannon_cli.core.request import Request
from shannon_cli.core.target import Credentials, Server
from shannon_cli.protocol import reader
from shannon_cli.transport.backend import HttpBackend, Timeouts

NO_CREDENTIALS = Credentials(None, None, {}, "Check the key.", False)
BASE_URL = "http://models.test/v1"


def accumulate_events(events):
    accumulator = ResultAccumulator()
    for event in events:
        accumulator.add_event(event)
    return accumulator.get_result()


def decode_recording(chunks, require_terminator=True):
    return accumulate_events(reader.read_recording(chunks, require_terminator))


def make_request(text="hi", **fields):
    return Request("m", [make_user_message(text)], **fields)


def make_server_config(url=BASE_URL, api="chat", **capabilities):
    return Server(Address(url), api, ProviderCapabilities(**capabilities))


def read_response(chunks, api="chat", request=None, status=200, headers=None):
    response = reader.HttpResponse(status, headers or {}, chunks)
    server = make_server_config(api=api)
    return accumulate_events(reader.read_response(response, request or make_request(), server))


def encode_response(events):
    body = b"".join(events)
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


def send_prompt(backend, prompt="hi", **fields):
    return accumulate_events(backend.stream_events(make_request(prompt, **fields)))


def make_backend(
    url,
    api="chat",
    first_token_timeout=30,
    idle_timeout=30,
    pool_size=None,
    credentials=NO_CREDENTIALS,
    **capabilities,
):
    server = make_server_config(url, api, **capabilities)
    timeouts = Timeouts(first_token_timeout, idle_timeout)
    return HttpBackend(server, credentials, timeouts, pool_size)
