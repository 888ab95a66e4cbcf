"""A response to a prompt that Ollama truncated is reported as an error."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.ollama import MockOllama
from tests.support.streams import APIS, STREAM_BUILDERS

PROVIDER_MODEL = "m@ollama"
DETECTED_MODEL = "m"


@pytest.fixture(autouse=True)
def ollama(shannon, server):
    # A separate path, so that "m" does not inherit the provider's capabilities by its base URL.
    shannon.write_config(f'[providers.ollama]\nbase_url = "{server.origin}/named/v1"')
    server.set_responses(MockOllama())


def get_request_paths(server):
    return [request.path for request in server.requests]


@pytest.mark.parametrize("model", [PROVIDER_MODEL, DETECTED_MODEL])
@pytest.mark.parametrize("api", APIS)
def test_prompt_exceeding_context_is_rejected(shannon, api, model):
    result = shannon("ask", "-m", model, "--api", api, input="word " * 600)
    assert result.exit_code == ExitStatus.REJECTED
    assert result.stdout == ""
    assert "OLLAMA_CONTEXT_LENGTH" in result.stderr


@pytest.mark.parametrize("model", [PROVIDER_MODEL, DETECTED_MODEL])
def test_conversation_losing_earlier_message_is_rejected(shannon, model):
    arguments = ("ask", "-m", model, "-c", "talk")
    assert shannon(*arguments, input="word " * 500).exit_code == ExitStatus.COMPLETE
    assert shannon(*arguments, input="word " * 20).exit_code == ExitStatus.REJECTED


def test_oversized_prompt_is_not_sent_to_ollama_provider(shannon, server):
    shannon("ask", "-m", PROVIDER_MODEL, input="word " * 600)
    assert "/named/v1/chat/completions" not in get_request_paths(server)


@pytest.mark.parametrize("model", [PROVIDER_MODEL, DETECTED_MODEL])
def test_short_prompt_sends_one_request(shannon, server, model):
    assert shannon("ask", "-m", model, "hi").stdout == "ok\n"
    assert len(server.requests) == 1


@pytest.mark.parametrize("api", APIS)
def test_non_ollama_server_receives_no_probe(shannon, server, api):
    server.set_responses(STREAM_BUILDERS[api]("ok"))
    assert shannon("ask", "--api", api, input="word " * 6000).exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("word_count", "exit_status"), [(400, ExitStatus.COMPLETE), (6000, ExitStatus.REJECTED)]
)
def test_without_native_api_token_count_detects_truncation(
    shannon, server, word_count, exit_status
):
    server.set_responses(MockOllama(has_native_api=False))
    result = shannon("ask", "-m", DETECTED_MODEL, input="word " * word_count)
    assert result.exit_code == exit_status


def test_cloud_model_receives_no_billed_probe(shannon, server):
    server.set_responses(MockOllama(is_local_model=False))
    result = shannon("ask", "-m", PROVIDER_MODEL, input="word " * 400)
    assert result.exit_code == ExitStatus.COMPLETE
    assert "/named/api/chat" not in get_request_paths(server)


@pytest.mark.parametrize(("model", "request_count"), [(PROVIDER_MODEL, 1), (DETECTED_MODEL, 2)])
def test_reasoning_off_is_sent_as_none(shannon, server, model, request_count):
    assert shannon("ask", "-m", model, "--reasoning-effort", "off", "hi").stdout == "ok\n"
    assert server.body["reasoning_effort"] == "none"
    assert len(server.requests) == request_count


@pytest.mark.parametrize(
    ("model", "exit_status"),
    [(PROVIDER_MODEL, ExitStatus.USAGE), (DETECTED_MODEL, ExitStatus.REJECTED)],
)
def test_web_search_fails_as_unsupported(shannon, model, exit_status):
    result = shannon("ask", "-m", model, "--web-search", "hi")
    assert result.exit_code == exit_status
    assert result.stdout == ""
