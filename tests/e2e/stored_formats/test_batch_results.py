"""Batch results that released versions wrote can be resumed."""

import shutil

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.e2e.stored_formats.releases import (
    FIXTURE_DIRECTORY,
    NEW_ANSWER,
    VERSIONS,
    get_message_contents,
    install_release_files,
    read_commands,
    read_json_lines,
)
from tests.support.streams import make_chat_stream

UNFINISHED_BATCHES = {"statuses", "stopped", "rounds", "killed", "follow", "unreadable"}
FINISHED_BATCHES = [
    (version, name)
    for version in VERSIONS
    for name in read_commands(version, "batch")
    if name not in UNFINISHED_BATCHES and (version, name) != ("0.1.0", "row_system")
]
BAD_MOOD = '{"mood": "bad"}'
for_each_version = pytest.mark.parametrize("version", VERSIONS)


@pytest.fixture
def install_batch(shannon, server):
    """Return a function that copies a batch to out.jsonl and returns the command to resume it."""

    def copy_batch(version, name):
        directory = install_release_files(shannon, server, version)
        for path in directory.glob(f"batch/{name}.jsonl*"):
            shutil.copyfile(path, shannon.cwd / path.name.replace(name, "out", 1))
        return ["batch", *read_commands(version, "batch")[name], "-o", "out.jsonl", "-j", "1"]

    return copy_batch


def read_stored_rows(version, name):
    return read_json_lines(FIXTURE_DIRECTORY / version / f"batch/{name}.jsonl")


def read_answers(shannon):
    return [row["answer"] for row in shannon.read_rows()]


def assert_fields_preserved(rows, stored_rows, version):
    """Fields may be added. A 0.1.0 fingerprint includes the token limit, so it may be migrated."""
    for row, stored_row in zip(rows, stored_rows, strict=True):
        expected = dict(stored_row)
        if version == "0.1.0":
            del expected["request"]
        if expected["error"]:
            expected["error"] = expected["error"] | {"message": row["error"]["message"]}
        assert {key: row[key] for key in expected} == expected


@pytest.mark.parametrize(("version", "name"), FINISHED_BATCHES)
def test_finished_batch_sends_nothing_and_preserves_results(
    shannon, server, install_batch, version, name
):
    result = shannon(*install_batch(version, name))
    assert server.requests == []
    assert result.exit_code == ExitStatus.COMPLETE
    assert_fields_preserved(shannon.read_rows(), read_stored_rows(version, name), version)


def test_row_whose_system_field_0_1_ignored_is_resent(shannon, server, install_batch):
    assert shannon(*install_batch("0.1.0", "row_system")).exit_code == ExitStatus.COMPLETE
    assert list(map(get_message_contents, server.requests)) == [["Be brief.", "one"]]
    assert [row["answer"] for row in shannon.read_rows("out.jsonl.stale")] == ["stored one"]


@for_each_version
def test_mixed_statuses_resend_only_the_failed_row(shannon, server, install_batch, version):
    command = install_batch(version, "statuses")
    server.set_responses(make_chat_stream(BAD_MOOD))
    assert shannon(*command).exit_code == ExitStatus.PARTIAL
    assert server.prompts == ["Classify: FAIL"]
    rows, stored_rows = shannon.read_rows(), read_stored_rows(version, "statuses")
    assert [row["status"] for row in rows] == ["complete", "complete", "truncated", "invalid"]
    assert rows[1]["answer"] == BAD_MOOD
    del rows[1], stored_rows[1]
    assert_fields_preserved(rows, stored_rows, version)


@for_each_version
def test_retry_failed_resends_truncated_and_invalid_rows(shannon, server, install_batch, version):
    command = install_batch(version, "statuses")
    server.set_responses(make_chat_stream(BAD_MOOD))
    assert shannon(*command, "--retry-failed").exit_code == ExitStatus.COMPLETE
    assert sorted(server.prompts) == ["Classify: FAIL", "Classify: INVALID", "Classify: TRUNCATE"]


@pytest.mark.parametrize(
    ("token_limit", "expected_prompts"),
    [("40", ["Classify: FAIL"]), ("60", ["Classify: FAIL", "Classify: TRUNCATE"])],
)
def test_truncated_row_is_resent_only_above_stored_token_limit(
    shannon, server, install_batch, token_limit, expected_prompts
):
    command = install_batch("0.2.0", "statuses")
    command[command.index("--max-tokens") + 1] = token_limit
    server.set_responses(make_chat_stream(BAD_MOOD))
    shannon(*command)
    assert sorted(server.prompts) == expected_prompts


@for_each_version
def test_batch_with_token_limit_resumed_twice_sends_nothing(
    shannon, server, install_batch, version
):
    command = install_batch(version, "chat_max_tokens")
    shannon(*command)
    assert shannon(*command).exit_code == ExitStatus.COMPLETE
    assert server.requests == []


@for_each_version
@pytest.mark.parametrize(("name", "flag"), [("extract", "--extract"), ("rounds", "--run-tools")])
def test_removing_fingerprinted_flag_sends_a_new_request(
    shannon, server, install_batch, version, name, flag
):
    command = install_batch(version, name)
    command.remove(flag)
    shannon(*command)
    assert [len(request.body["messages"]) for request in server.requests] == [1]


@for_each_version
def test_stopped_batch_sends_failed_and_skipped_rows(shannon, server, install_batch, version):
    assert shannon(*install_batch(version, "stopped")).exit_code == ExitStatus.COMPLETE
    assert sorted(server.prompts) == ["UNAUTHORIZED", "three"]
    assert read_answers(shannon) == ["stored one", NEW_ANSWER, NEW_ANSWER]


def test_sampled_batch_without_sample_sends_only_skipped_rows(shannon, server, install_batch):
    install_batch("0.2.0", "sample")
    assert shannon("batch", "four.txt", "-o", "out.jsonl").exit_code == ExitStatus.COMPLETE
    rows = read_stored_rows("0.2.0", "sample")
    skipped_prompts = [row["input"]["input"] for row in rows if row["status"] == "skipped"]
    assert sorted(server.prompts) == sorted(skipped_prompts)


def test_sampled_results_as_input_do_not_count_skipped_rows_as_failures(shannon, install_batch):
    """The stored error message is all that distinguishes these rows from those of a stopped run."""
    install_batch("0.2.0", "sample")
    assert shannon("batch", "out.jsonl", "-t", "Check: {{answer}}").exit_code == ExitStatus.COMPLETE


def test_batch_with_unreadable_row_sends_nothing(shannon, server, install_batch):
    assert shannon(*install_batch("0.2.0", "unreadable")).exit_code == ExitStatus.PARTIAL
    assert server.requests == []
    assert_fields_preserved(shannon.read_rows(), read_stored_rows("0.2.0", "unreadable"), "0.2.0")


def test_packed_results_match_without_pack(shannon, server, install_batch):
    command = install_batch("0.2.0", "pack")
    index = command.index("--pack")
    del command[index : index + 2]
    assert shannon(*command).exit_code == ExitStatus.COMPLETE
    assert server.requests == []


@for_each_version
def test_stored_rounds_are_sent_without_rerunning_tool(shannon, server, install_batch, version):
    assert shannon(*install_batch(version, "rounds")).exit_code == ExitStatus.COMPLETE
    (request,) = server.requests
    assert get_message_contents(request) == ["FAIL", None, "sunny"]
    assert "tool_runs.txt" not in shannon.list_files()
    assert read_answers(shannon) == [NEW_ANSWER]


@for_each_version
def test_killed_batch_sends_only_unfinished_rows(shannon, server, install_batch, version):
    """Row 3 has a checkpoint and a half-written result. Row 4 has no line."""
    assert shannon(*install_batch(version, "killed")).exit_code == ExitStatus.COMPLETE
    sent_contents = sorted(map(get_message_contents, server.requests))
    assert sent_contents == [["four"], ["three", None, "sunny"]]
    assert read_answers(shannon) == ["stored one", "stored two", NEW_ANSWER, NEW_ANSWER]


@for_each_version
def test_stale_results_that_match_again_are_restored(shannon, server, install_batch, version):
    install_batch(version, "stale")
    assert shannon("batch", "prompts.txt", "-o", "out.jsonl").exit_code == ExitStatus.COMPLETE
    assert server.requests == []
    assert read_answers(shannon) == ["stored one", "stored two"]


@pytest.mark.parametrize("source", ["--follow", "follow.txt"])
def test_follow_results_resend_only_the_failed_row(shannon, server, install_batch, source):
    install_batch("0.2.0", "follow")
    result = shannon("batch", source, "-o", "out.jsonl", input=shannon.read_file("follow.txt"))
    assert result.exit_code == ExitStatus.COMPLETE
    assert server.prompts == ["FAIL"]
    answers = sorted((row["id"], row["answer"]) for row in shannon.read_rows())
    assert answers == [("1", "stored one"), ("2", NEW_ANSWER), ("3", "stored three")]


@for_each_version
def test_results_as_input_provide_row_and_answer_fields(shannon, server, install_batch, version):
    install_batch(version, "chat_schema")
    assert (
        shannon("batch", "out.jsonl", "-t", "{{input}} is {{mood}}").exit_code
        == ExitStatus.COMPLETE
    )
    assert server.prompts == ["one is good"]
