"""--expect: compares a field of the answers with a column of expected values."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from shannon_cli.batch.results import RowResult, parse_result_line
from shannon_cli.batch.row_requests import is_blank
from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError, truncate_for_display
from shannon_cli.core.fields import lookup_field
from shannon_cli.core.formatting import format_count
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.validators import JsonValidator

_MAX_REPORTED_CONFUSIONS = 3
_BOOLEAN_LITERALS = {True: ("true", "yes", "y", "1"), False: ("false", "no", "n", "0")}
# Grouped digits, as in 1,000 or 1.000 or 1 000 or 1'000, or the Indian 1,00,000.
_GROUPED_DIGITS_PATTERN = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<mark>[,. '\u2019])(?:\d{2,3}(?P=mark))*\d{3}(?!\d)"
)


class FieldAccuracy:
    def __init__(self, field: str, column: str) -> None:
        self._field = field
        self._column = column
        self._correct_count = 0
        self._failed_count = 0  # failed rows that have an expected value
        self._confusion_counts = Counter[tuple[str, str]]()  # by expected and predicted label

    def add_result(self, result: RowResult) -> None:
        expected = lookup_field(self._column, result.input)
        if is_blank(expected) or result.status in ("skipped", "empty"):
            return
        predicted = lookup_field(self._field.removeprefix("data."), result.data)
        if predicted is None and self._field == "answer":
            predicted = result.answer
        if not result.is_success:
            self._failed_count += 1
        elif _are_values_equal(expected, predicted):
            self._correct_count += 1
        else:
            self._confusion_counts[_normalize_label(expected), _normalize_label(predicted)] += 1

    def format_report(self) -> str:
        correct, total = self._correct_count, self._correct_count + self._confusion_counts.total()
        text = f"accuracy of {self._field} against {self._column}: "
        text += f"{correct / total:.1%} ({correct} of {total})" if total else "no row has both"
        if self._failed_count:
            text += f", not counting {format_count(self._failed_count, 'failed row')}"
        confusions = [
            " predicted as ".join(truncate_for_display(each, 40) for each in labels) + f" ({count})"
            for labels, count in self._confusion_counts.most_common(_MAX_REPORTED_CONFUSIONS)
        ]
        return f"{text}; most common errors: {', '.join(confusions)}" if confusions else text


def validate_expect_names(
    columns_by_field: Mapping[str, str], columns: Mapping[str, None], validator: ResponseValidator
) -> None:
    """Raise UsageError, before anything is billed, for an unknown field or column."""
    for field, column in columns_by_field.items():
        if column not in columns:
            _require_name(column, columns, "column", "input")
        if field == "answer":
            continue
        if not isinstance(validator.output_validator, JsonValidator):
            message = f"--expect names the field {field}, but there is no --schema"
            raise UsageError(message, "Use answer=COLUMN.")
        if properties := (validator.output_validator.schema or {}).get("properties"):
            _require_name(field.removeprefix("data."), properties, "field", "schema")


def measure_accuracy(lines: Iterable[bytes], columns_by_field: Mapping[str, str]) -> list[str]:
    """Return a report for each field."""
    accuracies = [FieldAccuracy(field, column) for field, column in columns_by_field.items()]
    for result in map(parse_result_line, lines if accuracies else ()):
        for accuracy in accuracies:
            accuracy.add_result(result)
    return [accuracy.format_report() for accuracy in accuracies]


def _require_name(path: str, names: Iterable[str], noun: str, owner: str) -> None:
    if lookup_field(path.partition(".")[0], dict.fromkeys(names, True)) is None:
        hint = f"The {noun}s: {truncate_for_display(', '.join(names))}."
        raise UsageError(f"--expect names the {noun} {path}, which is not in the {owner}", hint)


def _normalize_label(value: Any) -> str:
    return " ".join(jsonio.to_text(value).casefold().split())


def _are_values_equal(expected: Any, predicted: Any) -> bool:
    """Ignores case, whitespace, and a spreadsheet's formatting of numbers and booleans."""
    expected_label, predicted_label = _normalize_label(expected), _normalize_label(predicted)
    if isinstance(predicted, bool):
        return expected_label in _BOOLEAN_LITERALS[predicted]
    if isinstance(predicted, int | float | Decimal):
        return Decimal(predicted_label) in _parse_numeric_candidates(expected_label)
    if isinstance(predicted, list | dict) and isinstance(expected, str):
        with suppress(ValueError):
            expected_label = _normalize_label(jsonio.loads(expected))
    return expected_label == predicted_label


def _parse_numeric_candidates(text: str) -> list[Decimal]:
    """Return each value that `text` has in some locale: 1,000 is either 1000 or 1.0."""
    candidates = [text]
    grouped_match = _GROUPED_DIGITS_PATTERN.match(text)
    if grouped_match and grouped_match["mark"] not in text[grouped_match.end() :]:
        candidates.append(text.replace(grouped_match["mark"], ""))
    numbers = []
    for candidate in candidates:
        with suppress(InvalidOperation):
            numbers.append(Decimal(candidate.replace(",", ".")))
    return [number for number in numbers if number.is_finite()]
