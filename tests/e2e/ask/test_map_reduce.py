"""Map-reduce over long input with --split."""

import re

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.documents import make_xlsx
from tests.support.server import make_error_response
from tests.support.streams import make_chat_stream

LOG = "".join(f"line {n:04} {'ERROR' if n % 50 == 7 else 'fine'} {'é' * 20}\n" for n in range(1000))
ERROR_LINE_NUMBERS = " ".join(f"{n:04}" for n in range(7, 1000, 50))
SPLIT_ARGS = ("ask", "--split", 1000, "What failed?")


def find_error_lines(request):
    """Respond with the numbers of the ERROR lines, from a log chunk or from earlier responses."""
    numbers = re.findall(r"line (\d+) ERROR", request.prompt)
    for answer in re.findall(r"(?s)<answer>(.*?)</answer>", request.prompt):
        numbers += re.findall(r"\d+", answer)
    return make_chat_stream(" ".join(numbers) or "none")


def make_failing_responder(failed_response):
    """Return a responder that sends `failed_response` for the chunk that contains line 500."""
    return lambda request: (
        failed_response if "line 0500" in request.prompt else find_error_lines(request)
    )


def get_sent_lines(server):
    return sorted(re.findall(r"(?m)^line \d+ \w+ é{20}$", "\n".join(server.prompts)))


def test_each_line_is_sent_once_and_only_final_answer_is_printed(shannon, server):
    server.set_responses(find_error_lines)
    result = shannon(*SPLIT_ARGS, input=LOG)
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == ERROR_LINE_NUMBERS + "\n"
    assert get_sent_lines(server) == LOG.splitlines()
    assert all("What failed?" in prompt for prompt in server.prompts)
    assert max(len(prompt.encode()) for prompt in server.prompts) < 4400


def test_small_chunks_use_multiple_reduce_passes(shannon, server):
    server.set_responses(find_error_lines)
    result = shannon("ask", "--split", 60, "--json", "-j", 16, "What failed?", input=LOG)
    assert result.json["answer"] == ERROR_LINE_NUMBERS
    assert result.json["attempts"] == len(server.requests)
    assert sum("<answer>" in prompt for prompt in server.prompts) > 2


def test_input_within_chunk_size_is_one_request(shannon, server):
    server.set_responses(find_error_lines)
    assert shannon(*SPLIT_ARGS, input="short").exit_code == ExitStatus.COMPLETE
    assert server.prompts == ["What failed?\n\nshort"]


def test_each_chunk_includes_file_name(shannon, server):
    shannon.write_file("day.log", LOG)
    server.set_responses(find_error_lines)
    assert shannon(*SPLIT_ARGS, "-f", "day.log").stdout == ERROR_LINE_NUMBERS + "\n"
    assert all('<file name="day.log">' in prompt for prompt in server.prompts[:-1])


def test_schema_applies_only_to_final_request(shannon, server):
    def build_response(request):
        if "response_format" in request.body:
            return make_chat_stream('{"n": 1}')
        return find_error_lines(request)

    server.set_responses(build_response)
    assert shannon(*SPLIT_ARGS, "--schema", "n int", input=LOG).json == {"n": 1}
    assert sum("response_format" in request.body for request in server.requests) == 1


@pytest.mark.parametrize("chunk_tokens", [1000, 100_000])
def test_oversized_chunk_is_bisected(shannon, server, chunk_tokens):
    def build_response(request):
        if len(request.body_bytes) > 1800:
            return make_error_response(400, code="context_length_exceeded")
        return find_error_lines(request)

    server.set_responses(build_response)
    result = shannon("ask", "--split", chunk_tokens, "What failed?", input=LOG)
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == ERROR_LINE_NUMBERS + "\n"


@pytest.mark.parametrize(
    ("failed_response", "expected_status"),
    [
        (make_error_response(400), ExitStatus.REJECTED),
        (make_chat_stream("0", finish_reason="length"), ExitStatus.TRUNCATED),
        (make_chat_stream(), ExitStatus.INVALID),
    ],
)
def test_rerun_after_failure_sends_only_remaining_chunks(
    shannon, server, failed_response, expected_status
):
    server.set_responses(make_failing_responder(failed_response))
    result = shannon(*SPLIT_ARGS, "--allow-truncated", input=LOG)
    assert result.exit_code == expected_status
    assert result.stdout == ""
    server.requests.clear()
    server.set_responses(find_error_lines)
    assert shannon(*SPLIT_ARGS, input=LOG).stdout == ERROR_LINE_NUMBERS + "\n"
    assert len(server.requests) == 2
    shannon(*SPLIT_ARGS, input=LOG)
    assert len(server.requests) > 10  # success evicted the cached chunk responses


def test_pass_that_does_not_shrink_input_is_invalid(shannon, server):
    server.set_responses(lambda request: make_chat_stream(request.prompt))
    result = shannon(*SPLIT_ARGS, input=LOG)
    assert result.exit_code == ExitStatus.INVALID
    assert result.stdout == ""


def test_token_budget_stops_remaining_chunks(shannon, server):
    server.set_responses(lambda request: make_chat_stream("x", usage={"total_tokens": 1000}))
    result = shannon(*SPLIT_ARGS, "--token-budget", 3500, input=LOG)
    assert result.exit_code == ExitStatus.PARTIAL
    assert result.stdout == ""
    assert len(server.requests) == 3


def test_dry_run_reports_chunk_count_and_sends_nothing(shannon, server):
    result = shannon(*SPLIT_ARGS, "--dry-run", input=LOG)
    assert f"{len(result.json_lines)} chunks with about" in result.stderr
    assert not server.requests


def test_long_line_is_split_at_character_boundaries(shannon):
    bodies = shannon(*SPLIT_ARGS, "--dry-run", input="a" + "€" * 9000).json_lines
    assert sum(body["messages"][0]["content"].count("€") for body in bodies) == 9000


def test_last_command_reports_chunk_response_as_partial(shannon, server):
    server.set_responses(make_failing_responder(make_error_response(400)))
    assert shannon(*SPLIT_ARGS, input=LOG).exit_code == ExitStatus.REJECTED
    result = shannon("last")
    assert result.exit_code == ExitStatus.PARTIAL
    assert "only one chunk" in result.stderr


def test_raised_token_limit_reuses_completed_chunks(shannon, server):
    truncated_stream = make_chat_stream("0", finish_reason="length")
    server.set_responses(make_failing_responder(truncated_stream))
    assert shannon(*SPLIT_ARGS, input=LOG).exit_code == ExitStatus.TRUNCATED
    server.requests.clear()
    server.set_responses(find_error_lines)
    assert shannon(*SPLIT_ARGS, "--max-tokens", 4000, input=LOG).stdout == ERROR_LINE_NUMBERS + "\n"
    assert len(server.requests) == 2


def get_chunk_prompts(shannon, *args, **options):
    bodies = shannon(*SPLIT_ARGS, "--dry-run", *args, **options).json_lines
    assert len(bodies) > 3
    return [body["messages"][0]["content"] for body in bodies]


def test_each_chunk_includes_schema_descriptions(shannon):
    for prompt in get_chunk_prompts(shannon, "--schema", 'total float "with tax"', input=LOG):
        assert "with tax" in prompt


def test_each_table_chunk_repeats_header(shannon):
    rows = [[f"a{n}", n, 2 * n] for n in range(2000)]
    shannon.write_file("t.csv", "sku,cost,price\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    for prompt in get_chunk_prompts(shannon, "-f", "t.csv"):
        assert prompt.count("sku,cost,price\n") == 1
    workbook = make_xlsx(Stock=[["sku", "cost", "price"], *rows], Notes=[["n"], ["x"]])
    shannon.write_file("t.xlsx", workbook)
    for prompt in get_chunk_prompts(shannon, "-f", "t.xlsx"):
        assert prompt.count("Stock") == 1
        assert prompt.count("| sku | cost | price |") == 1


def test_context_overflow_hint_suggests_split_only_for_ask(shannon, server):
    server.set_responses(make_error_response(400, code="context_length_exceeded"))
    assert "--split" in shannon("ask", "hi").stderr
    assert "--split" not in shannon("batch", input="a\n" * 20).stderr
