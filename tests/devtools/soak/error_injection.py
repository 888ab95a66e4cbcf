"""A mock model that injects errors, and a ledger of the usage that it billed."""

import threading
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.support.server import ScriptedResponse, make_error_response
from tests.support.streams import make_chat_stream, make_error_event

# Long enough that a valid response does not time out on a loaded machine.
IDLE_TIMEOUT_SECONDS = 4
_ERROR_WEIGHTS = {
    "disconnected": 40,
    "disconnected after usage": 10,
    "error event": 20,
    "truncated": 5,
    "stalled": 1,
    "500": 12,
    "429": 12,
}
_BILLED_RESPONSE_KINDS = ("complete", "disconnected after usage", "error event", "truncated")


class UsageTotals(NamedTuple):
    response_count: int = 0
    tokens: int = 0

    def __sub__(self, other):
        return UsageTotals(self.response_count - other.response_count, self.tokens - other.tokens)


class UsageLedger:
    """Usage by API key. Each run has its own key, so late requests are attributed correctly."""

    def __init__(self):
        self.response_counts_by_kind = Counter()
        self._tokens_by_api_key = defaultdict(list)
        self._lock = threading.Lock()

    def record_response(self, api_key, kind, billed_tokens):
        with self._lock:
            self.response_counts_by_kind[kind] += 1
            if billed_tokens:
                self._tokens_by_api_key[api_key].append(billed_tokens)

    def get_billed_usage(self, api_key):
        token_counts = self._tokens_by_api_key.get(api_key, [])
        return UsageTotals(len(token_counts), sum(token_counts))


class ErrorInjector:
    """`generate_text(request)` returns the content. A response is billed if its usage is sent."""

    def __init__(self, generate_text, ledger, rng, failure_rate):
        self._generate_text = generate_text
        self._ledger = ledger
        self._rng = rng
        self._failure_rate = failure_rate

    def __call__(self, request):
        kind = "complete"
        if self._rng.random() < self._failure_rate:
            [kind] = self._rng.choices(list(_ERROR_WEIGHTS), list(_ERROR_WEIGHTS.values()))
        text = self._generate_text(request)
        tokens = len(request.body_bytes) // 4 + len(text)
        # With one completion token in each response, their logged total is the response count.
        usage = {"prompt_tokens": tokens - 1, "completion_tokens": 1}
        api_key = request.headers["Authorization"].removeprefix("Bearer ")
        self._ledger.record_response(api_key, kind, tokens if kind in _BILLED_RESPONSE_KINDS else 0)
        return self._build_response(kind, text, usage)

    def _build_response(self, kind, text, usage):
        prefix, suffix = text[: len(text) // 2], text[len(text) // 2 :]
        first, second, finish, done = make_chat_stream(prefix, suffix, usage=usage)
        delay = self._rng.uniform(0, 0.1)
        disconnect = self._rng.random() < 0.5
        match kind:
            case "disconnected":
                partial_stream = self._truncate_randomly(first + second + finish.rstrip()[:-1])
                return ScriptedResponse([delay, partial_stream], disconnect=disconnect)
            case "disconnected after usage":
                steps = [first, second, delay, finish, self._truncate_randomly(done.rstrip())]
                return ScriptedResponse(steps, disconnect=disconnect)
            case "error event":
                return [first, make_error_event(), delay, finish, done]
            case "truncated":
                return [delay, *make_chat_stream(prefix, finish_reason="length", usage=usage)]
            case "stalled":
                return [first, IDLE_TIMEOUT_SECONDS * 3]
            case "500" | "429":
                return make_error_response(int(kind), headers={})
        return [first, delay, second, finish, done]

    def _truncate_randomly(self, data):
        return data[: self._rng.randrange(len(data))]
