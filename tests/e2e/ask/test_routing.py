"""How providers, profiles and conversations select the server and the API key."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.routing import (
    NO_API_KEY_ENV,
    OTHER_API_KEY,
    get_sent_api_key,
    set_up_other_provider,
)
from tests.support.streams import STREAM_BUILDERS, WEATHER_CALL, echo_prompt, make_chat_stream


@pytest.fixture
def write_config(shannon, server, other_server):
    return set_up_other_provider(shannon, server, other_server)


def test_model_suffix_selects_provider(shannon, other_server, write_config):
    write_config(
        suffix='key_header = "api-key"\napi = "messages"\nheaders = { X-Team = "t ${TEAM}" }'
    )
    other_server.set_responses(STREAM_BUILDERS["messages"]("ok"))
    result = shannon("ask", "-m", "a@b@other", "--json", "hi", env={"TEAM": "seven"}).json
    assert result["answer"] == "ok"
    assert result["server"] == other_server.url
    request = other_server.requests[0]
    assert request.body["model"] == "a@b"
    assert request.headers["api-key"] == OTHER_API_KEY
    assert request.headers["X-Team"] == "t seven"
    assert shannon("ask", "-m", "a@other", "hi").exit_code == ExitStatus.USAGE  # TEAM is not set


def test_unknown_provider_suffix_remains_in_model_name(shannon, server, write_config):
    shannon("ask", "-m", "claude@20250101", "hi")
    assert server.body["model"] == "claude@20250101"


def test_provider_key_variable_is_sent_only_to_that_provider(shannon, server, other_server):
    server.set_responses(echo_prompt)
    other_server.set_responses(echo_prompt)
    shannon.write_config(f"""
        providers.groq.base_url = "{server.url}"
        providers.copy = {{ base_url = "{other_server.url}", like = "groq" }}
    """)
    shannon.env["GROQ_API_KEY"] = OTHER_API_KEY
    shannon("ask", "-m", "m@groq", "hi")
    # GROQ_API_KEY overrides SHANNON_API_KEY, which is configured for the same URL.
    assert get_sent_api_key(server) == OTHER_API_KEY
    shannon("ask", "-m", "m@copy", "--reasoning-effort", "off", "hi")
    assert get_sent_api_key(other_server) is None
    assert other_server.body["reasoning_effort"] == "none"
    shannon("ask", "-m", "m@groq", "--base-url", other_server.url, "hi")
    assert get_sent_api_key(other_server) is None


@pytest.mark.parametrize(
    ("toml", "expected_message"),
    [
        ("[providers.p]", "needs a base_url"),
        ("[providers.p]\nlike = 'nobody'", "like must be"),
        ("[providers.p]\nend_mark = 'no'", "true or false"),
        ("[providers.p]\nbase_ur = 'x'", "Did you mean base_url?"),
        ("[providers.p]\nheaders = { 'a b' = 'c' }", "header"),
    ],
)
def test_invalid_provider_config_is_rejected(shannon, toml, expected_message):
    shannon.write_config(toml)
    result = shannon("ask", "-m", "m@p", "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert expected_message in result.stderr


def test_provider_without_required_key_sends_no_request(shannon, server):
    shannon.write_config(f'providers.openai.base_url = "{server.origin}/openai"')
    result = shannon("ask", "-m", "m@openai", "hi")
    assert result.exit_code == ExitStatus.UNAUTHORIZED
    assert server.requests == []
    assert result.stderr.count("\n") == 3
    assert "shannon login openai" in result.stderr


def test_later_profile_overrides_earlier_profile(shannon, server, other_server, write_config):
    write_config(
        suffix=f"""
        [profiles.local]
        base_url = "{other_server.origin}/local"
        key_command = "echo of-local"
        model = "small"
        temperature = 1
        [profiles.commit]
        template = "Commit: {{{{input}}}}"
        temperature = 0
        [profiles.back]
        base_url = "{server.origin}/back"
    """
    )
    shannon("ask", "-p", "local", "-p", "commit", "diff")
    assert other_server.prompts == ["Commit: diff"]
    assert get_sent_api_key(other_server) == "of-local"
    assert other_server.body["model"] == "small"
    assert other_server.body["temperature"] == 0
    shannon("ask", "-p", "local", "-p", "back", "hi", env=NO_API_KEY_ENV)
    assert get_sent_api_key(server) is None


@pytest.mark.parametrize("target_flags", [("-p", "local"), ("-m", "small@other")])
def test_conversation_retains_server_and_model(
    shannon, server, other_server, write_config, target_flags
):
    write_config(suffix='[profiles.local]\nmodel = "small@other"')
    shannon("ask", *target_flags, "-c", "r1", "private")
    shannon("ask", "-c", "r1", "more", env={"SHANNON_MODEL": "env"})
    assert server.requests == []
    assert other_server.body["model"] == "small"
    assert get_sent_api_key(other_server) == OTHER_API_KEY
    shannon("ask", "-c", "r1", "-m", "large", "again")
    assert server.requests == []
    assert other_server.body["model"] == "large"
    shannon("ask", "-c", "r1", "--base-url", server.url, "moved")
    assert len(server.body["messages"]) == 7
    assert server.body["model"] == "shannon-3"


def test_conversation_uses_api_key_of_original_profile(shannon, other_server):
    other_server.set_responses(echo_prompt)
    shannon.write_config(
        f'[profiles.p]\nbase_url = "{other_server.url}"\nkey_command = "echo of-p"'
    )
    shannon("ask", "-p", "p", "-c", "r1", "a")
    shannon("ask", "-c", "r1", "b")
    assert len(other_server.requests) == 2
    assert get_sent_api_key(other_server) == "of-p"


def test_stored_keys_are_scoped_by_base_url_path(shannon, server):
    server.set_responses(echo_prompt)
    shannon.env |= NO_API_KEY_ENV
    keys_path = shannon.home / ".local/share/shannon/keys.json"
    shannon.write_file(keys_path, {"version": 1, "keys": {server.origin: "from-version-1"}})
    for name in "ab":
        shannon("login", "--base-url", f"{server.origin}/gw/{name}", input=f"key-of-{name}")
    for name, key in (("a", "key-of-a"), ("b/", "key-of-b"), ("c", "from-version-1")):
        shannon("ask", "--base-url", f"{server.origin}/gw/{name}", "hi")
        assert get_sent_api_key(server) == key


@pytest.mark.parametrize(
    "command", [["ask"], ["ask", "--dry-run"], ["batch"], ["ask", "--split", 50, "Why?"]]
)
def test_input_with_api_key_of_other_server_is_rejected(shannon, server, write_config, command):
    result = shannon(*command, input="fine\n" * 99 + f"OTHER={OTHER_API_KEY}")
    assert result.exit_code == ExitStatus.USAGE
    assert server.requests == []
    assert OTHER_API_KEY not in result.stderr + result.stdout


def test_input_may_contain_only_api_key_of_target_server(shannon, other_server, write_config):
    assert shannon("ask", "-m", "m@other", input=OTHER_API_KEY).exit_code == ExitStatus.COMPLETE
    assert shannon("ask", "-m", "m@other", input=API_KEY).exit_code == ExitStatus.USAGE


def test_configured_keys_are_removed_from_tool_environment_and_output(
    shannon, server, other_server, write_config
):
    secrets = {name: f"{name}-secret-0123456789" for name in ("login", "file", "header", "groq")}
    shannon.write_file("key", secrets["file"])
    write_config(
        suffix=f"""headers = {{ X = "${{HEADER}}" }}
        [profiles.a]
        key_file = "{shannon.cwd}/key"
        [profiles.b]
        key_command = "touch ran"
    """
    )
    shannon("login", "--base-url", other_server.origin, input=secrets["login"])
    shannon.write_file("all", " ".join(secrets.values()))
    shannon.write_tools_file("env > environment; cat all")
    server.set_responses(make_chat_stream(calls=[WEATHER_CALL]), echo_prompt)
    env = {"HEADER": secrets["header"], "GROQ_API_KEY": secrets["groq"], "COPY": secrets["login"]}
    shannon("ask", "--tools", "tools.json", "--run-tools", "hi", env=env)
    assert server.prompts[1] == "[key] [key] [key] [key]"
    assert "secret" not in shannon.read_file("environment")
    assert "ran" not in shannon.list_files()


@pytest.mark.parametrize("is_model_in_config", [True, False])
def test_default_model_with_provider_does_not_receive_default_key(
    shannon, server, other_server, is_model_in_config
):
    other_server.set_responses(echo_prompt)
    shannon.env["FOR_SHANNON"] = OTHER_API_KEY
    top_level_toml = 'key_env = "FOR_SHANNON"\n'
    if is_model_in_config:
        top_level_toml += 'model = "m@other"\n'
    else:
        shannon.env["SHANNON_MODEL"] = "m@other"
    shannon.write_config(f'{top_level_toml}[providers.other]\nbase_url = "{other_server.url}"')
    assert shannon("ask", "hi").exit_code == ExitStatus.COMPLETE
    assert not server.requests
    assert get_sent_api_key(other_server) is None
