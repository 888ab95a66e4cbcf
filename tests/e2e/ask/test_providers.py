"""Every option has the same effect on every built-in provider."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.providers import (
    ANSWER_TEXT,
    REASONING_TEXT,
    REQUEST_VALIDATORS,
    THOUGHT_SIGNATURE,
    make_provider_handler,
)
from tests.support.server import ScriptedResponse
from tests.support.streams import make_chat_stream

PROVIDER_NAMES = list(REQUEST_VALIDATORS)
WEB_SEARCH_FIELDS = {
    "shannon": {"web_search": True},
    "openai": {"web_search_options": {}},
    "azure": {"web_search_options": {}},
    "anthropic": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
    "openrouter": {"plugins": [{"id": "web"}]},
    "perplexity": {},
}
ADULT_SCHEMA = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 18}}}


@pytest.fixture
def mock_providers(shannon, server, other_server):
    """Return a function that mocks one or two providers and returns `ask` args for the first."""

    def configure_mocks(*names):
        shannon.env["MOCK_KEY"] = API_KEY
        tables = []
        for name, mock_server in zip(names, (server, other_server), strict=False):
            mock_server.set_responses(make_provider_handler(name, API_KEY))
            tables.append(
                f'[providers.{name}]\nbase_url = "{mock_server.url}"\nkey_env = "MOCK_KEY"'
            )
        shannon.write_config("\n".join(tables))
        return "ask", "-m", f"m@{names[0]}"

    return configure_mocks


@pytest.mark.parametrize("name", PROVIDER_NAMES)
def test_token_limit_and_json_mode_are_accepted(shannon, server, mock_providers, name):
    result = shannon(
        *mock_providers(name), "--max-tokens", 77, "--json-answer", "--json", "How old?"
    )
    assert result.exit_code == ExitStatus.COMPLETE, result.stderr
    assert result.json["data"] == {"age": 36}
    assert result.json["usage"]["total_tokens"] == 15
    assert b'tokens":77' in server.requests[0].body_bytes
    assert b"json" in server.requests[0].body_bytes.lower()


@pytest.mark.parametrize("name", PROVIDER_NAMES)
def test_schema_with_reasoning_off_is_accepted(shannon, server, mock_providers, name):
    shannon.write_file("adult.json", ADULT_SCHEMA)
    reasoning_flags = () if name == "perplexity" else ("--reasoning-effort", "off")
    result = shannon(*mock_providers(name), *reasoning_flags, "--schema", "adult.json", "How old?")
    assert result.exit_code == ExitStatus.COMPLETE, result.stderr
    assert b"minimum" in server.requests[0].body_bytes
    if reasoning_flags:
        assert server.body.keys() & {"reasoning_effort", "thinking", "chat_template_kwargs"}


@pytest.mark.parametrize("name", PROVIDER_NAMES)
def test_web_search_is_translated_or_rejected(shannon, server, mock_providers, name):
    result = shannon(*mock_providers(name), "--web-search", "News?")
    if name in WEB_SEARCH_FIELDS:
        assert result.exit_code == ExitStatus.COMPLETE, result.stderr
        assert server.body | WEB_SEARCH_FIELDS[name] == server.body
    else:
        assert result.exit_code == ExitStatus.USAGE
        assert not server.requests


def test_reasoning_off_is_rejected_if_provider_cannot_disable_it(shannon, server, mock_providers):
    result = shannon(*mock_providers("perplexity"), "--reasoning-effort", "off", "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert not server.requests


def test_schema_sent_in_prompt_is_validated_locally(shannon, mock_providers):
    result = shannon(*mock_providers("deepseek"), "--schema", "name", "--retries", 0, "Who?")
    assert result.exit_code == ExitStatus.INVALID


@pytest.mark.parametrize("name", PROVIDER_NAMES)
def test_tool_result_is_accepted(shannon, server, mock_providers, name):
    shannon.write_tools_file("printf sun")
    result = shannon(*mock_providers(name), "--tools", "tools.json", "--run-tools", "Weather?")
    assert result.stdout == ANSWER_TEXT + "\n", result.stderr
    assert b'"sun"' in b"".join(request.body_bytes for request in server.requests)


@pytest.mark.parametrize(
    ("name", "metadata_text"),
    [("deepseek", REASONING_TEXT), ("gemini", *THOUGHT_SIGNATURE["google"].values())],
)
def test_tool_call_metadata_is_sent_only_to_originating_server(
    shannon, server, other_server, mock_providers, name, metadata_text
):
    ask_args = mock_providers(name, "mistral")
    shannon.write_tools_file("printf sun")
    result = shannon(*ask_args, "-c", "talk", "--tools", "tools.json", "--run-tools", "Weather?")
    assert result.exit_code == ExitStatus.COMPLETE
    assert shannon("ask", "-m", "m@mistral", "-c", "talk", "More?").exit_code == ExitStatus.COMPLETE
    assert metadata_text.encode() not in other_server.requests[0].body_bytes
    assert shannon(*ask_args, "-c", "talk", "More?").exit_code == ExitStatus.COMPLETE
    assert metadata_text.encode() in server.requests[-1].body_bytes


def test_deepseek_accepts_tool_calls_from_another_provider(shannon, mock_providers):
    ask_args = mock_providers("mistral", "deepseek")
    shannon.write_tools_file("printf sun")
    shannon(*ask_args, "-c", "talk", "--tools", "tools.json", "--run-tools", "Weather?")
    result = shannon("ask", "-m", "m@deepseek", "-c", "talk", "More?")
    assert result.exit_code == ExitStatus.COMPLETE


def test_missing_terminator_is_incomplete_unless_no_end_mark_is_set(shannon, server):
    server.set_responses(make_chat_stream("ok")[:-1])
    result = shannon("ask", "--retries", 0, "hi")
    assert result.exit_code == ExitStatus.INCOMPLETE
    assert "--no-end-mark" in result.stderr
    assert shannon("ask", "--no-end-mark", "hi").exit_code == ExitStatus.COMPLETE


@pytest.mark.parametrize(
    "response",
    [make_chat_stream("ok")[:-2], ScriptedResponse(make_chat_stream("ok")[:-1], disconnect=True)],
)
def test_no_end_mark_does_not_accept_interrupted_stream(shannon, server, response):
    server.set_responses(response)
    assert "--no-end-mark" not in shannon("ask", "--retries", 0, "hi").stderr
    assert shannon("ask", "--retries", 0, "--no-end-mark", "hi").exit_code == ExitStatus.INCOMPLETE
