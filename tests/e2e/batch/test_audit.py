"""The packing agreement check, --audit."""

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import press_ctrl_c
from tests.support.model import MockModel, classify_review, parse_packed_rows
from tests.support.review_batch import (
    REVIEW_BATCH,
    assert_reviews_classified,
    count_request_rows,
    reject_sixth_review,
    setup_reviews,
    sum_row_tokens,
)

AUDIT_BATCH = (*REVIEW_BATCH, "--pack", 20, "--audit", 10)


def classify_incorrectly(review):
    return classify_review(review) | {"n": -1}


def test_passed_audit_stores_unpacked_answers_and_continues(shannon, server):
    reviews, model = setup_reviews(shannon, server, 100)
    result = shannon(*AUDIT_BATCH)
    rows = shannon.read_rows()
    assert result.exit_code == ExitStatus.COMPLETE
    assert "mood 100% (10 of 10)" in result.stderr
    assert sorted(map(count_request_rows, server.requests)) == [1] * 10 + [20] * 5
    assert sum("packed" not in row for row in rows) == 10
    assert_reviews_classified(rows, reviews)
    assert sum_row_tokens(rows) == model.billed_tokens


def test_failed_audit_stores_only_unpacked_answers(shannon, server):
    setup_reviews(shannon, server, 100, answer_packed_row=classify_incorrectly)
    result = shannon(*AUDIT_BATCH)
    assert result.exit_code == ExitStatus.PARTIAL
    assert "n 0% (0 of 10)" in result.stderr
    assert len(server.requests) == 11
    stored_rows = [row for row in shannon.read_rows() if row["status"] != "skipped"]
    assert len(stored_rows) == 10
    assert all(row["data"]["n"] >= 0 for row in stored_rows)


def test_last_reports_packed_row_of_failed_audit_as_invalid(shannon, server):
    setup_reviews(shannon, server, 100, answer_packed_row=classify_incorrectly)
    shannon(*AUDIT_BATCH)
    assert shannon("last").exit_code == ExitStatus.INVALID


def test_free_text_disagreement_does_not_fail_audit(shannon, server):
    unpacked, packed = {"ok": True, "why": "one"}, {"ok": True, "why": "other"}
    model = MockModel(answer_row=lambda _: unpacked, answer_packed_row=lambda _: packed)
    server.set_responses(model)
    flags = ("--schema", "ok bool, why", "--pack", 4, "--audit", 2)
    result = shannon("batch", *flags, input="a\nb\nc\nd\ne")
    assert result.exit_code == ExitStatus.COMPLETE
    assert len(result.json_lines) == 5
    assert "free text" in result.stderr


def test_rejected_row_does_not_fail_other_audited_rows(shannon, server):
    _, model = setup_reviews(shannon, server, 8)
    reject_sixth_review(server, model)
    assert shannon(*REVIEW_BATCH, "--pack", 8, "--audit", 8).exit_code == ExitStatus.PARTIAL
    assert [row["id"] for row in shannon.read_rows() if row["error"]] == ["6"]


def test_audit_finishing_after_ctrl_c_is_evaluated_and_stored(shannon, server):
    _, model = setup_reviews(shannon, server, 100)

    def interrupt_process():
        press_ctrl_c(process)
        assert b"in flight" in process.stderr.readline()

    def build_response(request):
        response = model(request)
        return [interrupt_process, *response] if parse_packed_rows(request) else response

    server.set_responses(build_response)
    process = shannon.start_process(*REVIEW_BATCH, "--pack", 50, "--audit", 4)
    process.wait(30)
    shannon.wait_for_result(process)
    assert sum(row["status"] == "complete" for row in shannon.read_rows()) == 50
