"""`ask` against a real model server. See tests/support/live_servers.py."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.live_servers import URL_VARIABLES, make_live_runner
from tests.support.streams import APIS


@pytest.fixture(params=URL_VARIABLES)
def run_live(shannon, request):
    return make_live_runner(shannon, request.param)


@pytest.mark.parametrize("api", APIS)
def test_each_conversation_turn_returns_text_and_usage(run_live, api):
    flags = ("--api", api, "--json", "-c", "talk", "--reasoning-effort", "off")
    for country, capital in (("France", "Paris"), ("Italy", "Rome")):
        result = run_live("ask", *flags, f"What is the capital of {country}?")
        assert result.exit_code == ExitStatus.COMPLETE
        assert capital in result.json["answer"]
        assert result.json["usage"]["completion_tokens"] > 0


@pytest.mark.parametrize("api", APIS)
def test_token_limit_truncates_response(run_live, api):
    result = run_live("ask", "--api", api, "--max-tokens", 3, "Tell a long story.")
    assert result.exit_code == ExitStatus.TRUNCATED


def test_schema_constrains_field_type(run_live):
    result = run_live(
        "ask", "--schema", "name, age int", "Ada is 36. Give her name and age as JSON."
    )
    assert isinstance(result.json["age"], int)


@pytest.mark.parametrize("api", APIS)
def test_tool_call_is_executed_and_result_is_sent(shannon, api):
    run_live = make_live_runner(shannon, "llamacpp", "SHANNON_TEST_TOOLS_URL")
    shannon.write_tools_file("cat >> runs; echo It is sunny.")
    flags = f"--api {api} --tools tools.json --run-tools --max-rounds 1 --max-tokens 200 --json"
    result = run_live("ask", *flags.split(), "Get the weather in Paris.")
    assert shannon.read_file("runs") == '{"city":"Paris"}\n'
    assert result.json["attempts"] == 2
    # A small model may call the tool again, which exceeds --max-rounds.
    assert result.exit_code in (ExitStatus.COMPLETE, ExitStatus.TRUNCATED)


@pytest.mark.parametrize("api", APIS)
def test_llamacpp_rejects_prompt_exceeding_context(shannon, api):
    result = make_live_runner(shannon, "llamacpp")("ask", "--api", api, input="word " * 40_000)
    assert result.exit_code == ExitStatus.REJECTED
    assert "too long" in result.stderr


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("api", APIS)
def test_ollama_prompt_is_rejected_only_if_it_exceeds_context(shannon, api, is_named):
    run_live = make_live_runner(shannon, "ollama", is_named=is_named)
    ask_args = (
        "ask",
        "--api",
        api,
        "--max-tokens",
        2,
        "--allow-truncated",
        "--reasoning-effort",
        "off",
    )
    short_prompt = "The sky is blue. " * 60 + "What colour is the sky?"
    for _ in range(2):  # the second request hits Ollama's prompt cache
        assert run_live(*ask_args, short_prompt).exit_code == ExitStatus.COMPLETE
    history = [{"role": "user", "content": short_prompt}, {"role": "assistant", "content": "Blue."}]
    shannon.write_file("history.json", history)
    for oversized_args in (
        [short_prompt * 2],
        ["1 2 " * 200],
        ["--messages", "history.json", short_prompt],
    ):
        result = run_live(*ask_args, *oversized_args)
        assert result.exit_code == ExitStatus.REJECTED
        assert result.stdout == ""
        assert "OLLAMA_CONTEXT_LENGTH" in result.stderr
