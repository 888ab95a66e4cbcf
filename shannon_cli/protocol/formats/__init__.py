"""The wire formats. Each has a request encoder and a stream parser, and contains no policy."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Protocol, cast

import orjson

from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.request import Request
from shannon_cli.core.target import Server
from shannon_cli.protocol import adaptation, long_text
from shannon_cli.protocol.response_accumulator import ResponseAccumulator

API_FORMATS = ("chat", "messages", "responses")


class RequestEncoder(Protocol):
    """The interface of a `FORMAT_encoder` module."""

    PATH: str
    HEADERS: dict[str, str]
    KEY_HEADER: str

    def encode_request(self, request: Request) -> JsonObject:
        """Return the body fields. The caller omits those whose value is None."""


class StreamParser(Protocol):
    """The interface of `FORMAT_parser.StreamParser`. An instance parses one response."""

    def parse_chunk(self, chunk: JsonObject) -> None:
        """Apply `chunk` to the `ResponseAccumulator`. A malformed chunk may raise any error."""

    def get_metadata_items(self) -> list[JsonObject]:
        """Return the items that the server requires back, unchanged, with the tool results."""


@cache
def get_encoder(api: str) -> RequestEncoder:
    return cast(RequestEncoder, import_module(f"{__name__}.{api}_encoder"))


@cache
def get_parser_class(api: str) -> Callable[[ResponseAccumulator], StreamParser]:
    return cast(type[StreamParser], import_module(f"{__name__}.{api}_parser").StreamParser)


def detect_api_format(chunk: JsonObject) -> str | None:
    """Return the wire format of a stream that starts with `chunk`, or None if it is ambiguous."""
    if "choices" in chunk:
        return "chat"
    event_type = str(chunk.get("type"))
    if event_type.startswith(("message_", "content_block_", "ping")):
        return "messages"
    if event_type.startswith(("response.", "keepalive")):
        return "responses"
    return None


def build_request_body(request: Request, server: Server) -> bytes:
    """Return the body to send, adapted to the capabilities of `server`."""
    request = adaptation.adapt_request(request, server)
    return _encode_body(request, server.api, server.capabilities.token_limit_field, 0)


def build_canonical_body(request: Request, api: str, limit_field: str = "max_tokens") -> bytes:
    """Return the provider-independent body. Results store its hash, so it must never change."""
    return _encode_body(request, api, limit_field, orjson.OPT_SORT_KEYS)


def _encode_body(request: Request, api: str, limit_field: str, option: int) -> bytes:
    choice_count = request.extra.get("n")
    if isinstance(choice_count, int | float) and choice_count > 1:
        message = f"n={choice_count} requests multiple choices, but only the first would be read"
        raise UsageError(message, "Omit n, and send one request for each choice.")
    encoded = get_encoder(api).encode_request(request)
    fields = {name: value for name, value in encoded.items() if value is not None}
    if api == "chat" and "max_tokens" in fields:
        fields[limit_field] = fields.pop("max_tokens")
    fields = adaptation.merge_fields(fields, request.extra)
    fields["stream"] = True
    if long_text.has_long_text(request):
        return long_text.serialize_json(fields, option)
    return jsonio.dumps(fields, option)
