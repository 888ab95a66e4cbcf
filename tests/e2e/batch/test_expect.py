"""Accuracy measurement with --expect."""

import json
import re

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.review_batch import REVIEW_BATCH, setup_reviews
from tests.support.streams import make_chat_stream

# Pairs of an expected value and a predicted value.
MATCHING_CASES = [
    ("1,000", 1000),
    ("1,0", 1),
    ("-0,25", -0.25),
    ("1,234,567.5", 1234567.5),
    ("1.234,5", 1234.5),
    ("1\u00a0234,5", 1234.5),
    ("1'000", 1000),
    ("1,00,000", 100000),
    ("1E3", 1000),
    ("TRUE", True),
    ("N", False),
    ("0", False),
    ("yes", True),
]
MISMATCHING_CASES = [
    ("1,0", 10),
    ("1,5", 15),
    ("0,100", 100),
    ("1,2345", 12345),
    ("1,000,5", 10005),
    ("1 2", 12),
    ("sNaN", 1),
    ("007", "7"),
    ("wahr", True),
    ("maybe", False),
]


@pytest.mark.parametrize(
    ("cases", "correct_count"), [(MATCHING_CASES, len(MATCHING_CASES)), (MISMATCHING_CASES, 0)]
)
def test_booleans_and_localized_numbers_are_parsed(shannon, server, cases, correct_count):
    server.set_responses(lambda request: make_chat_stream(request.prompt.splitlines()[0]))
    rows = [{"prompt": json.dumps({"value": predicted}), "gold": gold} for gold, predicted in cases]
    shannon.write_file("in.json", rows)
    shannon.write_file("schema.json", {"type": "object", "properties": {"value": {}}})
    result = shannon("batch", "in.json", "--schema", "schema.json", "--expect", "value=gold")
    assert f"({correct_count} of {len(cases)})" in result.stderr


def test_accuracy_of_stored_results_needs_no_requests(shannon, server):
    shannon.write_file("in.csv", "prompt,Gold\ngood,GOOD\nbad,good\nbad, good\nbad,bad\nbad,\n")
    server.set_responses(lambda request: make_chat_stream(json.dumps({"mood": request.prompt})))
    arguments = ("batch", "in.csv", "-o", "out.jsonl", "--schema", "mood")
    shannon(*arguments)
    result = shannon(*arguments, "-q", "--expect", "mood=gold")
    assert "50.0% (2 of 4)" in result.stderr
    # The confusion: the expected value, the predicted value and the count.
    assert re.search(r"good\b.*\bbad\b.*\(2\)", result.stderr)
    assert len(server.requests) == 5


@pytest.mark.parametrize("value", ["mood=unknown", "unknown=review", "mood"])
def test_invalid_expect_option_is_rejected_before_sending(shannon, server, value):
    setup_reviews(shannon, server, 2)
    assert shannon(*REVIEW_BATCH, "--expect", value).exit_code == ExitStatus.USAGE
    assert server.requests == []
