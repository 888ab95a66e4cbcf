"""Runs the batch library directly, on a fake backend."""

from contextlib import closing, contextmanager

from shannon_cli.batch.checkpoint.store import CheckpointFile, open_results_file
from shannon_cli.batch.executors.context import BatchRuntime, RunLimits
from shannon_cli.batch.fingerprint import RequestFingerprinter
from shannon_cli.batch.row_requests import RowOptions, RowRequestBuilder
from shannon_cli.batch.row_validator import RowValidator
from shannon_cli.batch.rows import RowSpool
from shannon_cli.batch.runner import Batch
from shannon_cli.core.request import Request
from shannon_cli.core.target import Target
from shannon_cli.datasets.records import Record
from shannon_cli.middleware.connection import LazyConnection
from shannon_cli.middleware.pipeline import Pipeline
from shannon_cli.prompts.builder import PromptBuilder
from tests.support.fakes import FakeClock
from tests.support.wire import make_server_config

TARGET = Target(make_server_config(), "m", None)


@contextmanager
def run_fake_batch(path, prompts, backend, options):
    """Yield the finished `Batch` and its events. The file at `path` is compacted on exit."""
    connection = LazyConnection(TARGET, lambda: backend, {})
    pipeline = Pipeline([connection], 0, 0, {}, None, None, FakeClock())
    builder = RowRequestBuilder(PromptBuilder(Request("m"), None, ()), "lines", RowOptions())
    fingerprinter = RequestFingerprinter(TARGET.server, False, False)
    rows = RowSpool(RowValidator(builder, fingerprinter, pipeline, None, False))
    with closing(rows), closing(open_results_file(path)) as file:
        rows.load_records(Record("test", {"input": prompt}) for prompt in prompts)
        with closing(CheckpointFile(file, path, rows, options.validator)) as checkpoint:
            batch = Batch(
                BatchRuntime(pipeline, RunLimits(1, None, None, 100)), options, checkpoint
            )
            checkpoint.open_for_writing()
            checkpoint.move_unmatched_results()
            events = list(batch.run())
            batch.close()
            yield batch, events
            checkpoint.compact_file("")
