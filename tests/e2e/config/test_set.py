"""Editing the configuration file with `shannon config set`."""

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.streams import echo_prompt


def test_config_set_preserves_comments_and_validates_values(shannon, other_server):
    other_server.set_responses(echo_prompt)
    config_path = shannon.write_config("# mine\nretries = 1  # few\n\n[profiles.p]\nquiet = true\n")
    for key, value in (
        ("retries", 5),
        ("model", "1.10@new"),
        ("providers.new.like", "groq"),
        ("providers.new.base_url", other_server.url),
        ('prices."1.10".input', 1e6),
        ('prices."1.10".output', 0),
        ("profiles.p.quiet", "false"),
    ):
        assert shannon("config", "set", key, value).exit_code == ExitStatus.COMPLETE
    original_text = config_path.read_text("utf-8")
    assert original_text.startswith("# mine\nretries = 5  # few\n")
    env = {"https_proxy": other_server.origin}
    assert shannon("ask", "--json", "hi", env=env).json["cost"] == 10
    for key, value in (("retries", "many"), ("api_key", API_KEY), ("no such", 1), ("retries.x", 1)):
        assert shannon("config", "set", key, value).exit_code == ExitStatus.USAGE
    assert config_path.read_text("utf-8") == original_text
