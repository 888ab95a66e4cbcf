"""Each scenario verifies its answers and returns a summary. Every answer has its row's number."""

import json
import re
from functools import partial

from tests.support.model import (
    CLASSIFY_OPTIONS,
    MockModel,
    classify_review,
    make_reviews,
    make_reviews_csv,
    parse_packed_rows,
)


def classify_unpacked(request):
    """Uses the first message: after a validation error, the last one is a correction prompt."""
    return json.dumps(classify_review(request.body["messages"][0]["content"]))


def run_batch(runner, reviews, *options, output_name="out.jsonl"):
    shannon = runner.shannon
    shannon.write_file("in.csv", make_reviews_csv(reviews))
    output_path = shannon.cwd / output_name

    def check_stored_rows(result):
        if not output_path.exists():
            return
        *complete_lines, _ = output_path.read_bytes().split(b"\n")
        for row in map(json.loads, complete_lines):
            if row["status"] == "complete":
                assert row["data"] == classify_review(row["input"]["review"]), row

    arguments = ("batch", "in.csv", *CLASSIFY_OPTIONS, "-o", output_name, "--retry-failed")
    runner.run_until_complete(*arguments, *options, check_result=check_stored_rows)
    rows = shannon.read_rows(output_name)
    assert [row["input"]["review"] for row in rows] == reviews
    assert all(row["status"] == "complete" for row in rows)
    return rows


def run_plain_scenario(runner, server, fallback_server, row_count):
    server.set_responses(runner.make_error_injector(classify_unpacked))
    run_batch(runner, make_reviews(row_count))
    rebilled_count = runner.ledger.response_counts_by_kind["complete"] - row_count
    return f"{row_count:,} rows, {rebilled_count} billed twice"


def run_packing_scenario(runner, server, fallback_server, row_count):
    model = MockModel(error_rate=0.05, seed=runner.rng.random())

    def generate_text(request):
        packed_rows = parse_packed_rows(request)
        if packed_rows is None:
            return classify_unpacked(request)
        return json.dumps(model.build_pack_answer(packed_rows))

    server.set_responses(runner.make_error_injector(generate_text))
    rows = run_batch(runner, make_reviews(row_count * 10), "--pack", 20)
    return f"{len(rows):,} rows, {sum('packed' in row for row in rows):,} packed"


def run_cache_scenario(runner, server, fallback_server, row_count):
    """Three batches sample one population, so there are duplicates within and between them."""
    server.set_responses(runner.make_error_injector(classify_unpacked))
    population = make_reviews(row_count)
    rows = []
    for index in range(3):
        reviews = runner.rng.choices(population, k=row_count)
        rows += run_batch(runner, reviews, "--cache", output_name=f"out{index}.jsonl")
    distinct_count = len({row["input"]["review"] for row in rows})
    cached_count = sum(row["cached"] for row in rows)
    rebilled_count = runner.ledger.response_counts_by_kind["complete"] - distinct_count
    return (
        f"{len(rows):,} rows, {distinct_count:,} distinct, {cached_count:,} cached,"
        f" {rebilled_count} billed twice"
    )


def run_fallback_scenario(runner, server, fallback_server, row_count):
    server.set_responses(runner.make_error_injector(classify_unpacked, failure_rate=0.3))
    fallback_server.set_responses(runner.make_error_injector(classify_unpacked))
    config = f'[providers.backup]\nbase_url = "{fallback_server.url}"\nkey_env = "FALLBACK_KEY"'
    runner.shannon.write_config(config)
    rows = run_batch(runner, make_reviews(row_count), "--fallback", "other@backup", "--retries", 1)
    requested_numbers_by_url = {
        mock.url: {json.loads(classify_unpacked(request))["n"] for request in mock.requests}
        for mock in (server, fallback_server)
    }
    assert all(row["data"]["n"] in requested_numbers_by_url[row["server"]] for row in rows)
    fallback_count = sum(row["server"] == fallback_server.url for row in rows)
    return f"{row_count:,} rows, {fallback_count:,} from the fallback"


def list_error_lines(request):
    """Return the numbers of the ERROR lines in a chunk of a log, or in intermediate answers."""
    line_numbers = re.findall(r"line (\d+) ERROR", request.prompt)
    for answer in re.findall(r"(?s)<answer>(.*?)</answer>", request.prompt):
        line_numbers += re.findall(r"\d+", answer)
    return "failed: " + " ".join(line_numbers)


def check_output_prefix(expected, result):
    """The final answer is streamed, so a failed run may have printed a prefix of it."""
    assert expected.startswith(result.stdout.removesuffix("\n")), result.stdout


def run_split_scenario(runner, server, fallback_server, row_count):
    """The logs differ in few lines, so most of their chunks are equal."""
    server.set_responses(runner.make_error_injector(list_error_lines))
    log_count, line_count = 1 + row_count // 500, 20_000
    for _ in range(log_count):
        error_lines = sorted(runner.rng.sample(range(line_count), 100))
        levels = dict.fromkeys(range(line_count), "fine") | dict.fromkeys(error_lines, "ERROR")
        log = "".join(f"line {number} {level} é\n" for number, level in levels.items())
        runner.shannon.write_file("log", log)
        expected = f"failed: {' '.join(map(str, error_lines))}\n"
        arguments = ("ask", "--split", 500, "-f", "log", "What failed?")
        check_result = partial(check_output_prefix, expected)
        assert runner.run_until_complete(*arguments, check_result=check_result).stdout == expected
    return f"{log_count} logs of {line_count:,} lines each"


SCENARIOS = {
    "plain": run_plain_scenario,
    "packs": run_packing_scenario,
    "cache": run_cache_scenario,
    "split": run_split_scenario,
    "fallback": run_fallback_scenario,
}
