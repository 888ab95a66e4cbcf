import pytest

from shannon_cli import cli
from shannon_cli.config.loader import COMMAND_LINE_ORIGIN, convert_arguments
from shannon_cli.config.settings import FILE_KEYS, SETTINGS
from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError
from shannon_cli.core.redaction import Secret

RELEASED_FILE_KEYS = """
    allow_http allow_tool allow_truncated api atomic audit base_url cache conversation csv
    daily_cost daily_tokens dry_run encoding events exclude expect extract fallback file id_field
    idle_timeout
    input_format jobs json json_answer key_command key_env key_file log log_days log_size max_rounds
    max_tokens mcp messages model no_end_mark no_stdin output pack pages_as_images prices quiet raw
    readable reasoning_effort record require_stdin retries retry_failed rpm run_tools schema set
    sheet show_reasoning split stream_options system system_file temperature template template_file
    timeout token_budget tool tool_calls tool_choice tool_results tool_timeout tools usage var
    web_search xlsx
"""


def test_configuration_keys_of_release_0_2_stay_valid():
    assert set(RELEASED_FILE_KEYS.split()) <= set(FILE_KEYS)


def test_every_setting_except_file_only_keys_has_an_option():
    commands = map(cli.load_command, cli.COMMAND_NAMES)
    option_names = {option.name for command in commands for option in command.options}
    assert SETTINGS.keys() - option_names == {"key_command", "prices"}


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [
        ("jobs", "0", "--jobs must be an integer from 1 to 512, not '0'"),
        ("timeout", "nan", "--timeout must be a number above 0, up to 1,000,000, not 'nan'"),
        ("log", "some", "--log must be one of auto, all, counts, none, not 'some'"),
        ("var", ["sk-could-be-a-key"], "--var must be NAME=VALUE, or a table"),
        ("file", ["a.txt", ""], "--file was given an empty file name"),
    ],
)
def test_invalid_flag_value_names_the_option(key, value, expected_message):
    with pytest.raises(UsageError) as raised:
        convert_arguments({key: value}, COMMAND_LINE_ORIGIN)
    assert raised.value.message == expected_message


def test_secret_is_hidden_in_formatted_text():
    fields = {"key": Secret("sk-unit-0123456789")}
    assert "0123" not in f"{fields} {fields['key']}"


def test_secret_cannot_be_serialized():
    with pytest.raises(TypeError):
        jsonio.dumps({"key": Secret("sk-unit-0123456789")})
