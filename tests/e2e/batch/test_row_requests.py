"""How a row becomes a request, and which row errors abort a batch."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import make_error_response
from tests.support.streams import echo_prompt

BATCH_ARGS = ("batch", "in.csv", "-o", "out.jsonl")


@pytest.fixture(autouse=True)
def echo_responses(server):
    server.set_responses(echo_prompt)


def get_message_contents(body):
    return [message["content"] for message in body["messages"]]


def test_file_text_is_appended_to_template(shannon, server):
    shannon.write_file("in/a.txt", "Total: 5")
    shannon("batch", "in", "-t", "The total in {{name}}?")
    assert server.prompts == ["The total in a.txt?\n\nTotal: 5"]


def test_row_fields_are_substituted_in_system_prompt(shannon):
    shannon.write_file("in.csv", "lang,prompt\nFrench,a\n")
    body = shannon("batch", "in.csv", "-s", "Into {{lang}}, keeping {{x}}", "--dry-run").json
    assert get_message_contents(body) == ["Into French, keeping {{x}}", "a"]


def test_json_row_system_prompt_applies_unless_option_is_set(shannon):
    shannon.write_file("in.jsonl", {"system": "own", "prompt": "a"})
    assert get_message_contents(shannon("batch", "in.jsonl", "--dry-run").json) == ["own", "a"]
    assert get_message_contents(shannon("batch", "in.jsonl", "--dry-run", "-s", "flag").json) == [
        "flag",
        "a",
    ]


@pytest.mark.parametrize("last_row", ["Total, ,9", "Total"])
def test_row_with_blank_template_fields_is_not_sent(shannon, server, last_row):
    shannon.write_file("in.csv", f"name,review,n\nAda,fine,9\n{last_row}\n")
    for _ in range(2):
        assert shannon(*BATCH_ARGS, "-t", "Classify: {{review}}").exit_code == ExitStatus.COMPLETE
    assert [row["status"] for row in shannon.read_rows()] == ["complete", "empty"]
    assert [row["error"] for row in shannon.read_rows()] == [None, None]
    assert len(server.requests) == 1


def test_input_with_only_empty_rows_is_rejected(shannon):
    shannon.write_file("in.csv", "name,review\nTotal,\n")
    assert shannon(*BATCH_ARGS, "-t", "{{review}}").exit_code == ExitStatus.USAGE


def test_duplicate_ids_use_row_numbers_unless_id_field_is_set(shannon):
    shannon.write_file("in.csv", "id,prompt\n7,a\n8,b\n7,c\n")
    assert [row["id"] for row in shannon("batch", "in.csv").json_lines] == ["1", "2", "3"]
    assert shannon("batch", "in.csv", "--id-field", "id").exit_code == ExitStatus.USAGE


def test_repeated_invalid_responses_abort_batch(shannon, server):
    assert shannon("batch", "--schema", "n int", input="a\n" * 200).exit_code == ExitStatus.INVALID
    assert len(server.requests) < 60


@pytest.mark.parametrize(
    ("forbidden_prompts", "expected_status"),
    [("b", ExitStatus.PARTIAL), ("abc", ExitStatus.UNAUTHORIZED)],
)
def test_http_403_is_row_error_if_other_rows_succeed(
    shannon, server, forbidden_prompts, expected_status
):
    def build_response(request):
        if request.prompt in forbidden_prompts:
            return make_error_response(403)
        return echo_prompt(request)

    server.set_responses(build_response)
    result = shannon("batch", "-j", 1, input="b\na\nc")
    assert result.exit_code == expected_status
    assert len(server.requests) == 3
