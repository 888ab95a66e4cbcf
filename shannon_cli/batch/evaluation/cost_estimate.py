"""Projects the cost of a batch from the usage of a sample.

A request is billed for its own text, which can be estimated, and for overhead that is not visible,
such as a hidden prompt. The sample measures the overhead per request and the output per row. The
remaining rows are then priced twice: with one request per row, and with one request per pack.
"""

from collections.abc import Sequence
from statistics import fmean

from shannon_cli.batch.checkpoint.reader import StoredResults
from shannon_cli.batch.pack_jobs import iter_requests
from shannon_cli.core.formatting import format_count, format_dollars
from shannon_cli.core.usage import Price, Usage, UsageTotals

_MAX_MEASURED_ROWS = 2000
_OUTPUT_TOKENS_PER_KEY = 2  # for "r12": and a comma


class CostEstimator:
    def __init__(
        self, results: StoredResults, sample_indices: Sequence[int], price: Price | None
    ) -> None:
        self._rows = results.rows
        self._sample_indices = sample_indices
        self._price = price
        self._sample_totals = UsageTotals()
        # For each billed row: overhead per request, output tokens when unpacked, and attempts.
        self._measurements: list[tuple[float, float, int]] = []
        for row_index in sample_indices:
            result = results.read_result(row_index)
            if result and result.attempts and (usage := result.totals.usage):
                self._sample_totals = self._sample_totals.merge_with(result.totals)
                pack_size, attempts = result.packed or 1, result.attempts
                text_tokens = sum(self._estimate_prompt_tokens([row_index] * pack_size, pack_size))
                overhead = usage.prompt_tokens * pack_size / attempts - text_tokens
                output_tokens = usage.billed_output_tokens / attempts
                if pack_size > 1:
                    output_tokens, attempts = max(output_tokens - _OUTPUT_TOKENS_PER_KEY, 1), 1
                self._measurements.append((overhead, output_tokens, attempts))

    def format_projection(self, row_indices: Sequence[int], pack_size: int | None) -> str:
        """Describe the cost of `row_indices` unpacked, and with `pack_size` unless it is None."""
        if not self._measurements:
            return "the remaining rows cannot be projected, because the server reported no usage"
        text = f"projected for the other {format_count(len(row_indices), 'row')}: "
        text += f"{self._format_cost(row_indices, pack_size=1)} with a request each"
        if pack_size:
            text += f", or {self._format_cost(row_indices, pack_size)} with --pack {pack_size}"
        get_fingerprint = self._rows.fingerprints.__getitem__
        new_fingerprints = set(map(get_fingerprint, row_indices))
        new_fingerprints -= set(map(get_fingerprint, self._sample_indices))
        duplicate_count = len(row_indices) - len(new_fingerprints)
        return f"{text}; --cache would save {format_count(duplicate_count, 'duplicate row')}"

    def _format_cost(self, row_indices: Sequence[int], pack_size: int) -> str:
        overhead, output_tokens, attempts = map(fmean, zip(*self._measurements, strict=True))
        if pack_size > 1:
            output_tokens, attempts = output_tokens + _OUTPUT_TOKENS_PER_KEY, 1
        measured_indices = row_indices[:: max(len(row_indices) // _MAX_MEASURED_ROWS, 1)]
        token_counts = self._estimate_prompt_tokens(measured_indices, pack_size)
        prompt_tokens = (sum(token_counts) + len(token_counts) * overhead) / len(measured_indices)
        scale = len(row_indices) * attempts
        usage = Usage.from_counts(
            max(round(prompt_tokens * scale), 0), round(output_tokens * scale)
        )
        sample = self._sample_totals
        if self._price:
            cost = self._price.calculate_cost(usage)
        elif sample.cost is not None and sample.total_tokens:
            cost = sample.cost * usage.total_tokens / sample.total_tokens
        else:
            return f"{usage.total_tokens} tokens"
        return f"{usage.total_tokens} tokens ({format_dollars(cost)})"

    def _estimate_prompt_tokens(self, row_indices: Sequence[int], pack_size: int) -> list[int]:
        requests = iter_requests(self._rows, row_indices, pack_size)
        return [request.estimate_prompt_tokens() for request in requests]
