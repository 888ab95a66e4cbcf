"""A rerun with different options resends only the affected rows, and preserves billed answers."""

import json

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import make_error_response
from tests.support.streams import WEATHER_CALL, echo_prompt, make_chat_stream

BATCH_ARGS = ("batch", "in.csv", "-o", "out.jsonl")


@pytest.fixture(autouse=True)
def echo_responses(server):
    server.set_responses(echo_prompt)


def truncate_below_200_tokens(request):
    if request.prompt == "long" and request.body["max_tokens"] < 200:
        return make_chat_stream("par", finish_reason="length", usage=None)
    return echo_prompt(request)


def test_raised_token_limit_resends_only_truncated_rows(shannon, server):
    shannon.write_file("in.csv", "prompt\na\nlong\nb\n")
    server.set_responses(truncate_below_200_tokens)
    for limit in (100, 100, 50):
        assert shannon(*BATCH_ARGS, "--max-tokens", limit).exit_code == ExitStatus.PARTIAL
    assert shannon(*BATCH_ARGS, "--max-tokens", 200).exit_code == ExitStatus.COMPLETE
    assert server.prompts[3:] == ["long"]


LEGACY_ROWS = [  # release 0.1 included --max-tokens 100 in these fingerprints
    ("a", "complete", None, "90ac375e5de1b5eec66bf124f703ec59"),
    (
        "long",
        "truncated",
        {"message": "cut", "partial_answer": True},
        "6c265085fac98eda3c0bc4b87ffa6dc4",
    ),
]


@pytest.fixture
def resume_legacy_results(shannon, server):
    shannon.write_file("in.csv", "prompt\na\nlong\n")
    lines = [
        {"batch_format": 1, "id": str(number), "input": {"prompt": prompt}, "status": status}
        | {"answer": "stored", "finish_reason": "length" if error else "stop", "error": error}
        | {"usage": None, "request": fingerprint, "slot": f"{number:016x}"}
        for number, (prompt, status, error, fingerprint) in enumerate(LEGACY_ROWS, 1)
    ]
    shannon.write_file("out.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    command = (*BATCH_ARGS, "--base-url", "http://models.test/v1", "--max-tokens")
    return lambda limit: shannon(*command, limit, env={"http_proxy": server.origin})


@pytest.mark.parametrize(("limit", "expected_prompts"), [(100, []), (200, ["long"]), (50, [])])
def test_legacy_results_allow_another_token_limit_after_migration(
    shannon, server, resume_legacy_results, limit, expected_prompts
):
    resume_legacy_results(100)
    resume_legacy_results(limit)
    assert server.prompts == expected_prompts
    assert shannon.read_rows()[0]["answer"] == "stored"
    assert shannon.list_files() == ["in.csv", "out.jsonl"]


def test_legacy_results_under_another_token_limit_move_to_stale_file(
    shannon, resume_legacy_results
):
    resume_legacy_results(200)
    assert [row["answer"] for row in shannon.read_rows("out.jsonl.stale")] == ["stored"] * 2


def test_stored_answers_are_revalidated_by_new_validator(shannon, server):
    rows = [
        {
            "custom_id": answer,
            "body": {
                "messages": [{"role": "user", "content": answer}],
                "response_format": {"type": "json_object"},
            },
        }
        for answer in ('{"a": 1}', "prose")
    ]
    shannon.write_file("in.jsonl", "\n".join(map(json.dumps, rows)))
    server.set_responses(lambda request: make_chat_stream(request.prompt))
    batch = ("batch", "in.jsonl", "-o", "out.jsonl")
    assert shannon(*batch).exit_code == ExitStatus.COMPLETE
    assert shannon(*batch, "--json-answer").exit_code == ExitStatus.PARTIAL
    assert [row["status"] for row in shannon.read_rows()] == ["complete", "invalid"]
    assert [row["data"] for row in shannon.read_rows()] == [{"a": 1}, None]
    assert shannon(*batch).exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == 2


def test_failed_retry_with_tools_preserves_billed_answer(shannon, server):
    shannon.write_file("in.csv", "prompt\na\n")
    shannon.write_tools_file("echo >> runs")
    server.set_responses(
        make_chat_stream("par", finish_reason="length"),
        make_chat_stream(calls=[WEATHER_CALL]),
        make_error_response(400),
        make_chat_stream("complete"),
    )
    batch = (*BATCH_ARGS, "--tools", "tools.json", "--run-tools", "--retry-failed")
    for _ in range(2):
        assert shannon(*batch).exit_code == ExitStatus.PARTIAL
        assert shannon.read_rows()[0]["answer"] == "par"
    assert shannon(*batch).exit_code == ExitStatus.COMPLETE
    assert shannon.read_rows()[0]["answer"] == "complete"
    assert shannon.read_file("runs") == "\n"


def test_rerun_without_answers_preserves_csv_file(shannon, server):
    shannon.write_file("in.csv", "prompt\na\n")
    shannon(*BATCH_ARGS, "--csv", "out.csv")
    original_csv = shannon.read_file("out.csv")
    server.set_responses(make_error_response(404))
    result = shannon(*BATCH_ARGS, "--csv", "out.csv", "-m", "misspelt")
    assert result.exit_code == ExitStatus.PARTIAL
    assert shannon.read_file("out.csv") == original_csv
