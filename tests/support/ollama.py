"""A mock of Ollama 0.24, with its fingerprints and errors. It counts one token per word."""

import json

from tests.support.server import ScriptedResponse
from tests.support.streams import (
    DONE_EVENT,
    make_chunk,
    make_messages_stream,
    make_named_event,
    make_responses_stream,
)

CONTEXT_TOKENS = 512


def make_json_response(value, status=200):
    return ScriptedResponse([json.dumps(value).encode()], status, framing="length")


def count_message_tokens(body):
    messages = body.get("messages") or body["input"]
    return [len(str(turn["content"]).split()) for turn in messages]


def count_retained_tokens(token_counts):
    """Apply Ollama's truncation: drop the oldest messages, then the start of the last one."""
    while len(token_counts) > 1 and sum(token_counts) > CONTEXT_TOKENS:
        token_counts = token_counts[1:]
    return min(sum(token_counts), CONTEXT_TOKENS)


def make_ollama_stream(path, prompt_tokens):
    if path.endswith("/messages"):
        message = {"id": "msg_" + "5e" * 12, "model": "m", "content": []}
        start_event = make_named_event(
            "message_start", message=message | {"usage": {"input_tokens": prompt_tokens}}
        )
        return [start_event, *make_messages_stream("ok")[1:]]
    if path.endswith("/responses"):
        start_event = make_named_event(
            "response.created", response={"id": "resp_4164", "incomplete_details": None}
        )
        usage = {"input_tokens": prompt_tokens, "output_tokens": 1}
        return [
            start_event,
            *make_responses_stream("ok")[1:-1],
            make_named_event("response.completed", response={"usage": usage}),
        ]
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 1}
    first_chunk = make_chunk({"content": "ok"}, system_fingerprint="fp_ollama")
    return [first_chunk, make_chunk(finish_reason="stop", usage=usage), DONE_EVENT]


class MockOllama:
    def __init__(self, has_native_api=True, is_local_model=True):
        self.has_native_api = has_native_api
        self.is_local_model = is_local_model
        self.is_loaded = False

    def __call__(self, request):
        path = request.path.removeprefix("/named")
        if path.startswith("/api/") and not self.has_native_api:
            return make_json_response({"error": "not found"}, 404)
        if path == "/api/ps":
            model = {"name": "m:latest", "context_length": CONTEXT_TOKENS}
            return make_json_response({"models": [model] if self.is_loaded else []})
        self.is_loaded = self.is_local_model
        body = request.body
        if (
            path == "/api/chat"
            and not body["truncate"]
            and sum(count_message_tokens(body)) > CONTEXT_TOKENS
        ):
            return make_json_response({"error": "the input length exceeds the context length"}, 400)
        if path.startswith("/api/"):
            return make_json_response({"done": True})
        if body.get("reasoning_effort") == "off":
            error_message = (
                """invalid reasoning value: 'off' (must be "high", "medium", "low", or "none")"""
            )
            return make_json_response({"error": {"message": error_message}}, 400)
        return make_ollama_stream(path, count_retained_tokens(count_message_tokens(body)))
