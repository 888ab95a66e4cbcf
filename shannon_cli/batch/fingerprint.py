"""A row's identity: a hash of the request that it has when it is not packed.

The hash omits settings that cannot invalidate a complete answer: the token limit, packing,
fallbacks and provider capabilities. docs/formats.md specifies its exact input.
"""

import hashlib
import os
from collections.abc import Callable

from shannon_cli.core.request import Request
from shannon_cli.core.target import Server
from shannon_cli.protocol.formats import build_canonical_body

FINGERPRINT_SIZE_BYTES = 16


class FingerprintArray:
    """A list of fingerprints in one buffer, which avoids an object for each."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def __getitem__(self, index: int) -> bytes:
        start = index * FINGERPRINT_SIZE_BYTES
        return bytes(self._buffer[start : start + FINGERPRINT_SIZE_BYTES])

    def append(self, fingerprint: bytes) -> None:
        if len(fingerprint) != FINGERPRINT_SIZE_BYTES:
            raise ValueError(f"a fingerprint has {FINGERPRINT_SIZE_BYTES} bytes")
        self._buffer += fingerprint


class RequestFingerprinter:
    def __init__(self, server: Server, extracts_code: bool, runs_tools: bool) -> None:
        prefix_parts = [server.address.build_url(), server.api]
        # These two settings change the result without changing the request.
        if extracts_code:
            prefix_parts.append("extract")
        if runs_tools:
            prefix_parts.append("run_tools")
        self.api = server.api
        self._hash_prefix = " ".join(prefix_parts).encode(errors="replace") + b"\n"

    def compute_fingerprint(self, request: Request) -> bytes:
        return self.hash_body(build_canonical_body(request.without_token_limit(), self.api))

    def hash_body(self, body: bytes) -> bytes:
        return hashlib.sha256(self._hash_prefix + body).digest()[:FINGERPRINT_SIZE_BYTES]

    def make_text_fingerprinter(
        self, build_request: Callable[[str], Request]
    ) -> Callable[[bytes], bytes]:
        """Return a fast `compute_fingerprint` for requests that differ in only one string.

        The request is serialized once, with a placeholder. The function takes the string as JSON.
        """
        placeholder = os.urandom(16).hex()
        body = build_canonical_body(build_request(placeholder).without_token_limit(), self.api)
        body_prefix, body_suffix = body.split(placeholder.encode())
        prefix_hasher = hashlib.sha256(self._hash_prefix + body_prefix)

        def compute_text_fingerprint(text_as_json: bytes) -> bytes:
            hasher = prefix_hasher.copy()
            hasher.update(text_as_json[1:-1] + body_suffix)
            return hasher.digest()[:FINGERPRINT_SIZE_BYTES]

        return compute_text_fingerprint
