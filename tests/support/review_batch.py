"""A batch that classifies generated reviews, for the tests of packing, audits and samples."""

from tests.support.model import (
    CLASSIFY_OPTIONS,
    MockModel,
    classify_review,
    make_reviews,
    make_reviews_csv,
    parse_packed_rows,
)
from tests.support.server import make_error_response

REVIEW_BATCH = ("batch", "in.csv", "-o", "out.jsonl", *CLASSIFY_OPTIONS)


def setup_reviews(shannon, server, row_count, **model_options):
    """Write in.csv and install a `MockModel`. Return the reviews and the model."""
    reviews = make_reviews(row_count)
    shannon.write_file("in.csv", make_reviews_csv(reviews))
    model = MockModel(**model_options)
    server.set_responses(model)
    return reviews, model


def reject_sixth_review(server, model, error_response=None):
    """Fail each request, packed or not, that contains the row with id 6."""
    error_response = error_response or make_error_response(400)
    server.set_responses(
        lambda request: error_response if "#5 " in request.prompt else model(request)
    )


def assert_reviews_classified(rows, reviews):
    assert [row.get("data") for row in rows] == [classify_review(text) for text in reviews]


def sum_row_tokens(rows):
    return sum(row["usage"]["total_tokens"] for row in rows if row["usage"])


def count_request_rows(request):
    packed_rows = parse_packed_rows(request)
    return len(packed_rows) if packed_rows else 1
