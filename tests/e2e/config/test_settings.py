"""The configuration file, profiles and their precedence."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import make_chat_stream


def test_precedence_is_option_profile_environment_file(shannon):
    shannon.write_config('model = "top"\n[profiles.p]\nmodel = "profile"')

    def get_model(*flags, **env):
        return shannon("ask", "--dry-run", *flags, "hi", env=env).json["model"]

    assert get_model() == "top"
    assert get_model(SHANNON_MODEL="env") == "env"
    assert get_model("-p", "p", SHANNON_MODEL="env") == "profile"
    assert get_model("-p", "p", "-m", "flag") == "flag"


def test_profile_supplies_prompt_settings_that_options_override(shannon):
    config_path = shannon.write_config("""
        set = { seed = 1 }
        web_search = true
        [profiles.commit]
        system_file = "system.txt"
        template = "In {{lang}}: {{input}}"
        var = { lang = "English" }
        set = { top_p = 0.5 }
        max_tokens = 50
    """)
    shannon.write_file(config_path.parent / "system.txt", "in the config directory")
    shannon.write_file("system.txt", "in the working directory")
    body = shannon("ask", "--dry-run", "-p", "commit", input="diff").json
    contents = [message["content"] for message in body["messages"]]
    assert contents == ["in the config directory", "In English: diff"]
    assert body["seed"] == 1
    assert body["top_p"] == 0.5
    assert body["max_tokens"] == 50
    assert body["web_search"] is True
    flags = "-p commit -s flag --var lang=Welsh --no-web-search diff"
    body = shannon("ask", "--dry-run", *flags.split()).json
    assert [message["content"] for message in body["messages"]] == ["flag", "In Welsh: diff"]
    assert "web_search" not in body


@pytest.mark.parametrize(
    ("toml", "expected_message"),
    [
        ("temprature = 1\n[profiles.work]", "Did you mean temperature?"),
        ("[profiles.work]\nmax-tokens = 1", "Did you mean max_tokens?"),
        ("[profiles.works]", "Did you mean works?"),
        ("[profiles.work]\nretries = -1", "retries"),
        ("[profiles.work]\nquiet = 'yes'", "true or false"),
        ("[profiles.work]\napi_key = 'x'", "key_command"),
        ("[profiles.work.prices.m]\ninput = 1", "output"),
        ("model = ", "line 1"),
    ],
)
def test_invalid_config_is_rejected(shannon, toml, expected_message):
    shannon.write_config(toml + "\n")
    result = shannon("ask", "-p", "work", "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert expected_message in result.stderr


def test_config_in_working_directory_is_ignored(shannon):
    for name in ("config.toml", "shannon/config.toml"):
        shannon.write_file(name, 'model = "planted"')
    result = shannon("ask", "--dry-run", "hi", env={"XDG_CONFIG_HOME": "."})
    assert result.json["model"] == "shannon-3"


def test_config_reports_source_of_each_setting(shannon):
    config_path = shannon.write_config("jobs = 3\n[profiles.p]\ntemperature = 0.5")
    settings = shannon("config", "--json", "-p", "p", "-m", "x").json["settings"]
    assert settings["jobs"] == {"value": 3, "from": str(config_path)}
    assert settings["temperature"] == {"value": 0.5, "from": "profile p"}
    assert settings["model"] == {"value": "x", "from": "command line"}
    assert settings["retries"] == {"value": 2, "from": "default"}
    assert settings["key"] == {"value": "(hidden)", "from": "SHANNON_API_KEY"}


def test_negated_option_overrides_configured_boolean(shannon, server):
    server.set_responses(make_chat_stream("ok"))
    shannon.write_config("json = true")
    assert shannon("ask", "hi").json["answer"] == "ok"
    assert shannon("ask", "--no-json", "hi").stdout == "ok\n"


def test_completion_ignores_invalid_config(shannon):
    shannon.write_config("broken")
    assert shannon("completion", "bash").exit_code == ExitStatus.COMPLETE


def test_key_command_timeout_is_usage_error(shannon, server):
    shannon.write_config(f'[profiles.p]\nbase_url = "{server.url}"\nkey_command = ["sleep", "600"]')
    result = shannon("ask", "-p", "p", "--timeout", 0.3, "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert "key_command" in result.stderr
