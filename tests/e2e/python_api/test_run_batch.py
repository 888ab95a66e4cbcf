"""Client.run_batch."""

import datetime
import itertools
import pickle
import sqlite3
import sys
import time
from contextlib import closing
from decimal import Decimal

import pytest

from shannon_cli import ExitStatus, RowResult, ShannonError
from tests.support.model import MockModel
from tests.support.server import make_error_response, wait_until
from tests.support.streams import echo_prompt, make_chat_stream


@pytest.fixture(autouse=True)
def echo_responses(server):
    server.set_responses(echo_prompt)


def get_answers(results):
    return [result.answer for result in results]


def test_results_are_in_input_order_and_include_failed_rows(client, server):
    def respond_by_prompt(request):
        if request.prompt == "bad":
            return make_error_response(400)
        return [0.2 * (request.prompt == "slow"), *echo_prompt(request)]

    server.set_responses(respond_by_prompt)
    results = list(client.run_batch(iter(["slow", "bad", " ", "fast"])))
    assert [result.status for result in results] == ["complete", "rejected", "empty", "complete"]
    assert [result.is_success for result in results] == [True, False, True, True]
    assert get_answers(results) == ["re: slow", "", "", "re: fast"]


def test_dict_rows_fill_the_template_and_are_packed(client, server):
    server.set_responses(MockModel(answer_row=str))
    rows = [{"id": f"r{number}", "review": f"text {number}"} for number in range(10)]
    results = list(client.run_batch(rows, template="Classify: {{review}}", pack=5))
    assert [result.input for result in results] == rows
    assert [result.id for result in results] == [row["id"] for row in rows]
    assert len(server.requests) == 2


def test_path_input_writes_results_and_spreadsheet(client, shannon):
    path = shannon.write_file("in.csv", "prompt\na\nb\n")
    results = list(client.run_batch(shannon.cwd / path, output="out.jsonl", csv="out.csv"))
    assert [result.to_dict() for result in results] == shannon.read_rows()
    assert "re: b" in shannon.read_file("out.csv")


def test_command_and_library_resume_each_others_file(client, shannon, server):
    shannon("batch", "-o", "out.jsonl", input="a\nb\n")
    results = client.run_batch(["c", "b", "a"], output="out.jsonl")
    assert get_answers(results) == ["re: c", "re: b", "re: a"]
    assert shannon("batch", "-o", "out.jsonl", input="c\nb\na\n").exit_code == ExitStatus.COMPLETE
    assert len(server.requests) == 3


def test_results_are_valid_input_for_another_batch(client):
    results = client.run_batch(client.run_batch(["a", "b"]), template="{{answer}}!")
    assert get_answers(results) == ["re: re: a!", "re: re: b!"]


@pytest.mark.parametrize("response", [make_chat_stream('{"a": 1}'), make_error_response(400)])
def test_result_survives_pickle_and_dict_round_trips(client, server, response):
    server.set_responses(response)
    for result in client.run_batch(["a", ""], json_answer=True):
        assert pickle.loads(pickle.dumps(result)) == result
        assert RowResult.from_dict(result.to_dict()) == result
        assert {name: getattr(result, name) for name in result.to_dict()} == result.to_dict()


def test_database_and_data_frame_values_are_converted(client, server):
    row = {"day": datetime.date(2026, 1, 2), "price": Decimal("1.50"), "note": float("nan")}
    [result] = client.run_batch([row], template="{{day}} {{price}}")
    assert server.prompts == ["2026-01-02 1.50"]
    assert result.input["note"] is None


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ({"prompt": "a"}, "not dict"),
        (b"a", "not bytes"),
        (None, "not NoneType"),
        (["a", 1], r"rows\[1\]: the row must be a dict or a str, not int"),
        (["a", {"prompt": "b"}], r"rows\[1\]: the row must be a str"),
        ([{"prompt": object()}], r"rows\[0\].*type object"),
        ([{"prompt": "a"}, {"other": "b"}], r"rows\[1\].*prompt"),
        ("missing.txt", "missing.txt"),
    ],
)
def test_invalid_rows_raise_before_any_request(client, server, rows, expected_message):
    with pytest.raises(ShannonError, match=expected_message) as raised:
        list(client.run_batch(rows))
    assert raised.value.exit_status == ExitStatus.USAGE
    assert server.requests == []


def test_sqlite_rows_are_accepted(client):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        results = client.run_batch(database.execute("SELECT 'a' AS prompt"))
        assert get_answers(results) == ["re: a"]


def test_lines_of_an_open_file_match_those_of_its_path(client, shannon, server):
    shannon.write_file("in.txt", "a\nb\n")
    list(client.run_batch("in.txt", output="out.jsonl"))
    with open("in.txt") as lines:
        assert get_answers(client.run_batch(lines, output="out.jsonl")) == ["re: a", "re: b"]
    assert len(server.requests) == 2


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("exception_type", [OSError, SystemExit])
def test_exception_from_the_iterable_is_not_wrapped(client, exception_type, follow):
    def generate_rows():
        yield "a"
        raise exception_type("the database is down")

    with pytest.raises(exception_type, match="database"):
        list(client.run_batch(generate_rows(), follow=follow))


@pytest.mark.parametrize("settings", [{"csv": "out.csv"}, {"follow": True}])
def test_empty_iterable_yields_nothing_and_modifies_no_file(client, shannon, settings):
    list(client.run_batch(["a"], output="out.jsonl", csv="out.csv"))
    assert list(client.run_batch([], template="{{a}}", output="out.jsonl", **settings)) == []
    assert [row["answer"] for row in shannon.read_rows()] == ["re: a"]
    assert "re: a" in shannon.read_file("out.csv")


def test_output_files_are_complete_when_the_last_result_is_yielded(client, shannon):
    rows = ["a", "b"]
    results = client.run_batch(rows, output="out.jsonl", csv="out.csv")
    assert len(list(zip(rows, results, strict=False))) == 2
    assert "re: b" in shannon.read_file("out.csv")
    assert get_answers(client.run_batch(rows, output="out.jsonl")) == ["re: a", "re: b"]


@pytest.mark.parametrize("follow", [False, True])
def test_aborted_run_yields_every_row_and_then_raises(client, shannon, server, follow):
    server.set_responses(make_chat_stream("billed"), make_error_response(401))
    results = []
    with pytest.raises(ShannonError) as raised:
        results.extend(client.run_batch(["a", "b", "c"], jobs=1, follow=follow))
    assert raised.value.exit_status == ExitStatus.UNAUTHORIZED
    assert [result.status for result in results] == ["complete", "unauthorized", "skipped"]
    assert shannon("last").stdout.strip() == "billed"


@pytest.mark.parametrize("settings", [{"output": "out.jsonl"}, {"cache": True}])
def test_early_exit_stores_the_requests_in_flight(client, server, settings):
    server.set_responses(lambda request: [0.1, *echo_prompt(request)])
    rows = [f"row {number}" for number in range(20)]
    for _ in client.run_batch(rows, jobs=2, **settings):
        break
    assert len(server.requests) < len(rows)
    assert all(result.is_success for result in client.run_batch(rows, **settings))
    assert len(server.requests) == len(rows)


def test_failed_spreadsheet_write_saves_the_results_in_the_log(client, shannon, server):
    directory = shannon.cwd / "exports"
    directory.mkdir()

    def remove_directory_and_respond(request):
        directory.rmdir()
        return echo_prompt(request)

    server.set_responses(remove_directory_and_respond)
    with pytest.raises(ShannonError, match=r"out\.csv"):
        list(client.run_batch(["a"], csv="exports/out.csv"))
    assert shannon("last").stdout.strip() == "re: a"


def test_early_exit_saves_undelivered_results_in_the_log(client, shannon, server):
    results = client.run_batch(["a", "b"])
    next(results)
    wait_until(lambda: len(server.requests) == 2)
    client.close()
    assert shannon("last").stdout.strip() == "re: b"


def test_follow_reads_an_infinite_iterable_with_backpressure(client, server):
    rows = map(str, itertools.count())
    results = client.run_batch(rows, follow=True, jobs=2)
    assert get_answers(itertools.islice(results, 3)) == ["re: 0", "re: 1", "re: 2"]
    time.sleep(0.2)
    results.close()
    assert len(server.requests) < 50


def test_interpreter_exit_saves_the_results_of_an_unfinished_batch(shannon, server):
    server.set_responses(lambda request: [0.3 * (request.prompt != "a"), *echo_prompt(request)])
    script = "import shannon_cli as s; r = s.Client().run_batch(list('abcd'), jobs=2); next(r)"
    result = shannon("-c", script, program=[sys.executable])
    assert result.stderr == ""
    assert result.exit_code == ExitStatus.COMPLETE
    assert shannon("usage", "--json").json["requests"] == len(server.requests)
    assert shannon("last").stdout.startswith("re: ")
