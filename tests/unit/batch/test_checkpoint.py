"""Fingerprints, and the rules for matching and replacing stored results."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.attachments.loader import Attachment
from shannon_cli.batch.fingerprint import RequestFingerprinter
from shannon_cli.batch.jobs import RowFinished
from shannon_cli.batch.row_requests import RowContent, RowOptions, RowRequestBuilder
from shannon_cli.batch.runner import BatchOptions
from shannon_cli.core import jsonio
from shannon_cli.core.errors import IncompleteResponseError, TruncatedResponseError
from shannon_cli.core.request import Request
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.builder import PromptBuilder
from tests.support.batch import TARGET, run_fake_batch
from tests.support.fakes import CONNECTION_ERROR, FakeBackend
from tests.support.streams import APIS

INCOMPLETE = IncompleteResponseError("disconnected")
TRUNCATED = TruncatedResponseError("too long")


@pytest.fixture
def run_batch(tmp_path):
    path = tmp_path / "out.jsonl"
    options = BatchOptions(ResponseValidator(), retry_failed=True)

    def run_prompts(prompts, *responses):
        """Return the stored answers and the `RowFinished` events."""
        with run_fake_batch(str(path), prompts, FakeBackend(*responses), options) as (_, events):
            finished_events = [event for event in events if isinstance(event, RowFinished)]
        answers = [json.loads(line)["answer"] for line in path.read_bytes().splitlines()]
        return answers, finished_events

    return run_prompts


def test_batch_yields_events_and_prints_nothing(run_batch, capfd):
    answers, events = run_batch("ab", "one", CONNECTION_ERROR)
    assert answers == ["one", ""]
    assert [(event.row_index, event.is_success) for event in events] == [(0, True), (1, False)]
    assert capfd.readouterr() == ("", "")


def test_complete_result_is_matched_before_failed_one(run_batch):
    run_batch("aa", CONNECTION_ERROR, "complete")
    assert run_batch("a", "not requested") == (["complete"], [])


def test_result_is_restored_from_stale_file(run_batch):
    run_batch("ab", "one", "two")
    run_batch("c", "three")
    assert run_batch("bca", "not requested") == (["two", "three", "one"], [])


@pytest.mark.parametrize(
    ("old_response", "new_response", "expected_answer"),
    [
        (("old", TRUNCATED), "new", "new"),
        (("old", TRUNCATED), ("new", TRUNCATED), "new"),
        (("old", TRUNCATED), ("new", INCOMPLETE), "old"),
        (("old", TRUNCATED), TRUNCATED, "old"),
        (("old", INCOMPLETE), ("new", INCOMPLETE), "new"),
        (("old", INCOMPLETE), CONNECTION_ERROR, "old"),
    ],
)
def test_billed_text_is_replaced_only_by_other_text(
    run_batch, old_response, new_response, expected_answer
):
    run_batch("a", old_response)
    assert run_batch("a", new_response)[0] == [expected_answer]


@given(
    st.sampled_from(APIS), st.text(st.characters(codec="utf-8")).filter(str.strip), st.booleans()
)
def test_text_fingerprint_equals_request_fingerprint(api, text, has_files):
    files = [Attachment("a", b"text"), Attachment("b", b"", ["data:image/gif;base64,R0"])]
    prompts = PromptBuilder(Request("m", system="be", max_tokens=5), None, files * has_files)
    builder = RowRequestBuilder(prompts, "lines", RowOptions())
    fingerprinter = RequestFingerprinter(TARGET.server._replace(api=api), False, False)
    expected = fingerprinter.compute_fingerprint(builder.build_request(RowContent({"input": text})))
    compute_fingerprint = fingerprinter.make_text_fingerprinter(builder.build_text_request)
    assert compute_fingerprint(jsonio.dumps(text)) == expected
