"""Using one batch's results as the input of another."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import make_error_response
from tests.support.streams import echo_prompt, make_chat_stream


def run_first_stage(shannon, server):
    shannon.write_file("in.csv", "id,review\na,fine\nb,long\nc,\n")
    responses = {
        "fine": make_chat_stream('{"mood": "good"}'),
        "long": make_chat_stream("{", finish_reason="length"),
    }
    server.set_responses(lambda request: responses[request.prompt])
    shannon("batch", "in.csv", "-t", "{{review}}", "--schema", "mood", "-o", "one.jsonl")
    server.requests.clear()
    server.set_responses(echo_prompt)


@pytest.mark.parametrize("source", [["one.jsonl"], [], ["--follow"]])
def test_results_file_is_valid_input_and_failed_rows_pass_through(shannon, server, source):
    run_first_stage(shannon, server)
    template = "{{review}} {{mood}} {{data.mood}} {{input.review}} {{answer}}"
    result = shannon("batch", *source, "-t", template, input=shannon.read_file("one.jsonl"))
    assert server.prompts == ['fine good good fine {"mood": "good"}']
    statuses = [(row["id"], row["status"]) for row in result.json_lines]
    assert statuses == [("a", "complete"), ("b", "truncated"), ("c", "empty")]
    assert result.exit_code == ExitStatus.PARTIAL


def test_skipped_row_is_sent_after_first_stage_succeeds(shannon, server):
    run_first_stage(shannon, server)
    second_stage_args = ("batch", "one.jsonl", "-t", "{{mood}}", "-o", "two.jsonl")
    assert shannon(*second_stage_args).exit_code == ExitStatus.PARTIAL
    server.set_responses(make_chat_stream('{"mood": "bad"}'), echo_prompt)
    flags = ("-t", "{{review}}", "--schema", "mood", "-o", "one.jsonl", "--retry-failed")
    shannon("batch", "in.csv", *flags)
    assert shannon(*second_stage_args).exit_code == ExitStatus.COMPLETE
    assert server.prompts == ["good", "long", "bad"]


def test_sample_output_is_valid_input(shannon, server):
    server.set_responses(echo_prompt)
    sample = shannon("batch", "--sample", 1, input="a\nb\nc").stdout
    result = shannon("batch", "-t", "{{answer}}", input=sample)
    assert result.exit_code == ExitStatus.COMPLETE
    assert len(result.json_lines) == 3
    assert len(server.requests) == 2


def test_follow_output_file_is_valid_input(shannon, server):
    command = ("batch", "--follow", "-o", "out.jsonl")
    server.set_responses(
        lambda request: make_error_response(400) if request.prompt == "b" else echo_prompt(request)
    )
    assert shannon(*command, input="a\nb\n").exit_code == ExitStatus.PARTIAL
    server.set_responses(echo_prompt)
    assert shannon(*command, input="a\nb\n").exit_code == ExitStatus.COMPLETE
    assert shannon(*command, input="c\n").exit_code == ExitStatus.COMPLETE
    result = shannon("batch", "out.jsonl", "-t", "{{answer}}!")
    assert result.exit_code == ExitStatus.COMPLETE
    answers = [row["answer"] for row in result.json_lines]
    assert answers == ["re: re: a!", "re: re: b!", "re: re: c!"]


def test_upstream_error_is_prefixed_once_in_a_chain(shannon, server):
    server.set_responses(make_error_response(400))
    first = shannon("batch", input="a")
    second = shannon("batch", "-t", "{{answer}}", input=first.stdout_bytes)
    third = shannon("batch", "-t", "{{answer}}", input=second.stdout_bytes)
    cause = first.json["error"]["message"]
    assert third.json["error"]["message"] == f"failed in the upstream batch: {cause}"
