"""--audit: measures whether packing changes the answers, before the other rows are billed.

A random sample of rows is sent unpacked, and those results are stored. The same rows are then sent
in packs, which other rows fill to the full size. The results of those filler rows are stored only
if the audit passes. Otherwise they are untrusted, and go to the log.
"""

import math
import random
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shannon_cli.batch.checkpoint.store import CheckpointFile
from shannon_cli.batch.jobs import JobContext, Task
from shannon_cli.batch.rows import Row
from shannon_cli.core.errors import (
    ErrorCode,
    InvalidResponseError,
    PartialBatchError,
    ShannonError,
    truncate_for_display,
)
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.queues import drain_queue
from shannon_cli.core.result import RequestResult
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.validators import JsonValidator

_MIN_AGREEMENT_RATIO = 0.8
_MAX_SCHEMA_DEPTH = 8
_CONSTRAINT_KEYWORDS = {"enum", "const", "format", "pattern"}
_UNTRUSTED_RESPONSE_ERROR = InvalidResponseError("the response is untrusted because --audit failed")
_OutputPair = tuple[JsonObject, JsonObject]  # a row's fields when unpacked, and when packed


class FieldAgreement(NamedTuple):
    field: str
    match_count: int
    compared_count: int
    is_free_text: bool

    @property
    def ratio(self) -> float:
        return self.match_count / self.compared_count

    def __str__(self) -> str:
        counts = f"{self.match_count} of {self.compared_count}"
        note = "; free text, ignored" if self.is_free_text else ""
        return f"{truncate_for_display(self.field, 40)} {self.ratio:.0%} ({counts}{note})"


class AuditReport(NamedTuple):
    agreements: list[FieldAgreement]
    failure: ShannonError | None

    def format_report(self) -> str:
        fields = ", ".join(map(str, self.agreements)) or "nothing"
        return f"audit: packed and unpacked answers agree on {fields}"


class PackingAudit:
    def __init__(
        self, row_indices: Sequence[int], sample_size: int, pack_size: int, file: CheckpointFile
    ) -> None:
        self._checkpoint = file
        rng, sample_size = random.Random(), min(sample_size, len(row_indices))
        packed_count = min(math.ceil(sample_size / pack_size) * pack_size, len(row_indices))
        self.packed_indices = rng.sample(row_indices, packed_count)
        self.compared_indices = set(rng.sample(self.packed_indices, sample_size))
        self.unfinished_tasks: list[Task] = []  # filler rows that were billed and have no result
        self._buffered_results: deque[tuple[Row, RequestResult]] = deque()

    def make_buffering_context(self, context: JobContext) -> JobContext:
        """Return a context whose results are withheld until `commit_results`."""

        def buffer_result(row: Row, result: RequestResult, _: object) -> bool:
            self._buffered_results.append((row, result))
            return True

        return context._replace(
            record_result=buffer_result,
            recorder=context.recorder and context.recorder._replace(is_history_enabled=False),
            emit_row_finished=lambda _: None,
        )

    def build_report(self, validator: ResponseValidator) -> AuditReport:
        pairs, output_validator = list(self._iter_output_pairs()), validator.output_validator
        schema = output_validator.schema if isinstance(output_validator, JsonValidator) else None
        agreements = _compute_agreements(pairs, schema or {})
        failed = [
            each
            for each in agreements
            if each.ratio < _MIN_AGREEMENT_RATIO and not each.is_free_text
        ]
        if len(pairs) * 2 < len(self.compared_indices):
            message = f"only {len(pairs)} audited rows were answered both packed and unpacked"
        elif failed:
            message = (
                f"packed and unpacked answers agree on {failed[0].field} in only "
                f"{failed[0].ratio:.0%} of the audited rows, below {_MIN_AGREEMENT_RATIO:.0%}"
            )
        else:
            return AuditReport(agreements, None)
        return AuditReport(agreements, PartialBatchError(message, code=ErrorCode.AUDIT_FAILED))

    def commit_results(self, context: JobContext, has_passed: bool) -> None:
        """Store each withheld result that is trusted, and account for the usage of all."""
        for row, result in drain_queue(self._buffered_results):
            if row.row_index in self.compared_indices:
                self._checkpoint.add_usage(row.row_index, result.totals)
            elif has_passed and result.is_success:
                context.finish_task(Task(row), result)
            else:
                self.unfinished_tasks.append(Task(row, result.totals))
                if recorder := context.recorder:
                    recorder.save_untrusted_response(result.response, _UNTRUSTED_RESPONSE_ERROR)

    def _iter_output_pairs(self) -> Iterator[_OutputPair]:
        for row, result in self._buffered_results:
            if row.row_index in self.compared_indices and result.is_success and result.packed:
                unpacked = self._checkpoint.read_result(row.row_index)
                if unpacked and unpacked.is_success:
                    yield _extract_output_fields(unpacked), _extract_output_fields(result)


def _extract_output_fields(result: RequestResult) -> JsonObject:
    data = result.to_dict().get("data", result.answer.strip())
    return data if isinstance(data, dict) else {"answer": data}


def _compute_agreements(pairs: list[_OutputPair], schema: JsonObject) -> list[FieldAgreement]:
    match_counts, compared_counts, free_text_fields = Counter[str](), Counter[str](), set()
    for unpacked, packed in pairs:
        for field in unpacked | packed:
            field_schema = schema.get("properties", {field: schema}).get(field, {})
            if _is_free_text(unpacked.get(field) or packed.get(field), field_schema, schema):
                free_text_fields.add(field)
            match_counts[field] += unpacked.get(field) == packed.get(field)
            compared_counts[field] += 1
    return [
        FieldAgreement(field, match_counts[field], count, field in free_text_fields)
        for field, count in compared_counts.items()
    ]


def _is_free_text(value: Any, schema: Any, root_schema: JsonObject) -> bool:
    """Return whether `value` contains a string that the schema does not constrain."""
    subschemas = list(_iter_subschemas(schema, root_schema))
    if isinstance(value, str):
        return all(map(_CONSTRAINT_KEYWORDS.isdisjoint, subschemas))
    keyword = "items" if isinstance(value, list) else "properties"
    child: Any = next((each[keyword] for each in subschemas if keyword in each), {})
    if isinstance(value, dict):
        return any(_is_free_text(value[name], child.get(name), root_schema) for name in value)
    return isinstance(value, list) and any(
        _is_free_text(each, child, root_schema) for each in value
    )


def _iter_subschemas(schema: Any, root_schema: JsonObject, depth: int = 0) -> Iterator[JsonObject]:
    """Yield `schema`, and those that it includes by `$ref`, `anyOf`, `oneOf` or `allOf`."""
    if not isinstance(schema, dict) or depth > _MAX_SCHEMA_DEPTH:
        return
    yield schema
    children = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    if "$ref" in schema:
        definitions = root_schema.get("$defs") or root_schema.get("definitions") or {}
        children.append(definitions.get(schema["$ref"].rpartition("/")[2]))
    for child in children:
        yield from _iter_subschemas(child, root_schema, depth + 1)
