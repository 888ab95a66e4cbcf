"""The lifecycle of a batch: open and resume, send, deliver the results, write the output files."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Self

from shannon_cli.batch.checkpoint.reader import STALE_FILE_SUFFIX
from shannon_cli.batch.checkpoint.store import CheckpointFile, open_results_file
from shannon_cli.batch.evaluation.accuracy import measure_accuracy
from shannon_cli.batch.evaluation.audit import AuditReport
from shannon_cli.batch.executors.thread_pool import Tick
from shannon_cli.batch.results import RowResult, parse_result_line
from shannon_cli.batch.runner import Batch, BatchEvent
from shannon_cli.client.batch_costs import format_cost_notice
from shannon_cli.client.batch_setup import BatchSetup, validate_settings
from shannon_cli.client.session import Session
from shannon_cli.client.tool_setup import open_tool_setup
from shannon_cli.core.errors import PartialBatchError
from shannon_cli.core.formatting import format_count
from shannon_cli.system.files import STDOUT_PATH, AtomicFileWriter


@contextmanager
def open_batch(session: Session, source: object) -> Iterator[BatchSetup]:
    """`source` is a path, "-" for stdin, or an iterable of rows."""
    validate_settings(session.settings, source if isinstance(source, str) else None)
    with open_tool_setup(session) as tool_setup, ExitStack() as exit_stack:
        yield BatchSetup(session, tool_setup, exit_stack)


class BatchRun:
    """Send the rows inside `with run:`, then call `write_outputs`."""

    def __init__(self, setup: BatchSetup, source: object) -> None:
        self.was_delivered = False  # whether the lines marked as delivered reached their reader
        self.last_result: RowResult | None = None
        self.accuracy_reports: list[str] = []
        self.cost_notice: str | None = None
        self._setup = setup
        self._pool = setup.runtime.pool
        group = setup.settings.batch
        self._is_streaming = group.follow
        paths = {} if group.follow else {"csv": group.csv_file, "xlsx": group.xlsx_file}
        self._spreadsheets = {
            kind: AtomicFileWriter(STDOUT_PATH if path == "-" else path)
            for kind, path in paths.items()
            if path
        }
        self.batch = self._open_batch(source, setup.exit_stack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        try:
            self.batch.close()
        finally:
            if self._setup.output_path is None:
                # A reader that failed may have lost the results that it had already read.
                start_index = self.batch.delivered_count if self.was_delivered else 0
                self.batch.save_results_to_log(start_index)
        if exception_type is None and self._pool.worker_exception:
            raise self._pool.worker_exception

    def write_outputs(self) -> None:
        """Complete the summary and the reports, and write the spreadsheets and the results file."""
        batch, setup = self.batch, self._setup
        batch.update_summary()
        if not batch.rows:  # an exhausted iterator must not erase the files of an earlier run
            return
        try:
            for kind, file in self._spreadsheets.items():
                self._write_spreadsheet(kind, file)
            if not self._is_streaming:
                expected_columns = setup.settings.batch.expected_columns
                self.accuracy_reports = measure_accuracy(batch.iter_all_lines(), expected_columns)
                self.cost_notice = format_cost_notice(setup, batch)
        finally:
            if setup.output_path:
                batch.checkpoint.compact_file(batch.get_skip_reason())

    def iter_results(self) -> Generator[RowResult, None, None]:
        """Run the batch. Closing the generator stops it gracefully.

        The last row of a finite batch goes to `last_result`, for the caller to yield after it has
        closed the files: `zip` never resumes a generator after its last item.
        """
        policy, events = self._pool.abort_policy, self.batch.run()
        with self:
            try:
                yield from self._iter_ready_results(events)
                self.batch.close()
                yield from self._iter_ready_results([Tick()])
                self.was_delivered = policy.reason is None  # raising it discards a list()
            except GeneratorExit:
                self.was_delivered = True
                self._pool.request_stop(PartialBatchError("the caller stopped iterating"))
                deque(events, maxlen=0)  # waits for the requests in flight
        try:
            self.write_outputs()
        except BaseException:  # `last_result` is never yielded, and a list() is discarded
            if self.was_delivered and self._setup.output_path is None:
                self.batch.save_results_to_log(start_index=0)
            raise
        for notice in filter(None, [*self.accuracy_reports, self.cost_notice]):
            self._setup.print_notice(notice)

    def raise_if_aborted(self) -> None:
        if self._pool.abort_policy.reason and self.batch.summary.failure_count:
            raise self._pool.abort_policy.reason

    def _iter_ready_results(self, events: Iterable[BatchEvent]) -> Iterator[RowResult]:
        batch = self.batch
        for event in events:
            if isinstance(event, AuditReport):
                self._setup.print_notice(event.format_report())
            while isinstance(event, Tick) and (lines := batch.read_ready_lines()):
                for result in map(parse_result_line, lines):
                    batch.mark_delivered(1)
                    if self._is_streaming or batch.delivered_count < len(batch.rows):
                        yield result
                    else:
                        self.last_result = result

    def _open_batch(self, source: object, stack: ExitStack) -> Batch:
        setup, path = self._setup, self._setup.output_path
        runtime, options = setup.runtime, setup.options
        file = stack.enter_context(closing(open_results_file(path)))
        batch: Batch
        if self._is_streaming:
            from shannon_cli.batch.checkpoint.stream_store import StreamCheckpointFile
            from shannon_cli.batch.follow import StreamingBatch

            rows, records = setup.open_stream(source)
            stream_checkpoint = StreamCheckpointFile(file, path, rows, options.validator)
            batch = StreamingBatch(runtime, options, stream_checkpoint, records)
        else:
            rows = setup.load_rows(source)
            batch = Batch(runtime, options, CheckpointFile(file, path, rows, options.validator))
        stack.callback(batch.checkpoint.close)
        # Report a missing API key before any file is modified. A cached row needs no key.
        if (batch.pending_indices or self._is_streaming) and not setup.settings.log.cache:
            runtime.pipeline.connections[0].get_client()
        batch.checkpoint.open_for_writing()
        is_entire_input = not self._is_streaming and len(rows) > 0
        if is_entire_input and (moved_count := batch.checkpoint.move_unmatched_results()):
            results = format_count(moved_count, "result")
            setup.print_notice(f"moved {results} with no matching row to {path}{STALE_FILE_SUFFIX}")
        return batch

    def _write_spreadsheet(self, kind: str, file: AtomicFileWriter) -> None:
        batch, validator = self.batch, self._setup.options.validator.output_validator
        table = (
            batch.iter_all_lines,
            list(batch.rows.columns),
            bool(validator and validator.is_json),
        )
        has_content = os.path.isfile(file.path) and os.path.getsize(file.path)
        if has_content and batch.pending_indices and not batch.has_new_content:
            self._setup.print_notice(f"{file.path} was not modified, because no row got an answer")
        elif kind == "xlsx":
            from shannon_cli.datasets.xlsx_writer import generate_xlsx_chunks

            file.replace_contents(generate_xlsx_chunks(*table))
        else:
            from shannon_cli.datasets.csv_writer import generate_csv_lines

            delimiter = "\t" if file.path.lower().endswith(".tsv") else self._setup.delimiter
            file.replace_contents(generate_csv_lines(*table, delimiter))
