"""Cost estimates with --sample and --dry-run."""

import re

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.review_batch import REVIEW_BATCH, setup_reviews
from tests.support.streams import echo_prompt


@pytest.mark.parametrize("sample_flags", [(), ("--pack", 50)])
def test_sample_estimates_remaining_usage_and_is_resumed(shannon, server, sample_flags):
    _, model = setup_reviews(shannon, server, 520)
    result = shannon(*REVIEW_BATCH, "--sample", 20, *sample_flags)
    assert result.exit_code == ExitStatus.COMPLETE
    assert "500 skipped, 20 complete" in result.stderr
    estimates = re.search(r"(\d+) tokens with a request each, or (\d+) tokens with", result.stderr)
    sample_checkpoint = shannon.read_file("out.jsonl")
    for estimate, flags in zip(estimates.groups(), ((), ("--pack", 50)), strict=True):
        shannon.write_file("out.jsonl", sample_checkpoint)
        model.billed_tokens = 0
        assert "520 complete (20 " in shannon(*REVIEW_BATCH, *flags).stderr
        assert int(estimate) == pytest.approx(model.billed_tokens, rel=0.2)


def test_sample_is_deterministic_and_orphans_no_results(shannon, server):
    setup_reviews(shannon, server, 50)
    shannon(*REVIEW_BATCH, "--sample", 5)
    shannon(*REVIEW_BATCH, "--sample", 5)
    assert len(server.requests) == 5
    shannon(*REVIEW_BATCH)
    assert shannon(*REVIEW_BATCH, "--sample", 3).exit_code == ExitStatus.COMPLETE
    assert {row["status"] for row in shannon.read_rows()} == {"complete"}
    assert shannon.list_files() == ["in.csv", "out.jsonl"]


def test_sample_reports_duplicate_row_count(shannon, server):
    server.set_responses(echo_prompt)
    result = shannon("batch", "--sample", 1, input="a\n" * 10)
    assert "--cache" in result.stderr
    assert re.search(r"\b9 (repeated|duplicate) rows", result.stderr)


def test_dry_run_omits_stored_rows_and_preserves_checkpoint(shannon, server):
    setup_reviews(shannon, server, 10)
    shannon(*REVIEW_BATCH, "--sample", 4)
    checkpoint = shannon.read_file("out.jsonl")
    result = shannon(*REVIEW_BATCH, "--dry-run", "--pack", 3)
    assert len(result.json_lines) == 2
    assert "6 of 10 rows" in result.stderr
    assert "2 requests" in result.stderr
    assert shannon.read_file("out.jsonl") == checkpoint
