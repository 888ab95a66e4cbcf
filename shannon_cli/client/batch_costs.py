"""Cost reports of a batch: the dry run, the projection from a sample, and the --pack hint."""

from collections.abc import Iterator
from contextlib import closing

from shannon_cli.batch import packing
from shannon_cli.batch.checkpoint.reader import StoredResults
from shannon_cli.batch.pack_jobs import iter_requests
from shannon_cli.batch.rows import RowSpool
from shannon_cli.batch.runner import Batch
from shannon_cli.client.batch_setup import BatchSetup
from shannon_cli.core.errors import UsageError
from shannon_cli.core.formatting import format_count, format_dollars
from shannon_cli.core.usage import Price, Usage
from shannon_cli.middleware.cost import PriceTable
from shannon_cli.protocol import formats

_SUGGESTED_PACK_SIZE = 50
_MIN_REQUESTS_FOR_PACK_HINT = 5
_MIN_OVERHEAD_RATIO_FOR_PACK_HINT = 0.5


def iter_request_bodies(setup: BatchSetup, rows: RowSpool) -> Iterator[bytes]:
    """Yield the bodies that a run would send, and then report their totals."""
    options = setup.options
    with closing(StoredResults(setup.output_path, rows, options.validator)) as results:
        indices = results.select_pending_indices(options.select_indices(rows), options.retry_failed)
    request_count = token_count = 0
    for request in iter_requests(rows, indices, options.pack_size):
        yield formats.build_request_body(request, setup.target.server)
        request_count += 1
        token_count += request.estimate_prompt_tokens()
    text = f"{len(indices)} of {format_count(len(rows), 'row')} would be sent, in "
    text += f"{format_count(request_count, 'request')} with about {token_count} tokens"
    if price := _get_price(setup):
        text += f" ({format_dollars(price.calculate_cost(Usage.from_counts(token_count, 0)))})"
    setup.print_notice(f"{text}, excluding the output and any hidden prompt")


def format_cost_notice(setup: BatchSetup, batch: Batch) -> str | None:
    if not setup.options.sample_size:
        return _format_pack_hint(setup, batch.rows)
    from shannon_cli.batch.evaluation.cost_estimate import CostEstimator

    unsampled_indices = sorted(set(batch.rows.get_sendable_indices()) - set(batch.selected_indices))
    row_indices = batch.checkpoint.select_pending_indices(unsampled_indices, retry_failed=False)
    if not row_indices:
        return None
    pack_size = setup.options.pack_size if setup.options.pack_size > 1 else _SUGGESTED_PACK_SIZE
    estimator = CostEstimator(batch.checkpoint, batch.selected_indices, _get_price(setup))
    can_pack = _can_pack(setup, batch.rows)
    return estimator.format_projection(row_indices, pack_size if can_pack else None)


def _format_pack_hint(setup: BatchSetup, rows: RowSpool) -> str | None:
    ledger = setup.runtime.budget
    usage, request_count = ledger.usage_totals.usage, ledger.usage_totals.request_count
    if not usage or setup.settings.batch.pack_size or request_count < _MIN_REQUESTS_FOR_PACK_HINT:
        return None
    ratio = (usage.prompt_tokens - ledger.estimated_prompt_tokens) / max(usage.total_tokens, 1)
    if ratio <= _MIN_OVERHEAD_RATIO_FOR_PACK_HINT or not _can_pack(setup, rows):
        return None
    return (
        f"{ratio:.0%} of these tokens were the server's overhead for each request; "
        f"--pack {_SUGGESTED_PACK_SIZE} would share it among the rows"
    )


def _can_pack(setup: BatchSetup, rows: RowSpool) -> bool:
    try:
        packing.validate_packable(setup.prompts)
    except UsageError:
        return False
    return not rows.row_validator.has_unpackable_rows


def _get_price(setup: BatchSetup) -> Price | None:
    prices = PriceTable(setup.settings.server.get_prices(), setup.target.provider)
    return prices.get_price(setup.target.model)
