"""Decodes recorded provider streams from the directory in SHANNON_TEST_STREAMS, if it is set.

`FORMAT/NAME.json` has the expected result for `FORMAT/NAME.sse`. Its optional `shannon` field
overrides the expected values where shannon's result differs from the raw stream.
"""

import json
import os
import re
from pathlib import Path

import pytest

from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.usage import Usage

STREAMS_DIRECTORY = os.environ.get("SHANNON_TEST_STREAMS")
TRUNCATED_FINISH_REASONS = ("length", "max_tokens", "incomplete", "refusal")
RECORDINGS = sorted(Path(STREAMS_DIRECTORY).resolve().glob("*/*.sse")) if STREAMS_DIRECTORY else []


def infer_exit_status(expected):
    if expected["error"]:
        return ExitStatus.STREAM_ERROR
    if not expected["terminated"]:
        return ExitStatus.INCOMPLETE
    if expected["refusal"] or expected["finish_reason"] in TRUNCATED_FINISH_REASONS:
        return ExitStatus.TRUNCATED
    return ExitStatus.COMPLETE


def strip_tags_and_whitespace(text):
    return "".join(re.sub(r"</?(think|reasoning)>", "", text).split())


def assert_text_matches(result, expected):
    if "answer" not in expected["shannon"]:
        assert result["answer"] == expected["answer"]
        assert result["reasoning"] == expected["reasoning"]
        return
    # Some content was reclassified as reasoning, or separators were added. No text may be lost.
    raw_text = expected["reasoning"] + expected["answer"]
    assert strip_tags_and_whitespace(
        result["reasoning"] + result["answer"]
    ) == strip_tags_and_whitespace(raw_text)
    assert not result["answer"].startswith("<")
    if expected["shannon"]["answer"] is not None:
        assert result["answer"] == expected["shannon"]["answer"]


def assert_tool_calls_match(calls, expected):
    assert [call["name"] for call in calls] == [call["name"] for call in expected]
    for call, expected_call in zip(calls, expected, strict=True):
        assert call["arguments"] == json.loads(expected_call["arguments"] or "{}")
        if expected_call["id"]:
            assert call["id"] == expected_call["id"]


def assert_sources_and_usage_match(result, overrides):
    if "source_urls" in overrides:
        assert [source["url"] for source in result["sources"]] == overrides["source_urls"]
    if "usage" in overrides:
        assert result["usage"] | overrides["usage"] == result["usage"]
    if "billed_output_tokens" in overrides:
        assert Usage(result["usage"]).billed_output_tokens == overrides["billed_output_tokens"]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_recording_decodes_to_expected_result(shannon, path):
    expected = {"shannon": {}} | json.loads(path.with_suffix(".json").read_bytes())
    overrides = expected["shannon"]
    result = shannon("decode", "--json", path)
    assert result.exit_code == overrides.get("exit", infer_exit_status(expected))
    assert (expected["error"] or expected["refusal"]) in result.stderr
    if "exit_with_no_end_mark" in overrides:
        result = shannon("decode", "--json", "--no-end-mark", path)
        assert result.exit_code == overrides["exit_with_no_end_mark"]
    assert_text_matches(result.json, expected)
    expected_calls = expected["tool_calls"] if result.exit_code == ExitStatus.COMPLETE else []
    assert_tool_calls_match(result.json["tool_calls"], expected_calls)
    assert_sources_and_usage_match(result.json, overrides)
