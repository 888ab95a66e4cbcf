"""The output files of a batch: -o and --csv."""

import csv
import io

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.dry_run import get_usage_error
from tests.support.streams import echo_prompt, make_chat_stream


@pytest.mark.parametrize("flag", ["-o", "--csv"])
def test_input_file_is_rejected_as_output_path(shannon, flag):
    shannon.write_file("in.csv", "prompt\na\n")
    assert shannon("batch", "in.csv", flag, "./in.csv").exit_code == ExitStatus.USAGE
    assert shannon.read_file("in.csv") == "prompt\na\n"


def test_csv_output_renames_conflicting_columns_and_escapes_formulas(shannon, server):
    server.set_responses(make_chat_stream('{"status": "=1+1", "n": -2.5}'))
    shannon.write_file("in.csv", "prompt,Answer,code,cell\na,-5,007,@cmd\nb,+1e3,é, =A1\n")
    flags = ("--schema", "status, n float", "--csv", "out.csv")
    assert shannon("batch", "in.csv", *flags).exit_code == ExitStatus.COMPLETE
    text, answer = shannon.read_file("out.csv"), '{"status": "=1+1", "n": -2.5}'
    assert list(csv.reader(io.StringIO(text))) == [
        ["\ufeffprompt", "input_Answer", "code", "cell", "answer", "status", "data_status", "n"],
        ["a", "-5", "007", "'@cmd", answer, "complete", "'=1+1", "-2.5"],
        ["b", "+1e3", "é", "' =A1", answer, "complete", "'=1+1", "-2.5"],
    ]


@pytest.mark.parametrize(
    ("name", "flag"), [("res.xlsx", "--xlsx"), ("res.CSV", "--csv"), ("res.tsv", "--csv")]
)
def test_new_checkpoint_with_spreadsheet_extension_is_rejected(shannon, server, name, flag):
    assert f"-o res.jsonl {flag} {name}" in get_usage_error(shannon, "batch", "-o", name, input="a")
    assert shannon.list_files() == []
    assert server.requests == []


def test_existing_checkpoint_with_spreadsheet_extension_is_resumed(shannon, server):
    server.set_responses(echo_prompt)
    shannon.write_file("res.csv", shannon("batch", input="a").stdout_bytes)
    assert shannon("batch", "-o", "res.csv", input="a\nb").exit_code == ExitStatus.COMPLETE
    assert server.prompts == ["a", "b"]
