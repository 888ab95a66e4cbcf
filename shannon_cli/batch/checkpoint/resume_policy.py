"""The rules for stored results: which are accepted, which are resent, and what may replace them.

A result that was stored under one validator is revalidated under another, with no request:

    Stored status                     Revalidated
    complete                          yes
    invalid, by a JSON validator      yes: another validator, or none, may accept it
    truncated, with some text         yes: it passes only if truncation is allowed
    any other                         no
"""

import hashlib
from dataclasses import replace

from shannon_cli.batch.results import RowResult
from shannon_cli.core import jsonio
from shannon_cli.core.errors import TruncatedResponseError
from shannon_cli.core.exit_status import UNUSABLE_RESPONSE_STATUSES
from shannon_cli.core.request import Request
from shannon_cli.core.result import RequestResult
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.validators import JsonValidator

# Resent only with --retry-failed, because they would probably be billed for the same outcome.
NON_RETRYABLE_STATUSES = tuple(status.label for status in UNUSABLE_RESPONSE_STATUSES)
NOT_SAMPLED_MESSAGE = "not sent: it is not in the sample"  # stored, and matched by later runs
_TRUNCATED_ERROR = TruncatedResponseError(
    "the response was truncated at the token limit", partial_answer=True
)


def compute_validator_hash(validator: ResponseValidator) -> str | None:
    """Return a result's `check` field, by which a later run detects a changed validator."""
    if not isinstance(validator.output_validator, JsonValidator):
        return None  # code extraction is part of the fingerprint
    validator_json = jsonio.dumps([validator.output_validator.schema, validator.allow_truncated])
    return hashlib.sha256(validator_json).hexdigest()[:8]


def revalidate_result(
    result: RowResult, request: Request, validator: ResponseValidator
) -> RowResult:
    """Return the result under `validator`, or `result` itself if it has no answer to validate."""
    completion, error = result.response.completion, result.exception
    is_json = completion.validated_output is not None and completion.validated_output.is_json
    if error is None or (result.status == "invalid" and is_json):
        error = _TRUNCATED_ERROR if result.finish_reason == "length" else None
    elif not error.partial_answer:
        return result
    completion = completion._replace(
        error=error, validated_output=None, is_truncation_allowed=False
    )
    completion = validator.validate_response(request, completion, result.answer)
    response = result.response._replace(completion=completion)
    return replace(result, response=response, check=compute_validator_hash(validator))


def is_accepted(result: RowResult, validator: ResponseValidator) -> bool:
    """Return whether `result` counts as a success in this run."""
    error = result.exception
    if result.status == "skipped":  # possibly by an upstream batch, which adds a prefix
        return error is not None and error.message.endswith(NOT_SAMPLED_MESSAGE)
    if result.status != "truncated":
        return result.status in ("complete", "empty") and error is None
    # A truncated answer that an earlier run rejected has not been through the output validator.
    is_usable = error is None or (bool(error.partial_answer) and not validator.output_validator)
    return validator.allow_truncated and is_usable


def should_resend(
    result: RowResult, request: Request, validator: ResponseValidator, retry_failed: bool
) -> bool:
    if result.status in NON_RETRYABLE_STATUSES and not retry_failed:
        return _is_token_limit_raised(result, request.token_limit)
    return not is_accepted(result, validator) or _is_token_limit_raised(result, request.token_limit)


def can_replace_result(stored: RowResult, new: RequestResult) -> bool:
    """Only new text replaces stored text, and an interrupted response replaces no ended one."""
    if new.is_success or not stored.answer:
        return True
    is_finished = new.status in NON_RETRYABLE_STATUSES
    return bool(new.answer) and (is_finished or stored.status not in NON_RETRYABLE_STATUSES)


def _is_token_limit_raised(result: RowResult, token_limit: int | None) -> bool:
    """Return whether `result` was truncated by a token limit lower than `token_limit`."""
    if result.status not in NON_RETRYABLE_STATUSES or result.finish_reason != "length":
        return False
    if token_limit is None:
        return result.max_tokens is not None
    usage = result.totals.usage
    return token_limit > (result.max_tokens or (usage.completion_tokens if usage else 0))
