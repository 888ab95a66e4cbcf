"""Output validation of a recorded stream with --schema, --json-answer and --extract."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import WEATHER_CALL, WEATHER_CALL_JSON, make_chat_stream

SCHEMA_FLAGS = ("--schema", "name, age int")
VALID_JSON = '{"name": "Ada", "age": 36}'


@pytest.mark.parametrize(
    "answer", [VALID_JSON, f"```json\n{VALID_JSON}\n```", f"Here:\n```\n{VALID_JSON}\n```\nDone."]
)
def test_valid_json_is_printed_without_surrounding_text(shannon, answer):
    stream = make_chat_stream(answer)
    assert shannon.run_decode(stream, *SCHEMA_FLAGS).stdout == VALID_JSON + "\n"
    result = shannon.run_decode(stream, *SCHEMA_FLAGS, "--json")
    assert result.json["data"] == {"name": "Ada", "age": 36}


@pytest.mark.parametrize(
    ("flags", "answer", "expected_message"),
    [
        (SCHEMA_FLAGS, "Sure!", "not JSON"),
        (SCHEMA_FLAGS, '{"name": "Ada", "age": "old"}', "$.age"),
        (SCHEMA_FLAGS, '{"name": "Ada"}', '"age" is a required'),
        (SCHEMA_FLAGS, f"```\n{VALID_JSON}\n```\nor\n```\n{VALID_JSON}\n```", "not JSON"),
        (("--json-answer",), "[1]", "not a JSON object"),
        (("--json-answer",), '{"a": NaN}', "NaN"),
        (("-x",), "no code", "no code block"),
        (("-x",), "```\nnever closed", "no code block"),
    ],
)
def test_invalid_output_is_reported_and_not_printed(shannon, flags, answer, expected_message):
    result = shannon.run_decode(make_chat_stream(answer), *flags)
    assert result.exit_code == ExitStatus.INVALID
    assert result.stdout == ""
    assert expected_message in result.stderr


def test_big_integer_is_validated_and_preserved(shannon):
    answer = f'{{"name":"n","age":{10**30 + 1}}}'
    result = shannon.run_decode(make_chat_stream(answer), *SCHEMA_FLAGS, "--json")
    assert f'"data":{answer}' in result.stdout


def test_non_json_tool_call_preamble_is_not_printed(shannon):
    stream = make_chat_stream("One moment.", calls=[WEATHER_CALL])
    assert shannon.run_decode(stream, *SCHEMA_FLAGS).json_lines == [WEATHER_CALL_JSON]


@pytest.mark.parametrize(
    ("answer", "expected_code"),
    [
        ("Try:\n```sh\nls\n```\n```\nother\n```", "ls\n"),
        ("````md\n```\ninner\n```\n````", "```\ninner\n```\n"),
        ("1. Run\n   ~~~\n   if a:\n     b\n   ~~~\n", "if a:\n  b\n"),
        ("```inline``` first\n```\r\nx\r\n```\r\n", "x\r\n"),
    ],
)
def test_extract_prints_first_code_block(shannon, answer, expected_code):
    assert shannon.run_decode(make_chat_stream(answer), "-x").stdout == expected_code


def test_valid_json_with_tool_call_is_printed(shannon):
    stream = make_chat_stream(VALID_JSON, calls=[WEATHER_CALL])
    result = shannon.run_decode(stream, *SCHEMA_FLAGS, "--tool-calls", "c")
    assert result.stdout == VALID_JSON + "\n"


README = "# Title\n\n```sh\nmake\n```\n\nThe end.\n"


@pytest.mark.parametrize("suffix", ["", "\nAnd run:\n```sh\nls\n```\n"])
def test_extract_preserves_nested_code_block(shannon, suffix):
    result = shannon.run_decode(make_chat_stream(f"```markdown\n{README}```{suffix}"), "-x")
    assert result.stdout == README


@pytest.mark.parametrize("block_content", [README.replace("```sh", "```"), "```sh\nmake\n"])
def test_extract_rejects_block_with_ambiguous_end(shannon, block_content):
    result = shannon.run_decode(make_chat_stream(f"```markdown\n{block_content}```"), "-x")
    assert result.exit_code == ExitStatus.INVALID
    assert result.stdout == ""


def test_fenced_json_with_other_json_outside_is_rejected(shannon):
    example = '```json\n{"name": "Example", "age": 0}\n```'
    stream = make_chat_stream(f"Like this:\n{example}\nSo:\n{VALID_JSON}")
    result = shannon.run_decode(stream, *SCHEMA_FLAGS)
    assert result.exit_code == ExitStatus.INVALID
    assert result.stdout == ""


def test_json_in_reasoning_is_ignored(shannon):
    deltas = ["<th", 'ink>```\n{"name": "Draft", "age": 0}\n```</thi', "nk>", VALID_JSON]
    result = shannon.run_decode(make_chat_stream(*deltas), *SCHEMA_FLAGS)
    assert result.stdout == VALID_JSON + "\n"


@pytest.mark.parametrize(
    ("due_date", "expected_status"),
    [
        ("2024-02-29", ExitStatus.COMPLETE),
        ("29/02/2024", ExitStatus.INVALID),
        ("2023-02-29", ExitStatus.INVALID),
    ],
)
def test_date_format_is_validated(shannon, due_date, expected_status):
    stream = make_chat_stream(f'{{"due": "{due_date}"}}')
    assert shannon.run_decode(stream, "--schema", "due date").exit_code == expected_status
